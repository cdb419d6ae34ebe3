"""Checking that a reply which claims a shared past quotes it, and quotes it truly."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator

from lanemem.client.session import Session
from lanemem.errors import TryLater
from lanemem.memory.words import without_accents
from lanemem.text import one_line

# Begins the reason for a block, which some clients then pass to the prompt hook.
MARK = "lanemem checks claims about earlier work."

_SAID = "discussed|decided|agreed|established|settled|talked about|concluded"
_TOLD = f"{_SAID}|mentioned|said|noted|covered|explained|wrote|told (?:me|you)|asked|requested|chose"
_WHO = r"(?:we|i|you)(?:'ve|’ve| have| had)?(?: (?:already|previously|both|all))?"
_THEN = (
    r"(?:earlier|previously|before(?= ?[,.;:!]| that\b|$)|yesterday|last (?:time|week|session|night)"
    r"|in (?:an?|our|the|my) (?:earlier|previous|last|prior) (?:session|conversation|chat|discussion))"
)
_CLAIM = "|".join(
    (
        rf"\b(?:as|like) (?:{_WHO} |previously )?(?:{_SAID})\b(?! (?:above|below|in (?!our)|by\b))",
        r"\b(?:as|like) (?:we|you)(?:'ve| have)? (?:mentioned|noted|covered|said)\b(?! (?:above|below))",
        rf"\b{_WHO} (?:{_TOLD})(?: (?:on )?(?:this|that|it))? {_THEN}",
        rf"\b{_THEN},? {_WHO} (?:{_TOLD})\b",
        rf"\b(?:we|you)(?:'ve|’ve| have| had)? (?:previously|already) (?:{_SAID})\b",
        rf"\b(?:remember|recall),? (?:when|that|how) we (?:{_TOLD})\b",
        rf"\b(?:building|based) on what we (?:{_TOLD})\b",
        r"\b(?:from|per|in|of|following) (?:our|my) (?:earlier|previous|last|prior) "
        r"(?:conversation|discussion|session|chat|decision|agreement|response|message)",
    )
)
_DOUBT = r"\b(?:no (?:record|memory|recall|trace)|nothing|whether|if|not (?:find|see|sure)|can(?:not|'t))\b"
_QUOTED = r'"([^"\n]+)"|“([^”]+)”|«([^»]+)»|((?:^ {0,3}>.*\n?)+)|(?<!\w)[\'‘]([^\n]{12,}?)[\'’](?!\w)'
# A shorter quotation is found anywhere.
_FEWEST_CHARACTERS = 12
_MOST_QUOTATIONS = 12
_TRANSCRIPT_BYTES = 64 * 1024 * 1024
# What the agent passed to a tool, or only thought, was never said.
_UNSAID = frozenset(("input", "arguments", "args", "command", "tool_input", "thinking", "thoughts"))


def objection(reply: str, session: Session, transcripts: list[str], prompt: str) -> str | None:
    """The reason to block a reply, if there is one."""
    prose = re.sub(r"(?s)```.*?(?:```|\Z)", "", reply[:100_000])
    paragraph, claim = next(_claims(prose), ("", ""))
    if not claim:
        return None
    # A true quotation elsewhere does not make up for an invented one beside the claim.
    quotations = _quotations(paragraph) or _quotations(prose)
    for quotation in quotations:
        pieces = [piece for piece in map(_plain, re.split(r"\.\.\.|…", quotation)) if piece]
        if _holds(prompt, pieces) or _is_stored(session, pieces):
            return None
        if any(_was_said(path, pieces, _plain(claim)) for path in transcripts if os.path.isfile(path)):
            return None
    fault = "quotes nothing"
    if quotations:
        fault = (
            f'its quotation "{one_line(quotations[0], 120)}" is in no stored memory and not in this session'
        )
    return (
        f'{MARK} Your reply says "{one_line(claim, 160)}", but {fault}. Look it up with the `recall` tool or '
        "`lanemem recall`, and quote the memory, or words from this session, exactly and in double quotes. "
        "If there is no record, say so, or reword the reply without the claim."
    )


def _claims(prose: str) -> Iterator[tuple[str, str]]:
    for paragraph in re.split(r"\n\s*\n(?! {0,3}>)", prose):
        own_words = re.sub(_QUOTED + r"|`[^`\n]+`", '"', paragraph, flags=re.MULTILINE)
        for sentence in re.findall(r'[^.!?\n"]+[.!?]?', own_words):
            found = re.search(_CLAIM, sentence, re.IGNORECASE)
            if found and not re.search(_DOUBT, sentence[: found.start()], re.IGNORECASE):
                yield paragraph, sentence.strip()


def _quotations(text: str) -> list[str]:
    found = ("".join(groups) for groups in re.findall(_QUOTED, text, re.MULTILINE))
    bare = [re.sub(r"(?m)^ {0,3}> ?", "", quotation).strip()[:2000] for quotation in found]
    # A block quote may hold a quotation and its source.
    inner = [part for quotation in bare for part in re.findall(r'["“]([^"”]+)["”]', quotation)]
    lines = [quotation.partition("\n")[0] for quotation in bare]
    long_enough = (q for q in (*bare, *inner, *lines) if len(_plain(q).encode()) >= _FEWEST_CHARACTERS)
    return list(dict.fromkeys(long_enough))[:_MOST_QUOTATIONS]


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
