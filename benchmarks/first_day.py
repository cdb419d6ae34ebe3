"""Importing git's history, and reading beside many shared files and a global home."""

import itertools
import json
import random
import shutil
import subprocess
import sys
import time
from functools import partial

from benchmarks import common
from benchmarks.common import LANEMEM, environment, medians, row, scratch, timed
from benchmarks.read_path import fill

_FILES = 2000
# What the import asks git for.
_GIT_LOG = [
    "git",
    "log",
    "--no-merges",
    "-z",
    "--name-only",
    "--no-renames",
    "--format=%H %at %P%n%an <%ae>%n%B",
]


def _repository(folder, commits):
    """Packed as a clone is. A commit changes one to five of 2,000 files, which lie in 100 folders."""
    subprocess.run(["git", "init", "--quiet", "--initial-branch=main", folder], check=True)
    names = [f"src/part{n % 10}/unit{n % 100}/file{n}.py" for n in range(_FILES)]
    chance = random.Random(1)
    with subprocess.Popen(["git", "-C", folder, "fast-import", "--quiet"], stdin=subprocess.PIPE) as git:
        for number, sentence in enumerate(common.sentences(commits)):
            words = sentence.split()
            trailer = "Signed-off-by: Ada <ada@example.org>"
            message = f"{' '.join(words[:8])}\n\n{' '.join(words[8:])}\n\n{trailer}\n".encode()
            at = 1_400_000_000 + number * 600
            head = f"commit refs/heads/main\ncommitter Ada <ada@example.org> {at} +0000"
            git.stdin.write(b"%s\ndata %d\n%s" % (head.encode(), len(message), message))
            for name in chance.sample(names, chance.randint(1, 5)) if number else names:
                git.stdin.write(b"M 644 inline %s\ndata 7\n%06d\n" % (name.encode(), number))
    subprocess.run(["git", "-C", folder, "repack", "-adfq"], check=True)
    return folder


def _quietly(command, folder, **options):
    return timed(subprocess.run, command, cwd=folder, check=True, capture_output=True, **options)


def _import_afresh(folder, *options):
    shutil.rmtree(folder / ".git/lanemem", ignore_errors=True)
    return _quietly([LANEMEM, "import", "--git", *options], folder)


def git_import():
    with scratch() as folder:
        repository = _repository(folder / "project", 6000)
        seconds = medians(
            7,
            git=partial(_quietly, [*_GIT_LOG, "--max-count=5000"], repository),
            ours=partial(_import_afresh, repository),
        )

        def recall_after_commit():
            identity = ["-c", "user.name=Ada", "-c", "user.email=ada@example.org"]
            _quietly(["git", *identity, "commit", "--allow-empty", "-m", f"heron {time.time()}"], repository)
            return _quietly([LANEMEM, "recall", "heron"], repository)

        recall = partial(_quietly, [LANEMEM, "recall", "heron"], repository)
        reads = medians(15, first=recall_after_commit, later=recall)
    ratio = f"{seconds['ours'] / seconds['git']:.1f}x `git log`"
    row("`import --git`, 5,000 commits", f"{seconds['ours']:.2f} s", ratio, "at most 5x")
    ratio = f"{reads['first'] / reads['later']:.1f}x a later one"
    row("The first `recall` after a commit", f"{reads['first'] * 1000:.0f} ms", ratio)


def git_import_growth():
    with scratch() as folder:
        repository = _repository(folder / "project", 100_000)
        seconds = medians(
            3,
            tenth=partial(_import_afresh, repository, "--limit", "10000"),
            all=partial(_import_afresh, repository, "--all"),
        )
    common.growth("`import --git`, 100,000 commits", seconds["all"], seconds["tenth"])


def shared_files():
    """Beside 10,000 memories, as in the other sections on `recall` and hooks."""
    with scratch() as folder:
        project, numbers = folder / "project", itertools.count()
        subprocess.run(["git", "init", "--quiet", project], check=True)
        (project / ".agents/memory").mkdir(parents=True)
        for number, text in enumerate(common.sentences(_FILES, seed=9)):
            front = f"---\nid: main#{number}\nkind: decision\npaths:\n- src/file{number}.py\n---"
            (project / f".agents/memory/note-{number}.md").write_text(f"{front}\n{text}\n")
        queries = itertools.cycle(fill(folder / "home", 10_000))
        fill(folder / "plain", 10_000)

        def run(*arguments, given=b"", home="home", cwd=project, data="none"):
            env = environment(folder / home) | {"XDG_DATA_HOME": str(folder / data)}
            return _quietly([LANEMEM, *arguments], cwd, env=env, input=given)

        def hook(event, **fields):
            return run(
                "hook", given=json.dumps({"hook_event_name": event, "session_id": "s", **fields}).encode()
            )

        first = run("recall", "heron")
        run("add", "workflow", "I like short subjects", "--global", "--wait", data="data")
        seconds = medians(
            60,
            python=partial(common.command_seconds, [sys.executable, "-c", "pass"]),
            plain=lambda: run("recall", next(queries), home="plain", cwd=folder),
            both=lambda: run("recall", next(queries), home="plain", cwd=folder, data="data"),
            recall=lambda: run("recall", next(queries)),
            prompt=lambda: hook("UserPromptSubmit", prompt=next(queries)),
            edit=lambda: hook(
                "PostToolUse", tool_name="Edit", tool_input={"file_path": f"f{next(numbers)}.py"}
            ),
        )
    row("The first `recall` in a clone with 2,000 shared files", f"{first:.1f} s")
    for name, work, target in (
        ("plain", "`lanemem recall` without shared files", 4),
        ("recall", "The same with 2,000, unchanged", 4),
        ("prompt", "Prompt hook, with those", 6),
        ("edit", "Edit hook, with those", 4),
        ("both", "`lanemem recall` with a global home", 4),
    ):
        ratio = f"{seconds[name] / seconds['python']:.2f}x `python -c pass`"
        row(work, f"{seconds[name] * 1000:.1f} ms", ratio, f"at most {target}x")


SECTIONS = (git_import, git_import_growth, shared_files)
