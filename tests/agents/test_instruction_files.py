"""`connect` hides no instructions that a client was reading. The requests to the model are the proof."""

import re

import pytest

from support import ask, run

# Only the files can bring the marks, so the two that are started often go without the MCP server.
HEADLESS = {
    "claude": ["claude", "-p", "--strict-mcp-config"],
    "codex": ["codex", "exec", "-c", 'mcp_servers.lanemem={command="true",enabled=false}', "-"],
    "gemini": ["gemini"],
}
OURS = "Recall first"
FALLBACKS = 'project_doc_fallback_filenames = ["CLAUDE.md", "TEAM.md"]\n'


@pytest.fixture(autouse=True)
def scratch_user(repository, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "user"))


def write(folder, files):
    """A file's text is given, or is a mark with its name, or after `-> ` the target of a link."""
    for name, text in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if text and text.startswith("-> "):
            path.symlink_to(text[3:])
        else:
            path.write_text(f"RULES({name})\n" if text is None else text)


def contents(folder):
    paths = (path for path in folder.rglob("*") if ".git" not in path.parts)
    return {path: (path.is_symlink(), path.is_file() and path.read_bytes()) for path in paths}


def read_by(client, clients):
    """The marks that reach the model, and lanemem's section if that does."""
    env = {"GEMINI_CLI_TRUST_WORKSPACE": "true"}
    [request] = clients.run({"TASK-ONE": []}, (HEADLESS[client], "TASK-ONE"), env=env).requests("TASK-ONE")
    marks = set(re.findall(r"RULES\((.*?)\)", request))
    if "## Shared memory (lanemem)" in request:
        marks.add(OURS)
    return marks


def marked(*names):
    return dict.fromkeys(names)


PROJECTS = {
    "agents": ("claude", marked("AGENTS.md"), {"AGENTS.md"}),
    "empty claude": ("claude", marked("AGENTS.md") | {"CLAUDE.md": ""}, {"AGENTS.md"}),
    "own import": ("claude", marked("AGENTS.md") | {"CLAUDE.md": "@AGENTS.md\n"}, {"AGENTS.md"}),
    "claude's folder": ("claude", marked(".claude/CLAUDE.md"), {".claude/CLAUDE.md"}),
    "agents in claude's folder": ("claude", marked(".claude/AGENTS.md"), {".claude/AGENTS.md"}),
    "agents above": ("claude", marked("AGENTS.md", "../AGENTS.md"), {"AGENTS.md", "../AGENTS.md"}),
    "link inside": ("claude", marked("docs/rules.md") | {"AGENTS.md": "-> docs/rules.md"}, {"docs/rules.md"}),
    "link outside": ("claude", marked("../rules.md") | {"AGENTS.md": "-> ../rules.md"}, {"../rules.md"}),
    "link to agents": ("claude", marked("AGENTS.md") | {"CLAUDE.md": "-> AGENTS.md"}, {"AGENTS.md"}),
    "override": ("codex", marked("AGENTS.md", "AGENTS.override.md"), {"AGENTS.override.md"}),
    "fallback": ("codex", marked("TEAM.md") | {".codex/config.toml": FALLBACKS}, {"TEAM.md"}),
    "context file": (
        "gemini",
        marked("AGENTS.md") | {".gemini/settings.json": '{"context": {"fileName": "AGENTS.md"}}'},
        {"AGENTS.md"},
    ),
}


@pytest.mark.parametrize(("client", "files", "marks"), PROJECTS.values(), ids=PROJECTS)
def test_the_client_reads_what_it_did_and_our_section(client, files, marks, clients, repository):
    write(repository, files)
    clients.trust_project(repository)
    before = contents(repository)
    assert read_by(client, clients) == marks
    run("connect", client)
    assert read_by(client, clients) == marks | {OURS}
    assert ask("connect", client)["changes"] == ask("connect", "--check")["changes"] == []
    run("disconnect", client)
    assert contents(repository) == before


def test_claude_still_reads_the_agents_files_of_a_monorepo(clients, repository, monkeypatch):
    write(repository, marked("AGENTS.md", "packages/api/AGENTS.md"))
    run("connect", "claude")
    monkeypatch.chdir(repository / "packages/api")
    assert read_by("claude", clients) == {"AGENTS.md", "packages/api/AGENTS.md", OURS}


