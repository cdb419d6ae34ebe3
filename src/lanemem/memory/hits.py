"""A memory as callers get it."""

import json
from collections.abc import Iterable, Sequence
from typing import Literal, NotRequired, TypedDict, cast

from lanemem import times
from lanemem.authority import PERSON
from lanemem.memory.kinds import COMMIT, signature_and_fix
from lanemem.memory.language.suspicion import reads_like_orders
from lanemem.sqlite import Row

# What a capture or an outcome says of itself: its `event`, when it `expires`, and what its writer added.
Facts = dict[str, str | int | float | bool | None]

# How `made_of` begins for a commit, and for a memory that was read from a shared file.
OF_COMMIT = "commit:"
OF_SHARED_FILE = "shared:"

# What `from_row` needs, from `docs AS d` joined with its partition or from a source of the same shape.
COLUMNS = (
    "agent, d.id, kind, title, text, tags, at, run, lane, user, app, visibility, origin, "
    "verified_at, verified_count, verified_by, verified_marks, uses, details"
)


class Version(TypedDict):
    """One of the memories that replace one another."""

    ref: str
    agent: str
    lane: str | None
    at: str
    text: str
    origin: str
    replaces: list[str]
    current: bool


class LessonMeasures(TypedDict):
    """What a hit that is a lesson says of it."""

    name: str
    level: int
    confidence: float
    placement: str
    topic: str


class SolvedError(TypedDict):
    """What lanemem saw of the error that an error-solution is about, and of how it was mended."""

    key_lines: list[str]
    # The commands that failed at first. Empty until they have passed.
    passed: list[str]
    # The files that were changed, the commands that were run, and some lines of the changes.
    changed: list[str]
    ran: list[str]
    diff: list[str]


class Standing(TypedDict):
    """How often an error went away after a fix was shown, and how often it stayed."""

    helped: int
    failed: int
    # Whether it is no longer given at errors.
    retired: bool


class HitFields(TypedDict):
    """A `Hit` as JSON. The keys that are not required are given by some reads only."""

    ref: str
    id: str
    agent: str
    kind: str
    title: str
    text: str
    tags: list[str]
    paths: list[str]
    at: str
    run: str | None
    lane: str | None
    user: str | None
    app: str | None
    visibility: str
    origin: str
    stale: bool
    verified_at: str | None
    verified_count: int
    verified_by: str | None
    signature: str | None
    fix: str | None
    uses: int
    place: dict[str, str] | None
    replaces: list[str]
    made_of: str | None
    conflicts: list[Version]
    suspicious: bool
    # Of an error-solution whose error lanemem has seen.
    solved_error: NotRequired[SolvedError]
    # Of a fix that has been tried, from `show` or found for an error.
    standing: NotRequired[Standing]
    # A session, which stands in the checkout, turns the marks into the changes.
    code_marks: NotRequired[dict[str, str] | None]
    code_changes: NotRequired[list[dict[str, str]]]
    lane_state: NotRequired[str | None]
    # Of a commit: its hash. Of work that was reverted: the ref of the commit that did so.
    commit: NotRequired[str]
    undone_by: NotRequired[str]
    # Of what a file in `.agents/memory` has held: whether one still does.
    is_shared: NotRequired[bool]
    # Of a memory from its user's own home.
    is_global: NotRequired[bool]
    # From a recall.
    score: NotRequired[float | None]
    count: NotRequired[int]
    copies: NotRequired[list[str]]
    explain: NotRequired[dict[str, float]]
    via: NotRequired[str]
    # From `show`.
    history: NotRequired[list[Version]]
    replaced_by: NotRequired[list[str]]
    # From a timeline, and from a search.
    current: NotRequired[bool]
    match: NotRequired[str]
    # Of a hit that is no memory. See `type_of`.
    capture: NotRequired[Facts]
    lesson: NotRequired[LessonMeasures]


def type_of(hit: HitFields) -> Literal["memory", "lesson", "capture"]:
    """What a hit stands for. Its kind cannot tell, since a project may name kinds of its own."""
    if hit.get("lesson") is not None:
        return "lesson"
    if hit.get("capture") is not None:
        return "capture"
    return "memory"


def stale_before(stale_days: float) -> int:
    """A memory that was last written or verified before this moment is stale."""
    return max(times.now() - round(stale_days * times.DAY), -(2**62))


def with_title(title: str, text: str) -> str:
    """A memory's whole content, without repeating a title that its text begins with."""
    if text.startswith(title):
        return text
    return f"{title}\n{text}"


def tags_json(tags: list[str]) -> str:
    if not tags:
        return "[]"
    return json.dumps(tags, ensure_ascii=False)


