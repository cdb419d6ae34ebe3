"""Run the benchmarks, and print a Markdown table."""

import argparse
import os
import platform
import sqlite3
from pathlib import Path

from benchmarks import (
    errors,
    first_day,
    hooks,
    inputs,
    lanes,
    learning,
    main_session,
    quality,
    read_path,
    runners,
    write_path,
    your_data,
)

MODULES = (write_path, read_path, hooks, lanes, runners, main_session, learning, your_data, first_day, inputs)
SPEED = {section.__name__: section for module in MODULES for section in module.SECTIONS}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("sections", nargs="*", help=f"some of: {' '.join(SPEED)}. Default: all")
parser.add_argument("--quality", type=Path, metavar="FOLDER", help="measure recall on a data folder instead")
parser.add_argument("--errors", type=Path, metavar="FOLDER", help="measure fixes on tools' outputs instead")
parser.add_argument(
    "--client", choices=errors.CLIENTS, default="claude", help="whose payloads --errors sends"
)
arguments = parser.parse_args()
if unknown := set(arguments.sections) - SPEED.keys():
    parser.error(f"unknown section: {' '.join(unknown)}")
for name in [name for name in os.environ if name.startswith("LANEMEM_")]:
    del os.environ[name]

versions = f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}"
print(f"{os.cpu_count()} cores, {platform.system()} {platform.machine()}, {versions}\n")
if arguments.quality:
    quality.report(arguments.quality)
elif arguments.errors:
    errors.report(arguments.errors, arguments.client)
else:
    print("| Work | Measured | Ratio | Target |\n|---|---|---|---|")
    for name in arguments.sections or SPEED:
        SPEED[name]()
