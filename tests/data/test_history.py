"""`import --git`, on real repositories."""

import itertools
import os
import pty
import subprocess
from pathlib import Path

import pytest

from hook_support import hook
from lane_support import WRITE
from lanemem import Project
from lanemem.data.history import messages
from support import LANEMEM, ask, exported, git, make_repository, run

_seconds = itertools.count(1_600_000_000, 60)


@pytest.fixture
def project(repository):
    with Project() as opened:
        yield opened


def commit(message, *names, author="Ada <ada@example.org>"):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        with open(name, "a") as file:
            file.write(f"{message}\n")
    git(".", "add", "-A")
    options = ["--allow-empty", "--allow-empty-message", f"--author={author}", f"--date={next(_seconds)}"]
    git(".", "commit", "-q", *options, "-m", message)
    return git(".", "rev-parse", "HEAD")


def taken(project, **options):
    return project.data.import_(git=True, **options)["imported"].get("commits", 0)


def texts(project):
    """Of all commits that are stored, but the first."""
    rows = [row for row in project.data.export() if row.get("kind") == "commit"]
    return [row["text"] for row in rows if row["text"] != "Start"]


def ref(name):
    return f"git-log#{name[:12]}"


def test_history_answers_why_a_file_is_as_it_is(repository):
    reason = "Keep rates per mille\n\nThe ledger rounds per cent away."
    name = commit(f"{reason}\n\nSigned-off-by: Ada <ada@example.org>", "src/rates.py", "Zoë's notes.txt")
    commit("Restyle the banner", "web/banner.css")
    assert ask("import", "--git")["imported"] == {"commits": 3}
    best = ask("recall", "why is it like this", "--path", "src/rates.py")["hits"][0]
    assert (best["kind"], best["text"], best["commit"], best["stale"]) == ("commit", reason, name, False)
    assert best["paths"] == ["Zoë's notes.txt", "src/rates.py"] and best["at"].startswith("2020-09-13")
    read = {"tool_name": "Read", "tool_input": {"file_path": str(repository / "src/rates.py")}}
    assert "The ledger rounds" in hook({"hook_event_name": "PostToolUse", "session_id": "s", **read})
    assert "example.org" not in run("export").stdout and len(exported()) == 3
    again = ask("import", "--git")
    assert (again["imported"], again["already_there"]) == ({}, 3)


def test_of_commits_in_one_second_the_later_comes_first(project):
    for number in (1, 2, 3):
        Path("rates.py").write_text(str(number))
        git(".", "add", "-A")
        git(".", "commit", "-q", "--date=1600000000", "-m", f"Count in {number}", "-m", "The ledger rounds.")
    taken(project)
    hits = project.memory.recall("why is it like this", paths=["rates.py"])
    assert [hit.text.splitlines()[0] for hit in hits] == ["Count in 3", "Count in 2", "Count in 1"]


@pytest.mark.parametrize("query", ["why is it like this", "Why is this file written this way?", ""])
def test_a_bare_why_gives_the_files_own_reasons_first(project, query):
    reasoned = commit("Count per mille\n\nThe ledger rounds.", "rates.py")
    bare = commit("Tidy up", "rates.py")
    commit("Make the file look like this is why", "banner.css")
    taken(project)
    hits = project.memory.recall(query, paths=["rates.py"])
    assert [hit.ref for hit in hits] == [ref(reasoned), ref(bare)]
    assert project.memory.recall("why tidy up", paths=["rates.py"])[0].ref == ref(bare)


@pytest.mark.parametrize("is_read_between", [True, False])
def test_a_revert_in_the_same_second_as_a_rebased_commit_does_not_replace_it(
    project, monkeypatch, is_read_between
):
    git(".", "checkout", "-qb", "side")
    name = commit("Cache the tides", "tides.py")
    taken(project)
    git(".", "checkout", "-q", "main")
    commit("Other work", "b")
    git(".", "rebase", "-q", "main", "side")
    if is_read_between:
        taken(project)
    monkeypatch.setenv("GIT_AUTHOR_DATE", git(".", "log", "-1", "--format=%aI"))
    git(".", "revert", "--no-edit", "HEAD")
    assert [hit.ref for hit in project.memory.recall("tides") if hit.undone_by] == [ref(name)]


