"""Every read that one identity can make: its request is checked here, and its answer is completed."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Unpack, cast, overload

from lanemem import file_paths, times
from lanemem.access import accounts, staleness
from lanemem.access.reader import Reader
from lanemem.config import Settings
from lanemem.errors import NotFound, TryLater
from lanemem.home import global_home_path
from lanemem.identity import Identity
from lanemem.memory.hits import HitFields
from lanemem.memory.index.filters import TIMES, Filter, GivenFilters
from lanemem.memory.reading.reads import Answer, Request, checked_query, hit_limit
from lanemem.sqlite import T

if TYPE_CHECKING:
    from lanemem.access.global_home import GlobalMemories
    from lanemem.memory.entries.lessons import Lesson
    from lanemem.memory.entries.loops import Loop
    from lanemem.memory.index.entries import (
        ContinuityEntry,
        Cursor,
        IntakeEntry,
        LessonEntry,
        LinkEntry,
        LoopEntry,
        PostEntry,
        TrialEntry,
        WrapEntry,
    )
    from lanemem.memory.index.repository import Holding
    from lanemem.memory.reading.browsing import JournalMemory, News
    from lanemem.memory.reading.related import Related
    from lanemem.memory.reading.statistics import MemoryGroup
    from lanemem.memory.reading.wrapping import CitedSource, PagedSource, UnwrappedHit
    from lanemem.memory.stores.messages import Message, Unread

# Asked for on top of the limit, to stand in for hits that turn out stale by their code.
_SPARE_HITS = 35
_READS_OF_HITS = ("recall", "search", "timeline", "fixes", "kept", "days", "unwrapped", "of_file")
_READS_OF_BOTH_HOMES = ("recall", "search", "related", "fixes", "kept")


class Reads:
    """A read whose answer is only shown returns an `Answer`, which says if earlier writes may be missing.

    One that something is decided by returns its value, and raises `TryLater` if they may.
    """

    def __init__(self, settings: Settings, reader: Reader) -> None:
        self.settings = settings
        self.reader = reader
        # If set, it is told why earlier writes may be missing, and the read makes do with the rest.
        self.on_behind: Callable[[str], None] | None = None

    def recall(
        self,
        query: str,
        depth: str = "medium",
        limit: int | None = None,
        explain: bool = False,
        paths: object = None,
        **filters: Unpack[GivenFilters],
    ) -> Answer[list[HitFields]]:
        """The memories that fit a query or are about the files in `paths`, the best first."""
        return self.ask(self.recall_request(query, depth, limit, explain, paths, **filters))

    def search(
        self, query: str, limit: int, regex: bool = False, full: bool = False, **filters: Unpack[GivenFilters]
    ) -> Answer[list[HitFields]]:
        """The memories that hold a text, or match a regular expression."""
        return self.ask(self.search_request(query, limit, regex, full, **filters))

    def timeline(self, limit: int, **filters: Unpack[GivenFilters]) -> Answer[list[HitFields]]:
        """The newest memories first, with replaced ones and captures among them."""
        return self.ask(self.timeline_request(limit, **filters))

    def count(self, **filters: Unpack[GivenFilters]) -> int:
        """How many the timeline has."""
        total: int = self._value(Request("count", {"narrowing": self._checked(filters)._asdict()}))
        return total

    def show(self, ref: str, is_use: bool = False) -> Answer[HitFields]:
        """The memory, lesson or capture that a ref names. `hits.type_of` tells which it is."""
        return self.ask(
            Request("show", {"ref": ref, "stale_days": self.settings["recall.stale_days"]}, is_use)
        )

    def fixes(self, lines: list[str], limit: int) -> Answer[list[HitFields]]:
        """The error-solutions whose signature is in these lines of output."""
        return self.ask(self.request("fixes", limit, {}, lines=lines))

    def news(
        self, limit: int, cursors: dict[str, int], laneless: bool, **filters: Unpack[GivenFilters]
    ) -> Answer[News]:
        """What other lanes have stored since the cursors, and with `laneless` other agents too."""
        return self.ask(self.request("news", limit, filters, cursors=cursors, laneless=laneless))

    def end_of_news(self) -> dict[str, int]:
        """The cursors after all that is stored now. Asked for no hits, SQLite scans no memory."""
        request = self.request("news", 1, {}, cursors={}, laneless=False)
        request.arguments["limit"] = 0
        news: News = self.ask(request).value
        return news["cursors"]

    def kept(self, limit: int, with_personal: bool) -> Answer[list[HitFields]]:
        """Long-term memory, the newest first."""
        return self.ask(self.request("kept", limit, {}, with_personal=with_personal))

    def days(self, limit: int, since: str, everything: bool) -> Answer[list[HitFields]]:
        """The latest of the daily logs. With `everything`, any memory counts as part of them."""
        return self.ask(self.request("days", limit, {"since": since}, everything=everything))

    def matches(self, query: str, limit: int, paths: list[str]) -> Answer[list[HitFields]]:
        """A recall for a prompt that is asked for: it leaves out receipts, and what matches by chance."""
        request = self.recall_request(query, limit=limit, paths=paths)
        request.arguments["strict"] = True
        return self.ask(request)

    def related(self, query: str, limit: int, paths: list[str]) -> Answer[Related]:
        """The memories and lessons that are relevant enough to a text to be delivered unasked."""
        checked = checked_query(query)
        return self.ask(self.request("related", limit, {}, query=checked, paths=paths))

    def of_file(self, path: str, limit: int) -> Answer[list[HitFields]]:
        """A file's most useful memories."""
        return self.ask(self.request("of_file", limit, {}, path=path))

    def cued(self, query: str) -> Answer[list[Lesson]]:
        """The lessons that a text calls to mind, the best first."""
        return self.ask(Request("cued", {"query": query}))

    def constitution(self) -> Answer[list[Lesson]]:
        return self.ask(Request("constitution", {}))

    def due_loops(self) -> Answer[list[Loop]]:
        return self.ask(Request("due", {}))

    def last_state(self) -> Answer[list[ContinuityEntry]]:
        """One's newest entry of continuity that has a state, if there is one."""
        return self.ask(Request("state", {}))

    def newest_unread(self, limit: int) -> Answer[Unread]:
        return self.ask(Request("newest_unread", {"limit": limit}))

    def statistics(self) -> Answer[list[MemoryGroup]]:
        return self.ask(self.request("statistics", 2**31, {}))

    def messages(self, viewer: Identity | None = None) -> Answer[list[Message]]:
        """The unacknowledged messages in one's own inbox, or in the viewer's."""
        return self.ask(Request("inbox", {}), viewer)

    def messages_by_id(self, ids: list[str], viewer: Identity | None = None) -> Answer[list[Message]]:
        return self.ask(Request("messages", {"ids": ids}), viewer)

    def receipts(self, agent: str, ids: list[str]) -> Answer[dict[str, str]]:
        """The outcome of each of these envelopes that an agent's store has seen."""
        return self.ask(Request("receipts", {"ids": ids}), Identity(agent))

    @overload
    def entries(self, kind: Literal["lesson"], keys: list[str] | None = None) -> list[LessonEntry]: ...
    @overload
    def entries(self, kind: Literal["link"], keys: list[str] | None = None) -> list[LinkEntry]: ...
    @overload
    def entries(self, kind: Literal["wrap"], keys: list[str] | None = None) -> list[WrapEntry]: ...
    @overload
    def entries(
        self, kind: Literal["continuity"], keys: list[str] | None = None
    ) -> list[ContinuityEntry]: ...
    @overload
    def entries(self, kind: Literal["loop"], keys: list[str] | None = None) -> list[LoopEntry]: ...
    @overload
    def entries(self, kind: Literal["post"], keys: list[str] | None = None) -> list[PostEntry]: ...
    @overload
    def entries(self, kind: Literal["intake"], keys: list[str] | None = None) -> list[IntakeEntry]: ...
    @overload
    def entries(self, kind: Literal["trial"], keys: list[str] | None = None) -> list[TrialEntry]: ...
    def entries(self, kind: str, keys: list[str] | None = None) -> Sequence[object]:
        """The entries of one type, or those of them with these keys, in the order of their storing."""
        return self._value(Request("entries", {"kind": kind, "keys": keys}))

    def journal(self, since: int | None) -> list[JournalMemory]:
        """Long-term memory and all since a moment, the oldest first."""
        return self._value(Request("journal", {"since": since}))

    def known(self, refs: list[str]) -> list[str]:
        """Those of these refs that exist, visible or not."""
        return self._value(Request("known", {"refs": refs}))

    def holdings(self) -> list[Holding]:
        """What the repository's shared files hold, and what they once held."""
        return self._value(Request("holdings", {}))

    def within(self, refs: list[str], **filters: Unpack[GivenFilters]) -> list[str]:
        """Those of these refs whose memories pass the filters."""
        return self._value(Request("within", {"narrowing": self._checked(filters)._asdict(), "refs": refs}))

    def unwrapped(self, limit: int, cursors: list[Cursor], author: str | None = None) -> list[UnwrappedHit]:
        """The next page of the memories beyond the cursors."""
        page: list[UnwrappedHit] = self._value(
            self.request("unwrapped", limit, {"author": author}, cursors=cursors)
        )
        return page

    def sources(self, refs: list[str], cursors: list[Cursor]) -> list[CitedSource]:
        """The memories and outcomes that refs name."""
        return self._value(Request("sources", {"refs": refs, "cursors": cursors}))

    def recurring(
        self, kinds: Sequence[str], cursors: list[Cursor], after: int, limit: int
    ) -> list[PagedSource]:
        """A page of the memories that rules learn from. `after` is the `place` of the last one."""
        arguments = {"kinds": kinds, "cursors": cursors, "after": after, "limit": limit}
        return self._value(Request("recurring", arguments))

    def heads(self) -> list[Cursor]:
        """Cursors that stand at the newest memory, outcome or failure of each store."""
        return self._value(Request("heads", {}))

    # `AsyncMemory` runs these requests itself, on aiosqlite.

    def recall_request(
        self,
        query: str,
        depth: str = "medium",
        limit: int | None = None,
        explain: bool = False,
        paths: object = None,
        **filters: Unpack[GivenFilters],
    ) -> Request[list[HitFields]]:
        size = hit_limit(depth, limit)
        query = checked_query(query)
        request = self.request("recall", size, filters, query=query, explain=explain)
        if paths:  # Otherwise left out, so that an owner that runs 0.1.0 can answer.
            request.arguments["paths"] = file_paths.checked(paths, self.settings.home)
        return request

    def search_request(
        self, query: str, limit: int, regex: bool, full: bool, **filters: Unpack[GivenFilters]
    ) -> Request[list[HitFields]]:
        checked = checked_query(query)
        if regex:
            checked = query  # The spaces at a pattern's ends are part of it.
        return self.request("search", limit, filters, query=checked, regex=regex, full=full)

    def timeline_request(self, limit: int, **filters: Unpack[GivenFilters]) -> Request[list[HitFields]]:
        return self.request("timeline", limit, filters)

    def request(
        self, name: str, limit: int, filters: Mapping[str, object], **arguments: object
    ) -> Request[Any]:
        """A read with filters and a limit. Other homes know the filters by the name `narrowing`."""
        checked = self._checked(filters)
        limit = hit_limit("medium", limit)
        if not checked.stale:
            limit += _SPARE_HITS
        return Request(name, {"narrowing": checked._asdict(), "limit": limit, **arguments})

    def ask(self, request: Request[T], viewer: Identity | None = None) -> Answer[T]:
        if self.settings.no_memory:
            from lanemem.access import without_memory  # Only a run with --no-memory needs it.

            if nothing := without_memory.answer(request):
                return nothing
        try:
            answer = self.completed(request, self.reader.ask(request, viewer or self.settings.identity))
        except NotFound:
            if request.name != "show" or not self._has_global_home():
                raise
            answer = self._global_memories.ask(request)
        if request.is_use:
            accounts.note_opened(self.settings, cast(HitFields, answer.value)["ref"])
        return answer

    def completed(self, request: Request[T], answer: Answer[T]) -> Answer[T]:
        """Add what only the caller has: its checkout, and its user's own home."""
        answer = self._against_code(request, answer)
        if request.name in _READS_OF_BOTH_HOMES and self._has_global_home():
            answer = self._global_memories.added_to(request, answer)
        if _leaves_out_stale(request):
            del cast(list[HitFields], answer.value)[request.arguments["limit"] - _SPARE_HITS :]
        return answer

    def _has_global_home(self) -> bool:
        if self.settings.is_global or self.settings.identity.shared:
            return False
        path = global_home_path()
        return os.path.isdir(path) and path != self.settings.home.path

    @property
    def _global_memories(self) -> GlobalMemories:
        from lanemem.access.global_home import GlobalMemories  # Most users have none.

        return GlobalMemories(self.settings)

    def _against_code(self, request: Request[T], answer: Answer[Any]) -> Answer[T]:
        """Flag the memories whose code has changed."""
        value, behind = answer
        checkout = staleness.Checkout(self.settings)
        if request.name == "show":
            checkout.flag([value])
        elif request.name == "news":
            checkout.flag(value["hits"])
        elif request.name == "related":
            checkout.flag(value["memories"])
        elif request.name in _READS_OF_HITS:
            checkout.flag(value)
            if _leaves_out_stale(request):
                value = [hit for hit in value if not hit["stale"]]
        return Answer(value, behind)

    def _value(self, request: Request[T]) -> T:
        value, behind = self.ask(request)
        if behind and self.on_behind:
            self.on_behind(behind)
        elif behind:
            raise TryLater(f"earlier writes cannot be read yet: {behind}")
        return value

    def _checked(self, filters: Mapping[str, object]) -> Filter:
        given = dict(filters)
        for name in TIMES:
            if given.get(name) is not None:
                given[name] = self._moment(name, str(given[name]))
        return Filter.checked(**given, stale_days=self.settings["recall.stale_days"])

    def _moment(self, name: str, typed: str) -> int:
        if typed.endswith("Z"):
            return times.parse(typed, name)
        from lanemem.zones import typed_moment  # Hooks, which give UTC, do without it.

        return typed_moment(name, typed, self.settings)


class ReadSeries(Reads):
    """The reads for one prompt. They catch up with the queue once, and make do with what can be read."""

    def __init__(self, settings: Settings, reader: Reader) -> None:
        super().__init__(settings, reader)
        # Why earlier writes may be missing from any of the answers, or None.
        self.behind: str | None = None
        self._has_caught_up = False

    def ask(self, request: Request[T], viewer: Identity | None = None) -> Answer[T]:
        if self.settings.no_memory:
            from lanemem.access import without_memory

            return without_memory.for_prompt(request, super().ask)
        answer = super().ask(request._replace(is_follow_up=self._has_caught_up), viewer)
        self._has_caught_up = answer.behind is None
        self.behind = self.behind or answer.behind
        return answer

    def _value(self, request: Request[T]) -> T:
        return self.ask(request).value


def _leaves_out_stale(request: Request[T]) -> bool:
    return request.name in _READS_OF_HITS and not request.arguments["narrowing"]["stale"]
