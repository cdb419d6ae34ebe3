"""Telling a person's standing instructions from the rest of a prompt, by their wording."""

from __future__ import annotations

import re

from lanemem import children
from lanemem.text import own_words, squeezed

_SHORTEST, _LONGEST = 12, 500
_MOST_READ = 20_000
# Code, quotations, indented output, and whatever stands in tags, such as a shell command's output.
_PASTED = re.compile(r"(?ms)^ *```.*?(?:```|\Z)|<([\w-]{1,40})>.*?</\1>|^(?:>|    |\t)[^\n]*")
_SENTENCE_END = re.compile(r"(?<!e\.g\.)(?<!i\.e\.)(?<=[.!?])\s+|(?<=[。！？])")
# A line that goes on in lower case was only wrapped.
_LINE_END = re.compile(r"\n(?![a-z])|(?<=[.!?:])\n")
_OPENING = (
    r"(?:^\W*|[,:;–—]\s*|\s-\s|\b(?=please|and\s|but\s))(?:(?:please|and|but|also|so|no|ok|just|btw)\s+)*"
)
_STANDING = re.compile(
    rf"""(?ix) {_OPENING} (?:
        always | never\b(?!\ mind|\ seen|\ heard) | avoid | prefer | remember | keep\ in\ mind | only\ use
        | (?:do\ not|don['’]?t)\b(?!\ (?:worry|know|bother|think|care|mind|understand|see|stop|get))
        | stop\ \w+ing | use\ .*(?:instead\ of|rather\ than|\bnot|\bnever)
    )\b
    | \b(?:from\ now\ on | going\ forward | in\ (?:the\ )?future | as\ a\ rule | whenever\ you
        | (?:every|each|next)\ time\ you | (?:our|house|team)\ (?:rule|convention|policy))\b
    | \b(?:i|we)\ prefer\b
    | \bwe\ (?:always|never|only|use|do\ not|don['’]?t)\b(?!\ (?:know|need|have|saw|had))
    | \b(?:should|to)\ (?:always|never)\b | \bmust\b(?!\ (?:have|be\ (?:a|an|the|some\w*)\b))
    | \b(?:use|run|keep|write|put)\b.*\bin\ this\ (?:project|repo|repository|codebase)\b
    | \bin\ this\ (?:project|repo|repository|codebase)\b.*\b(?:use|run|keep|write|put|always|never)\b
    | \b(?:niemals|ab\ jetzt|bitte\ (?:immer|nie)|jamais|désormais|siempre|nunca|всегда|никогда)\b
    | 永远|总是要|不要|必须|以后"""
)
_FOR_THE_MOMENT = re.compile(r"(?i)\b(?:for now|right now|this time|yet|just this|for the moment)\b|[?？]$")
# The sentence after an instruction often gives its reason, or what to do instead.
_SEQUEL = re.compile(r"(?i)(?:it|they|that|this|those|otherwise|because|instead|use|we|our|the)\b[^?]*$")


def found_in(prompt: str) -> list[str]:
    prompt = own_words(prompt[:_MOST_READ]).replace("\r\n", "\n")
    if prompt.startswith((*children.OWN_PROMPTS, "{")):  # No person wrote these.
        return []
    instructions: list[str] = []
    for line in _LINE_END.split(_PASTED.sub("", prompt)):
        may_go_on = False
        for sentence in _SENTENCE_END.split(squeezed(line)):
            is_standing = _is_standing(sentence)
            if may_go_on and _SEQUEL.match(sentence) and len(sentence) <= _LONGEST:
                instructions[-1] += f" {sentence}"
                is_standing = False
            elif is_standing:
                instructions.append(sentence.removeprefix("- ").removeprefix("* "))
            may_go_on = is_standing
    return instructions


def _is_standing(sentence: str) -> bool:
    if not _SHORTEST <= len(sentence.encode()) <= _LONGEST or _FOR_THE_MOMENT.search(sentence):
        return False
    if re.match(r"\W*[\w.]*(?:Error|Exception|Warning|error|warning|fatal)\b\S*:", sentence):
        return False
    return _STANDING.search(sentence) is not None
