"""Commands for cron jobs."""

import time
from typing import Annotated

import typer

from lanemem.cli import output
from lanemem.cli.options import AsJson, Who
from lanemem.config import Settings
from lanemem.errors import LanememError, UsageError
from lanemem.memory.hits import Record
from lanemem.orchestrator import cron, jobs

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
    settings = Settings(None, **who)
    given = {
        "schedule": schedule,
        "command": command,
        "timezone": timezone,
        "timeout": timeout,
        "missed": missed,
    }
    given |= {
        "folder": folder,
        "to": to,
        "agent": who["agent"],
        "user": settings["user"],
        "app": settings["app"],
    }
    job = jobs.add(settings, name, {key: value for key, value in given.items() if value is not None})
    cron.Schedule(settings, job).begin(time.time())
    state = cron.describe_job(settings, job)
    output.report(as_json, state, f"Added {name}. A worker or a heartbeat runs it next at {state['next']}.")


def list_jobs(who: Who, as_json: AsJson = False) -> None:
    """List the jobs, with their next and last runs."""
    settings, found, problems = Settings(None, **who), [], []
    for name in settings["cron"]:
        try:
            found.append(cron.describe_job(settings, jobs.find(settings, name)))
        except UsageError as error:
            problems.append(str(error))
    output.report(
        as_json, {"jobs": found, "problems": problems}, "\n".join(map(_describe, found)) or "No jobs."
    )
    if problems:
        raise LanememError(" ".join(problems))


def remove(who: Who, name: Name, as_json: AsJson = False) -> None:
    """Take a job out of the config. A run that is going on finishes."""
    jobs.remove(Settings(None, **who), name)
    output.report(as_json, {"removed": name}, f"Removed {name}.")


def run(who: Who, name: Name, as_json: AsJson = False) -> None:
    """Run a job now, and wait for it. Its result goes to the inbox as usual."""
    settings = Settings(None, **who)
    ran = cron.run_now(settings, jobs.find(settings, name))
    value = {
        "name": name,
        "exit_code": ran.code,
        "ending": ran.ending,
        "output": ran.output,
        "errors": ran.errors,
    }
    output.report(as_json, value, "\n".join(filter(None, (ran.output, ran.errors, f"{name} {ran.ending}."))))
    raise typer.Exit(0 if ran.code == 0 else 1)


def _describe(job: Record) -> str:
    last = (
        "running"
        if job["running"]
        else f"last {job['last']}, {job['last_ending']}"
        if job["last"]
        else "never run"
    )
    return (
        f"{job['name']} | {job['schedule']} {job['timezone']} | "
        f"next {job['next']} | {last}\n{output.indented(job['command'])}"
    )
