"""Taking in `cron-inbox.md` while jobs append to it with no lock.

The file is never rewritten. It gets a second name, the spool, and a new file with what has to stay takes
its place. A job that had opened it earlier writes into the spool, which is read until nobody has it open.
Each range of a spool is noted before it is sent, so a repeat after a crash sends the same ids.
"""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable
from datetime import tzinfo
from typing import Any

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

State = dict[str, Any]


def take_in(session: Session, notice: Callable[[str], None], *, leave_nothing: bool = False) -> int:
    """Return how many messages were made. With `leave_nothing`, wait until the spools can be deleted."""
    home = session.settings.home
    path = os.path.realpath(os.path.join(home.workspace(), INBOX_FILE))
    if not (os.path.isfile(path) or os.path.isdir(home.join("inbox"))):
        return 0
    home.make()
    files.make_folder(home.join("inbox"))
    with files.Lock(home.join("inbox", "lock")):
        return _Intake(session, path, notice).run(leave_nothing)


def envelopes_of(session: Session, entries: list[Entry], name: str, zone: tzinfo) -> list[Envelope]:
    """The same name and entries give the same ids. A long entry becomes several messages."""
    envelopes = []
    for number, entry in enumerate(entries):
        whole, body = redact(entry.title), redact(entry.body)
        title = text.one_line(whole or body.partition("\n")[0] or "(no title)", 500)
        body = f"{whole}\n{body}" if len(whole) > 500 else body
        fields: State = {
            "source": "".join(filter(str.isprintable, entry.source or "")).strip() or _SOURCE,
            "at": entry.stamp and times.to_iso(entry.stamp.moment(zone)),
            "significant": _SIGNIFICANT.search(f"{entry.source} {title}") is not None,
        }
        size = limits.TEXT // 8
        for part, start in enumerate(range(0, len(body) or 1, size)):
            heading = f"{title} (part {part + 1})" if part else title
            envelopes.append(
                session.message_envelope(
                    heading, body[start : start + size], id=f"{name}.{number}.{part}", **fields
                )
            )
    return envelopes


