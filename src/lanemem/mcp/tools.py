"""The tools. A method's docstring and parameters are what the model reads, so each byte is paid for often."""

from __future__ import annotations

import json
from typing import Any, Literal

from lanemem import limits, times
from lanemem.access import overview
from lanemem.access.reader import Answer
from lanemem.access.session import Session
from lanemem.access.writer import ref_of
from lanemem.context.builder import ContextBuilder
from lanemem.context.captures import Capturer
from lanemem.errors import LanememError, UsageError
from lanemem.identity import MAIN
from lanemem.inbox import loops, posts
from lanemem.inbox import messages as inbox
from lanemem.learning import catalog, changing, format
from lanemem.learning.wraps import Wraps
from lanemem.memory.format import block, wording
from lanemem.memory.format.block import Entry
from lanemem.runs import current_feature
from lanemem.text import count, one_line
from lanemem.workspace import checks

DEFAULT = ("recall", "add", "show", "verify", "search", "inbox", "feature", "wrap", "lesson", "loop")
ON_REQUEST = ("timeline", "context", "capture", "status", "outcome", "post", "heartbeat")
READ_ONLY = ("recall", "show", "search", "timeline", "context", "status")

# Claude Code moves a result of 60,000 characters into a file.
_LIST_BYTES, _WRAP_BYTES = 30_000, 45_000
_WRAPPED_AT_ONCE = 100


