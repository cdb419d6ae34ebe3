"""Reading a query: the terms to look up, and the names and dates in it."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from lanemem.memory.language import languages, periods, words
from lanemem.memory.language.english import FORMS, STOP_WORDS
from lanemem.memory.language.periods import Period

# Past this many words a query is a pasted text, whose phrases and names say little.
_MOST_READ_CLOSELY = 60
# A first line that is longer than this is a paragraph, and no subject line.
_MOST_IN_FIRST_LINE = 200
_MOST_PARTS = 20
_PUNCTUATION = "\"'`()[]{}<>,.;:!?“”‘’"
_ASKING_WHEN = (["how", "long"], ["what", "year"], ["which", "year"])
# In "why is this file written the way it is", none of these says what to look for.
_OF_ANY_FILE = ("like", "way", "file", "code", "look", "written", "done", "made", "exist", "changed")


class Query(NamedTuple):
    # FTS5 expressions. Words hold no quotes, and quoted they cannot be read as operators.
    terms: list[str]
    # The word that each term stands for. The term for an identifier of several parts has none.
    words: dict[str, str]
    # Of a query of several lines, the terms of its first, which says what the rest is about.
    first_line: frozenset[str]
    # If the query is one identifier of several parts: the expression that finds it whole.
    whole: str | None
    # Its names and identifiers, in lower case.
    entities: list[str]
    period: Period | None
    asks_when: bool
    is_one_word: bool
    has_content: bool


def read(text: str, stored_languages: Sequence[str] = ()) -> Query:
    """A word is also looked up by its stem in each language that the memories are written in."""
    tokens = text.split()
    found = list(dict.fromkeys(words.split(text)))
    content = _content_words(found, languages.of(text))
    stems = [languages.stems(text, language) for language in stored_languages]
    words_by_term = {_term(word, stems): word for word in content or found}
    bare = [_bare(token) for token in tokens[:_MOST_READ_CLOSELY]]
    compounds = _compounds(bare)
    whole = None
    if len(tokens) == 1 and text.isascii() and compounds:
        whole = _whole(bare[0], compounds[0])
    period = None
    if len(tokens) <= _MOST_READ_CLOSELY:
        period = periods.named_in(text, found)
    return Query(
        terms=list(dict.fromkeys([*words_by_term, *compounds])),
        words=words_by_term,
        first_line=_terms_of_first_line(text, words_by_term),
        whole=whole,
        entities=list(dict.fromkeys(token.lower() for token in bare if _is_entity(token))),
        period=period,
        asks_when=found[:1] == ["when"] or found[:2] in _ASKING_WHEN,
        is_one_word=len(content) <= 1 or whole is not None,
        has_content=bool(content),
    )


def only_asks_why(text: str) -> bool:
    """Whether it is a question such as "why is it like this", which names no subject."""
    found = words.split(text)
    return found[:1] == ["why"] and all(word in STOP_WORDS or word in _OF_ANY_FILE for word in found)


def _content_words(found: list[str], language: str | None) -> list[str]:
    dropped = languages.function_words(language)
    signed = {word[0] for word in found if word[1:] in ("plusplus", "sharp")}  # C++ is not C.
    return [word for word in found if word not in dropped and word not in signed]


def _bare(token: str) -> str:
    return token.strip(_PUNCTUATION).removesuffix("'s").removesuffix("’s")


def _term(word: str, stems: list[dict[str, str]]) -> str:
    if len(word) == 1 and word > "\u3000":  # Such a script is indexed in pairs.
        return f'"{word}"*'
    forms = list(FORMS.get(word, [word]))
    for tokens in stems:
        if word in tokens:
            forms.append(tokens[word])
    if len(forms) == 1:
        return f'"{word}"'
    return '("' + '" OR "'.join(forms) + '")'


def _terms_of_first_line(text: str, words_by_term: dict[str, str]) -> frozenset[str]:
    line, _, rest = text.partition("\n")
    if not rest.strip() or len(line) > _MOST_IN_FIRST_LINE:
        return frozenset()
    said = set(words.split(line))
    terms = [term for term, word in words_by_term.items() if word in said]
    return frozenset(terms + _compounds([_bare(token) for token in line.split()]))


def _compounds(tokens: list[str]) -> list[str]:
    """Each identifier's parts in their order. This also finds snake_case by its camelCase spelling."""
    phrases = []
    for token in tokens:
        is_plain_word = token.isascii() and token.isalpha() and token[1:].islower()
        if is_plain_word or "'" in token or "’" in token:
            continue
        parts = words.parts(token)
        if 1 < len(parts) <= _MOST_PARTS:
            phrases.append(f'"{" ".join(parts)}"')
    return phrases


def _whole(token: str, phrase: str) -> str:
    if token.isalnum():
        return f'({phrase} OR "{token}")'
    return phrase


def _is_entity(token: str) -> bool:
    if token.isalpha() and token.islower():
        return False
    is_name = len(token) >= 3 and token[0].isupper() and token.lower() not in STOP_WORDS
    return is_name or re.search(r"\w[._/:-]\w|[a-z][A-Z]|\w[+#]", token) is not None
