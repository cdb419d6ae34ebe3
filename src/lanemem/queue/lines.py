"""Turning a queue line, from any writer, into envelopes or a reason why it cannot be read."""

from __future__ import annotations

import codecs
import json
import re
from functools import lru_cache

from lanemem import limits
from lanemem.errors import LanememError, UsageError, closest
from lanemem.identity import SCOPE_KEYS
from lanemem.queue.dead_letters import DeadLetter
from lanemem.queue.envelope import MEMORY_KEYS, Envelope, too_deep

TYPE_CHECKING = False
if TYPE_CHECKING:
    from lanemem.queue.envelope import JsonObject

# Large enough to spread a commit's cost thin, and small enough to bound memory.
BATCH_LINES = 20_000
BATCH_BYTES = 8 * limits.MIB

_decode_json = json.JSONDecoder(strict=False).raw_decode  # Not strict: `echo` leaves tabs unescaped.
_CLAUDEMAX_KEYS = frozenset(("tier", "body", "ts", "meta", "scope"))
# A slip in one of these would show a memory to people whom it was meant to be kept from.
_OWNER_SCOPE_KEYS = ("visibility", "agent", "user", "app")
_SCOPE_SPELLINGS = {
    "agentId": "agent",
    "agent_id": "agent",
    "runId": "run",
    "run_id": "run",
    "laneId": "lane",
    "lane_id": "lane",
    "userId": "user",
    "user_id": "user",
    "appId": "app",
    "app_id": "app",
}
_SCOPE_FIELDS = _SCOPE_SPELLINGS | {key: key for key in SCOPE_KEYS}
_META_FIELDS = {"tags": "tags", "visibility": "visibility"}
_MOST_GLUED = 64


class Batch:
    """What a run of queue lines held, in order."""

    def __init__(self) -> None:
        self.envelopes: list[Envelope] = []
        self.dead: list[DeadLetter] = []

    def __len__(self) -> int:
        return len(self.envelopes) + len(self.dead)

    def read(self, line: bytes, line_id: str, at: int) -> None:
        """Take in one line. `line_id` and `at` serve where the line has no id or time."""
        try:
            source = line.decode()
            record, end = _decode_json(source)
        except (ValueError, RecursionError):
            self._read_untidy(line, line_id, at)
            return
        if end == len(source) or source[end:].isspace():
            self._accept(record, source, line_id, at)
        else:
            self._read_untidy(line, line_id, at)

    def _accept(self, record: object, source: str, line_id: str, at: int) -> None:
        try:
            if not isinstance(record, dict):
                raise UsageError('the line is not a JSON object. Write it like {"text": "..."}.')
            if not record.keys() <= MEMORY_KEYS and record.get("op", "add") == "add":
                record = _in_our_words(record)
            envelope = Envelope(record, line_id, at)
        except LanememError as error:
            self.dead.append(DeadLetter.of(line_id, str(error), source))
            return
        self.envelopes.append(envelope)

    def _read_untidy(self, line: bytes, line_id: str, at: int) -> None:
        try:
            source = _decode_text(line).strip("\ufeff\0 \t\r\n")
        except UnicodeDecodeError:
            readable = line.replace(b"\0", b"").decode(errors="surrogateescape")
            self.dead.append(DeadLetter.of(line_id, "the line is not UTF-8. Write it as UTF-8.", readable))
            return
        for number, (record, part) in enumerate(_split_glued(source)):
            part_id = line_id
            if number:
                part_id += f".{number}"
            if isinstance(record, UsageError):
                self.dead.append(DeadLetter.of(part_id, str(record), part))
            else:
                self._accept(record, part, part_id, at)


def _decode_text(line: bytes) -> str:
    """Decode UTF-8, or the UTF-16 of PowerShell's `>>`, whose line breaks leave a zero byte behind."""
    wide = line.removeprefix(b"\0").removeprefix(codecs.BOM_UTF16_LE)
    if wide.startswith(b"{\0"):
        return wide.decode("utf-16-le")
    return line.decode()


def _split_glued(source: str) -> list[tuple[object, str]]:
    """Split a line whose writers left out line breaks into records, and errors for what is torn."""
    parts: list[tuple[object, str]] = []
    while source:
        try:
            record, end = _decode_json(source)
            if source[end:].strip() and (not isinstance(record, dict) or len(parts) == _MOST_GLUED):
                raise json.JSONDecodeError("Extra data", source, end)
        except RecursionError:
            return [*parts, (too_deep(), source)]
        except ValueError as error:
            return parts + _salvage(source, error)
        parts.append((record, source[:end]))
        source = source[end:].lstrip("\ufeff\0 \t\r")
    return parts


def _salvage(source: str, error: ValueError) -> list[tuple[object, str]]:
    """Find a whole record that was appended straight behind a torn one."""
    detail = "a number is too long"
    if isinstance(error, json.JSONDecodeError):
        detail = f"{error.msg.removesuffix(' at')} at column {error.colno}"
    torn = UsageError(f"the line is not valid JSON ({detail}). Write one whole object on each line.")
    start = len(source)
    for _ in range(_MOST_GLUED):
        start = source.rfind("{", 1, start)
        if start < 0:
            break
        try:
            record, end = _decode_json(source, start)
        except (ValueError, RecursionError):
            continue
        if end == len(source) and not _may_be_nested(source[max(start - 100, 0) : start]):
            return [(torn, source[:start]), (record, source[start:])]
    return [(torn, source)]


def _may_be_nested(before: str) -> bool:
    """An object in a place where the torn line could have held one may be its part, not a record."""
    place = re.search(r'"([^"]*)"\s*:\s*\[?\s*$|\}\s*,\s*$', before)
    return place is not None and place[1] not in MEMORY_KEYS


def _in_our_words(record: JsonObject) -> JsonObject:
    record = dict(record)
    if not _CLAUDEMAX_KEYS.isdisjoint(record):
        _from_claudemax(record)
    _adopt(record, record, _SCOPE_SPELLINGS)
    if record.get("private") is True:
        _adopt(record, {"private": "private"}, {"private": "visibility"})
    for key in record.keys() - MEMORY_KEYS:
        if not isinstance(record[key], str):
            continue
        meant = _misspelt(key[:40])
        if meant and meant not in record:
            raise UsageError(f"unknown field {key!r}. Did you mean {meant!r}?")
    return record


@lru_cache(maxsize=256)
def _misspelt(key: str) -> str | None:
    if key.lower() == "text":
        return "text"
    return closest(key, _OWNER_SCOPE_KEYS, cutoff=0.85)


def _from_claudemax(record: JsonObject) -> None:
    for theirs, ours in (("tier", "kind"), ("body", "text"), ("ts", "at")):
        if theirs in record and ours not in record:
            record[ours] = record.pop(theirs)
    if record.get("text") == "":
        record["text"] = record.get("title")
    for group, names in (("meta", _META_FIELDS), ("scope", _SCOPE_FIELDS)):
        if isinstance(record.get(group), dict):
            rest = dict(record.pop(group))
            _adopt(record, rest, names)
            if rest:
                record[group] = rest


def _adopt(record: JsonObject, source: JsonObject, names: dict[str, str]) -> None:
    """Move fields from `source` into the record, under our names."""
    for theirs in names.keys() & source.keys():
        value = source.pop(theirs)
        if value is not None and record.setdefault(names[theirs], value) != value:
            raise UsageError(f"{names[theirs]!r} is given twice, and the two disagree. Give only one.")
