"""Export, import and backup. The other tools' stores are built here, to their formats."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from lanemem import Memory
from learning_support import INCIDENTS, NAME, cite, proven, wrap
from support import (
    append,
    ask,
    days_ago,
    eventually,
    exported,
    files_holding,
    make_repository,
    messages,
    overwrite,
    recalled,
    run,
)


def write(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(content if isinstance(content, str) else json.dumps(content))


def database(name, **tables):
    """Left open by the caller, it keeps its rows in the log."""
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    connection = sqlite3.connect(name, isolation_level=None)
    connection.execute("PRAGMA journal_mode = WAL")
    for table, rows in tables.items():
        columns = list({column: None for row in rows for column in row})
        connection.execute(f"CREATE TABLE {table} ({', '.join(columns)})")
        connection.executemany(
            f"INSERT INTO {table} VALUES ({', '.join('?' * len(columns))})",
            [[row.get(c) for c in columns] for row in rows],
        )
    return connection


def imported(path):
    """Import twice. The source stays as it is, and the second time adds nothing."""

    def contents():  # In another process, since closing a file here would drop SQLite's locks on it.
        return subprocess.check_output(["find", path, "-type", "f", "-exec", "cksum", "{}", "+"])

    before, report = contents(), ask("import", path)
    stored = run("export", "--all").stdout
    assert (ask("import", path)["imported"], run("export", "--all").stdout, contents()) == (
        {},
        stored,
        before,
    )
    assert ask("status")["dead_letters"] == 0
    return report


def lessons():
    return {one["name"]: one for one in ask("lesson", "list", "--all")["lessons"]}


def test_claudemax():
    at, scope = "2026-09-21 10:00:00", {"run_id": "r1", "lane_id": "api", "user_id": "ines"}
    tables = {
        "episodes": [
            {
                "id": 1,
                "ts": at,
                "kind": "note",
                "title": "Start",
                "body": "heron",
                "meta_json": '{"tags": ["a"]}',
                **scope,
            },
            {"id": 2, "title": "memory-verify:decisions#2"},
        ],
        "decisions": [
            {"id": 1, "ts": at, "topic": "Port", "decision": "5432", "superseded_by": 2},
            {
                "id": 2,
                "ts": at,
                "topic": "Port",
                "decision": "6432",
                "rationale": "tags: db, x",
                "verified_count": 2,
                "last_verified_at": "2026-10-01 00:00:00",
            },
        ],
        "errors_solutions": [
            {"id": 1, "ts": at, "signature": "E_BERTH", "error": "E_BERTH", "solution": "E_BERTH :: purge it"}
        ],
        "research_sources": [
            {"id": 1, "ts": at, "title": "Retries", "excerpt": "Replay it", "url": "https://example.org"}
        ],
        "sub_specs": [{"id": 1, "ts": at, "run_id": 1, "title": "Add keys", "status": "finished"}],
    }
    database(
        "project/.claudemax/state/resumable/r2/web.memory.sqlite",
        episodes=[{"id": 1, "ts": at, "title": "Old", "body": "otter"}],
    ).close()
    line = json.dumps(
        {
            "tier": "pattern",
            "title": "Keys",
            "body": "vole",
            "scope": {"appId": "shop"},
            "ts": "2026-09-22T00:00:00Z",
        }
    )
    write("project/.claudemax/memory.queue.jsonl", f'{line}\n{{"tier": "epi')
    with closing(database("project/.claudemax/memory.sqlite", **tables)):
        report = imported("project")
    assert (report["imported"], len(report["skipped"])) == ({"memories": 8}, 2)
    rows = {row["text"]: row for row in exported()}
    assert (
        rows["heron"].items()
        >= {"at": "2026-09-21T10:00:00Z", "run": "r1", "lane": "api", "user": "ines", "tags": ["a"]}.items()
    )
    assert (
        rows["otter"]["run"],
        rows["otter"]["lane"],
        rows["vole"]["app"],
        rows["E_BERTH :: purge it"]["fix"],
    ) == ("r2", "web", "shop", "purge it")
    assert (rows["6432"]["verified_count"], rows["6432"]["tags"], recalled("port")) == (
        2,
        ["db", "x"],
        ["6432"],
    )


EPISODES = [
    {
        "id": f"0000000{n}",
        "timestamp": f"2026-09-2{n}T10:00:00.000001Z",
        "type": "observation",
        "content": text,
        "session_id": str(1 + n // 3),
    }
    for n, text in enumerate(INCIDENTS)
]
CONTINUITY = """# Ferry\n## State\nRefunds are safe\n## Patterns\n{topic: money}
- ! keys | 2x (2026-09-22) [evidence: 00000000, 00000001 "double tickets"] — use keys
- odd line\n- paging | 7x (2026-09-22) (carried-forward)\n## Decisions\nNone\n## Context\nTwo sessions\n"""


