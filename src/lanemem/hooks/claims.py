"""Checking that a reply which claims a shared past quotes it, and quotes it truly."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from itertools import islice

from lanemem.access.session import Session
from lanemem.errors import TryLater
from lanemem.memory.language.words import without_accents
from lanemem.text import one_line

# Begins the reason for a block, which some clients then pass to the prompt hook.
MARK = "lanemem checks claims about earlier work."

_AGREED = "discussed|decided|agreed|talked about|concluded"
_TOLD = (
    f"{_AGREED}|established|settled|mentioned|said|noted|covered|explained|told (?:me|you)|chose|went with"
)
_HAVE = r"(?:'ve|’ve| have| had)?(?: (?:already|previously|both|all))?"
_THEN = (
    r"(?:earlier|previously|before(?= ?[,.;:!]| that\b|$)|yesterday|last (?:time|week|session|night|month)"
    r"|in (?:an?|our|the|my) (?:earlier|previous|last|prior) (?:session|conversation|chat|discussion))"
)
_CLAIM = "|".join(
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
# Within the clause that leads up to a claim, these make it none.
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
_MOST_CLAIMS = 5
_MOST_QUOTATIONS = 12
_TRANSCRIPT_BYTES = 64 * 1024 * 1024
# What the agent passed to a tool, or only thought, was never said.
_UNSAID = frozenset(("input", "arguments", "args", "command", "tool_input", "thinking", "thoughts"))


def objection(reply: str, session: Session, transcripts: list[str], prompt: str) -> str | None:
    """The reason to block a reply, if there is one."""
    claims = list(islice(_claims(reply[:50_000]), _MOST_CLAIMS))

    def is_true(quotation: str) -> bool:
        pieces = [piece for piece in map(_plain, re.split(r"\.\.\.|…", quotation)) if piece]
        if _holds(prompt, pieces) or _is_stored(session, pieces):
            return True
        return any(
            _was_said(path, pieces, _plain(claims[0][1])) for path in transcripts if os.path.isfile(path)
        )

    for onwards, claim in claims:
        # The quotation that follows a claim is its own. A true one elsewhere does not make up for it.
        own = _quotations(onwards, _QUOTED, first_only=True)
        others = [*_quotations(reply[:50_000], _QUOTED), *_quotations(reply[:50_000], _SET_OFF)]
        if not any(map(is_true, own or others)):
            return _reason(claim, own)
    return None


def _reason(claim: str, quotations: list[str]) -> str:
    fault = "quotes nothing from memory or this session"
    if quotations:
        fault = (
            f'its quotation "{one_line(quotations[0], 120)}" is in no stored memory and not in this session'
        )
    return (
        f'{MARK} Your reply says "{one_line(claim, 160)}", but {fault}. Look it up with the `recall` tool or '
        "`lanemem recall`, and quote the memory, or words from this session, exactly and in double quotes. "
        "If there is no record, say so, or reword the reply without the claim."
    )


def _claims(reply: str) -> Iterator[tuple[str, str]]:
    """Each claim, after the rest of its paragraph. Blanking keeps every position."""
    prose = re.sub(r"(?s)```.*?(?:```|\Z)", lambda code: " " * len(code[0]), reply)
    own_words = re.sub(
        _QUOTED + r"|`[^`\n]+`", lambda quoted: '"' * len(quoted[0]), prose, flags=re.MULTILINE
    )
    for sentence in re.finditer(r'[^.!?\n"]{1,1000}[.!?]?', own_words):
        words = sentence[0].replace("*", "").strip()
        found = re.search(_CLAIM, words, re.IGNORECASE)
        is_question = re.match(r"(?i)(?:have|had|did|do|what|when)\b.*\?", words)
        if found and not is_question and not re.search(_DOUBT, words[: found.start() + 1], re.IGNORECASE):
            yield re.split(r"\n\s*\n(?! {0,3}>)", prose[sentence.start() :], maxsplit=1)[0], words


def _quotations(text: str, pattern: str, first_only: bool = False) -> list[str]:
    variants: list[str] = []
    for groups in re.findall(pattern, text, re.MULTILINE):
        bare = re.sub(r"(?m)^ {0,3}> ?", "", "".join(groups)).strip()[:2000]
        # A block quote may hold a quotation and its source.
        spellings = (bare, *re.findall(r'["“]([^"”]+)["”]', bare), bare.partition("\n")[0])
        plain = ((spelling, _plain(spelling)) for spelling in spellings)
        variants += [
            s for s, p in plain if len(p.encode()) >= _FEWEST_BYTES and (" " in p or not p.isascii())
        ]
        if variants and first_only:
            break
    return list(dict.fromkeys(variants))[:_MOST_QUOTATIONS]


def _plain(text: str) -> str:
    """Case, accents, punctuation and line breaks may differ from the source."""
    return " ".join(re.findall(r"[^\W_]+", without_accents(text)))


def _holds(text: str, pieces: list[str]) -> bool:
    plain = _plain(text)
    return all(piece in plain for piece in pieces)


def _is_stored(session: Session, pieces: list[str]) -> bool:
    hits, behind = session.ask(session.recall_request(" ".join(pieces), depth="deep"))
    if any(_holds(f"{hit['title']}\n{hit['text']}", pieces) for hit in hits):
        return True
    if behind:
        raise TryLater(f"a quotation cannot be checked: {behind}")
    return False


def _was_said(transcript: str, pieces: list[str], claim: str) -> bool:
    """The transcript holds the reply too, which is no evidence for itself."""
    plain_words = (word for piece in pieces for word in piece.split() if word.isascii())
    sign = max(plain_words, key=len, default="").encode()
    with open(transcript, "rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - _TRANSCRIPT_BYTES, 0))
        for line in file:
            if sign not in line.lower() and line.isascii() and b"\\u" not in line:
                continue
            try:
                texts = list(_strings(json.loads(line)))
            except (ValueError, RecursionError):
                continue
            if any(_holds(text, pieces) and not (MARK in text or claim in _plain(text)) for text in texts):
                return True
    return False


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _strings([inner for key, inner in value.items() if key not in _UNSAID])
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item)
