"""A run's report as a pull request's description. It holds no command, cost or path of this machine."""

from __future__ import annotations

import re

from lanemem.api.run import LaneSummary, Report, shown_status
from lanemem.text import count, one_line, printable

_MOST_FILES = 20
_FAILURE_LINES = 15
# Whatever Markdown, HTML or a git host would read as more than text. Code spans are left as they are.
_MARKUP = re.compile(
    r"(?<!`)(`[^`\n]+`)(?!`)|([\\`*_\[\]<>|~&$]|^[#+=-]|(?<=\d)[.)](?= ))|((?<!\w)[@#][\w/-]+)"
)
_HOME_PATH = re.compile(r"\S*/lanemem/worktrees/[^/\s]+/[^/\s]+/[^/\s]+/?")


def description(run: Report) -> str:
    has_merged = {feature["lane"] for feature in run["merged"]}
    merged = [lane for lane in run["lanes"] if lane["name"] in has_merged]
    unfinished = [lane for lane in run["lanes"] if lane["status"] != "merged"]
    total = sum(lane["total"] for lane in run["lanes"])
    parts = [
        f"{len(run['merged'])} of {count(total, 'feature')}, built in {count(len(run['lanes']), 'lane')}."
    ]
    if merged:
        parts += ["## What changed", *(_merged_lane(run, lane) for lane in merged)]
        parts += ["## How it was checked", _checks(run)]
    if unfinished:
        parts += ["## Not included", *(_unfinished_lane(run, lane) for lane in unfinished)]
    parts.append(f"Branch {_code(run['branch'] or '')}, from {_code(run['base'][:12])}.")
    return "\n\n".join(parts)


def _merged_lane(run: Report, lane: LaneSummary) -> str:
    lines = [f"### {_text(lane['name'])}", ""]
    for feature in run["merged"]:
        if feature["lane"] == lane["name"]:
            lines.append(f"- **{_text(feature['description'], 300)}**")
            if feature["summary"]:
                lines[-1] += "\\"
                lines.append(f"  {_text(feature['summary'], 2000)}")
    if lane["no_changes"]:
        lines += ["", "It changed no file."]
    elif lane["files"]:
        named = ", ".join(map(_code, lane["files"][:_MOST_FILES]))
        if lane["file_count"] > _MOST_FILES:
            named += f" and {lane['file_count'] - _MOST_FILES:,} more"
        lines += ["", f"Files: {named}"]
    return "\n".join(lines)


def _checks(run: Report) -> str:
    commands, unverified = [], []
    for feature in run["merged"]:
        checks = feature["evidence"]["checks"] if feature["evidence"] else []
        commands += [check["command"] for check in checks]
        if not checks:
            unverified.append(_text(feature["feature"]))
    lines = [f"- {_code(command)} passed." for command in dict.fromkeys(commands)]
    if unverified:
        lines.append(f"- No check ran for {', '.join(unverified)}.")
    return "\n".join(lines)


def _unfinished_lane(run: Report, lane: LaneSummary) -> str:
    lines = [f"- **{_text(lane['name'])}** ({shown_status(lane)}): {_text(lane['goal'], 300)}"]
    if lane["name"] in run["merged_but_sent_back"]:
        lines.append("  - It was sent back after its merge, and the branch still has that earlier work.")
    for need in run["needs_you"]:
        if need["lane"] == lane["name"] and need["feature"]:
            lines.append(f"  - {_text(need['lines'][0], 500)}")
    if lane["failure"]:
        end = _HOME_PATH.sub("", printable(lane["failure"])).splitlines()[-_FAILURE_LINES:]
        fence = _fence("\n".join(end), 3)
        lines += ["", *(f"  {line}" for line in (fence, *end, fence))]
    return "\n".join(lines)


def _text(text: str, width: int = 200) -> str:
    return _MARKUP.sub(_escaped, printable(one_line(text, width)))


def _escaped(found: re.Match[str]) -> str:
    span, character, mention = found.groups()
    if mention:  # It would notify someone, or close an issue.
        return f"`{mention}`"
    return span or f"\\{character}"


def _code(text: str) -> str:
    text = printable(one_line(text, 500))
    fence = _fence(text, 1)
    return f"{fence} {text} {fence}" if len(fence) > 1 else f"`{text}`"


def _fence(text: str, least: int) -> str:
    longest = max(map(len, re.findall("`+", text)), default=0)
    return "`" * max(longest + 1, least)
