"""Planning and making the changes to one project's files."""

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
from lanemem.connect.parts import Instructions, JsonSettings, Part, Section, Skill, TomlServer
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
}


@dataclass
class Change:
    file: str
    before: str
    after: str
    has_bom: bool

    @property
    def action(self) -> str:
        return "update" if self.before and self.after else "create" if self.after else "remove"

    @property
    def diff(self) -> str:
        """With no lines around the change, which in a settings file may hold a secret."""
        before, after = self.before.splitlines(), self.after.splitlines()
        lines = difflib.unified_diff(before, after, self.file, self.file, n=0, lineterm="")
        return "\n".join(lines)


class Project:
    def __init__(self, root: Path, home: Home, program: list[str], flags: list[str]) -> None:
        self.root = root
        self._program, self._flags = program, flags
        self._record_path = home.join("connections.json")
        self._home = home
        self._record = files.read_state(self._record_path)
        self._instruction_files = InstructionFiles(root, self._is_only_ours)

    def is_connected(self, client: str) -> bool:
        settings = self._settings(client)[0]
        source = self._read(settings.file)[0]
        return "lanemem" in source and settings.take(source, [""]) != source

    def to_connect(self, client: str, force: bool, repoint: bool) -> list[Change]:
        """`force` replaces edited texts. `repoint` replaces commands that still work."""
        changes = self._plan(
            self._parts(client),
            lambda part, source: part.put(source, force if isinstance(part, Section | Skill) else repoint),
        )
        in_the_way = [Instructions(file, "") for file in self._instruction_files.in_the_way(client)]
        return changes + self._plan(in_the_way, self._take)

    def to_disconnect(self, client: str) -> list[Change]:
        # One instruction file often serves several clients through a link.
        passed_over = set()
        for other in wiring.CLIENTS:
            if other != client and self._seems_connected(other):
                passed_over.add(os.path.realpath(self.root / self._instruction_files.chosen(other)))
        sections = [Instructions(file, "") for file in self._files_with_section(client)]
        parts = []
        for part in [*self._settings(client), *sections, _skill(client)]:
            real_path = os.path.realpath(self.root / part.file)
            if real_path not in passed_over:
                parts.append(part)
            passed_over.add(real_path)
        return self._plan(parts, self._take)

    def proposals(self, client: str) -> list[Change]:
        """What would bring the client up to date, leaving out what has been reviewed."""
        changes = self.to_connect(client, force=True, repoint=False)
        return [change for change in changes if _mark(change) not in self._record.get("reviewed", [])]

    def acknowledge(self, changes: list[Change]) -> None:
        self._save(reviewed=[*self._record.get("reviewed", []), *map(_mark, changes)])

    def note_what_is_theirs(self, client: str) -> None:
        """Before the first connection, so that `disconnect` leaves even the user's empty lists."""
        if client not in self._record.get("connected", ()) and not self._has_section(client):
            found = {part.file: part.found(self._read(part.file)[0]) for part in self._parts(client)}
            empty = [f for f in found if (self.root / f).is_file() and not self._read(f)[0]]
            theirs = self._theirs | found | {file: ["file"] for file in empty}
            self._save(theirs=theirs, connected=[*self._record.get("connected", ()), client])

    def note_instruction_file(self, client: str) -> None:
        """So that `disconnect` finds it even when the client's settings no longer name it."""
        noted = self._record.get("instructions", {})
        file = self._instruction_files.chosen(client)
        if file not in noted.get(client, []):
            self._save(instructions=noted | {client: [*noted.get(client, []), file]})

    def note_disconnected(self, client: str) -> None:
        if client in (connected := self._record.get("connected", ())):
            self._save(connected=[other for other in connected if other != client])

    def obstacles(self, client: str) -> list[str]:
        """What would keep the client from using the files."""
        settings = "".join(self._read(self._settings(client)[0].file)[0].split())
        found = {
            "Your settings have disableAllHooks, so no hook runs.": '"disableAllHooks":true' in settings,
            "This is a linked worktree, and Codex reads hooks from the main checkout. Connect there too.": (
                client == "codex" and (self.root / ".git").is_file()
            ),
        }
        obstacles = [obstacle for obstacle, is_there in found.items() if is_there]
        instructions = self._instructions(client)
        text = instructions.put(self._read(instructions.file)[0], force=False)
        return obstacles + self._instruction_files.warnings(client, text)

    def _has_section(self, client: str) -> bool:
        """As in a fresh clone of a connected project, whose entries are lanemem's though it has no record."""
        return bool(self._files_with_section(client)) and self.is_connected(client)

    def _files_with_section(self, client: str) -> list[str]:
        noted = self._record.get("instructions", {}).get(client, [])
        candidates = [*self._instruction_files.candidates(client), *noted]
        return [file for file in candidates if "lanemem:" in self._text_or_nothing(file)]

    def _is_only_ours(self, file: str) -> bool:
        """Whether `connect` made the file, and the user has written nothing in it since."""
        source = self._text_or_nothing(file)
        was_there = "file" in self._theirs.get(file, ()) or (self.root / file).is_symlink()
        if was_there or "lanemem:begin" not in source:
            return False
        try:
            return not Instructions(file, "").take(source, [])
        except LanememError:  # Its markers were edited.
            return False

    def _text_or_nothing(self, file: str) -> str:
        """A file that we only look at, and cannot read, is no reason to stop."""
        try:
            return self._read(file)[0]
        except (LanememError, OSError):
            return ""

    def _take(self, part: Part, source: str) -> str:
        return part.take(source, self._theirs.get(part.file, []))

    def apply(self, changes: list[Change]) -> None:
        for change in changes:
            path = self.root / change.file
            if (
                change.after
                or path.is_symlink()
                or change.has_bom
                or "file" in self._theirs.get(change.file, ())
            ):
                files.overwrite(path, (codecs.BOM_UTF8 if change.has_bom else b"") + _encoded(change.after))
                continue
            path.unlink()
            with suppress(OSError):
                for folder in Path(change.file).parents[:-1]:
                    (self.root / folder).rmdir()

    @property
    def _theirs(self) -> dict[str, list[str]]:
        return dict(self._record.get("theirs", {}))

    def _seems_connected(self, client: str) -> bool:
        try:
            return self.is_connected(client)
        except LanememError:
            return True

    def _save(self, **fields: object) -> None:
        self._home.make()
        self._record |= fields
        files.write_state(self._record_path, self._record)

    def _plan(self, parts: Sequence[Part], edit: Callable[[Part, str], str]) -> list[Change]:
        changes = []
        for part in parts:
            try:
                before, has_bom = self._read(part.file)
                changes.append(Change(part.file, before, edit(part, before), has_bom))
            except LanememError as error:
                raise LanememError(f"{error} No file was changed.") from None
        return [change for change in changes if change.before != change.after]

    def _read(self, file: str) -> tuple[str, bool]:
        path = self.root / file
        data = files.read_bytes(path, limits.CHECKLIST) if path.exists() else b""
        if b"\0" in data:
            raise LanememError(f"{file} is not UTF-8, so its client cannot read it either. Save it as UTF-8.")
        text = data.removeprefix(codecs.BOM_UTF8).decode(errors="surrogateescape")
        return text, data.startswith(codecs.BOM_UTF8)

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
        settings: dict[str, list[Part]] = {
            "claude": [
                JsonSettings(".claude/settings.json", hooks, None),
                JsonSettings(".mcp.json", {}, server),
            ],
            "codex": [
                JsonSettings(".codex/hooks.json", hooks, None),
                TomlServer(".codex/config.toml", server),
            ],
            "gemini": [JsonSettings(".gemini/settings.json", hooks, server, lenient=True)],
        }
        return settings[client]


def _skill(client: str) -> Part:
    return Skill(f"{wiring.SKILL_FOLDERS[client]}/lanemem/SKILL.md", _packaged("skill.md"))


def _packaged(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text("utf-8")


def _mark(change: Change) -> str:
    """The same wherever in its file the change lies."""
    return fingerprint("".join(line for line in change.diff.splitlines() if not line.startswith("@@")))


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
