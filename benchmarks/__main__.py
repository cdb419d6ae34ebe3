"""Run the benchmarks, and print a Markdown table."""

import argparse
import os
import platform
import sqlite3

from benchmarks import write_path

SECTIONS = {section.__name__: section for section in write_path.SECTIONS}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("sections", nargs="*", help=f"some of: {' '.join(SECTIONS)}. Default: all")
arguments = parser.parse_args()
if unknown := set(arguments.sections) - SECTIONS.keys():
    parser.error(f"unknown section: {' '.join(unknown)}")

versions = f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}"
print(f"{os.cpu_count()} cores, {platform.system()} {platform.machine()}, {versions}\n")
print("| Work | Measured | Ratio | Target |\n|---|---|---|---|")
for name in arguments.sections or SECTIONS:
    SECTIONS[name]()
