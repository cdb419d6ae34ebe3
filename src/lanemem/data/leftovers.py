"""Taking forgotten text out of the files beside the stores."""

from __future__ import annotations

import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from lanemem import files
from lanemem.access.pipeline import Pipeline
from lanemem.data.selection import Selection, has_scope, lanes_in_scope, texts_of
from lanemem.data.text_search import TextSearch
from lanemem.errors import Damaged, LanememError, NewerVersion
from lanemem.home import HOME_FILES, MASKED
from lanemem.learning import skills
from lanemem.queue.dead_letters import DeadLetter
from lanemem.runs import commands
from lanemem.runs.current_feature import failure_record
from lanemem.runs.database import RunDatabase, heading_of
from lanemem.runs.finding import all_runs
from lanemem.runs.store import Run
from lanemem.workspace import importing, layout, sections

_RUN_SUFFIXES_WITH_TEXT = (".md", ".log", ".json")
# In records, the rest is structure, or the user's own plan, which a run needs to go on.
_FREE_TEXT = frozenset(
    "failure notes problem question answers error reason text title blocker summary".split()
)
_CONTEXT_BLOCK = re.compile(r"(?s)<(lanemem-(?:memory|owner))>.*?</\1>")
_BLOCK_ITEM = re.compile(r"(?m)^- (?:\[\w+\] )*(?P<name>.+?)(?: \|.*)?\n(?:  .*\n)*")
_SCOPE_FIELD = re.compile(r'"(agent|run|lane|user|app)(?:Id|_id)?"\s*:\s*("(?:[^"\\]|\\.)*"|\d+)')


