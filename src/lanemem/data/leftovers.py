"""Taking forgotten text out of the files beside the stores."""

from __future__ import annotations

import json
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path

from lanemem import files
from lanemem.access.pipeline import Pipeline
from lanemem.data.selection import Selection, said_in
from lanemem.data.text_search import TextSearch
from lanemem.errors import LanememError
from lanemem.learning import skills
from lanemem.queue.dead_letters import DeadLetter
from lanemem.runs.current_feature import failure_record
from lanemem.runs.model import LaneRecord
from lanemem.runs.store import Run, all_runs
from lanemem.workspace import importing, layout, sections

# In records, the rest is structure, or the user's own plan, which a run needs to go on.
_FREE_TEXT = frozenset("failure notes problem question answers error reason text title blocker".split())
_PLACES = ("inbox/state.json", "dream.json", "hooks.log", "hooks.log.1")
_BLOCK = re.compile(r"(?s)<lanemem-memory>.*?</lanemem-memory>")


class Leftovers:
    def __init__(self, pipeline: Pipeline, selection: Selection) -> None:
        self._pipeline, self._home, self._selection = pipeline, pipeline.home, selection
        self.dead_letters = 0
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
    def _needles(self) -> TextSearch:
        return TextSearch(self._selection.texts(), (row.ref for row in self._selection.rows))

    @cached_property
    def _copies(self) -> TextSearch:
        texts = (row.text or row.title for row in self._selection.rows)
        return TextSearch.of_longest_lines(
            [*texts, *(said for e in self._selection.entries for said in said_in(e))]
        )

    def remove(self) -> None:
        for run in self._runs():
            self._blank_run(run)
        for path in self._files():
            with suppress(FileNotFoundError):
                self._clear(path)
        with self._pipeline.locked():
            letters = self._pipeline.drain.dead_letters
            meant = {letter.id for letter in letters if self._is_meant(letter)}
            letters.remove(meant)
            self.dead_letters += len(meant)
        for name in files.names_in(self._home.ended_sessions):
            if _has_scope(
                files.read_state(note := os.path.join(self._home.ended_sessions, name)).get("who", {}),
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
        """Where some of the text still is, and why."""
        places = {
            "which its run needs": [path for path in self._files() if path.endswith(".json")],
            "outside the sections that lanemem can tell are derived": list(self._workspace_files()),
        }
        return [
            f"{path}, {why}"
            for why, paths in places.items()
            for path in paths
            if os.path.isfile(path) and self._needles.occur_in_file(path)
        ] + [
            f"the goals and checklists of the run {run.id}" for run in self._runs() if self._lanes_meant(run)
        ]

    def _runs(self) -> list[Run]:
        return all_runs(self._pipeline.settings.replaced(user=None, app=None))

    def _files(self) -> Iterator[str]:
        yield from filter(os.path.isfile, map(self._home.join, _PLACES))
        for run in self._runs():
            if not self._selection.is_foreign(files.read_state(run.record)):
                yield from (
                    str(path) for path in run.folder.rglob("*") if path.suffix in (".md", ".log", ".json")
                )

    def _lanes_meant(self, run: Run) -> list[str]:
        record = files.read_state(run.record)
        return [
            lane["name"]
            for lane in record.get("lanes", ())
            if _has_scope(
                record | {"run": run.id, "lane": lane["name"], "agent": lane["agent"]}, self._selection.scope
            )
        ]

    def _blank_run(self, run: Run) -> None:
        """Of a lane that is forgotten whole, keep only what `report`, `credit` and `clean` need."""
        for lane in self._lanes_meant(run):
            lock = run.lock()
            if not lock.acquire(timeout=0.1):
                raise LanememError(
                    f"the run {run.id} is still writing what should be forgotten. Stop it first."
                )
            try:
                record = LaneRecord.read(run, lane)
                record.blank()
                record.write(run, lane)
                record.checklist.write(run.checklist(lane))
                shutil.rmtree(run.lane_folder(lane) / "attempts", ignore_errors=True)
                for path in (*run.lane_folder(lane).glob("*.log"), Path(failure_record(run.checklist(lane)))):
                    files.remove(path)
            finally:
                lock.release()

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
            owner = {key: str(json.loads(value)) for key, value in named}
            if _has_scope(owner, self._selection.scope):
                return True
            if self._selection.is_foreign(owner):
                return False
        path = letter.file and self._pipeline.drain.dead_letters.file_of(letter.file)
        is_in_file = path and os.path.exists(path) and self._copies.occur_in_file(path)
        return bool(is_in_file) or self._copies.occur_in(letter.line)


def _has_scope(given: Mapping[str, object], scope: Mapping[str, str]) -> bool:
    return bool(scope) and all(given.get(key) == value for key, value in scope.items())
