"""The parts that lanemem adds to a client's files. Each is put in and taken out without touching the rest."""

from __future__ import annotations

import re
import shlex
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import tomlkit

from lanemem import json_text
from lanemem.clients import wiring
from lanemem.config import parse_toml
from lanemem.errors import LanememError
from lanemem.json_text import Path
from lanemem.text import fingerprint

_IMPORT = "@AGENTS.md"
# Tells our import from one that the user wrote.
_IMPORT_MARK = "<!-- lanemem:import Without the line above, this file would hide AGENTS.md. -->"
# Without this heading, Cursor reads a rule only when it is named.
_ALWAYS_APPLY = "---\nalwaysApply: true\n---\n"
# Among what the user had: a file of hooks with no version, or with one.
_NO_VERSION, _VERSION = "no version", "version"
# Among what the user had: the top level of a JSON file, with nothing in it.
EMPTY_OBJECT = ""


class Part(Protocol):
    file: str

    def put(self, source: str, force: bool) -> str:
        """Only with `force` is a version that the user has edited replaced."""

    def take(self, source: str, theirs: list[str]) -> str:
        """`theirs` is what `found` said before the first `put`."""

    def found(self, source: str) -> list[str]:
        """What the file has already, among the things that `put` would make."""


@dataclass
class Section:
    """Text between two marker lines. The first says what was written, so that an edit shows."""

    file: str
    text: str
    comment: str = "<!-- {} -->"

    def put(self, source: str, force: bool) -> str:
        newline = _newline_of(source)
        begin = self.comment.format(f"lanemem:begin {fingerprint(self.text)}")
        end = self.comment.format("lanemem:end")
        marked = f"{begin}\n{self.text}{end}".replace("\n", newline)
        if not source:
            return marked + newline
        present = self._find(source)
        if not present:
            return source + newline + marked + newline
        if _is_edited(present) and not force:
            return source
        return source[: present.start()] + marked + source[present.end() :]

    def take(self, source: str, theirs: list[str]) -> str:
        present = self._find(source)
        if not present:
            return source
        before = source[: present.start()]
        after = re.sub(r"\A\r?\n", "", source[present.end() :])
        if self.comment.startswith("<") and _is_edited(present):
            return before + present["text"] + after  # The user's words stay, without our markers.
        # The line break that `put` added goes too, unless that would join two of the user's lines.
        shorter = re.sub(r"\r?\n\Z", "", before)
        if after and not shorter.endswith("\n"):
            return before + after
        return shorter + after

    def found(self, source: str) -> list[str]:
        return []

    def _find(self, source: str) -> re.Match[str] | None:
        comment = re.escape(self.comment)
        begin = comment.replace(r"\{\}", r"lanemem:begin ?(?P<fingerprint>\w*)")
        end = comment.replace(r"\{\}", "lanemem:end")
        present = re.search(rf"(?s){begin}[ \t]*\r?\n(?P<text>.*?){end}", source)
        beginnings = len(re.findall(begin, source))
        if beginnings > 1 or (beginnings and not present):
            raise LanememError(
                f"{self.file} has a lanemem:begin line without its lanemem:end, or two. Mend that."
            )
        return present


def _is_edited(section: re.Match[str]) -> bool:
    return fingerprint(section["text"].replace("\r\n", "\n")) != section["fingerprint"]


def _newline_of(source: str) -> str:
    return "\r\n" if "\r\n" in source else "\n"


@dataclass
class Instructions(Section):
    """The section in a file of instructions, which may have to begin with an import of AGENTS.md."""

    imports_agents: bool = False

    def put(self, source: str, force: bool) -> str:
        if not source and self.file.endswith(".mdc"):
            source = _ALWAYS_APPLY
        if self.imports_agents and not source.startswith(_IMPORT):
            newline = _newline_of(source)
            source = f"{_IMPORT}{newline}{_IMPORT_MARK}{newline}{source}"
        return super().put(source, force)

    def take(self, source: str, theirs: list[str]) -> str:
        source = super().take(source, theirs)
        if source.replace("\r\n", "\n") == _ALWAYS_APPLY:
            return ""
        ours = re.search(rf"({re.escape(_IMPORT)}\r?\n)?{re.escape(_IMPORT_MARK)}(?:\r?\n)?", source)
        if not ours:
            return source
        before = source[: ours.start()]
        after = source[ours.end() :]
        if not (before + after).strip():
            return before + after
        # The file stays for the user's words, and without the import it would hide AGENTS.md.
        return before + (ours[1] or "") + after


