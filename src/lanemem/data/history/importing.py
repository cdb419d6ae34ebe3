"""Making a memory of each commit of the current branch, once."""

from __future__ import annotations

from collections.abc import Callable
from itertools import islice
from typing import NamedTuple, TypedDict

from lanemem import files, limits, times
from lanemem.access import following
from lanemem.access.session import Session
from lanemem.config import Settings
from lanemem.data.history import messages
from lanemem.data.history.lane_work import LaneWork
from lanemem.data.history.ledger import ID_LENGTH, Ledger, LedgerLine, LeftBehind
from lanemem.data.history.log import Commit, Log
from lanemem.data.reports import ImportTally
from lanemem.errors import LanememError, TryLater
from lanemem.home import git_folders
from lanemem.identity import GIT_LOG
from lanemem.memory.hits import OF_COMMIT
from lanemem.memory.kinds import COMMIT
from lanemem.queue.envelope import Envelope

# Told how many commits have been read.
Progress = Callable[[int], None]

# Few are read at once, so that the work starts while git goes on. Many are stored at once, which is quicker.
_READ_AT_ONCE = 500
_STORED_AT_ONCE = 5000
_MOST_REVERTED = 200


class _State(TypedDict, total=False):
    """What `history.json` holds."""

    repository: str
    # Of the checkout at the last import, and the commit that was current.
    stamp: str | None
    head: str | None
    # How the list of a shallow clone's oldest commits looked.
    depth: str
    limit: int | None
    # The imported commits that `head` does not contain.
    left_behind: list[str]


class _NewWords(NamedTuple):
    """What a commit says that no imported one does."""

    text: str
    # The commit that it rewords, whose memory it replaces.
    replaced: LedgerLine | None = None
    # A commit that has said some or all of it already.
    source: LedgerLine | None = None


def take_in(settings: Settings, limit: int | None, tally: ImportTally, progress: Progress) -> int:
    """Import the newest commits of the caller's checkout, and return how many were read."""
    home = settings.home
    root = home.checkout() or "."
    if git_folders(root) is None:
        raise LanememError(f"{root} is in no git repository, so there is no history to import.")
    tally.formats.append("git")
    with Session(settings, follows_repository=False) as session:
        if tally.is_dry_run:
            return History(session, root, tally).take_newest(limit, progress)
        home.make()
        with files.Lock(home.history_lock):
            read = History(session, root, tally).take_newest(limit, progress)
        if session.pipeline.redis:
            session.pipeline.pass_on()
    return read


def count(root: str, limit: int | None) -> int:
    return len(Log(root).hashes(*_selection(limit), "HEAD"))


def _selection(limit: int | None) -> list[str]:
    """Git's options for the commits that are read."""
    if limit is None:
        return ["--no-merges"]
    return ["--no-merges", f"--max-count={limit}"]


