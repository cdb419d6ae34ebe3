"""What a hook does at each moment of a session."""

from __future__ import annotations

import os
from functools import cached_property

from lanemem import children, files, limits
from lanemem.config import Settings
from lanemem.context.captures import Capturer
from lanemem.context.session_state import SessionState
from lanemem.errors import LanememError, describe
from lanemem.hooks import payload as moments
from lanemem.hooks.failures import Failure
from lanemem.hooks.payload import Payload, ToolCall
from lanemem.identity import SCOPE_KEYS
from lanemem.text import cut, fingerprint

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from lanemem.access.session import Session
    from lanemem.context.builder import ContextBuilder
    from lanemem.memory.format.block import Block

# Claude Code and Codex cut what is longer than about 10,000. JSON's escapes need room as well.
_BLOCK_BYTES = 7500


class Responder:
    def __init__(self, payload: Payload, settings: Settings) -> None:
        # What went wrong without keeping the rest from being done.
        self.problems: list[str] = []
        self._payload = payload
        self._settings = settings
        self._capturer = Capturer(settings)

    @cached_property
    def _session(self) -> Session:
        from lanemem.access.session import Session  # Most hooks have nothing to read.

        return Session(self._settings)

    @cached_property
    def _briefing(self) -> ContextBuilder:
        from lanemem.context.builder import ContextBuilder

        return ContextBuilder(self._session, min(self._settings["context.budget"], _BLOCK_BYTES))

    def respond(self) -> dict[str, Any] | None:
        if self._payload.moment == moments.STOP:
            reason = self._objection()
            return {"decision": "block", "reason": reason} if reason else None
        steps = {moments.START: self._start, moments.PROMPT: self._prompt, moments.TOOL: self._tool}
        block = steps.get(self._payload.moment or "", self._end)()
        self.problems += filter(None, [block and self._briefing.behind])
        if not (block and block.text):
            return None
        return {"hookSpecificOutput": {"hookEventName": self._payload.event, "additionalContext": block.text}}

    def _start(self) -> Block:
        payload = self._payload
        source = payload.text("source")
        if payload.event == "SessionStart" and source != "compact":
            verb = "resumed" if source == "resume" else "started"
            self._capture(
                self._capturer.session, f"A {payload.client} session {verb}", payload.text("session_id")
            )
        return self._briefing.context(
            None, afresh=source in ("compact", "clear"), is_subagent=payload.event == "SubagentStart"
        )

    def _end(self) -> None:
        payload = self._payload
        self._capture(self._capturer.session, f"A {payload.client} session ended", payload.text("session_id"))
        settings, path = self._settings, payload.text("transcript_path")
        if (
            path
            and (settings["dream.command"] or settings["dream.client"])
            and children.DREAMING not in os.environ
        ):
            who = {key: settings[key] for key in ("agent", *SCOPE_KEYS, "audience")}
            settings.home.make()
            files.write_state(
                os.path.join(settings.home.ended_sessions, fingerprint(path)),
                {"path": os.path.abspath(path), "who": who},
            )

    def _prompt(self) -> Block | None:
        prompt = self._payload.prompt
        # Our own words: the reason for a block, and a lane's prompt, which has its memory in it.
        if prompt.startswith(("lanemem checks claims", children.LANE_PROMPT)):
            return None
        if len(prompt) > limits.QUERY // 4:  # The question is usually before or after what was pasted.
            prompt = f"{prompt[: limits.QUERY // 8]}\n{prompt[-limits.QUERY // 8 :]}"
        return self._briefing.for_prompt(cut(prompt, limits.QUERY))

    def _tool(self) -> Block | None:
        tool = ToolCall(self._payload)
        edits, failure = tool.edits[:50], Failure(tool)
        for verb, path in edits:
            self._capture(self._capturer.edit, verb, path)
        if failure.cause is not None:
            self._capture(self._capturer.failure, failure.action, failure.cause)
        paths = filter(None, dict.fromkeys([tool.path, *(path for _, path in edits)]))
        subject = " ".join([*map(self._capturer.shown_path, paths), tool.command[:200].partition("\n")[0]])
        subject += f" {failure.cause or ''}"  # So that a fix which is recorded later counts as relevant.
        stamp = None if self._settings.uses_redis else _stamp_of_writes(self._settings)
        with self._told() as told:
            has_turned = told.widen_topic(subject, only_if_known=True) and told.state.get("has_untold")
            if stamp and stamp == told.state.get("looked_at") and not (failure.lines or has_turned):
                return None
        block = self._briefing.after_tool(failure.lines)
        if not (block.left_out or self._briefing.behind):
            with self._told() as told:
                told.state["looked_at"] = stamp
        return block

    def _told(self) -> SessionState:
        return SessionState(self._settings, self._settings["session"])

    def _objection(self) -> str | None:
        payload, settings = self._payload, self._settings
        if not (payload.reply and settings["hooks.check_claims"]):
            return None
        from lanemem.hooks import claims  # Only this moment needs it.

        transcripts = [payload.text("agent_transcript_path"), payload.text("transcript_path")]
        reason = claims.objection(payload.reply, self._session, transcripts, payload.prompt)
        if reason:
            # Codex sets no limit on blocks, so "once" does not rest on the client's flag alone.
            with self._told() as told:
                this = fingerprint(payload.text("turn_id") or payload.text("prompt_id")) + fingerprint(
                    payload.reply
                )
                reason = None if told.state.get("blocked") == this else reason
                told.state["blocked"] = this
        return reason

    def _capture(self, capture: Callable[[str, str], object], *details: str) -> None:
        try:
            capture(*details)
        except (LanememError, OSError) as error:
            self.problems.append(describe(error))


def _stamp_of_writes(settings: Settings) -> str:
    """Changes whenever a write is queued or stored. In the order in which writes move, so none slips by."""
    home, described = settings.home, []
    for folder in (None, home.join("queue", "segments"), home.join("stores")):
        names = [f"{folder}/{name}" for name in files.names_in(folder)] if folder else [home.queue]
        for path in names:
            try:
                status = os.stat(path)
            except FileNotFoundError:
                continue
            # Readers make these as well.
            if status.st_size and not path.endswith("-shm"):
                described.append((status.st_ino, status.st_size, status.st_mtime_ns))
    return fingerprint(repr(described))