class _Intake:
    def __init__(self, session: Session, path: str, notice: Callable[[str], None]) -> None:
        self._session, self._path, self._notice = session, path, notice
        self._folder = session.settings.home.join("inbox")
        self._state_path = os.path.join(self._folder, "state.json")
        self._state: State = {"spools": {}} | files.read_state(self._state_path)
        self._made = 0
        self._has_secrets = False

    def run(self, leave_nothing: bool) -> int:
        self._read_spools()
        if files.stamp(self._path) not in ("", self._state.get("looked_at")) and self._swap():
            self._read_spools()
        if self._state["spools"] and (leave_nothing or self._has_secrets):
            time.sleep(GRACE_SECONDS + 0.02)
            self._read_spools()
        return self._made

    def _save(self) -> None:
        files.write_state(self._state_path, self._state, durable=True)

    def _swap(self) -> bool:
        _await_quiet(self._path)
        stamp, data = files.stamp(self._path), files.read_bytes(self._path, limits.WORKSPACE_FILE)
        is_written = bool(open_for_writing([self._path]))
        data = _whole_lines(data) if is_written else data
        last = self._state.get("last") or {}
        may_go_on = (
            os.stat(self._path).st_mtime < last.get("until", 0) or b"\n#" in data[last.get("size", 0) :]
        )
        spool: State = {"done": 0, "end": len(data), "skip": 0, "last": None}
        if may_go_on and last.get("kept") == _print_of(data[: last.get("size", 0)]):
            spool |= {"skip": last["size"], "last": last}
        reading = _reading(data, spool)
        for heading in re.findall(r"(?m)^##+ (?!.*YYYY).* -- .*", text.with_plain_spaces(reading.kept))[:3]:
            self._notice(
                f"{INBOX_FILE}: this is no new entry with a date, "
                f"and stays: {text.one_line(text.mended(heading), 80)}"
            )
        if not reading.entries:
            self._state["looked_at"] = None if is_written else stamp
            self._save()
            return False
        kept = text.encode_as(data, reading.kept)
        spool["is_fresh"] = time.time() - os.stat(self._path).st_mtime < _SECONDS_TO_GO_ON
        return self._replace(data, kept, spool)

    def _replace(self, data: bytes, kept: bytes, spool: State) -> bool:
        """While the new file is still under its passing name, nothing has happened."""
        name, beside = times.new_id(), os.path.dirname(self._path)
        is_near = os.stat(self._folder).st_dev == os.stat(beside).st_dev
        spool["path"] = f"{self._folder}/{name}.md" if is_near else f"{beside}/.cron-inbox.{name}.taken"
        spool |= {"new": f"{beside}/.cron-inbox.{name}.new", "kept": _print_of(kept), "size": len(kept)}
        self._state["spools"][name] = spool
        self._save()
        with open(spool["new"], "wb", buffering=0, opener=files.open_private) as new:
            files.write_once(new.fileno(), kept)
            files.sync(new.fileno())
        _copy_permissions(self._path, spool["new"])
        os.link(self._path, spool["path"])
        files.sync_folder(os.path.dirname(spool["path"]))
        with open(spool["path"], "rb") as file:
            if file.read(len(data)) == data:  # Otherwise an editor has just saved it.
                os.replace(spool["new"], self._path)
                files.sync_folder(beside)
        return True

    def _read_spools(self) -> None:
        for name, spool in list(self._state["spools"].items()):
            if os.path.exists(spool["path"]) and not os.path.exists(spool["new"]):
                self._read_spool(name, spool)
                status = os.stat(spool["path"])
                is_young = abs(time.time() - status.st_ctime) < GRACE_SECONDS
                if (
                    is_young
                    or open_for_writing([spool["path"]])
                    or os.stat(spool["path"]).st_size > spool["done"]
                ):
                    continue
            files.remove(spool["path"])
            files.remove(spool["new"])
            del self._state["spools"][name]
            self._save()

    def _read_spool(self, name: str, spool: State) -> None:
        with open(spool["path"], "rb") as file:
            while True:
                file.seek(spool["done"])
                if spool["end"] == spool["done"]:
                    late = file.read(limits.WORKSPACE_FILE)
                    late = _whole_lines(late) if late and open_for_writing([spool["path"]]) else late
                    if not late:
                        return
                    spool["end"] += len(late)
                    self._save()
                else:
                    self._send(name, spool, file.read(spool["end"] - spool["done"]))

    def _send(self, name: str, spool: State, data: bytes) -> None:
        reading, is_first = _reading(data, spool), not spool["done"]
        entries = reading.entries
        if not is_first and reading.kept.strip("\ufeff \r\n-"):  # It has no file left to stay in.
            entries.append(
                Entry(
                    None, None, "Text without a heading", 2, list(map(text.mended, reading.kept.splitlines()))
                )
            )
        for zone in {entry.stamp.zone for entry in entries if entry.stamp and entry.stamp.is_ambiguous}:
            self._notice(f"{INBOX_FILE}: {zone} names several time zones, so its times were read as local.")
        if entries:
            local = zones.local_zone(self._session.settings)
            envelopes = envelopes_of(self._session, entries, f"{name}-{spool['done']:x}", local)
            self._session.send(*envelopes)
            self._made += len(envelopes)
            title = redact(entries[-1].title)[:400].removesuffix(" (continued)")
            spool["last"] = {
                "source": redact(entries[-1].source or ""),
                "title": title,
                "level": entries[-1].level,
            }
        if is_first:
            until = time.time() + _SECONDS_TO_GO_ON
            going_on = spool["last"] | {"kept": spool["kept"], "size": spool["size"], "until": until}
            self._state["last"] = going_on if reading.is_open and spool["is_fresh"] else None
        source = text.mended(text.decode_exactly(data))
        self._has_secrets |= redact(source) != source
        spool |= {"done": spool["end"], "skip": 0}
        self._save()


def _reading(data: bytes, spool: State) -> inbox_text.ParsedInbox:
    last, skip = spool["last"], spool["skip"]
    going_on = last and Entry(None, last["source"], f"{last['title']} (continued)", last["level"])
    reading = inbox_text.read(text.decode_exactly(data[skip:]), going_on)
    reading.kept = text.decode_exactly(data[:skip]) + reading.kept
    return reading


def _await_quiet(path: str) -> None:
    deadline = time.monotonic() + _MOST_SECONDS_FOR_QUIET
    while abs(time.time() - os.stat(path).st_mtime) < _QUIET_SECONDS and time.monotonic() < deadline:
        time.sleep(_QUIET_SECONDS / 2)


def _whole_lines(data: bytes) -> bytes:
    end = data.rfind(b"\n") + 1
    return data[: end + (data[end : end + 1] == b"\0")]


def _print_of(data: bytes) -> str:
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
