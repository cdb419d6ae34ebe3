"""The envelope: one change to one agent's store. Making one checks it and redacts its text."""

from __future__ import annotations

import json
from functools import lru_cache
from json.encoder import encode_basestring as _quote

from lanemem import limits, times
from lanemem.authority import PERSON
from lanemem.errors import UsageError, unknown
from lanemem.identity import MAIN, SCOPE_KEYS, check_label, check_name, check_scope
from lanemem.queue import details
from lanemem.redaction import MASK, redact
from lanemem.text import well_formed

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from lanemem.identity import Scope

    # A queue line as any writer may have put it, or an operation's fields once they are checked.
    JsonObject = dict[str, Any]

VERSION = 1
VISIBILITIES = ("team", "personal", "private")
ORIGINS = ("agent", "external", PERSON)

# Left out of a line. A shorter line fills fewer disk blocks, and is synced sooner.
_DEFAULTS = {"kind": "episode", "visibility": VISIBILITIES[0], "origin": ORIGINS[0]}
_NO_SCOPE = (None,) * len(SCOPE_KEYS)
_HEAD_KEYS = ("v", "op", "id", "agent", "at", *SCOPE_KEYS)
MEMORY_KEYS = frozenset((*_HEAD_KEYS, "kind", "title", "text", "tags", "visibility", "origin")) | details.KEYS
_ID_CHARACTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._:-"


class Envelope:
    """`agent` names the store that changes; `body` holds the fields of the operation `op`."""

    __slots__ = ("agent", "at", "body", "id", "op", "scope")

    def __init__(self, record: JsonObject, default_id: str, default_at: int) -> None:
        get = record.get
        if get("v", VERSION) != VERSION:
            raise UsageError("the line is in a newer format. Upgrade lanemem and retry it.")
        op = get("op", "add")
        if not isinstance(op, str) or op not in _BODIES:
            raise UsageError(unknown("op", op, _BODIES))
        self.op: str = op
        self.id = default_id
        if get("id") is not None:
            self.id = check_id("id", record["id"])
        self.at = default_at
        if get("at") is not None:
            self.at = times.parse(record["at"])
        try:
            self.agent, self.scope = _address(get("agent"), get("run"), get("lane"), get("user"), get("app"))
        except TypeError:
            raise UsageError("agent, run, lane, user and app must be strings.") from None
        self.body = _BODIES[op](record)

    def encode(self) -> bytes:
        """Write the envelope as one line, without the line break."""
        # Put together by hand: setting up the JSON encoder for an object costs more than the line does.
        line = f'{{"v":{VERSION},"id":"{self.id}","agent":{_quote(self.agent)},"at":"{times.to_iso(self.at)}"'
        if self.op != "add":
            line += f',"op":"{self.op}"'
        if self.scope != _NO_SCOPE:
            for key, label in zip(SCOPE_KEYS, self.scope, strict=True):
                if label:
                    line += f',"{key}":{_quote(label)}'
        for key, value in self.body.items():
            # Beside a foreign field such as `tier`, the default kind would not be read back.
            if not value or (value == _DEFAULTS.get(key) and not (key == "kind" and self.body["extra"])):
                continue
            # The members of the first two go on the top level, without their braces.
            if key == "extra":
                line += "," + value[1:-1]
            elif key == "details":
                line += "," + to_json(value)[1:-1]
            elif type(value) is str:
                line += f',"{key}":{_quote(value)}'
            else:
                line += f',"{key}":{to_json(value)}'
        return f"{line}}}".encode()


to_json = json.JSONEncoder(
    ensure_ascii=False, separators=(",", ":"), allow_nan=False, check_circular=False
).encode


def check_id(what: str, value: object) -> str:
    if type(value) is int:
        value = str(value)
    if not isinstance(value, str) or not 0 < len(value) <= 64 or value.strip(_ID_CHARACTERS):
        raise UsageError(f"{what} must be 1 to 64 of the characters A-Z a-z 0-9 . _ : -")
    return value


@lru_cache(maxsize=1024, typed=True)
def _address(agent: object, run: object, lane: object, user: object, app: object) -> tuple[str, Scope]:
    if agent is None:
        agent = MAIN
    return check_name("agent", agent), check_scope(run, lane, user, app)


