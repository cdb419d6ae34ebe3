"""The scratch project: a ferry company whose spreadsheets were saved with a byte order mark."""

import json
import shlex
import sys
from pathlib import Path

_PLAN = """\
check = "python -m compileall -q ."

[[lane]]
name = "fares"
goal = "Look up fares in fares.csv"
features = [{ description = "fare(route) gives the price", check = "python check_fares.py" }]

[[lane]]
name = "tickets"
goal = "Print tickets"
features = [{ description = "label(name) fits on a ticket", check = "python check_tickets.py" }]

[[lane]]
name = "timetable"
goal = "Look up departures in sailings.csv"
after = ["fares"]
features = [{ description = "departure(route) gives the time", check = "python check_timetable.py" }]
"""

_FILES = {
    ".gitignore": "__pycache__/\n",
    "plan.toml": _PLAN,
    "fares.csv": "\ufeffroute,price\nisland,12\nharbour,4\n",
    "sailings.csv": "\ufeffroute,time\nisland,07:40\nharbour,08:15\n",
    "check_fares.py": 'from fares import fare\n\nassert fare("island") == "12"\n',
    "check_tickets.py": 'from tickets import label\n\nassert label("Featherstonehaugh") == "FEATHERSTONE"\n',
    "check_timetable.py": 'from timetable import departure\n\nassert departure("harbour") == "08:15"\n',
}


def write_project(folder: Path) -> None:
    """Its checks name this interpreter, since there may be no `python` on the PATH."""
    shell_word = shlex.quote(sys.executable)
    python = json.dumps(shell_word, ensure_ascii=False)[1:-1]  # TOML escapes a string as JSON does.
    folder.mkdir()
    for name, content in _FILES.items():
        content = content.replace('check = "python ', f'check = "{python} ')
        (folder / name).write_text(content, encoding="utf-8")
