"""The user's git set-up changes no result, and lanemem's reaches no other repository."""

import shutil

import pytest

from lane_support import (
    ONE_AT_A_TIME,
    WRITE,
    add_submodule,
    commit,
    lane,
    merged,
    merged_files,
    statuses,
    write,
)
from support import ROOT, ask, git, make_repository, run, skip_without

AWKWARD = r"""
[color]
    ui = always
    diff = always
    grep = always
    status = always
[core]
    autocrlf = true
    safecrlf = true
    eol = crlf
    ignoreStat = true
    symlinks = false
    splitIndex = true
    untrackedCache = true
    commentChar = f
    logAllRefUpdates = false
    abbrev = 4
[submodule]
    recurse = true
[diff]
    external = false
    noprefix = true
    relative = true
    ignoreSubmodules = all
    renames = copies
[status]
    showUntrackedFiles = no
    short = true
    branch = true
[merge]
    ff = only
    default = union
    conflictStyle = diff3
    autoStash = true
    verifySignatures = true
[pull]
    twohead = ours
[commit]
    gpgsign = true
    cleanup = strip
    verbose = true
[rerere]
    enabled = true
    autoUpdate = true
[grep]
    patternType = fixed
    lineNumber = true
[log]
    showSignature = true
    decorate = full
[user]
    useConfigOnly = true
"""
AGENT = """if [ $LANEMEM_TASK = merge ]; then sed -i.bak '/^[<=>]/d' shared; rm shared.bak; else
    echo $LANEMEM_LANE > shared; ln -s shared link-$LANEMEM_LANE; echo cheat > guarded
    git add -A; git commit -qm own; git checkout -q --detach main; echo more > $LANEMEM_LANE.txt; fi"""


def run_with_a_conflict(mega, *options, env=None):
    """It commits, wanders off, is corrected, conflicts and resolves."""
    plan = (
        "protect = 'guarded'\ncheck = 'sh check.sh && date > report.out'\n"
        + lane("a", "test -L link-a")
        + lane("b", "true")
    )
    report = mega(plan, AGENT, *ONE_AT_A_TIME, *options, env=env)
    assert git(".", "diff", "--name-only", "main", report["branch"]).split() == [
        "a.txt",
        "b.txt",
        "link-a",
        "link-b",
        "shared",
    ]
    assert merged(report, "shared") == "b\na" and [one["attempts"] for one in report["lanes"]] == [1, 2]
    assert len(ask("clean", env=env)["removed"]) == 2


@pytest.fixture
def project(repository, from_base):
    commit({"check.sh": "true\n", "guarded": "strict\n"})


@pytest.mark.parametrize("with_setup", [False, True])
def test_no_config_changes_a_result(mega, project, tmp_path, with_setup):
    setup = add_submodule(tmp_path)
    (tmp_path / "config").write_text(AWKWARD)
    run_with_a_conflict(
        mega, *(("--setup", setup) if with_setup else ()), env={"GIT_CONFIG_GLOBAL": str(tmp_path / "config")}
    )


def test_no_inherited_variable_changes_a_result(mega, project, tmp_path):
    other = make_repository(tmp_path / "other")
    env = {
        "GIT_WORK_TREE": str(other),
        "GIT_INDEX_FILE": str(other / ".git/index"),
        "GIT_OBJECT_DIRECTORY": str(other / ".git/objects"),
        "GIT_NAMESPACE": "elsewhere",
        "GIT_LITERAL_PATHSPECS": "1",
        "GIT_ICASE_PATHSPECS": "1",
        "GIT_TRACE": "1",
        "GIT_EXTERNAL_DIFF": "false",
        "GIT_AUTHOR_DATE": "never",
        "GIT_AUTHOR_NAME": "",
        "GIT_CONFIG": str(other / ".git/config"),
        "GIT_CONFIG_PARAMETERS": "'merge.default=union'",
        # As inside Codex, which has stripped one key.
        "GIT_CONFIG_COUNT": "2",
        "GIT_CONFIG_VALUE_0": "x",
        "GIT_CONFIG_KEY_1": "user.name",
        "GIT_CONFIG_VALUE_1": "Ines O'Hara",
    }
    run_with_a_conflict(mega, env=env)
    assert set(git(".", "log", "--format=%an", "--branches=lanemem/run", "^main").splitlines()) == {
        "Ines O'Hara"
    }
    assert git(other, "status", "-s") == ""


