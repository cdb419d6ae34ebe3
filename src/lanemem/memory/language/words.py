"""Words: how stored text is prepared for the index, and how a query is split to match."""

from __future__ import annotations

import re
from functools import lru_cache

# Scripts that put no spaces between words, and Korean, which glues particles to them.
_UNSPACED = "[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U000323af]+"
_SIGNED = r"\b([A-Za-z])(\+\+|#)(?![A-Za-z])"
_NAMES_OF_SIGNS = {"++": "plusplus", "#": "sharp"}
_ALPHANUMERIC = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
_SEPARATORS = {code: " " for code in range(128) if chr(code) not in _ALPHANUMERIC}
_OUTLINE = bytes(
    ord(" " if chr(c) not in _ALPHANUMERIC else "A" if chr(c).isupper() else "a") for c in range(256)
)
_ACCENTLESS = {"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"}


class _Folding(dict[int, str]):
    """A table for `str.translate`, filled on demand: accents go, and what is no letter becomes a space."""

    def __missing__(self, code: int) -> str:
        import unicodedata

        character = chr(code)
        if 0x300 <= code <= 0x36F or 0xFE00 <= code <= 0xFE0F or code == 0xAD:
            folded = ""
        elif unicodedata.category(character)[0] not in "LNM":
            folded = " "
        elif code < 0x530 or 0x1E00 <= code <= 0x1FFF:  # Latin, Greek and Cyrillic
            base = unicodedata.normalize("NFD", character)[0]
            folded = _ACCENTLESS.get(base, base)
        else:
            folded = character
        self[code] = folded
        return folded


_folding = _Folding()


def searchable(text: str) -> str:
    """Prepare text for the tokeniser, which splits at ASCII punctuation and stems.

    What it would miss is added at the end: the parts of camelCase words, and names such as C++.
    """
    prepared = _folded(text)
    if text != text.lower():  # Five times as quick as `islower`.
        for word in _camel_words(text):
            prepared += f" {_uncamel(word)}"
    if "+" in text or "#" in text:
        for letter, sign in re.findall(_SIGNED, text):
            prepared += f" {letter}{_NAMES_OF_SIGNS[sign]}"
    return prepared


def split(text: str) -> list[str]:
    """The words that the index has for a text, before stemming."""
    return _words(searchable(text))


def parts(identifier: str) -> list[str]:
    return _words(_folded(identifier if identifier.islower() else _uncamel(identifier)))


def without_accents(text: str) -> str:
    """In lower case too. Punctuation stays."""
    if text.isascii():
        return text.lower()
    import unicodedata

    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text.casefold()))


def _words(prepared: str) -> list[str]:
    return prepared.lower().translate(_SEPARATORS).split()


def _camel_words(text: str) -> list[str]:
    # Plain searches in an outline of the text are several times faster than a regular expression.
    outline = text.encode("ascii", "replace").translate(_OUTLINE) + b" "
    ends = {}
    for hump in (b"aA", b"AAaa"):
        place = outline.find(hump)
        while place >= 0:
            end = ends[outline.rfind(b" ", 0, place) + 1] = outline.find(b" ", place)
            place = outline.find(hump, end)
    return [text[start:end] for start, end in ends.items()]


@lru_cache(maxsize=4096)
def _uncamel(word: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", word[:200])


def _folded(text: str) -> str:
    if text.isascii():
        return text
    import unicodedata

    folded = unicodedata.normalize("NFKC", text).casefold().translate(_folding)
    return folded if folded.isascii() else re.sub(_UNSPACED, _in_pairs, folded)


def _in_pairs(run: re.Match[str]) -> str:
    characters = run[0]
    pairs = [characters[i : i + 2] for i in range(len(characters) - 1)]
    return f" {' '.join(pairs) or characters} "
