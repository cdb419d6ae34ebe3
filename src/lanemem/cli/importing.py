"""`lanemem import`, shared by typer and the fast route, which spares `import --git` a tenth of its time."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from lanemem.api.data import NEWEST_COMMITS, Data, ImportReport
from lanemem.api.project import Project
from lanemem.cli import output
from lanemem.errors import UsageError
from lanemem.text import one_line

StrPath = str | os.PathLike[str]


def import_(
    who: dict[str, str | None],
    path: StrPath | None = None,
    git: bool = False,
    limit: int | None = None,
    everything: bool = False,
    dry_run: bool = False,
    is_global: bool = False,
    as_json: bool = False,
) -> None:
    if (limit or everything) and not git:
        raise UsageError("--limit and --all count commits, so they go with --git.")
    if limit and everything:
        raise UsageError("give either --limit or --all.")
    if is_global and (git or path is None):
        raise UsageError("--global takes only the path of what `export --global` wrote.")
    if not everything:
        limit = limit or NEWEST_COMMITS
    with Project(on_notice=output.notice, **who) as project:
        report = run_import(project.global_data if is_global else project.data, path, git, limit, dry_run)
    output.report(as_json, report, import_text(report))


def run_import(data: Data, path: StrPath | None, git: bool, limit: int | None, dry_run: bool) -> ImportReport:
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
    lines = [f"Read {' and '.join(report['formats'])}. {new}: {output.listed(report['imported'])}."]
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