@dataclass
class Skill:
    """A whole file, whose last line says what was written."""

    file: str
    text: str

    def put(self, source: str, force: bool) -> str:
        is_ours = not source or self._is_unedited(source)
        marked = f"{self.text}\n<!-- lanemem:skill {fingerprint(self.text)} -->\n"
        if (is_ours or force) and source.replace("\r\n", "\n") != marked:
            return marked
        return source

    def take(self, source: str, theirs: list[str]) -> str:
        if self._is_unedited(source):
            return ""
        return source

    def found(self, source: str) -> list[str]:
        return []

    def _is_unedited(self, source: str) -> bool:
        text, _, mark = source.replace("\r\n", "\n").rpartition("\n<!-- lanemem:skill ")
        return mark.startswith(fingerprint(text))


@dataclass
class TomlServer:
    file: str
    server: Mapping[str, object]

    def put(self, source: str, force: bool) -> str:
        by_hand, _ = self._split(self._section(self.server).take(source, []))
        present, _ = self._split(source)
        if "command" in by_hand:
            return source
        server = dict(self.server)
        if not force and "command" in present and _can_run(shlex.quote(str(present["command"]))):
            for key in ("command", "args"):
                if key in present:
                    server[key] = present[key]
        return self._checked(source, self._section(server).put(source, force))

    def take(self, source: str, theirs: list[str]) -> str:
        return self._checked(source, self._section(self.server).take(source, theirs))

    def found(self, source: str) -> list[str]:
        return []

    def _section(self, server: Mapping[str, object]) -> Section:
        return Section(self.file, tomlkit.dumps({"mcp_servers": {wiring.SERVER: server}}), "# {}")

    def _split(self, source: str) -> tuple[dict[str, object], list[object]]:
        """Our server, and all the rest."""
        document = parse_toml(source, self.file)
        servers = document.pop("mcp_servers", {})
        ours = None
        if isinstance(servers, dict):
            ours = servers.pop(wiring.SERVER, None)
        if not isinstance(ours, dict):
            ours = {}
        return ours, [servers, document]

    def _checked(self, before: str, after: str) -> str:
        theirs = self._split(before)[1]
        try:
            if self._split(after)[1] == theirs:
                return after
        except LanememError:
            pass
        raise LanememError(
            f"{self.file} would not mean the same after the edit. Write each MCP server as a table of its "
            "own, and keep your settings outside lanemem's markers."
        )


