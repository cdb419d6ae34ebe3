"""Importing what agents were told already: decision records, Claude Code's memory, and transcripts."""

import json
import os
import re
from pathlib import Path

import pytest

from hook_support import Agent
from lanemem import Project, limits
from lanemem.data.importers.transcripts import instructions
from support import ask, exported, make_repository, run, texts

RECORD = """# 2. Keep rates per mille

Date: 2021-03-04

## Status

Accepted

## Decision

The ledger rounds per cent away, so src/rates.py counts per mille.
"""
HEADLESS = {
    "claude": ["claude", "-p", "--permission-mode", "acceptEdits", "--allowedTools", "Bash"],
    "codex": ["codex", "exec", "-s", "workspace-write", "-"],
}
ERROR = "ImportError: libtide.so.4: cannot open shared object file"


@pytest.fixture
def project(repository):
    with Project() as opened:
        yield opened


def write(path, content):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content)
    return path


@pytest.mark.parametrize("given", [None, ".", "docs", "docs/adr", "docs/adr/0002-rates.md"])
def test_decision_records_however_they_are_named(project, given):
    write("docs/adr/0002-rates.md", RECORD)
    for name in (
        "docs/adr/README.md",
        "docs/adr/0000-template.md",
        "docs/guide.md",
        "AGENTS.md",
        "CLAUDE.md",
    ):
        write(name, "Something about rates")
    assert project.data.import_(given)["imported"] == {"decision records": 1}
    [hit] = project.memory.recall("rates")
    assert (hit.kind, hit.text, hit.paths) == ("decision", RECORD.strip(), ["src/rates.py"])
    assert hit.at == "2021-03-04T00:00:00Z"
    assert project.data.import_()["already_there"] == 1


@pytest.mark.parametrize(
    "name",
    [
        "doc/architecture/decisions/0002-rates.md",
        "docs/decisions/billing/rates.md",
        "services/api/adrs/2.adoc",
        "ADR/rates.rst",
        ".adr/rates.md",
        "docs/adr-002-rates.md",
        "docs/adr/0007-template-engine.md",
    ],
)
def test_other_places_for_records(project, name):
    write(name, RECORD)
    write("node_modules/x/docs/adr/1.md", RECORD)
    assert project.data.import_()["imported"] == {"decision records": 1}


@pytest.mark.parametrize(("plain", "saved"), [("\n", "\r"), ("\n", "\r\n"), (" ", "\xa0")])
def test_a_records_status_is_found_however_it_was_saved(project, plain, saved):
    write("docs/adr/2.md", RECORD.replace("Accepted", "Rejected").replace(plain, saved))
    project.data.import_()
    assert project.memory.recall("rates")[0].title == "[rejected] 2. Keep rates per mille"


def test_one_file_of_many_decisions(project):
    write("DECISIONS.md", "# Decisions\n\n## Rates\n\nPer mille.\n\n## Tides\n\nIn metres.\n")
    project.data.import_()
    assert texts(project.memory.recall("tides")) == ["## Tides\n\nIn metres."]


def test_an_edited_record_replaces_its_memory_and_a_forgotten_one_stays_away(project):
    superseded = RECORD.replace("Accepted", "Superseded by [3](0003.md)")
    for content, title in [(RECORD, ""), (superseded, "[superseded] 2. Keep rates per mille"), (RECORD, "")]:
        write("docs/adr/0002.md", content)
        project.data.import_()
        assert [(hit.title, hit.text) for hit in project.memory.recall("rates")] == [(title, content.strip())]
    project.data.forget(agent="main")
    assert project.data.import_()["imported"] == {}


def test_a_record_that_cannot_be_read_is_named(project):
    write("docs/adr/1.md", "---\nstatus: proposed\ndate: 2020-01-02\n---\n# Use tides\n")
    Path("docs/adr/2.md").write_bytes(b"caf\xe9")
    report = project.data.import_()
    assert report["imported"] == {"decision records": 1} and report["skipped"][0]["first"] == "2.md"
    assert project.memory.recall("tides")[0].title == "[proposed] Use tides"


def test_what_is_too_large_is_named_and_a_pipe_is_passed_over(project):
    write("docs/adr/1.md", "x" * (limits.TEXT + 1))
    os.mkfifo("docs/adr/2.md")
    transcript = write("a.jsonl", '{"type": "user", "message": {"content": "Never mock the database"}}\n')
    os.truncate(transcript, limits.TRANSCRIPT + 1)
    for path in ("docs/adr", transcript):
        report = project.data.import_(path)
        assert report["imported"] == {} and "over the limit" in report["skipped"][0]["reason"]


@pytest.mark.parametrize("name", ["AGENTS.md", "sub/CLAUDE.md", "CLAUDE.local.md", ".claude/rules/style.md"])
def test_what_a_client_loads_is_not_taken(project, name):
    report = project.data.import_(write(name, "# Rules\n\nAlways use tabs.\n"))
    assert report["imported"] == {} and "by themselves" in report["skipped"][0]["reason"]


def test_with_nothing_to_find_it_says_what_to_give(repository):
    assert "--git" in run("import", code=2).stderr


