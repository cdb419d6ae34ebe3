"""The coding agents that lanes can run: how each is started, and what its output says."""

from lanemem.lanes.clients.base import Client, Shell
from lanemem.lanes.clients.claude import Claude
from lanemem.lanes.clients.codex import Codex
from lanemem.lanes.clients.gemini import Gemini

_BY_NAME: dict[str | None, type[Client]] = {"claude": Claude, "codex": Codex, "gemini": Gemini, None: Shell}


def named(name: str | None) -> Client:
    return _BY_NAME[name]()
