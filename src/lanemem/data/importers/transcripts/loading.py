"""Choosing the transcripts that a path means, and sending what is worth keeping of them."""

from __future__ import annotations

import os
from pathlib import Path

from lanemem import limits, times
from lanemem.context.fixes.learning import fields_of_fix
from lanemem.data.importers.loader import Loader, name_of
from lanemem.data.importers.transcripts import instructions, turns
from lanemem.data.importers.transcripts.replay import Replay
from lanemem.data.importers.transcripts.turns import Transcript
from lanemem.home import Home
from lanemem.memory.kinds import LEARNED_FIX
from lanemem.redaction import redact

_TAGS = ["transcript", "instruction"]


def found_in(path: Path) -> list[Transcript]:
    """The oldest first, so that what was said again keeps its first date."""
    paths = [path]
    if path.is_dir():
        paths = [file for file in path.rglob("*.jsonl") if file.is_file()]
    found = map(turns.recognised, sorted(paths, key=os.path.getmtime))
    return [transcript for transcript in found if transcript]


def load(transcripts: list[Transcript], loader: Loader, is_named: bool) -> None:
    """`is_named` says that the one transcript was given itself, and not a folder that may hold any."""
    home = loader.session.settings.home
    # Hooks may have seen the same session.
    learned = {hit["text"] for hit in loader.tagged(LEARNED_FIX)}
    is_one_project = len({transcript.folder for transcript in transcripts}) == 1
    for transcript in transcripts:
        root = _checkout_of(transcript.folder, home)
        # A folder that is gone may be this project's, from before a move or on another machine.
        is_moved = is_one_project and not os.path.isdir(transcript.folder)
        if not (root or is_named or is_moved):
            loader.skip(transcript.path.name, "it is of another project. To take it all the same, name it.")
        elif transcript.path.stat().st_size > limits.TRANSCRIPT:
            loader.skip(transcript.path.name, str(limits.too_long("it", limits.TRANSCRIPT)))
        else:
            _load_one(transcript, root or transcript.folder, learned, loader)


def _checkout_of(folder: str, home: Home) -> str | None:
    """The root of this project's checkout that holds the folder."""
    if os.path.isdir(folder):
        there = Home(home.path, folder=os.path.realpath(folder))
        return there.nearest_checkout() if there.workspace() == home.workspace() else None
    return home.workspace() if Path(folder).is_relative_to(home.workspace()) else None


def _load_one(transcript: Transcript, root: str, learned: set[str], loader: Loader) -> None:
    replay = Replay(root, loader.session.settings.home.nearest_checkout())
    where = transcript.path.name
    for turn in turns.of(transcript, loader.skip):
        at = turn.at and times.to_iso(turn.at)
        if turn.call is None:
            for instruction in instructions.found_in(redact(turn.prompt)):
                fields: dict[str, object] = {"kind": "decision", "text": instruction, "tags": _TAGS}
                _add("instructions", where, fields | {"at": at, "code_marks": {}}, loader)
            continue
        for solved in replay.fixes_after(turn.call):
            fields = fields_of_fix(solved)
            if fields["text"] in learned:
                loader.tally.known += 1
            else:
                _add("fixes", where, fields | {"at": at}, loader)


def _add(what: str, where: str, fields: dict[str, object], loader: Loader) -> None:
    """Named by its text alone, since a resumed session repeats what the earlier one held."""
    key = loader.own_id(name_of("said", fields["text"]))
    loader.add(what, where, {**loader.me.tags(), **fields, "id": key})
