"""What an agent is told, and what is captured of its work."""

import os
from collections.abc import Sequence
from typing import TypedDict

from lanemem import file_paths
from lanemem.access import accounts
from lanemem.api.part import Part
from lanemem.context.builder import ContextBuilder
from lanemem.context.captures import Capturer
from lanemem.errors import UsageError
from lanemem.identity import check_label

__all__ = ["Capture", "Context", "ContextBlock"]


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

    def block(
        self,
        query: str | None = None,
        budget: int | None = None,
        *,
        only_relevant: bool = False,
        paths: Sequence[str | os.PathLike[str]] = (),
    ) -> ContextBlock:
        """The block for an agent's prompt: its feature, messages, news and related memories.

        `query` is what the agent is about to do, by default its feature. `budget` is the most bytes.
        If the project was opened with a `session`, nothing is told twice within it.
        `only_relevant` gives what a hook would for that prompt, which is often nothing. `paths` are the
        files in play.
        """
        if budget is not None and budget < 0:
            raise UsageError("the budget is a number of bytes, and cannot be negative.")
        if self._settings["session"] is not None:
            check_label("session", self._settings["session"])
        builder = ContextBuilder(self._session, budget)
        in_play = file_paths.checked(paths, self._settings.home)
        if not only_relevant:
            block = builder.context(query, in_play)
        elif query is None:
            block = builder.at_start(afresh=False, is_subagent=False)
        else:
            block = builder.for_prompt(query, in_play)
        accounts.note_chance(self._settings, accounts.CONTEXT, block)
        self._tell_if_behind(builder.behind)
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
