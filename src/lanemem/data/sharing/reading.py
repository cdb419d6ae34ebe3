"""Making memory say what the shared files say.

Each version of a file is stored once, as a memory. An entry says which of them the files hold now, and the
others are retired. So going back to a branch stores nothing but that entry. In its author's home, a file that
is unchanged stands for the memory that it was made of.
"""

from __future__ import annotations

import hashlib
import os
import stat
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from lanemem import file_paths, files, limits, text, times
from lanemem.access import following
from lanemem.access.session import Session
from lanemem.authority import PERSON
from lanemem.config import Settings
from lanemem.data.sharing.memory_file import MemoryFile
from lanemem.errors import LanememError, NotFound, TryLater, UsageError, describe
from lanemem.home import SHARED_FOLDER
from lanemem.identity import MAIN, SHARED_FILES
from lanemem.memory.entries import lessons
from lanemem.memory.hits import OF_SHARED_FILE, HitFields, type_of, with_title
from lanemem.memory.index import entries
from lanemem.memory.index.entries import AnyEntry, HeldRef
from lanemem.queue.envelope import Envelope

if TYPE_CHECKING:
    from lanemem.access.doctor import Finding

_LESSON = f"{MAIN}#{lessons.KIND}:"
_LARGEST_FILE = 2 * limits.TEXT
_REFS_IN_AN_ENTRY = 2000


def take_in(session: Session, root: str) -> None:
    """The caller holds the lock of the shared files."""
    home = session.settings.home
    listed = following.shared_files(root)
    stamp = following.stamp_of_files(listed.items())
    if files.read_state(home.shared_state).get("stamp") == stamp:
        return
    folder = _Folder(session)
    problems = _read_each(root, listed, folder.add)
    if envelopes := folder.envelopes():
        session.send(*envelopes)
    files.write_state(home.shared_state, {"stamp": stamp, "problems": problems})


def findings(settings: Settings) -> list[Finding]:
    """For `doctor`: each file that cannot be read. Nothing is stored."""
    from lanemem.access.doctor import OK, WARNING, Finding  # Too slow an import for a hook.

    root = following.followed_checkout(settings)
    if root is None or not (listed := following.shared_files(root)):
        return []

    def check(name: str, data: bytes, changed: int) -> None:
        _copy(MemoryFile.parse(text.decode(data, "it")), name, "unstored", changed)

    fix = "Mend the file or remove it. The others are read."
    faults = [Finding("shared files", WARNING, problem, fix) for problem in _read_each(root, listed, check)]
    return faults or [Finding("shared files", OK, text.count(len(listed), "file"))]