def links():
    """Made when a test runs, since a strength fades within the time that the whole suite takes."""
    pair = {"episode_a": "00000000", "episode_b": "00000001"}
    return [pair | {"strength": 1.3, "last_strengthened": days_ago(0)}]


@pytest.mark.parametrize("version", ["0.9", "1.0"])
def test_an_anneal_store(version):
    newer = (
        {
            "supersessions": [{"old_id": "00000002", "new_id": "00000003"}],
            "episode_trust": [{"episode_id": "00000002", "trust": "external"}],
        }
        if version == "1.0"
        else {}
    )
    database(
        "store/memory.db",
        episodes=EPISODES,
        wraps=[{"id": 1, "wrapped_at": days_ago(1)}],
        associations=links(),
        **newer,
    ).close()
    write("store/memory.continuity.md", CONTINUITY)
    spore = {
        "id": "spore-001",
        "type": "task",
        "text": "Batch it",
        "tier": "hot",
        "next": "2026-10-01",
        "created": "2026-09-21",
    }
    write(
        "store/memory.spores.json",
        {"spores": [spore], "resolved": [spore | {"id": "spore-002", "resolution": {"kind": "mooted"}}]},
    )
    write(
        "store/memory.crystal.json",
        {
            "crystal": [
                {"name": "keys", "level": 3, "explanation": "Retries need keys", "evidence": ["00000001"]}
            ]
        },
    )
    report = imported("store")
    assert (
        report["imported"] == {"memories": 4, "continuity": 1, "lessons": 2, "associations": 1, "loops": 2}
        and "odd line" in report["skipped"][0]["first"]
    )
    assert [
        (one["level"], one["placement"], one["cites"]) for one in map(lessons().get, ("keys", "paging"))
    ] == [(3, "crystal", 2), (3, "working", 0)]
    assert [(loop["status"], loop["is_due"]) for loop in ask("loop", "list", "--all")["loops"]] == [
        ("open", True),
        ("dropped", False),
    ]
    assert [memory["text"] for memory in ask("wrap", "prepare")["memories"]] == [INCIDENTS[3]] and ask(
        "continuity"
    )["state"] == "Refunds are safe"
    assert ask("graph", "--json")["links"][0]["strength"] == 1.3 and bool(recalled("mailer")) == (
        version == "0.9"
    )


def test_an_anneal_export():
    write(
        "export.json",
        json.dumps(
            {
                "anneal_memory_export": True,
                "episodes": EPISODES,
                "continuity": CONTINUITY,
                "associations": links(),
            },
            indent=1,
        ),
    )
    assert imported("export.json")["imported"]["memories"] == 4 and lessons()["keys"]["level"] == 2


def test_typeclaw():
    def fragment(number, **more):
        return json.dumps(
            {
                "type": "fragment",
                "id": f"f{number}",
                "ts": f"2026-09-1{number}T09:00:00Z",
                "topic": "Deploy",
                "body": f"Body {number}",
                **more,
            }
        )

    where = {"workspace": "900", "chat": "901", "chatName": "ops", "thread": None}
    write(
        "agent/memory/streams/2026-09-18.jsonl",
        "\n".join(
            [
                fragment(1),
                fragment(2, where=where),
                fragment(3),
                '{"type": "watermark"}',
                '{"type": "legacy_prose", "text": "older"}',
                "torn",
            ]
        ),
    )
    citations = (
        "fragments:\n- streams/2026-09-12#f2\n- memory/2026-09-13#f3\n- "
        "streams/2026-09-13#gone\n\nreferences:\n- list\n\nsuperseded:\n- streams/2026-09-11#f1"
    )
    write(
        "agent/memory/topics/deploy-day.md",
        f"---\nheading: Deploys: on Tuesdays\ntags:\n  - ops\n---\nDeploys: on Tuesdays\n\n{citations}\n",
    )
    write("agent/memory/references/list.md", "---\ntitle: List\ntags: [storm]\n---\n1. Cancel\n")
    write(
        "agent/memory/skills/cancel/SKILL.md", "---\nname: cancel\ndescription: For storms\n---\n1. Cancel\n"
    )
    report = imported("agent/memory")
    assert (report["formats"], report["imported"], len(report["skipped"])) == (
        ["typeclaw"],
        {"memories": 5, "lessons": 1, "skills": 1},
        3,
    )
    topic = lessons()["deploy-day"]
    assert (topic["text"], topic["level"], [c["superseded"] for c in topic["evidence"]]) == (
        "Deploys: on Tuesdays",
        2,
        [False, False, True, False],
    )
    assert (
        recalled("body", "--chat", "#OPS") == ["Body 2"]
        and ask("skill", "list")["skills"][0]["state"] == "proposed"
    )


