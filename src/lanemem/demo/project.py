"""The scratch project: a ferry company whose spreadsheets were saved with a byte order mark."""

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


def write_project(folder: Path, python: str) -> None:
    """`python` is the interpreter as a shell word, escaped for a TOML string."""
    folder.mkdir()
    for name, content in _FILES.items():
        content = content.replace('check = "python ', f'check = "{python} ')
        (folder / name).write_text(content, encoding="utf-8")
