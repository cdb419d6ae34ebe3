"""Recording what happened in a session: paths and error lines, never a file's contents."""

from __future__ import annotations

import os
import time

from lanemem import limits, times
from lanemem.access.writer import Writer, ref_of
from lanemem.config import Settings
from lanemem.context import areas
from lanemem.context.session_state import SessionState
from lanemem.errors import NotFound
from lanemem.redaction import redact
from lanemem.text import fingerprint, one_line, printable

_REPEAT_SECONDS = 30


class Capturer:
    """Each method returns the capture's ref, or None for a repeat or if capturing is off."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._writer = Writer(settings)

    def edit(self, verb: str, path: str) -> str | None:
        path = self.shown_path(path)
        area, impact = areas.assess(path)
        text = f"{verb} {path} ({area}, impact {impact})"
        return self._capture("edit", text, f"edit {path}", [area], path=path, area=area, impact=impact)

    def existing_file(self, path: str) -> str | None:
        if not os.path.isfile(path):
            raise NotFound(f"{path} is not a file. Name the one that was edited.")
        return self.edit("Edited", path)

    def failure(self, action: str, error: str) -> str | None:
        # Masked first, since a secret that is cut short may not be recognised. Later lines may be a file.
        action, error = (
            one_line(redact(part[:20_000]).strip().partition("\n")[0], 300) for part in (action, error)
        )
        text = printable(f"{action} failed: {error}" if error else f"{action} failed")
        return self._capture("failure", text, text, [])

    def session(self, text: str, session_id: str) -> str | None:
        return self._capture("session", printable(one_line(text, 200)), f"{text} {session_id}", [])

    def shown_path(self, path: str) -> str:
        """From the checkout's root, so that it is the same in every worktree."""
        full, root = (
            os.path.abspath(path.replace("\0", "")),
            self._settings.home.checkout(),
        )
        for spelling in (full, os.path.realpath(full)):
            if root and spelling.startswith(f"{root}/"):
                full = spelling.removeprefix(f"{root}/")
                break
        user = os.path.expanduser("~/")
        shown = f"~/{full.removeprefix(user)}" if user != "/" and full.startswith(user) else full
        return " ".join(printable(redact(shown)).split("\n")).replace("\t", " ")[-limits.LABEL :]

    def _capture(self, event: str, text: str, sameness: str, tags: list[str], **facts: object) -> str | None:
        days = min(self._settings["hooks.capture_days"], 36_500)
        if not days:
            return None
        self._settings.home.make()
        with SessionState(self._settings, "captures") as recent:
            key, now = fingerprint(sameness), time.time()
            recent.state = {k: at for k, at in recent.state.items() if abs(now - at) < _REPEAT_SECONDS}
            if key in recent.state:
                return None
            recent.state[key] = now
            expires = times.to_iso(times.now() + round(days * times.DAY))
            envelope = self._writer.envelope(
                "capture", event=event, text=text, tags=[event, *tags], facts=facts, expires=expires
            )
            self._writer.append_lazily(envelope)
        return ref_of(envelope)