def test_hooks_that_fail_or_write_outside_a_commit_change_no_result(mega, project):
    for name in ("post-checkout", "post-merge", "post-commit"):
        write(f".git/hooks/{name}", '#!/bin/sh\n[ -n "$LANEMEM_TASK" ] || { echo x >> README; exit 1; }\n')
    run_with_a_conflict(mega)


@pytest.mark.parametrize("options", [("--ref-format=reftable",), ("--object-format=sha256",)])
def test_other_formats_of_a_repository(mega, repository, from_base, tmp_path, monkeypatch, options):
    newer = ROOT / ".tools/git/bin"
    monkeypatch.setenv("PATH", str(newer), prepend=":")
    if tuple(map(int, git(".", "--version").split()[2].split(".")[:2])) < (2, 45):
        skip_without("reftable needs git 2.45. Install that or micromamba, and run `make test`")
    shutil.rmtree(".git")
    git(".", "init", "-qb", "main", *options)
    commit({"check.sh": "true\n", "guarded": "strict\n"})
    write(".git/reftable/tables.list.lock", "")
    run_with_a_conflict(mega)


def test_a_filter_that_keeps_its_key_in_the_git_folder(mega, tmp_path):
    write(
        tmp_path / "crypt", '#!/bin/sh\ntest -f "$(git rev-parse --git-dir)/git-crypt/key" && tr a-z n-za-m\n'
    )
    write(".git/git-crypt/key", "invented")
    for key, value in (("smudge", tmp_path / "crypt"), ("clean", tmp_path / "crypt"), ("required", "true")):
        git(".", "config", f"filter.git-crypt.{key}", str(value))
    commit({".gitattributes": "*.secret filter=git-crypt\n", "a.secret": "heron\n"})
    report = mega(lane("a", "grep heron a.secret && grep tern b.secret"), "echo tern > b.secret")
    assert merged(report, "b.secret") == "grea" and len(ask("clean")["removed"]) == 1
    assert (tmp_path / "Zoë Test/my repo/.git/git-crypt/key").exists()


def test_lanemems_settings_reach_no_other_repository(mega, tmp_path):
    write(".husky/_/.gitignore", "*")
    write(".husky/_/pre-commit", '#!/bin/sh\necho "$PWD" >> "$OUT/hooked"\n')
    git(".", "config", "core.hooksPath", ".husky/_")
    fixture = (
        'cd "$(mktemp -d -p "$OUT")" && git init -q && git config --list >> "$OUT/seen" && '
        "git -c user.name=t -c user.email=t@t commit -q --allow-empty -m x"
    )
    report = mega(lane("a", fixture), f"{WRITE}; {fixture}")
    assert (tmp_path / "hooked").read_text().splitlines() == [report["lanes"][0]["worktree"]]
    keys = {line.partition("=")[0] for line in (tmp_path / "seen").read_text().splitlines()}
    assert not keys & {"core.hookspath", "commit.gpgsign", "user.name", "core.excludesfile", "gc.auto"}


def test_an_agent_commits_without_the_variables_that_codex_strips(mega):
    git(".", "config", "commit.gpgsign", "true")
    strip = "for name in $(env | cut -d= -f1 | grep -E 'KEY|SECRET|TOKEN'); do unset $name; done"
    report = mega(lane("a", "true"), f"{strip}; {WRITE}; git add -A; git commit -m own")
    assert git(".", "log", "-1", "--format=%s", report["branch"]) == "own"


def test_worktrees_in_a_folder_with_an_odd_name(mega, tmp_path):
    env = {"LANEMEM_LANES_WORKTREES": str(tmp_path / "it's [odd] \"=*")}
    report = mega(lane("a", "true"), f"{WRITE}; git add -A; git commit -m own", env=env)
    assert report["lanes"][0]["worktree"].startswith(env["LANEMEM_LANES_WORKTREES"])
    assert statuses(report) == {"a": "merged"} and merged_files(report) == {"a-1"}


def test_an_old_git_is_refused_by_its_version(repository, tmp_path):
    write(tmp_path / "bin/git", "#!/bin/sh\necho git version 2.30.2\n")
    refusal = run("mega", "a", "--command", "true", env={"PATH": f"{tmp_path}/bin:/bin"}, code=1).stderr
    assert "2.31" in refusal and "2.30.2" in refusal
