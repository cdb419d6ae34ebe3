"""`context`: what an agent should know now, as one block for its prompt."""

from __future__ import annotations

import hashlib
import os
import time
from collections import Counter
from pathlib import Path
from typing import Any

from lanemem import files, limits, times
from lanemem.client.session import Session
from lanemem.errors import LanememError, NotFound
from lanemem.lanes import runs
from lanemem.lanes.checklist import Checklist
from lanemem.memory import block
from lanemem.memory.block import Block, Entry
from lanemem.memory.hits import Record
from lanemem.memory.reads import Request
from lanemem.text import cut

FEATURE, MESSAGES, NEWS, MATCHES = (
    "Your feature",
    "Unread messages",
    "News from other lanes",
    "Related memories",
)

_MOST_MESSAGES = 50
_MOST_NEWS = 10
_MOST_MATCHES = 15
_MOST_REMEMBERED = 5000
_KEEP_STATE_SECONDS = 30 * 86_400


class Briefing:
    """One caller's state between asks: how far it has had the news and, in a session, what it was shown."""

    def __init__(self, session: Session) -> None:
        # Why earlier writes may be missing, or None.
        self.behind: str | None = None
        self._session = session
        self._settings = settings = session.settings
        who = repr((settings.identity.tags(), settings.identity.shared, settings["session"]))
        self._path = settings.home.join("sessions", f"{hashlib.sha256(who.encode()).hexdigest()[:24]}.json")
        self._state = files.read_state(self._path)

    def give(self, query: str | None, budget: int) -> Block:
        seen: list[str] = self._state.get("seen", [])
        feature = self._feature()
        messages = [
            entry for entry in map(_message_entry, self._ask(Request("inbox", {}))) if entry.key not in seen
        ]
        news = self._news(has_query=query is not None)
        topic = (
            query if query is not None else feature and cut(f"{feature.title}\n{feature.body}", limits.QUERY)
        )
        matches = (
            self._ask(self._session.recall_request(topic, limit=_MOST_MATCHES, strict=True)) if topic else []
        )
        entries = [
            *filter(None, [feature]),
            *messages[:_MOST_MESSAGES],
            *_memory_entries(news["hits"], matches),
        ]
        unlisted = Counter(
            {MESSAGES: len(messages) - _MOST_MESSAGES, NEWS: news["total"] - len(news["hits"])}
        )
        fresh = [entry for entry in entries if entry.key not in seen]
        given = block.build(fresh, budget, self._settings.identity.shared, +unlisted)
        # News that found no room stays news. A flood of it is told once, by its newest and a count.
        told = [entry in given.shown for entry in fresh if entry.section == NEWS and entry.is_trusted]
        is_told = all(told) or (any(told) and news["total"] > _MOST_NEWS)
        self._remember(
            news["cursors"] if is_told else self._state.get("cursors"), [*seen, *(e.key for e in given.shown)]
        )
        return given

    def _ask(self, request: Request) -> Any:
        value, behind = self._session.ask(request)
        self.behind = self.behind or behind
        return value

    def _news(self, has_query: bool) -> Record:
        cursors, identity = self._state.get("cursors"), self._settings.identity
        # At a first ask, the last day is news. It is none to a caller outside the lanes who has a question.
        narrowing = {"since": "1d", "run": identity.run} if cursors is None else {}
        news: Record = self._ask(self._session.request("news", _MOST_NEWS, narrowing, cursors=cursors or {}))
        is_baseline = cursors is None and has_query and identity.lane is None
        return news | {"hits": [], "total": 0} if is_baseline else news

    def _feature(self) -> Entry | None:
        path = self._checklist_path()
        try:
            feature = path and Checklist.read(path).next
        except LanememError:  # The agent is in the middle of editing it.
            return None
        if not (path and feature):
            return None
        last = files.read_state(runs.failure_record(path))
        body = feature.description + (f"\nCheck: {feature.check}" if feature.check else "")
        body += f"\nThe last attempt failed. {last['failure']}" if last.get("feature") == feature.id else ""
        return Entry(FEATURE, f"feature {_digest(body)}", feature.id, feature.description, body)

    def _checklist_path(self) -> Path | None:
        identity = self._settings.identity
        if os.environ.get("LANEMEM_FEATURES") and identity.lane == os.environ.get("LANEMEM_LANE"):
            return Path(os.environ["LANEMEM_FEATURES"])
        try:
            return (
                runs.find_checklist(self._settings.home, identity.lane, identity.run)
                if identity.lane
                else None
            )
        except NotFound:
            return None

    def _remember(self, cursors: dict[str, int] | None, seen: list[str]) -> None:
        state = {"cursors": cursors, "seen": seen[-_MOST_REMEMBERED:] if self._settings["session"] else []}
        try:
            if state != self._state:
                files.write_state(self._path, state)
            if not self._state:
                _forget_old_sessions(Path(self._path).parent)
        except OSError:  # In a home that cannot be written, the only loss is that the block may repeat.
            pass


def _memory_entries(news: list[Record], matches: list[Record]) -> list[Entry]:
    """Keyed by content, so that a text is told once, whoever else records it."""
    entries: dict[str, Entry] = {}
    for section, hits in ((NEWS, news), (MATCHES, matches)):
        for hit in hits:
            entry = block.memory_entry(section, hit)
            # A replacement is news even if it goes back to a text that was told before.
            entry = entry._replace(key=f"memory {_digest(entry.body + ''.join(hit['replaces']))}")
            if entry.key not in entries or not entries[entry.key].is_trusted:
                entries.pop(entry.key, None)
                entries[entry.key] = entry
    return list(entries.values())


def _message_entry(message: Record) -> Entry:
    heading = f"{message['id']} | from {message['source']} | {times.age(times.parse(message['at']))}"
    body = f"{message['title']}\n{message['body']}"
    return Entry(MESSAGES, f"message {message['id']}", heading, message["title"], body)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def _forget_old_sessions(folder: Path) -> None:
    for path in folder.iterdir():
        if path.stat().st_mtime < time.time() - _KEEP_STATE_SECONDS:
            files.remove(path)
