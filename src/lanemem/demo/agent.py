"""A scripted stand-in for a coding agent. No model is involved, but its edits and checks are real.

Only the fares lane is scripted to work out the error that two lanes meet. Any other lane can get
past it only by recalling a fix.
"""

import json
import os
import re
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


def _lanemem(*arguments: str) -> str:
    return subprocess.run(
        ["lanemem", *arguments], check=True, stdout=subprocess.PIPE, encoding="utf-8"
    ).stdout


def _error_of_check(lane: str) -> str | None:
    result = subprocess.run([sys.executable, "-B", f"check_{lane}.py"], capture_output=True, text=True)
    if result.returncode == 0:
        return None
    return result.stderr.strip().splitlines()[-1]


def _apply(fix: str, module: Path) -> None:
    if edit := re.search(r"replace `(.+?)` with `(.+?)`", fix):
        module.write_text(module.read_text().replace(edit[1], edit[2]))


def _work_it_out(lane: str, error: str, module: Path) -> None:
    fix = 'the CSV files begin with a byte order mark, so replace `"utf-8"` with `"utf-8-sig"`'
    _apply(fix, module)
    if _error_of_check(lane) is None:
        ref = _lanemem("add", "error-solution", f"{error} :: {fix}").strip()
        print(f"worked out a fix, and recorded it as {ref}")


def _try_recalled_fixes(lane: str, error: str, module: Path) -> bool:
    for hit in json.loads(_lanemem("recall", error, "--json"))["hits"]:
        _apply(hit["fix"] or "", module)
        if _error_of_check(lane) is None:
            print(f"recalled {hit['ref']} from the lane {hit['lane']}; its fix works here too")
            _lanemem("verify", hit["ref"])
            return True
    print("recalled no fix")
    return False


def main() -> None:
    lane = os.environ["LANEMEM_LANE"]
    module = Path(f"{lane}.py")
    module.write_text(_FIRST_DRAFTS[lane])
    print(f"wrote {module}")
    if error := _error_of_check(lane):
        print(f"its check fails with {error}")
        if not _try_recalled_fixes(lane, error, module) and lane == "fares":
            _work_it_out(lane, error, module)
    elif lane == "tickets":
        _lanemem("add", "decision", "A ticket has room for 12 letters, so names are cut to that")


if __name__ == "__main__":
    main()
