"""Commands that bring in what is known already, and that give it to the team."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from lanemem.api.data import NEWEST_COMMITS, Candidate, Data, ImportReport
from lanemem.cli import options, output
from lanemem.cli.data_commands import Global, data_of, listed
from lanemem.cli.options import AsJson, Who
from lanemem.errors import UsageError
from lanemem.text import one_line


def import_(
    who: Who,
    path: Annotated[
        Path | None,
        typer.Argument(
            help="A folder or a file. Default: this project's decision records and Claude's notes."
        ),
    ] = None,
    git: Annotated[bool, typer.Option("--git", help="Take the current branch's commits.")] = False,
    limit: Annotated[
        int | None, typer.Option(min=1, help=f"How many of the newest commits. Default: {NEWEST_COMMITS:,}.")
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Take all commits, however many.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what would come in.")] = False,
    is_global: Global = False,
    as_json: AsJson = False,
) -> None:
    """Take in git's history, decision records, transcripts, another tool's memory or an export."""
    if (limit or everything) and not git:
        raise UsageError("--limit and --all count commits, so they go with --git.")
    if limit and everything:
        raise UsageError("give either --limit or --all.")
    if is_global and (git or path is None):
        raise UsageError("--global takes only the path of what `export --global` wrote.")
    if not everything:
        limit = limit or NEWEST_COMMITS
    with options.project(who) as project:
        report = run_import(data_of(project, is_global), path, git, limit, dry_run)
    output.report(as_json, report, import_text(report))


def run_import(data: Data, path: Path | None, git: bool, limit: int | None, dry_run: bool) -> ImportReport:
    with _progress(data, git and path is None, limit) as on_progress:
        return data.import_(path, git=git, limit=limit, dry_run=dry_run, on_progress=on_progress)


@contextmanager
def _progress(data: Data, is_history: bool, limit: int | None) -> Iterator[Callable[[int], None]]:
    """A bar on a terminal, and elsewhere a line each second."""
    if is_history and sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import MofNCompleteColumn, Progress

        columns = (*Progress.get_default_columns()[:2], MofNCompleteColumn())
        with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task("Reading commits", total=None)

            def advance(done: int) -> None:
                if bar.tasks[0].total is None:
                    bar.update(task, total=data.count_commits(limit))
                bar.update(task, completed=done, refresh=True)

            yield advance
        return
    shown_at = time.monotonic()

    def show_line(done: int) -> None:
        nonlocal shown_at
        if time.monotonic() - shown_at > 1:
            output.progress(f"Read {done:,} so far.")
            shown_at = time.monotonic()

    yield show_line


def import_text(report: ImportReport) -> str:
    new = "Would take" if report["dry_run"] else "New"
    lines = [f"Read {' and '.join(report['formats'])}. {new}: {listed(report['imported'])}."]
    for example in report["examples"]:
        lines.append(f"  {example['kind']}: {one_line(example['text'], 160)}")
    left_out = sum(report["imported"].values()) - len(report["examples"])
    if report["examples"] and left_out > 0:
        lines.append(f"  and {left_out:,} more")
    if report["already_there"]:
        lines.append(f"Already there: {report['already_there']:,}.")
    for skipped in report["skipped"]:
        lines.append(f"Skipped {skipped['count']:,} ({skipped['first']}): {skipped['reason']}")
    if report["imported"].get("commits") and not report["dry_run"]:
        lines.append('Ask it something: lanemem recall "why is it like this" --path FILE')
    return "\n".join(lines)


def share(
    who: Who,
    refs: Annotated[
        list[str] | None, typer.Argument(help="Memories, fixes or lesson:NAME. With none, it suggests some.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Put memories into the repository as files in .agents/memory, which every clone reads."""
    with options.project(who) as project:
        if not refs:
            candidates = project.data.worth_sharing()
            output.report(as_json, {"shared": [], "candidates": candidates}, _candidates_text(candidates))
            return
        written = project.data.share(*refs)
    lines = [f"{file['action'].capitalize()} {file['file']}" for file in written]
    if any(file["action"] != "unchanged" for file in written):
        lines.append("Nothing is committed. Review and commit it like any other change.")
    output.report(as_json, {"shared": written, "candidates": []}, "\n".join(lines))


def _candidates_text(candidates: list[Candidate]) -> str:
    if not candidates:
        return "Nothing stands out yet. `lanemem share REF` shares any memory that the team may see."
    lines = []
    for candidate in candidates:
        lines.append(f"{candidate['ref']} | {candidate['kind']} | {candidate['why']}")
        lines.append(output.indented(one_line(candidate["text"], 200)))
    lines.append("`lanemem share REF...` writes those that you choose.")
    return "\n".join(lines)
