"""Reading either client's transcript into one shape: what the person said, and the calls of tools."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from lanemem import times
from lanemem.context.tool_calls import Edit, ToolCall, command_of, edits_of_editor, sides_of_diff, text_in
from lanemem.data.importers import sources
from lanemem.data.importers.sources import Row, objects, parsed
from lanemem.errors import UsageError
from lanemem.text import well_formed, without_blocks

CLAUDE, CODEX = "Claude Code", "Codex"

_ROWS_TO_TELL = 200
_CLAUDE_EDITORS = ("Write", "Edit", "MultiEdit")
# Marks of the rows that Claude Code itself, or a parent agent, has put in the user's place.
_NOT_THE_PERSONS = ("isMeta", "isSidechain", "isCompactSummary")
_CODEX_VERBS = {"add": "Created", "update": "Edited", "delete": "Deleted"}


class Transcript(NamedTuple):
    path: Path
    client: str
    # Where the session began.
    folder: str


class Turn(NamedTuple):
    """Either a prompt or a call."""

    at: int | None
    prompt: str = ""
    call: ToolCall | None = None


def recognised(path: Path) -> Transcript | None:
    for _, row in islice(sources.lines(path), _ROWS_TO_TELL):
        if row.get("type") == "session_meta":
            return Transcript(path, CODEX, text_in(parsed(row.get("payload")), "cwd"))
        if row.get("type") in ("user", "assistant") and isinstance(row.get("message"), dict):
            return Transcript(path, CLAUDE, text_in(row, "cwd"))
    return None


def of(transcript: Transcript, skip: Callable[[str, str], None]) -> Iterator[Turn]:
    """A line of an unknown type is passed over. `skip` is told where one cannot be read, and why."""
    rows = _rows(transcript.path, skip)
    if transcript.client == CLAUDE:
        return _of_claude(rows)
    return _of_codex(rows, transcript.folder)


def _rows(path: Path, skip: Callable[[str, str], None]) -> Iterator[Row]:
    for where, row in sources.lines(path):
        if row:
            yield row
        else:
            skip(where, "it is torn, too long or not JSON. The other lines were read.")


def _of_claude(rows: Iterator[Row]) -> Iterator[Turn]:
    requests: dict[str, Row] = {}
    for row in rows:
        if row.get("type") not in ("user", "assistant"):
            continue
        content = parsed(row.get("message")).get("content")
        if isinstance(content, str):
            content = [{"type": "text", "text": content}]
        is_persons = row["type"] == "user" and not any(map(row.get, _NOT_THE_PERSONS))
        for part in objects(content):
            if part.get("type") == "text" and is_persons:
                yield Turn(_time(row), prompt=text_in(part, "text"))
            elif part.get("type") == "tool_use":
                requests[text_in(part, "id")] = part
            elif request := requests.pop(text_in(part, "tool_use_id"), None):
                yield Turn(_time(row), call=_claude_call(request, part, row))


def _claude_call(request: Row, result: Row, row: Row) -> ToolCall:
    call = ToolCall(text_in(request, "name"))
    given, outcome = parsed(request.get("input")), parsed(row.get("toolUseResult"))
    call.failed = bool(result.get("is_error"))
    if call.name == "Bash":
        call.command = text_in(given, "command")
        call.folder = text_in(row, "cwd")
        call.output = without_blocks(text_in(result, "content") or _joined(result.get("content")))
        was_run = not call.failed or call.output.startswith("Exit code")  # Otherwise it was refused.
        is_cut_off = given.get("run_in_background") or outcome.get("interrupted")
        call.has_ended = was_run and not is_cut_off
    elif call.name in _CLAUDE_EDITORS and not call.failed:
        is_new = "content" in given and outcome.get("type") != "update"
        path, original = text_in(given, "file_path"), text_in(outcome, "originalFile")
        call.edits = edits_of_editor("Created" if is_new else "Edited", path, given, original)
    return call


def _of_codex(rows: Iterator[Row], folder: str) -> Iterator[Turn]:
    """Only its events are read. Its messages to the model have AGENTS.md in the user's role too."""
    is_persons = True
    for row in rows:
        payload = parsed(row.get("payload"))
        if row.get("type") == "session_meta":
            is_persons = is_persons and not isinstance(payload.get("source"), dict)  # That names a parent.
        if row.get("type") != "event_msg":
            continue
        if payload.get("type") == "user_message" and is_persons:
            yield Turn(_time(row), prompt=text_in(payload, "message"))
        if payload.get("type") != "item_completed":
            continue
        item = parsed(payload.get("item"))
        if item.get("type") == "UserMessage" and is_persons:
            yield Turn(_time(row), prompt=_joined(item.get("content")))
        elif item.get("type") == "CommandExecution":
            yield Turn(_time(row), call=_codex_command(item, folder))
        elif item.get("type") == "FileChange" and item.get("status") == "completed":
            yield Turn(_time(row), call=_codex_patch(item))


def _codex_command(item: Row, folder: str) -> ToolCall:
    call = ToolCall("Bash")
    call.command = command_of(sources.listed(item.get("command")))
    call.folder = unquote(text_in(item, "cwd").removeprefix("file://")) or folder
    call.output = without_blocks(text_in(item, "aggregated_output"))
    call.has_ended = isinstance(item.get("exit_code"), int)
    call.failed = item.get("exit_code") != 0
    return call


def _codex_patch(item: Row) -> ToolCall:
    call = ToolCall("apply_patch")
    call.failed = False
    for path, described in parsed(item.get("changes")).items():
        change = parsed(described)
        before, after = sides_of_diff(text_in(change, "unified_diff"))
        verb = _CODEX_VERBS.get(text_in(change, "type"), "Edited")
        if verb == "Created":
            after = text_in(change, "content")
        elif verb == "Deleted":
            before = text_in(change, "content")
        call.edits.append(Edit(verb, well_formed(path), before, after))
    return call


def _time(row: Row) -> int | None:
    try:
        return min(times.parse(row.get("timestamp")), times.now())
    except UsageError:
        return None


def _joined(parts: object) -> str:
    return "\n".join(text_in(part, "text") for part in objects(parts))
