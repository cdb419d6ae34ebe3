"""Taking forgotten text out of the files beside the stores."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path

from lanemem import files
from lanemem.client.pipeline import Pipeline
from lanemem.learning import skills
from lanemem.owning.needles import Needles
from lanemem.owning.selection import Selection
from lanemem.queue.dead_letters import DeadLetter
from lanemem.workspace import importing, layout, sections

# In records, the rest is structure, or the user's own plan, which a run needs to go on.
_FREE_TEXT = frozenset("failure notes problem question answers error reason text title blocker".split())
_PLACES = ("runs", "inbox/state.json", "dream.json", "hooks.log", "hooks.log.1")
_BLOCK = re.compile(r"(?s)<lanemem-memory>.*?</lanemem-memory>")


class Traces:
    def __init__(self, pipeline: Pipeline, selection: Selection) -> None:
        self._pipeline, self._home, self._selection = pipeline, pipeline.home, selection
        # As rendered sections are named, and as a prompt's entries are.
        self._keys = {row.ref for row in selection.rows}
        self._keys |= {
            f"{e['store']}#{e['id']}" + (f"/{e['key']}" if e["type"] == "lesson" else "")
            for e in selection.entries
        }
        self._headings = {name for row in selection.rows for name in (row.ref, row.id)} | {
            e["key"] for e in selection.entries
        }

    @cached_property
    def _needles(self) -> Needles:
        return Needles(self._selection.texts())

    def remove(self) -> None:
        for path in self._files():
            with suppress(FileNotFoundError):
                self._clear(path)
        with self._pipeline.locked():
            letters = self._pipeline.drain.dead_letters
            letters.remove({letter.id for letter in letters if self._is_meant(letter)})
        for name in files.names_in(self._home.join("dream.sessions")):
            if _has_scope(
                files.read_state(note := self._home.join("dream.sessions", name)).get("who", {}),
                self._selection.scope,
            ):
                files.remove(note)
        with layout.lock(self._home):
            for path in self._workspace_files():
                sections.change(
                    path,
                    partial(
                        sections.without,
                        is_unwanted=lambda found: found.key.removesuffix("/front") in self._keys,
                    ),
                )

    def left(self) -> list[str]:
        """The files that people wrote and that still hold some of the text."""
        paths = [*(path for path in self._files() if path.endswith(".json")), *self._workspace_files()]
        return [path for path in paths if os.path.isfile(path) and self._needles.occur_in_file(path)]

    def _files(self) -> Iterator[str]:
        for place in map(self._home.join, _PLACES):
            yield from filter(os.path.isfile, [place])
            for folder, _, names in os.walk(place):
                yield from (
                    os.path.join(folder, name) for name in names if name.endswith((".md", ".log", ".json"))
                )

    def _workspace_files(self) -> Iterator[str]:
        for root in map(Path, layout.all_states(self._home)):
            yield from (str(root / name) for name in importing.files_of(root))
            yield from (str(path) for folder in skills.FOLDERS for path in (root / folder).glob("*/SKILL.md"))

    def _clear(self, path: str) -> None:
        if path.endswith("prompt.md"):  # It may hold a part of the text, under its ref.
            prompt = Path(path).read_text("utf-8", "replace")
            if (cleared := _BLOCK.sub(self._without_entries, prompt)) != prompt:
                files.publish(path, cleared.encode())
        if not path.endswith(".json"):
            self._needles.mask_file(path)
        elif self._needles.occur_in_file(path) and (record := files.read_state(path)):
            files.write_state(
                path, {key: self._masked(key, value) for key, value in record.items()}, durable=True
            )

    def _without_entries(self, block: re.Match[str]) -> str:
        entry = r"(?m)^- (?:\[\w+\] )*(.+?)(?: \|.*)?\n(?:  .*\n)*"
        return re.sub(
            entry, lambda found: "- [forgotten]\n" if found[1] in self._headings else found[0], block[0]
        )

    def _masked(self, key: str, value: object) -> object:
        if isinstance(value, dict):
            return {name: self._masked(name, inner) for name, inner in value.items()}
        if isinstance(value, list):
            return [self._masked(key, inner) for inner in value]
        return self._needles.masked(value) if isinstance(value, str) and key in _FREE_TEXT else value

    def _is_meant(self, letter: DeadLetter) -> bool:
        """The line may be torn, so its fields are looked for and not parsed."""
        named = re.findall(
            r'"(agent|run|lane|user|app)(?:Id|_id)?"\s*:\s*("(?:[^"\\]|\\.)*"|\d+)', letter.line
        )
        with suppress(ValueError):
            if _has_scope({key: str(json.loads(value)) for key, value in named}, self._selection.scope):
                return True
        letters = self._pipeline.drain.dead_letters
        is_in_file = (
            letter.file
            and os.path.exists(letters.file_of(letter.file))
            and self._needles.occur_in_file(letters.file_of(letter.file))
        )
        return bool(is_in_file) or self._needles.occur_in(letter.line)


def _has_scope(given: Mapping[str, object], scope: Mapping[str, str]) -> bool:
    return bool(scope) and all(given.get(key) == value for key, value in scope.items())
