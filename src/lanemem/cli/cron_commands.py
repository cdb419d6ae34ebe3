"""Commands for cron jobs."""

import signal
import threading
from typing import Annotated

import typer

from lanemem.api.cron import JobStatus
from lanemem.cli import options, output
from lanemem.cli.options import AsJson, Who
from lanemem.errors import LanememError
from lanemem.text import indented

Name = Annotated[str, typer.Argument(help="The job's name.")]


def add(
    who: Who,
    name: Name,
    schedule: Annotated[
        str, typer.Argument(help="Five fields, like '30 2 * * mon-fri', or @daily and the like.")
    ],
    command: Annotated[str, typer.Argument(help="A shell command, in one string.")],
    timezone: Annotated[str | None, typer.Option(help="Default: the local one.")] = None,
    timeout: Annotated[
        str | None, typer.Option(help="Such as 90s or 8h. Default: 1h. 0 is no limit.")
    ] = None,
    missed: Annotated[
        str | None, typer.Option(help="After missed slots: run `once` (the default), or `skip`.")
    ] = None,
    folder: Annotated[str | None, typer.Option(help="Where it runs, from the workspace.")] = None,
    to: Annotated[str | None, typer.Option(help="Whose inbox gets the result. Default: main's.")] = None,
    as_json: AsJson = False,
) -> None:
    """Add a job to the config. It acts as --agent (by default `cron`), with --user and --app."""
    with options.project(who) as project:
        job = project.cron.add(
            name,
            schedule,
            command,
            timezone=timezone,
            timeout=timeout,
            missed=missed,
            folder=folder,
            to=to,
            agent=who["agent"],
        )
    output.report(as_json, job, f"Added {name}. A worker or a heartbeat runs it next at {job['next']}.")


def list_jobs(who: Who, as_json: AsJson = False) -> None:
    """List the jobs, with their next and last runs."""
    with options.project(who) as project:
        found = project.cron.list()
    readable = "\n".join(_describe(job) for job in found["jobs"])
    output.report(as_json, found, readable or "No jobs.")
    if found["problems"]:
        raise LanememError(" ".join(found["problems"]))


def remove(who: Who, name: Name, as_json: AsJson = False) -> None:
    """Take a job out of the config. A run that is going on finishes."""
    with options.project(who) as project:
        project.cron.remove(name)
    output.report(as_json, {"removed": name}, f"Removed {name}.")


def run(who: Who, name: Name, as_json: AsJson = False) -> None:
    """Run a job now, and wait for it. Its result goes to the inbox as usual."""
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *details: stop.set())
    with options.project(who) as project:
        result = project.cron.run(name, stop=stop)
    lines = [printed for printed in (result["output"], result["errors"]) if printed]
    lines.append(f"{name} {result['ending']}.")
    output.report(as_json, result, "\n".join(lines))
    if result["exit_code"] != 0:
        raise typer.Exit(1)


def _describe(job: JobStatus) -> str:
    if job["running"]:
        last = "running"
    elif job["last"]:
        last = f"last {job['last']}, {job['last_ending']}"
    else:
        last = "never run"
    heading = f"{job['name']} | {job['schedule']} {job['timezone']} | next {job['next']} | {last}"
    return f"{heading}\n{indented(job['command'])}"
