"""`lanemem add`, shared by the fast route and typer."""

import sys

from lanemem import limits, text
from lanemem.access.writer import Writer, ref_of
from lanemem.cli import output
from lanemem.config import Settings
from lanemem.errors import LanememError, UsageError
from lanemem.queue.envelope import Envelope


def add(
    who: dict[str, str | None],
    kind: str,
    words: list[str],
    title: str | None = None,
    tags: str | None = None,
    visibility: str | None = None,
    origin: str | None = None,
    replaces: str | None = None,
    wait: bool = False,
    as_json: bool = False,
    **place: str | None,
) -> None:
    if len(words) > 2 or (len(words) == 2 and title is not None):
        raise UsageError('too many arguments. Put the text in quotes: lanemem add KIND "the text"')
    settings = Settings(None, **who)
    writer = Writer(settings)
    title = words[0] if len(words) == 2 else title
    fields: dict[str, object] = {"title": title, "tags": tags, "visibility": visibility, "origin": origin}
    fields["place"] = {part: value for part, value in place.items() if value is not None} or None
    if replaces is not None:
        fields = _replacing(settings, replaces, fields)
    envelope = writer.memory(text_or_input(words[-1]), kind, **fields)
    if wait:
        state = _send_and_wait(settings, envelope)
    else:
        writer.append(envelope)
        state = writer.leave_to_forwarder()
    output.report(as_json, {"ref": ref_of(envelope), "state": state}, ref_of(envelope))


def _replacing(settings: Settings, refs: str, fields: dict[str, object]) -> dict[str, object]:
    from lanemem.access.session import Session

    with Session(settings) as session:
        return session.replacing(refs.split(","), fields)


def _send_and_wait(settings: Settings, envelope: Envelope) -> str:
    """Once the write is on disk it is not lost, so a wait that fails is no failure of `add`."""
    from lanemem.access.session import Session

    with Session(settings) as session:
        state = session.send(envelope)
        try:
            [state] = session.outcomes([envelope])
        except LanememError as error:
            output.notice(f"it is saved, but not known to be applied: {error}")
    return state


def text_or_input(argument: str) -> str:
    """The argument, or standard input if it is `-`."""
    if argument != "-":
        return argument
    most = 2 * limits.TEXT + 8  # UTF-16 takes two bytes for each one that is stored.
    data = sys.stdin.buffer.read(most + 1)
    if len(data) > most:
        raise limits.too_long("the text", limits.TEXT)
    return text.decode(data, "standard input").removesuffix("\n").removesuffix("\r")
