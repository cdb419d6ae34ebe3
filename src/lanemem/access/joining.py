"""Joining an agent's note on an error to the failure that it is about."""

from __future__ import annotations

import json
import os
import time

from lanemem.access import failures
from lanemem.access.failures import Failures, ref_of_note
from lanemem.access.writer import Writer
from lanemem.config import Settings
from lanemem.identity import SCOPE_KEYS
from lanemem.memory.kinds import signature_and_fix
from lanemem.queue.details import MOST_REPLACED

TYPE_CHECKING = False
if TYPE_CHECKING:
    from lanemem.access.failures import Failure
    from lanemem.queue.envelope import Envelope

# A note that comes later than this is about something else, unless it quotes the error.
_SECONDS_TO_DESCRIBE = 3600


def error_solution(settings: Settings, writer: Writer, fields: dict[str, object]) -> Envelope:
    """The note's envelope. If there is a failure to join it to, it has that one's key lines."""
    plain = writer.memory_of(dict(fields))
    scope = dict(zip(SCOPE_KEYS, plain.scope, strict=True))
    kept = Failures(settings.replaced(**scope))
    if not settings["fixes.learn"] or plain.body["origin"] == "external" or not kept.exist():
        return plain
    try:
        with kept:
            failure = _subject(plain, _of_this_checkout(kept.all, settings))
            if failure is None:
                return plain
            return _joined(writer, fields, plain, failure)
    except OSError:  # In a sandbox, perhaps only the queue can be written.
        return plain


def _of_this_checkout(known: list[Failure], settings: Settings) -> list[Failure]:
    """The latest first. Outside a lane, two sessions of one agent are told apart by where they work."""
    here = settings.home.checkout()
    if not settings.identity.lane and os.path.exists(f"{here}/.git"):
        known = [failure for failure in known if failure["checkout"] in (None, here)]
    return sorted(known, key=lambda failure: failure["recurred"], reverse=True)


def _subject(note: Envelope, known: list[Failure]) -> Failure | None:
    """The failure that a note quotes or corrects the note of, or else the latest."""
    from lanemem.memory.language import signatures

    if not known:
        return None
    signature, _ = signature_and_fix(note.body["kind"], note.body["title"], note.body["text"])
    signature = (signature or "")[: signatures.LONGEST]
    for failure in known:
        if ref_of_note(failure) in _replaced_by(note) or signatures.fit(signature, failure["key_lines"]):
            return failure
    latest = known[0]
    is_recent = time.time() - failures.last_seen(latest) < _SECONDS_TO_DESCRIBE
    if not is_recent or latest["note"] or signatures.is_other_error(signature, latest["key_lines"]):
        return None
    return latest


def _joined(writer: Writer, fields: dict[str, object], plain: Envelope, failure: Failure) -> Envelope:
    solved = failure["solved"] or failures.nothing_done(failure["key_lines"])
    if not solved["key_lines"]:
        return plain
    joined = fields | {"solved_error": solved}
    is_first = failure["note"] is None or ref_of_note(failure) in _replaced_by(plain)
    if is_first:
        joined["made_of"] = f"failure:{failure['id']}"
        if failure["learned"]:
            joined["replaces"] = [failure["learned"], *_replaced_by(plain)][:MOST_REPLACED]
    if fields.get("paths") is None and solved["changed"]:
        joined["paths"] = failures.changed_in_repository(solved)
    envelope = writer.memory_of(joined)
    if is_first:
        failure["note"] = json.loads(envelope.encode())
        failure["learned"] = None
    return envelope


def _replaced_by(note: Envelope) -> list[str]:
    return list((note.body["details"] or {}).get("replaces", ()))
