"""Commands that look after a home."""

from typing import Annotated

import typer

from lanemem.cli import output
from lanemem.cli.options import AsJson, Who
from lanemem.client import overview, pipeline
from lanemem.config import Settings
from lanemem.errors import LanememError
from lanemem.home import Home
from lanemem.queue.dead_letters import DeadLetters
from lanemem.text import count


def home(who: Who, as_json: AsJson = False) -> None:
    """Make the home, and print its path."""
    found = Home()
    found.make()
    output.report(as_json, {"home": found.path}, found.path)


def status(who: Who, as_json: AsJson = False) -> None:
    """Count what is stored and what is queued. It does not drain."""
    settings = Settings(None, **who)
    state = overview.status(settings)
    kept_in = f" (in {DeadLetters(settings.home).path})" if state["dead_letters"] else ""
    lines = [
        f"Home          {state['home']}",
        f"Memories      {state['memories']:,} in {count(len(state['stores']), 'store')}",
        f"Messages      {state['messages']:,} unread",
        f"Pending       {state['pending']:,}",
        f"Dead letters  {state['dead_letters']:,}{kept_in}",
        f"Last drain    {state['last_drain'] or 'never'}",
        *(f"Problem       {agent}: {problem}" for agent, problem in state["problems"].items()),
    ]
    output.report(as_json, state, "\n".join(lines))


def drain(who: Who, as_json: AsJson = False) -> None:
    """Apply all queued writes to the stores."""
    settings = Settings(None, **who)
    tally = pipeline.drain_all(settings)
    readable = (
        f"Applied {tally.applied:,}, {count(tally.duplicates, 'duplicate')}, {tally.rejected:,} rejected."
    )
    output.report(as_json, tally.counts(), readable)
    if tally.rejected and (letters := DeadLetters(settings.home)).count():
        output.notice(f"lines that could not be applied are kept, each with its reason, in {letters.path}")
    _fail_on(tally.problems, "Writes to it wait in order; other agents carry on.")


def worker(
    who: Who, as_json: Annotated[bool, typer.Option("--json", help="Log as JSON Lines.")] = False
) -> None:
    """Drain as writes arrive, until SIGINT or SIGTERM."""
    import anyio

    from lanemem.log import make_logger
    from lanemem.orchestrator.worker import serve

    anyio.run(serve, Settings(None, **who), make_logger(as_json=as_json))


def reindex(who: Who, as_json: AsJson = False) -> None:
    """Rebuild the search index from the stores."""
    settings = Settings(None, **who)
    problems = pipeline.rebuild_index(settings.home)
    memories = overview.status(settings)["memories"]
    output.report(as_json, {"memories": memories}, f"Indexed {count(memories, 'memory', 'memories')}.")
    _fail_on(problems, "Its memories are not in the index.")


def _fail_on(problems: dict[str, LanememError], consequence: str) -> None:
    for problem in problems.values():
        output.notice(f"{problem} {consequence}")
    if problems:
        raise typer.Exit(1)
