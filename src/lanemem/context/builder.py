"""What an agent should know now, as one block for its prompt: `context`, and what hooks deliver."""

from __future__ import annotations

import os
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from lanemem import limits, times
from lanemem.access.session import Session
from lanemem.context.fixed_sections import DAYS, LONG_TERM, FixedSections
from lanemem.context.session_state import SessionState
from lanemem.errors import LanememError
from lanemem.identity import MAIN
from lanemem.memory.format import block
from lanemem.memory.format.block import Block, Entry
from lanemem.memory.hits import Record
from lanemem.memory.language import topics
from lanemem.memory.reading.reads import Request
from lanemem.text import cut, fingerprint
from lanemem.workspace import INBOX_FILE

Sections = Sequence[list[Entry]]

FIXES = "Recorded fixes for this error"
FEATURE = "Your feature"
MESSAGES = "Unread messages"
NEWS = "News from other lanes"
MATCHES = "Related memories"

_MOST_FIXES = 3
_SECONDS_TO_REPEAT_A_FIX = 600
_MOST_MESSAGES = 50
_MOST_NEWS = 10
_MOST_NEWS_SIFTED = 100
_MOST_MATCHES = 15
_MOST_REMEMBERED = 5000


class ContextBuilder:
    """Makes one block, from the memory as it is at its first read."""

    def __init__(self, session: Session, budget: int | None = None) -> None:
        # Why earlier writes may be missing, or None.
        self.behind: str | None = None
        self._has_caught_up = False
        self._session = session
        self._settings = settings = session.settings
        self._budget = settings["context.budget"] if budget is None else budget
        self._told = SessionState(settings, settings["session"])
        self._standing = FixedSections(session, self._ask)

    def context(self, query: str | None, *, afresh: bool = False, is_subagent: bool = False) -> Block:
        """Everything. `afresh` is for an agent that has lost what it was told before."""
        self._take_in_files()
        with self._told as told:
            if afresh:
                told.state = {"topic": told.state.get("topic", [])}
            feature = self._feature()
            news = self._news(_MOST_NEWS, laneless=False)
            if "cursors" not in told.state and query is not None and self._settings.identity.lane is None:
                news |= {"hits": [], "total": 0}  # Outside the lanes, a first question is only a question.
            topic = query if query is not None else feature and cut(feature.body, limits.QUERY)
            told.widen_topic(topic or "")
            standing = self._standing
            constitution, lessons = standing.lessons(topic)
            before = [standing.due_loops(), standing.state(), lessons]
            after = [
                _memory_entries(LONG_TERM, standing.long_term()),
                _memory_entries(DAYS, standing.recent_days(is_subagent)),
            ]
            return self._tell(
                [*filter(None, [feature]), *constitution], news, self._matches(topic), before, after
            )

    def for_attempt(self, query: str, traits: dict[str, str | None]) -> Block:
        """For a prompt that states the feature itself."""
        with self._told as told:
            told.widen_topic(query)
            matches = self._ask(self._session.recall_request(query, limit=_MOST_MATCHES))
            constitution, lessons = self._standing.lessons(query, traits)
            memories = [hit for hit in matches if "lesson" not in hit]
            return self._tell(constitution, {"hits": [], "total": 0, "cursors": None}, memories, [lessons])

    def for_prompt(self, prompt: str) -> Block:
        with self._told as told:
            told.widen_topic(prompt)
            return self._tell([], self._relevant_news(), self._matches(prompt), [self._standing.cued(prompt)])

    def after_tool(self, output_lines: list[str]) -> Block:
        """`output_lines` are those of a tool that may have failed."""
        with self._told:
            request = self._session.request("fixes", _MOST_FIXES, {}, lines=output_lines)
            fixes = _memory_entries(FIXES, self._ask(request)) if output_lines else []
            return self._tell(fixes, self._relevant_news(), [])

    def _tell(
        self,
        first: list[Entry],
        news: Record,
        matches: list[Record],
        before: Sections = (),
        after: Sections = (),
    ) -> Block:
        """The sections `before` and `after` the memories share room with them."""
        state = self._told.state
        seen = set(state.get("seen", ()))
        messages = [block.message_entry(MESSAGES, message) for message in self._messages()]
        messages = [entry for entry in messages if entry.key not in seen]
        # A fix is worth telling again at the moment of its error, though it came as news before.
        # So is one whose error comes back much later.
        state.setdefault("began", time.time())
        moment = f"at {(time.time() - state['began']) // _SECONDS_TO_REPEAT_A_FIX}"
        marks = {entry.key: f"{entry.key} {moment if entry.section == FIXES else 'first'}" for entry in first}
        entries = [entry for entry in first if marks[entry.key] not in seen]
        seen |= {entry.key for entry in first}
        memories = [*_memory_entries(NEWS, news["hits"]), *_memory_entries(MATCHES, matches)]
        entries += messages[:_MOST_MESSAGES]
        unlisted = +Counter(
            {MESSAGES: len(messages) - _MOST_MESSAGES, NEWS: news["total"] - len(news["hits"])}
        )
        entries += self._shared_out([*before, _distinct(memories), *after], seen, entries, unlisted)
        given = block.build(entries, self._budget, self._settings.identity.shared, unlisted)
        # News that found no room stays news. A flood of it is told once, by its newest and a count.
        told = [entry in given.shown for entry in entries if entry.section == NEWS and entry.is_trusted]
        if news["cursors"] is not None and (all(told) or (any(told) and news["total"] > _MOST_NEWS)):
            state["cursors"] = news["cursors"]
        state["has_untold"] = news["cursors"] is None
        if self._settings["session"]:
            keys = [e.key for e in given.shown] + [marks[e.key] for e in given.shown if e.key in marks]
            state["seen"] = [*state.get("seen", ()), *keys][-_MOST_REMEMBERED:]
        return given

    def _shared_out(
        self, sections: Sections, seen: set[str], placed: list[Entry], unlisted: Counter[str]
    ) -> list[Entry]:
        """What of these sections is new and has its fair share of the room. The rest is counted."""
        new, said = [], set[str]()
        for section in sections:
            new.append([entry for entry in section if entry.key not in seen and _is_first(entry, said)])
            seen = seen | {entry.key for entry in section if entry.is_trusted}
        counts = block.fair_counts(new, self._budget - sum(len(entry.heading) + 100 for entry in placed))
        chosen = []
        for section, count in zip(new, counts, strict=True):
            # News and matches are cut only by the budget, since what is left of the news must stay news.
            kept = len(section) if section and section[0].section in (NEWS, MATCHES) else count
            chosen += section[:kept]
            unlisted.update(entry.section for entry in section[kept:])
        return chosen

    def _take_in_files(self) -> None:
        """Most homes have none, and do without the imports. What goes wrong here, a heartbeat reports."""
        is_main = self._settings.identity.agent == MAIN
        with suppress(LanememError, OSError):
            if is_main and os.path.isfile(f"{self._settings.home.workspace()}/{INBOX_FILE}"):
                from lanemem.workspace import intake

                intake.take_in(self._session, lambda notice: None)
            # Not our own, which would keep the workspace's state from before the import.
            if FixedSections(self._session, self._ask).has_workspace:
                from lanemem.workspace import importing

                importing.take_in_changed(self._session, importing.is_current)

    def _ask(self, request: Request) -> Any:
        value, behind = self._session.ask(request._replace(is_follow_up=self._has_caught_up))
        self._has_caught_up = behind is None
        self.behind = self.behind or behind
        return value

    def _messages(self) -> list[Record]:
        """What was said to this lane in an earlier run was about other work."""
        me = self._settings.identity
        return [
            message
            for message in self._ask(Request("inbox", {}))
            if not (
                me.run and me.lane and message["lane"] == me.lane and message["run"] not in (None, me.run)
            )
        ]

    def _matches(self, topic: str | None) -> list[Record]:
        if not topic:
            return []
        return list(self._ask(self._session.recall_request(topic, limit=_MOST_MATCHES, strict=True)))

    def _news(self, limit: int, laneless: bool) -> Record:
        cursors = self._told.state.get("cursors")
        narrowing = (
            {"since": times.to_iso(times.now() - times.DAY), "run": self._settings.identity.run}
            if cursors is None
            else {}
        )
        request = self._session.request("news", limit, narrowing, cursors=cursors or {}, laneless=laneless)
        return dict(self._ask(request))

    def _relevant_news(self) -> Record:
        """News that is beside the point now is kept a while, in case the topic turns to it."""
        news, topic = self._news(_MOST_NEWS_SIFTED, laneless=True), self._told.state.get("topic")
        hits = [
            hit
            for hit in news["hits"]
            if not topic or topics.is_about(" ".join((hit["title"], *hit["tags"], hit["text"])), topic)
        ]
        seen = set(self._told.state.get("seen", ()))
        hits = [
            hit for hit, entry in zip(hits, _memory_entries(NEWS, hits), strict=True) if entry.key not in seen
        ]
        stays = (
            len(hits) < len(news["hits"])
            and news["total"] < _MOST_NEWS_SIFTED // 2
            and "cursors" in self._told.state
        )
        return {"hits": hits[:_MOST_NEWS], "total": len(hits), "cursors": None if stays else news["cursors"]}

    def _feature(self) -> Entry | None:
        from lanemem.runs import current_feature  # Most hooks do without it.

        path = current_feature.checklist_path(self._settings)
        try:
            described = current_feature.describe(path) if path else None
        except LanememError:  # The agent is in the middle of editing it.
            return None
        if described is None:
            return None
        feature_id, body = described
        return Entry(FEATURE, f"feature {fingerprint(body)}", feature_id, body.partition("\n")[0], body)


def _memory_entries(section: str, hits: list[Record]) -> list[Entry]:
    """Keyed by content, so that a text is told once, whoever else records it."""
    entries = (block.memory_entry(section, hit) for hit in hits)
    # A replacement is news even if it goes back to a text that was told before.
    return [
        entry._replace(key=f"memory {fingerprint(entry.body + ''.join(hit['replaces']))}")
        for entry, hit in zip(entries, hits, strict=True)
    ]


def _is_first(entry: Entry, said: set[str]) -> bool:
    """Lanes often record the same words, and a lesson may have them too."""
    is_repeat = entry.section in (LONG_TERM, DAYS) and entry.body in said
    said.update([entry.body] if entry.is_trusted else [])
    return not is_repeat


def _distinct(entries: list[Entry]) -> list[Entry]:
    """The first of each key, unless a later one is trusted and it is not."""
    chosen: dict[str, Entry] = {}
    for entry in entries:
        if entry.key not in chosen or not chosen[entry.key].is_trusted:
            chosen.pop(entry.key, None)
            chosen[entry.key] = entry
    return list(chosen.values())
