"""Fixes at a lane's checks: learned when one fails and then passes, and shown in the prompt between."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from anyio import to_thread

from lanemem import limits, times
from lanemem.access.failures import Failures, last_seen, ref_of_note
from lanemem.config import Settings
from lanemem.context.fixes import changes
from lanemem.context.fixes.learning import Learner
from lanemem.context.fixes.lookup import Fixes, fixes_in
from lanemem.errors import LanememError
from lanemem.git.commands import Git, joined
from lanemem.git.worktree import Worktree
from lanemem.lanes import failures
from lanemem.memory.format.block import Block
from lanemem.memory.language.error_lines import Output
from lanemem.redaction import redact
from lanemem.text import fingerprint, one_line, printable

if TYPE_CHECKING:
    from lanemem.access.failures import Action, Failure
    from lanemem.lanes.lane import Lane

# Among an agent's sessions, the name of the supervisor's.
_SESSION = "its checks"
_MOST_FILES_READ = 20


async def note_check(
    lane: Lane, check: str, feature_id: str, tree: Worktree, log: Path, has_passed: bool
) -> None:
    """Learning is no part of the verdict, so nothing that goes wrong here fails a lane."""
    settings = lane.settings_for(None)
    if not settings["fixes.learn"] or (has_passed and not Failures(settings).exist()):
        return
    key = fingerprint(f"{feature_id} {check}")
    try:
        if has_passed:
            await _passed(lane, settings, check, key, tree)
        else:
            output = await to_thread.run_sync(failures.read_output, log, tree.folder)
            await to_thread.run_sync(_failed, settings, check, key, await tree.head(), output)
    except (LanememError, OSError) as error:
        lane.log.warning("cannot learn from a check", reason=str(error))


def for_attempt(lane: Lane, failure: str | None) -> Fixes:
    """The fixes to ask for with a prompt that tells of a failure."""
    if not failure:
        return Fixes([])
    # The prompt has only the end of a check's output. What was kept of the check has its key lines.
    lines = failures.key_lines(Output(failure.partition("\n")[2], str(lane.worktree.folder)))
    lines += Output(failure).lines()
    own_note = None
    if (kept := Failures(lane.settings_for(None))).exist():
        with kept:
            if current := _told_of(kept, failure):
                lines = current["key_lines"] + lines
                own_note = ref_of_note(current)
    return Fixes(lines, own_note=own_note)


def note_shown(lane: Lane, failure: str | None, block: Block) -> None:
    shown = fixes_in(block)
    settings = lane.settings_for(None)
    if not (failure and shown and settings["fixes.learn"]):
        return
    with Failures(settings) as kept:
        if current := _told_of(kept, failure):
            Learner(settings, kept, _SESSION).showed(current, shown)


def _told_of(kept: Failures, failure: str) -> Failure | None:
    """The latest failure of the check that a text is about."""
    for one in sorted(kept.unsolved(_SESSION), key=last_seen, reverse=True):
        if not one["gone"] and one["check"] and f"`{one['check']}`" in failure:
            return one
    return None


def _failed(settings: Settings, check: str, key: str, commit: str, output: Output) -> None:
    with Failures(settings) as kept:
        key_lines = failures.key_lines(output)
        learner = Learner(settings, kept, _SESSION)
        if failure := learner.failed([key], key_lines, checkout=None, has_acted=True):
            failure["check"] = redact(check)
            failure["commit"] = commit


async def _passed(lane: Lane, settings: Settings, check: str, key: str, tree: Worktree) -> None:
    commits = await to_thread.run_sync(_failing_commits, settings, key)
    if not commits:
        return
    head = await tree.head()
    work = {commit: await _changes(tree.git, commit, head) for commit in commits}
    # Dated within the attempt, so that the fix shares the fate of that attempt's work.
    ended = lane.record.attempts[-1].ended if lane.record.attempts else None
    at = round(ended * times.SECOND) - 1000 if ended else None

    def learn() -> None:
        with Failures(settings) as kept:
            learner = Learner(settings, kept, _SESSION)
            for failure in learner.ended_by([key]):
                command = printable(one_line(redact(check), 200))
                learner.passed(failure, [command], work.get(failure["commit"] or "", []), at)

    await to_thread.run_sync(learn)


def _failing_commits(settings: Settings, key: str) -> set[str]:
    with Failures(settings) as kept:
        return {one["commit"] for one in Learner(settings, kept, _SESSION).ended_by([key]) if one["commit"]}


async def _changes(git: Git, old: str, new: str) -> list[Action]:
    paths = await git.changed_paths(old, new)
    if not paths:
        return []
    # A file can be committed in spite of being ignored.
    answer = await git.ask("check-ignore", "--no-index", "-z", "--stdin", given=joined(paths))
    ignored = (answer or "").split("\0")
    actions = []
    for path in paths:
        before = after = None
        if len(paths) <= _MOST_FILES_READ and path not in ignored:
            before, after = await _content(git, old, path), await _content(git, new, path)
        name = printable(redact(path))[-limits.LABEL :]
        actions.append(changes.of_file(_SESSION, name, before, after, is_new=before == ""))
    return actions[::-1]


async def _content(git: Git, commit: str, path: str) -> str | None:
    """Empty if the commit has no such file, and None if that is large or no plain file."""
    listed = await git("ls-tree", "--long", commit, "--", f":(literal){path}")
    if not listed:
        return ""
    _, kind, blob, size = listed.partition("\t")[0].split()
    if kind != "blob" or int(size) > changes.LARGEST:
        return None
    return (await git.raw("cat-file", "blob", blob)).decode(errors="replace")