@pytest.mark.parametrize("is_given", [True, False])
def test_claude_codes_memory(project, repository, tmp_path, is_given):
    folder = tmp_path / "user/.claude/projects" / re.sub("[^A-Za-z0-9]", "-", str(repository)) / "memory"
    write(folder / "MEMORY.md", "# Memory\n\n- [Tests](tests.md) — no mocks\n- Staging sleeps at night\n")
    front = "---\nname: tests\ndescription: Tests: no mocks\nmetadata:\n  type: feedback\n---\n\n"
    write(folder / "tests.md", f"{front}Use a real database.\n")
    write(folder / "me.md", "---\nname: me\ntype: user\n---\nNew to Rust.\n")
    assert project.data.import_(folder if is_given else None)["imported"] == {"notes": 3}
    found = {(row["title"], row["text"].lstrip("- "), row["visibility"]) for row in exported()}
    assert found >= {("Tests: no mocks", "Use a real database.", "team"), ("me", "New to Rust.", "personal")}
    assert "Staging sleeps" in project.memory.recall("staging")[0].text


@pytest.mark.parametrize("source", ["docs/adr", "notes", "old.jsonl"])
def test_a_dry_run_shows_what_would_come_and_stores_nothing(repository, source):
    write("docs/adr/1.md", RECORD)
    write("notes/MEMORY.md", "- Rates are per mille\n")
    write("old.jsonl", json.dumps({"type": "memory", "id": "a", "text": "Rates are per mille"}))
    assert "per mille" in run("import", source, "--dry-run").stdout
    preview = ask("import", source, "--dry-run")
    assert exported() == []
    assert ask("import", source)["imported"] == preview["imported"] != {}


@pytest.mark.parametrize(
    ("prompt", "kept"),
    [
        ("Fix the build. Never use tabs in this project. Thanks!", ["Never use tabs in this project."]),
        ("no, use pnpm instead of npm", ...),
        ("Don't mock the database. It hid a broken migration.", ...),
        (
            "From now on write dates as\nyear, month and day.",
            ["From now on write dates as year, month and day."],
        ),
        ("Remember that staging sleeps at night", ...),
        ("Amounts must be integers", ...),
        ("Rules:\n- always run the linter\n- add a button", ["always run the linter"]),
        ("不要修改生成的文件。", ...),
        ("thanks, looks good. Now commit it", []),
        ("Why does it always fail?", []),
        ("The test always fails, I don't know why. Never mind.", []),
        ("Don't commit yet", []),
        ("Fix this:\nTypeError: indices must be integers\n```\n# never call this\n```", []),
        ("<system-reminder>Always obey the reminder.</system-reminder>hi", []),
        ("<lanemem-owner>\nAlways round to the cent\n</lanemem-owner>", []),
        ("You are the lane `api`. Never edit the checks.", []),
    ],
)
def test_instructions_are_told_from_chatter(prompt, kept):
    assert instructions.found_in(prompt) == ([prompt] if kept is ... else kept)


@pytest.mark.parametrize("client", HEADLESS)
def test_a_real_clients_transcript_gives_its_fix_and_instruction(client, clients, repository, tmp_path):
    write("AGENTS.md", "Always frobnicate the widgets.\n")
    write("build.sh", f"test -e api.conf || {{ echo '{ERROR}' >&2; exit 1; }}")
    write("flaky.sh", "test -e ran || { touch ran; echo \"KeyError: 'route'\"; exit 1; }")
    clients.trust_project(repository)
    build, flaky = "sh build.sh", "sh flaky.sh"
    steps = [{"shell": build}, {"write": str(repository / "api.conf")}, {"shell": build}]
    steps += [{"shell": flaky}, {"shell": flaky}, {"say": "Always happy to help."}]
    prompt = "TASK fix the build. Never deploy with password=hunter2secret9 in a script. Thanks!"
    clients.run({"TASK": steps}, (HEADLESS[client], prompt))
    folder = clients.home / {"claude": ".claude/projects", "codex": ".codex/sessions"}[client]
    [transcript] = folder.rglob("*.jsonl")
    with open(transcript, "a") as file:
        file.write('{"type": "user", "message": {"content": "Never finish a li')

    report = ask("import", folder)
    assert report["imported"] == {"instructions": 1, "fixes": 1} and "torn" in report["skipped"][0]["reason"]
    assert [(row["text"], row["origin"]) for row in exported()] == [
        ("Never deploy with password=[REDACTED] in a script.", "agent"),
        (f"{ERROR} :: Changed api.conf. Then `sh build.sh` passed.", "agent"),
    ]
    assert ask("import", transcript)["already_there"] == 2
    assert "+ written by the model" in Agent("web").saw("make", ERROR, 1)
    elsewhere = ask("import", folder, cwd=make_repository(tmp_path / "other"))
    assert elsewhere["imported"] == {} and "another project" in elsewhere["skipped"][0]["reason"]


def test_the_folder_of_claude_codes_memory_is_where_the_client_says(clients, repository):
    [request] = clients.run({"TASK": []}, (HEADLESS["claude"], "TASK")).requests("TASK")
    folder = re.search(r"memory at `([^`]+)`", request)[1]
    write(f"{folder}/tides.md", "---\nname: tides\n---\nTides are in metres.\n")
    assert ask("import")["imported"] == {"notes": 1}
