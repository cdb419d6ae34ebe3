"""Runs in words, for a person."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from lanemem import times
from lanemem.api.run import LaneSummary, Report, RunSummary, Spending, progress, remarks, shown_status
from lanemem.memory.format import wording
from lanemem.text import count, dollars, headline, indented, one_line
from lanemem.views import accounts

if TYPE_CHECKING:
    from lanemem.orchestrator.spending import Credit

_MOST_FILES = 12
_NOTHING = ["  Nothing."]
_RESULTS = {"shown": "", "helped": ", and the error went away", "failed": ", but the error stayed"}


def run_summary(run: RunSummary) -> str:
    if run["status"] == "dry-run":
        return _dry_run(run)
    lines = [f"Run {run['run']} {run['status']}."]
    if run["waiting"]:
        lines = [f"Run {run['run']} is waiting for an answer."]
    if run["reason"]:
        lines = [f"Run {run['run']} {run['status']}: {run['reason']}"]
    for lane, row in _lane_rows(run):
        lines.append(row)
        lines += map(indented, lane["notes"])
    if any(lane["passing"] for lane in run["lanes"]):
        lines.append(f"Review the merged work with: git log -p {run['base'][:12]}..{run['branch']}")
    lines.append(f"For the whole story: lanemem report {run['run']}")
    return "\n".join(lines)


def _dry_run(run: RunSummary) -> str:
    lines = [f"Would start from {run['base'][:12]}, with up to {count(run['max_parallel'], 'lane')} at once:"]
    for lane, row in _lane_rows(run):
        row += f", by {lane['client'] or 'a command'}"
        if lane["after"]:
            row += f", after {', '.join(lane['after'])}"
        lines.append(row)
        lines += map(indented, lane["notes"])
    return "\n".join(lines)


def run_list(runs: Sequence[RunSummary]) -> str:
    rows = []
    for run in runs:
        age = times.age(times.parse(run["started"]))
        names = one_line(", ".join(lane["name"] for lane in run["lanes"]), 60)
        status = shown_status(run)
        rows.append(f"{run['run']}  {status:11}  {age:11}  {_passing(run)} pass  cost {_cost(run)}  {names}")
        if run["no_memory"]:
            rows[-1] += "  (no memory)"
    return "\n".join(rows) or "No runs yet. `lanemem mega` starts one."


def report(run: Report) -> str:
    sections = {
        "Needs you": _needs(run) or _NOTHING,
        f"Merged into {run['branch']}": _merged(run) or _NOTHING,
        "Lanes": _lanes(run),
        "Corrected or noticed": _noticed(run),
        "Cost": [f"  {_cost_and_tokens(run)}"],
        "Memory": _memory(run),
        "Learned": _learned(run),
        "Errors met again": _met_again(run),
        "Lessons": _lessons(run),
        "Next": _next_commands(run),
    }
    parts = [f"Run {run['run']}: {shown_status(run)}, {_passing(run)} features pass."]
    for heading, lines in sections.items():
        if lines:
            parts.append("\n".join([heading, *lines]))
    return "\n\n".join(parts)


def _needs(run: Report) -> list[str]:
    lines = []
    for need in run["needs_you"]:
        lines.append(f"  {need['lane'] or 'The run'}: {need['kind']}")
        lines.append(indented("\n".join(need["lines"])))
    return lines


def _merged(run: Report) -> list[str]:
    unchanged = {lane["name"] for lane in run["lanes"] if lane["no_changes"]}
    lines = []
    for feature in run["merged"]:
        evidence, proof = feature["evidence"], "unverified"
        if evidence and evidence["checks"]:
            proof = f"checked at {evidence['commit'][:9]}"
        if feature["lane"] in unchanged:
            proof += ", no changes"
        lines.append(f"  {feature['lane']}: {headline(feature['description'], 100)} ({proof})")
        if feature["summary"]:
            lines.append(f"    {one_line(feature['summary'], 600)}")
    for lane in run["merged_but_sent_back"]:
        lines.append(f"  {lane}: what was sent back is still on this branch, until it is redone or dropped.")
    return lines


def _lanes(run: Report) -> list[str]:
    """What a lane's agents said of merged work, and why it is blocked, stand in the sections before."""
    told = [line for need in run["needs_you"] for line in need["lines"]]
    has_merged = {feature["lane"] for feature in run["merged"]}
    lines = []
    for lane, row in _lane_rows(run):
        lines.append(f"{row}, cost {_cost(lane)}")
        if lane["summary"] and lane["name"] not in has_merged:
            lines.append(indented(one_line(lane["summary"], 600)))
        if lane["files"]:
            lines.append(indented(f"Changed: {_files(lane)}"))
        if lane["failure"] and lane["failure"] not in told:
            lines.append(indented(lane["failure"]))
    return lines