@pytest.mark.parametrize(
    ("message", "kept"),
    [
        ("Fix\n\nWhy.\n\nFixes: #12\nChange-Id: I12\nReviewed-by: B <b@x.org>", "Fix\n\nWhy."),
        ("Fix\n\nWhy.\nCo-authored-by: B <b@x.org>\n\n(cherry picked from commit abc1234)", "Fix\n\nWhy."),
        ("Fix\r\n\r\nWhy.\r\n\r\nTicket: AB-12\r\n", "Fix\n\nWhy."),
        ("Fix\n\nCloses #4\n\nAcked-by: B\nX-Build: 12 of 14", "Fix"),
        ("Fix\n\n🤖 Generated with [A Tool](https://example.org)\n\nCo-Authored-By: T <t@x.org>", "Fix"),
        ("Fix\n\nBREAKING CHANGE: no rates\nRefs: #5", "Fix\n\nBREAKING CHANGE: no rates"),
        ("Fix\n\nReviewed By: bo\n\nDifferential Revision: https://example.org/D1\nRev-Id: 12", "Fix"),
        ("Fix\n\nThe cause is in their parser.\nSee https://example.org/1", None),
        ("Fix\n\nCaused by: a full disk", None),
        ("Fix\n\nNote: it must run first", None),
        ("Fix\n\nBREAKING-CHANGE: rates are per mille", None),
        ("docs: explain", None),
        ("Pin left-pad@1.3.0 from git@example.org:a/b, and logo@2x.png", None),
        ("Ask zoë.b+x@mail.example.co.uk or Bo <bo@localhost>.", "Ask [address] or Bo."),
    ],
)
def test_trailers_and_addresses_are_left_out(message, kept):
    assert "\n\n".join(messages.paragraphs(message)) == (kept or message)


def test_bots_are_told_from_people():
    bots = [
        "dependabot[bot] <1+dependabot[bot]@users.noreply.github.com>",
        "Renovate Bot <bot@renovateapp.com>",
        "github-actions <actions@github.com>",
        "semantic-release-bot <x@example.org>",
        "ReleaseBot <ci@example.org>",
        "Gopher Robot <gobot@example.org>",
    ]
    people = ["Ann Talbot <talbot@example.org>", "Bo Abbott <bo@robot.io>", "Li Jenkins <li@bot.example>"]
    assert [author for author in bots + people if messages.is_bot(author)] == bots


def test_merges_bots_empty_messages_and_secrets_stay_out(project):
    git(".", "checkout", "-qb", "side")
    commit("Log in with password=hunter2secret9", "a")
    git(".", "checkout", "-q", "main")
    commit("Bump a", "b", author="dependabot[bot] <d@example.org>")
    commit("", "c")
    commit("No files")
    git(".", "merge", "-q", "--no-edit", "side")
    report = project.data.import_(git=True)
    assert sorted(texts(project)) == ["Log in with password=[REDACTED]", "No files"]
    assert [skipped["count"] for skipped in report["skipped"]] == [1, 1]


def test_the_users_git_settings_change_nothing(project, monkeypatch):
    commit("Déjà vu", "src/é.py")
    git(".", "notes", "add", "-m", "a note")
    settings = {"log.showSignature": "true", "i18n.logOutputEncoding": "latin1", "diff.relative": "true"}
    for key, value in (settings | {"log.showRoot": "false", "color.ui": "always"}).items():
        git(".", "config", key, value)
    monkeypatch.chdir("src")
    assert run("import", "--git").stdout.startswith("Read git. New: commits 2.")
    assert [(row["text"], row["paths"]) for row in exported()] == [
        ("Start", ["README"]),
        ("Déjà vu", ["src/é.py"]),
    ]


def test_a_revert_marks_its_commit_until_it_is_reverted_itself(project):
    tried = commit("Cache the tides", "tides.py")
    taken(project)
    git(".", "revert", "--no-edit", tried)
    revert = git(".", "rev-parse", "HEAD")
    assert project.memory.show(ref(tried)).undone_by == ref(revert)
    assert "tried and undone" in project.context("cache the tides")
    git(".", "revert", "--no-edit", revert)
    assert project.memory.show(ref(tried)).undone_by is None
    assert project.memory.show(ref(revert)).undone_by


