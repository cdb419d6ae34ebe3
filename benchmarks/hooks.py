"""Hooks as whole processes, beside Python's own start."""

import itertools
import json
import subprocess
import sys
import time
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


def _learned(number, sentence):
    error = f"TideError: 'berth_{number}' {sentence[:60]}"
    solved = {"key_lines": [error], "passed": ["pytest"], "changed": ["tide.py"], "diff": ["- ebb", "+ flow"]}
    text = f"{error} :: Changed tide.py."
    return {"kind": "error-solution", "tags": ["learned-fix"], "text": text, "solved_error": solved}


def learned_fixes():
    """In a repository. Each round is a session that fails, edits, fails in a long output, and passes."""
    with scratch() as folder:
        home, numbers = folder / "home", itertools.count()
        subprocess.run(["git", "init", "--quiet", folder / "project"], check=True)
        path = folder / "project/tide.py"
        path.write_text("level = 1\n" * 200 + "mode = 'flow'\n")
        queries = itertools.cycle(fill(home, 10_000))
        fixes = list(itertools.starmap(_learned, enumerate(common.sentences(5000, seed=5))))
        written = [
            {"kind": "error-solution", "text": f"TideError: {error[:80]} :: mend it"}
            for error in common.sentences(200, seed=6)
        ]
        common.write_lines(home / "queue.jsonl", fixes + written)
        common.drain_and_embed(home)
        noise = "".join(f"tests/test_errors.py::test_error_{n} PASSED   [ 50%]\n" for n in range(10_000))
        session = None

        def hook(event, expected, **fields):
            payload = {"hook_event_name": event, "session_id": session, "cwd": str(path.parent), **fields}
            given = json.dumps(payload).encode()
            start = time.perf_counter()
            done = subprocess.run([LANEMEM, "hook"], input=given, env=environment(home), capture_output=True)
            seconds = time.perf_counter() - start
            assert expected in done.stdout and not done.stderr, done
            return seconds

        def prompt():
            nonlocal session
            session = f"session{next(numbers)}"
            hook("SessionStart", b"")
            return hook("UserPromptSubmit", b"", prompt=next(queries))

        def failure(command, around):
            [error] = fixes[next(numbers)]["solved_error"]["key_lines"]
            call = {"tool_name": "Bash", "tool_input": {"command": command}}
            return hook("PostToolUseFailure", b"tide.py", error=f"{around}{error}\n{around}", **call)

        edit = {"file_path": str(path), "old_string": "'slack'", "new_string": "'tidal'"}
        passing = {"tool_input": {"command": "pytest"}, "tool_response": {"stdout": "1 passed in 0.1s"}}
        seconds = medians(
            40,
            python=partial(common.command_seconds, [sys.executable, "-c", "pass"]),
            prompt=prompt,
            failure=partial(failure, "pytest", ""),
            long=partial(failure, "make", noise),
            edit=partial(hook, "PostToolUse", b"", tool_name="Edit", tool_input=edit),
            passing=partial(hook, "PostToolUse", b"", tool_name="Bash", **passing),
        )
    for name, work, target in (
        ("prompt", "Prompt hook, 5,000 learned fixes", 6),
        ("failure", "Failure hook that finds one of them", 6),
        ("long", "The same in the middle of a megabyte of output", 6),
        ("edit", "Edit hook while a failure is open", 4),
        ("passing", "Hook of the pass that learns a fix", 6),
    ):
        ratio = f"{seconds[name] / seconds['python']:.2f}x `python -c pass`"
        row(work, f"{seconds[name] * 1000:.1f} ms", ratio, f"at most {target}x")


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


SECTIONS = (hooks, hooks_in_a_crowded_home, learned_fixes, hook_in_an_outage)
