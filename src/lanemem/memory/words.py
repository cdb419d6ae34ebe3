"""Words: how stored text is prepared for the index, and what a query searches for."""

from __future__ import annotations

import re

STOP_WORDS = frozenset(
    """a about after again all also am an and any are as at be been before being both but by can could d did
    didn do does doesn doing don during each for from had has have having he her here hers him his how i if
    in into is isn it its just ll m me might more most my no nor not of on once only or other our ours re s
    she should so some such t than that the their theirs them then there these they this those through to too
    us ve very was wasn we were what when where which while who whom whose why will with would you your
    yours""".split()
)

# Scripts that put no spaces between words, and Korean, which glues particles to them.
_UNSPACED = "[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U000323af]+"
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
    """Prepare text for the tokeniser, which splits at ASCII punctuation and stems."""
    if text.isascii():
        return text
    import unicodedata

    folded = unicodedata.normalize("NFKC", text).casefold().translate(_folding)
    return re.sub(_UNSPACED, _in_pairs, folded)


def _in_pairs(run: re.Match[str]) -> str:
    characters = run[0]
    pairs = [characters[i : i + 2] for i in range(len(characters) - 1)]
    return f" {' '.join(pairs) or characters} "


def query_terms(query: str) -> list[str]:
    """The distinct words of a query, less its stop words unless it has no others."""
    words = list(dict.fromkeys(re.findall(r"[^\0-/:-@\[-`{-\x7f]+", searchable(query).lower())))
    return [word for word in words if word not in STOP_WORDS] or words


def entities(query: str) -> list[str]:
    """The names and identifiers in a query, in lower case."""
    found = []
    for token in query.split():
        token = token.strip("\"'`()[]{}<>,.;:!?").removesuffix("'s")
        is_name = len(token) >= 3 and token[0].isupper() and token.lower() not in STOP_WORDS
        if is_name or re.search(r"\w[._/:-]\w|[a-z][A-Z]|\w[+#]", token):
            found.append(token.lower())
    return list(dict.fromkeys(found))
