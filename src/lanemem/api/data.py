"""All of the data: in, out and away."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, cast

from lanemem import times
from lanemem.access import account_totals
from lanemem.access.account_totals import Accounts, Totals
from lanemem.access.overview import Export, Statistics, statistics
from lanemem.api.part import Part
from lanemem.data.reports import (
    DRY_RUN,
    ERASED,
    HIDDEN,
    NEWEST_COMMITS,
    Backup,
    Candidate,
    Erasure,
    ImportReport,
    ImportTally,
    Manifest,
    Preview,
    SharedFile,
)
from lanemem.errors import LanememError, UsageError
from lanemem.memory.hits import HitFields
from lanemem.text import count

# Each operation imports its own module, so that `stats` does not load the importers and tarfile.
if TYPE_CHECKING:
    from lanemem.data.selection import Selection
    from lanemem.memory.upkeep.contents import ExportedRow

__all__ = [
    "DRY_RUN",
    "ERASED",
    "HIDDEN",
    "NEWEST_COMMITS",
    "Accounts",
    "Backup",
    "Candidate",
    "Data",
    "Erasure",
    "ImportReport",
    "Manifest",
    "Preview",
    "SharedFile",
    "Statistics",
    "Totals",
]

_MOST_EXAMPLES = 10
_MOST_REFS = 1000
# SQLite's integers end not far below.
_EARLIEST = -(2**62)


class Data(Part):
    """`project.data`. Nothing here asks before it erases or replaces."""

    def export(self, *, everything: bool = False) -> Iterator[ExportedRow]:
        """All agents' memories, messages, lessons and loops. `everything` adds what you may not see.

        If a store cannot be read, the others' rows come first and then a LanememError.
        """
        rows = Export(self._session, everything)
        for row in rows:
            if self._settings.is_global and row["type"] == "memory":
                cast(HitFields, row)["is_global"] = True
            yield row
        if rows.hidden:
            self._notice(f"left out {count(rows.hidden, 'row')} that you may not see. --all includes them.")
        if rows.problems:
            raise LanememError(f"the export is incomplete: {' '.join(rows.problems)}")

    def import_(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        git: bool = False,
        limit: int | None = NEWEST_COMMITS,
        dry_run: bool = False,
        on_progress: Callable[[int], None] | None = None,
    ) -> ImportReport:
        """Take in what a path holds, and with `git` the current branch's newest commits, up to `limit`.

        With neither, it takes the project's decision records and Claude Code's memory of it. Repeating it
        adds only what is new. `on_progress` is told now and then how many things have been read.
        """
        tally = ImportTally(dry_run)
        progress = on_progress or _ignore_progress
        if git and path is not None and self._is_the_checkout(path):  # As in `import --git .`
            path = None
        if path is not None or not git:
            self._import_files(path, tally, progress)
        if git:
            self._import_history(limit, tally, progress)
        return tally.report()

    def count_commits(self, limit: int | None = NEWEST_COMMITS) -> int:
        """How many `import_` would read with `git`."""
        from lanemem.data.history import importing

        return importing.count(self._settings.home.checkout() or ".", limit)

    def _is_the_checkout(self, path: str | os.PathLike[str]) -> bool:
        return os.path.realpath(path) == os.path.realpath(self._settings.home.nearest_checkout())

    def _import_files(
        self, path: str | os.PathLike[str] | None, tally: ImportTally, progress: Callable[[int], None]
    ) -> None:
        from lanemem.data.importers import formats

        formats.take_in(self._session, None if path is None else Path(path), tally, progress)
        if not tally.formats:
            raise UsageError(
                "found no decision records, and no memory of Claude Code's. "
                "Give a path, or --git for the history."
            )
        has_scope = bool(self._settings.identity.tags().keys() - {"agent"})
        if has_scope and "lanemem" in tally.formats:
            self._notice("an export keeps its own run, lane, user and app, so yours were not applied.")

    def _import_history(self, limit: int | None, tally: ImportTally, progress: Callable[[int], None]) -> None:
        from lanemem.data.history import importing

        if limit is not None and (type(limit) is not int or limit < 1):
            raise UsageError("the limit must be a whole number, 1 or more.")
        if importing.take_in(self._settings, limit, tally, progress) == limit:
            self._notice(
                f"read only the newest {count(limit or 0, 'commit')}. --all takes the older ones too."
            )

    def share(self, *refs: str) -> list[SharedFile]:
        """Write memories, fixes or lessons into the checkout's `.agents/memory`. Nothing is committed."""
        from lanemem.data.sharing import writing

        root = self._checkout()
        written = writing.share(self._session, root, refs)
        if written and writing.is_ignored(root, written[0]["file"]):
            self._notice(f"git ignores {written[0]['file']}, so no clone gets it. Change your .gitignore.")
        return written

    def worth_sharing(self) -> list[Candidate]:
        """What the team may see and no file holds yet, the best proven first."""
        from lanemem.data.sharing import writing

        found = writing.candidates(self._session, self._checkout())
        for problem in self._session.unreadable_files():
            self._notice(problem)
        return found

    def _checkout(self) -> str:
        root = self._settings.home.checkout()
        if root is None or self._settings.is_global:
            raise LanememError("only a project's checkout can hold shared files. Go into one.")
        return root

    def forget(
        self,
        *refs: str,
        agent: str | None = None,
        run: str | None = None,
        lane: str | None = None,
        user: str | None = None,
        app: str | None = None,
        dry_run: bool = False,
        on_preview: Callable[[Preview], None] | None = None,
    ) -> Erasure:
        """Erase memories, and what was derived from them.

        A ref names a memory that you may see, or is `lesson:NAME` or the id of a message, a loop or a post.
        Without refs, every row with exactly the given values goes, whoever may see it. They are never taken
        from the project's identity. `on_preview` is shown what would go, and stops the erasure by raising.
        """
        from lanemem.data import erasure, selection

        scope = self._scope(agent=agent, run=run, lane=lane, user=user, app=app)
        if not refs and not scope:
            raise UsageError("say what to forget: refs, or --user, --app, --run, --lane or --agent.")
        erasure.catch_up(self._session)
        if refs:
            selected = selection.by_refs(self._session, refs, scope)
        else:
            selected = selection.by_scope(self._settings.home, scope)
        return self._erase(selected, dry_run, on_preview)

    def prune(
        self,
        older_than: str,
        *,
        agent: str | None = None,
        run: str | None = None,
        lane: str | None = None,
        dry_run: bool = False,
        on_preview: Callable[[Preview], None] | None = None,
    ) -> Erasure:
        """Erase old memories and read messages, within your user and app, as `forget` does.

        `older_than` is an age such as 90d or 12w. What is cited, long-term or verified since is spared.
        """
        from lanemem.data import erasure, selection

        before = _moment_ago(older_than)
        me = self._settings.identity
        scope = self._scope(agent=agent, run=run, lane=lane, user=me.user, app=me.app)
        erasure.catch_up(self._session)
        old = selection.older_than(self._settings.home, scope, before, selection.shared_refs(self._session))
        return self._erase(old, dry_run, on_preview)

    def backup(self, path: str | os.PathLike[str]) -> Backup:
        """Archive the stores, settings and runs as they are at one moment. Writers may go on.

        `path` is a new .tar.gz file, or a folder for one. A folder that ends in a slash is made if need be.
        """
        from lanemem.data import backups

        if os.fspath(path).endswith("/"):
            os.makedirs(path, exist_ok=True)
        return backups.back_up(self._session.pipeline, Path(path))

    def restore(self, path: str | os.PathLike[str], *, force: bool = False, claim: bool = False) -> Manifest:
        """Check a backup, and put it into this home. Only with `force` does it replace stores.

        With `claim`, the home then takes the Redis namespace over from an owner whose disk is lost.
        """
        from lanemem.data import backups

        had_stores = bool(self._settings.home.agents())
        manifest = backups.restore(self._session, Path(path), force, claim)
        if had_stores:
            self._notice("what was stored after the backup is gone, and what was forgotten after it is back.")
        return manifest

    def stats(self) -> Statistics:
        """Count the memories, lessons and loops that you may see."""
        return statistics(self._session)

    def _scope(self, **values: str | None) -> dict[str, str]:
        scope = {key: value for key, value in values.items() if value is not None}
        self._settings.replaced(**scope)  # Refuses a value that is no name.
        return scope

    def accounts(self) -> Accounts:
        """How often memory spoke in the last 30 days, in how many bytes, and what agents then opened."""
        return account_totals.of_last_days(self._session)

    def _erase(
        self, selected: Selection, dry_run: bool, on_preview: Callable[[Preview], None] | None
    ) -> Erasure:
        from lanemem.data import erasure

        counts = selected.counts()
        refs = [row.ref for row in selected.rows_with_text()[:_MOST_REFS]]
        report = Erasure(state=DRY_RUN, forgotten=counts, refs=refs, out_of_reach=[])
        if on_preview:
            on_preview(Preview(counts, selected.examples(_MOST_EXAMPLES)))
        if not dry_run:
            outcome = erasure.erase(self._session, selected)
            report["state"] = outcome.state
            report["out_of_reach"] = outcome.out_of_reach
            report["dead_letters"] = outcome.dead_letters
        return report


def _moment_ago(age: str) -> int:
    if age.strip().endswith(("m", "M")):
        raise UsageError(f"--older-than {age} could mean minutes or months. Write it in days, like 180d.")
    if age.isdecimal():
        age += "d"
    seconds = times.duration("--older-than", age)
    return max(times.now() - round(seconds * times.SECOND), _EARLIEST)


def _ignore_progress(done: int) -> None:
    pass
