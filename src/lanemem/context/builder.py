"""What an agent should know now, as one block for its prompt: `context`, and what hooks deliver."""

from __future__ import annotations

import os
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from lanemem import limits, times
from lanemem.access.session import Session
from lanemem.context.fixed_sections import DAYS, LONG_TERM, FixedSections, has_workspace
from lanemem.context.session_state import SessionState
from lanemem.errors import LanememError
from lanemem.identity import MAIN
from lanemem.memory.format import block
from lanemem.memory.format.block import Block, Entry
from lanemem.memory.hits import HitFields, type_of
from lanemem.memory.language import topics
from lanemem.memory.stores.messages import Message
from lanemem.text import cut, fingerprint
from lanemem.workspace import INBOX_FILE

if TYPE_CHECKING:
    from lanemem.context.fixes.showing import Fixes

Sections = Sequence[list[Entry]]

FIXES = "Recorded fixes for this error"
FEATURE = "Your feature"
MESSAGES = "Unread messages"
NEWS = "News from other lanes"
MATCHES = "Related memories"

_SECONDS_TO_REPEAT_A_FIX = 600
_MOST_MESSAGES = 50
_MOST_NEWS = 10
_MOST_NEWS_SIFTED = 100
_MOST_MATCHES = 15
# What an entry is taken to need beside its heading, before the block is built.
_BYTES_OF_BODY = 100


class _News(NamedTuple):
    hits: list[HitFields]
    # With those that were not read.
    total: int
    # Where the session stands once these are told. None if it is to stay where it is.
    cursors: dict[str, int] | None


