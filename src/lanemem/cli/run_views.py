"""Runs in words, for a person."""

from typing import Any

from lanemem import times
from lanemem.cli import output
from lanemem.memory.format import wording
from lanemem.text import count, dollars, one_line

State = dict[str, Any]


def cost(spending: State) -> str:
    unknown = spending["unknown_cost_attempts"]
    more = f" + unknown for {count(unknown, 'attempt')}" if unknown and spending["cost"] is not None else ""
    return dollars(spending["cost"]) + more


def run_summary(run: State) -> str:
    is_dry = run["status"] == "dry-run"
    if is_dry:
        lines = [
            f"Would start from {run['base'][:12]}, with {count(run['max_parallel'], 'lane')} at most at once:"
        ]
    else:
        lines = [f"Run {run['run']} {run['status']}" + (f": {run['reason']}" if run["reason"] else ".")]
    for lane, row in zip(run["lanes"], _lane_rows(run["lanes"]), strict=True):
        after = f", after {', '.join(lane['after'])}" if lane["after"] else ""
        lines.append(row + (f", by {lane['client'] or 'a command'}{after}" if is_dry else ""))
        lines += [output.indented(note) for note in lane["notes"]]
    if not is_dry and any(lane["passing"] for lane in run["lanes"]):
        lines.append(f"Review the merged work with: git log -p {run['base'][:12]}..{run['branch']}")
    if not is_dry:
        lines.append(f"For the whole story: lanemem report {run['run']}")
    return "\n".join(lines)


def run_list(runs: list[State]) -> str:
    rows = (
        f"{run['run']}  {run['status']:11}  {times.age(times.parse(run['started'])):11}  "
        f"{_passing(run)} pass  cost {cost(run)}  "
        f"{one_line(', '.join(lane['name'] for lane in run['lanes']), 60)}"
        for run in runs
    )
    return "\n".join(rows) or "No runs yet. `lanemem mega` starts one."


def report(run: State) -> str:
    needs = [
        f"  {need['lane'] or 'The run'}: {need['kind']}\n" + output.indented("\n".join(need["lines"]))
        for need in run["needs_you"]
    ]
    unchanged = {lane["name"] for lane in run["lanes"] if lane["no_changes"]}
    merged = [
        f"  {item['lane']}: {one_line(item['description'], 100)} "
        f"({'checked at ' + item['evidence']['commit'][:9] if item['evidence']['checks'] else 'unverified'})"
        for item in run["merged"]
        if item["lane"] not in unchanged
    ]
    tokens = f", {run['tokens']:,} tokens" if run["tokens"] else ""
    sections = {
        "Needs you": needs or ["  Nothing."],
        f"Merged into {run['branch']}": merged or ["  Nothing."],
        "Lanes": [
            f"{row}, cost {cost(lane)}"
            for lane, row in zip(run["lanes"], _lane_rows(run["lanes"]), strict=True)
        ],
        "Corrected or noticed": [f"  {note['lane']}: {note['text']}" for note in run["notes"]]
        + [f"  {warning}" for warning in run["warnings"]],
        "Cost": [f"  {cost(run)}{tokens}"],
        "Learned": [f"  {wording.heading(hit)}: {one_line(hit['text'], 200)}" for hit in run["learned"]],
        "Lessons": [
            f"  {one['name']} | {one['level']}x: {one_line(one['text'], 200)}" for one in run["lessons"]
        ],
        "Next": [f"  {name:7} {command}" for name, command in run["commands"].items()],
    }
    title = f"Run {run['run']}: {run['status']}, {_passing(run)} features pass."
    return "\n\n".join([title, *("\n".join([name, *lines]) for name, lines in sections.items() if lines)])


def credit(spending: State) -> str:
    lines = []
    for month in spending["months"]:
        is_capped = spending["cap"] and month["month"] == spending["month"]
        share = f" ({spending['share_of_cap']:.0%})" if spending["share_of_cap"] is not None else ""
        lines.append(
            _spent(month["month"], month)
            + (f", of a cap of {dollars(spending['cap'])}{share}" if is_capped else "")
        )
        for run in month["runs"]:
            lines += [
                _spent(f"  {run['run']}", run),
                *(_spent(f"    {lane['name']}", lane) for lane in run["lanes"]),
            ]
    return "\n".join(lines)


def _spent(name: str, spending: State) -> str:
    return f"{name:28} {cost(spending)}" + (f", {spending['tokens']:,} tokens" if spending["tokens"] else "")


def _passing(run: State) -> str:
    return f"{sum(lane['passing'] for lane in run['lanes'])}/{sum(lane['total'] for lane in run['lanes'])}"


def _lane_rows(lanes: list[State]) -> list[str]:
    width, status_width = (max(len(lane[key]) for lane in lanes) for key in ("name", "status"))
    return [
        f"  {lane['name']:{width}}  {lane['status']:{status_width}}  {lane['passing']}/{lane['total']} pass"
        + (f", {lane['unverified']} unverified" if lane["unverified"] else "")
        + (f", {lane['left_out']} left out" if lane["left_out"] else "")
        + (", no changes" if lane["no_changes"] else "")
        for lane in lanes
    ]
