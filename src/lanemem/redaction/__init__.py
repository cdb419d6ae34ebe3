"""Find secrets in text and replace each, whole, by `[REDACTED]`.

Every write passes here twice, so a pattern runs (and is compiled) only when the text holds a cheap
sign of it. The patterns also work on JSON source, where quotes and line breaks are escaped.
"""

from __future__ import annotations

from lanemem.redaction import assignments, shapes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    # Where the match starts, and where the secret in it starts and ends.
    Span = tuple[int, int, int]

MASK = "[REDACTED]"


def redact(text: str) -> str:
    spans = _find(text)
    return _mask(text, spans) if spans else text


def redact_stream(chunks: Iterable[str], overlap: int = 16_384) -> Iterator[str]:
    """Redact text too long to hold, never cutting through a secret shorter than `overlap`."""
    held = ""
    for chunk in chunks:
        held += chunk
        spans = _find(held)
        cut = max(len(held) - overlap, 0)
        for start, _, end in sorted(spans, reverse=True):
            if start < cut < end:
                cut = start if end - start <= overlap else end
        yield _mask(held[:cut], [span for span in spans if span[2] <= cut])
        held = held[cut:]
    yield redact(held)


def _find(text: str) -> list[Span]:
    return shapes.find(text) + assignments.find(text)


def _mask(text: str, spans: list[Span]) -> str:
    pieces = []
    done = 0
    for _, start, end in sorted(spans, key=lambda span: span[1]):
        if start >= done:
            pieces += [text[done:start], MASK]
        done = max(done, end)
    pieces.append(text[done:])
    return "".join(pieces)