class ContextBuilder:
    """Makes one block, from the memory as it is at its first read."""

    def __init__(self, session: Session, budget: int | None = None) -> None:
        self._session = session
        self._reads = session.series()
        self._settings = session.settings
        self._budget = self._settings["context.budget"] if budget is None else budget
        self._state = SessionState(self._settings)
        self._fixed = FixedSections(self._reads)

    @property
    def behind(self) -> str | None:
        """Why earlier writes may be missing from the block."""
        return self._reads.behind

    def context(self, query: str | None, *, afresh: bool = False, is_subagent: bool = False) -> Block:
        """Everything. `afresh` is for an agent that has lost what it was told before."""
        self._take_in_files()
        with self._state as state:
            if afresh:
                state.start_afresh()
            first = []
            topic = query
            if feature := self._feature():
                first.append(feature)
                if query is None:
                    topic = cut(feature.body, limits.QUERY)
            news = self._news(_MOST_NEWS, laneless=False)
            if state.cursors is None and query is not None and self._settings.identity.lane is None:
                news = _News([], 0, news.cursors)  # Outside the lanes, a first question is only a question.
            state.widen_topic(topic or "")
            constitution, lessons = self._fixed.lessons(topic)
            before = [self._fixed.due_loops(), self._fixed.state(), lessons]
            after = [
                _memory_entries(LONG_TERM, self._fixed.long_term()),
                _memory_entries(DAYS, self._fixed.recent_days(is_subagent)),
            ]
            return self._tell(first + constitution, news, self._matches(topic), before, after)

    def for_attempt(
        self, query: str, traits: dict[str, str | None], fixes: Fixes, known: Sequence[str] = ()
    ) -> Block:
        """For a prompt that states the feature itself, and holds the memories whose refs are `known`."""
        with self._state as state:
            state.note_seen(list(known))
            state.widen_topic(query)
            matches = self._reads.recall(query, limit=_MOST_MATCHES).value
            constitution, lessons = self._fixed.lessons(query, traits)
            memories = [hit for hit in matches if type_of(hit) != "lesson" and hit["ref"] not in known]
            return self._tell(self._fixes(fixes) + constitution, _News([], 0, None), memories, [lessons])

    def for_prompt(self, prompt: str) -> Block:
        with self._state as state:
            state.widen_topic(prompt)
            return self._tell([], self._relevant_news(), self._matches(prompt), [self._fixed.cued(prompt)])

    def after_tool(self, fixes: Fixes) -> Block:
        with self._state:
            news = self._relevant_news()
            beside = fixes.without_others(news.hits)
            news = news._replace(hits=beside, total=news.total - len(news.hits) + len(beside))
            return self._tell(self._fixes(fixes), news, [])

    def _fixes(self, fixes: Fixes) -> list[Entry]:
        return fixes.told(_memory_entries(FIXES, fixes.find(self._reads)))

    def _tell(
        self,
        first: list[Entry],
        news: _News,
        matches: list[HitFields],
        before: Sections = (),
        after: Sections = (),
    ) -> Block:
        """Build the block of what is new, and note what it shows.

        `first` and the messages have room before all else. The sections `before` and `after` the memories
        share the rest with them.
        """
        seen = set(self._state.seen)
        messages = self._new_messages(seen)
        marks = self._marks(first)
        entries = [entry for entry in first if marks[entry.key] not in seen]
        entries += messages[:_MOST_MESSAGES]
        unlisted: Counter[str] = Counter()
        if len(messages) > _MOST_MESSAGES:
            unlisted[MESSAGES] = len(messages) - _MOST_MESSAGES
        if news.total > len(news.hits):
            unlisted[NEWS] = news.total - len(news.hits)

        memories = _distinct(_memory_entries(NEWS, news.hits) + _memory_entries(MATCHES, matches))
        sections = _without_repeats([*before, memories, *after], seen.union(marks))
        entries += self._fair_shares(sections, entries, unlisted)
        built = block.build(entries, self._budget, self._settings.identity.shared, unlisted)

        self._note_news(news, entries, built.shown)
        self._note_shown(built.shown, marks)
        return built

    def _marks(self, first: list[Entry]) -> dict[str, str]:
        """For the key of each of the first entries, the name under which it counts as seen.

        It is a name of its own, because a fix is worth telling at the moment of its error, though it came
        as news before. So is one whose error comes back much later.
        """
        if self._state.began is None:
            self._state.began = time.time()
        period = (time.time() - self._state.began) // _SECONDS_TO_REPEAT_A_FIX
        marks = {}
        for entry in first:
            if entry.section == FIXES:
                marks[entry.key] = f"{entry.key} at {period}"
            else:
                marks[entry.key] = f"{entry.key} first"
        return marks

    def _fair_shares(self, sections: Sections, placed: list[Entry], unlisted: Counter[str]) -> list[Entry]:
        """As much of each section as is its share of the room. The rest is counted in `unlisted`."""
        room = self._budget
        for entry in placed:
            room -= len(entry.heading) + _BYTES_OF_BODY
        chosen = []
        for section, count in zip(sections, block.fair_counts(list(sections), room), strict=True):
            # News and matches are cut only by the budget, since what is left of the news must stay news.
            if section and section[0].section in (NEWS, MATCHES):
                count = len(section)
            chosen += section[:count]
            for entry in section[count:]:
                unlisted[entry.section] += 1
        return chosen

    def _note_news(self, news: _News, offered: list[Entry], shown: list[Entry]) -> None:
        """News that found no room stays news. A flood of it is told once, by its newest and a count."""
        self._state.has_untold = news.cursors is None
        if news.cursors is None:
            return
        were_shown = []
        for entry in offered:
            if entry.section == NEWS and entry.is_trusted:
                were_shown.append(entry in shown)
        is_flood = news.total > _MOST_NEWS
        if all(were_shown) or (is_flood and any(were_shown)):
            self._state.cursors = news.cursors

    def _note_shown(self, shown: list[Entry], marks: dict[str, str]) -> None:
        keys = []
        for entry in shown:
            keys.append(entry.key)
            if entry.key in marks:
                keys.append(marks[entry.key])
        self._state.note_seen(keys)

    def _take_in_files(self) -> None:
        """Most homes have none, and do without the imports. What goes wrong here, a heartbeat reports."""
        home = self._settings.home
        is_main = self._settings.identity.agent == MAIN
        with suppress(LanememError, OSError):
            if is_main and os.path.isfile(f"{home.workspace()}/{INBOX_FILE}"):
                from lanemem.workspace import intake

                intake.take_in(self._session, lambda notice: None)
            if has_workspace(home):
                from lanemem.workspace import importing

                importing.take_in_changed(self._session, importing.is_current)

    def _new_messages(self, seen: set[str]) -> list[Entry]:
        entries = []
        for message in self._reads.messages().value:
            entry = block.message_entry(MESSAGES, message)
            if entry.key not in seen and not self._is_of_earlier_run(message):
                entries.append(entry)
        return entries

    def _is_of_earlier_run(self, message: Message) -> bool:
        """What was said to this lane in an earlier run was about other work."""
        me = self._settings.identity
        if not me.run or not me.lane:
            return False
        return message["lane"] == me.lane and message["run"] not in (None, me.run)

    def _matches(self, topic: str | None) -> list[HitFields]:
        if not topic:
            return []
        return self._reads.ask(
            self._reads.request("recall", _MOST_MATCHES, {}, query=topic, strict=True)
        ).value

    def _news(self, limit: int, laneless: bool) -> _News:
        """What came since the session's last news. At first, that of the last day in this run."""
        if self._state.cursors is None:
            since = times.to_iso(times.now() - times.DAY)
            answer = self._reads.news(limit, {}, laneless, since=since, run=self._settings.identity.run)
        else:
            answer = self._reads.news(limit, self._state.cursors, laneless)
        return _News(answer.value["hits"], answer.value["total"], answer.value["cursors"])

    def _relevant_news(self) -> _News:
        """News that is beside the point now is kept a while, in case the topic turns to it."""
        news = self._news(_MOST_NEWS_SIFTED, laneless=True)
        seen = set(self._state.seen)
        relevant = []
        for hit in news.hits:
            if self._is_relevant(hit) and _memory_entry(NEWS, hit).key not in seen:
                relevant.append(hit)
        cursors = news.cursors
        may_wait = self._state.cursors is not None and news.total < _MOST_NEWS_SIFTED // 2
        if may_wait and len(relevant) < len(news.hits):
            cursors = None
        return _News(relevant[:_MOST_NEWS], len(relevant), cursors)

    def _is_relevant(self, hit: HitFields) -> bool:
        if not self._state.topic:
            return True
        return topics.is_about(" ".join((hit["title"], *hit["tags"], hit["text"])), self._state.topic)

    def _feature(self) -> Entry | None:
        from lanemem.runs import current_feature  # Most hooks do without it.

        path = current_feature.checklist_path(self._settings)
        if not path or self._settings.no_memory:
            return None
        try:
            described = current_feature.describe(path)
        except LanememError:  # The agent is in the middle of editing it.
            return None
        if described is None:
            return None
        feature_id, body = described
        return Entry(FEATURE, f"feature {fingerprint(body)}", feature_id, body.partition("\n")[0], body)


