"""Each test searches every byte for a marker."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lanemem import Memory
from lanemem.data.text_search import TextSearch
from learning_support import INCIDENTS, NAME, cite, learn, wrap
from support import append, ask, days_ago, exported, files_holding, messages, recalled, run, texts

MARKER = "zqxheronvault"
SECRET = f'Zoë keeps the "{MARKER}" key under the mat'


def forget(*arguments, **options):
    return ask("forget", *arguments, "--yes", **options)


def test_a_memory_leaves_every_byte_with_all_that_came_of_it(repository, tmp_path):
    home = repository / ".git/lanemem"
    run("init", "--workspace")
    append(home, *({"text": f"filler {n} of the mat", "lane": f"l{n % 7}"} for n in range(3000)))
    append(
        home,
        {"id": "s", "text": SECRET, "kind": "error-solution", "lane": "l3", "tags": ["long-term"]},
        f'{{"text": {json.dumps(SECRET)}\n'.encode(),
    )
    memory = Memory()
    memory.verify("s")
    other = memory.add(INCIDENTS[1])
    lesson = {
        "name": "vault",
        "text": f"Mind the {MARKER}",
        "evidence": cite(("s", f"{MARKER} key"), (other, "refund")),
    }
    wrap(memory, lesson, {"name": NAME, "text": "Refunds need keys", "evidence": cite((other, "refund"))})
    memory.save_wrap({"token": memory.prepare_wrap(limit=5000)["token"], "state": f"Hiding {MARKER}"})
    wrap(memory, state=f"Still {MARKER}")
    run("mega", "Where is the key of Zoë", "--command", "cat; lanemem recall key --json; lanemem lane pass")
    run("render")
    assert {"prompt.md", "agent.log", "letters.jsonl", "index.sqlite", "MEMORY.md", "vault.md"} <= {
        path.name for path in files_holding(tmp_path, MARKER)
    }
    assert ask("forget", "s", "--dry-run")["forgotten"].items() >= {
        "memories": 1,
        "lessons": 1,
    }.items() and recalled(MARKER)
    report = forget("main#s")
    assert (report["state"], files_holding(tmp_path, MARKER)) == (
        "erased",
        [],
    ) and "backups and exports" in report["out_of_reach"]
    assert [one["name"] for one in memory.lessons()] == [NAME] and ask("graph", "--json")["links"] == []
    assert (
        ask("doctor")["ok"]
        and len(memory.recall("mat", limit=5000)) == 3000
        and ask("report")["status"] == "passed"
    )
    append(home, {"id": "s", "text": SECRET})
    assert ask("drain") == {"applied": 0, "duplicates": 1, "rejected": 0}
    run("reindex")
    assert recalled(MARKER) == [] and ask("audit", "verify")["ok"]
    run("forget", "s", "--yes", code=1)


def test_forgetting_a_user_leaves_the_others_unchanged(home, either_queue):
    run("drain")
    for user, marker in (("ines", MARKER), ("omar", "otter")):
        learn(Memory(user=user), f"{marker} made double tickets", text=f"Mind {marker}")
        Memory(agent="api", user=user).add(f"{marker} in private", visibility="private")
        for command in (("inbox", "post"), ("loop", "open"), ("post", "claim", "x"), ("outcome", "rework")):
            run(*command, f"About {marker}", "--user", user)
    append(home, f'{{"user": "ines", "text": "torn {MARKER}\n'.encode())
    before = [line for line in run("export", "--all").stdout.splitlines() if '"ines"' not in line]
    assert forget("--user", "ines")["state"] == "erased"
    assert files_holding(home, MARKER) == files_holding(home, '"ines"') == []
    run("reindex")
    assert run("export", "--all").stdout.splitlines() == before and ask("audit", "verify")["ok"]


def test_a_selection_is_never_empty_or_taken_from_the_environment_or_unconfirmed():
    ref = Memory(agent="api", user="ines", run="r", lane="a").add("heron", visibility="private")
    Memory(run="r", lane="b").add("otter")
    run("forget", "--yes", env={"LANEMEM_USER": "ines"}, code=2)
    run("forget", "--user", "", "--yes", code=2)
    run("forget", ref, "--yes", code=1)
    for answer in (b"", b"n\n"):
        run("forget", "--run", "r", stdin=answer, code=1)
    assert forget("--user", "Ines")["forgotten"]["memories"] == 0 and len(exported("--all")) == 2
    run("forget", "--run", "r", "--lane", "a", stdin=b"y\n")
    assert [row["text"] for row in exported("--all")] == ["otter"]


def test_it_is_hidden_until_a_reader_lets_go_and_a_later_drain_erases_it(home):
    ref = Memory().add(SECRET, wait=True)
    with closing(sqlite3.connect(home / "stores/main.sqlite")) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM memories").fetchall()
        assert forget(ref)["state"] == "hidden"
        assert recalled(MARKER) == [] and ask("status")["scrubs_pending"] and files_holding(home, MARKER)
        reader.rollback()
        run("drain")
        assert (ask("status")["scrubs_pending"], files_holding(home, MARKER)) == (0, [])


def test_a_segment_that_a_writer_keeps_open_is_cleared_and_still_read(home, start_worker):
    start_worker()
    with open(home / "queue.jsonl", "a", buffering=1) as writer, Memory() as memory:
        writer.write(json.dumps({"id": "s", "text": SECRET}) + "\n")
        assert (
            memory.recall(MARKER) and forget("s")["state"] == "erased" and files_holding(home, MARKER) == []
        )
        writer.write('{"text": "later"}\n')
        assert texts(memory.recall("later")) == ["later"] and memory.recall(MARKER) == []


def test_a_message_and_its_memory_go_together_and_so_do_loops_and_lessons(home):
    Path("memory").mkdir()
    Path("memory/cron-inbox.md").write_text(f"## [2026-03-02 06:10] Job -- {SECRET}\n")
    run("inbox", "process")
    forget(ask("recall", MARKER)["hits"][0]["ref"])
    forget(ask("inbox", "post", SECRET)["id"])
    loop = ask("loop", "open", SECRET)["id"]
    run("loop", "promote", loop)
    forget(loop)
    learn(Memory(), INCIDENTS[0], text=SECRET)
    forget(f"lesson:{NAME}")
    assert (files_holding(home, MARKER), messages(), len(exported())) == ([], [], 1) and ask(
        "audit", "verify"
    )["ok"]


def test_a_persons_own_file_is_named_and_not_imported_again(home, tmp_path):
    Path("MEMORY.md").write_text(f"- {SECRET}\n")
    run("import", ".")
    assert str(tmp_path / "MEMORY.md") in forget(ask("recall", MARKER)["hits"][0]["ref"])["out_of_reach"][0]
    run("import", ".")
    assert files_holding(home, MARKER) == []


def test_forgetting_a_middle_version_revives_no_older_one():
    memory = Memory()
    middle = memory.add("port 6432", replaces=memory.add("port 5432"))
    memory.add("port 7432", replaces=middle)
    forget(middle)
    assert recalled("port") == ["port 7432"]
    run("reindex")
    assert recalled("port") == ["port 7432"]


def test_prune_spares_what_is_cited_verified_long_term_or_new(home):
    append(
        home,
        *(
            {"id": name, "text": f"{name} note", "at": days_ago(100)}
            for name in (MARKER, "cited", "verified")
        ),
    )
    append(
        home,
        {"text": "kept", "tags": ["long-term"], "at": days_ago(100)},
        {"text": "new"},
        {"op": "message", "title": "unread", "at": days_ago(100)},
    )
    Memory().verify("verified")
    wrap(Memory(), {"name": NAME, "text": "x", "evidence": cite(("cited", "cited"))})
    assert ask("prune", "--older-than", 90, "--dry-run")["refs"] == [f"main#{MARKER}"]
    assert ask("prune", "--older-than", "90d", "--yes")["state"] == "erased"
    assert (len(exported()), len(messages()), files_holding(home, f"{MARKER} note")) == (4, 1, [])


@pytest.mark.parametrize("others", [0, 300])
@given(
    st.text('ab "\\é\U0001f600', min_size=45, max_size=80).map(lambda text: f"x {MARKER} {text}"),
    st.integers(45, 120),
)
def test_masking_a_text_that_was_cut_short_leaves_valid_json(others, text, cut):
    needles = TextSearch([text, *(f"another line number {n} of text" for n in range(others))])
    for is_ascii in (True, False):
        masked = needles.masked(json.dumps({"said": f"before\n{text[:cut]}é"}, ensure_ascii=is_ascii))
        assert MARKER not in json.loads(masked)["said"]


def test_anothers_summary_and_dead_letters_stay_whatever_words_they_share(home):
    ticket = "Customer support ticket received from the web form:"
    omar, ines = Memory(user="omar"), Memory(user="ines")
    omar.add("The database is being migrated")
    wrap(omar, state="Migration, step 4 of 9; tests pass so far")
    ines.add("tests pass")
    ines.add(f"{ticket} ines wants a refund", title="Meeting notes")
    letters = [
        {"text": f"{ticket} omar needs a cabin"},
        {"title": "Meeting notes", "text": "The only copy of this"},
        {"text": "tests pass", "user": "omar"},
        {"text": f"{ticket} ines wants a refund"},
    ]
    append(home, *(letter | {"visibility": "wrong"} for letter in letters))
    assert forget("--user", "ines")["dead_letters"] == 1 and len(ask("dead", "list")["dead_letters"]) == 3
    assert "step 4" in omar.continuity()["state"]


def test_a_summary_stays_if_it_has_its_words_from_other_memories():
    memory = Memory()
    tea = memory.add("The payments team prefers tea on Fridays")
    memory.add("The payments database is being migrated")
    wrap(memory, state="Migrating payments")
    forget(tea)
    assert memory.continuity()["state"] == "Migrating payments"


def test_what_quotes_a_memory_goes_and_a_mere_copy_is_named(repository, tmp_path):
    padding = "Some words to fill the line. " * 40
    ref = Memory().add(f"{padding}The pin is {MARKER}. {padding}")
    run("cron", "add", "look", "@yearly", "lanemem search pin")
    run("cron", "run", "look")
    run("inbox", "process")
    run("mega", "Look", "--command", "lanemem search pin; lanemem lane pass")
    assert "agent.log" in {path.name for path in files_holding(tmp_path, MARKER)}
    assert forget(ref)["forgotten"]["messages"] == 1 and files_holding(tmp_path, MARKER) == []
    first, second = Memory().add(SECRET), Memory(agent="api").add(f"I was told: {SECRET}")
    lines = [Memory().add(f"Lane {name}\nA long line that both of these have") for name in ("one", "two")]
    assert lines[1] not in str(forget(lines[0])["out_of_reach"])
    assert f"{second}, which has the same words" in forget(first)["out_of_reach"]


@pytest.mark.parametrize("flag", ["--user", "--app", "--lane", "--agent"])
def test_a_forgotten_scope_takes_what_its_lanes_were_told_and_said(repository, tmp_path, flag):
    who = ("--user", "look", "--app", "look")
    agent = 'echo "$WORD"; lanemem lane ask "Is it $WORD?"'
    run("mega", "Look", "--command", agent, *who, env={"WORD": MARKER}, code=1)
    run("lane", "answer", "look", f"Yes, {MARKER}")
    run("resume", env={"WORD": MARKER}, code=1)
    # Most builds of SQLite leave what is deleted in the file, though Debian's does not.
    with closing(sqlite3.connect(next(repository.glob(".git/lanemem/runs/*/run.sqlite")))) as database:
        database.executescript(
            f"PRAGMA secure_delete = OFF; CREATE TABLE earlier AS SELECT '{MARKER}'; DROP TABLE earlier"
        )
    forget(flag, "look")
    left = [path for path in files_holding(tmp_path, MARKER) if flag != "--agent" or "runs" in path.parts]
    assert left == [] and ask("report")["lanes"][0]["name"] == "look"


def test_a_message_is_forgotten_by_its_ref():
    forget(f"api#{ask('inbox', 'post', SECRET, '--to', 'api')['id']}")
    assert messages("--agent", "api") == []


def test_prune_keeps_to_the_wall_spares_corrections_and_takes_no_months_for_minutes(home):
    old = {"at": days_ago(100)}
    append(
        home,
        old | {"id": "a", "text": "Deploys are on Fridays", "user": "ines"},
        old | {"id": "b", "text": "Deploys are on Tuesdays", "user": "ines", "replaces": "a"},
        old | {"id": "c", "text": "Deploys are on Mondays", "user": "ines", "replaces": "b"},
        old | {"id": "d", "text": "A note", "user": "ines"},
        old | {"id": "e", "text": "A note", "user": "omar"},
    )
    run("verify", "a")
    assert "months" in run("prune", "--older-than", "6m", "--yes", code=2).stderr
    assert ask("prune", "--older-than", "30d", "--yes", env={"LANEMEM_USER": "ines"})["refs"] == ["main#d"]
