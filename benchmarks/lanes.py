"""A run of many lanes, beside a shell script that does the work with no supervisor."""

import os
import subprocess
import time
from functools import partial

from benchmarks.common import LANEMEM, environment, medians, row, scratch, seconds_and_megabytes

LANES, FEATURES, AT_ONCE = 32, 5, 4
AGENT = 'cat > /dev/null; echo done > "$LANEMEM_FEATURE"'
CHECK = "test -f README"

# A worktree for each lane; for each feature the agent, a commit and both checks; the checks again; and
# a merge with the plan's check, one lane at a time. It keeps no record and builds no prompt.
# `guard` stands for the git commands with which lanemem makes sure that what passed is what is merged.
# With those, the script also checks the features of all but the last lane on the merged tree, as
# lanemem does.
_BARE_LANE = f"""
guard() {{ [ -z "$GUARDED" ] || git "$@"; }}
flock "$WORK/adding" git worktree add -q -b "$0" "$WORK/$0" main && cd "$WORK/$0" || exit 255
for n in $(seq {FEATURES}); do
    LANEMEM_FEATURE=$0-$n sh -c "$AGENT" < README > "$WORK/$0.log" && git add -A && git commit -qm "$0 $n" &&
        sh -c "test -f $0-$n" && sh -c "$CHECK" && guard status --porcelain || exit 255
done
guard status --porcelain
for n in $(seq {FEATURES}); do sh -c "test -f $0-$n" || exit 255; done
guard status --porcelain && guard ls-files --others --ignored --exclude-standard --directory
cd "$WORK/merged" && exec 9> "$WORK/merging" && flock 9 &&
    guard status --porcelain && git merge -q -m merge "$0" &&
    guard diff --name-only -G '^<<<<<<< ' 'HEAD@{{1}}' &&
    sh -c "$CHECK" && guard update-ref refs/heads/run HEAD
"""
_BARE = f"""git worktree add -q -b merged "$WORK/merged" main &&
    seq -f l%g {LANES} | xargs -P {AT_ONCE} -n 1 sh -c "$LANE" && cd "$WORK/merged" &&
    for lane in ${{GUARDED:+$(seq -f l%g {LANES - 1})}}; do
        for n in $(seq {FEATURES}); do sh -c "test -f $lane-$n" || exit; done
    done"""
_GUARDED = {
    "GUARDED": "1",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_CONFIG_PARAMETERS": "'core.fsync=committed' 'gc.auto=0' 'maintenance.auto=false'",
}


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


def _bare(**settings):
    with scratch() as folder:
        options = repository(folder)
        options["env"] |= {"WORK": str(folder), "LANE": _BARE_LANE, "AGENT": AGENT, "CHECK": CHECK} | settings
        start = time.perf_counter()
        subprocess.run(_BARE, shell=True, check=True, **options)
        return time.perf_counter() - start


def write_plan(path, lanes, features):
    plan = f"check = '{CHECK}'\n"
    for lane in (f"l{number + 1}" for number in range(lanes)):
        items = (f"{{description = 'Do {n + 1}', check = 'test -f {lane}-{n + 1}'}}" for n in range(features))
        plan += f"[[lane]]\nname = '{lane}'\nfeatures = [{', '.join(items)}]\n"
    path.write_text(plan)


def _mega(peaks, agent=AGENT, lanes=LANES, features=FEATURES):
    with scratch() as folder:
        options = repository(folder)
        write_plan(folder / "plan.toml", lanes, features)
        arguments = ("--plan", folder / "plan.toml", "--command", agent, "--max-parallel", str(AT_ONCE))
        seconds, peak = seconds_and_megabytes([LANEMEM, "mega", *arguments], options["env"], options["cwd"])
        peaks.append(peak)
        return seconds


def lanes():
    peaks = []
    seconds = medians(5, least=_bare, same=partial(_bare, **_GUARDED), ours=partial(_mega, peaks))
    row(f"`lanemem mega`, {LANES} lanes of {FEATURES} features", f"{seconds['ours']:.1f} s")
    for name, script in (("same", "the same git commands"), ("least", "only add, commit and merge")):
        ratio = f"`mega` takes {seconds['ours'] / seconds[name]:.2f}x"
        row(f"A shell script with {script}", f"{seconds[name]:.1f} s", ratio, "at most 2x" * (name == "same"))
    row("The supervisor's peak memory", f"{max(peaks):.0f} MB", "", "under 200 MB")
    _mega(peaks, f"yes | head -c 1000000000; {AGENT}", lanes=1, features=1)
    row("The same, with a lane that prints a gigabyte", f"{peaks[-1]:.0f} MB", "", "under 200 MB")


SECTIONS = (lanes,)