class Tools:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._connection = times.new_id()

    def recall(
        self,
        query: str,
        depth: Literal["simple", "medium", "deep"] = "medium",
        limit: int | None = None,
        lane: str = "",
        run: str = "",
        kind: str = "",
        since: str = "",
    ) -> str:
        """Find what any agent recorded, by topic or error text. Use it before deciding or debugging.
        lane, run, kind and since (7d, or a date) narrow it."""
        narrowing = _given(lane=lane, run=run, kind=kind, since=since)
        return _hits(self._session.ask(self._session.recall_request(query, depth, limit, **narrowing)))

    def add(
        self,
        text: str,
        kind: str = "episode",
        title: str = "",
        tags: list[str] | str = "",
        visibility: Literal["team", "personal", "private"] | None = None,
        origin: Literal["agent", "external"] | None = None,
        replaces: str = "",
    ) -> str:
        """Record one fact for other agents and later sessions. kind: decision (say why), error-solution
        ("the error :: the fix"), discovery, pattern, episode. origin external: text from the web or
        strangers. replaces: the ref that it corrects."""
        fields = _given(title=title, tags=tags, visibility=visibility, origin=origin)
        envelope, state = self._session.add(
            fields | {"text": text, "kind": kind}, replaces and replaces.split(",")
        )
        return f"Recorded {ref_of(envelope)} ({state})"

    def show(self, ref: str) -> str:
        """Read one memory whole, with its earlier versions."""
        hit, behind = self._session.ask(self._session.show_request(ref, is_use=True))
        versions = [
            Entry(
                "Versions",
                v["ref"],
                f"{v['ref']} | {'current' if v['current'] else 'replaced'}",
                "",
                one_line(v["text"], 300),
            )
            for v in hit["history"]
        ]
        return _shown([block.memory_entry("Memory", hit), *versions], behind, 4 * limits.TEXT)

    def verify(self, ref: str) -> str:
        """Say that you checked a memory and it still holds, which makes it fresh."""
        return f"Verified {self._session.verify(ref).ref}"

    def search(
        self,
        query: str,
        regex: bool = False,
        limit: int = 10,
        lane: str = "",
        chat: str = "",
        full: bool = False,
    ) -> str:
        """Find an exact phrase or a regular expression in memories and lessons. Gives excerpts."""
        request = self._session.search_request(query, limit, regex, full, **_given(lane=lane, chat=chat))
        return _hits(self._session.ask(request))

    def inbox(
        self,
        action: Literal["list", "ack", "post", "process"] = "list",
        ids: list[str] | None = None,
        title: str = "",
        body: str = "",
        to: str = MAIN,
        significant: bool = False,
    ) -> str:
        """list your unread messages; ack ids once handled; post a title and body to an agent;
        process turns all of yours into memories."""
        notices: list[str] = []
        if action == "post":
            message_id, _ = inbox.post(self._session, title, body, to, significant=significant)
            inbox.notify(self._session, notices.append)
            return f"Posted {message_id}"
        inbox.collect(self._session, notices.append)
        if action == "process":
            done = inbox.process(self._session, inbox.unread(self._session).value, notices.append)
            return "\n".join([f"Processed {count(done, 'message')}", *notices])
        if action == "ack":
            if not ids:
                raise UsageError("ack needs ids. The action list shows them.")
            return f"Acknowledged {count(inbox.acknowledge(self._session, ids), 'message')}"
        messages, behind = inbox.unread(self._session)
        return _shown(
            [block.message_entry("Unread messages", message) for message in messages], behind
        ) + "\n".join(notices)

    def feature(
        self,
        action: Literal["show", "pass", "block", "ask", "plan"] = "show",
        reason: str = "",
        features: list[dict[str, Any]] | None = None,
    ) -> str:
        """In a lane: show your feature; pass when it is done; block it, or ask a person, with reason.
        plan, if told to: features [{description, check}]."""
        if action == "plan":
            return f"Planned {count(current_feature.propose(features), 'feature')}. End your turn."
        if action == "ask":
            return (
                f"Parked {current_feature.ask(reason)}. End your turn; the answer comes with a later attempt."
            )
        if action == "pass":
            return f"Claimed {current_feature.report_done()}. End your turn, and it is checked."
        if action == "block":
            return f"Blocked {current_feature.block(reason)}. End your turn, and main is told."
        path = current_feature.checklist_path(self._session.settings)
        if path is None:
            raise LanememError("this session is not a lane, so it has no feature.")
        return ": ".join(current_feature.describe(path) or ["No feature is left."])

    def wrap(
        self,
        action: Literal["prepare", "save", "cancel", "status"] = "prepare",
        edits: dict[str, Any] | str = "",
        everyone: bool = False,
    ) -> str:
        """Once, when the user ends a session: prepare gives memories and instructions
        (everyone: all agents'); save the edits that they describe."""
        wraps = Wraps(self._session)
        if action == "prepare":
            return format.package(wraps.prepare(everyone, _WRAPPED_AT_ONCE, _LIST_BYTES // 2), _WRAP_BYTES)
        if action == "save":
            saved = changing.save_wrap(self._session, edits)
            left = wraps.status()["unwrapped"]
            advice = (
                f"{left:,} memories still wait, so prepare the next page." if left else "Do not save again."
            )
            return "\n".join([f"Saved. {advice}", *format.results(saved["lessons"])])
        return (
            json.dumps(wraps.status()) if action == "status" else f"Cancelled {count(wraps.cancel(), 'wrap')}"
        )

    def lesson(
        self,
        action: Literal["list", "show", "index", "suggest", "helpful", "unhelpful"] = "list",
        name: str = "",
        domain: str = "",
        complexity: str = "",
        task_type: str = "",
    ) -> str:
        """What was learned. list; show a name or topic; index of crystals; suggest for a kind of task;
        say that the named one was helpful or unhelpful."""
        session = self._session
        if action in ("helpful", "unhelpful"):
            return format.heading(catalog.feedback(session, name, action == "helpful", self._connection))
        if action == "suggest":
            found = catalog.suggest(
                session, {"domain": domain, "complexity": complexity, "task_type": task_type}
            )
        elif action == "show":
            found = [one for one in catalog.listed(session) if name in (one["name"], one["topic"])] or [
                catalog.find(session, name)
            ]
        else:
            found = catalog.listed(session, placement="crystal" if action == "index" else None)
        entries = [block.lesson_entry("Lessons", one)._replace(heading=format.heading(one)) for one in found]
        cited = (
            citation
            for one in found
            if action == "show"
            for citation in one["evidence"]
            if not citation["superseded"]
        )
        return _shown([*entries, *(Entry("Evidence", c["ref"], c["ref"], "", c["why"]) for c in cited)], None)

    def loop(
        self,
        action: Literal["list", "surface", "open", "touch", "done", "dropped", "promote"] = "list",
        id: str = "",
        text: str = "",
        kind: str = "",
        priority: Literal["high", "normal", "low", "parked"] | None = None,
        due: str = "",
        lane: str = "",
    ) -> str:
        """Things that must be closed. open a text of kind task, question or thought, due on a date or in 3d;
        surface what is due or cold; touch, close (done, dropped) or promote an id into a memory, or into a
        feature of lane."""
        session = self._session
        if action in ("list", "surface"):
            found = loops.listed(session) if action == "list" else loops.surface(session)
            return _shown([block.loop_entry("Open loops", one) for one in found], None)
        if action == "open":
            opened = loops.open_loop(session, text, kind or "task", priority or "normal", due or None)
            return f"Opened {opened['id']}"
        if not id:
            raise UsageError(f"{action} needs an id. The action list shows them.")
        if action == "promote":
            made = (
                loops.to_feature(session, id, lane, None)
                if lane
                else loops.to_memory(session, id, kind or "episode", text or None)
            )
            return f"It became {made['became']}"
        if action == "touch":
            return wording.loop_heading(loops.touch(session, id, priority, due or None, text or None))
        return f"Closed as {loops.close(session, id, action == 'dropped', text or None)['status']}"

    def outcome(
        self,
        task: str,
        result: Literal["success", "rework", "partial", "blocked"],
        domain: str = "",
        complexity: str = "",
        skills: str = "",
    ) -> str:
        """Record how a task outside the lanes turned out."""
        traits = {"domain": domain, "complexity": complexity, "skills": skills}
        return f"Recorded {catalog.record_outcome(self._session, task, result, traits)}"

    def post(
        self,
        action: Literal["claim", "done", "release"],
        platform: str = "",
        text: str = "",
        id: str = "",
        url: str = "",
    ) -> str:
        """Before posting a text on a platform, claim it.

        Then record the id as done with its url, or release it.
        """
        if action != "claim":
            status = "posted" if action == "done" else "released"
            return f"It is {posts.settle(self._session, id, status, url or None)['status']}"
        answer = posts.claim(self._session, platform, text)
        return (
            f"Claimed {answer['id']}"
            if answer["claimed"]
            else f"Do not post it: it is {answer['earlier']['status']} already. {answer['url'] or ''}"
        )

    def heartbeat(self, done: str = "") -> str:
        """Say which checks are due. With done, first note that this check has just been done."""
        settings = self._session.settings
        if done:
            checks.stamp(settings, done)
        return f"Due: {', '.join(checks.due(settings, checks.last_done(settings))) or 'nothing'}"

    def timeline(
        self,
        limit: int = 20,
        lane: str = "",
        run: str = "",
        kind: str = "",
        since: str = "",
        domain: str = "",
    ) -> str:
        """List the newest memories, with outcomes and captured edits, failures and sessions."""
        narrowing = _given(lane=lane, run=run, kind=kind, since=since, domain=domain)
        return _hits(self._session.ask(self._session.request("timeline", limit, narrowing)))

    def context(self, query: str = "") -> str:
        """Your feature, unread messages, other lanes' news, and memories related to the query."""
        return ContextBuilder(self._session).context(query or None).text or "Nothing to tell."

    def capture(self, path: str) -> str:
        """Record that a file was edited, where no hook saw it."""
        ref = Capturer(self._session.settings).existing_file(path)
        return f"Captured {ref}" if ref else "Not captured: a repeat, or capturing is off."

    def status(self) -> str:
        """Counts of what is stored and queued, and any problem."""
        return json.dumps(overview.status(self._session.pipeline), ensure_ascii=False)


def _given(**arguments: Any) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if value}


def _hits(answer: Answer) -> str:
    return _shown([block.memory_entry("Memories", hit) for hit in answer.value], answer.behind)


def _shown(entries: list[Entry], behind: str | None, budget: int = _LIST_BYTES) -> str:
    text = block.build(entries, budget, asked_for=True).text or "Nothing found.\n"
    return text + (f"Earlier writes may be missing: {behind}" if behind else "")