class Leftovers:
    def __init__(self, pipeline: Pipeline, selection: Selection) -> None:
        # How many have been removed.
        self.dead_letters = 0
        self._pipeline = pipeline
        self._home = pipeline.home
        self._selection = selection
        # How the selected things are named: as rendered sections, and as items of a prompt's context block.
        self._section_keys = set()
        self._item_names = set()
        for row in selection.rows:
            self._section_keys.add(row.ref)
            self._item_names |= {row.ref, row.id}
        for entry in selection.entries:
            section_key = f"{entry['store']}#{entry['id']}"
            if entry["type"] == "lesson":
                section_key += f"/{entry['key']}"
            self._section_keys.add(section_key)
            self._item_names.add(entry["key"])

    @cached_property
    def _any_lines(self) -> TextSearch:
        return TextSearch(self._selection.texts(), [row.ref for row in self._selection.rows])

    @cached_property
    def _copies(self) -> TextSearch:
        texts = [row.text or row.title for row in self._selection.rows]
        for entry in self._selection.entries:
            texts += texts_of(entry)
        return TextSearch.of_longest_lines(texts)

    def remove(self) -> None:
        for run in self._runs():
            for lane in self._selected_lanes(run):
                _blank_lane(run, lane)
        for path in self._home_files():
            with suppress(FileNotFoundError):
                self._mask(path)
        for run in self._own_runs():
            self._mask_rows(run)
        self._remove_dead_letters()
        self._remove_ended_sessions()
        # They hold key lines, diffs and notes, from which a pass would make the memory again.
        shutil.rmtree(self._home.failures, ignore_errors=True)
        with layout.lock(self._home):
            for path in self._workspace_files():
                sections.change(path, self._without_sections)

    def remaining(self) -> list[str]:
        """Where some of the text still is, and why."""
        places = []
        for path in self._home_files():
            if path.endswith(".json") and self._holds_text(path):
                places.append(f"{path}, which its run needs")
        for run in self._own_runs():
            if run.database.exists() and self._rows_hold_text(run):
                places.append(f"{run.database}, which its run needs")
        for path in self._workspace_files():
            if self._holds_text(path):
                places.append(f"{path}, outside the sections that lanemem can tell are derived")
        for run in self._runs():
            if self._selected_lanes(run):
                places.append(f"the goals and checklists of the run {run.id}")
        return places

    def _holds_text(self, path: str) -> bool:
        return os.path.isfile(path) and self._any_lines.occur_in_file(path)

    def _runs(self) -> list[Run]:
        return all_runs(self._pipeline.settings.replaced(user=None, app=None))

    def _own_runs(self) -> Iterator[Run]:
        """Those that can have seen the text, and those with a lane that is forgotten whole."""
        for run in self._runs():
            heading = heading_of(run)
            if heading is None:
                continue
            if not self._selection.is_foreign(heading.user, heading.app) or self._selected_lanes(run):
                yield run

    def _rows_hold_text(self, run: Run) -> bool:
        with suppress(Damaged, NewerVersion), RunDatabase.open(run) as database:
            return any(map(self._any_lines.occur_in, database.texts()))
        return self._holds_text(str(run.database))

    def _mask_rows(self, run: Run) -> None:
        """Also where no row holds the text now, since an earlier state of one may lie in the file."""
        if run.database.exists():
            with suppress(Damaged, NewerVersion), RunDatabase.open(run) as database:
                database.rewrite(self._masked_record)

    def _selected_lanes(self, run: Run) -> list[str]:
        """Those that are forgotten whole."""
        with suppress(Damaged, NewerVersion), RunDatabase.open(run) as database:
            return lanes_in_scope(run.id, database.record(), self._selection.scope)
        return []

    def _home_files(self) -> Iterator[str]:
        for declared in HOME_FILES:
            path = self._home.join(declared.name)
            if declared.text == MASKED and os.path.isfile(path):
                yield path
        for run in self._own_runs():
            for file in run.folder.rglob("*"):
                if file.suffix in _RUN_SUFFIXES_WITH_TEXT:
                    yield str(file)

    def _workspace_files(self) -> Iterator[str]:
        for workspace in layout.all_states(self._home):
            root = Path(workspace)
            for name in importing.files_of(root):
                yield str(root / name)
            for folder in skills.FOLDERS:
                for path in (root / folder).glob("*/SKILL.md"):
                    yield str(path)

    def _without_sections(self, source: str) -> str:
        return sections.without(
            source, is_unwanted=lambda section: section.key.removesuffix("/front") in self._section_keys
        )

    def _mask(self, path: str) -> None:
        if path.endswith("prompt.md"):  # It may hold a part of the text, under its ref.
            prompt = Path(path).read_text("utf-8", "replace")
            cleared = _CONTEXT_BLOCK.sub(self._block_without_items, prompt)
            if cleared != prompt:
                files.publish(path, cleared.encode())
        if not path.endswith(".json"):
            self._any_lines.mask_file(path)
        elif self._any_lines.occur_in_file(path) and (record := files.read_state(path)):
            files.write_state(path, self._masked_record(record), durable=True)

    def _block_without_items(self, block: re.Match[str]) -> str:
        def replacement(item: re.Match[str]) -> str:
            if item["name"] in self._item_names:
                return "- [forgotten]\n"
            return item[0]

        return _BLOCK_ITEM.sub(replacement, block[0])

    def _masked_record(self, record: dict[str, object]) -> dict[str, object]:
        return {key: self._masked_value(key, value) for key, value in record.items()}

    def _masked_value(self, key: str, value: object) -> object:
        if isinstance(value, dict):
            return self._masked_record(value)
        if isinstance(value, list):
            return [self._masked_value(key, item) for item in value]
        if isinstance(value, str) and key in _FREE_TEXT:
            return self._any_lines.masked(value)
        return value

    def _remove_ended_sessions(self) -> None:
        """Or the next dream would read their transcripts, and bring the text back."""
        for name in files.names_in(self._home.ended_sessions):
            path = os.path.join(self._home.ended_sessions, name)
            if has_scope(files.read_state(path).get("who", {}), self._selection.scope):
                files.remove(path)

    def _remove_dead_letters(self) -> None:
        with self._pipeline.locked():
            letters = self._pipeline.drain.dead_letters
            selected = {letter.id for letter in letters if self._is_selected(letter)}
            letters.remove(selected)
            self.dead_letters += len(selected)

    def _is_selected(self, letter: DeadLetter) -> bool:
        identity = _identity_in(letter.line)
        if identity is not None:
            if has_scope(identity, self._selection.scope):
                return True
            if self._selection.is_foreign(identity.get("user"), identity.get("app")):
                return False
        if letter.file:
            path = self._pipeline.drain.dead_letters.file_of(letter.file)
            if os.path.exists(path) and self._copies.occur_in_file(path):
                return True
        return self._copies.occur_in(letter.line)


def _blank_lane(run: Run, lane: str) -> None:
    """Keep only what `report`, `credit` and `clean` need."""
    lock = run.lock()
    if not lock.acquire(timeout=0.1):
        raise LanememError(f"the run {run.id} is still writing what should be forgotten. Stop it first.")
    try:
        with commands.holding(run) as held:
            record = held.records.lanes[lane]
            record.blank()
            held.database.save_lane(lane, record)
        record.checklist.write(run.checklist(lane))
        shutil.rmtree(run.lane_folder(lane) / "attempts", ignore_errors=True)
        for log in list(run.lane_folder(lane).glob("*.log")):
            files.remove(log)
        files.remove(failure_record(run.checklist(lane)))
    finally:
        lock.release()


def _identity_in(line: str) -> dict[str, str] | None:
    """The line may be torn, so its fields are looked for and not parsed. None if one is garbled."""
    try:
        return {key: str(json.loads(value)) for key, value in _SCOPE_FIELD.findall(line)}
    except ValueError:
        return None
