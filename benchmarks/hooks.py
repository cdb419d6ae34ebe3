"""Hooks as whole processes, beside Python's own start."""

import itertools
import json
import subprocess
import sys
from functools import partial

from benchmarks import common
from benchmarks.common import LANEMEM, environment, medians, row, scratch, timed
from benchmarks.read_path import fill


def hooks():
    with scratch() as folder:
        home, numbers = folder / "home", itertools.count()
        queries = itertools.cycle(fill(home, 10_000))
        errors = list(common.sentences(200, seed=5))
        fixes = (
            {"kind": "error-solution", "text": f"TideError: {error[:80]} :: mend it"} for error in errors
        )
        common.write_lines(home / "queue.jsonl", fixes)
        common.drain_and_embed(home)

        def hook(event, session, delivers, **fields):
            payload = json.dumps({"hook_event_name": event, "session_id": session, **fields}).encode()
            done = subprocess.run(
                [LANEMEM, "hook"], input=payload, env=environment(home), capture_output=True
            )
            assert delivers in (None, bool(done.stdout)) and not done.stderr, done

        def edit():
            hook(
                "PostToolUse",
                "edits",
                False,
                tool_name="Edit",
                tool_input={"file_path": f"f{next(numbers)}.py"},
            )

        def failure():
            error = f"TideError: {errors[next(numbers) % len(errors)][:80]}"
            hook("PostToolUseFailure", "failures", True, tool_name="Bash", error=error)

        for session in ("edits", "prompts", "failures"):
            hook("SessionStart", session, False)
        seconds = medians(
            60,
            python=partial(common.command_seconds, [sys.executable, "-c", "pass"]),
            edit=partial(timed, edit),
            prompt=lambda: timed(hook, "UserPromptSubmit", "prompts", None, prompt=next(queries)),
            failure=partial(timed, failure),
        )
    for name, work, target in (
        ("edit", "Edit hook, captured, with nothing to deliver", 4),
        ("prompt", "Prompt hook that recalls, 10,000 memories", 6),
        ("failure", "Failure hook that finds a fix", 6),
    ):
        ratio = f"{seconds[name] / seconds['python']:.2f}x `python -c pass`"
        row(work, f"{seconds[name] * 1000:.1f} ms", ratio, f"at most {target}x")


def hooks_in_a_crowded_home():
    """Neither an inbox that nobody reads nor a long list of lessons may slow a hook down."""
    with scratch() as folder:
        home = folder / "home"
        queries = itertools.cycle(fill(home, 10_000))
        messages = ({"op": "message", "title": f"job {n}", "text": "some output"} for n in range(50_000))
        lessons = (
            {"op": "enter", "entries": [{"type": "lesson", "key": f"l{n}", "fields": {"text": text}}]}
            for n, text in enumerate(common.sentences(2000, seed=7))
        )
        common.write_lines(home / "queue.jsonl", itertools.chain(messages, map(_as_mains, lessons)))
        common.drain_and_embed(home)
        sessions = itertools.count()

        def hook(event):
            payload = {"hook_event_name": event, "session_id": str(next(sessions)), "source": "compact"}
            given = json.dumps(payload | {"prompt": next(queries)}).encode()
            done = subprocess.run([LANEMEM, "hook"], input=given, env=environment(home), capture_output=True)
            assert done.stdout and not done.stderr, done

        seconds = medians(
            40,
            python=partial(common.command_seconds, [sys.executable, "-c", "pass"]),
            prompt=partial(timed, hook, "UserPromptSubmit"),
            start=partial(timed, hook, "SessionStart"),
        )
    for name in ("prompt", "start"):
        ratio = f"{seconds[name] / seconds['python']:.2f}x `python -c pass`"
        work = f"The {name} hook, with 50,000 unread messages and 2,000 lessons"
        row(work, f"{seconds[name] * 1000:.1f} ms", ratio, "at most 6x")


def _as_mains(line):
    return line | {"entries": [entry | {"agent": "main", "visibility": "team"} for entry in line["entries"]]}


def hook_in_an_outage():
    payload = json.dumps({"hook_event_name": "UserPromptSubmit", "prompt": "heron"}).encode()
    with scratch() as folder:
        with common.redis_server() as url:
            env = environment(folder / "home", url, "bench")
            for arguments in (["add", "episode", "heron", "--wait"], ["drain"]):
                subprocess.run([LANEMEM, *arguments], env=env, check=True, capture_output=True)
        hook = partial(subprocess.run, [LANEMEM, "hook"], input=payload, env=env, capture_output=True)
        assert b"not available" in hook().stderr
        python = partial(common.command_seconds, [sys.executable, "-c", "pass"])
        seconds = medians(30, python=python, hook=partial(timed, hook))
    ratio = f"{seconds['hook'] / seconds['python']:.1f}x `python -c pass`"
    row("Prompt hook with Redis stopped", f"{seconds['hook'] * 1000:.0f} ms", ratio, "under 300 ms")


SECTIONS = (hooks, hooks_in_a_crowded_home, hook_in_an_outage)
