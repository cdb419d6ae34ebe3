"""`lanemem add`, shared by the fast route and typer."""

import sys

from lanemem import limits, text
from lanemem.access import adding
from lanemem.cli import output
from lanemem.config import Settings
from lanemem.errors import UsageError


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
    paths: list[str] | None = None,
    is_global: bool = False,
    **place: str | None,
) -> None:
    if len(words) > 2 or (len(words) == 2 and title is not None):
        raise UsageError('too many arguments. Put the text in quotes: lanemem add KIND "the text"')
    settings = Settings(None, **who)
    if len(words) == 2:
        title = words[0]
    given_place = {part: value for part, value in place.items() if value is not None}
    fields: dict[str, object] = {
        "text": text_or_input(words[-1]),
        "kind": kind,
        "title": title,
        "tags": tags,
        "visibility": visibility,
        "origin": origin,
        "paths": paths or None,
        "place": given_place or None,
    }
    refs = None
    if replaces is not None:
        refs = replaces.split(",")
    # Once the write is on disk it is not lost, so a wait that fails is no failure of the command.
    ref, state = adding.add(
        settings, fields, refs, wait=wait, on_failed_wait=output.notice, is_global=is_global
    )
    output.report(as_json, {"ref": ref, "state": state}, ref)


def text_or_input(argument: str) -> str:
    """The argument, or standard input if it is `-`."""
    if argument != "-":
        return argument
    most = 2 * limits.TEXT + 8  # UTF-16 takes two bytes for each one that is stored.
    data = sys.stdin.buffer.read(most + 1)
    if len(data) > most:
        raise limits.too_long("the text", limits.TEXT)
    return text.decode(data, "standard input").removesuffix("\n").removesuffix("\r")
