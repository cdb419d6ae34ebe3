"""Runs of many lanes whose agents and checks sleep, beside the least time that such a run can take."""

import json
import os
import subprocess
from datetime import datetime

from benchmarks.common import LANEMEM, environment, row, scratch, seconds_and_megabytes, timed
from lanemem import Project

LANES, SECONDS = 32, 5
CHECK = "test -f README"
WRITE = 'cat > /dev/null; echo done > "$LANEMEM_FEATURE"'
CLAIM = """sed -i.bak s/false/true/ "$LANEMEM_FEATURES" """


def repository(folder):
    env = environment(folder / "home") | {"XDG_STATE_HOME": str(folder), "GIT_CONFIG_GLOBAL": os.devnull}
    setup = """git init -qb main repository && cd repository && git config user.name b &&
        git config user.email b@b && echo start > README && git add -A && git commit -qm start"""
    subprocess.run(setup, shell=True, cwd=folder, env=env, check=True)
    return {
        "cwd": folder / "repository",
        "env": env,
        "stdout": subprocess.DEVNULL,
        "stderr": subprocess.DEVNULL,
    }


def write_plan(path, lanes, features):
    plan = f"check = '{CHECK}'\n"
    for lane in (f"l{number + 1}" for number in range(lanes)):
        items = (f"{{description = 'Do {n + 1}', check = 'test -f {lane}-{n + 1}'}}" for n in range(features))
        plan += f"[[lane]]\nname = '{lane}'\nfeatures = [{', '.join(items)}]\n"
    path.write_text(plan)


def _mega(lanes, agent, check, at_once=None, **settings):
    """Lanes named l1, l2 and so on. Return the run's time, its lanes and its events."""
    with scratch() as folder:
        options = repository(folder)
        options["env"] |= settings | {"OUT": str(folder)}
        plan = "".join(f"[[lane]]\nname = 'l{n + 1}'\ngoal = 'Do {n + 1}'\n" for n in range(lanes))
        (folder / "plan.toml").write_text(plan)
        command = [LANEMEM, "mega", "--plan", folder / "plan.toml", "--command", f"{agent}; {CLAIM}"]
        command += ["--check", check, "--max-parallel", str(at_once or lanes)]
        seconds = timed(subprocess.run, command, **options)
        report = subprocess.check_output(
            [LANEMEM, "report", "--json"], env=options["env"], cwd=options["cwd"]
        )
        with Project(options["cwd"], home=folder / "home") as project:
            return seconds, json.loads(report)["lanes"], list(project.run().events())


def _merged(lanes):
    return sum(lane["status"] == "merged" for lane in lanes)


def _when(events, kind, lane):
    [first, *_] = [event for event in events if (event["type"], event.get("lane")) == (kind, lane)]
    return datetime.fromisoformat(first["at"]).timestamp()


def lanes():
    seconds, ended, _ = _mega(LANES, f"sleep {SECONDS}; {WRITE}", f"sleep {SECONDS}")
    assert _merged(ended) == LANES
    work = f"{LANES} lanes at once, {SECONDS} s agent and {SECONDS} s check"
    row(work, f"{seconds:.1f} s", f"{seconds / (3 * SECONDS):.2f}x the limit", "at most 2x")


def clashing_lanes():
    for number in (8, LANES):
        check = f"sleep {SECONDS}; ! test -f l3-1 -a -f l{number - 2}-1"
        _, ended, events = _mega(number, WRITE, check, LANEMEM_LANES_MERGE_ATTEMPTS="1")
        checks = sum(event["type"] == "batch_started" for event in events)
        measured = f"{_merged(ended)} merge, in {checks} merge checks"
        row(f"Two of {number} lanes fail together", measured, "", f"{number - 1}, and log n checks")


def bystander():
    """The second lane conflicts with the first, and mends slowly. The third gets ready meanwhile."""
    agent = f"""case $LANEMEM_LANE-$LANEMEM_TASK in
        l1-*) echo 1 > shared;;
        l2-feature) sleep 2; echo 2 > shared;;
        l2-merge) touch "$OUT/mending"; sleep {2 * SECONDS}; echo 12 > shared;;
        l3-*) until [ -e "$OUT/mending" ]; do sleep 0.05; done; {WRITE};; esac"""
    _, ended, events = _mega(3, agent, CHECK)
    assert _merged(ended) == 3
    wait = _when(events, "lane_merged", "l3") - _when(events, "lane_queued", "l3")
    work = f"A lane's merge while another mends for {2 * SECONDS} s"
    row(work, f"under {wait + 1:.0f} s", "", "no wait")  # Events are timed to the second.


def appending_lanes():
    _, ended, events = _mega(6, "echo $LANEMEM_LANE >> log", CHECK, at_once=1)
    assert _merged(ended) == 6
    conflicts = sum(event["type"] == "attempt_started" and event["task"] == "merge" for event in events)
    row("Conflicts among 6 lanes that append to one file, one after another", conflicts, "", "0")


def supervisor_memory():
    for work, agent, number, features in (
        (f"{LANES} lanes of 5 features", WRITE, LANES, 5),
        ("a lane that prints a gigabyte", f"yes | head -c 1000000000; {WRITE}", 1, 1),
    ):
        with scratch() as folder:
            options = repository(folder)
            write_plan(folder / "plan.toml", number, features)
            command = [LANEMEM, "mega", "--plan", folder / "plan.toml", "--command", agent]
            seconds, peak = seconds_and_megabytes(command, options["env"], options["cwd"])
        row(
            f"The supervisor's peak memory, with {work}",
            f"{peak:.0f} MB in {seconds:.1f} s",
            "",
            "under 200 MB",
        )


SECTIONS = (lanes, clashing_lanes, bystander, appending_lanes, supervisor_memory)
