"""A scripted stand-in for a coding agent. No model is involved, but its edits and checks are real.

It tells `lanemem hook` of each command and edit, as a client does. Only the fares lane is scripted to work
out the error that two lanes meet, and it writes nothing down. Any other lane gets past that error only if
the hook answers with a fix.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

_LOOKUP = """\
import csv


def {function}(route):
    with open("{table}", encoding="utf-8") as file:
        return next(row["{column}"] for row in csv.DictReader(file) if row["route"] == route)
"""
_FIRST_DRAFTS = {
    "fares": _LOOKUP.format(function="fare", table="fares.csv", column="price"),
    "timetable": _LOOKUP.format(function="departure", table="sailings.csv", column="time"),
    "tickets": "def label(name):\n    return name.upper()[:12]\n",
}


def _lanemem(*arguments: str, given: str = "") -> str:
    return subprocess.run(
        ["lanemem", *arguments], input=given, check=True, capture_output=True, encoding="utf-8"
    ).stdout


def _hook(event: str, **fields: object) -> str:
    """What the hook would put before the model."""
    payload = {"hook_event_name": event, "session_id": str(os.getpid()), "cwd": os.getcwd(), **fields}
    answer = json.loads(_lanemem("hook", given=json.dumps(payload)) or "{}")
    return str(answer.get("hookSpecificOutput", {}).get("additionalContext", ""))


def _run_check(lane: str) -> str | None:
    """None if it passes, and otherwise what the hook says of the failure."""
    done = subprocess.run([sys.executable, "-B", f"check_{lane}.py"], capture_output=True, text=True)
    call = {"tool_name": "Bash", "tool_input": {"command": f"python check_{lane}.py"}}
    if done.returncode == 0:
        _hook("PostToolUse", **call, tool_response={"stdout": done.stdout})
        print("its check passes")
        return None
    print(f"its check fails with {done.stderr.strip().splitlines()[-1]}")
    return _hook("PostToolUseFailure", **call, error=f"Exit code {done.returncode}\n{done.stderr}")


def _edit(module: Path, old: str, new: str) -> None:
    module.write_text(module.read_text().replace(old, new))
    edit = {"file_path": str(module.absolute()), "old_string": old, "new_string": new}
    _hook("PostToolUse", tool_name="Edit", tool_input=edit)
    print(f"changed {old} to {new} in {module}")


def _follow(told: str, module: Path) -> None:
    """Make the change that the fix's diff shows, word for word."""
    diff = {}
    for line in told.splitlines():
        if line.startswith(("  - ", "  + ")):
            diff[line[2]] = line[4:].replace(")", " ").split()
    for old, new in zip(diff.get("-", []), diff.get("+", []), strict=False):
        if old != new:
            _edit(module, old, new)


def main() -> None:
    lane = os.environ["LANEMEM_LANE"]
    module = Path(f"{lane}.py")
    module.write_text(_FIRST_DRAFTS[lane])
    print(f"wrote {module}")
    told = _run_check(lane)
    if told is None:
        _lanemem("add", "decision", "A ticket has room for 12 letters, so names are cut to that")
        return
    fix = told.partition("## Recorded fixes for this error\n")[2].partition("\n## ")[0].partition("\n</")[0]
    if fix:
        print(f"the hook answers at once:\n{fix}")
        _follow(fix, module)
    elif lane == "fares":
        print("nobody has met that yet, so it works the cause out, and tells no one")
        _edit(module, 'encoding="utf-8"', 'encoding="utf-8-sig"')
    _run_check(lane)


if __name__ == "__main__":
    main()
