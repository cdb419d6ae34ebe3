"""The geometry of the two pictures. The templates draw them as SVG."""

from __future__ import annotations

from lanemem.memory.hits import Record
from lanemem.runs.model import RUNNING, LaneRecord, RunRecord

_TICK_SECONDS = (1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21_600, 86_400, 604_800)
_MOST_TICKS = 8
_MOST_LINKS = 40
_ROW, _SPINE = 30, 150


def timeline(record: RunRecord, lanes: dict[str, LaneRecord], now: float) -> Record:
    """Places are in percent of the run's time."""
    ends = [attempt.ended or attempt.started for lane in lanes.values() for attempt in lane.attempts]
    end = now if record.status == RUNNING else max([record.ended or record.started, *ends])
    span = max(end - record.started, 0.1)

    def place(moment: float) -> float:
        return round(100 * (moment - record.started) / span, 2)

    bars = {
        name: [
            {
                "x": place(a.started),
                "width": max(place(a.ended or end) - place(a.started), 0.4),
                "attempt": a,
                "seconds": (a.ended or end) - a.started,
            }
            for a in lane.attempts
        ]
        for name, lane in lanes.items()
    }
    step = next((step for step in _TICK_SECONDS if span / step <= _MOST_TICKS), span)
    ticks = [
        {"x": place(record.started + n * step), "seconds": n * step}
        for n in range(1, int(span * 0.96 / step) + 1)
    ]
    return {"bars": bars, "ticks": ticks, "seconds": span}


def associations(graph: Record) -> Record:
    """Memories in a column, those that belong together next to each other, and an arc for each link."""
    links = graph["links"][:_MOST_LINKS]
    clusters: list[list[str]] = []
    for link in links:
        touched = [cluster for cluster in clusters if link["a"] in cluster or link["b"] in cluster]
        joined = list(dict.fromkeys([*(ref for cluster in touched for ref in cluster), link["a"], link["b"]]))
        place = clusters.index(touched[0]) if touched else len(clusters)
        clusters = [cluster for cluster in clusters if cluster not in touched]
        clusters.insert(place, joined)
    heights, y = dict[str, int](), 6
    for cluster in clusters:
        heights |= {ref: y + _ROW * number + _ROW // 2 for number, ref in enumerate(cluster)}
        y += _ROW * len(cluster) + _ROW // 2
    arcs = []
    for link in links:
        top, bottom = sorted((heights[link["a"]], heights[link["b"]]))
        reach = _SPINE - min(24 + (bottom - top) * 0.7, 180)
        arcs.append(
            link
            | {
                "path": f"M{_SPINE},{top} C{reach:.0f},{top} {reach:.0f},{bottom} {_SPINE},{bottom}",
                "width": min(1 + link["strength"], 6),
            }
        )
    nodes = [node | {"y": heights[node["ref"]]} for node in graph["nodes"] if node["ref"] in heights]
    return {
        "nodes": nodes,
        "arcs": arcs,
        "x": _SPINE,
        "height": y,
        "left_out": len(graph["links"]) - len(links),
    }