def test_an_unknown_or_damaged_source_is_refused(home):
    write("folder/notes.txt", "words")
    write("cut.jsonl", '{"type": "memory", "id": "a", "text": "heron"}\n{"type": "mem')
    write("other.json", {"a": 1})
    database("damaged/memory.db", episodes=EPISODES * 500).close()
    overwrite("damaged/memory.db", 8192, 20_000)
    database("foreign.db", things=[{"a": 1}]).close()
    causes = {
        "folder": "nothing that",
        "folder/notes.txt": "nothing that",
        "other.json": "nothing that",
        "foreign.db": "nothing that",
        "cut.jsonl": "line 2",
        "damaged": "is damaged",
        "gone": "does not exist",
    }
    for path, cause in causes.items():
        assert cause in run("import", path, code=1).stderr
    assert exported() == []


@pytest.fixture
def full_home(home):
    memory = proven()
    refs = [memory.add(text, tags=["t"], place={"chat": "c"}, run="r", lane="a") for text in INCIDENTS[2:]]
    wrap(memory, {"name": NAME, "evidence": cite(*zip(refs, INCIDENTS[2:], strict=True))}, state="Going on")
    memory.verify(memory.add("Zoë's\u2028port", replaces=refs[0]))
    memory.show(refs[1])
    memory.rate_lesson(NAME, helpful=True)
    memory.record_outcome("A task", "rework")
    Memory(agent="api", user="ines").add("private", visibility="private")
    append(
        home,
        {"text": "extra", "ticket": {"n": 1}},
        {"op": "fate", "run": "r", "lane": "a", "state": "merged"},
    )
    for command in (
        ("inbox", "post", "Read"),
        ("inbox", "process"),
        ("inbox", "post", "Unread"),
        ("loop", "open", "Open"),
        ("capture", __file__),
    ):
        run(*command)


