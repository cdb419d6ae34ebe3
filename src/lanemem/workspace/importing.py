"""Importing a workspace's Markdown files. What has been taken of each is noted, so only new text is added."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, time, tzinfo
from pathlib import Path

from lanemem import files, limits, text, times, zones
from lanemem.access.session import Session
from lanemem.errors import LanememError
from lanemem.identity import MAIN, Identity
from lanemem.memory.hits import with_title
from lanemem.memory.index import entries
from lanemem.memory.kinds import DAILY_LOG, LONG_TERM
from lanemem.queue.envelope import Envelope
from lanemem.redaction import redact
from lanemem.workspace import INBOX_FILE, dates, layout, notes, post_logs, sections
from lanemem.workspace.notes import Block

_USEFUL_CHARACTERS, _MOST_CHARACTERS = 1200, 4000
_PARTS_IN_AN_ENTRY = 10_000
_SENT_AT_ONCE = 2000


@dataclass
class Taken:
    memories: int = 0
    posts: int = 0
    # Each file with the reason.
    skipped: dict[str, str] = field(default_factory=dict)


def files_of(root: Path) -> list[str]:
    top = [path for path in root.iterdir() if layout.is_long_term(path.name)] if root.is_dir() else []
    inner = [path for path in (root / "memory").rglob("*") if path.suffix.lower() in (".md", ".markdown")]
    names = (path.relative_to(root).as_posix() for path in (*top, *inner) if path.is_file())
    return sorted(
        name
        for name in names
        if name != INBOX_FILE and "/." not in name and not name.startswith("memory/skills/")
    )


def take_in_changed(session: Session, is_wanted: Callable[[str], object] = bool) -> Taken:
    """The files of our own workspace that have changed since they were last looked at."""
    home = session.settings.home
    root = Path(home.workspace())
    if not layout.is_workspace(root):
        return Taken()
    known = layout.state(home, root).get("files", {})
    names = [
        name for name in files_of(root) if is_wanted(name) and files.stamp(root / name) != known.get(name)
    ]
    # They are main's, whoever happens to look.
    with Session(session.settings.replaced(agent=MAIN, run=None, lane=None, audience="direct")) as mains:
        return take_in(mains, root, names)


def take_in(
    session: Session, root: Path, names: list[str], progress: Callable[[int], None] | None = None
) -> Taken:
    home = session.settings.home
    importer = _Importer(session, is_own=root == Path(home.workspace()))
    if not names:
        return importer.taken
    home.make()
    with layout.lock(home):
        stamps = {name: files.stamp(root / name) for name in names}
        importer.run(root, names, progress or (lambda done: None))
        if importer.is_own:
            read = {name: stamp for name, stamp in stamps.items() if name not in importer.taken.skipped}
            layout.note(home, root, files=layout.state(home, root).get("files", {}) | read)
    return importer.taken


class _Importer:
    def __init__(self, session: Session, is_own: bool) -> None:
        self.taken, self.is_own = Taken(), is_own
        self._session = session
        self._me = session.settings.identity
        # Our own workspace is taken in once, and not again for each user who looks.
        self._reader = Identity() if is_own else self._me

    def run(self, root: Path, names: list[str], progress: Callable[[int], None]) -> None:
        known: dict[str, set[str]] = {}
        for row in self._session.read("entries", kind="intake", keys=list(map(self._key, names))):
            known.setdefault(row["key"], set()).update(row["fields"]["parts"])
        rendered = self._known_renders(root, names)
        zone, waiting = zones.local_zone(self._session.settings), list[Envelope]()
        for name in names:
            try:
                source = _written_by_people(files.read_workspace_file(root / name), rendered)
                found = notes.blocks(source, *_time_of_name(name, zone), zone)
                changed = min(os.stat(root / name).st_mtime_ns // 10**9 * times.SECOND, times.now())
                waiting += self._envelopes(name, found, known.get(self._key(name), set()), changed)
            except LanememError as error:
                self.taken.skipped[name] = str(error)
            if waiting and (len(waiting) >= _SENT_AT_ONCE or name == names[-1]):
                self._session.send(*waiting)
                waiting.clear()
                progress(self.taken.memories)

    def _key(self, name: str) -> str:
        return text.fingerprint(f"{self._reader.user} {self._reader.app} {identity_of(name)}")

    def _known_renders(self, root: Path, names: list[str]) -> dict[str, str]:
        """The refs of sections that this home rendered, with the text of those that were edited."""
        found: set[sections.Found] = set()
        for name in names:
            with suppress(LanememError):
                found.update(sections.found_in(files.read_workspace_file(root / name)))
        if not found:
            return {}
        known = dict.fromkeys(self._session.read("known", refs=sorted({one.ref for one in found})), "")
        edited = self._session.read(
            "sources", refs=sorted({one.ref for one in found if one.is_edited}), cursors=[]
        )
        return known | {one["ref"]: text.squeezed(with_title(one["title"], one["text"])) for one in edited}

    def _envelopes(self, name: str, found: Iterable[Block], known: set[str], changed: int) -> list[Envelope]:
        kind, visibility, tags = _nature(name)
        new, parts = _new_blocks(found, known)
        envelopes = []
        for block in _grouped(new, is_curated=bool({LONG_TERM, "strategy"} & set(tags))):
            content, title = redact(block.text), text.one_line(redact(block.title), 300)
            digest = hashlib.sha256(f"{self._key(name)} {block.event} {title} {content}".encode()).hexdigest()
            fields = {
                "id": f"w{digest[:19]}",
                "at": times.to_iso(block.at or changed),
                "kind": kind,
                "tags": tags,
            }
            fields |= {"visibility": visibility, "title": title, "made_of": f"file:{name}"[: limits.LABEL]}
            envelopes += (
                [self._session.writer.envelope("add", text=content, **fields)] if content.strip() else []
            )
        self.taken.memories += len(envelopes)
        envelopes += self._posts(name, new, changed) if "post" in tags else []
        for start in range(0, len(parts), _PARTS_IN_AN_ENTRY):
            noted = entries.entry(
                "intake", self._key(name), self._reader, parts=parts[start : start + _PARTS_IN_AN_ENTRY]
            )
            envelopes.append(self._session.entry_envelope(noted))
        return envelopes

    def _posts(self, name: str, new: list[Block], changed: int) -> list[Envelope]:
        envelopes = []
        for at, fields in post_logs.posts_in(name, new):
            key = "w" + text.fingerprint(f"{self._key(name)} {at} {fields['text']}")
            post = entries.entry("post", key, self._me, "team", **fields)
            envelopes.append(self._session.entry_envelope(post, id=key, at=times.to_iso(at or changed)))
        self.taken.posts += len(envelopes)
        return envelopes


def is_current(name: str) -> bool:
    """Whether a context shows this file: MEMORY.md, and the logs of the last few days."""
    day = dates.find(name)
    return "/" not in name or bool(day and day.day and abs((date.today() - day.day).days) <= 3)


def identity_of(name: str) -> str:
    """The same for a file that was moved into an archive."""
    return f"{_nature(name)[0]} {Path(name).name}"


def _written_by_people(source: str, rendered: dict[str, str]) -> str:
    """What another home rendered is new to this one."""

    def is_ours(found: sections.Found, line: str) -> bool:
        said = text.squeezed(re.sub(r"^- | \(\d{4}-\d\d-\d\d\)\s*$", "", line))
        return found.ref in rendered and (not found.is_edited or (bool(said) and said in rendered[found.ref]))

    return sections.without_lines(source, is_ours)


def _nature(name: str) -> tuple[str, str, list[str]]:
    """The kind, visibility and tags of a file's memories."""
    folders, stem = name.lower().split("/")[:-1], Path(name).stem.lower()
    if re.match(r"memory\b|memory_", stem):
        return "context", "personal", [LONG_TERM]
    if "diary" in name.lower():
        return "diary", "private", []
    if "dreams" in folders or stem.startswith("dream"):
        return "dream", "team", []
    if stem.endswith("-posts"):
        return "episode", "team", ["post"]
    if stem.startswith("strategy"):
        return "pattern", "team", ["strategy"]
    return ("episode", "team", [DAILY_LOG]) if dates.find(stem) else ("context", "team", [])


