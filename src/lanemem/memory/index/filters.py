"""What a read is narrowed to, as SQL. It is applied together with the visibility rule, before any limit."""

from typing import Any, NamedTuple, Self, TypedDict

from lanemem.errors import UsageError, unknown
from lanemem.identity import PLACES, Identity, check_label
from lanemem.memory import hits, visibility
from lanemem.memory.index.index import PARTITION_BITS

DOCS = f"docs AS d CROSS JOIN partitions AS t ON t.id = d.rowid >> {PARTITION_BITS}"
# Finds the row of DOCS whose ref, or bare id, is the `value` of a `json_each`.
NAMED_BY_VALUE = "d.id = substr(value, instr(value, '#') + 1) AND value IN (d.id, agent || '#' || d.id)"
# What became of the work during which a memory of DOCS was written, or null outside a run's lanes.
LANE_STATE = """iif(t.run IS NULL, NULL, (
    SELECT iif(EXISTS (
        SELECT 1 FROM json_each(abandoned)
        WHERE d.at BETWEEN json_extract(value, '$[0]') AND json_extract(value, '$[1]')
    ), 'abandoned', state) FROM fates WHERE fates.run = t.run AND fates.lane = t.lane))"""

# Whether a memory of DOCS may be delivered unasked.
IS_KNOWLEDGE = "d.rowid NOT IN quiet"

TIMES = ("since", "until")

_OF_PARTITION = {"lane": "lane = :lane", "run": "run = :run", "author": "agent = :author"}
_OF_DOC = {
    "kind": "kind = :kind",
    "tag": "tags != '[]' AND EXISTS (SELECT 1 FROM json_each(tags) WHERE value = :tag)",
    "domain": "tags != '[]' AND EXISTS (SELECT 1 FROM json_each(tags) WHERE lower(value) = lower(:domain))",
    "since": "at >= :since",
    "until": "at <= :until",
    **{part: f"instr(place_keys, :{part}_key)" for part in PLACES},
}
_IS_FRESH = "(coalesce(verified_at, at) >= :stale_before OR origin = 'person')"


def is_current(rowid: str) -> str:
    """A replacement that the viewer may not see replaces nothing, and a stranger's text only its like."""
    return f"""NOT EXISTS (
        SELECT 1 FROM replacements CROSS JOIN partitions ON partitions.id = new >> {PARTITION_BITS}
        WHERE old = {rowid} AND {visibility.VISIBLE} AND (
            (SELECT origin FROM docs WHERE docs.rowid = new) != 'external'
            OR (SELECT origin FROM docs WHERE docs.rowid = old) = 'external'))"""


def place_key(part: str, value: str) -> str:
    """Ids and names both match, whatever their case and with or without a leading #."""
    return f"\n{part}:{value.removeprefix('#').casefold()}\n"


class Filters(TypedDict, total=False):
    """Filters of a read. Times are ISO 8601, or ages such as `7d`. A place matches by its id or its name."""

    author: str | None
    kind: str | None
    tag: str | None
    domain: str | None
    since: str | None
    until: str | None
    workspace: str | None
    chat: str | None
    thread: str | None
    stale: bool


class GivenFilters(Filters, total=False):
    """All the filters of a read as a caller gives them, with those that narrow its scope."""

    lane: str | None
    run: str | None


class Filter(NamedTuple):
    """The filters of a read, once they are checked."""

    lane: str | None = None
    run: str | None = None
    author: str | None = None
    kind: str | None = None
    tag: str | None = None
    domain: str | None = None
    since: int | None = None
    until: int | None = None
    workspace: str | None = None
    chat: str | None = None
    thread: str | None = None
    stale: bool = True
    stale_days: float = 30

    @classmethod
    def checked(cls, **given: Any) -> Self:
        for name, value in given.items():
            if name not in cls._fields:
                raise UsageError(unknown("filter", name, cls._fields[:-1]))
            if value is not None and name in _OF_PARTITION | _OF_DOC and name not in TIMES:
                given[name] = check_label(name, value)
        return cls(**given)

    @property
    def admits_lessons(self) -> bool:
        """A lesson has no run, lane, author or place, so a read that names one gets none."""
        is_open = self._replace(kind=None, stale=True) == Filter(stale_days=self.stale_days)
        return is_open and self.kind in (None, "lesson")

    def of_partition(self) -> str:
        narrowing = (sql for name, sql in _OF_PARTITION.items() if getattr(self, name) is not None)
        return " AND ".join((visibility.VISIBLE, *narrowing))

    def of_doc(self) -> str:
        """Empty if nothing but the partition matters."""
        parts = [sql for name, sql in _OF_DOC.items() if getattr(self, name) is not None]
        return " AND ".join(parts if self.stale else [*parts, _IS_FRESH])

    def of_both(self) -> str:
        return f"{self.of_partition()} AND {self.of_doc() or 1}"

    def parameters(self, viewer: Identity) -> dict[str, Any]:
        keys = {f"{part}_key": place_key(part, getattr(self, part) or "") for part in PLACES}
        stale = {"stale_before": hits.stale_before(self.stale_days)}
        return self._asdict() | visibility.parameters(viewer) | keys | stale