def from_row(row: Row, stale_cutoff: int) -> HitFields:
    """Read a row that begins with `COLUMNS`."""
    agent, memory_id, kind, title, text, tags, at, run, lane, user, app, visibility, origin = row[:13]
    verified_at, verified_count, verified_by, verified_marks, uses, details_json = row[13:19]
    details = json.loads(details_json) if details_json else {}
    signature, fix = signature_and_fix(kind, title, text)
    hit: HitFields = {
        "ref": f"{agent}#{memory_id}",
        "id": memory_id,
        "agent": agent,
        "kind": kind,
        "title": title,
        "text": text,
        "tags": [],
        "paths": [],
        "at": times.to_iso(at),
        "run": run,
        "lane": lane,
        "user": user,
        "app": app,
        "visibility": visibility,
        "origin": origin,
        "stale": at < stale_cutoff,
        "verified_at": None,
        "verified_count": verified_count,
        "verified_by": verified_by,
        "signature": signature,
        "fix": fix,
        "uses": uses,
        "place": details.get("place"),
        "replaces": details.get("replaces", []),
        "made_of": details.get("made_of"),
        "conflicts": [],
        "code_marks": details.get("code_marks"),
        "suspicious": reads_like_orders(f"{title} {text}"),
    }
    if "solved_error" in details:
        hit["solved_error"] = details["solved_error"]
    if tags != "[]":
        hit["tags"] = json.loads(tags)
    if verified_at is not None:
        hit["verified_at"] = times.to_iso(verified_at)
        hit["stale"] = verified_at < stale_cutoff
    if origin == PERSON:  # It holds until it is replaced, and may well be an order.
        hit["stale"] = hit["suspicious"] = False
    if kind == COMMIT:
        hit["stale"] = False
    if hit["made_of"]:
        _note_source(hit, hit["made_of"], tags)
    if verified_marks:
        hit["code_marks"] = json.loads(verified_marks)
    return hit


def _note_source(hit: HitFields, made_of: str, tags: str) -> None:
    if made_of.startswith(OF_COMMIT):
        hit["commit"] = made_of.removeprefix(OF_COMMIT)
    if made_of.startswith(OF_SHARED_FILE):
        hit["stale"] = False
        # Whoever wrote the file chose these too.
        labels = f"{made_of} {tags} {hit.get('solved_error', '')}"
        hit["suspicious"] = hit["suspicious"] or reads_like_orders(labels)


class Hit:
    """One memory. Times are ISO 8601 in UTC, and `score` is None unless it came from a recall."""

    ref: str
    id: str
    agent: str
    kind: str
    title: str
    text: str
    tags: list[str]
    at: str
    run: str | None
    lane: str | None
    user: str | None
    app: str | None
    visibility: str
    origin: str
    stale: bool
    verified_at: str | None
    verified_count: int
    verified_by: str | None
    signature: str | None
    fix: str | None
    uses: int
    place: dict[str, str] | None
    replaces: list[str]
    # The files that it is about, from the repository's root.
    paths: Sequence[str] = ()
    # The message or the file that it was made of.
    made_of: str | None
    conflicts: list[Version]
    code_changes: list[dict[str, str]]
    suspicious: bool
    # Of an error-solution: the error's key lines as lanemem saw them, and what was done about it.
    solved_error: SolvedError | None = None
    # From `show`, of a fix that has been tried.
    standing: Standing | None = None
    score: float | None = None
    count: int = 1
    copies: Sequence[str] = ()
    explain: dict[str, float] | None = None
    history: Sequence[Version] = ()
    replaced_by: Sequence[str] = ()
    # In a timeline, whether nothing has replaced it. In a search, how it matched: phrase, words or regex.
    current: bool | None = None
    match: str | None = None
    capture: Facts | None = None
    # Of a crystal: its name, level, confidence, placement and topic.
    lesson: LessonMeasures | None = None
    # The hit that it is associated with, if that is why it was found.
    via: str | None = None
    # working, merged or abandoned, if it was written in a run's lane.
    lane_state: str | None = None
    # Of a commit: its hash. Of work that was reverted: the ref of the commit that did so.
    commit: str | None = None
    undone_by: str | None = None
    # Whether a file in `.agents/memory` holds it, and whether it is from its user's own home.
    is_shared: bool = False
    is_global: bool = False

    def __init__(self, fields: HitFields) -> None:
        self.__dict__.update(fields)

    def to_dict(self) -> HitFields:
        return cast(HitFields, dict(self.__dict__))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Hit) and self.__dict__ == other.__dict__

    def __hash__(self) -> int:
        return hash(self.ref)

    def __repr__(self) -> str:
        return f"Hit({self.ref!r}, {self.text[:60]!r})"


class Hits(list[Hit]):
    """What a read found. `behind` means that earlier writes may be missing."""

    def __init__(self, hits: Iterable[Hit] = (), behind: bool = False) -> None:
        super().__init__(hits)
        self.behind = behind
