"""Recording what happened in a session: paths and error lines, never a file's contents."""

from __future__ import annotations

import os

from lanemem import limits, times
from lanemem.access.writer import Writer, ref_of
from lanemem.config import Settings
from lanemem.context.session_state import RecentCaptures
from lanemem.errors import NotFound
from lanemem.memory.language.words import parts
from lanemem.redaction import redact
from lanemem.text import one_line, printable

_MOST_DAYS = 36_500

# The first that fits wins. Each has its words, its file types and its impact.
_AREAS = (
    ("tests", "test tests spec specs fixtures conftest mock mocks snapshots", "snap", 0.3),
    ("docs", "docs doc readme changelog license", "md rst txt adoc", 0.3),
    ("security", "auth security permission permissions crypto oauth login secrets", "pem", 0.8),
    ("data", "migration migrations schema schemas models db database", "sql prisma", 0.75),
    ("build", "dockerfile makefile workflows ci deploy pyproject package cargo requirements", "tf lock", 0.7),
    ("config", "config configs settings env", "toml yaml yml ini cfg", 0.65),
    ("api", "api routes router handlers middleware cli endpoints", "proto graphql", 0.65),
    ("frontend", "frontend ui components templates", "css scss html jsx tsx vue svelte", 0.5),
)
_CODE_IMPACT = 0.5
_MONEY_WORDS = frozenset(("payment", "payments", "billing"))
_MONEY_IMPACT = 0.15


class Capturer:
    """Each method returns the capture's ref, or None for a repeat or if capturing is off."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._writer = Writer(settings)

    def edit(self, verb: str, path: str) -> str | None:
        path = self.shown_path(path)
        area, impact = assess(path)
        text = f"{verb} {path} ({area}, impact {impact})"
        return self._capture("edit", text, f"edit {path}", [area], path=path, area=area, impact=impact)

    def existing_file(self, path: str) -> str | None:
        if not os.path.isfile(path):
            raise NotFound(f"{path} is not a file. Name the one that was edited.")
        return self.edit("Edited", path)

    def failure(self, action: str, error: str) -> str | None:
        text = f"{_first_line(action)} failed"
        if cause := _first_line(error):
            text += f": {cause}"
        text = printable(text)
        return self._capture("failure", text, text, [])

    def session(self, text: str, session_id: str) -> str | None:
        return self._capture("session", printable(one_line(text, 200)), f"{text} {session_id}", [])

    def shown_path(self, path: str) -> str:
        """From the checkout's root, so that it is the same in every worktree."""
        shown = self._from_checkout(os.path.abspath(path.replace("\0", "")))
        user_folder = os.path.expanduser("~/")
        if user_folder != "/" and shown.startswith(user_folder):
            shown = f"~/{shown.removeprefix(user_folder)}"
        shown = printable(redact(shown)).replace("\n", " ").replace("\t", " ")
        return shown[-limits.LABEL :]

    def _from_checkout(self, path: str) -> str:
        root = self._settings.home.checkout()
        for respell in (os.path.normpath, os.path.realpath):
            spelling = respell(path)
            if root and spelling.startswith(f"{root}/"):
                return spelling.removeprefix(f"{root}/")
        return path

    def _capture(self, event: str, text: str, subject: str, tags: list[str], **facts: object) -> str | None:
        """A capture with the `subject` of a recent one is a repeat."""
        days = min(self._settings["hooks.capture_days"], _MOST_DAYS)
        if not days:
            return None
        self._settings.home.make()
        with RecentCaptures(self._settings) as recent:
            if not recent.add(subject):
                return None
            expires = (times.now() + round(days * times.DAY)) // 1000  # Read without importing `datetime`.
            envelope = self._writer.envelope(
                "capture", event=event, text=text, tags=[event, *tags], facts=facts, expires=expires
            )
            self._writer.append_lazily(envelope)
        return ref_of(envelope)


def _first_line(text: str) -> str:
    """Masked first, since a secret that is cut short may not be recognised. Later lines may be a file."""
    masked = redact(text[:20_000]).strip()
    return one_line(masked.partition("\n")[0], 300)


def assess(path: str) -> tuple[str, float]:
    """The area of the project that a path is in, and how much may depend on an edit there."""
    words = set(parts(path))  # Whole words count, so `author` is not `auth`.
    suffix = path.rpartition(".")[2].lower()
    if "requirements" in words:  # Its `.txt` does not make it a document.
        suffix = ""
    area, impact = _area(words, suffix)
    if impact >= _CODE_IMPACT and not _MONEY_WORDS.isdisjoint(words):
        impact = round(impact + _MONEY_IMPACT, 2)
    return area, impact


def _area(words: set[str], suffix: str) -> tuple[str, float]:
    for area, names, suffixes, impact in _AREAS:
        if not words.isdisjoint(names.split()) or suffix in suffixes.split():
            return area, impact
    return "code", _CODE_IMPACT
