"""What an agent should know now, as one block for its prompt: `context`, and what hooks deliver."""

from __future__ import annotations

import os
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from lanemem import limits
from lanemem.access.session import Session
from lanemem.context import news
from lanemem.context.fixed_sections import DAYS, LONG_TERM, FixedSections, has_workspace
from lanemem.context.news import News
from lanemem.context.related import FIXES, MATCHES, NEWS, Related, distinct, memory_entries, repeats_among
from lanemem.context.session_state import SessionState
from lanemem.errors import LanememError
from lanemem.identity import MAIN
from lanemem.memory.format import block
from lanemem.memory.format.block import Block, Entry
from lanemem.memory.stores.messages import Message
from lanemem.text import cut, fingerprint
from lanemem.workspace import INBOX_FILE

if TYPE_CHECKING:
    from lanemem.context.fixes.lookup import Fixes

Sections = Sequence[list[Entry]]

FEATURE = "Your feature"
MESSAGES = "Unread messages"

_SECONDS_TO_REPEAT_A_FIX = 600
_MOST_MESSAGES = 50
# For whoever asks.
_MOST_MATCHES = 15
# What an entry is taken to need beside its heading, before the block is built.
_BYTES_OF_BODY = 100


class ContextBuilder:
    """Makes one block, from the memory as it is at its first read."""

    def __init__(self, session: Session, budget: int | None = None) -> None:
        self._session = session
        self._reads = session.series()
        self._settings = session.settings
        self._budget = self._settings["context.budget"] if budget is None else budget
        self._state = SessionState(self._settings)
        self._fixed = FixedSections(self._reads)
        self._related = Related(self._reads, self._state)

    @property
    def behind(self) -> str | None:
        """Why earlier writes may be missing from the block."""
        return self._reads.behind

    def context(self, query: str | None, paths: list[str]) -> Block:
        """Everything, for whoever asks. The best matches need not pass the test of relevance."""
        self._take_in_files()
        with self._state as state:
            first, topic = self._opening(query)
            latest = news.latest(self._reads, state)
            is_first_question = state.cursors is None and query is not None
            if is_first_question and self._settings.identity.lane is None:  # It is only a question.
                latest = News([], 0, latest.cursors)
            matches = []
            if topic or paths:
                matches = self._reads.matches(topic, _MOST_MATCHES, paths).value
            memories = memory_entries(NEWS, latest.hits)
            memories += memory_entries(MATCHES, matches)
            before = [self._fixed.due_loops(), self._fixed.state(), self._fixed.all_lessons(topic)]
            return self._tell(first, latest, [*before, distinct(memories), *self._journal(False)])

    def at_start(self, *, afresh: bool, is_subagent: bool) -> Block:
        """`afresh` is for an agent that has lost what it was told before."""
        self._take_in_files()
        with self._state as state:
            if afresh:
                state.start_afresh()
            first, topic = self._opening(None)
            latest = news.relevant(self._reads, state, laneless=False)
            related = self._related.to_text(topic, [], latest)
            before = [self._fixed.due_loops(), self._fixed.state()]
            return self._tell(first, latest, [*before, related, *self._journal(is_subagent)])

    def for_attempt(
        self,
        query: str,
        traits: dict[str, str | None],
        paths: list[str],
        fixes: Fixes,
        known: Sequence[str] = (),
    ) -> Block:
        """For a prompt that states the feature itself, and holds the memories whose refs are `known`.

        `paths` are the files that the lane has changed.
        """
        self._related.known = set(known)
        with self._state as state:
            state.note_seen(list(known))
            state.widen_topic(query)
            related = self._related.to_text(query, paths, news.NONE, self._fixed.lessons_for(traits))
            return self._tell(fixes.entries(self._reads) + self._fixed.constitution(), news.NONE, [related])

    def for_prompt(self, prompt: str, paths: list[str]) -> Block:
        """`paths` are the files in play."""
        with self._state as state:
            state.widen_topic(prompt)
            if state.cursors is None:  # What was stored before has to pass the same test as any memory.
                latest = news.skipped(self._reads)
            else:
                latest = news.relevant(self._reads, state, laneless=True)
            return self._tell([], latest, [self._related.to_text(prompt, paths, latest)])

    def after_tool(self, fixes: Fixes, paths: list[str]) -> Block:
        """`paths` are what the tool read or edited."""
        with self._state as state:
            of_files = self._related.to_files(paths)
            latest = news.relevant(self._reads, state, laneless=True)
            beside = fixes.without_others(latest.hits)
            latest = News(beside, len(beside), latest.cursors)
            return self._tell(fixes.entries(self._reads), latest, [self._related.few(of_files, latest)])

    def _opening(self, query: str | None) -> tuple[list[Entry], str]:
        """The feature and the constitution, and what the agent is about to do."""
        first = []
        topic = query or ""
        if feature := self._feature():
            first.append(feature)
            if query is None:
                topic = cut(feature.body, limits.QUERY)
        self._state.widen_topic(topic)
        return first + self._fixed.constitution(), topic

    def _journal(self, is_subagent: bool) -> Sections:
        long_term = memory_entries(LONG_TERM, self._fixed.long_term())
        return [long_term, memory_entries(DAYS, self._fixed.recent_days(is_subagent))]

    def _tell(self, first: list[Entry], latest: News, sections: Sections) -> Block:
        """Build the block of what is new, and note what it shows.

        `first` and the messages have room before all else, and the sections share the rest.
        """
        seen = set(self._state.seen)
        marks = self._marks(first)
        entries = [entry for entry in first if marks[entry.key] not in seen]
        unlisted: Counter[str] = Counter()
        entries += self._new_messages(seen, unlisted)
        if latest.total > len(latest.hits):
            unlisted[NEWS] = latest.total - len(latest.hits)
        entries += self._fair_shares(_without_repeats(sections, seen.union(marks)), entries, unlisted)
        repeats = repeats_among(entries)
        entries = [entry for entry in entries if entry.key not in repeats]
        built = block.build(entries, self._budget, self._settings.identity.shared, unlisted)
        told = [entry.key for entry in built.shown]
        told += [key for key, earlier in repeats.items() if earlier in told]
        self._state.note_seen(told + [marks[key] for key in told if key in marks])
        self._note_news(latest, seen.union(told))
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
            if section and section[-1].section in (NEWS, MATCHES):
                count = len(section)
            chosen += section[:count]
            for entry in section[count:]:
                unlisted[entry.section] += 1
        return chosen

    def _note_news(self, latest: News, told: set[str]) -> None:
        """News that found no room stays news. A flood of it is told once, by its newest and a count."""
        were_told = []
        for entry in memory_entries(NEWS, latest.hits):
            if entry.is_trusted:
                were_told.append(entry.key in told)
        is_flood = latest.total > news.MOST_LISTED
        is_done = latest.cursors is not None and (all(were_told) or (is_flood and any(were_told)))
        if is_done:
            self._state.cursors = latest.cursors
        self._state.has_untold = not is_done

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

    def _new_messages(self, seen: set[str], unlisted: Counter[str]) -> list[Entry]:
        """Of very many, the newest. The rest are counted in `unlisted`."""
        unread = self._reads.newest_unread(_MOST_MESSAGES).value
        entries = []
        for message in unread["messages"]:
            entry = block.message_entry(MESSAGES, message)
            if entry.key not in seen and not self._is_of_earlier_run(message):
                entries.append(entry)
        older = unread["total"] - len(unread["messages"])
        if entries and older > 0:
            unlisted[MESSAGES] = older
        return entries

    def _is_of_earlier_run(self, message: Message) -> bool:
        """What was said to this lane in an earlier run was about other work."""
        me = self._settings.identity
        if not me.run or not me.lane:
            return False
        return message["lane"] == me.lane and message["run"] not in (None, me.run)

    def _feature(self) -> Entry | None:
        if self._settings.identity.lane is None and not os.environ.get("LANEMEM_FEATURES"):
            return None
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
