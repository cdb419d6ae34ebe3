"""What an agent is told, and what is captured of its work."""

import copy
import os
from typing import TypedDict, TypeVar

from lanemem.access import accounts
from lanemem.api.part import Notice, Part
from lanemem.context.builder import ContextBuilder
from lanemem.context.captures import Capturer
from lanemem.errors import UsageError
from lanemem.identity import check_label

__all__ = ["Capture", "Context", "ContextBlock", "with_notices"]

P = TypeVar("P", bound=Part)


class ContextBlock(TypedDict):
    # The text for the prompt. Empty if there is nothing to tell.
    context: str
    shown: int
    left_out: int
    # Entries that come from strangers or read like orders.
    withheld: int
    # Whether earlier writes may be missing.
    behind: bool


class Capture(TypedDict):
    ref: str | None
    # False if the same edit was captured a moment ago, or capturing is off.
    captured: bool


class Context(Part):
    """`project.agent_context`."""

    def block(self, query: str | None = None, budget: int | None = None) -> ContextBlock:
        """The block for an agent's prompt: its feature, messages, news and related memories.

        `query` is what the agent is about to do, by default its feature. `budget` is the most bytes.
        If the project was opened with a `session`, nothing is told twice within it.
        """
        if budget is not None and budget < 0:
            raise UsageError("the budget is a number of bytes, and cannot be negative.")
        if self._settings["session"] is not None:
            check_label("session", self._settings["session"])
        builder = ContextBuilder(self._session, budget)
        block = builder.context(query)
        accounts.note_chance(self._settings, accounts.CONTEXT, block)
        if builder.behind:
            self._notice(f"behind, so earlier writes may be missing: {builder.behind}")
        return {
            "context": block.text,
            "shown": len(block.shown),
            "left_out": block.left_out,
            "withheld": block.withheld,
            "behind": builder.behind is not None,
        }

    def capture(self, path: str | os.PathLike[str]) -> Capture:
        """Record an edit that no hook saw. Only the path is kept."""
        ref = Capturer(self._settings).existing_file(os.fspath(path))
        return {"ref": ref, "captured": ref is not None}

    def extra_tools(self) -> list[str]:
        """The MCP tools that the setting `mcp.tools` offers an agent beside the default ones."""
        return list(self._settings["mcp.tools"])


def with_notices(part: P, notice: Notice) -> P:
    """The same part, whose notices go elsewhere than the project's."""
    other = copy.copy(part)
    other._notice = notice
    return other
