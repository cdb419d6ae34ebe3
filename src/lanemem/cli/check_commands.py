"""Commands that check a home, or lanemem itself."""

from typing import Annotated

import typer

from lanemem.cli import options, output
from lanemem.cli.options import AsJson, Who
from lanemem.text import count


def doctor(who: Who, as_json: AsJson = False) -> None:
    """Check the home, Redis, the hooks and the shared files, and say how to fix what is wrong."""
    with options.project(who) as project:
        diagnosis = project.maintenance.doctor()
    lines = []
    for check in diagnosis["checks"]:
        lines.append(f"{check['status']:8} {check['check']:12} {check['detail']}")
        if check["fix"]:
            lines.append(f"{'':22}Fix: {check['fix']}")
    output.report(as_json, diagnosis, "\n".join(lines))
    if not diagnosis["ok"]:
        raise typer.Exit(1)


def list_events(
    who: Who,
    author: Annotated[str | None, typer.Option("--from", help="Only this agent's store.")] = None,
    since: Annotated[
        str | None, typer.Option(help="From this day or time on, or within an age such as 7d.")
    ] = None,
    limit: Annotated[int, typer.Option(min=1, max=10**9, help="How many of the newest events.")] = 50,
    as_json: AsJson = False,
) -> None:
    with options.project(who) as project:
        events = project.maintenance.audit_events(author=author, since=since, limit=limit)
    lines = []
    for event in events:
        ref = f"{event['agent']}#{event['id']}"
        lines.append(f"{event['at'][:19]}Z  {event['seq']:>6}  {event['op']:7}  {event['outcome']}  {ref}")
    output.report(as_json, {"events": events}, "\n".join(lines) or "No events.")


def verify(who: Who, as_json: AsJson = False) -> None:
    """Check that no row of any store was edited, removed or added, and that no chain was cut short."""
    with options.project(who) as project:
        result = project.maintenance.audit_verify()
        stores = project.maintenance.audited_stores()
    if not result["ok"]:
        lines = [f"{fault['agent']}: {fault['fault']}" for fault in result["faults"]]
        output.report(as_json, result, "\n".join(lines))
        raise typer.Exit(1)
    summary = f"Verified {count(result['events'], 'event')} in {count(len(stores), 'store')}."
    output.report(as_json, result, summary)


def accept(
    who: Who, store: Annotated[str, typer.Argument(help="The store's agent.")], as_json: AsJson = False
) -> None:
    """Accept that a store is shorter than it was, after restoring or removing it on purpose."""
    with options.project(who) as project:
        accepted = project.maintenance.audit_accept(store)
    output.report(as_json, accepted, f"Accepted the store of {store} as it is now.")


def stress(
    who: Who,
    writers: Annotated[int, typer.Option(min=1, max=512, help="Half of them are plain shell appends.")] = 16,
    kills: Annotated[int, typer.Option(min=0, help="How many times a worker is killed.")] = 10,
    losses: Annotated[
        int | None,
        typer.Option(min=0, help="How many times Redis loses the trial's data. Default: as many as kills."),
    ] = None,
    redis: Annotated[
        str | None, typer.Option(help="A Redis URL. Default: the one in the settings, if any.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Kill workers under load in a scratch home, and count what was lost or doubled."""
    from lanemem.stress.trial import run_trial

    report = run_trial(writers, kills, losses, redis, output.progress)
    lines = [
        f"written       {report['written']:,}",
        f"stored        {report['stored']:,}",
        f"lost          {report['lost']:,}",
        f"doubled       {report['doubled']:,}",
        f"out of order  {report['out_of_order']:,}",
        f"chains        {'ok' if report['chains_ok'] else 'broken'}",
        *report["faults"],
        "Passed." if report["ok"] else "FAILED.",
    ]
    output.report(as_json, report, "\n".join(lines))
    if not report["ok"]:
        raise typer.Exit(1)


def demo(
    who: Who,
    keep: Annotated[bool, typer.Option("--keep", help="Keep the scratch repository to look at.")] = False,
    as_json: AsJson = False,
) -> None:
    """Run three lanes with a scripted agent, in a scratch repository."""
    from lanemem.demo.tour import run_demo

    if as_json:
        output.emit(run_demo(keep, say=output.progress))
    else:
        run_demo(keep, say=output.say_now)