def view():
    commands = (
        ("lesson", "list"),
        ("loop", "list"),
        ("inbox", "list"),
        ("wrap", "status"),
        ("continuity",),
        ("timeline",),
    )
    return [run("export", "--all").stdout, *(ask(*command) for command in commands)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_an_export_gives_an_empty_home_the_same_and_its_own_home_nothing(
    encoding, full_home, monkeypatch, tmp_path
):
    before = view()
    Path("all.jsonl").write_text(before[0], encoding, newline="\r\n")
    assert (imported("all.jsonl")["imported"], view()) == ({}, before)
    monkeypatch.setenv("LANEMEM_HOME", str(tmp_path / "other"))
    assert imported("all.jsonl")["skipped"] == [] and view() == before


def test_an_id_that_is_taken_by_other_text_is_reported(home):
    append(home, {"id": "a", "text": "mine"})
    write("theirs.jsonl", '{"type": "memory", "id": "a", "agent": "main", "text": "theirs"}')
    assert "dead list" in ask("import", "theirs.jsonl")["skipped"][0]["reason"]


def test_a_backup_is_restored_whole(full_home, monkeypatch, tmp_path, home):
    before = view()
    run("backup", "b.tar.gz")
    run("backup", "b.tar.gz", code=1)
    assert Path("b.tar.gz").stat().st_mode & 0o077 == 0
    Memory().add("later", wait=True)
    assert "--force" in run("restore", "b.tar.gz", code=1).stderr
    overwrite(home / "stores/main.sqlite", 0, 5000)
    run("restore", "b.tar.gz", "--force")
    assert view() == before and ask("doctor")["ok"]
    monkeypatch.setenv("LANEMEM_HOME", str(tmp_path / "other"))
    run("restore", "b.tar.gz")
    assert view() == before and len(messages()) == 1


def test_a_damaged_backup_changes_nothing(full_home):
    run("backup", "b.tar.gz")
    before = view()
    Path("cut.tar.gz").write_bytes(Path("b.tar.gz").read_bytes()[:-600])
    for name in ("cut.tar.gz", __file__):
        assert "Nothing was changed" in run("restore", name, "--force", code=1).stderr
    assert view() == before


# In memory, the writer would outrun the drain.
@pytest.mark.on_disk
def test_a_backup_is_of_one_moment_while_writers_run(spawn, start_worker, monkeypatch, tmp_path):
    start_worker()
    script = (
        "import lanemem\nboth = [lanemem.Memory(agent=a) for a in "
        "'ab']\nfor n in range(10**6):\n for m in both: m.add(str(n))"
    )
    writer = spawn(sys.executable, "-c", script)
    eventually(lambda: ask("status")["memories"] >= 200, 60)
    run("backup", "b.tar.gz")
    writer.kill()
    monkeypatch.setenv("LANEMEM_HOME", str(tmp_path / "other"))
    run("restore", "b.tar.gz")
    first, second = ([int(row["text"]) for row in exported() if row["agent"] == agent] for agent in "ab")
    assert first == list(range(len(first))) and second in (first, first[:-1]) and len(first) >= 100


def test_stats_count_what_the_caller_may_see(full_home):
    stats = ask("stats")
    assert (stats["memories"], stats["replaced"], stats["by_agent"], stats["lessons_by_level"]) == (
        7,
        1,
        {"main": 7},
        {"3x": 1},
    )
    assert "7 memories" in run("stats").stdout


def test_a_copy_has_the_same_memories_to_wrap_though_the_last_wrapped_one_is_gone(tmp_path):
    memory = Memory()
    gone = [memory.add(text) for text in INCIDENTS[:2]][1]
    wrap(memory)
    run("forget", gone, "--yes")
    memory.add(INCIDENTS[2])
    write("all.jsonl", run("export", "--all").stdout)
    run("import", "all.jsonl", env={"LANEMEM_HOME": str(tmp_path / "copy")})
    assert [one["text"] for one in Memory(tmp_path / "copy").prepare_wrap()["memories"]] == [INCIDENTS[2]]


def test_each_user_may_import_the_same_source_with_a_run_of_their_own():
    write(
        "tree/streams/2026-01-01.jsonl",
        {"type": "fragment", "id": "f1", "body": "A heron", "ts": days_ago(1)},
    )
    for user in ("ines", "omar"):
        assert ask("import", "tree", "--user", user, "--run", user)["skipped"] == []
    assert [(row["user"], row["run"]) for row in exported()] == [("ines", "ines"), ("omar", "omar")]


def test_a_skill_that_was_written_by_hand_is_proposed():
    write("MEMORY.md", "- A heron lives here\n")
    write("memory/skills/tides/SKILL.md", "---\nname: tides\n---\nRead the table first.\n")
    run("import", ".")
    assert [(one["name"], one["state"]) for one in ask("skill", "list")["skills"]] == [("tides", "proposed")]


def test_an_empty_database_a_pipe_and_a_backup_are_named_as_such():
    write("old/memory.sqlite", "")
    Memory().add("A heron")
    sources = {"old": "no tables", "/dev/stdin": "pipe", ask("backup", "new/")["path"]: "lanemem restore"}
    for path, cause in sources.items():
        assert cause in run("import", path, code=1).stderr


def test_a_restored_copy_leaves_the_originals_workspace_alone(repository, tmp_path):
    run("init", "--workspace")
    ref = Memory().add("A heron")
    run("render")
    path, copy = ask("backup", tmp_path)["path"], make_repository(tmp_path / "copy")
    run("restore", path, cwd=copy)
    run("forget", ref, "--yes", cwd=copy)
    Memory().add("An otter")
    run("render")
    run("restore", path, "--force")
    assert [bool(files_holding(repository / "memory", word)) for word in ("heron", "otter")] == [True, False]
