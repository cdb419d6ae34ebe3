"""Exporting, importing, forgetting and the local page, in a large home."""

import itertools
import json
import subprocess
from functools import partial
from http.client import HTTPConnection
from urllib.parse import quote, urlsplit

from benchmarks import common, lanes
from benchmarks.common import LANEMEM, command_seconds, environment, medians, row, scratch, timed
from benchmarks.read_path import fill

_LESSONS = 100


def _peaks(folder, count):
    """Megabytes for exporting a home, and for importing that into an empty one."""
    home, file = folder / f"home{count}", folder / f"export{count}.jsonl"
    fill(home, count)
    with open(file, "wb") as output:
        subprocess.run([LANEMEM, "export", "--all"], env=environment(home), stdout=output, check=True)
    return {
        "export": common.seconds_and_megabytes([LANEMEM, "export", "--all"], environment(home))[1],
        "import": common.seconds_and_megabytes(
            [LANEMEM, "import", file], environment(folder / f"new{count}")
        )[1],
    }


def export_and_import():
    with scratch() as folder:
        few, many = _peaks(folder, 10_000), _peaks(folder, 100_000)
    for name in many:
        ratio = f"{many[name] / few[name]:.2f}x a tenth of it"
        row(f"Peak memory of `{name}`, 100,000 memories", f"{many[name]:.0f} MB", ratio, "at most 1.5x")


def forget():
    with scratch() as folder:
        fill(folder / "home", 100_000)
        env, refs = environment(folder / "home"), (f"agent0#m{n:07d}" for n in itertools.count(50_000))

        def erase():
            said = subprocess.check_output([LANEMEM, "forget", next(refs), "--yes", "--json"], env=env)
            assert json.loads(said)["state"] == "erased"

        seconds = medians(
            3, reindex=partial(command_seconds, [LANEMEM, "reindex"], env), forget=partial(timed, erase)
        )
    ratio = f"{seconds['forget'] / seconds['reindex']:.2f}x `reindex`"
    row("`forget` of one in 100,000", f"{seconds['forget']:.1f} s", ratio, "at most 1x")


def _populate(folder, memory, query):
    """Add lessons, messages and a run, and return the path of every page."""
    common.make_lessons(memory, _LESSONS)
    options = lanes.repository(folder)
    lanes.write_plan(folder / "plan.toml", lanes=8, features=5)
    mega = [LANEMEM, "mega", "--plan", folder / "plan.toml", "--command", lanes.WRITE]
    subprocess.run(mega, check=True, **options)
    run = next((folder / "home/runs").glob("*/lanes")).parent.name
    lesson = memory.lessons()[0]
    return [
        "/",
        "/runs",
        f"/runs/{run}",
        f"/runs/{run}/lanes/l1",
        "/inbox",
        "/search",
        f"/search?q={quote(query)}",
        f"/memories/{quote(lesson['evidence'][0]['ref'])}",
        "/lessons",
        f"/lessons/{lesson['name']}",
        "/health",
    ]


def _get(connection, path, token):
    connection.request("GET", f"{path}{'&' if '?' in path else '?'}{token}")
    response = connection.getresponse()
    assert response.status == 200 and response.read()


def pages():
    with scratch() as folder:
        queries = fill(folder / "home", 100_000)
        serve = [LANEMEM, "serve", "--json"]
        with common.open_memory(folder / "home") as memory:
            paths = _populate(folder, memory, queries[0])
            with common.running(serve, env=environment(folder / "home"), stdout=subprocess.PIPE) as server:
                url, asked = urlsplit(json.loads(server.stdout.readline())["url"]), itertools.cycle(queries)
                connection = HTTPConnection(url.netloc)
                gets = {path: partial(timed, _get, connection, path, url.query) for path in paths}
                seconds = medians(30, recall=lambda: timed(memory.recall, next(asked)), **gets)
    recall = seconds.pop("recall")
    slowest = max(seconds, key=seconds.get)
    work = f"The slowest page (`{urlsplit(slowest).path}`), 100,000 memories"
    row(
        work, f"{seconds[slowest] * 1000:.0f} ms", f"{seconds[slowest] / recall:.1f}x a recall", "at most 20x"
    )


SECTIONS = (export_and_import, forget, pages)
