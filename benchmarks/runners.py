"""One run on many runners, beside the least time that its work allows."""

import json
import subprocess
import time
from contextlib import ExitStack

from benchmarks.common import LANEMEM, environment, redis_server, row, running, scratch
from benchmarks.lanes import repository, write_plan

LANES, RUNNERS, SECONDS = 64, 8, 20
AGENT = f'sleep {SECONDS}; echo done > "$LANEMEM_FEATURE"'
CHECK = f"sleep {SECONDS}"
# An attempt, its check and one merge check.
LIMIT = 3 * SECONDS


def _start_runner(folder, url):
    """With a clone, a home and worktrees of its own, as on another machine."""
    subprocess.run(["git", "clone", "-q", folder.parent / "remote.git", folder], check=True)
    env = environment(f"{folder}-home", url, "bench") | {"XDG_STATE_HOME": f"{folder}-state"}
    return running([LANEMEM, "runner", "--slots", str(LANES // RUNNERS)], cwd=folder, env=env)


def _json_of(*arguments, cwd, env):
    command = [LANEMEM, *arguments, "--json"]
    return json.loads(subprocess.check_output(command, cwd=cwd, env=env, stderr=subprocess.DEVNULL))


def runners():
    with redis_server() as url, scratch() as folder, ExitStack() as processes:
        options = repository(folder)
        cwd, env = options["cwd"], options["env"] | environment(folder / "home", url, "bench")
        sharing = "git clone -q --bare . ../remote.git && git remote add origin ../remote.git"
        subprocess.run(sharing, shell=True, check=True, **options)
        for number in range(RUNNERS):
            processes.enter_context(_start_runner(folder / f"runner-{number}", url))
        while len(_json_of("status", cwd=cwd, env=env)["runners"]) < RUNNERS:
            time.sleep(1)

        write_plan(folder / "plan.toml", LANES, features=1)
        work = ("--plan", folder / "plan.toml", "--command", AGENT, "--check", CHECK)
        began = time.perf_counter()
        report = _json_of("mega", *work, "--runners", cwd=cwd, env=env)
        seconds = time.perf_counter() - began

    assert [lane["status"] for lane in report["lanes"]] == ["merged"] * LANES
    ratio = f"{seconds / LIMIT:.2f}x the limit of {LIMIT} s"
    row(f"`mega --runners`, {LANES} lanes on {RUNNERS} runners", f"{seconds:.0f} s", ratio, "at most 2.5x")


SECTIONS = (runners,)
