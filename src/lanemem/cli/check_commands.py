"""Commands that check a home, or lanemem itself."""

from typing import Annotated

import typer

from lanemem import times, zones
from lanemem.access.pipeline import Pipeline
from lanemem.cli import output
from lanemem.cli.options import AsJson, Who
from lanemem.config import Settings
from lanemem.errors import NotFound, unknown
from lanemem.home import Home
from lanemem.memory.stores import anchors
from lanemem.memory.upkeep import audit
from lanemem.text import count


def doctor(who: Who, as_json: AsJson = False) -> None:
    """Check the stores, index, audit chains, lock, disk and Redis, and say how to fix what is wrong."""
    from lanemem.access.doctor import FAILED, examine

    findings = examine(Pipeline(Settings(None, **who)))
    is_ok = all(finding.status != FAILED for finding in findings)
    lines = [
        f"{f.status:8} {f.check:12} {f.detail}" + (f"\n{'':22}Fix: {f.fix}" if f.fix else "")
        for f in findings
    ]
    output.report(
        as_json, {"ok": is_ok, "checks": [finding._asdict() for finding in findings]}, "\n".join(lines)
    )
    raise typer.Exit(0 if is_ok else 1)


def list_events(
    who: Who,
    author: Annotated[str | None, typer.Option("--from", help="Only this agent's store.")] = None,
    since: Annotated[
        str | None, typer.Option(help="From this day or time on, or within an age such as 7d.")
    ] = None,
    limit: Annotated[int, typer.Option(min=1, max=10**9, help="How many of the newest events.")] = 50,
    as_json: AsJson = False,
) -> None:
    home = _home_with_stores(who)
    agents = home.agents() if author is None else [_known(author, home.agents())]
    first = None if since is None else zones.typed_moment("since", since, Settings(None, **who))
    found = [event for agent in agents for event in audit.newest_events(home, agent, limit, first)]
    events = sorted(found, key=lambda event: (times.parse(event["at"]), event["agent"], event["seq"]))[
        -limit:
    ]
    lines = [
        f"{e['at'][:19]}Z  {e['seq']:>6}  {e['op']:7}  {e['outcome']}  {e['agent']}#{e['id']}" for e in events
    ]
    output.report(as_json, {"events": events}, "\n".join(lines) or "No events.")


def verify(who: Who, as_json: AsJson = False) -> None:
    """Check that no row of any store was edited, removed or added, and that no chain was cut short."""
    home = _home_with_stores(who)
    results = {agent: audit.verify(home, agent) for agent in audit.agents(home)}
    faults = [{"agent": agent, "fault": fault} for agent, (_, found) in results.items() for fault in found]
    events = sum(events for events, _ in results.values())
    readable = "\n".join(f"{fault['agent']}: {fault['fault']}" for fault in faults)
    summary = f"Verified {count(events, 'event')} in {count(len(results), 'store')}."
    output.report(as_json, {"ok": not faults, "events": events, "faults": faults}, readable or summary)
    raise typer.Exit(1 if faults else 0)


def accept(
    who: Who, store: Annotated[str, typer.Argument(help="The store's agent.")], as_json: AsJson = False
) -> None:
    """Accept that a store is shorter than it was, after restoring or removing it on purpose."""
    pipeline = Pipeline(Settings(None, **who))
    with pipeline.locked():
        anchors.forget(pipeline.home, _known(store, audit.agents(pipeline.home)))
    output.report(as_json, {"accepted": store}, f"Accepted the store of {store} as it is now.")


def stress(
    who: Who,
    writers: Annotated[int, typer.Option(min=1, max=512, help="Half of them are plain shell appends.")] = 16,
    kills: Annotated[int, typer.Option(min=0, help="How many times a worker is killed.")] = 10,
    redis: Annotated[
        str | None, typer.Option(help="A Redis URL. Default: the one in the settings, if any.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Kill workers under load in a scratch home, and count what was lost or doubled."""
    from lanemem.stress.trial import run_trial

    report = run_trial(writers, kills, redis or Settings(None, **who)["redis.url"], output.progress)
    counts = [
        f"{name.replace('_', ' '):13} {report[name]:,}"
        for name in ("written", "stored", "lost", "doubled", "out_of_order")
    ]
    verdict = [*report["faults"], "Passed." if report["ok"] else "FAILED."]
    output.report(
        as_json,
        report,
        "\n".join([*counts, f"{'chains':13} {'ok' if report['chains_ok'] else 'broken'}", *verdict]),
    )
    raise typer.Exit(0 if report["ok"] else 1)


def _home_with_stores(who: Who) -> Home:
    pipeline = Pipeline(Settings(None, **who))
    pipeline.require_stores()
    return pipeline.home


def _known(agent: str, agents: list[str]) -> str:
    if agent not in agents:
        raise NotFound(unknown("store", agent, agents))
    return agent


def demo(
    who: Who,
    keep: Annotated[bool, typer.Option("--keep", help="Keep the scratch repository to look at.")] = False,
    as_json: AsJson = False,
) -> None:
    """Run three lanes with a scripted agent, in a scratch repository."""
    from lanemem.demo.tour import run_demo

    report = run_demo(keep, say=output.progress if as_json else output.say_now)
    if as_json:
        output.emit(report)
