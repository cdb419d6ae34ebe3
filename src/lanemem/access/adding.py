"""Adding a memory, for every face. The fast route calls it too, so it imports little."""

from __future__ import annotations

import os

from lanemem import children
from lanemem.access.writer import Writer, ref_of
from lanemem.config import Settings
from lanemem.errors import LanememError, UsageError
from lanemem.memory.kinds import ERROR_SOLUTION

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from contextlib import AbstractContextManager

    from lanemem.access.session import Session
    from lanemem.queue.envelope import Envelope


def add(
    settings: Settings,
    fields: dict[str, object],
    replaces: str | Sequence[str] | None,
    *,
    wait: bool,
    session: Session | None = None,
    on_failed_wait: Callable[[str], None] | None = None,
    is_global: bool = False,
) -> tuple[str, str]:
    """Put a memory on disk, and return its ref and its state.

    A caller that stays passes its `session`, which forwards to Redis at once. One that is about to exit
    passes none, and leaves that to the forwarder. A wait that fails raises, unless `on_failed_wait` is given.
    """
    if is_global:
        fields = _as_global(fields)
        settings, session = settings.of_global_home(), None
    writer = Writer(settings) if session is None else session.writer
    if replaces:
        from lanemem.access import replacing

        with _borrowed_or_new(session, settings) as reading:
            fields = replacing.with_replaced(reading, fields, replaces)
    if fields["kind"] == ERROR_SOLUTION and not is_global:
        from lanemem.access import joining

        envelope = joining.error_solution(settings, writer, fields)
    else:
        envelope = writer.memory_of(fields)
    if wait:
        with _borrowed_or_new(session, settings) as waiting:
            state = _send_and_wait(waiting, envelope, on_failed_wait)
    elif session is not None:
        state = session.send(envelope)
    else:
        writer.append(envelope)
        state = writer.leave_to_forwarder()
    return ref_of(envelope), state


def _as_global(fields: dict[str, object]) -> dict[str, object]:
    """Personal, and tied to nothing of the project in which it was written."""
    if children.SUPERVISED in os.environ:
        raise LanememError("a lane cannot add a global memory, which all projects are told. Leave that out.")
    if fields.get("visibility") == "team":
        raise UsageError("a global memory is personal. To give one to your team, use `lanemem share`.")
    if fields.get("paths"):
        raise UsageError("a global memory is about no project's files. Leave out its paths.")
    untied = fields | {"run": None, "lane": None, "app": None}
    if fields.get("visibility") is None and fields["kind"] != "diary":
        untied["visibility"] = "personal"
    return untied


def _borrowed_or_new(session: Session | None, settings: Settings) -> AbstractContextManager[Session]:
    from contextlib import nullcontext

    from lanemem.access.session import Session

    if session is None:
        return Session(settings)
    return nullcontext(session)


def _send_and_wait(session: Session, envelope: Envelope, on_failed_wait: Callable[[str], None] | None) -> str:
    state = session.send(envelope)
    try:
        [state] = session.outcomes([envelope])
    except LanememError as error:
        if on_failed_wait is None:
            raise
        on_failed_wait(f"it is saved, but not known to be applied: {error}")
    return state