def _memory_entry(section: str, hit: HitFields) -> Entry:
    """Keyed by content, so that a text is told once, whoever else records it."""
    entry = block.memory_entry(section, hit)
    # A replacement is news even if it goes back to a text that was told before.
    content = entry.body + "".join(hit["replaces"])
    return entry._replace(key=f"memory {fingerprint(content)}")


def _memory_entries(section: str, hits: list[HitFields]) -> list[Entry]:
    return [_memory_entry(section, hit) for hit in hits]


def _without_repeats(sections: Sections, seen: set[str]) -> list[list[Entry]]:
    """Each section without what was seen, and without what an earlier section holds."""
    seen = set(seen)
    bodies: set[str] = set()
    new_sections = []
    for section in sections:
        new = []
        for entry in section:
            if entry.key in seen or entry.ref in seen:
                continue
            # Lanes often record the same words, and a lesson may have them too.
            if entry.section in (LONG_TERM, DAYS) and entry.body in bodies:
                continue
            new.append(entry)
            if entry.is_trusted:
                bodies.add(entry.body)
        new_sections.append(new)
        seen.update(entry.key for entry in section if entry.is_trusted)
    return new_sections


def _distinct(entries: list[Entry]) -> list[Entry]:
    """The first of each key, unless a later one is trusted and it is not."""
    chosen: dict[str, Entry] = {}
    for entry in entries:
        if entry.key not in chosen or not chosen[entry.key].is_trusted:
            chosen.pop(entry.key, None)
            chosen[entry.key] = entry
    return list(chosen.values())