def test_reverts_by_subject_and_of_a_merge(project):
    by_subject = commit("Poll the buoys (#11)", "buoys.py")
    commit('Revert "Poll the buoys" (#12)\n\nReverts org/tides#11', "buoys.py")
    git(".", "checkout", "-qb", "side")
    merged = commit("Add a gauge", "gauge.py")
    git(".", "checkout", "-q", "main")
    kept = commit("Add a chart", "chart.py")
    git(".", "merge", "-q", "--no-edit", "side")
    git(".", "revert", "--no-edit", "-m", "1", "HEAD")
    taken(project)
    undone = [bool(project.memory.show(ref(name)).undone_by) for name in (by_subject, merged, kept)]
    assert undone == [True, True, False]


def _rebase():
    git(".", "rebase", "-q", "main")


def _rebase_and_prune():
    git(".", "rebase", "-q", "--ignore-date", "main")
    git(".", "reflog", "expire", "--expire=now", "--all")
    git(".", "gc", "-q", "--prune=now")


def _squash_merge(*message):
    git(".", "checkout", "-q", "main")
    git(".", "merge", "-q", "--squash", "side")
    git(".", "commit", "-q", *(message or ["--no-edit"]))


def _squash_in_place(verb="squash"):
    editor = f"sequence.editor=sed -i.old 2s/pick/{verb}/"
    git(".", "-c", editor, "-c", "core.editor=true", "rebase", "-qi", "main")


REWRITES = {
    "rebase": (_rebase, []),
    "rebase with new dates, pruned": (_rebase_and_prune, []),
    "merge --squash": (_squash_merge, []),
    "squash": (_squash_in_place, []),
    "fixup": (lambda: _squash_in_place("fixup"), []),
    "a forge's squash": (
        lambda: _squash_merge("-m", "Tide tables (#7)\n\n* Add tides\n\nThe moon moves.\n\n* Test tides"),
        ["Tide tables (#7)"],
    ),
    "a list of subjects": (lambda: _squash_merge("-m", "Add tides (#7)\n\n- Add tides\n- Test tides"), []),
}


@pytest.mark.parametrize("is_forgotten", [False, True])
@pytest.mark.parametrize("name", REWRITES)
def test_a_rewrite_makes_no_double_and_brings_nothing_back(project, name, is_forgotten):
    git(".", "checkout", "-qb", "side")
    first = commit("Add tides\n\nThe moon moves.", "tides.py")
    commit("Test tides", "test_tides.py")
    taken(project)
    expected = ["Add tides\n\nThe moon moves.", "Test tides", "Elsewhere"]
    if is_forgotten:
        project.data.forget(ref(first))
        del expected[0]
    git(".", "checkout", "-q", "main")
    commit("Elsewhere", "other.py")
    git(".", "checkout", "-q", "side")
    rewrite, new = REWRITES[name]
    rewrite()
    assert texts(project) == expected + new
    assert taken(project) == 0


def test_a_reworded_commit_replaces_its_memory_but_the_same_words_again_are_new(project):
    commit("Fix typo", "a")
    commit("Fix typo", "a")
    commit("Wait five seconds", "b")
    assert taken(project) == 4
    git(".", "commit", "-q", "--amend", "-m", "Wait nine seconds")
    assert [hit.text for hit in project.memory.recall("wait seconds")] == ["Wait nine seconds"]


def test_a_lanes_commits_are_not_taken_twice(project):
    agent = f"{WRITE}; lanemem lane pass --summary 'Chose a heap for the berths'"
    report = ask("mega", "Berths", "--check", "true", "--command", agent)
    git(".", "merge", "-q", "--no-edit", report["branch"])
    own = f"feat({report['lanes'][0]['name']}): by a person"
    commit(own, "mine")
    taken(project)
    assert texts(project) == [own]
    assert [hit.kind for hit in project.memory.recall("heap")] == ["summary"]


def test_a_shallow_clone_works_and_follows_when_it_is_deepened(repository, tmp_path):
    commit("Old", "old.py")
    commit("Edge", "edge.py")
    commit("New", "new.py")
    git(tmp_path, "clone", "-q", "--depth=2", repository.as_uri(), "clone")
    with Project(tmp_path / "clone") as clone:
        assert taken(clone) == 2
        assert [hit.text for hit in clone.memory.recall("", paths=["old.py", "new.py"])] == ["New"]
        git(tmp_path / "clone", "fetch", "-q", "--unshallow")
        assert sorted(texts(clone)) == ["Edge", "New", "Old"]


