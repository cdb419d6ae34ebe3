"""The `semantic` extra as clients use it: whatever is missing, recall falls back to words with one notice."""

from __future__ import annotations

import sys
import threading
from typing import TYPE_CHECKING

from lanemem.config import Settings
from lanemem.errors import LanememError
from lanemem.text import printable

if TYPE_CHECKING:
    from lanemem.memory.scoring.candidates import Meaning
    from lanemem.memory.semantic.model import Model
    from lanemem.memory.semantic.nearness import Matrix

_EMBEDDED_AT_ONCE = 64
_noticed: set[str] = set()


class Semantics:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._loading = threading.Lock()
        self._model: Model | None = None
        self._matrix: Matrix | None = None

    def meaning_of(self, query: str) -> Meaning | None:
        """A read never downloads a model."""
        try:
            model = self.load(download=False)
            from lanemem.memory.semantic.nearness import Matrix

            self._matrix = self._matrix or Matrix(self._settings.home, model)
            return self._matrix.compare(query)
        except LanememError as error:
            _notice_once(f"recall goes by words alone: {error} `lanemem reindex` sets it up.")
            return None

    def embed_some(self) -> int | None:
        """Embed a few memories. Return how many, or None if another process is at it."""
        model = self.load(download=True)
        from lanemem.memory.semantic.embedding import embed_some

        return embed_some(self._settings.home, model, _EMBEDDED_AT_ONCE)

    def load(self, download: bool) -> Model:
        with self._loading:
            if self._model is None:
                try:
                    from lanemem.memory.semantic.model import Model
                except ImportError as error:
                    raise LanememError(
                        f"{error.name} is missing. Install lanemem with its `semantic` extra."
                    ) from None
                self._model = Model(self._settings["recall.model"], download=download)
            return self._model


def _notice_once(message: str) -> None:
    if message not in _noticed:
        _noticed.add(message)
        print(f"lanemem: {printable(message)}", file=sys.stderr)
