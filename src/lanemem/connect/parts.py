"""The parts that lanemem adds to a client's files. Each is put in and taken out without touching the rest."""

from __future__ import annotations

import re
import shlex
import shutil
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
        newline = "\r\n" if "\r\n" in source else "\n"
        begin, end = (self.comment.format(f"lanemem:{m}") for m in (f"begin {fingerprint(self.text)}", "end"))
        marked = f"{begin}\n{self.text}{end}".replace("\n", newline)
        if not (present := self._find(source)):
            return f"{source}{newline if source else ''}{marked}{newline}"
        is_edited = fingerprint(present[2].replace("\r\n", "\n")) != present[1]
        return (
            source
            if is_edited and not force
            else source[: present.start()] + marked + source[present.end() :]
        )

    def take(self, source: str, theirs: list[str]) -> str:
        if not (present := self._find(source)):
            return source
        before, after = source[: present.start()], re.sub(r"\A\r?\n", "", source[present.end() :])
        if self.comment.startswith("<") and fingerprint(present[2].replace("\r\n", "\n")) != present[1]:
            return before + present[2] + after  # The user's words stay, without our markers.
        shorter = re.sub(r"\r?\n\Z", "", before)
        return (shorter if shorter.endswith("\n") or not after else before) + after

    def found(self, source: str) -> list[str]:
        return []

    def _find(self, source: str) -> re.Match[str] | None:
        begin, end = (
            re.escape(self.comment).replace(r"\{\}", f"lanemem:{m}") for m in (r"begin ?(\w*)", "end")
        )
        present = re.search(rf"(?s){begin}[ \t]*\r?\n(.*?){end}", source)
        if len(re.findall(begin, source)) != bool(present):
            raise LanememError(
                f"{self.file} has a lanemem:begin line without its lanemem:end, or two. Mend that."
            )
        return present


@dataclass
class Instructions(Section):
    """The section in a file of instructions, which may have to begin with an import of AGENTS.md."""

    imports_agents: bool = False

    def put(self, source: str, force: bool) -> str:
        if self.imports_agents and not source.startswith(_IMPORT):
            newline = "\r\n" if "\r\n" in source else "\n"
            source = f"{_IMPORT}{newline}{_IMPORT_MARK}{newline}{source}"
        return super().put(source, force)

    def take(self, source: str, theirs: list[str]) -> str:
        source = super().take(source, theirs)
        ours = re.search(rf"({re.escape(_IMPORT)}\r?\n)?{re.escape(_IMPORT_MARK)}(?:\r?\n)?", source)
        if not ours:
            return source
        before, after = source[: ours.start()], source[ours.end() :]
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
        return marked if (is_ours or force) and source.replace("\r\n", "\n") != marked else source

    def take(self, source: str, theirs: list[str]) -> str:
        return "" if self._is_unedited(source) else source

    def found(self, source: str) -> list[str]:
        return []

    def _is_unedited(self, source: str) -> bool:
        text, _, mark = source.replace("\r\n", "\n").rpartition("\n<!-- lanemem:skill ")
        return mark.startswith(fingerprint(text))