def test_the_limit_takes_the_newest_and_a_dry_run_nothing(project):
    for number in range(4):
        commit(f"Step {number}", "a")
    preview = project.data.import_(git=True, limit=2, dry_run=True)
    assert [example["text"] for example in preview["examples"]] == ["Step 2", "Step 3"]
    assert texts(project) == []
    assert "--all takes the older" in run("import", "--git", "--limit", 2).stderr
    commit("Step 4", "a")
    assert texts(project) == ["Step 2", "Step 3", "Step 4"]
    assert ask("import", "--git", "--all")["imported"] == {"commits": 3}


def test_history_is_no_news_and_waits_for_no_wrap(project):
    run("init")
    start = {"hook_event_name": "SessionStart", "session_id": "s"}
    hook(start)
    taken(project)
    git(".", "commit", "-q", "--allow-empty", "-m", "Dredge the harbour")
    assert "Dredge" not in hook(start) + project.context() + hook(start | {"session_id": "t"})
    assert texts(project) == ["Dredge the harbour"]
    assert [one for one in project.memory.prepare_wrap(everyone=True)["memories"] if "commit" in one] == []
    run("render")
    assert not any("Dredge" in path.read_text() for path in Path("memory").rglob("*.md"))


def test_only_the_main_checkout_is_followed_and_only_if_wanted(project, tmp_path):
    commit("Before any import", "a")
    assert texts(project) == []
    taken(project)
    git(".", "worktree", "add", "-q", str(tmp_path / "lane"))
    git(tmp_path / "lane", "commit", "-q", "--allow-empty", "-m", "Unmerged")
    with Project(tmp_path / "lane") as other:
        assert texts(other) == ["Before any import"]
    commit("Later", "a")
    assert ask("recall", "later", env={"LANEMEM_HISTORY_FOLLOW": "false"})["hits"] == []
    assert texts(project) == ["Before any import", "Later"]


def test_another_repository_that_uses_the_home_is_not_followed(repository, tmp_path):
    with Project(home=tmp_path / "both") as first:
        taken(first)
    other = make_repository(tmp_path / "other")
    git(other, "commit", "-q", "--allow-empty", "-m", "Of the other")
    with Project(other, home=tmp_path / "both") as second:
        assert texts(second) == []


def test_history_goes_through_redis(repository, redis_server):
    run("drain")
    commit("Over the wire", "a")
    assert ask("import", "--git")["imported"] == {"commits": 2}
    commit("Over again", "a")
    assert len(ask("recall", "over wire again")["hits"]) == 2


def test_no_repository_and_no_commit(tmp_path):
    assert "no git repository" in run("import", "--git", code=1).stderr
    git(tmp_path, "init", "-q")
    assert ask("import", "--git")["imported"] == {}
    commit("First", "a")
    assert [row["text"] for row in exported()] == ["First"]


def on_a_terminal(*arguments, typed=b""):
    ours, theirs = pty.openpty()
    os.write(ours, typed)
    env = os.environ | {"TERM": "xterm"}
    with subprocess.Popen([LANEMEM, *arguments], stdin=theirs, stdout=theirs, stderr=theirs, env=env):
        os.close(theirs)
        shown = b""
        try:
            while chunk := os.read(ours, 4096):
                shown += chunk
        except OSError:  # So Linux says that the command has ended.
            pass
    os.close(ours)
    return shown.decode()


def test_connect_offers_the_import_until_it_is_done(repository):
    assert "lanemem import --git" in run("connect", "claude").stdout.splitlines()[-1]
    assert "New:" not in on_a_terminal("connect", "claude", typed=b"n\n")
    shown = on_a_terminal("connect", "claude", typed=b"\n")
    assert "Reading commits" in shown and "1/1" in shown and "New: commits 1." in shown
    assert "import" not in run("connect", "claude").stdout


def test_doctor_shows_whether_hooks_have_fired(repository):
    def finding():
        [check] = [check for check in ask("doctor")["checks"] if check["check"] == "hooks"]
        return check["status"], check["detail"]

    run("connect", "opencode")
    assert finding() == ("ok", "opencode is connected, and has no hooks")
    run("disconnect", "opencode")
    run("connect", "claude")
    start = {"hook_event_name": "SessionStart", "session_id": "s"}
    hook(start, env={"LANEMEM_SUPERVISED": "a run"})
    assert finding() == ("warning", "claude is connected, but none of its hooks has fired yet.")
    hook(start)
    assert finding() == ("ok", "claude's last fired just now")
