import json
import os
import subprocess
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hook_support import payload
from lanemem import Project, json_text
from lanemem.text import fingerprint
from support import LANEMEM, PATIENT_HOOKS, ask, run

HOOKS = {"claude": ".claude/settings.json", "codex": ".codex/hooks.json", "gemini": ".gemini/settings.json"}
THEIR_HOOK = {"matcher": "Bash", "hooks": [{"type": "command", "command": "./lint.sh"}]}
THEIRS = {
    "none": {},
    "tidy": {
        **dict.fromkeys(
            HOOKS.values(), json.dumps({"é": 1, "hooks": {"Stop": [THEIR_HOOK]}}, indent=4).encode()
        ),
        **dict.fromkeys((".mcp.json", ".cursor/mcp.json"), b'{"mcpServers":{"db":{"command":"db"}}}'),
        ".cursor/hooks.json": b'{"version": 1, "hooks": {"postToolUse": [{"command": "./lint.sh"}]}}',
        ".github/copilot-instructions.md": b"Use tabs.\n",
        "opencode.json": b'{"mcp": {"db": {"type": "local", "command": ["db"]}}}',
        ".codex/config.toml": b'# mine\nmodel = "x"\n\n[mcp_servers.db]\ncommand = "db"\n',
        **dict.fromkeys(("CLAUDE.md", "AGENTS.md", "GEMINI.md"), b"# Rules\n\nUse tabs.\n"),
    },
    "by hand": {
        ".mcp.json": b'{"mcpServers": {"lanemem": {"command": "uvy", "args": ["run", "lanemem", "mcp"]}}}',
        **dict.fromkeys(
            HOOKS.values(), b'{"hooks": {"SessionEnd": [{"hooks": [{"command": "./fmt && lanemem hook"}]}]}}'
        ),
        ".cursor/hooks.json": b'{"version": 1, "hooks": {"sessionStart": [{"command": "lanemem hook"}]}}',
        "opencode.json": b'{"mcp": {"lanemem": {"type": "local", "command": ["uvx", "lanemem", "mcp"]}}}',
        ".codex/config.toml": b"[mcp_servers.lanemem.tools.add]\nenabled = false\n",
    },
    "untidy": {
        **dict.fromkeys(HOOKS.values(), b'\xef\xbb\xbf{\r\n\t"hooks": {"SessionEnd": []}\r\n}\r\n'),
        ".gemini/settings.json": b'{\n  // mine\n  "ui": {}, // also mine\n}\n',
        ".mcp.json": b"{}",
        ".cursor/hooks.json": b'\xef\xbb\xbf{\r\n\t"hooks": {}\r\n}\r\n',
        ".cursor/mcp.json": b"",
        "opencode.jsonc": b'{\n  // mine\n  "mcp": {},\n}\n',
        ".codex/config.toml": b'model = "x"',
        "CLAUDE.md": b"Caf\xe9\r\nno final break",
        "AGENTS.md": b"",
    },
}
each_client = pytest.mark.parametrize("client", HOOKS)


@pytest.fixture(autouse=True)
def scratch_user(repository, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "user"))


def contents(folder):
    paths = (path for path in folder.rglob("*") if ".git" not in path.parts)
    return {str(p.relative_to(folder)): p.is_file() and (p.read_bytes(), p.stat().st_mode) for p in paths}