class History:
    """One import. Its caller holds the history's lock, unless the tally is of a dry run."""

    def __init__(self, session: Session, root: str, tally: ImportTally) -> None:
        _, common = git_folders(root) or ("", "")
        self._session = session
        self._home = session.settings.home
        self._root = root
        self._tally = tally
        self._log = Log(root)
        self._depth = files.stamp(f"{common}/shallow")
        self._state: _State = files.read_state(self._home.history_state)  # type: ignore[assignment]
        self._ledger = Ledger(self._home)
        self._lanes = LaneWork(session.settings)
        self._left_behind = LeftBehind([])
        # Of the imported commits that the branch has, where any were left behind.
        self._contents_on_branch: set[tuple[str, str, str]] = set()
        self._unstored: list[Envelope] = []

    def take_newest(self, limit: int | None, progress: Progress) -> int:
        return self._take(limit, None, progress)

    def take_new(self) -> None:
        """What the branch has gained since the last import. A clone that was deepened is read anew."""
        since = self._state.get("head")
        if self._state.get("depth") != self._depth:
            since = None
        self._take(self._state.get("limit"), since, lambda done: None)

    def _take(self, limit: int | None, since: str | None, progress: Progress) -> int:
        stamp = following.stamp_of_head(self._root)  # First, so that a commit made meanwhile is not missed.
        head = self._log.head()
        left_behind = self._not_in(head)
        self._left_behind = LeftBehind(self._ledger.by_hash[name] for name in left_behind)
        if left_behind:
            for name in self._ledger.by_hash.keys() - left_behind:
                self._contents_on_branch.add(self._ledger.by_hash[name].content)
        done = 0
        if head:
            wanted = [*_selection(limit), head]
            if since:
                wanted = ["--ignore-missing", *wanted, f"^{since}"]
            commits = self._log.commits(wanted)
            while batch := list(islice(commits, _READ_AT_ONCE)):
                self._take_batch(batch)
                done += len(batch)
                progress(done)
                if len(self._unstored) >= _STORED_AT_ONCE:
                    self._store()
        if not self._tally.is_dry_run:
            self._store()
            state = _State(stamp=stamp, head=head, depth=self._depth, limit=limit, left_behind=left_behind)
            state["repository"] = following.name_of_repository(self._home, self._root)
            files.write_state(self._home.history_state, state)
        return done

    def _not_in(self, head: str | None) -> list[str]:
        """The imported commits that a commit does not contain, in the order of their import."""
        imported = self._ledger.by_hash
        if not imported or head is None:
            return list(imported)
        before = self._state.get("head")
        if before and self._log.has(before):
            outside = set(self._state.get("left_behind", ()))
            if outside:
                outside.difference_update(self._log.hashes(head, f"^{before}"))
            outside.update(self._log.hashes(before, f"^{head}"))
        else:
            outside = imported.keys() - self._log.hashes(head)
        return [name for name in imported if name in outside]

    def _take_batch(self, commits: list[Commit]) -> None:
        ids = []
        for commit in commits:
            line = self._ledger.by_hash.get(commit.hash)
            ids.append(line.memory if line else commit.hash[:ID_LENGTH])
        # A receipt stays when its memory is forgotten.
        stored = self._session.receipts(GIT_LOG, ids).value
        self._lanes.look_into(commits)
        for commit, memory_id in zip(commits, ids, strict=True):
            if memory_id in stored and commit.hash in self._ledger.by_hash:
                self._tally.known += 1
            elif envelope := self._envelope(commit, is_stored=memory_id in stored):
                self._tally.take("commits", envelope)
                if not self._tally.is_dry_run:
                    self._unstored.append(envelope)

    def _envelope(self, commit: Commit, is_stored: bool) -> Envelope | None:
        """None for a commit that is passed over, or that says nothing new."""
        if self._depth and not commit.has_parent:
            commit = commit._replace(paths=[])  # Where a shallow clone ends, every file seems to be new.
        paragraphs = messages.paragraphs(commit.message)
        line = LedgerLine.of(commit, paragraphs)
        reverted = self._reverted_by(commit)
        if reason := self._why_not(commit, line, bool(reverted)):
            self._tally.skip(commit.hash[:ID_LENGTH], reason)
            return None
        text, replaced, source = self._new_words(line, paragraphs)
        if is_stored or not text:
            if source and not is_stored:
                line = line._replace(memory=source.memory)
            self._ledger.add(line)
            self._tally.known += 1
            return None
        self._ledger.add(line)
        return self._memory(commit, text, replaced, reverted)

    def _why_not(self, commit: Commit, line: LedgerLine, is_revert: bool) -> str | None:
        if messages.is_bot(commit.author) and not is_revert:
            return "a bot made it."
        if not line.parts:
            return "it has no message."
        if self._depth and not commit.has_parent and commit.message.startswith("Merge "):
            return "it is a merge."
        if self._lanes.has_made(commit, line.subject):
            return "a lane made it, and its summary is in memory already."
        return None

    def _new_words(self, line: LedgerLine, paragraphs: list[str]) -> _NewWords:
        twin = self._ledger.by_content.get(line.content)
        if twin and twin.hash != line.hash:
            self._contents_on_branch.add(line.content)
            return _NewWords("", source=twin)
        if self._left_behind.is_empty and not self._lanes.parts:
            return _NewWords("\n\n".join(paragraphs))
        sources = self._left_behind.sources_of(line)
        has_new_parts = not sources.keys() >= set(line.parts.split(","))
        if has_new_parts and (old := self._reworded(line)):
            if self._session.known([_ref(old)]):
                return _NewWords("\n\n".join(paragraphs), replaced=old)
            return _NewWords("", source=old)  # It was forgotten.
        kept = []
        for paragraph in paragraphs:
            parts = []
            for part in messages.parts(paragraph):
                checksum = messages.checksum(part)
                if checksum not in sources and checksum not in self._lanes.parts:
                    parts.append(part)
            if parts:
                kept.append("\n".join(parts))
        return _NewWords("\n\n".join(kept), source=next(iter(sources.values()), None))

    def _reworded(self, line: LedgerLine) -> LedgerLine | None:
        """While a branch still has the old commit, another subject at the same second is another commit."""
        old = self._left_behind.reworded_as(line)
        if old is None or old.content in self._contents_on_branch:  # It was only rebased.
            return None
        if old.subject == line.subject:
            return old
        is_on_a_branch = self._log.has(old.hash) and not self._log.hashes(old.hash, "--not", "--branches")
        return None if is_on_a_branch else old

    def _reverted_by(self, commit: Commit) -> list[str]:
        """The refs of the memories whose work a commit undoes."""
        if "evert" not in commit.message:  # Revert or revert. This spares most commits the patterns.
            return []
        named = messages.reverted_hashes(commit.message)
        refs = []
        for name in named:
            if line := self._ledger.find(name):
                refs.append(_ref(line))
            elif "reversing" in commit.message:  # Git's word for the revert of a merge.
                merged = self._log.hashes("--no-merges", f"{name}^2", f"^{name}^1")
                refs += [f"{GIT_LOG}#{one[:ID_LENGTH]}" for one in merged]
        subject = messages.reverted_subject(commit.message)
        if subject and not refs:
            checksum = messages.checksum(subject)
            if summary := self._lanes.subjects.get(checksum):
                refs.append(summary)
            elif line := self._ledger.by_subject.get(checksum):
                refs.append(_ref(line))
        if not refs and not messages.is_bot(commit.author):  # A deeper import may yet bring them.
            refs = [f"{GIT_LOG}#{name[:ID_LENGTH]}" for name in named]
        return refs[:_MOST_REVERTED]

    def _memory(
        self, commit: Commit, text: str, replaced: LedgerLine | None, reverted: list[str]
    ) -> Envelope:
        fields: dict[str, object] = {
            "agent": GIT_LOG,
            "kind": COMMIT,
            "text": text,
            "made_of": OF_COMMIT + commit.hash,
            # It tells what was done once, which stays true when the files change.
            "code_marks": {},
        }
        if paths := [path for path in commit.paths if len(path) <= limits.PATH]:
            fields["paths"] = paths
        if replaced:
            fields["replaces"] = [_ref(replaced)]
        if reverted:
            fields["reverts"] = reverted
        # A wrong clock must not make one commit the newest for years.
        at = min(max(commit.time, 0) * times.SECOND, times.now())
        return Envelope(fields, commit.hash[:ID_LENGTH], at)

    def _store(self) -> None:
        """The ledger comes second, so that it never names what a crash has kept out of the store."""
        if self._unstored:
            self._send(self._unstored)
        self._unstored = []
        self._ledger.save()

    def _send(self, envelopes: list[Envelope]) -> None:
        """Git can be read again after a crash, so the commits need not pass through the queue file."""
        pipeline = self._session.pipeline
        if pipeline.redis:
            self._session.send(*envelopes)
            return
        pipeline.require_stores()
        with pipeline.locked():
            problems = pipeline.drain.apply_at_once(envelopes).problems
        if GIT_LOG in problems:
            raise TryLater(f"{problems[GIT_LOG]} The commits wait until that is mended.")


def _ref(line: LedgerLine) -> str:
    return f"{GIT_LOG}#{line.memory}"
