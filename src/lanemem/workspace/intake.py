"""Taking in `cron-inbox.md` while jobs append to it with no lock.

The file is never rewritten. It gets a second name, the spool, and a new file with what has to stay takes
its place. A job that had opened it earlier writes into the spool, which is read until nobody has it open.
Each range of a spool is noted before it is sent, so a repeat after a crash sends the same ids.
"""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable, Iterator
from datetime import tzinfo
from typing import NotRequired, TypedDict, cast

from lanemem import files, limits, text, times, zones
from lanemem.access.session import Session
from lanemem.queue.envelope import Envelope
from lanemem.queue.jsonl import GRACE_SECONDS
from lanemem.queue.open_files import open_for_writing
from lanemem.redaction import redact
from lanemem.workspace import INBOX_FILE, inbox_text
from lanemem.workspace.inbox_text import Entry

_SOURCE = "cron-inbox"
# A job that writes line by line is given this long to finish, if it keeps writing.
_QUIET_SECONDS, _MOST_SECONDS_FOR_QUIET = 0.05, 0.5
# Text without a heading goes on with the entry before it, unless that entry was older than this.
_SECONDS_TO_GO_ON = 600
_SIGNIFICANT = re.compile(
    r"(?i)(?<!not )(?<!non-)\b(?:significant|important|urgent|critical)\b|\[!\]|[❗‼🚨⭐]"
)
_MOST_TITLE = 500


class _LastEntry(TypedDict):
    """What is needed to go on with an entry whose writer has more to say."""

    source: str
    title: str
    level: int


class _OpenEntry(_LastEntry):
    """One that ran to the end of the file. It goes on while the file begins with what was kept of it."""

    # The fingerprint and the size of that.
    kept: str
    size: int
    until: float


class _Spool(TypedDict):
    path: str
    # The file that is to take its place, under a passing name, with its fingerprint and its size.
    new: str
    kept: str
    size: int
    # Bytes before `done` have been sent, and those from there to `end` are being sent.
    done: int
    end: int
    # Bytes at the start that were kept the time before, and do not belong to `last`.
    skip: int
    last: _LastEntry | None
    is_fresh: bool


class _State(TypedDict):
    spools: dict[str, _Spool]
    # The file's stamp when it last held no entry.
    looked_at: NotRequired[str | None]
    last: NotRequired[_OpenEntry | None]


def take_in(session: Session, notice: Callable[[str], None], *, leave_nothing: bool = False) -> int:
    """Return how many messages were made. With `leave_nothing`, wait until the spools can be deleted."""
    home = session.settings.home
    path = os.path.realpath(os.path.join(home.workspace(), INBOX_FILE))
    if not (os.path.isfile(path) or os.path.isdir(home.inbox)):
        return 0
    home.make()
    files.make_folder(home.inbox)
    with files.Lock(home.join("inbox", "lock")):
        return _Intake(session, path, notice).run(leave_nothing)


def peek(session: Session) -> list[Envelope]:
    """What `take_in` would make of the file as it is now. Nothing is changed."""
    path = os.path.realpath(os.path.join(session.settings.home.workspace(), INBOX_FILE))
    if not os.path.isfile(path):
        return []
    entries = _Intake(session, path, lambda notice: None).entries()
    return envelopes_of(session, entries, "file", zones.local_zone(session.settings))


def envelopes_of(session: Session, entries: list[Entry], name: str, zone: tzinfo) -> list[Envelope]:
    """The same name and entries give the same ids. A long entry becomes several messages."""
    envelopes: list[Envelope] = []
    for number, entry in enumerate(entries):
        envelopes.extend(_envelopes_of_entry(session, entry, f"{name}.{number}", zone))
    return envelopes


def _envelopes_of_entry(session: Session, entry: Entry, name: str, zone: tzinfo) -> Iterator[Envelope]:
    whole_title = redact(entry.title)
    body = redact(entry.body)
    title = text.one_line(whole_title or body.partition("\n")[0] or "(no title)", _MOST_TITLE)
    if len(whole_title) > _MOST_TITLE:
        body = f"{whole_title}\n{body}"
    source = "".join(character for character in entry.source or "" if character.isprintable())
    at = times.to_iso(entry.stamp.moment(zone)) if entry.stamp else None
    is_significant = _SIGNIFICANT.search(f"{entry.source} {title}") is not None
    size = limits.TEXT // 8
    for part, start in enumerate(range(0, max(len(body), 1), size)):
        yield session.message_envelope(
            f"{title} (part {part + 1})" if part else title,
            body[start : start + size],
            id=f"{name}.{part}",
            source=source.strip() or _SOURCE,
            at=at,
            significant=is_significant,
        )