def _read_each(
    root: str, listed: Mapping[str, os.stat_result | None], take: Callable[[str, bytes, int], None]
) -> list[str]:
    problems = []
    for name, status in sorted(listed.items()):
        if os.path.basename(name).lower() == "readme.md":
            continue
        try:
            take(name, read(root, name, status), status.st_mtime_ns // 1000 if status else 0)
        except TryLater:  # The fault is not the file's.
            raise
        except (LanememError, OSError) as error:
            problems.append(text.printable(f"{SHARED_FOLDER}/{name} was not read: {describe(error)}"))
    return problems


def read(root: str, name: str, status: os.stat_result | None) -> bytes:
    if status is None:
        raise LanememError("it is behind a link, or may not be read.")
    if not stat.S_ISREG(status.st_mode):
        raise LanememError("it is no plain file, and links are not followed.")
    if status.st_size > _LARGEST_FILE:
        raise limits.too_long("it", _LARGEST_FILE)
    fd = os.open(f"{root}/{SHARED_FOLDER}/{name}", os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    with open(fd, "rb") as file:
        return file.read(_LARGEST_FILE)


class _Folder:
    """What the files hold now, beside what they held before."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._before = {holding["ref"]: holding for holding in session.holdings()}
        # The refs of each version that needs no second look: it is still held, or was forgotten.
        self._settled: dict[str, list[str]] = {}
        for ref, holding in self._before.items():
            was_forgotten = not holding["is_stored"] and not ref.startswith(_LESSON)
            if holding["is_held"] or was_forgotten:
                self._settled.setdefault(holding["version"], []).append(ref)
        self._agents = set(session.settings.home.agents())
        # The version that holds each ref.
        self._held: dict[str, str] = {}
        # The memories of this home that a file was made of, and that it now words otherwise.
        self._edited: set[str] = set()
        self._copies: list[Envelope] = []

    def add(self, name: str, data: bytes, changed: int) -> None:
        version = hashlib.sha256(os.fsencode(name) + b"\0" + data).hexdigest()[:16]
        for ref in self._settled.get(version) or self._refs_of(name, data, version, changed):
            self._held[ref] = version

    def _refs_of(self, name: str, data: bytes, version: str, changed: int) -> list[str]:
        shared = MemoryFile.parse(text.decode(data, "it"))
        original = self._original(shared)
        if original and type_of(original) == "memory" and shared.says_the_same_as(MemoryFile.of(original)):
            return [original["ref"]]
        refs = [f"{SHARED_FILES}#{version}"]
        if refs[0] not in self._before:
            self._copies.append(_copy(shared, name, version, changed))
        if original is None:
            return refs
        if type_of(original) == "lesson":
            if shared.text.strip() in self._wordings(original):
                refs.append(original["ref"])
        elif original["origin"] != PERSON:  # The owner's words give way only to a file that once had them.
            self._edited.add(original["ref"])
        return refs

    def _original(self, shared: MemoryFile) -> HitFields | None:
        """What the file says that it was made of, if that is in this home and could have been shared."""
        agent = shared.identity.partition("#")[0]
        if agent not in self._agents or agent == SHARED_FILES:
            return None
        try:
            hit = self._session.show(shared.identity).value
        except (NotFound, UsageError):
            return None
        if hit["visibility"] != "team" or hit["user"] or type_of(hit) == "capture" or "commit" in hit:
            return None
        return hit

    def _wordings(self, lesson: HitFields) -> list[str]:
        steps = self._session.entries(lessons.KIND, [lesson["ref"].removeprefix(_LESSON)])
        return [(step["fields"].get("text") or "").strip() for step in steps]

    def envelopes(self) -> list[Envelope]:
        were_held = {ref for ref, holding in self._before.items() if holding["is_held"]}
        dropped = sorted((were_held | (self._edited - self._before.keys())) - self._held.keys())
        held = []
        for ref, version in self._held.items():
            if ref not in were_held or self._before[ref]["version"] != version:
                held.append(HeldRef(ref=ref, version=version))
        envelopes = list(self._copies)
        me = self._session.settings.identity
        for start in range(0, max(len(held), len(dropped)), _REFS_IN_AN_ENTRY):
            some = slice(start, start + _REFS_IN_AN_ENTRY)
            change = entries.entry("shared", SHARED_FOLDER, me, held=held[some], dropped=dropped[some])
            envelopes.append(self._session.entry_envelope(change))
        back = [ref for ref in self._held if ref in self._before and ref not in were_held]
        envelopes += self._placements(dropped, are_held=False)
        envelopes += self._placements(back, are_held=True)
        return envelopes

    def _placements(self, refs: list[str], are_held: bool) -> Iterator[Envelope]:
        """An author's lesson is retired with its file, and comes back to where it stood."""
        for ref in refs:
            if not ref.startswith(_LESSON):
                continue
            steps = self._session.entries(lessons.KIND, [ref.removeprefix(_LESSON)])
            steps = [step for step in steps if step["visibility"] == "team" and not step["user"]]
            if not steps:
                continue
            placement = _placement_before_retiring(steps) if are_held else lessons.COMPOST
            last = steps[-1]
            owner = self._session.settings.replaced(app=last["app"]).identity
            line = last["fields"].get("line")
            yield self._session.entry_envelope(
                entries.entry(lessons.KIND, last["key"], owner, placement=placement, line=line)
            )


def _placement_before_retiring(steps: Sequence[AnyEntry]) -> str:
    for step in reversed(steps):
        placement: str | None = step["fields"].get("placement")
        if placement and placement != lessons.COMPOST:
            return placement
    return lessons.WORKING


def _copy(shared: MemoryFile, name: str, version: str, changed: int) -> Envelope:
    line: dict[str, object] = {
        "agent": SHARED_FILES,
        "kind": shared.kind,
        "title": shared.title,
        "text": shared.text,
        "tags": shared.tags,
        "app": shared.app or None,
        "origin": "external" if shared.is_external else None,
        "made_of": text.well_formed(text.one_line(text.printable(OF_SHARED_FILE + name), limits.LABEL)),
        "solved_error": shared.solved_error,
        # People keep it true. A clone's files are all newer than it, so their times say nothing.
        "code_marks": {},
    }
    # Where the text names them, the index finds a bare `rates.py` in any folder.
    if shared.paths and shared.paths != file_paths.named_in(with_title(shared.title, shared.text)):
        line["paths"] = shared.paths
    return Envelope(line, version, min(shared.at or changed, times.now()))
