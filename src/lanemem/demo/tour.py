"""The demo's steps. Each is the real command line, run in a scratch repository with a scratch home."""

import json
import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from lanemem import children
from lanemem.demo.project import write_project
from lanemem.errors import LanememError

AGENT = shlex.join(children.python("lanemem.demo.agent"))


class Scratch:
    """A repository of the demo's project, cut off from the user's settings and global memories."""

    def __init__(self, folder: Path) -> None:
        self.repository = folder / "ferry"
        self._env = {
            name: value for name, value in os.environ.items() if not name.startswith(("LANEMEM_", "GIT_"))
        }
        self._env |= {
            "XDG_DATA_HOME": str(folder / "data"),
            "XDG_STATE_HOME": str(folder / "state"),
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_CONFIG_NOSYSTEM": "1",
        }
        write_project(self.repository)
        self.run("git", "init", "--quiet")
        self.run("git", "add", "--all")
        self.run(
            "git", "-c", "user.name=lanemem", "-c", "user.email=lanemem@localhost", "commit", "-qm", "Start"
        )

    def run(self, *command: str) -> str:
        result = subprocess.run(
            command, cwd=self.repository, env=self._env, capture_output=True, encoding="utf-8"
        )
        if result.returncode:
            raise LanememError(f"the demo failed at `{shlex.join(command)}`:\n{result.stderr}{result.stdout}")
        return result.stdout.rstrip("\n")

    def lanemem(self, *arguments: str) -> str:
        return self.run(*children.python("lanemem", *arguments))


def run_demo(keep: bool, say: Callable[[str], None]) -> dict[str, object]:
    """Return what `mega --json` printed, with `processed` and `repository` added."""
    if not shutil.which("git"):
        raise LanememError("git is not installed, and the demo needs it.")
    folder = Path(tempfile.mkdtemp(prefix="lanemem-demo-"))
    try:
        scratch = Scratch(folder)
        report = _run_lanes(scratch, say)
        processed = _be_main(scratch, say)
    finally:
        if not keep:
            shutil.rmtree(folder, ignore_errors=True)
    kept = None
    if keep:
        kept = str(scratch.repository)
        say(f"\nThe repository is kept at {kept}")
    else:
        say("\nDone. --keep leaves the repository to look at.")
    return {**report, "processed": processed, "repository": kept}


def _run_lanes(scratch: Scratch, say: Callable[[str], None]) -> dict[str, object]:
    say("Three lanes work on a scratch repository, while a worker drains their writes.")
    say("The agent is scripted, with no model. Its edits, the checks and the merges are real.")
    say("\n$ lanemem mega --plan plan.toml --command <the scripted agent>")
    report: dict[str, Any] = json.loads(
        scratch.lanemem("mega", "--plan", "plan.toml", "--command", AGENT, "--json")
    )
    lanes = Path(scratch.lanemem("home"), "runs", report["run"], "lanes")
    for lane in report["lanes"]:
        say(f"{lane['name']}: {lane['status']}, {lane['passing']} of {lane['total']} pass")
        for log in sorted((lanes / lane["name"]).glob("attempts/*/agent.log")):
            for line in log.read_text(encoding="utf-8").splitlines():
                say(f"    {line}")
    say(f"The merged work is on {report['branch']}.")
    met_again = scratch.lanemem("report").partition("Errors met again")[2].partition("\n\n")[0]
    say(f"\n$ lanemem report\n...\nErrors met again{met_again}")
    return report


def _be_main(scratch: Scratch, say: Callable[[str], None]) -> int:
    for arguments in (
        ("recall", "KeyError in a CSV file", "--lane", "fares"),
        ("recall", "KeyError in a CSV file", "--lane", "tickets"),
        ("inbox", "list"),
    ):
        say(f"\n$ lanemem {shlex.join(arguments)}\n{scratch.lanemem(*arguments)}")
    processed = int(json.loads(scratch.lanemem("inbox", "process", "--json"))["processed"])
    say(f"\n$ lanemem inbox process\nProcessed {processed} messages.")
    return processed