def _text(what: str, value: object, limit: int, *, required: bool = False) -> str:
    if value is None:
        if required:
            raise UsageError(f"{what!r} is missing.")
        return ""
    if not isinstance(value, str):
        raise UsageError(f"{what!r} must be a string.")
    if required and (not value or value.isspace()):
        raise UsageError(f"{what!r} is empty. Give it some words.")
    limits.check_size(what, value, limit)
    if value.isascii():
        cleaned = redact(value)
    else:
        cleaned = redact(well_formed(value))
    if cleaned is not value:
        limits.check_size(f"{what}, with its secrets masked,", cleaned, limit)
    return cleaned


def _choice(what: str, value: object, choices: tuple[str, ...]) -> str:
    if value is None:
        return choices[0]
    if not isinstance(value, str) or value not in choices:
        raise UsageError(unknown(what, value, choices))
    return value


def _tags(value: object) -> list[str]:
    if isinstance(value, str):
        value = value.split(",")
    if not isinstance(value, list | tuple):
        raise UsageError("'tags' must be a list of strings.")
    if len(value) > limits.TAGS:
        raise UsageError(f"'tags' is over the limit of {limits.TAGS} tags.")
    tags: list[str] = []
    for given in value:
        if isinstance(given, str) and not given.strip():
            continue
        tag = _label("a tag", given).strip()
        if tag not in tags:
            tags.append(tag)
    return tags


def _label(what: str, value: object) -> str:
    return _redacted_label(what, check_label(what, value))


@lru_cache(maxsize=1024)
def _redacted_label(what: str, label: str) -> str:
    return check_label(what, redact(label))


def _memory(record: JsonObject) -> JsonObject:
    # Most lines have few fields, and the drain spends no call on those that are missing.
    get = record.get
    kind = get("kind")
    if kind is None:
        kind = _DEFAULTS["kind"]
    elif kind != _DEFAULTS["kind"]:
        kind = _label("kind", kind)
    title = ""
    if get("title") is not None:
        title = _text("title", record["title"], limits.TITLE)
    text = _text("text", get("text"), limits.TEXT, required=True)
    tags = []
    if get("tags") is not None:
        tags = _tags(record["tags"])
    body: JsonObject = {
        "kind": kind,
        "title": title,
        "text": text,
        "tags": tags,
        "visibility": VISIBILITIES[0],
        "origin": ORIGINS[0],
        "details": None,
        "extra": None,
    }
    if "visibility" in record:
        body["visibility"] = _choice("visibility", record["visibility"], VISIBILITIES)
    if "origin" in record:
        body["origin"] = _choice("origin", record["origin"], ORIGINS)
        if body["origin"] == PERSON and (get("lane") or get("agent") not in (None, MAIN)):
            raise not_a_person()
    if not details.KEYS.isdisjoint(record):
        body["details"] = details.details_of(record, get("agent") or MAIN)
    if not record.keys() <= MEMORY_KEYS:
        body["extra"] = _extra(record)
    return body


def not_a_person() -> UsageError:
    return UsageError(
        "the origin 'person' is for the project's owner, and not for an agent, a lane or a job. Leave it out."
    )


def _extra(record: JsonObject) -> str:
    """Keep the fields that have no column in a store, such as `paths`, as JSON."""
    foreign = {key: value for key, value in record.items() if key not in MEMORY_KEYS}
    if len(foreign) == 1 and _are_paths(foreign.get("paths")):
        return f'{{"paths":[{",".join(map(_path_as_json, foreign["paths"]))}]}}'
    kept = _scrub("", foreign, depth=1)
    try:
        return well_formed(to_json(kept))
    except ValueError:
        raise UsageError("a number is NaN or infinite, which JSON does not allow.") from None


def _scrub(key: str, value: object, depth: int) -> object:
    """Mask secrets at any depth, also those that only their key gives away."""
    if isinstance(value, str):
        cleaned = redact(value)
        if _holds_secret(f'{key}="{cleaned}"'):
            return MASK
        return cleaned
    if type(value) is int and _holds_secret(f"{key}={value}"):
        return MASK
    if not isinstance(value, dict | list):
        return value
    if depth > limits.NESTING:
        raise too_deep()
    if isinstance(value, list):
        return [_scrub(key, item, depth + 1) for item in value]
    return {redact(name): _scrub(name, item, depth + 1) for name, item in value.items()}