def _time_of_name(name: str, zone: tzinfo) -> tuple[date | None, int | None]:
    stamp = dates.find(Path(name).stem)
    if stamp is None:
        return None, None
    if clock := re.match(r"[-_T]([01]\d|2[0-3])([0-5]\d)(?!\d)", Path(name).stem[stamp.end :]):
        stamp = stamp._replace(clock=time(int(clock[1]), int(clock[2])))
    return stamp.day, stamp.moment(zone)


def _new_blocks(found: Iterable[Block], known: set[str]) -> tuple[list[Block], list[str]]:
    """Of a block that has grown, only the lines that were added."""
    new, parts = [], []
    for block in found:
        lines = block.text.splitlines()

        def part(count: int, block: Block = block, lines: list[str] = lines) -> str:
            return text.fingerprint(text.squeezed(" ".join([block.event, *lines[:count]])))

        if part(len(lines)) in known:
            continue
        taken = next((n for n in range(min(len(lines) - 1, 200), 0, -1) if known and part(n) in known), 0)
        new.append(block._replace(text="\n".join(lines[taken:])))
        parts.append(part(len(lines)))
    return new, parts


def _grouped(found: list[Block], is_curated: bool) -> Iterator[Block]:
    """A curated file's items stand alone. Elsewhere a section's blocks stay together while they are short."""
    current: Block | None = None
    for block in (piece for whole in found for piece in _pieces(whole)):
        fits = (
            current
            and current.section == block.section
            and len(current.text + block.text) <= _USEFUL_CHARACTERS
        )
        if (
            current
            and fits
            and ((current.at == block.at and not is_curated) or current.text.endswith((":", "：")))
        ):
            current = block._replace(text=f"{current.text}\n{block.text}")
        else:
            yield from filter(None, [current])
            current = block
    yield from filter(None, [current])


def _pieces(block: Block) -> Iterator[Block]:
    """Cut at the end of a line, or else of a sentence or a word."""
    content, start = redact(block.text) if len(block.text) > _MOST_CHARACTERS else block.text, 0
    while len(content) - start > _MOST_CHARACTERS:
        ends = (
            content.rfind(sign, start + 200, start + _USEFUL_CHARACTERS) for sign in ("\n", ". ", "。", " ")
        )
        end = next((place + 1 for place in ends if place > 0), start + _USEFUL_CHARACTERS)
        yield block._replace(text=content[start:end])
        start = end
    yield block._replace(text=content[start:])