@dataclass
class TomlServer:
    file: str
    entry: dict[str, Any]

    def put(self, source: str, force: bool) -> str:
        section = self._section()
        by_hand, present = self._split(section.take(source, []))[0], self._split(source)[0]
        if "command" in by_hand:
            return source
        if not force and "command" in present and _can_run(shlex.quote(str(present["command"]))):
            section = self._section({key: present[key] for key in ("command", "args") if key in present})
        return self._checked(source, section.put(source, force))

    def take(self, source: str, theirs: list[str]) -> str:
        return self._checked(source, self._section().take(source, theirs))

    def found(self, source: str) -> list[str]:
        return []

    def _section(self, changes: dict[str, Any] | None = None) -> Section:
        return Section(
            self.file, tomlkit.dumps({"mcp_servers": {wiring.SERVER: self.entry | (changes or {})}}), "# {}"
        )

    def _split(self, source: str) -> tuple[dict[str, Any], list[object]]:
        """Our server, and all the rest."""
        document = parse_toml(source, self.file)
        servers = document.pop("mcp_servers", {})
        ours = servers.pop(wiring.SERVER, None) if isinstance(servers, dict) else None
        return ours if isinstance(ours, dict) else {}, [servers, document]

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
    hooks: dict[str, dict[str, Any]]
    server: dict[str, Any] | None
    # Whether the client accepts comments. The others ignore such a file in silence.
    lenient: bool = False

    def put(self, source: str, force: bool) -> str:
        source = source if source.strip() else "{}\n"
        for event, group in self.hooks.items():
            source = self._put_hook(self._with(source, ("hooks", event), []), event, group, force)
        if self.server:
            place = ("mcpServers", wiring.SERVER)
            source = self._with(source, place, self.server)
            present = self._at(source, place, dict)
            if force or not _can_run(shlex.quote(str(present.get("command", "/")))):
                for key in ("command", "args"):
                    source = self._set(source, place, key, self.server[key])
        return source

    def take(self, source: str, theirs: list[str]) -> str:
        if not source.strip():
            return source
        for event in list(self._at(source, ("hooks",), dict) or ()):
            while f"hook/{event}" not in theirs and (ours := self._our_handlers(source, event, alone=True)):
                source = self._without(source, ours[-1], theirs)
        place = ("mcpServers", wiring.SERVER)
        if self._at(source, place, dict) is not None and "/".join(place) not in theirs:
            source = self._without(source, place, theirs)
        return "" if source.strip() == "{}" and "" not in theirs else source

    def found(self, source: str) -> list[str]:
        if not source.strip():
            return []
        lists = [
            f"hooks/{event}"
            for event, groups in (self._at(source, ("hooks",), dict) or {}).items()
            if not groups
        ]
        empty = [key for key in ("hooks", "mcpServers") if self._at(source, (key,), dict) == {}]
        by_hand = [f"hook/{event}" for event in self.hooks if self._our_handlers(source, event)]
        if self._at(source, ("mcpServers", wiring.SERVER), dict) is not None:
            by_hand.append(f"mcpServers/{wiring.SERVER}")
        return [*lists, *empty, *by_hand, *([""] if source.strip() == "{}" else [])]

    def _put_hook(self, source: str, event: str, group: dict[str, Any], force: bool) -> str:
        ours = self._our_handlers(source, event)
        if not ours:
            return json_text.append(source, ("hooks", event), None, group)
        for place in self._our_handlers(source, event, alone=True):
            if force or not _can_run(self._at(source, place, dict)["command"]):
                source = self._set(source, place, "command", group["hooks"][0]["command"])
        return source

    def _our_handlers(self, source: str, event: str, alone: bool = False) -> list[Path]:
        """With `alone`, not those that the user has joined to a command of their own."""
        groups = self._at(source, ("hooks", event), list if event in self.hooks else object)
        return [
            ("hooks", event, outer, "hooks", inner)
            for outer, group in enumerate(groups if isinstance(groups, list) else ())
            if isinstance(group, dict) and isinstance(group.get("hooks"), list)
            for inner, handler in enumerate(group["hooks"])
            if isinstance(handler, dict) and re.search(wiring.HOOK_COMMAND, str(handler.get("command")))
            if not (alone and re.search(r"[;&|]", handler["command"]))
        ]

    def _at(self, source: str, path: Path, kind: type) -> Any:
        value = json_text.parse(source, self.file, self.lenient)
        for depth in range(len(path) + 1):
            expected = kind if depth == len(path) else dict if isinstance(path[depth], str) else list
            if not isinstance(value, expected):
                name = ".".join(map(str, path[:depth])) or "its top level"
                raise LanememError(
                    f"{self.file}: {name} should be {'a list' if expected is list else 'an object'}."
                )
            if depth < len(path):
                if isinstance(value, dict) and path[depth] not in value:
                    return None
                value = json_text.at(value, path[depth : depth + 1])
        return value

    def _with(self, source: str, path: tuple[str, str], value: object) -> str:
        if self._at(source, path[:1], dict) is None:
            source = json_text.append(source, (), path[0], {})
        is_there = self._at(source, path, type(value)) is not None
        return source if is_there else json_text.append(source, path[:1], path[1], value)

    def _set(self, source: str, path: Path, key: str, value: object) -> str:
        present = self._at(source, path, dict)
        if key not in present:
            return json_text.append(source, path, key, value)
        return source if present[key] == value else json_text.set_member(source, path, key, value)

    def _without(self, source: str, path: Path, theirs: list[str]) -> str:
        """Remove a member, and the containers that were made for it alone."""
        while len(path) > 1 and "/".join(map(str, path[:-1])) not in theirs:
            siblings = self._at(source, path[:-1], object)
            if len(siblings) > 1 and path[-1] != "hooks":
                break
            path = path[:-1]
        return json_text.remove(source, path)


def _can_run(command: str) -> bool:
    """False once the environment that it named is gone. What only a shell can tell counts as fine."""
    try:
        program = shlex.split(command)[0]
    except ValueError:
        return True
    return not program.startswith("/") or shutil.which(program) is not None
