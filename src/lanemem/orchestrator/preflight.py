"""Finding out before a run what would make every attempt fail."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Container, Iterator

from lanemem.clients.base import Client
from lanemem.errors import LanememError, UsageError
from lanemem.git import index
from lanemem.git.commands import Git
from lanemem.redaction import redact
from lanemem.runs.model import LaneRecord, RunRecord

# Commands with anything but plain words in front are left for the shell to judge.
_PROGRAM = r"\s*(?:(?!PATH=)\w+=[^\s'\"$`(]*\s+)*([\w./+@-]+)(?:\s+(?![\s(])|\s*$|[;&|])"
_SOURCED = r"\s*\. +([\w.][\w.+@-]*/[\w./+@-]+)\s*(?:&&|;|$)"
# Prints the number of the first argument that has a syntax error, with the shell's complaint.
_PARSE = 'n=0; for c; do n=$((n+1)); e=$(sh -n -c "$c" 2>&1) || { echo "$n $e"; break; }; done'
_LOOK_UP = 'for p; do command -v -- "$p" >/dev/null || echo "$p"; done'


def check_agents(record: RunRecord, clients: dict[str | None, Client], path: str | None) -> None:
    for lane in record.lanes:
        name, client = lane.launch.client, clients[lane.launch.client]
        if not (name or lane.launch.command):
            raise UsageError(
                f"the lane {lane.name} has no agent, and none is chosen for you, since it spends money. Give "
                "--client claude, codex or gemini, --client acp for another agent, or --command with a shell "
                "command that reads a prompt."
            )
        if name and not record.remote:
            client.check(lane.launch, path)
        agent = name or "a --command"
        if record.limits.dollars and not client.knows_cost:
            others = "tokens or time" if client.knows_tokens else "time"
            raise UsageError(
                f"the cost of {agent} is unknown, so a --budget in money cannot hold. Give one in {others}."
            )
        if record.limits.tokens and not client.knows_tokens:
            raise UsageError(
                f"the tokens of {agent} are unknown, so that --budget cannot hold. Give one in time."
            )


async def check_commands(
    record: RunRecord, lanes: dict[str, LaneRecord], git: Git, is_set_up: bool, included: Container[str] = ()
) -> None:
    """`git` is in the user's checkout or, with `is_set_up`, in a worktree after the set-up."""
    commands = dict(_commands(record, lanes))
    if broken := _ask_shell(_PARSE, list(commands), git):
        number, complaint = broken.split(" ", 1)
        command = list(commands)[int(number) - 1]
        raise _cannot_run(commands[command], command, complaint)
    if record.remote:  # Each runner looks for the programs itself.
        return
    if record.setup and not is_set_up:  # It may install what the others need.
        commands = {record.setup: commands[record.setup]}
    programs = {}
    for command in commands:
        if found := re.match(_SOURCED, command) or re.match(_PROGRAM, command):
            programs[command] = found[1]
    # The run brings its own lanemem.
    by_name = [program for program in set(programs.values()) if "/" not in program and program != "lanemem"]
    missing = _ask_shell(_LOOK_UP, by_name, git).split("\n")
    for command, program in programs.items():
        fault = None
        if program in missing or (program.startswith("/") and not shutil.which(program)):
            fault = f"{program} was not found"
        elif _is_relative(program) and os.path.normpath(os.path.join(record.folder, program)) not in included:
            fault = await _fault_of_script(program, command, commands[command], record, git, is_set_up)
        if fault:
            raise _cannot_run(commands[command], command, fault)


def all_checks(record: RunRecord, lanes: dict[str, LaneRecord]) -> list[str]:
    return [command for command, what in _commands(record, lanes) if what.startswith("the check")]


def _commands(record: RunRecord, lanes: dict[str, LaneRecord]) -> Iterator[tuple[str, str]]:
    for lane in lanes.values():
        for feature in lane.checklist.features:
            if feature.check and not (feature.blocker or feature.left_out):
                yield feature.check, f"the check of {feature.id}"
    for plan in record.lanes:
        if plan.launch.command:
            yield plan.launch.command, "the agent's command"
    for what, command in (("check", record.check), ("set-up", record.setup), ("teardown", record.teardown)):
        if command:
            yield command, f"the {what}"


async def _fault_of_script(
    program: str, command: str, what: str, record: RunRecord, git: Git, is_set_up: bool
) -> str | None:
    place, is_sourced = os.path.normpath(os.path.join(record.folder, program)), re.match(_SOURCED, command)
    path = git.folder / place
    if is_set_up and path.exists() and (is_sourced or os.access(path, os.X_OK)):
        return None
    if not place.startswith("..") and (entry := await index.entry_in(git, record.base, place)):
        if entry.mode == index.FILE and not is_sourced:
            return f"{program} is not executable"
        return None
    if path.exists():
        return (
            f"git does not track {program}, so lanes lack it. Give its full path, make it in a --setup, "
            "list it in .worktreeinclude, or commit it"
        )
    # A feature's own check may be for the agent to write, and so may an environment.
    if is_sourced or what.startswith("the check of"):
        return None
    return f"there is no {program}. If a lane is to write it, run it as `sh {program}`"


def _is_relative(program: str) -> bool:
    return "/" in program and not program.startswith("/")


def _ask_shell(script: str, arguments: list[str], git: Git) -> str:
    usable = [argument.replace("\0", "") for argument in arguments]
    done = subprocess.run(
        ["/bin/sh", "-c", script, "sh", *usable], env=git.env, cwd=git.folder, capture_output=True
    )
    return done.stdout.decode(errors="replace").strip()


def _cannot_run(what: str, command: str, fault: str) -> LanememError:
    return LanememError(
        f"{what}, {shlex.quote(redact(command)[:200])}, cannot run: {fault}. No agent was started."
    )
