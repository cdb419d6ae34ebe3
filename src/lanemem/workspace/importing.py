"""Importing a workspace's Markdown files. What has been taken of each is noted, so only new text is added."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, time, tzinfo
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from lanemem import files, limits, text, times, zones
from lanemem.access.session import Session
from lanemem.errors import LanememError
from lanemem.identity import MAIN, Identity
from lanemem.memory.hits import with_title
from lanemem.memory.index import entries
from lanemem.memory.kinds import DAILY_LOG, LONG_TERM
from lanemem.queue.envelope import Envelope
from lanemem.redaction import redact
from lanemem.workspace import INBOX_FILE, dates, layout, notes, sections
from lanemem.workspace.notes import Block

_USEFUL_CHARACTERS = 1200
_MOST_CHARACTERS = 4000
# A block that was longer than this and has grown is taken in anew.
_MOST_LINES_COMPARED = 200
_PARTS_IN_AN_ENTRY = 10_000
_SENT_AT_ONCE = 2000


@dataclass
class Taken:
    memories: int = 0
    posts: int = 0
    # Each file with the reason.
    skipped: dict[str, str] = field(default_factory=dict)


class _FileKind(NamedTuple):
    """What a file's name says of the memories in it."""

    kind: str
    visibility: str
    tags: list[str]


def files_of(root: Path) -> list[str]:
    """The names of a workspace's notes, from its root."""
    if not root.is_dir():
        return []
    paths = [path for path in root.iterdir() if layout.is_long_term(path.name)]
    paths += [path for path in (root / "memory").rglob("*") if path.suffix.lower() in (".md", ".markdown")]
    names = []
    for path in paths:
        name = path.relative_to(root).as_posix()
        if name == INBOX_FILE or "/." in name or name.startswith("memory/skills/"):
            continue
        if path.is_file():
            names.append(name)
    return sorted(names)


def take_in_changed(session: Session, is_wanted: Callable[[str], object] = bool) -> Taken:
    """The files of our own workspace that have changed since they were last looked at."""
    home = session.settings.home
    root = Path(home.workspace())
    if not layout.is_workspace(root):
        return Taken()
    known = layout.state(home, root).get("files", {})
    names = []
    for name in files_of(root):
        if is_wanted(name) and files.stamp(root / name) != known.get(name):
            names.append(name)
    # They are main's, whoever happens to look.
    with Session(session.settings.replaced(agent=MAIN, run=None, lane=None, audience="direct")) as mains:
        return take_in(mains, root, names)


def take_in(
    session: Session, root: Path, names: list[str], progress: Callable[[int], None] | None = None
) -> Taken:
    if not names:
        return Taken()
    home = session.settings.home
    is_own = root == Path(home.workspace())
    home.make()
    with layout.lock(home):
        stamps = {name: files.stamp(root / name) for name in names}
        taken = _Importer(session, root, session.send).run(names, progress)
        if is_own:
            for name in taken.skipped:
                del stamps[name]
            layout.note(home, root, files=layout.state(home, root).get("files", {}) | stamps)
    return taken


def preview(session: Session, root: Path, names: list[str], show: Callable[[Envelope], None]) -> Taken:
    """What `take_in` would take. Each envelope is shown in place of being sent."""

    def show_all(*envelopes: Envelope) -> None:
        for envelope in envelopes:
            show(envelope)

    return _Importer(session, root, show_all).run(names, None)