def _files(lane: LaneSummary) -> str:
    named = ", ".join(lane["files"][:_MOST_FILES])
    if lane["file_count"] > _MOST_FILES:
        return f"{named} and {lane['file_count'] - _MOST_FILES:,} more"
    return named


def _noticed(run: Report) -> list[str]:
    lines = []
    for note in run["notes"]:
        lines.append(f"  {note['lane']}: {note['text']}")
    for warning in run["warnings"]:
        lines.append(f"  {warning}")
    return lines


def _memory(run: Report) -> list[str]:
    if run["no_memory"]:
        return ["  Nothing was recalled or injected: the run was started with --no-memory."]
    return accounts.lines(run["accounts"])


def _learned(run: Report) -> list[str]:
    return [f"  {wording.heading(hit)}: {one_line(hit['text'], 200)}" for hit in run["learned"]]


def _met_again(run: Report) -> list[str]:
    lines = []
    for met in run["met_again"]:
        source = f"lane {met['from_lane']}" if met["from_lane"] else met["from_agent"]
        if met["from_run"] not in (None, run["run"]):
            source += f" of the run {met['from_run']}"
        lines.append(f"  {met['lane']}: {met['error']}")
        lines.append(f"    It got the fix {met['fix']} from {source}{_RESULTS[met['result']]}.")
    return lines


def _lessons(run: Report) -> list[str]:
    lines = []
    for lesson in run["lessons"]:
        lines.append(f"  {lesson['name']} | {lesson['level']}x: {one_line(lesson['text'], 200)}")
    return lines


def _next_commands(run: Report) -> list[str]:
    return [f"  {name:7} {command}" for name, command in run["commands"].items()]


def credit(spent: Credit) -> str:
    lines = []
    for month in spent["months"]:
        line = f"{month['month']:28} {_cost_and_tokens(month)}"
        if spent["cap"] and month["month"] == spent["month"]:
            line += f", of a cap of {dollars(spent['cap'])}"
            if spent["share_of_cap"] is not None:
                line += f" ({spent['share_of_cap']:.0%})"
        lines.append(line)
        for run in month["runs"]:
            lines.append(f"  {run['run']:26} {_cost_and_tokens(run)}")
            for lane in run["lanes"]:
                lines.append(f"    {lane['name']:24} {_cost_and_tokens(lane)}")
    return "\n".join(lines)


def _cost(spent: Spending) -> str:
    unknown = spent["unknown_cost_attempts"]
    if unknown and spent["cost"] is not None:
        return f"{dollars(spent['cost'])} + unknown for {count(unknown, 'attempt')}"
    return dollars(spent["cost"])


def _cost_and_tokens(spent: Spending) -> str:
    if spent["tokens"]:
        return f"{_cost(spent)}, {spent['tokens']:,} tokens"
    return _cost(spent)


def _passing(run: RunSummary) -> str:
    passing, total = progress(run)
    return f"{passing}/{total}"


def _lane_rows(run: RunSummary) -> Iterator[tuple[LaneSummary, str]]:
    name_width = max(len(lane["name"]) for lane in run["lanes"])
    status_width = max(len(shown_status(lane)) for lane in run["lanes"])
    for lane in run["lanes"]:
        row = f"  {lane['name']:{name_width}}  {shown_status(lane):{status_width}}"
        row += f"  {lane['passing']}/{lane['total']} pass{remarks(lane)}"
        if lane["runners"]:
            row += f", on {' and '.join(lane['runners'])}"
        yield lane, row
