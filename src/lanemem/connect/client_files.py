"""Planning and making the changes to the clients' files in one checkout."""

from __future__ import annotations

import codecs
import difflib
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

from lanemem import files, limits
from lanemem.clients import wiring
from lanemem.connect.instruction_files import InstructionFiles
from lanemem.connect.parts import EMPTY_OBJECT, Instructions, JsonSettings, Part, Section, Skill, TomlServer
from lanemem.errors import LanememError
from lanemem.home import Home
from lanemem.text import fingerprint

TRUST = {
    "claude": "Claude Code asks you once to trust this folder and the MCP server, and runs neither before.",
    "codex": (
        "Codex skips hooks that you have not reviewed, and says nothing. Start `codex` here, trust the "
        "project, and approve lanemem's hooks under /hooks."
    ),
    "gemini": "Gemini CLI reads these settings only in a folder that you trust.",
    "cursor": "Cursor runs hooks only in a workspace that you trust, and asks you to approve the MCP server.",
    "copilot": "GitHub Copilot runs hooks and MCP servers only in a folder that you trust.",
    "opencode": "OpenCode gets the tools and instructions but no hooks, so nothing reaches it unasked.",
}

# Among what the user had: the file itself, with nothing in it.
_EMPTY_FILE = "file"


@dataclass
class Change:
    file: str
    before: str
    after: str
    has_bom: bool

    @property
    def action(self) -> str:
        if not self.after:
            return "remove"
        if not self.before:
            return "create"
        return "update"

    @property
    def diff(self) -> str:
        """With no lines around the change, which in a settings file may hold a secret."""
        lines = difflib.unified_diff(
            self.before.splitlines(), self.after.splitlines(), self.file, self.file, n=0, lineterm=""
        )
        return "\n".join(lines)

    @property
    def fingerprint(self) -> str:
        """The same wherever in its file the change lies."""
        lines = [line for line in self.diff.splitlines() if not line.startswith("@@")]
        return fingerprint("".join(lines))


