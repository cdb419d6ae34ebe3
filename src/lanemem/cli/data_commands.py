"""Commands for all of the data: in, out, away, and on a page."""

import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lanemem import limits, times
from lanemem.access import overview
from lanemem.access.overview import Export
from lanemem.access.pipeline import Pipeline
from lanemem.access.session import Session
from lanemem.cli import output
from lanemem.cli.options import AsJson, Who, opened
from lanemem.config import Settings
from lanemem.errors import LanememError, UsageError
from lanemem.memory.hits import Record
from lanemem.text import count, one_line

if TYPE_CHECKING:
    from lanemem.data.selection import Selection

DryRun = Annotated[bool, typer.Option("--dry-run", help="Show what would go, and change nothing.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]

_MOST_SHOWN = 10


def export(
    who: Who,
    everything: Annotated[bool, typer.Option("--all", help="Include what the caller may not see.")] = False,
    as_json: Annotated[bool, typer.Option("--json", hidden=True)] = False,
) -> None:
    """Print all agents' memories, messages, lessons and loops as JSON Lines."""
    with opened(who) as session:
        rows = Export(session, everything)
        for row in rows:
            output.emit(row)
    if rows.hidden:
        output.notice(f"left out {count(rows.hidden, 'row')} that you may not see. --all includes them.")
    if rows.problems:
        raise LanememError(f"the export is incomplete: {' '.join(rows.problems)}")


def import_(
    who: Who,
    path: Annotated[Path, typer.Argument(help="A folder or a file. Its format is recognised.")],
    as_json: AsJson = False,
) -> None:
    """Take in another tool's memory, a workspace or an export. Repeating it adds only what is new."""
    from lanemem.data.importers.recognising import take_in

    told_at = time.monotonic()

    def progress(done: int) -> None:
        nonlocal told_at
        if time.monotonic() - told_at > 1:
            output.progress(f"Read {done:,} so far.")
            told_at = time.monotonic()

    with opened(who) as session:
        report = take_in(session, path, progress)
    lines = [f"Read {' and '.join(report['formats'])}. New: {_listed(report['imported'])}."]
    if "lanemem" in report["formats"] and session.settings.identity.tags().keys() - {"agent"}:
        output.notice("an export keeps its own run, lane, user and app, so yours were not applied.")
    lines += [f"Already there: {report['already_there']:,}."] if report["already_there"] else []
    lines += [f"Skipped {one['count']:,} ({one['first']}): {one['reason']}" for one in report["skipped"]]
    output.report(as_json, report, "\n".join(lines))


def forget(
    selection: Who,
    refs: Annotated[
        list[str] | None,
        typer.Argument(help="Memories, or the ids of messages, loops and posts, or lesson:NAME."),
    ] = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Erase memories, and what was derived from them."""
    from lanemem.data import choosing, forgetting

    scope = {key: value for key, value in selection.items() if value is not None}
    if not (refs or scope):
        raise UsageError("say what to forget: refs, or --user, --app, --run, --lane or --agent.")
    with opened(selection) as session:
        forgetting.catch_up(session)
        home = session.settings.home
        chosen = choosing.by_refs(session, refs, scope) if refs else choosing.by_scope(home, scope)
        _erase(session, chosen, dry_run, yes, as_json)


def prune(
    selection: Who,
    older_than: Annotated[str, typer.Option(help="An age such as 90d or 12w. A bare number is days.")],
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Erase old memories and read messages. What is cited, long-term or verified since then is spared."""
    from lanemem.data import choosing, forgetting

    if older_than.strip()[-1:] in ("m", "M"):
        raise UsageError(
            f"--older-than {older_than} could mean minutes or months. Write it in days, like 180d."
        )
    age = times.duration("--older-than", f"{older_than}d" if older_than.isdecimal() else older_than)
    with opened(selection) as session:
        forgetting.catch_up(session)
        me = session.settings.identity
        scope = {key: value for key, value in (selection | {"user": me.user, "app": me.app}).items() if value}
        before = max(times.now() - round(age * times.SECOND), -(2**62))
        _erase(session, choosing.older_than(session.settings.home, scope, before), dry_run, yes, as_json)


def _erase(session: Session, chosen: "Selection", dry_run: bool, yes: bool, as_json: bool) -> None:
    from lanemem.data import forgetting

    counts, refs = chosen.counts(), [row.ref for row in chosen.rows if row.text or row.title]
    report: Record = {"state": "dry-run", "forgotten": counts, "refs": refs[:1000], "out_of_reach": []}
    shown = [f"  {name}: {one_line(said, 80)}" for name, said in chosen.examples(_MOST_SHOWN)]
    preview = "\n".join([f"This would erase: {_listed(counts)}.", *shown])
    if dry_run:
        output.report(as_json, report, preview)
        return
    if not yes:
        output.progress(preview)
        if not _is_confirmed():
            raise LanememError("nothing was erased. Answer yes, or give --yes.")
    report |= forgetting.forget(session, chosen)
    erased = counts | {"dead letters": report["dead_letters"]}
    lines = [f"{str(report['state']).capitalize()}: {_listed(erased)}."]
    lines += (
        ["A reader still holds the old pages. A later drain finishes the scrub."]
        if report["state"] == forgetting.HIDDEN
        else []
    )
    output.report(
        as_json,
        report,
        "\n".join([*lines, "Out of reach:", *(f"  {place}" for place in report["out_of_reach"])]),
    )


def _is_confirmed() -> bool:
    try:
        return typer.confirm("Erase for good?", err=True)
    except typer.Abort:
        return False


def _listed(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} {number:,}" for name, number in counts.items() if number) or "nothing"


def backup(
    who: Who,
    path: Annotated[str, typer.Argument(help="A new .tar.gz file, or a folder for one.")],
    as_json: AsJson = False,
) -> None:
    """Archive the stores, settings and runs as they are at one moment. Writers may go on."""
    from lanemem.data import backups

    if path.endswith("/"):
        Path(path).mkdir(parents=True, exist_ok=True)
    made = backups.back_up(Pipeline(Settings(None, **who)), Path(path))
    output.report(
        as_json, made, f"Wrote {made['path']}, with {count(made['memories'], 'memory', 'memories')}."
    )


def restore(
    who: Who,
    path: Annotated[Path, typer.Argument(help="As `backup` wrote it.")],
    force: Annotated[bool, typer.Option("--force", help="Replace the stores that this home has.")] = False,
    as_json: AsJson = False,
) -> None:
    """Check a backup, and put it into this home."""
    from lanemem.data import backups

    with opened(who) as session:
        had_stores = bool(session.settings.home.agents())
        found = backups.restore(session, path, force)
    if had_stores:
        output.notice("what was stored after the backup is gone, and what was forgotten after it is back.")
    output.report(
        as_json, found, f"Restored {count(found['memories'], 'memory', 'memories')} as of {found['at']}."
    )


def stats(who: Who, as_json: AsJson = False) -> None:
    """Count the memories, lessons and loops that you may see."""
    with opened(who) as session:
        found = overview.statistics(session)
    span = f", from {found['oldest'][:10]} to {found['newest'][:10]}" if found["memories"] else ""
    lines = [
        (
            f"{count(found['memories'], 'memory', 'memories')}{span}: "
            f"{found['stale']:,} stale, {found['replaced']:,} replaced"
        )
    ]
    lines += [
        f"{name.replace('_', ' ').capitalize()}: {one_line(_listed(value), 300)}"
        for name, value in found.items()
        if value and isinstance(value, dict)
    ]
    output.report(as_json, found, "\n".join([*lines, f"On disk: {found['bytes'] / limits.MIB:,.1f} MiB"]))


def serve(
    who: Who,
    port: Annotated[int, typer.Option(min=0, max=65535, help="Default: any that is free.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Show runs, the inbox, memories and lessons on a local page, and print its link."""
    from lanemem.web.server import serve_pages

    def announce(url: str) -> None:
        output.report(as_json, {"url": url}, url)
        sys.stdout.flush()

    with opened(who) as session:
        serve_pages(session, port, announce)
