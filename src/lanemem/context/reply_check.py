"""Checking that a reply's statements about a shared past quote it, and quote it truly."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from lanemem.access.session import Session
from lanemem.children import OBJECTION
from lanemem.errors import TryLater
from lanemem.memory.language.words import without_accents
from lanemem.text import one_line

_AGREED = "discussed|decided|agreed|talked about|concluded"
_TOLD = (
    f"{_AGREED}|established|settled|mentioned|said|noted|covered|explained|told (?:me|you)|chose|went with"
)
_HAVE = r"(?:'ve|’ve| have| had)?(?: (?:already|previously|both|all))?"
_THEN = (
    r"(?:earlier|previously|before(?= ?[,.;:!]| that\b|$)|yesterday|last (?:time|week|session|night|month)"
    r"|in (?:an?|our|the|my) (?:earlier|previous|last|prior) (?:session|conversation|chat|discussion))"
)
_STATEMENT = "|".join(
    (
        rf"\b(?:as|like) (?:we|you|i){_HAVE} (?:{_AGREED}|established|settled)\b(?! (?:above|below))",
        rf"\b(?:as|like) we{_HAVE} (?:{_TOLD})\b(?! (?:above|below))",
        rf"(?:^|, )\W*as (?:previously )?(?:{_AGREED})(?=[,:.]|$)",
        rf"\bas (?:previously (?:{_TOLD})|(?:{_TOLD}) {_THEN})",
        rf"\b(?:we|you|i){_HAVE} (?:{_TOLD})(?: (?:on )?(?:this|that|it))? {_THEN}",
        rf"\bwe{_HAVE} (?:{_AGREED}|went with|chose)\b.{{0,80}} {_THEN}",
        rf"\b{_THEN}(?: in this session)?,? (?:we|you|i){_HAVE} (?:{_TOLD})\b",
        rf"\b(?:we|you)(?:'ve|’ve| have| had)? (?:previously|already) (?:{_AGREED})\b",
        rf"\b(?:remember|recall),? (?:when|that|how) we (?:{_TOLD})\b",
        rf"\b(?:building|based) on what we (?:{_TOLD})\b",
        r"\b(?:from|per|in|of|following) (?:our|my) (?:earlier|previous|last|prior) "
        r"(?:conversation|discussion|session|chat|decision|agreement|response|message)",
        r"\bper our (?:conversation|discussion|agreement)",
    )
)
# Within the clause that leads up to a statement, these make it none.
_DOUBT = (
    r"\b(?:no (?:record|memory|recall|trace)|nothing|whether|if|not (?:find|see|sure)|can(?:not|'t))\b[^,;]*$"
)
_QUOTED = (
    r'"([^"\n]{1,2000})"|“([^”]{1,2000})”|«([^»]{1,2000})»|((?:^ {0,3}>.*\n?)+)'
    r"|(?<!\w)['‘]((?:[^\n'‘’]|(?<=\w)['’](?=\w)){1,400})['’](?!\w)"
)
# These may be quotations, but are more often code or emphasis.
_SET_OFF = (
    r"(?s)```\w*\n(.{1,2000}?)```|`([^`\n]{1,2000})`|(?<![\w*])[*_]{1,2}([^*_\n]{1,2000})[*_]{1,2}(?!\w)"
)
# A single word is found anywhere.
_FEWEST_BYTES = 8
_MOST_STATEMENTS = 5
_CHECKED_CHARACTERS = 50_000
_MOST_QUOTATIONS = 12
_TRANSCRIPT_BYTES = 64 * 1024 * 1024
# What the agent passed to a tool, or only thought, was never said.
_UNSAID = frozenset(("input", "arguments", "args", "command", "tool_input", "thinking", "thoughts"))


class _Statement(NamedTuple):
    sentence: str
    # From the sentence to the end of its paragraph.
    onwards: str


def objection(reply: str, session: Session, transcripts: list[str], prompt: str) -> str | None:
    """The reason to block a reply, if there is one."""
    reply = reply[:_CHECKED_CHARACTERS]
    statements = list(islice(_statements(reply), _MOST_STATEMENTS))

    def is_true(quotation: str) -> bool:
        pieces = _pieces(quotation)
        if _holds(prompt, pieces) or _is_stored(session, pieces):
            return True
        sign_of_reply = _plain(statements[0].sentence)
        for path in transcripts:
            if os.path.isfile(path) and _was_said(path, pieces, sign_of_reply):
                return True
        return False

    for statement in statements:
        # The quotation that follows a statement is its own. A true one elsewhere does not make up for it.
        own = _quotations(statement.onwards, _QUOTED, first_only=True)
        candidates = own or [*_quotations(reply, _QUOTED), *_quotations(reply, _SET_OFF)]
        if not any(is_true(quotation) for quotation in candidates):
            return _reason(statement.sentence, own)
    return None


def _reason(sentence: str, quotations: list[str]) -> str:
    fault = "quotes nothing from memory or this session"
    if quotations:
        quotation = one_line(quotations[0], 120)
        fault = f'its quotation "{quotation}" is in no stored memory and not in this session'
    return (
        f'{OBJECTION} Your reply says "{one_line(sentence, 160)}", but {fault}. '
        "Look it up with the `recall` tool or `lanemem recall`, and quote the memory, "
        "or words from this session, exactly and in double quotes. "
        "If there is no record, say so, or reword the reply without the claim."
    )


def _statements(reply: str) -> Iterator[_Statement]:
    # Code and quotations are blanked, not removed, so that every position stays.
    prose = re.sub(r"(?s)```.*?(?:```|\Z)", lambda code: " " * len(code[0]), reply)
    own_words = re.sub(
        _QUOTED + r"|`[^`\n]+`", lambda quoted: '"' * len(quoted[0]), prose, flags=re.MULTILINE
    )
    for found in re.finditer(r'[^.!?\n"]{1,1000}[.!?]?', own_words):
        sentence = found[0].replace("*", "").strip()
        if _is_statement(sentence):
            onwards = re.split(r"\n\s*\n(?! {0,3}>)", prose[found.start() :], maxsplit=1)[0]
            yield _Statement(sentence, onwards)


def _is_statement(sentence: str) -> bool:
    found = re.search(_STATEMENT, sentence, re.IGNORECASE)
    if found is None:
        return False
    is_question = re.match(r"(?i)(?:have|had|did|do|what|when)\b.*\?", sentence)
    is_doubted = re.search(_DOUBT, sentence[: found.start() + 1], re.IGNORECASE)
    return not is_question and not is_doubted


def _quotations(text: str, pattern: str, first_only: bool = False) -> list[str]:
    quotations: list[str] = []
    for groups in re.findall(pattern, text, re.MULTILINE):
        bare = re.sub(r"(?m)^ {0,3}> ?", "", "".join(groups)).strip()[:2000]
        # A block quote may hold a quotation and its source.
        inner = re.findall(r'["“]([^"”]+)["”]', bare)
        for spelling in (bare, *inner, bare.partition("\n")[0]):
            if _is_long_enough(spelling):
                quotations.append(spelling)
        if quotations and first_only:
            break
    return list(dict.fromkeys(quotations))[:_MOST_QUOTATIONS]


def _is_long_enough(quotation: str) -> bool:
    plain = _plain(quotation)
    # Some scripts put no spaces between words.
    has_several_words = " " in plain or not plain.isascii()
    return has_several_words and len(plain.encode()) >= _FEWEST_BYTES


def _pieces(quotation: str) -> list[str]:
    """What stands between its ellipses."""
    pieces = []
    for part in re.split(r"\.\.\.|…", quotation):
        if piece := _plain(part):
            pieces.append(piece)
    return pieces


def _plain(text: str) -> str:
    """Case, accents, punctuation and line breaks may differ from the source."""
    return " ".join(re.findall(r"[^\W_]+", without_accents(text)))


def _holds(text: str, pieces: list[str]) -> bool:
    plain = _plain(text)
    return all(piece in plain for piece in pieces)


def _is_stored(session: Session, pieces: list[str]) -> bool:
    hits, behind = session.recall(" ".join(pieces), depth="deep")
    if any(_holds(f"{hit['title']}\n{hit['text']}", pieces) for hit in hits):
        return True
    if behind:
        raise TryLater(f"a quotation cannot be checked: {behind}")
    return False


def _was_said(transcript: str, pieces: list[str], sign_of_reply: str) -> bool:
    """The transcript holds the reply too, which is no evidence for itself."""
    ascii_words = [word for word in " ".join(pieces).split() if word.isascii()]
    longest_word = max(ascii_words, key=len, default="").encode()
    with open(transcript, "rb") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(size - _TRANSCRIPT_BYTES, 0))
        for line in file:
            # Parsing is slow. Only a line with accents or escapes can hold the word without showing it.
            if longest_word not in line.lower() and line.isascii() and b"\\u" not in line:
                continue
            try:
                texts = list(_strings(json.loads(line)))
            except (ValueError, RecursionError):
                continue
            for text in texts:
                if _holds(text, pieces) and OBJECTION not in text and sign_of_reply not in _plain(text):
                    return True
    return False


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        for key, inner in value.items():
            if key not in _UNSAID:
                yield from _strings(inner)
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item)
