"""The geometry of the two pictures. The templates draw them as SVG."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

from lanemem.api.run import RUNNING, AttemptRecord, Event, Records

if TYPE_CHECKING:
    from lanemem.api.learning import Association, Graph

_TICK_SECONDS = (1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21_600, 86_400, 604_800)
_MOST_TICKS = 6
_SHORTEST_GUESSED_PAUSE = 5
# In percent, so that the shortest attempt can still be seen.
_NARROWEST_BAR = 0.4
LINKS_IN_A_PICTURE = 40
_ROW_HEIGHT = 30
_COLUMN_X = 84

# From when to when, in Unix seconds.
_Span = tuple[float, float]


class Bar(NamedTuple):
    x: float
    width: float
    attempt: AttemptRecord
    seconds: float


class Tick(NamedTuple):
    x: float
    seconds: float


class Timeline(NamedTuple):
    """Places are in percent of the run's time at work."""

    # By the lane's name.
    bars: dict[str, list[Bar]]
    ticks: list[Tick]
    # Where the run stood still, and for how long.
    pauses: list[Tick]
    seconds: float


class Node(NamedTuple):
    ref: str
    text: str
    y: int


class Arc(NamedTuple):
    path: str
    width: float
    strength: float


class ArcDiagram(NamedTuple):
    nodes: list[Node]
    arcs: list[Arc]
    x: int
    height: int


def timeline(records: Records, events: list[Event], now: float) -> Timeline:
    start = records.record.started
    end = now if records.record.status == RUNNING else _last_moment(records)
    idle = _between_supervisors(events) or _longest_gaps(records, end)

    def worked(moment: float) -> float:
        """Seconds from the start, without the pauses."""
        paused = 0.0
        for left, right in idle:
            if left < moment:
                paused += min(moment, right) - left
        return moment - start - paused

    span = max(worked(end), 0.1)

    def place(seconds: float) -> float:
        return round(100 * seconds / span, 2)

    bars: dict[str, list[Bar]] = {}
    for name, lane in records.lanes.items():
        bars[name] = []
        for attempt in lane.attempts:
            began, ended = worked(attempt.started), worked(attempt.ended or end)
            width = max(place(ended - began), _NARROWEST_BAR)
            bars[name].append(Bar(min(place(began), 100 - width), width, attempt, ended - began))
    step = _tick_step(span)
    ticks = []
    # A label at the very end would be cut off.
    for number in range(1, int(span * 0.94 / step) + 1):
        ticks.append(Tick(place(number * step), number * step))
    pauses = [Tick(place(worked(left)), right - left) for left, right in idle]
    return Timeline(bars, ticks, pauses, span)


def _between_supervisors(events: list[Event]) -> list[_Span]:
    """A supervisor that is killed writes no end, so its last event stands in."""
    spans = []
    last = 0.0
    has_ended = False
    for event in events:
        moment = datetime.fromisoformat(event["at"]).timestamp()
        if event["type"] == "run_started":
            # An event's time is cut to the second.
            if last and moment > last + 1:
                spans.append((last + 1, moment))
            last, has_ended = moment, False
        elif not has_ended:  # What follows the end is a person's steering.
            last, has_ended = moment, event["type"] == "run_ended"
    return spans


def _longest_gaps(records: Records, end: float) -> list[_Span]:
    """Release 0.1.0 kept the time at work, but not when it paused. That was when no attempt ran."""
    record = records.record
    idle = end - record.started - record.seconds
    if record.status == RUNNING or not record.seconds:
        return []
    attempts = [attempt for lane in records.lanes.values() for attempt in lane.attempts]
    gaps = []
    busy_until = record.started
    for attempt in sorted(attempts, key=lambda attempt: attempt.started):
        gaps.append((busy_until, max(attempt.started, busy_until)))
        busy_until = max(busy_until, attempt.ended or attempt.started)
    gaps.append((busy_until, end))
    spans = []
    for left, right in sorted(gaps, key=lambda gap: gap[1] - gap[0], reverse=True):
        if (length := min(right - left, idle)) >= _SHORTEST_GUESSED_PAUSE:
            spans.append((right - length, right))
            idle -= length
    return spans


def _last_moment(records: Records) -> float:
    last = records.record.ended or records.record.started
    for lane in records.lanes.values():
        for attempt in lane.attempts:
            last = max(last, attempt.ended or attempt.started)
    return last


def _tick_step(span: float) -> float:
    for step in _TICK_SECONDS:
        if span / step <= _MOST_TICKS:
            return step
    return span


def associations(graph: Graph, links: Sequence[Association]) -> ArcDiagram:
    """Memories in a column, those that belong together next to each other, and an arc for each link."""
    heights = {}
    top = 6
    for cluster in _clusters(links):
        for ref in cluster:
            heights[ref] = top + _ROW_HEIGHT // 2
            top += _ROW_HEIGHT
        top += _ROW_HEIGHT // 2
    nodes = []
    for node in graph["nodes"]:
        if node["ref"] in heights:
            nodes.append(Node(node["ref"], node["text"], heights[node["ref"]]))
    arcs = [_arc(link, heights) for link in links]
    return ArcDiagram(nodes, arcs, _COLUMN_X, height=top)


def _clusters(links: Sequence[Association]) -> list[list[str]]:
    """The groups of refs that links join, in the order of their first links."""
    clusters: list[list[str]] = []
    for link in links:
        touched = [cluster for cluster in clusters if link["a"] in cluster or link["b"] in cluster]
        if not touched:
            touched.append([])
            clusters.append(touched[0])
        joined = touched[0]
        for other in touched[1:]:
            clusters.remove(other)
            joined += other
        for ref in (link["a"], link["b"]):
            if ref not in joined:
                joined.append(ref)
    return clusters


def _arc(link: Association, heights: dict[str, int]) -> Arc:
    top, bottom = sorted((heights[link["a"]], heights[link["b"]]))
    reach = _COLUMN_X - min(24 + (bottom - top) * 0.4, 105)
    path = f"M{_COLUMN_X},{top} C{reach:.0f},{top} {reach:.0f},{bottom} {_COLUMN_X},{bottom}"
    return Arc(path, width=min(1 + link["strength"], 6), strength=link["strength"])
