"""The tools. A method's docstring and parameters are what the model reads, so each byte is paid for often."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any, Literal

from lanemem import limits, times
from lanemem.api.memory import Answer, GivenFilters
from lanemem.api.project import Project
from lanemem.errors import UsageError
from lanemem.identity import MAIN
from lanemem.learning import format
from lanemem.memory.format import block, fixes, wording
from lanemem.memory.format.block import Entry
from lanemem.text import count, one_line

if TYPE_CHECKING:
    from lanemem.api.learning import PublicLesson
    from lanemem.api.loops import Loop
    from lanemem.api.memory import HitFields

DEFAULT = ("recall", "add", "show", "verify", "search", "inbox", "feature", "wrap", "lesson", "loop")
ON_REQUEST = ("timeline", "context", "capture", "status", "outcome", "post", "heartbeat", "lane", "run")
READ_ONLY = ("recall", "show", "search", "timeline", "context", "status")

RunAction = Literal["start", "report", "stop", "resume", "add", "reopen", "drop", "done"]

# Claude Code moves a result of 60,000 characters into a file.
_LIST_BYTES = 30_000
_WRAP_BYTES = 45_000
_WRAPPED_AT_ONCE = 100


class Tools:
    """An empty text stands for an argument that was left out, since its schema is shorter than None's."""

    def __init__(self, project: Project) -> None:
        self._project = project
        # Opened now, so that settings with which no tool would work keep the server from starting.
        self._memory = project.memory
        # Stands for the session, in which a verdict on a lesson counts once.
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
        paths: list[str] | None = None,
    ) -> str:
        """Find what any agent recorded, by topic or error text. Use it before deciding or debugging.
        lane, run, kind and since (7d, or a date) narrow it. paths: files to favour."""
        filters = _filters(lane=lane, run=run, kind=kind, since=since)
        return _hits(self._memory.detailed.recall(query, depth=depth, limit=limit, paths=paths, **filters))

    def add(
        self,
        text: str,
        kind: str = "episode",
        title: str = "",
        tags: list[str] | str = "",
        visibility: Literal["team", "personal", "private"] | None = None,
        origin: Literal["agent", "external"] | None = None,
        replaces: str = "",
        paths: list[str] | None = None,
    ) -> str:
        """Record one fact for other agents and later sessions. kind: decision (say why), error-solution
        ("the error :: the fix"), discovery, pattern, episode. origin external: text from the web or
        strangers. replaces: the ref that it corrects. paths: the files it is about."""
        added = self._memory.detailed.add(
            text,
            kind,
            title=title or None,
            tags=tags or None,
            visibility=visibility,
            origin=origin,
            replaces=replaces.split(",") if replaces else None,
            paths=paths,
        )
        return f"Recorded {added['ref']} ({added['state']})"

    def show(self, ref: str) -> str:
        """Read one memory whole, with its earlier versions."""
        hit, behind = self._memory.detailed.show(ref)
        entries = [_entry("Memory", hit)]
        for version in hit["history"]:
            state = "current" if version["current"] else "replaced"
            heading = f"{version['ref']} | {state}"
            entries.append(Entry("Versions", version["ref"], heading, "", one_line(version["text"], 300)))
        return _shown(entries, behind, 4 * limits.TEXT)

    def verify(self, ref: str) -> str:
        """Say that you checked a memory and it still holds, which makes it fresh."""
        return f"Verified {self._memory.verify(ref).ref}"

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
        filters = _filters(lane=lane, chat=chat)
        return _hits(self._memory.detailed.search(query, limit=limit, regex=regex, full=full, **filters))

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
        if action == "post":
            return f"Posted {self._project.inbox.post(title, body, to=to, significant=significant)}"
        if action == "ack":
            if not ids:
                raise UsageError("ack needs ids. The action list shows them.")
            return f"Acknowledged {count(self._project.inbox.acknowledge(ids), 'message')}"
        # What is wrong with the inbox file is for the model to read, and calls may run in parallel.
        notices: list[str] = []
        inbox = self._project.with_notices(notices.append).inbox
        if action == "process":
            processed = inbox.process()["processed"]
            return "\n".join([f"Processed {count(processed, 'message')}", *notices])
        unread = inbox.unread()
        entries = [block.message_entry("Unread messages", message) for message in unread.messages]
        return _shown(entries, unread.behind) + "\n".join(notices)

    def feature(
        self,
        action: Literal["show", "pass", "block", "ask", "plan"] = "show",
        reason: str = "",
        features: list[dict[str, Any]] | None = None,
        summary: str = "",
    ) -> str:
        """In a lane: show your feature; pass when it is done, with a summary of your work; block it, or
        ask a person, with reason. plan, if told to: features [{description, check}]."""
        lane = self._project.lane
        if action == "plan":
            return f"Planned {count(lane.plan(features), 'feature')}. End your turn."
        if action == "ask":
            return f"Parked {lane.ask(reason)}. End your turn; the answer comes with a later attempt."
        if action == "pass":
            return f"Claimed {lane.report_done(summary or reason or None)}. End your turn, and it is checked."
        if action == "block":
            return f"Blocked {lane.block(reason)}. End your turn, and main is told."
        current = lane.current()
        if current is None:
            return "No feature is left."
        feature_id, description = current
        return f"{feature_id}: {description}"

    def lane(
        self, action: Literal["answer", "tell"], name: str, text: str, feature: str = "", run: str = ""
    ) -> str:
        """answer the question of a run's lane, or tell it something. The lane sees that an agent said it."""
        from lanemem.views.steering import way_on  # Most servers do without runs.

        notices: list[str] = []
        found = self._project.with_notices(notices.append).runs.of_lane(name, run or None)
        if action == "tell":
            told = found.tell(name, text, as_agent=True)
            return "\n".join([f"Sent {told['id']}, as the agent {told['agent']}.", *notices])
        done = found.answer(name, text, feature=feature or None, as_agent=True)
        said = f"Unblocked {done['unblocked'][0]}, as the agent {done['agent']}. {way_on(done)}"
        return "\n".join([said, *notices])

    def run(
        self,
        action: RunAction,
        id: str = "",
        lane: str = "",
        text: str = "",
        goals: list[str] | None = None,
        plan: str = "",
        client: str = "",
        command: str = "",
        check: str = "",
        setup: str = "",
        after: list[str] | None = None,
        budget: str = "",
        force: bool = False,
    ) -> str:
        """Steer runs of parallel lanes, when the user asks. start goals or a plan file, with a client or
        command; it ends with this session. report. stop or resume a run or one lane; resume with check,
        setup or plan corrects it. add a lane with the goal text. reopen a lane with feedback as text.
        drop a lane's work. done checks and merges its worktree. id: by default the newest."""
        from lanemem.mcp import run_tool  # Most servers do without runs.

        asked = run_tool.Arguments(
            id=id or None,
            lane=lane or None,
            text=text,
            goals=goals,
            plan=plan or None,
            client=client or None,
            command=command or None,
            check=check or None,
            setup=setup or None,
            after=after,
            budget=budget or None,
            force=force,
        )
        return run_tool.call(self._project, action, asked)

    def wrap(
        self,
        action: Literal["prepare", "save", "cancel", "status"] = "prepare",
        edits: dict[str, Any] | str = "",
        everyone: bool = False,
    ) -> str:
        """Once, when the user ends a session: prepare gives memories and instructions
        (everyone: all agents'); save the edits that they describe."""
        learning = self._project.learning
        if action == "prepare":
            prepared = learning.prepare_wrap(
                everyone=everyone, limit=_WRAPPED_AT_ONCE, most_bytes=_LIST_BYTES // 2
            )
            return format.package(prepared, _WRAP_BYTES)
        if action == "status":
            return json.dumps(learning.wrap_status())
        if action == "cancel":
            return f"Cancelled {count(learning.cancel_wrap(), 'wrap')}"
        saved = learning.save_wrap(edits)
        advice = "Do not save again."
        if waiting := learning.wrap_status()["unwrapped"]:
            advice = f"{waiting:,} memories still wait, so prepare the next page."
        return "\n".join([f"Saved. {advice}", *format.results(saved["lessons"])])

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
        learning = self._project.learning
        if action in ("helpful", "unhelpful"):
            return format.heading(learning.rate(name, helpful=action == "helpful", session=self._connection))
        if action == "show":
            named = learning.lessons_named(name)
            return _shown(_lesson_entries(named) + _evidence_entries(named))
        if action == "suggest":
            found = learning.suggest(domain=domain, complexity=complexity, task_type=task_type)
        elif action == "index":
            found = learning.lessons(placement="crystal")
        else:
            found = learning.lessons()
        return _shown(_lesson_entries(found))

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
        loops = self._project.loops
        if action == "list":
            return _loops(loops.list())
        if action == "surface":
            return _loops(loops.surface())
        if action == "open":
            opened = loops.open(text, kind or "task", priority=priority or "normal", due=due or None)
            return f"Opened {opened['id']}"
        if not id:
            raise UsageError(f"{action} needs an id. The action list shows them.")
        if action == "touch":
            return wording.loop_heading(
                loops.touch(id, priority=priority, due=due or None, note=text or None)
            )
        if action in ("done", "dropped"):
            closed = loops.close(id, dropped=action == "dropped", note=text or None)
            return f"Closed as {closed['status']}"
        if lane:
            promoted = loops.promote(id, feature_of=lane)
        else:
            promoted = loops.promote(id, kind=kind or "episode", text=text or None)
        return f"It became {promoted['became']}"

    def outcome(
        self,
        task: str,
        result: Literal["success", "rework", "partial", "blocked"],
        domain: str = "",
        complexity: str = "",
        skills: str = "",
    ) -> str:
        """Record how a task outside the lanes turned out."""
        learning = self._project.learning
        ref = learning.record_outcome(task, result, domain=domain, complexity=complexity, skills=skills)
        return f"Recorded {ref}"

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
        posts = self._project.posts
        if action == "done":
            return f"It is {posts.record(id, url or None)['status']}"
        if action == "release":
            return f"It is {posts.release(id)['status']}"
        reservation = posts.reserve(platform, text)
        earlier = reservation["earlier"]
        if earlier is None:
            return f"Claimed {reservation['id']}"
        return f"Do not post it: it is {earlier['status']} already. {reservation['url'] or ''}"

    def heartbeat(self, done: str = "") -> str:
        """Say which checks are due. With done, first note that this check has just been done."""
        workspace = self._project.workspace
        if done:
            workspace.note_check(done)
        return f"Due: {', '.join(workspace.due_checks()) or 'nothing'}"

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
        filters = _filters(lane=lane, run=run, kind=kind, since=since, domain=domain)
        return _hits(self._memory.detailed.timeline(limit=limit, **filters))

    def context(self, query: str = "") -> str:
        """Your feature, unread messages, other lanes' news, and memories related to the query."""
        return self._project.agent_context.block(query or None)["context"] or "Nothing to tell."

    def capture(self, path: str) -> str:
        """Record that a file was edited, where no hook saw it."""
        capture = self._project.agent_context.capture(path)
        if not capture["captured"]:
            return "Not captured: a repeat, or capturing is off."
        return f"Captured {capture['ref']}"

    def status(self) -> str:
        """Counts of what is stored and queued, and any problem."""
        return json.dumps(self._project.maintenance.status(), ensure_ascii=False)