def test_the_advice_for_starting_claude_in_a_subfolder_works(clients, repository, monkeypatch):
    write(repository, marked("AGENTS.md", "src/notes.txt"))
    assert "make an empty .claude/rules/lanemem.md" in run("connect", "claude").stdout
    write(repository, {".claude/rules/lanemem.md": ""})
    run("connect", "claude")
    monkeypatch.chdir(repository / "src")
    assert read_by("claude", clients) == {"AGENTS.md", OURS}


@pytest.mark.parametrize("order", [("claude", "codex"), ("codex", "claude")], ids="-".join)
@pytest.mark.parametrize("file", ["AGENTS.md", "TEAM.md", "CLAUDE.md", None])
def test_two_clients_come_and_go_in_either_order(order, file, clients, repository):
    clients.codex_config.write_text(FALLBACKS + clients.codex_config.read_text())
    write(repository, marked(file) if file else {})
    before = contents(repository)
    expected = {"claude": {file, OURS} - {None, "TEAM.md"}, "codex": {file, OURS} - {None}}
    for client in order:
        run("connect", client)
    assert {client: read_by(client, clients) for client in order} == expected
    assert ask("connect", "--check")["changes"] == []
    first, second = order
    run("disconnect", first)
    assert read_by(second, clients) == expected[second]
    run("disconnect", second)
    assert contents(repository) == before


def test_a_new_claude_md_begins_with_the_import_and_keeps_it_for_the_users_words(repository):
    write(repository, marked("AGENTS.md"))
    run("connect", "claude")
    path = repository / "CLAUDE.md"
    assert path.read_text().startswith("@AGENTS.md\n")
    path.write_text(path.read_text() + "Use tabs.\n")
    run("disconnect", "claude")
    assert path.read_text() == "@AGENTS.md\nUse tabs.\n"


def test_the_users_claude_md_gets_no_import(repository):
    write(repository, marked("AGENTS.md", "CLAUDE.md"))
    run("connect", "claude")
    assert "AGENTS.md" not in (repository / "CLAUDE.md").read_text()


@pytest.mark.parametrize(
    ("client", "file"), [("claude", "AGENTS.md"), ("claude", ".claude/AGENTS.md"), ("codex", "TEAM.md")]
)
def test_connecting_again_uncovers_what_our_file_hides(client, file, clients, repository):
    run("connect", client)
    clients.codex_config.write_text(FALLBACKS + clients.codex_config.read_text())
    write(repository, marked(file))
    assert read_by(client, clients) == {OURS} and ask("connect", "--check")["changes"]
    run("connect", client)
    assert read_by(client, clients) == {file, OURS}


def test_disconnect_finds_a_fallback_that_the_settings_no_longer_name(repository, tmp_path):
    write(tmp_path, {"user/.codex/config.toml": FALLBACKS})
    write(repository, marked("TEAM.md"))
    before = contents(repository)
    run("connect", "codex")
    (tmp_path / "user/.codex/config.toml").unlink()
    run("disconnect", "codex")
    assert contents(repository) == before


def test_a_fallback_outside_the_project_is_not_written(repository):
    write(repository, marked("../notes.md"))
    write(repository, {".codex/config.toml": 'project_doc_fallback_filenames = ["../notes.md"]\n'})
    run("connect", "codex")
    assert (repository / "../notes.md").read_text() == "RULES(../notes.md)\n"


def test_connect_says_when_its_section_pushes_instructions_over_codexs_limit(
    clients, repository, monkeypatch
):
    write(repository, marked("api/AGENTS.md") | {"AGENTS.md": "Use tabs.\n" * 3250})
    monkeypatch.chdir(repository / "api")
    assert read_by("codex", clients) == {"api/AGENTS.md"}
    assert "project_doc_max_bytes" in run("connect", "codex").stdout
    clients.codex_config.write_text("project_doc_max_bytes = 65536\n" + clients.codex_config.read_text())
    assert "project_doc_max_bytes" not in run("connect", "codex").stdout
    assert read_by("codex", clients) == {"api/AGENTS.md", OURS}
