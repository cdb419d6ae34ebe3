"""The clients, by their names."""

from lanemem.clients.base import Client, Shell
from lanemem.clients.claude import Claude
from lanemem.clients.codex import Codex
from lanemem.clients.gemini import Gemini

_BY_NAME: dict[str | None, type[Client]] = {"claude": Claude, "codex": Codex, "gemini": Gemini, None: Shell}


def named(name: str | None) -> Client:
    return _BY_NAME[name]()
