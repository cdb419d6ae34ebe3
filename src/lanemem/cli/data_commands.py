"""Commands for all of the data: in, out, away, and on a page."""

import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from lanemem import limits
from lanemem.api.data import HIDDEN, Data, Erasure, Preview
from lanemem.api.project import Project
from lanemem.cli import options, output
from lanemem.cli.options import AsJson, Who
from lanemem.errors import LanememError
from lanemem.text import count, one_line
from lanemem.views import accounts as account_views

DryRun = Annotated[bool, typer.Option("--dry-run", help="Show what would go, and change nothing.")]
Global = Annotated[bool, typer.Option("--global", help="In your own home, which `add --global` writes to.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]


def _data_of(project: Project, is_global: bool) -> Data:
    return project.global_data if is_global else project.data


def export(
    who: Who,
    everything: Annotated[bool, typer.Option("--all", help="Include what the caller may not see.")] = False,
    is_global: Global = False,
    as_json: Annotated[bool, typer.Option("--json", hidden=True)] = False,
) -> None:
    """Print all agents' memories, messages, lessons and loops as JSON Lines."""
    with options.project(who) as project:
        for row in _data_of(project, is_global).export(everything=everything):
            output.emit(row)


def forget(
    selection: Who,
    refs: Annotated[
        list[str] | None,
        typer.Argument(help="Memories, or the ids of messages, loops and posts, or lesson:NAME."),
    ] = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    is_global: Global = False,
    as_json: AsJson = False,
) -> None:
    """Erase memories, and what was derived from them."""
    with options.project(selection) as project:
        erasure = _data_of(project, is_global).forget(
            *(refs or ()), **selection, dry_run=dry_run, on_preview=_previewer(dry_run, yes, as_json)
        )
    _report_erasure(erasure, dry_run, as_json)


def prune(
    selection: Who,
    older_than: Annotated[str, typer.Option(help="An age such as 90d or 12w. A bare number is days.")],
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Erase old memories and read messages. What is cited, long-term or verified since then is spared."""
    with options.project(selection) as project:
        erasure = project.data.prune(
            older_than,
            agent=selection["agent"],
            run=selection["run"],
            lane=selection["lane"],
            dry_run=dry_run,
            on_preview=_previewer(dry_run, yes, as_json),
        )
    _report_erasure(erasure, dry_run, as_json)


def _previewer(dry_run: bool, yes: bool, as_json: bool) -> Callable[[Preview], None] | None:
    if dry_run and not as_json:
        return _show_preview
    if not dry_run and not yes:
        return _ask_to_go_on
    return None


def _show_preview(preview: Preview) -> None:
    output.say(_preview_text(preview))


def _ask_to_go_on(preview: Preview) -> None:
    output.progress(_preview_text(preview))
    try:
        is_confirmed = typer.confirm("Erase for good?", err=True)
    except typer.Abort:
        is_confirmed = False
    if not is_confirmed:
        raise LanememError("nothing was erased. Answer yes, or give --yes.")


def _preview_text(preview: Preview) -> str:
    lines = [f"This would erase: {output.listed(preview.counts)}."]
    for name, text in preview.examples:
        lines.append(f"  {name}: {one_line(text, 80)}")
    return "\n".join(lines)


def _report_erasure(erasure: Erasure, dry_run: bool, as_json: bool) -> None:
    if as_json:
        output.emit(erasure)
        return
    if dry_run:  # The preview has said it all.
        return
    counts = erasure["forgotten"] | {"dead letters": erasure["dead_letters"]}
    output.say(f"{erasure['state'].capitalize()}: {output.listed(counts)}.")
    if erasure["state"] == HIDDEN:
        output.say("A reader still holds the old pages. A later drain finishes the scrub.")
    output.say("Out of reach:")
    for place in erasure["out_of_reach"]:
        output.say(f"  {place}")


def _memories(number: int) -> str:
    return count(number, "memory", "memories")


def backup(
    who: Who,
    path: Annotated[str, typer.Argument(help="A new .tar.gz file, or a folder for one.")],
    is_global: Global = False,
    as_json: AsJson = False,
) -> None:
    """Archive the stores, settings and runs as they are at one moment. Writers may go on."""
    with options.project(who) as project:
        made = _data_of(project, is_global).backup(path)
    output.report(as_json, made, f"Wrote {made['path']}, with {_memories(made['memories'])}.")


def restore(
    who: Who,
    path: Annotated[Path, typer.Argument(help="As `backup` wrote it.")],
    force: Annotated[bool, typer.Option("--force", help="Replace the stores that this home has.")] = False,
    is_global: Global = False,
    claim: Annotated[
        bool, typer.Option("--claim", help="Then take the Redis namespace over from an owner that is lost.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Check a backup, and put it into this home."""
    with options.project(who) as project:
        manifest = _data_of(project, is_global).restore(path, force=force, claim=claim)
    output.report(as_json, manifest, f"Restored {_memories(manifest['memories'])} as of {manifest['at']}.")


def stats(who: Who, as_json: AsJson = False) -> None:
    """Count the memories, lessons and loops that you may see, and how often memory spoke."""
    with options.project(who) as project:
        found = project.data.stats()
    heading = _memories(found["memories"])
    if found["oldest"] and found["newest"]:
        heading += f", from {found['oldest'][:10]} to {found['newest'][:10]}"
    lines = [f"{heading}: {found['stale']:,} stale, {found['replaced']:,} replaced"]
    for name, counts in found.items():
        if counts and isinstance(counts, dict) and name != "accounts":
            lines.append(f"{name.replace('_', ' ').capitalize()}: {one_line(output.listed(counts), 300)}")
    lines.append(f"On disk: {found['bytes'] / limits.MIB:,.1f} MiB")
    lines += ["Memory in the last 30 days:", *account_views.lines(found["accounts"])]
    output.report(as_json, found, "\n".join(lines))


def serve(
    who: Who,
    port: Annotated[int, typer.Option(min=0, max=65535, help="Default: any that is free.")] = 0,
    control: Annotated[
        bool, typer.Option("--control", help="Let the page steer runs, and change messages and memories.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Show runs, the inbox, memories and lessons on a local page, and print its link."""
    from lanemem.web.server import serve_pages

    def announce(url: str) -> None:
        output.report(as_json, {"url": url}, url)
        sys.stdout.flush()

    # As on Ctrl-C, the project is closed. Otherwise a run that the page has resumed would crash.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, lambda received, frame: sys.exit(128 + received))
    with options.project(who) as project:
        serve_pages(project, port, announce, control)
