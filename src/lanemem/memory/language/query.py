"""Reading a query: the terms to look up, and the names and dates in it."""

from __future__ import annotations

import re
from typing import NamedTuple

from lanemem.memory.language import periods, words
from lanemem.memory.language.english import FORMS, STOP_WORDS
from lanemem.memory.language.periods import Period

# Past this many words a query is a pasted text, whose phrases and names say little.
_MOST_READ_CLOSELY = 60
_PUNCTUATION = "\"'`()[]{}<>,.;:!?“”‘’"


class Query(NamedTuple):
    # FTS5 expressions. Words hold no quotes, and quoted they cannot be read as operators.
    terms: list[str]
    # If the query is one identifier of several parts: the expression that finds it whole.
    whole: str | None
    # Its names and identifiers, in lower case.
    entities: list[str]
    period: Period | None
    asks_when: bool
    is_one_word: bool
    has_content: bool


def read(text: str) -> Query:
    tokens = text.split()
    found = list(dict.fromkeys(words.split(text)))
    signed = {word[0] for word in found if word[1:] in ("plusplus", "sharp")}  # C++ is not C.
    content = [word for word in found if word not in STOP_WORDS and word not in signed]
    closely = [
        token.strip(_PUNCTUATION).removesuffix("'s").removesuffix("’s")
        for token in tokens[:_MOST_READ_CLOSELY]
    ]
    compounds = [phrase for token in closely if (phrase := _compound(token))]
    terms = [*map(_term, content or found), *compounds]
    is_identifier = len(tokens) == 1 and text.isascii() and bool(compounds)
    return Query(
        terms=list(dict.fromkeys(terms)),
        whole=_whole(closely[0], compounds[0]) if is_identifier else None,
        entities=list(dict.fromkeys(token.lower() for token in closely if _is_entity(token))),
        period=periods.named_in(text, found) if len(tokens) <= _MOST_READ_CLOSELY else None,
        asks_when=bool(found)
        and (found[0] == "when" or found[:2] in (["how", "long"], ["what", "year"], ["which", "year"])),
        is_one_word=len(content) <= 1 or is_identifier,
        has_content=bool(content),
    )


def _term(word: str) -> str:
    if word in FORMS:
        return "(" + " OR ".join(f'"{form}"' for form in FORMS[word]) + ")"
    return f'"{word}"*' if len(word) == 1 and word > "\u3000" else f'"{word}"'


def _compound(token: str) -> str | None:
    """An identifier's parts in their order. This also finds snake_case by its camelCase spelling."""
    if token.isascii() and token.isalpha() and token[1:].islower():
        return None
    parts = words.parts(token)
    return f'"{" ".join(parts)}"' if 1 < len(parts) <= 20 and "'" not in token and "’" not in token else None


def _whole(token: str, phrase: str) -> str:
    return f'({phrase} OR "{token}")' if token.isalnum() else phrase


def _is_entity(token: str) -> bool:
    if token.isalpha() and token.islower():
        return False
    is_name = len(token) >= 3 and token[0].isupper() and token.lower() not in STOP_WORDS
    return is_name or re.search(r"\w[._/:-]\w|[a-z][A-Z]|\w[+#]", token) is not None
