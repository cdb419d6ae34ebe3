"""How the inbox file and a workspace's import grow with their size."""

import json
import subprocess
from datetime import date, datetime, timedelta
from functools import partial

from benchmarks import common
from benchmarks.common import LANEMEM, environment, scratch, timed

_ENTRIES_A_DAY = 8


def _lanemem(folder, *arguments):
    command = [LANEMEM, *arguments, "--json"]
    env = environment(folder / "home")
    return json.loads(subprocess.check_output(command, cwd=folder, env=env, stderr=subprocess.DEVNULL))


def _process_inbox(count):
    start = datetime(2026, 1, 1)
    entries = (
        f"## [{start + timedelta(minutes=n):%Y-%m-%d %H:%M}] job{n % 20} -- Result {n}\n{text}\n\n"
        for n, text in enumerate(common.sentences(count))
    )
    with scratch() as folder:
        _lanemem(folder, "init", "--workspace")
        with open(folder / "memory/cron-inbox.md", "a") as file:
            file.writelines(entries)

        def process():
            assert _lanemem(folder, "inbox", "process")["processed"] == count

        return timed(process)


def _import_logs(days):
    texts = common.sentences(days * _ENTRIES_A_DAY)
    with scratch() as folder:
        (folder / "memory").mkdir()
        for day in (date(2023, 1, 1) + timedelta(n) for n in range(days)):
            entries = (f"## {9 + n:02d}:00 -- Task {n}\n{next(texts)}\n\n" for n in range(_ENTRIES_A_DAY))
            (folder / f"memory/{day}.md").write_text(f"# {day}\n\n{''.join(entries)}")

        def take_in():
            assert _lanemem(folder, "import", ".")["imported"]["memories"] == days * _ENTRIES_A_DAY

        return timed(take_in)


def inbox():
    seconds = common.medians(3, few=partial(_process_inbox, 1000), many=partial(_process_inbox, 10_000))
    common.growth("`inbox process`, 10,000 entries in the file", seconds["many"], seconds["few"])


def workspace():
    seconds = common.medians(3, few=partial(_import_logs, 110), many=partial(_import_logs, 1100))
    common.growth("`import`, three years of daily logs", seconds["many"], seconds["few"])


SECTIONS = (inbox, workspace)
