"""Commands that look after a home."""

from typing import Annotated

import typer

from lanemem.api.maintenance import RedisStatus, Reindexed, Status, make_home
from lanemem.cli import draining, options, output
from lanemem.cli.options import AsJson, Who
from lanemem.text import count


def home(who: Who, as_json: AsJson = False) -> None:
    """Make the home, and print its path."""
    made = make_home()
    output.report(as_json, made, made["home"])


def status(who: Who, as_json: AsJson = False) -> None:
    """Count what is stored and what is queued. It does not drain."""
    with options.project_as_it_is(who) as project:
        state = project.maintenance.status()
    output.report(as_json, state, "\n".join(_status_lines(state)))


def drain(who: Who, as_json: AsJson = False) -> None:
    """Apply all queued writes to the stores."""
    draining.drain(who, as_json)


def flush(who: Who, as_json: AsJson = False) -> None:
    """Forward to Redis all that is spooled, or that it has lost."""
    with options.project_as_it_is(who) as project:
        flushed = project.maintenance.flush()
        if project.maintenance.redis_namespace is None:
            readable = "Redis is not set, so nothing is spooled."
        else:
            readable = f"Forwarded {count(flushed['forwarded'], 'line')}."
    output.report(as_json, flushed, readable)


def claim(
    who: Who,
    force: Annotated[bool, typer.Option("--force", help="Take it from the home that has it.")] = False,
    as_json: AsJson = False,
) -> None:
    """Make this home the owner of the Redis namespace, which keeps its stores."""
    with options.project(who) as project:
        owner = project.maintenance.take_ownership(force=force)
        namespace = project.maintenance.redis_namespace
    output.report(as_json, owner, f"This home owns the namespace {namespace!r}.")


def worker(
    who: Who, as_json: Annotated[bool, typer.Option("--json", help="Log as JSON Lines.")] = False
) -> None:
    """Drain as writes arrive, run cron jobs and dream, until SIGINT or SIGTERM."""
    with options.project(who) as project:
        project.maintenance.work(as_json)


def reindex(who: Who, as_json: AsJson = False) -> None:
    """Rebuild the search index from the stores and, with `recall.semantic`, embed what is not yet."""
    with options.project(who) as project:
        draining.report_counts(lambda: project.maintenance.reindex(output.progress), _indexed, as_json)


def _indexed(counts: Reindexed) -> str:
    return f"Indexed {count(counts['memories'], 'memory', 'memories')}."


def _status_lines(state: Status) -> list[str]:
    pending = f"{state['pending']:,}"
    places = [f"{lines:,} {place}" for place, lines in state["depth"].items() if lines]
    if places:
        pending += f" ({', '.join(places)})"
    lines = [
        f"Home          {state['home']}",
        f"Memories      {state['memories']:,} in {count(len(state['stores']), 'store')} here",
        f"Messages      {state['messages']:,} unread",
        f"Pending       {pending}",
        f"Lag           {state['lag_seconds']:.1f} s",
        f"Dead letters  {state['dead_letters']:,}",
        f"Last drain    {state['last_drain'] or 'never'}",
    ]
    if state["redis"] or state["unconfirmed"]:
        lines.append(f"Unconfirmed   {state['unconfirmed']:,} kept here until the owner has stored them")
    if state["scrubs_pending"]:
        lines.append("Erasure       waits for a reader to finish, and then for a drain")
    for agent, problem in state["problems"].items():
        lines.append(f"Problem       {agent}: {problem}")
    if state["redis"]:
        lines += _redis_lines(state["redis"])
    for runner in state["runners"]:
        lines.append(f"Runner        {runner['name']}, {count(runner['slots'], 'slot')}")
    return lines


def _redis_lines(redis: RedisStatus) -> list[str]:
    reach = redis["outage"]
    if not reach:
        reach = f"{redis['server']}, {count(redis['workers'], 'worker')} answering"
    owner = redis["owner"] or "no home yet"
    if redis["is_owner"]:
        owner = "this home"
    lines = [f"Redis         {reach}", f"Owner         {owner} keeps the stores of {redis['namespace']!r}"]
    if displaced := redis.get("displaced"):
        lines.append(f"Problem       Redis named {displaced} as the owner for a while. See `lanemem doctor`.")
    return lines