class _Importer:
    def __init__(self, session: Session, root: Path, send: Callable[..., object]) -> None:
        self._session = session
        self._send = send
        self._root = root
        # For whom it is noted what has been taken. Our own workspace is not taken in again for each user.
        self._reader = session.settings.identity
        if root == Path(session.settings.home.workspace()):
            self._reader = Identity()
        self._zone = zones.local_zone(session.settings)
        self._taken = Taken()

    def run(self, names: list[str], progress: Callable[[int], None] | None) -> Taken:
        known = self._known_parts(names)
        rendered = self._rendered_here(names)
        waiting: list[Envelope] = []
        for name in names:
            try:
                waiting += self._envelopes(name, known.get(self._key(name), set()), rendered)
            except LanememError as error:
                self._taken.skipped[name] = str(error)
            if waiting and (len(waiting) >= _SENT_AT_ONCE or name == names[-1]):
                self._send(*waiting)
                waiting.clear()
                if progress:
                    progress(self._taken.memories)
        return self._taken

    def _key(self, name: str) -> str:
        return text.fingerprint(f"{self._reader.user} {self._reader.app} {identity_of(name)}")

    def _known_parts(self, names: list[str]) -> dict[str, set[str]]:
        """The fingerprints of what has been taken, by the file's key."""
        known: dict[str, set[str]] = {}
        for entry in self._session.entries("intake", [self._key(name) for name in names]):
            known.setdefault(entry["key"], set()).update(entry["fields"]["parts"])
        return known

    def _rendered_here(self, names: list[str]) -> dict[str, str]:
        """The refs of sections that this home rendered, with the text of those that were edited."""
        refs = set()
        edited = set()
        for name in names:
            with suppress(LanememError):
                for found in sections.found_in(files.read_workspace_file(self._root / name)):
                    refs.add(found.ref)
                    if found.is_edited:
                        edited.add(found.ref)
        if not refs:
            return {}
        rendered = dict.fromkeys(self._session.known(sorted(refs)), "")
        for memory in self._session.sources(sorted(edited), []):
            rendered[memory["ref"]] = text.squeezed(with_title(memory["title"], memory["text"]))
        return rendered

    def _envelopes(self, name: str, known: set[str], rendered: dict[str, str]) -> list[Envelope]:
        """Those for what is new in one file, and last those which note that it was taken."""
        path = self._root / name
        source = _written_by_people(files.read_workspace_file(path), rendered)
        changed = min(os.stat(path).st_mtime_ns // 10**9 * times.SECOND, times.now())
        day, at = _time_of_name(name, self._zone)
        new, parts = _new_blocks(notes.blocks(source, day, at, self._zone), known)

        envelopes = self._memories(name, new, changed)
        if "post" in _file_kind(name).tags:
            envelopes += self._posts(name, new, changed)
        for start in range(0, len(parts), _PARTS_IN_AN_ENTRY):
            some = parts[start : start + _PARTS_IN_AN_ENTRY]
            noted = entries.entry("intake", self._key(name), self._reader, parts=some)
            envelopes.append(self._session.entry_envelope(noted))
        return envelopes

    def _memories(self, name: str, new: list[Block], changed: int) -> list[Envelope]:
        kind, visibility, tags = _file_kind(name)
        key = self._key(name)
        envelopes = []
        for block in _grouped(new, is_curated=LONG_TERM in tags or "strategy" in tags):
            content = redact(block.text)
            if not content.strip():
                continue
            title = text.one_line(redact(block.title), 300)
            digest = hashlib.sha256(f"{key} {block.event} {title} {content}".encode()).hexdigest()
            envelope = self._session.writer.envelope(
                "add",
                text=content,
                id=f"w{digest[:19]}",
                at=times.to_iso(block.at or changed),
                kind=kind,
                tags=tags,
                visibility=visibility,
                title=title,
                made_of=f"file:{name}"[: limits.LABEL],
            )
            envelopes.append(envelope)
        self._taken.memories += len(envelopes)
        return envelopes

    def _posts(self, name: str, new: list[Block], changed: int) -> list[Envelope]:
        envelopes = []
        for post in notes.posts_in(name, new):
            key = "w" + text.fingerprint(f"{self._key(name)} {post.at} {post.text}")
            entry = entries.entry(
                "post",
                key,
                self._session.settings.identity,
                platform=post.platform,
                text=post.text,
                status="posted",
                url=post.url,
                file=name,
            )
            envelopes.append(self._session.entry_envelope(entry, id=key, at=times.to_iso(post.at or changed)))
        self._taken.posts += len(envelopes)
        return envelopes


def is_current(name: str) -> bool:
    """Whether a context shows this file: MEMORY.md, and the logs of the last few days."""
    if "/" not in name:
        return True
    stamp = dates.find(name)
    if stamp is None or stamp.day is None:
        return False
    return abs((date.today() - stamp.day).days) <= 3


def identity_of(name: str) -> str:
    """The same for a file that was moved into an archive."""
    return f"{_file_kind(name).kind} {Path(name).name}"


def _written_by_people(source: str, rendered: dict[str, str]) -> str:
    """What another home rendered is new to this one."""

    def is_ours(found: sections.Found, line: str) -> bool:
        if found.ref not in rendered:
            return False
        if not found.is_edited:
            return True
        said = text.squeezed(re.sub(r"^- | \(\d{4}-\d\d-\d\d\)\s*$", "", line))
        return said != "" and said in rendered[found.ref]

    return sections.without_lines(source, is_ours)


@lru_cache(maxsize=1)  # Several steps ask about the file that is being read.
def _file_kind(name: str) -> _FileKind:
    folders = name.lower().split("/")[:-1]
    stem = Path(name).stem.lower()
    if re.match(r"memory\b|memory_", stem):
        return _FileKind("context", "personal", [LONG_TERM])
    if "diary" in name.lower():
        return _FileKind("diary", "private", [])
    if "dreams" in folders or stem.startswith("dream"):
        return _FileKind("dream", "team", [])
    if stem.endswith("-posts"):
        return _FileKind("episode", "team", ["post"])
    if stem.startswith("strategy"):
        return _FileKind("pattern", "team", ["strategy"])
    if dates.find(stem):
        return _FileKind("episode", "team", [DAILY_LOG])
    return _FileKind("context", "team", [])


def _time_of_name(name: str, zone: tzinfo) -> tuple[date | None, int | None]:
    stem = Path(name).stem
    stamp = dates.find(stem)
    if stamp is None:
        return None, None
    if clock := re.match(r"[-_T]([01]\d|2[0-3])([0-5]\d)(?!\d)", stem[stamp.end :]):
        stamp = stamp._replace(clock=time(int(clock[1]), int(clock[2])))
    return stamp.day, stamp.moment(zone)


def _new_blocks(found: Iterable[Block], known: set[str]) -> tuple[list[Block], list[str]]:
    """With their fingerprints. Of a block that has grown, only the lines that were added."""
    new = []
    parts = []
    for block in found:
        lines = block.text.splitlines()
        part = _fingerprint(block.event, lines)
        if part not in known:
            added = lines[_lines_taken(block.event, lines, known) :]
            new.append(block._replace(text="\n".join(added)))
            parts.append(part)
    return new, parts


def _lines_taken(event: str, lines: list[str], known: set[str]) -> int:
    if not known:
        return 0
    for count in range(min(len(lines) - 1, _MOST_LINES_COMPARED), 0, -1):
        if _fingerprint(event, lines[:count]) in known:
            return count
    return 0


def _fingerprint(event: str, lines: list[str]) -> str:
    return text.fingerprint(text.squeezed(" ".join([event, *lines])))


def _grouped(found: list[Block], is_curated: bool) -> list[Block]:
    groups: list[Block] = []
    for block in found:
        for piece in _pieces(block):
            if groups and _belong_together(groups[-1], piece, is_curated):
                groups[-1] = piece._replace(text=f"{groups[-1].text}\n{piece.text}")
            else:
                groups.append(piece)
    return groups


def _belong_together(first: Block, second: Block, is_curated: bool) -> bool:
    """A curated file's items stand alone. Elsewhere a section's blocks stay together while they are short."""
    if first.section != second.section or len(first.text) + len(second.text) > _USEFUL_CHARACTERS:
        return False
    if first.text.endswith((":", "：")):
        return True
    return first.at == second.at and not is_curated


def _pieces(block: Block) -> Iterator[Block]:
    if len(block.text) <= _MOST_CHARACTERS:
        yield block
        return
    content = redact(block.text)  # First, or a cut might go through a secret.
    start = 0
    while len(content) - start > _MOST_CHARACTERS:
        end = _end_of_piece(content, start)
        yield block._replace(text=content[start:end])
        start = end
    yield block._replace(text=content[start:])


def _end_of_piece(content: str, start: int) -> int:
    """The end of a line, or else of a sentence or a word."""
    for sign in ("\n", ". ", "。", " "):
        place = content.rfind(sign, start + 200, start + _USEFUL_CHARACTERS)
        if place > 0:
            return place + 1
    return start + _USEFUL_CHARACTERS
