"""An agent's account of its work: where it comes from, and its way into the commit and into memory."""

from __future__ import annotations

from anyio import to_thread

from lanemem import file_paths, files, limits
from lanemem.access.session import Session
from lanemem.access.writer import ref_of
from lanemem.errors import LanememError
from lanemem.lanes.lane import Lane
from lanemem.memory import kinds
from lanemem.redaction import redact
from lanemem.runs.current_feature import summary_record
from lanemem.runs.model import AttemptRecord
from lanemem.runs.plans.shapes import Feature
from lanemem.text import cut, fingerprint, one_line, printable, squeezed, well_formed, without_blocks

TAG = "lane-summary"

_LAST_MESSAGE_BYTES = 2000
# Such as "Done." or "All tests pass."
_MOST_WORDS_OF_RECEIPT = 3


def discard(lane: Lane) -> None:
    """What an agent said before it was cut off is not about the next one's work."""
    files.remove(summary_record(lane.checklist_path))


def collect(lane: Lane, last_message: str) -> str | None:
    """What the agent gave to `lane pass`, or else its client's last message if that says anything."""
    given = files.read_state(summary_record(lane.checklist_path)).get("summary")
    discard(lane)
    if isinstance(given, str) and given.strip():
        return cut(_cleaned(given), limits.QUERY)
    message = _cleaned(without_blocks(last_message))
    if message.isascii() and len(message.split()) <= _MOST_WORDS_OF_RECEIPT:
        return None
    shortened = cut(message, _LAST_MESSAGE_BYTES)
    if shortened != message:
        return f"{shortened} [cut]"
    return message


def _cleaned(text: str) -> str:
    return printable(redact(well_formed(text))).strip()


async def add_to_commits(lane: Lane, message: str, summary: str) -> None:
    """If the agent committed all of its work itself, the summary gets a commit of its own."""
    tree = lane.worktree
    head = await tree.head()
    if head == lane.last_pass:
        return
    if squeezed(summary) in squeezed(await tree.git("cat-file", "commit", head)):
        return
    await tree.hold_at(await tree.git.make_commit(f"{head}^{{tree}}", [head], message))


async def changed_paths(lane: Lane, commit: str) -> list[str]:
    """Since the lane's last pass. As many as a memory may name, and only such as it can."""
    paths = []
    for path in await lane.worktree.git.changed_paths(lane.last_pass, commit):
        if path.isprintable() and path == file_paths.tidied(path) and len(path.encode()) <= limits.PATH:
            paths.append(path)
    return paths[: limits.PATHS]


async def keep(lane: Lane, feature: Feature, commit: str) -> None:
    """For the lane's last attempt, which has passed with this commit."""
    attempt = lane.record.attempts[-1]
    attempt.paths = await changed_paths(lane, commit)
    if attempt.summary:
        await to_thread.run_sync(_remember, lane, feature, attempt, attempt.summary)


def _remember(lane: Lane, feature: Feature, attempt: AttemptRecord, summary: str) -> None:
    # So named, it is stored once, also if a crash has the attempt judged again.
    name = "s" + fingerprint(f"{lane.context.run.id} {lane.name} {attempt.number}")
    title = one_line(feature.description, 200)
    try:
        with Session(lane.settings_for(None)) as session:
            envelope = session.writer.memory(
                summary, kinds.SUMMARY, id=name, title=title, tags=[TAG], paths=attempt.paths
            )
            session.send(envelope)
        attempt.summary_ref = ref_of(envelope)
    except LanememError as error:
        lane.log.error("cannot record the summary", reason=str(error))
