"""Commands that look after a home."""

import time
from typing import Annotated

import typer

from lanemem.access import overview
from lanemem.access.pipeline import Pipeline
from lanemem.access.reader import Reader
from lanemem.access.semantics import Semantics
from lanemem.cli import output
from lanemem.cli.options import AsJson, Who
from lanemem.config import Settings
from lanemem.errors import LanememError
from lanemem.home import Home
from lanemem.text import count


def home(who: Who, as_json: AsJson = False) -> None:
    """Make the home, and print its path."""
    found = Home()
    found.make()
    output.report(as_json, {"home": found.path}, found.path)


def status(who: Who, as_json: AsJson = False) -> None:
    """Count what is stored and what is queued. It does not drain."""
    state = overview.status(Pipeline(Settings(None, **who)))
    places = ", ".join(f"{lines:,} {place}" for place, lines in state["depth"].items() if lines)
    lines = [
        f"Home          {state['home']}",
        f"Memories      {state['memories']:,} in {count(len(state['stores']), 'store')} here",
        f"Messages      {state['messages']:,} unread",
        f"Pending       {state['pending']:,}" + (f" ({places})" if places else ""),
        f"Lag           {state['lag_seconds']:.1f} s",
        f"Dead letters  {state['dead_letters']:,}",
        f"Last drain    {state['last_drain'] or 'never'}",
        *(
            ["Erasure       waits for a reader to finish, and then for a drain"]
            if state["scrubs_pending"]
            else []
        ),
        *(f"Problem       {agent}: {problem}" for agent, problem in state["problems"].items()),
    ]
    if redis := state["redis"]:
        reach = redis["outage"] or f"{redis['server']}, {count(redis['workers'], 'worker')} answering"
        lines.append(f"Redis         {reach}")
        owner = "this home" if redis["is_owner"] else redis["owner"] or "no home yet"
        lines.append(f"Owner         {owner} keeps the stores of {redis['namespace']!r}")
    output.report(as_json, state, "\n".join(lines))


def drain(who: Who, as_json: AsJson = False) -> None:
    """Apply all queued writes to the stores."""
    pipeline = Pipeline(Settings(None, **who))
    tally = pipeline.drain_all()
    readable = (
        f"Applied {tally.applied:,}, {count(tally.duplicates, 'duplicate')}, {tally.rejected:,} rejected."
    )
    output.report(as_json, tally.counts(), readable)
    if tally.rejected and any(pipeline.drain.dead_letters):
        output.notice("lines that could not be applied are kept. `lanemem dead list` gives the reasons.")
    _fail_on(tally.problems, "Writes to it wait in order; other agents carry on.")
    if tally.outage:
        raise tally.outage


def flush(who: Who, as_json: AsJson = False) -> None:
    """Forward to Redis all that is spooled."""
    pipeline = Pipeline(Settings(None, **who))
    forwarded = pipeline.flush() if pipeline.redis else 0
    readable = (
        f"Forwarded {count(forwarded, 'line')}."
        if pipeline.redis
        else "Redis is not set, so nothing is spooled."
    )
    output.report(as_json, {"forwarded": forwarded}, readable)


def claim(
    who: Who,
    force: Annotated[bool, typer.Option("--force", help="Take it from the home that has it.")] = False,
    as_json: AsJson = False,
) -> None:
    """Make this home the owner of the Redis namespace, which keeps its stores."""
    pipeline = Pipeline(Settings(None, **who))
    link = pipeline.require_redis()
    standing = link.ownership.take() if force else link.ownership.look(claim=True)
    if standing.outage or not standing.is_owner:
        raise standing.outage or link.refusal(standing)
    if force and not pipeline.home.agents():
        output.notice("this home has no stores. Copy the last owner's stores/ folder here before you drain.")
    output.report(
        as_json, {"owner": standing.owner}, f"This home owns the namespace {link.namespace.name!r}."
    )


def worker(
    who: Who, as_json: Annotated[bool, typer.Option("--json", help="Log as JSON Lines.")] = False
) -> None:
    """Drain as writes arrive, run cron jobs and dream, until SIGINT or SIGTERM."""
    import anyio

    from lanemem.log import make_logger
    from lanemem.orchestrator.worker import serve

    anyio.run(serve, Settings(None, **who), make_logger(as_json=as_json))


def reindex(who: Who, as_json: AsJson = False) -> None:
    """Rebuild the search index from the stores and, with `recall.semantic`, embed what is not yet."""
    pipeline = Pipeline(Settings(None, **who))
    pipeline.require_stores()
    problems = pipeline.rebuild_index()
    output.warn_if_behind(None if problems else Reader(pipeline).catch_up())
    memories = overview.status(pipeline)["memories"]
    output.report(as_json, {"memories": memories}, f"Indexed {count(memories, 'memory', 'memories')}.")
    if pipeline.settings["recall.semantic"]:
        _embed_all(Semantics(pipeline.settings), memories)
    _fail_on(problems, "Its memories are not in the index.")


def _embed_all(semantics: Semantics, memories: int) -> None:
    done, reported = 0, time.monotonic()
    while (embedded := semantics.embed_some()) != 0:
        if embedded is None:  # A worker is at it, and may finish the job.
            time.sleep(0.05)
        done += embedded or 0
        if time.monotonic() - reported > 5:
            output.progress(f"Embedded {done:,} of {memories:,}.")
            reported = time.monotonic()


def _fail_on(problems: dict[str, LanememError], consequence: str) -> None:
    for problem in problems.values():
        output.notice(f"{problem} {consequence}")
    if problems:
        raise typer.Exit(1)