class _Intake:
    def __init__(self, session: Session, path: str, notice: Callable[[str], None]) -> None:
        self._session = session
        self._path = path
        self._notice = notice
        self._folder = session.settings.home.inbox
        self._state_path = os.path.join(self._folder, "state.json")
        self._state = cast(_State, {"spools": {}} | files.read_state(self._state_path))
        self._made = 0
        self._has_secrets = False
        # By a new spool's name, what was parsed of the file that it is made of, so that this is done once.
        self._parsed: dict[str, inbox_text.ParsedInbox] = {}

    def run(self, leave_nothing: bool) -> int:
        self._read_spools()
        has_changed = files.stamp(self._path) not in ("", self._state.get("looked_at"))
        if has_changed and self._swap():
            self._read_spools()
        if self._state["spools"] and (leave_nothing or self._has_secrets):
            time.sleep(GRACE_SECONDS + 0.02)
            self._read_spools()
        return self._made

    def entries(self) -> list[Entry]:
        data = files.read_bytes(self._path, limits.WORKSPACE_FILE)
        going_on = self._entry_going_on(data)
        return _parse(data, going_on["size"] if going_on else 0, going_on).entries

    def _save(self) -> None:
        files.write_state(self._state_path, dict(self._state), durable=True)

    def _swap(self) -> bool:
        """Make a spool of the file if it has entries, and say whether it had."""
        _await_quiet(self._path)
        stamp = files.stamp(self._path)
        data = files.read_bytes(self._path, limits.WORKSPACE_FILE)
        is_being_written = bool(open_for_writing([self._path]))
        if is_being_written:
            data = _whole_lines(data)
        going_on = self._entry_going_on(data)
        skip = going_on["size"] if going_on else 0
        parsed = _parse(data, skip, going_on)
        self._tell_of_stray_headings(parsed.kept)
        if not parsed.entries:
            self._state["looked_at"] = None if is_being_written else stamp
            self._save()
            return False

        kept = text.encode_as(data, parsed.kept)
        name = times.new_id()
        spool: _Spool = {
            "path": self._spool_path(name),
            "new": f"{os.path.dirname(self._path)}/.cron-inbox.{name}.new",
            "kept": _fingerprint(kept),
            "size": len(kept),
            "done": 0,
            "end": len(data),
            "skip": skip,
            "last": going_on,
            "is_fresh": time.time() - os.stat(self._path).st_mtime < _SECONDS_TO_GO_ON,
        }
        self._parsed[name] = parsed
        self._state["spools"][name] = spool
        self._save()
        self._replace(data, kept, spool)
        return True

    def _entry_going_on(self, data: bytes) -> _OpenEntry | None:
        last = self._state.get("last")
        if not last or last["kept"] != _fingerprint(data[: last["size"]]):
            return None
        is_recent = os.stat(self._path).st_mtime < last["until"]
        if is_recent or re.search(rb"[\r\n]#", data[last["size"] :]):
            return last
        return None

    def _tell_of_stray_headings(self, kept: str) -> None:
        for heading in re.findall(r"(?m)^##+ (?!.*YYYY).* -- .*", text.with_plain_spaces(kept))[:3]:
            shown = text.one_line(text.mended(heading), 80)
            self._notice(f"{INBOX_FILE}: this is no new entry with a date, and stays: {shown}")

    def _spool_path(self, name: str) -> str:
        """A second name must be on the file's own device."""
        beside = os.path.dirname(self._path)
        if os.stat(self._folder).st_dev == os.stat(beside).st_dev:
            return f"{self._folder}/{name}.md"
        return f"{beside}/.cron-inbox.{name}.taken"

    def _replace(self, data: bytes, kept: bytes, spool: _Spool) -> None:
        """While the new file is still under its passing name, nothing has happened."""
        with open(spool["new"], "wb", buffering=0, opener=files.open_private) as new:
            files.write_once(new.fileno(), kept)
            files.sync(new.fileno())
        _copy_permissions(self._path, spool["new"])
        os.link(self._path, spool["path"])
        files.sync_folder(os.path.dirname(spool["path"]))
        with open(spool["path"], "rb") as file:
            if file.read(len(data)) == data:  # Otherwise an editor has just saved it.
                os.replace(spool["new"], self._path)
                files.sync_folder(os.path.dirname(self._path))

    def _read_spools(self) -> None:
        for name, spool in list(self._state["spools"].items()):
            was_swapped = os.path.exists(spool["path"]) and not os.path.exists(spool["new"])
            if was_swapped:
                self._read_spool(name, spool)
                if _may_have_more(spool):
                    continue
            files.remove(spool["path"])
            files.remove(spool["new"])
            del self._state["spools"][name]
            self._save()

    def _read_spool(self, name: str, spool: _Spool) -> None:
        with open(spool["path"], "rb") as file:
            while True:
                file.seek(spool["done"])
                if spool["done"] != spool["end"]:
                    self._take_range(name, spool, file.read(spool["end"] - spool["done"]))
                    continue
                late = file.read(limits.WORKSPACE_FILE)
                if late and open_for_writing([spool["path"]]):
                    late = _whole_lines(late)
                if not late:
                    return
                spool["end"] += len(late)
                self._save()

    def _take_range(self, name: str, spool: _Spool, data: bytes) -> None:
        parsed = self._parsed.pop(name, None) or _parse(data, spool["skip"], spool["last"])
        is_first = spool["done"] == 0
        entries = parsed.entries
        if not is_first and parsed.kept.strip("\ufeff \r\n-"):  # It has no file left to stay in.
            lines = [text.mended(line) for line in parsed.kept.splitlines()]
            entries.append(Entry(None, None, "Text without a heading", 2, lines))
        if entries:
            self._send(f"{name}-{spool['done']:x}", entries)
            spool["last"] = {
                "source": redact(entries[-1].source or ""),
                "title": redact(entries[-1].title)[:400].removesuffix(" (continued)"),
                "level": entries[-1].level,
            }
        if is_first:
            self._state["last"] = _left_open(spool, parsed)
        source = text.mended(text.decode_exactly(data))
        if redact(source) != source:
            self._has_secrets = True
        spool["done"] = spool["end"]
        spool["skip"] = 0
        self._save()

    def _send(self, name: str, entries: list[Entry]) -> None:
        for zone in {entry.stamp.zone for entry in entries if entry.stamp and entry.stamp.is_ambiguous}:
            self._notice(f"{INBOX_FILE}: {zone} names several time zones, so its times were read as local.")
        envelopes = envelopes_of(self._session, entries, name, zones.local_zone(self._session.settings))
        self._session.send(*envelopes)
        self._made += len(envelopes)


