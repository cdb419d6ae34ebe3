"""What is delivered to an agent, and what is captured, at each moment of its session."""

from __future__ import annotations

import os
from functools import cached_property

from lanemem import children, files, limits
from lanemem.access import accounts, following
from lanemem.access.recent_edits import RecentEdits
from lanemem.config import Settings
from lanemem.context import files_in_play
from lanemem.context.captures import Capturer
from lanemem.context.fixes.watching import Watcher
from lanemem.context.session_state import RecentHooks, SessionState
from lanemem.context.tool_calls import Result, ToolCall
from lanemem.errors import LanememError, describe
from lanemem.identity import SCOPE_KEYS
from lanemem.memory.index.paths import may_have_memories
from lanemem.text import cut, fingerprint

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import TypeVarTuple

    from lanemem.access.session import Session
    from lanemem.context.builder import ContextBuilder
    from lanemem.memory.format.block import Block

    Details = TypeVarTuple("Details")

# Nobody waits for the capture of a reported call, and a fix loses its diff if git does not answer.
_SECONDS_FOR_GIT_WITHOUT_HOOK = 10


class Delivery:
    """For one moment of the session that the settings name. An empty text means that there is no news."""

    def __init__(self, settings: Settings, budget: int) -> None:
        # What went wrong without keeping the rest from being done.
        self.problems: list[str] = []
        self._settings = settings
        self._budget = budget
        self._capturer = Capturer(settings)
        self._delivered: Block | None = None

    @cached_property
    def _session(self) -> Session:
        from lanemem.access.session import Session  # Most hooks have nothing to read.

        return Session(self._settings)

    @cached_property
    def _builder(self) -> ContextBuilder:
        from lanemem.context.builder import ContextBuilder

        return ContextBuilder(self._session, self._budget)

    def capture_session(self, client: str, verb: str, session_id: str) -> None:
        self._capture(self._capturer.session, f"A {client} session {verb}", session_id)

    def keep_account(self, moment: str) -> None:
        """Note what this moment has delivered, or that memory was silent."""
        accounts.note_chance(self._settings, moment, self._delivered)

    def at_start(self, *, afresh: bool, is_subagent: bool) -> str:
        return self._text_of(self._builder.at_start(afresh=afresh, is_subagent=is_subagent))

    def for_prompt(self, prompt: str) -> str:
        if prompt.startswith(children.OWN_PROMPTS):
            return ""
        if len(prompt) > limits.QUERY // 4:  # The question is usually before or after what was pasted.
            start = prompt[: limits.QUERY // 8].rsplit(" ", 1)[0]
            end = prompt[-limits.QUERY // 8 :].split(" ", 1)[-1]
            prompt = f"{start}\n{end}"
        in_play = RecentEdits(self._settings).noted()
        return self._text_of(self._builder.for_prompt(cut(prompt, limits.QUERY), in_play))

    def is_repeat(self, moment: str) -> bool:
        """Whether another hook has just been given the very same."""
        self._settings.home.make()
        with RecentHooks(self._settings) as recent:
            return not recent.add(moment)

    def watch_tool(self, call: ToolCall) -> None:
        """Capture a call that a lane's agent has reported, unless its hooks see its calls too."""
        with SessionState(self._settings) as state:
            has_hooks = state.has_hooks
        if not has_hooks:
            self._capture_call(call, Result(call), _SECONDS_FOR_GIT_WITHOUT_HOOK)

    def after_tool(self, call: ToolCall) -> str:
        stamp = _stamp_of_writes(self._settings)  # First, since what this hook learns is no news to it.
        result = Result(call)
        watcher = self._capture_call(call, result)
        subject = self._subject(call, result)
        home = self._settings.home
        with SessionState(self._settings) as state:
            state.has_hooks = True
            new_files = state.new_files(files_in_play.touched(call, home))
            is_wider = state.widen_topic(subject) or bool(new_files)
            is_unchanged = stamp is not None and stamp == state.looked_at
            may_be_idle = is_unchanged and not result.lines and not (is_wider and state.has_untold)
            if may_be_idle and not self._may_be_known(new_files):
                state.note_files(new_files)
                return ""
        block = self._builder.after_tool(watcher.fixes(), new_files)
        self._capture(watcher.showed, block)
        if not block.left_out and not self._builder.behind:
            with SessionState(self._settings) as state:
                state.looked_at = stamp
        return self._text_of(block)

    def _capture_call(self, call: ToolCall, result: Result, seconds_for_git: float | None = None) -> Watcher:
        watcher = Watcher(self._settings, call, result, seconds_for_git)
        self._capture(watcher.watch)
        for path, verb in call.edited_files.items():
            self._capture(self._capturer.edit, verb, path)
        self._note_edits(call)
        if result.cause is not None:
            self._capture(self._capturer.failure, result.action, result.cause)
        return watcher

    def _may_be_known(self, paths: list[str]) -> bool:
        if not paths:
            return False
        return may_have_memories(paths, self._settings.home) or following.is_due(self._settings)

    def note_firing(self, client: str) -> None:
        """For `doctor`. A lane's hooks say nothing of those that `connect` wrote."""
        home = self._settings.home
        if children.SUPERVISED in os.environ or not os.path.isdir(home.path):
            return
        path = os.path.join(home.hooks_fired, client)
        try:
            files.make_folder(home.hooks_fired)
            files.touch(path)
            os.utime(path)
        except OSError:
            pass

    def _note_edits(self, call: ToolCall) -> None:
        if edited := files_in_play.edited(call, self._settings.home):
            try:
                self._settings.home.make()
                RecentEdits(self._settings).note(edited)
            except (LanememError, OSError):  # The only loss is that a memory lacks its files.
                pass

    def _subject(self, call: ToolCall, result: Result) -> str:
        """What a call adds to the topic. With the cause, a fix that is recorded later counts as relevant."""
        paths = dict.fromkeys([call.path, *call.edited_files])
        shown = [self._capturer.shown_path(path) for path in paths if path]
        command = call.command[:200].partition("\n")[0]
        return " ".join([*shown, command, result.cause or ""])

    def objection(self, reply: str, *, turn: str, prompt: str, transcripts: list[str]) -> str | None:
        """The reason to block a reply, if there is one. The same reply is blocked only once in a turn."""
        if not reply or self._settings.no_memory or not self._settings["hooks.check_claims"]:
            return None
        from lanemem.context import reply_check  # Only this moment needs it.

        reason = reply_check.objection(reply, self._session, transcripts, prompt)
        if reason is None:
            return None
        # Codex sets no limit on blocks, so "once" does not rest on the client's flag alone.
        this_reply = fingerprint(turn) + fingerprint(reply)
        with SessionState(self._settings) as state:
            if state.blocked == this_reply:
                return None
            state.blocked = this_reply
        return reason

    def leave_for_dream(self, transcript: str) -> None:
        """Name the transcript of a session that has ended to the next dream, if dreams have a model."""
        settings = self._settings
        has_model = settings["dream.command"] or settings["dream.client"]
        if not has_model or children.DREAMING in os.environ:
            return
        who = {key: settings[key] for key in ("agent", *SCOPE_KEYS, "audience")}
        settings.home.make()
        files.write_state(
            os.path.join(settings.home.ended_sessions, fingerprint(transcript)),
            {"path": os.path.abspath(transcript), "who": who},
        )

    def _text_of(self, block: Block) -> str:
        self._delivered = block
        if self._builder.behind:
            self.problems.append(self._builder.behind)
        return block.text

    def _capture(self, capture: Callable[[*Details], object], *details: *Details) -> None:
        try:
            capture(*details)
        except (LanememError, OSError) as error:
            self.problems.append(describe(error))


def _stamp_of_writes(settings: Settings) -> str | None:
    """Changes whenever a write is queued or stored. None with Redis, whose writes no file here shows."""
    if settings.uses_redis:
        return None
    home = settings.home
    # In the order in which writes move, so that none slips by.
    stamps = _file_stamps([home.queue])
    for folder in (home.segments, home.stores):
        stamps += _file_stamps([f"{folder}/{name}" for name in files.names_in(folder)])
    return fingerprint(repr(stamps))


def _file_stamps(paths: list[str]) -> list[tuple[int, int, int]]:
    stamps = []
    for path in paths:
        try:
            status = os.stat(path)
        except FileNotFoundError:
            continue
        # Readers make empty files and shared memory as well.
        if status.st_size and not path.endswith("-shm"):
            stamps.append((status.st_ino, status.st_size, status.st_mtime_ns))
    return stamps