def write(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(data)


@pytest.mark.parametrize("client", [*HOOKS, "cursor", "copilot", "opencode"])
@pytest.mark.parametrize("theirs", THEIRS)
def test_disconnect_restores_every_byte(client, theirs, repository):
    write(repository, THEIRS[theirs])
    if client == "codex":  # An OpenCode that is connected by hand would keep the section in AGENTS.md.
        (repository / "opencode.json").unlink(missing_ok=True)
    before = contents(repository)
    assert ask("connect", client, "--dry-run")["changes"] and contents(repository) == before
    assert ("no hooks" if client == "opencode" else "trust") in run("connect", client).stdout
    connected = contents(repository)
    assert ask("connect", client)["changes"] == ask("connect", client, "--check")["changes"] == []
    assert ask("disconnect", client, "--dry-run")["changes"] and contents(repository) == connected
    run("disconnect", client)
    assert contents(repository) == before and ask("disconnect", client)["changes"] == []


@each_client
def test_the_registered_hook_runs_and_the_users_stay(client, repository):
    write(repository, THEIRS["tidy"])
    (repository / "deep").mkdir()
    run("connect", client, "--agent", "it's me", cwd=repository / "deep")
    hooks = json.loads((repository / HOOKS[client]).read_text())["hooks"]
    assert hooks["Stop"][0] == THEIR_HOOK
    run("inbox", "post", "Hurry", "--to", "it's me")
    command, stdin = hooks["SessionStart"][0]["hooks"][0]["command"], json.dumps(payload(client, "start"))
    env = os.environ | PATIENT_HOOKS
    assert "Hurry" in subprocess.check_output(command, shell=True, input=stdin, env=env, text=True)


@pytest.mark.parametrize("first", ["claude", "copilot"])
@pytest.mark.parametrize("last", ["claude", "copilot"])
def test_a_shared_server_stays_until_its_last_client_goes(first, last, repository):
    other = {"claude": "copilot", "copilot": "claude"}
    before = contents(repository)
    with Project() as project:
        project.connections.connect(first)
        project.connections.connect(other[first])
        project.connections.disconnect(other[last])
        assert "lanemem" in json.loads((repository / ".mcp.json").read_text())["mcpServers"]
        project.connections.disconnect(last)
    assert contents(repository) == before


def test_the_files_have_the_shapes_that_cursor_and_opencode_document(repository):
    write(repository, {"CLAUDE.md": b"Use tabs.\n"})
    for client in ("cursor", "opencode"):
        run("connect", client, "--command", "lanemem")
    hooks = json.loads((repository / ".cursor/hooks.json").read_text())
    assert hooks["version"] == 1 and hooks["hooks"]["sessionStart"][0]["command"] == "lanemem hook"
    assert (repository / ".cursor/rules/lanemem.mdc").read_text().startswith("---\nalwaysApply: true\n---\n")
    server = {"type": "local", "command": ["lanemem", "mcp"]}
    assert json.loads((repository / "opencode.json").read_text()) == {"mcp": {"lanemem": server}}
    # An AGENTS.md would make OpenCode stop reading the user's CLAUDE.md.
    assert (
        "Recall first" in (repository / "CLAUDE.md").read_text() and not (repository / "AGENTS.md").exists()
    )


def test_what_the_user_adds_later_survives(repository):
    run("connect", "claude")
    path = repository / HOOKS["claude"]
    settings = json.loads(path.read_text()) | {"model": "x"}
    settings["hooks"]["Stop"][0]["hooks"] += THEIR_HOOK["hooks"]
    path.write_text(json.dumps(settings))
    with open(repository / "CLAUDE.md", "a") as file:
        file.write("Use tabs.\n")
    run("disconnect", "claude")
    assert json.loads(path.read_text()) == {"hooks": {"Stop": [{"hooks": THEIR_HOOK["hooks"]}]}, "model": "x"}
    assert (repository / "CLAUDE.md").read_text() == "Use tabs.\n"


@pytest.mark.parametrize(
    ("client", "file", "data", "reason"),
    [
        ("claude", ".claude/settings.json", b'{\n\n"a": 1,}', "line 3"),
        ("claude", ".mcp.json", b"[]", "should be an object"),
        ("gemini", ".gemini/settings.json", b'{"hooks": {"AfterTool": {}}}', "hooks.AfterTool"),
        ("codex", ".codex/config.toml", b"model = ", "not valid TOML"),
        ("codex", ".codex/config.toml", b"mcp_servers = {}", "table of its own"),
        ("codex", "AGENTS.md", "Rules".encode("utf-16"), "UTF-8"),
        ("codex", "AGENTS.md", b"<!-- lanemem:begin 1 -->\nmine", "lanemem:end"),
    ],
)
def test_a_file_that_cannot_be_parsed_is_left_alone(client, file, data, reason, repository):
    write(repository, {file: data})
    before = contents(repository)
    complaint = run("connect", client, code=1).stderr
    assert file in complaint and reason in complaint and contents(repository) == before


def test_one_instruction_file_can_serve_two_clients(repository):
    (repository / "AGENTS.md").write_text("Rules\n")
    (repository / "CLAUDE.md").symlink_to("AGENTS.md")
    for command, client in (("connect", "claude"), ("connect", "codex"), ("disconnect", "claude")):
        run(command, client)
        assert (repository / "AGENTS.md").read_text().count("Recall first") == 1
    server = tomllib.loads((repository / ".codex/config.toml").read_text())["mcp_servers"]["lanemem"]
    assert server["command"] == LANEMEM and "LANEMEM_LANE" in server["env_vars"]
    run("disconnect", "codex")
    assert (repository / "CLAUDE.md").is_symlink() and (repository / "CLAUDE.md").read_text() == "Rules\n"


def test_check_proposes_and_ack_silences(repository):
    run("connect", "claude")
    path = repository / "CLAUDE.md"
    current, old = path.read_text(), "Older words.\n"
    path.write_text(f"<!-- lanemem:begin {fingerprint(old)} -->\n{old}<!-- lanemem:end -->\n")
    advice = run("connect", "--check").stdout
    assert "-Older words." in advice and old in path.read_text()
    assert "run `lanemem connect claude`." in advice
    run("connect", "--ack")
    assert ask("connect", "claude", "--check")["changes"] == []
    run("connect", "claude")
    assert path.read_text() == current
    path.write_text(current.replace("Recall first", "Recall always"))
    assert "your edits" in run("connect", "claude").stdout and "Recall always" in path.read_text()
    assert ask("connect", "--check")["commands"] == ["lanemem connect claude --force"]
    run("connect", "claude", "--force")
    assert path.read_text() == current


def test_a_file_of_two_clients_is_proposed_once(repository):
    run("connect", "codex")
    run("connect", "opencode")
    path = repository / "AGENTS.md"
    path.write_text(path.read_text().replace("Recall first", "Recall always"))
    assert [change["file"] for change in ask("connect", "--check")["changes"]] == ["AGENTS.md"]


@each_client
def test_connecting_again_keeps_the_command_and_identity(client, repository):
    run("connect", client, "--command", "uv run lanemem", "--user", "ines")
    before = contents(repository)
    run("connect", client, "--force")
    assert contents(repository) == before


def test_a_path_that_is_gone_is_mended(repository):
    run("connect", "gemini", "--command", "/gone/bin/lanemem")
    assert ask("connect", "--check")["changes"]
    run("connect", "gemini")
    assert "/gone/" not in (repository / HOOKS["gemini"]).read_text()


JSON = st.recursive(
    st.none() | st.integers() | st.text('a",/}\n', max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abc"), inner, max_size=3),
)


@given(st.dictionaries(st.sampled_from("abc"), JSON), JSON, st.sampled_from([None, 1, 4, "\t"]))
def test_json_members_come_and_go_cleanly(document, value, indent):
    source = json.dumps(document, indent=indent)
    longer = json_text.append(source, (), "new", value)
    assert json.loads(longer) == document | {"new": value} and json_text.remove(longer, ("new",)) == source
    for key in document:
        assert json.loads(json_text.remove(source, (key,))) == {k: v for k, v in document.items() if k != key}