class _State:
    """What the home's connections.json remembers between commands."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._stored = files.read_state(home.connections)
        self.connected: list[str] = self._stored.get("connected", [])
        # For each file, what the user had in it before the first connection.
        self.theirs: dict[str, list[str]] = self._stored.get("theirs", {})
        # For each client, the files into which its instructions were written.
        self.instructions: dict[str, list[str]] = self._stored.get("instructions", {})
        # The fingerprints of the proposals that were acknowledged.
        self.reviewed: list[str] = self._stored.get("reviewed", [])

    def save(self) -> None:
        self._home.make()
        self._stored.update(
            connected=self.connected,
            theirs=self.theirs,
            instructions=self.instructions,
            reviewed=self.reviewed,
        )
        files.write_state(self._home.connections, self._stored)


class ClientFiles:
    """`program` is how a client starts lanemem, and `flags` are what it passes."""

    def __init__(self, home: Home, program: list[str], flags: list[str]) -> None:
        self._root = Path(home.nearest_checkout())
        self._program = program
        self._flags = flags
        self._state = _State(home)
        self._instruction_files = InstructionFiles(self._root, self._is_only_ours)

    def is_connected(self, client: str) -> bool:
        settings = self._settings(client)[0]
        source = self._read(settings.file)
        return "lanemem" in source and settings.take(source, [EMPTY_OBJECT]) != source

    def to_connect(self, client: str, force: bool, repoint: bool) -> list[Change]:
        """`force` replaces edited texts. `repoint` replaces commands that still work."""

        def put(part: Part, source: str) -> str:
            if isinstance(part, Section | Skill):
                return part.put(source, force)
            return part.put(source, repoint)

        changes = self._plan(self._parts(client), put)
        in_the_way = [Instructions(file, "") for file in self._instruction_files.in_the_way(client)]
        return changes + self._plan(in_the_way, self._take)

    def to_disconnect(self, client: str) -> list[Change]:
        passed_over = self._used_by_others(client)
        sections = [Instructions(file, "") for file in self._files_with_section(client)]
        parts = []
        for part in [*self._settings(client), *sections, _skill(client)]:
            real_path = os.path.realpath(self._root / part.file)
            if real_path not in passed_over:
                parts.append(part)
            passed_over.add(real_path)
        return self._plan(parts, self._take)

    def proposals(self, client: str) -> list[Change]:
        """What would bring the client up to date, leaving out what has been reviewed."""
        changes = self.to_connect(client, force=True, repoint=False)
        return [change for change in changes if change.fingerprint not in self._state.reviewed]

    def needs_force(self, client: str, proposals: list[Change]) -> bool:
        """Whether one of the proposals would replace a text that the user has edited."""
        unforced = self.to_connect(client, force=False, repoint=False)
        return any(change not in unforced for change in proposals)

    def obstacles(self, client: str) -> list[str]:
        """What would keep the client from using the files."""
        obstacles = []
        settings = self._read(self._settings(client)[0].file)
        if '"disableAllHooks":true' in "".join(settings.split()):
            obstacles.append("Your settings have disableAllHooks, so no hook runs.")
        if client == "codex" and (self._root / ".git").is_file():
            obstacles.append(
                "This is a linked worktree, and Codex reads hooks from the main checkout. Connect there too."
            )
        instructions = self._instructions(client)
        text = instructions.put(self._read(instructions.file), force=False)
        return obstacles + self._instruction_files.warnings(client, text)

    def connect(self, client: str, changes: list[Change]) -> None:
        self._note_what_is_theirs(client)
        self._note_instruction_file(client)
        for change in changes:
            self._apply(change)

    def disconnect(self, client: str, changes: list[Change]) -> None:
        for change in changes:
            self._apply(change)
        if client in self._state.connected:
            self._state.connected.remove(client)
            self._state.save()

    def acknowledge(self, changes: list[Change]) -> None:
        for change in changes:
            self._state.reviewed.append(change.fingerprint)
        self._state.save()

    def _used_by_others(self, client: str) -> set[str]:
        """The real paths of the other connected clients' files. One often serves several."""
        used: set[str] = set()
        for other in wiring.CLIENTS:
            if other != client and self._seems_connected(other):
                names = [part.file for part in self._settings(other)]
                names.append(self._instruction_files.chosen(other))
                used.update(os.path.realpath(self._root / name) for name in names)
        return used

    def _note_what_is_theirs(self, client: str) -> None:
        """Before the first connection, so that `disconnect` leaves even the user's empty lists."""
        if client in self._state.connected or self._has_section(client):
            return
        shared = self._used_by_others(client)
        for part in self._parts(client):
            if os.path.realpath(self._root / part.file) in shared:
                continue
            source = self._read(part.file)
            if not source and (self._root / part.file).is_file():
                self._state.theirs[part.file] = [_EMPTY_FILE]
            else:
                self._state.theirs[part.file] = part.found(source)
        self._state.connected.append(client)
        self._state.save()

    def _note_instruction_file(self, client: str) -> None:
        """So that `disconnect` finds it even when the client's settings no longer name it."""
        file = self._instruction_files.chosen(client)
        noted = self._state.instructions.setdefault(client, [])
        if file not in noted:
            noted.append(file)
            self._state.save()

    def _has_section(self, client: str) -> bool:
        """As in a fresh clone of a connected project, whose entries are lanemem's though it has no record."""
        return bool(self._files_with_section(client)) and self.is_connected(client)

    def _files_with_section(self, client: str) -> list[str]:
        candidates = self._instruction_files.candidates(client) + self._state.instructions.get(client, [])
        return [file for file in candidates if "lanemem:" in self._text_or_nothing(file)]

    def _is_only_ours(self, file: str) -> bool:
        """Whether `connect` made the file, and the user has written nothing in it since."""
        source = self._text_or_nothing(file)
        if self._was_there(file) or "lanemem:begin" not in source:
            return False
        try:
            return not Instructions(file, "").take(source, [])
        except LanememError:  # Its markers were edited.
            return False

    def _was_there(self, file: str) -> bool:
        """Whether the user had the file, even if it holds nothing of theirs."""
        return _EMPTY_FILE in self._state.theirs.get(file, ()) or (self._root / file).is_symlink()

    def _seems_connected(self, client: str) -> bool:
        try:
            return self.is_connected(client)
        except LanememError:
            return True

    def _take(self, part: Part, source: str) -> str:
        return part.take(source, self._state.theirs.get(part.file, []))

    def _plan(self, parts: Sequence[Part], edit: Callable[[Part, str], str]) -> list[Change]:
        changes = []
        for part in parts:
            try:
                data = self._read_bytes(part.file)
                before = _decoded(data)
                after = edit(part, before)
            except LanememError as error:
                raise LanememError(f"{error} No file was changed.") from None
            if after != before:
                changes.append(Change(part.file, before, after, data.startswith(codecs.BOM_UTF8)))
        return changes

    def _apply(self, change: Change) -> None:
        path = self._root / change.file
        data = change.after.encode(errors="surrogateescape")
        if change.has_bom:
            data = codecs.BOM_UTF8 + data
        if data or self._was_there(change.file):
            files.overwrite(path, data)
            return
        path.unlink()
        with suppress(OSError):  # The first folder that holds something else stays, with those around it.
            for folder in Path(change.file).parents[:-1]:
                (self._root / folder).rmdir()

    def _read_bytes(self, file: str) -> bytes:
        path = self._root / file
        if not path.exists():
            return b""
        data = files.read_bytes(path, limits.CHECKLIST)
        if b"\0" in data:
            raise LanememError(f"{file} is not UTF-8, so its client cannot read it either. Save it as UTF-8.")
        return data

    def _read(self, file: str) -> str:
        return _decoded(self._read_bytes(file))

    def _text_or_nothing(self, file: str) -> str:
        """A file that we only look at, and cannot read, is no reason to stop."""
        try:
            return self._read(file)
        except (LanememError, OSError):
            return ""

    def _parts(self, client: str) -> list[Part]:
        return [*self._settings(client), self._instructions(client), _skill(client)]

    def _instructions(self, client: str) -> Instructions:
        file = self._instruction_files.chosen(client)
        imports_agents = self._instruction_files.must_import_agents(file)
        return Instructions(file, _packaged("instructions.md"), imports_agents=imports_agents)

    def _settings(self, client: str) -> list[Part]:
        """The one with the hooks comes first."""
        hooks = wiring.hooks(client, [*self._program, "hook", *self._flags])
        server = wiring.server(client, [*self._program, "mcp", *self._flags])
        if client == "claude":
            return [JsonSettings(".claude/settings.json", hooks, None), JsonSettings(".mcp.json", {}, server)]
        if client == "codex":
            return [JsonSettings(".codex/hooks.json", hooks, None), TomlServer(".codex/config.toml", server)]
        if client == "cursor":
            own_hooks = JsonSettings(".cursor/hooks.json", hooks, None, lenient=True, is_flat=True)
            return [own_hooks, JsonSettings(".cursor/mcp.json", {}, server, lenient=True)]
        if client == "copilot":
            own_hooks = JsonSettings(".github/hooks/lanemem.json", hooks, None, is_flat=True)
            return [own_hooks, JsonSettings(".mcp.json", {}, server)]
        if client == "opencode":
            file = "opencode.jsonc" if (self._root / "opencode.jsonc").is_file() else "opencode.json"
            return [JsonSettings(file, {}, server, lenient=True, servers_key="mcp")]
        return [JsonSettings(".gemini/settings.json", hooks, server, lenient=True)]


def _skill(client: str) -> Part:
    return Skill(f"{wiring.SKILL_FOLDERS[client]}/lanemem/SKILL.md", _packaged("skill.md"))


def _packaged(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text("utf-8")


def _decoded(data: bytes) -> str:
    return data.removeprefix(codecs.BOM_UTF8).decode(errors="surrogateescape")
