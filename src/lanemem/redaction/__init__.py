"""Find secrets in text and replace each, whole, by `[REDACTED]`.

Every write passes here twice, so a pattern runs (and is compiled) only when the text holds a cheap
sign of it, and the modules that few texts need are imported only then. The patterns also work on JSON source,
where quotes, line breaks and other scripts are escaped. One character is found ten times as fast as several,
so some signs are looked for in two steps.
"""

from __future__ import annotations

from lanemem.redaction import names, shapes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    # Where the match starts, and where the secret in it starts and ends.
    Span = tuple[int, int, int]

MASK = "[REDACTED]"


def redact(text: str) -> str:
    spans = _find(text)
    if not spans:
        return text
    return _mask(text, spans)


def redact_stream(chunks: Iterable[str], overlap: int = 16_384) -> Iterator[str]:
    """Redact text too long to hold, never cutting through a secret shorter than `overlap`."""
    held = ""
    for chunk in chunks:
        held += chunk
        spans = _find(held)
        cut = max(len(held) - overlap, 0)
        for start, _, end in sorted(spans, reverse=True):
            if not start < cut < end:
                continue
            if end - start <= overlap:
                cut = start
            else:
                cut = end
        yield _mask(held[:cut], [span for span in spans if span[2] <= cut])
        held = held[cut:]
    yield redact(held)


def _find(text: str) -> list[Span]:
    if text.isascii() and ("\\" not in text or "\\u" not in text):
        return _find_in_plain(text)
    from lanemem.redaction.plain_text import PlainText

    plain = PlainText(text)
    return [plain.in_original(span) for span in _find_in_plain(plain.text)]


def _find_in_plain(text: str) -> list[Span]:
    spans = shapes.find(text)
    lowered = text.replace("İ", "i").lower()  # The one letter whose lower case is longer.
    if names.is_only_words(text):
        signs = names.english_signs_in(lowered)
    else:
        signs = names.signs_in(lowered)
    if signs:
        spans += _find_named(text, lowered, signs)
    if _may_hold_url_token(text):
        from lanemem.redaction import urls

        spans += urls.find(text)
    has_flag = "-" in text and " -" in text
    if "cookie" in lowered or (has_flag and " -b " in text):
        from lanemem.redaction import cookies

        spans += cookies.find(text)
    if (has_flag or "chpasswd" in text) and names.may_name_a_command(text):
        from lanemem.redaction import commands

        spans += commands.find(text)
    return spans


def _may_hold_url_token(text: str) -> bool:
    """It is a parameter, or else a part of a path that has digits in it."""
    is_url = "/" in text and ("://" in text or "/bot" in text or "hooks/" in text)
    if "=" in text or "%3D" in text:
        return is_url or "?" in text
    return is_url and any(digit in text for digit in "0123456789")


def _find_named(text: str, lowered: str, signs: list[str]) -> list[Span]:
    from lanemem.redaction import assignments

    spans = assignments.find(text, lowered, signs)
    if not names.PASSWORD_WORDS.isdisjoint(signs):
        from lanemem.redaction import labels

        spans += labels.find(text, lowered, signs)
    if "|" in text:
        from lanemem.redaction import tables

        spans += tables.find(text, signs)
    return spans


def _mask(text: str, spans: list[Span]) -> str:
    pieces = []
    done = 0
    for _, start, end in sorted(spans, key=lambda span: span[1]):
        if start >= done:
            pieces += [text[done:start], MASK]
        done = max(done, end)
    pieces.append(text[done:])
    return "".join(pieces)
