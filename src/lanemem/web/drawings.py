"""The geometry of the two pictures. The templates draw them as SVG."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from lanemem.api.runs import RUNNING, AttemptRecord, Records

if TYPE_CHECKING:
    from lanemem.api.learning import Association, Graph

_TICK_SECONDS = (1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21_600, 86_400, 604_800)
_MOST_TICKS = 8
# In percent, so that the shortest attempt can still be seen.
_NARROWEST_BAR = 0.4
_MOST_LINKS = 40
_ROW_HEIGHT = 30
_COLUMN_X = 150


class Bar(NamedTuple):
    x: float
    width: float
    attempt: AttemptRecord
    seconds: float


class Tick(NamedTuple):
    x: float
    seconds: float


class Timeline(NamedTuple):
    """Places are in percent of the run's time."""

    # By the lane's name.
    bars: dict[str, list[Bar]]
    ticks: list[Tick]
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
    # How many weaker links are not drawn.
    left_out: int


def timeline(records: Records, now: float) -> Timeline:
    start = records.record.started
    end = now if records.record.status == RUNNING else _last_moment(records)
    span = max(end - start, 0.1)

    def place(moment: float) -> float:
        return round(100 * (moment - start) / span, 2)

    bars: dict[str, list[Bar]] = {}
    for name, lane in records.lanes.items():
        bars[name] = []
        for attempt in lane.attempts:
            ended = attempt.ended or end
            width = max(place(ended) - place(attempt.started), _NARROWEST_BAR)
            bars[name].append(Bar(place(attempt.started), width, attempt, ended - attempt.started))
    step = _tick_step(span)
    ticks = []
    # A label at the very end would be cut off.
    for number in range(1, int(span * 0.96 / step) + 1):
        ticks.append(Tick(place(start + number * step), number * step))
    return Timeline(bars, ticks, span)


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


def associations(graph: Graph) -> ArcDiagram:
    """Memories in a column, those that belong together next to each other, and an arc for each link."""
    links = graph["links"][:_MOST_LINKS]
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
    return ArcDiagram(nodes, arcs, _COLUMN_X, height=top, left_out=len(graph["links"]) - len(links))


def _clusters(links: list[Association]) -> list[list[str]]:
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
    reach = _COLUMN_X - min(24 + (bottom - top) * 0.7, 180)
    path = f"M{_COLUMN_X},{top} C{reach:.0f},{top} {reach:.0f},{bottom} {_COLUMN_X},{bottom}"
    return Arc(path, width=min(1 + link["strength"], 6), strength=link["strength"])
