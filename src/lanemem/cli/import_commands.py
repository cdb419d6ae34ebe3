"""Commands that bring in what is known already, and that give it to the team."""

from pathlib import Path
from typing import Annotated

import typer

from lanemem.api.data import NEWEST_COMMITS, Candidate
from lanemem.cli import importing, options, output
from lanemem.cli.data_commands import Global
from lanemem.cli.options import AsJson, Who
from lanemem.text import indented, one_line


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
    importing.import_(who, path, git, limit, everything, dry_run, is_global, as_json)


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
        lines.append(indented(one_line(candidate["text"], 200)))
    lines.append("`lanemem share REF...` writes those that you choose.")
    return "\n".join(lines)
