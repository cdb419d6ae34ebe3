"""lanemem's side of the session: it hears the agent's updates, and answers its requests for permission."""

from __future__ import annotations

import os

from acp import schema

from lanemem.acp.log import Log
from lanemem.acp.tools import Tool, Update
from lanemem.clients.acp import allowed_kinds
from lanemem.config import Settings
from lanemem.context.delivery import Delivery
from lanemem.errors import LanememError, describe
from lanemem.text import one_line

_LONGEST_MESSAGE = 100_000
_SHOWN_OF_FAILURE = 2000


class Listener:
    def __init__(self, settings: Settings, log: Log) -> None:
        self.is_cancelled = False
        # What the agent has said since its last tool.
        self.last_message = ""
        self.refusals: list[str] = []
        self._settings, self._log = settings, log
        self._allowed = allowed_kinds(settings)
        self._worktree = os.path.realpath(settings.home.nearest_checkout())
        self._tools: dict[str, Tool] = {}

    async def session_update(self, session_id: str, update: object, **extra: object) -> None:
        if isinstance(update, schema.AgentMessageChunk | schema.AgentThoughtChunk):
            self._hear(update)
        elif isinstance(update, schema.ToolCallStart | schema.ToolCallProgress):
            self._follow(update)
        elif isinstance(update, schema.UsageUpdate) and update.cost and update.cost.currency == "USD":
            self._log.event("usage", cost=update.cost.amount)

    async def request_permission(
        self,
        session_id: str,
        tool_call: schema.ToolCallUpdate,
        options: list[schema.PermissionOption],
        **extra: object,
    ) -> schema.RequestPermissionResponse:
        tool = self._updated(tool_call)
        # An agent may write an answer for always into the user's settings, so one for this call comes first.
        wanted: tuple[str, ...] = ("allow_once", "allow_always")
        if reason := tool.refusal(self._allowed, self._worktree):
            tool.was_refused = True
            self.refusals.append(f"{one_line(tool.title, 100)}, since {reason}")
            self._log.line(f"[refused {self.refusals[-1]}]")
            wanted = ("reject_once",)
        by_kind = {option.kind: option.option_id for option in reversed(options)}
        for kind in wanted:
            if kind in by_kind and not self.is_cancelled:
                selected = schema.AllowedOutcome(outcome="selected", option_id=by_kind[kind])
                return schema.RequestPermissionResponse(outcome=selected)
        return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))

    def _hear(self, chunk: schema.AgentMessageChunk | schema.AgentThoughtChunk) -> None:
        if chunk.content.type != "text":
            return
        self._log.piece(chunk.content.text[:_LONGEST_MESSAGE])
        if isinstance(chunk, schema.AgentMessageChunk):
            self.last_message = (self.last_message + chunk.content.text)[:_LONGEST_MESSAGE]

    def _updated(self, update: Update) -> Tool:
        tool = self._tools.setdefault(update.tool_call_id, Tool(update.tool_call_id))
        tool.update(update)
        return tool

    def _follow(self, update: Update) -> None:
        self.last_message = ""
        tool = self._updated(update)
        if tool.has_started and not (tool.is_logged or tool.was_refused):
            tool.is_logged = True
            self._log.line(f"> {tool.title[:2000]}")
        if tool.has_ended:
            del self._tools[update.tool_call_id]
            if not (tool.was_refused or self.is_cancelled):
                self._capture(tool)

    def _capture(self, tool: Tool) -> None:
        """Before the next update is read, since a fix is learned from the order of the calls."""
        call = tool.as_call()
        if call.failed is not False and call.output:
            self._log.line(call.output[-_SHOWN_OF_FAILURE:])
        delivery = Delivery(self._settings, budget=0)
        try:
            delivery.watch_tool(call)
        except (LanememError, OSError) as error:
            delivery.problems.append(describe(error))
        for problem in delivery.problems:
            self._log.line(f"[not captured: {problem}]")