def _filters(
    *, lane: str, run: str = "", kind: str = "", since: str = "", domain: str = "", chat: str = ""
) -> GivenFilters:
    return {
        "lane": lane or None,
        "run": run or None,
        "kind": kind or None,
        "since": since or None,
        "domain": domain or None,
        "chat": chat or None,
    }


def _hits(answer: Answer[list[HitFields]]) -> str:
    return _shown([_entry("Memories", hit) for hit in answer.value], answer.behind)


def _loops(loops: list[Loop]) -> str:
    return _shown([block.loop_entry("Open loops", loop) for loop in loops])


def _lesson_entries(lessons: list[PublicLesson]) -> list[Entry]:
    entries = []
    for lesson in lessons:
        entry = block.lesson_entry("Lessons", lesson)
        entries.append(entry._replace(heading=format.heading(lesson)))
    return entries


def _evidence_entries(lessons: list[PublicLesson]) -> list[Entry]:
    entries = []
    for lesson in lessons:
        for citation in lesson["evidence"]:
            if not citation["superseded"]:
                entries.append(Entry("Evidence", citation["ref"], citation["ref"], "", citation["why"]))
    return entries


def _entry(section: str, hit: HitFields) -> Entry:
    entry = block.memory_entry(section, hit)
    return entry._replace(body="\n".join([entry.body, *fixes.in_full(hit)]))


def _shown(entries: list[Entry], behind: str | None = None, budget: int = _LIST_BYTES) -> str:
    text = block.build(entries, budget, asked_for=True).text or "Nothing found.\n"
    if behind:
        text += f"Earlier writes may be missing: {behind}\n"
    return text