def _are_paths(value: object) -> bool:
    return type(value) is list and all(type(path) is str and len(path) <= limits.PATH for path in value)


@lru_cache(maxsize=16_384)
def _path_as_json(path: str) -> str:
    """The usual extra field has a short way, since a history names the same files again and again."""
    return well_formed(to_json(_scrub("paths", path, depth=2)))


def _holds_secret(text: str) -> bool:
    return redact(text) != text


def too_deep() -> UsageError:
    return UsageError(f"the line is over the limit of {limits.NESTING} levels of nesting. Flatten it.")


def _verification(record: JsonObject) -> JsonObject:
    marks = details.code_marks(record.get("code_marks") or {})
    return {**_target(record), "by": _label("by", record.get("by")), "code_marks": marks}


def _message(record: JsonObject) -> JsonObject:
    sender = check_name("sender", record.get("sender", MAIN))
    body: JsonObject = {
        "sender": sender,
        "source": _label("source", record.get("source", sender)),
        "title": _text("title", record.get("title"), limits.TITLE, required=True),
        "text": _text("body", record.get("text"), limits.TEXT),
        "significant": bool(record.get("significant")),
        "needs_person": bool(record.get("needs_person")),
        "count": None,
        "fold": None,
    }
    count = record.get("count")
    if type(count) is int and 1 < count < 2**31:
        body["count"] = count
    if record.get("fold"):
        body["fold"] = _label("fold", record["fold"])
    return body


def _entries(record: JsonObject) -> JsonObject:
    from lanemem.queue import entries  # `add` does without it.

    return {"entries": entries.checked(record.get("entries"))}


def _erasure(record: JsonObject) -> JsonObject:
    """Each target is an event's id, alone or with the place of the one of its entries that is meant."""
    if not _are_lists(record.get("targets"), lengths=(1, 2)):
        raise UsageError("'targets' is for lanemem's own use. Run `lanemem forget`.")
    checked = []
    for target in record["targets"]:
        checked.append([check_id("a target", part) for part in target])
    return {"targets": checked}


def _are_lists(value: object, lengths: tuple[int, ...]) -> bool:
    if not isinstance(value, list):
        return False
    return all(isinstance(item, list) and len(item) in lengths for item in value)


def _capture(record: JsonObject) -> JsonObject:
    return {**_observation(record), "expires": times.to_iso(times.parse(record.get("expires"), "expires"))}


def _observation(record: JsonObject) -> JsonObject:
    facts = record.get("facts") or {}
    if not isinstance(facts, dict) or len(facts) > limits.TAGS:
        raise UsageError("'facts' must be a small object.")
    plain = {}
    for key, value in facts.items():
        name = _label("a fact", key)
        is_number = type(value) in (int, float) and abs(value) < 1e15
        if not is_number:
            value = _label(key, value)
        plain[name] = value
    return {
        "event": _label("event", record.get("event")),
        "text": _text("text", record.get("text"), limits.TITLE, required=True),
        "tags": _tags(record.get("tags") or []),
        "facts": plain,
    }


def _lane_state(record: JsonObject) -> JsonObject:
    spans = record.get("abandoned") or []
    if not _are_lists(spans, lengths=(2,)):
        raise UsageError("'abandoned' must be a list of pairs of times.")
    state = _choice("state", record.get("state"), ("working", "merged", "abandoned"))
    abandoned = []
    for start, end in spans:
        abandoned.append([times.to_iso(times.parse(start)), times.to_iso(times.parse(end))])
    return {"state": state, "abandoned": abandoned}


def _target(record: JsonObject) -> JsonObject:
    return {"target": check_id("target", record.get("target"))}


_BODIES: dict[str, Callable[[JsonObject], JsonObject]] = {
    "add": _memory,
    "verify": _verification,
    "message": _message,
    "use": _target,
    "capture": _capture,
    "outcome": _observation,
    "fate": _lane_state,
    "ack": _target,
    "process": _target,
    "enter": _entries,
    "forget": _erasure,
}
