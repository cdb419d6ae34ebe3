"""A text as the patterns need it: with plain punctuation, and JSON's escapes of other scripts decoded."""

import re
from bisect import bisect_left

from lanemem.text import with_plain_spaces

_PLAIN_PUNCTUATION = {
    ":": "：﹕꞉",
    "=": "＝",
    "|": "｜│",
    '"': "“”„«»「」『』＂",
    "'": "‘’‚‹›",
    # These end a value as a space does. The last ones are invisible: marks of direction, and a break.
    " ": "，。；、（）\u200e\u200f\u200b",
}
# Of a character beyond ASCII, except the halves of a surrogate pair.
_ESCAPE = r"\\u(?!00[0-7]|[dD][89a-fA-F])([0-9a-fA-F]{4})"
_SAVED_BY_DECODING = len(r"\u0000") - 1


class PlainText:
    def __init__(self, original: str) -> None:
        # Where in `text` the decoded characters stand. Nothing else moves a character.
        self._decoded: list[int] = []
        text = original
        if "\\u" in text:
            text = re.sub(_ESCAPE, self._decode, text)
        text = with_plain_spaces(text)
        for plain, others in _PLAIN_PUNCTUATION.items():
            for other in others:
                text = text.replace(other, plain)
        self.text = text

    def in_original(self, span: tuple[int, int, int]) -> tuple[int, int, int]:
        match_start, start, end = span
        return (
            self._place_in_original(match_start),
            self._place_in_original(start),
            self._place_in_original(end),
        )

    def _place_in_original(self, place: int) -> int:
        return place + _SAVED_BY_DECODING * bisect_left(self._decoded, place)

    def _decode(self, escape: re.Match[str]) -> str:
        self._decoded.append(escape.start() - _SAVED_BY_DECODING * len(self._decoded))
        return chr(int(escape[1], 16))