@dataclass
class JsonSettings:
    file: str
    # For each event, the group of handlers that the client is to get.
    hooks: Mapping[str, Mapping[str, Any]]
    server: Mapping[str, object] | None
    # Whether the client accepts comments. The others ignore such a file in silence.
    lenient: bool = False
    servers_key: str = "mcpServers"
    # Cursor and Copilot list an event's handlers without groups, and want a version beside them.
    is_flat: bool = False

    @property
    def _server_path(self) -> tuple[str, str]:
        return (self.servers_key, wiring.SERVER)

    def put(self, source: str, force: bool) -> str:
        if not source.strip():
            source = "{}\n"
        if self.is_flat and not self._has_version(source):
            source = json_text.append(source, (), _VERSION, 1)
        for event in self.hooks:
            source = self._put_hook(source, event, force)
        if self.server:
            source = self._put_server(source, self.server, force)
        return source

    def take(self, source: str, theirs: list[str]) -> str:
        if not source.strip():
            return source
        for event in self._present_hooks(source):
            if f"hook/{event}" in theirs:
                continue
            while ours := self._our_handlers(source, event, alone=True):
                source = self._without(source, ours[-1], theirs)
        if self._has_server(source) and _name_of(self._server_path) not in theirs:
            source = self._without(source, self._server_path, theirs)
        # Hooks that the user has added to our file still need its version.
        is_needless = _NO_VERSION in theirs or len(self._at(source, (), dict)) == 1
        if self.is_flat and self._has_version(source) and _VERSION not in theirs and is_needless:
            source = json_text.remove(source, (_VERSION,))
        if source.strip() == "{}" and EMPTY_OBJECT not in theirs:
            return ""
        return source

    def found(self, source: str) -> list[str]:
        if not source.strip():
            return []
        # Empty containers, which `take` would otherwise remove with our entries.
        theirs = [f"hooks/{event}" for event, groups in self._present_hooks(source).items() if not groups]
        for key in ("hooks", self.servers_key):
            if self._at(source, (key,), dict) == {}:
                theirs.append(key)
        # Entries for lanemem that the user wrote by hand.
        for event in self.hooks:
            if self._our_handlers(source, event):
                theirs.append(f"hook/{event}")
        if self._has_server(source):
            theirs.append(_name_of(self._server_path))
        if self.is_flat:
            theirs.append(_VERSION if self._has_version(source) else _NO_VERSION)
        if source.strip() == "{}":
            theirs.append(EMPTY_OBJECT)
        return theirs

    def _present_hooks(self, source: str) -> dict[str, object]:
        return self._at(source, ("hooks",), dict) or {}

    def _has_server(self, source: str) -> bool:
        return self._at(source, self._server_path, dict) is not None

    def _has_version(self, source: str) -> bool:
        return _VERSION in self._at(source, (), dict)

    def _put_server(self, source: str, server: Mapping[str, object], force: bool) -> str:
        source = self._with(source, self._server_path, server)
        program = self._at(source, self._server_path, dict).get("command", "/")
        if program and isinstance(program, list):  # OpenCode keeps the arguments with it.
            program = program[0]
        if force or not _can_run(shlex.quote(str(program))):
            for key in ("command", "args"):
                if key in server:
                    source = self._set(source, self._server_path, key, server[key])
        return source

    def _put_hook(self, source: str, event: str, force: bool) -> str:
        group = self.hooks[event]
        handler = group["hooks"][0]
        source = self._with(source, ("hooks", event), [])
        if not self._our_handlers(source, event):
            return json_text.append(source, ("hooks", event), None, handler if self.is_flat else group)
        for path in self._our_handlers(source, event, alone=True):
            if force or not _can_run(self._at(source, path, dict)["command"]):
                source = self._set(source, path, "command", handler["command"])
        return source

    def _our_handlers(self, source: str, event: str, alone: bool = False) -> list[Path]:
        """With `alone`, not those that the user has joined to a command of their own."""
        # What the user has under an event that we do not use may be anything.
        expected = list if event in self.hooks else object
        groups = self._at(source, ("hooks", event), expected)
        if not isinstance(groups, list):
            return []
        paths: list[Path] = []
        for group_number, group in enumerate(groups):
            if self.is_flat and _is_our_handler(group, alone):
                paths.append(("hooks", event, group_number))
            if not isinstance(group, dict) or not isinstance(group.get("hooks"), list):
                continue
            for number, handler in enumerate(group["hooks"]):
                if _is_our_handler(handler, alone):
                    paths.append(("hooks", event, group_number, "hooks", number))
        return paths

    def _at(self, source: str, path: Path, expected: type) -> Any:
        """The value there, or None if it is missing. Anything of another type on the way is refused."""
        value = json_text.parse(source, self.file, self.lenient)
        for depth, step in enumerate(path):
            if isinstance(step, int):
                self._require(value, list, path[:depth])
            else:
                self._require(value, dict, path[:depth])
                if step not in value:
                    return None
            value = value[step]
        self._require(value, expected, path)
        return value

    def _require(self, value: object, expected: type, path: Path) -> None:
        if isinstance(value, expected):
            return
        name = _name_of(path, ".") or "its top level"
        shape = "a list" if expected is list else "an object"
        raise LanememError(f"{self.file}: {name} should be {shape}.")

    def _with(self, source: str, path: tuple[str, str], value: object) -> str:
        """Add the value, unless there is one."""
        outer, inner = path
        if self._at(source, (outer,), dict) is None:
            source = json_text.append(source, (), outer, {})
        if self._at(source, path, type(value)) is None:
            source = json_text.append(source, (outer,), inner, value)
        return source

    def _set(self, source: str, path: Path, key: str, value: object) -> str:
        present = self._at(source, path, dict)
        if key not in present:
            return json_text.append(source, path, key, value)
        if present[key] != value:
            return json_text.set_member(source, path, key, value)
        return source

    def _without(self, source: str, path: Path, theirs: list[str]) -> str:
        """Remove a member, and the containers that were made for it alone."""
        while len(path) > 1 and _name_of(path[:-1]) not in theirs:
            siblings = self._at(source, path[:-1], object)
            if len(siblings) > 1 and path[-1] != "hooks":
                break
            path = path[:-1]
        return json_text.remove(source, path)


def _name_of(path: Path, separator: str = "/") -> str:
    return separator.join(str(step) for step in path)


def _is_our_handler(handler: object, alone: bool) -> bool:
    if not isinstance(handler, dict):
        return False
    command = str(handler.get("command"))
    if alone and re.search(r"[;&|]", command):
        return False
    return re.search(wiring.HOOK_COMMAND, command) is not None


def _can_run(command: str) -> bool:
    """False once the environment that it named is gone. What only a shell can tell counts as fine."""
    try:
        program = shlex.split(command)[0]
    except ValueError:
        return True
    return not program.startswith("/") or shutil.which(program) is not None
