"""What is worth keeping of a commit's message, and what the message says of other commits."""

from __future__ import annotations

import re
from functools import lru_cache
from itertools import filterfalse
from zlib import crc32

_BOT = re.compile(
    r"""(?ix) \[bot\] | (?<![a-z])(?:ro)?bot(?=\d*(?:[@+]|\ <)) | ^bot\b | (?-i:[a-z]Bot)\b
    | \b(?:dependabot|renovate(?:bot)?|greenkeeper|github[- ]actions?|gitlab[- ]ci|pre-commit[- ]ci|mergify
        |imgbot|gopherbot|semantic-release|release-please|weblate|crowdin|jenkins\ <jenkins|autoroll\w*)\b"""
)
# These are trailers wherever they stand.
_SURE_TRAILER = re.compile(
    r"""(?ix) [ \t]*+(?:
        (?:[a-z]+-)+by:.* | (?:change-id|reviewed-on|git-svn-id|message-id|cc|pull-request|pr-url):.*
        | (?:(?:reviewed|approved|submitted|sponsored)\ by|differential\ revision|reviewers?|subscribers):.*
        | \(cherry\ picked\ from\ commit\ \w+\) | \W*generated\ with\ \[.*
    )$"""
)
# These are, if a closing paragraph has no prose. "Note: it must run first" is no trailer.
_CLOSING_LINE = re.compile(
    r"""(?ix) (?!breaking-|follow-up|side-effect|trade-off|work-around)[a-z]+(?:-[a-z0-9]+)+:\ .*
    | (?!why|note|reason)[a-z]+:\ \S+
    | (?:fix(?:es)?|closes?|resolves?|refs?|references|bug|link|see|issues?|updates|ticket):?
        \ (?:[\w/-]*\#\d|https?:|[0-9a-f]{7}|[a-z]+-\d).*
    | -{3,}"""
)
_KEY = re.compile(r"[\w-]+(?: \w+)?: ")
# What `git merge --squash` writes around the messages that it joins.
_SQUASH = "Squashed commit of the following:"
_SQUASH_FRAME = re.compile(rf"(?m)^(?:{_SQUASH}|commit [0-9a-f]{{40,64}}.*|(?:Author|Date|Merge): .*)$|^    ")
# Not `git@host:path`, `left-pad@1.3.0` or `logo@2x.png`.
_ADDRESS = re.compile(
    r"(?<![\w.+-])(?!git@)[\w.+-]{1,64}(?:\[bot\])?@(?![23]x\.)(?:[\w-]{1,63}\.){1,8}[^\W\d_]{2,24}(?![\w-])"
)
_BRACKETED_ADDRESS = re.compile(r" ?<[^\s<>@]{1,100}@[^\s<>]{1,100}>")
_BLANK_LINES = re.compile(r"\n\s*\n")
_BULLET = re.compile(r"\n(?=[*-] )")
_PULL_REQUEST = re.compile(r" \([#!]\d+\)$")
_REVERTED_HASH = re.compile(r"(?i)\breverts\s+(?:commit\s+)?([0-9a-f]{7,64})\b")
_REVERTED_SUBJECT = re.compile(r'(?i)revert:? "?(.+?)"?(?: \([#!]\d+\))?$')


@lru_cache(maxsize=4096)
def is_bot(author: str) -> bool:
    return _BOT.search(author) is not None


def paragraphs(message: str) -> list[str]:
    """Without trailers and e-mail addresses."""
    message = message.replace("\r\n", "\n").strip()
    if _SQUASH in message:
        message = _SQUASH_FRAME.sub("", message).strip()
    subject, line_break, body = message.partition("\n")
    if ":" in body or "(cherry" in body:
        body = "\n".join(filterfalse(_is_sure_trailer, body.split("\n")))
    message = (subject + line_break + body).strip()
    if "@" in message:
        message = _ADDRESS.sub("[address]", _BRACKETED_ADDRESS.sub("", message))
    if not message:
        return []
    found = _BLANK_LINES.split(message)
    while len(found) > 1:
        if kept := _without_trailers(found.pop()):
            return [*found, kept]
    return found


def _without_trailers(closing: str) -> str:
    """Prose stays whole. Of a list of keys, lines such as "BREAKING CHANGE: ..." stay."""
    kept = []
    for line in closing.split("\n"):
        if _CLOSING_LINE.fullmatch(line):
            continue
        if not _KEY.match(line):
            return closing
        kept.append(line)
    return "\n".join(kept)


def _is_sure_trailer(line: str) -> bool:
    return (":" in line or "(" in line) and _SURE_TRAILER.match(line) is not None


def parts(paragraph: str) -> list[str]:
    """A squash may list the subjects that it joins, each after a bullet."""
    if paragraph.startswith(("* ", "- ")):
        return _BULLET.split(paragraph)
    return [paragraph]


def checksum(part: str) -> str:
    """The same for a paragraph as it was written, and as a squash or a forge quotes it."""
    if part.endswith(")"):
        part = _PULL_REQUEST.sub("", part)
    plain = (
        part.replace(" ", "").replace("\n", "").lstrip("*-").removeprefix("fixup!").removeprefix("squash!")
    )
    return f"{crc32(plain.encode()):x}"


def reverted_hashes(message: str) -> list[str]:
    return [name.lower() for name in _REVERTED_HASH.findall(message)]


def reverted_subject(message: str) -> str | None:
    """For a revert whose hash is missing, or is from before a rebase."""
    match = _REVERTED_SUBJECT.match(message.partition("\n")[0])
    return match[1] if match else None