def _parse(data: bytes, skip: int, last: _LastEntry | None) -> inbox_text.ParsedInbox:
    going_on = None
    if last:
        going_on = Entry(None, last["source"], f"{last['title']} (continued)", last["level"])
    parsed = inbox_text.read(text.decode_exactly(data[skip:]), going_on)
    parsed.kept = text.decode_exactly(data[:skip]) + parsed.kept
    return parsed


def _left_open(spool: _Spool, parsed: inbox_text.ParsedInbox) -> _OpenEntry | None:
    last = spool["last"]
    if last is None or not parsed.is_open or not spool["is_fresh"]:
        return None
    return {**last, "kept": spool["kept"], "size": spool["size"], "until": time.time() + _SECONDS_TO_GO_ON}


def _may_have_more(spool: _Spool) -> bool:
    if abs(time.time() - os.stat(spool["path"]).st_ctime) < GRACE_SECONDS:
        return True
    if open_for_writing([spool["path"]]):
        return True
    # Last, since a job may have written and closed it just now.
    return os.stat(spool["path"]).st_size > spool["done"]


def _await_quiet(path: str) -> None:
    deadline = time.monotonic() + _MOST_SECONDS_FOR_QUIET
    while abs(time.time() - os.stat(path).st_mtime) < _QUIET_SECONDS and time.monotonic() < deadline:
        time.sleep(_QUIET_SECONDS / 2)


def _whole_lines(data: bytes) -> bytes:
    end = data.rfind(b"\n") + 1
    if data[end : end + 1] == b"\0":  # The second byte of a line break in UTF-16.
        end += 1
    return data[:end]


def _fingerprint(data: bytes) -> str:
    return text.fingerprint(data.decode("latin-1"))


def _copy_permissions(old: str, new: str) -> None:
    """Jobs of other accounts must still be able to append."""
    status = os.stat(old)
    os.chmod(new, status.st_mode)
    for owner in (status.st_uid, -1):
        try:
            os.chown(new, owner, status.st_gid)
        except PermissionError:
            continue
        return
