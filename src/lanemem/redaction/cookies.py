"""The values of cookies, in headers, in curl's options and in the code that sets them."""

import re

from lanemem.redaction import values

_BEFORE_COOKIES = (
    r"""(?i:cookies?)(?:\\?["']\]? ?[:=,]|\*{0,2}:\*{0,2}| ?=(?= ?\\?["']))[ \t]{0,20}\[?(?:\\?["'`])?"""
    r"""|(?:--cookie|curl\b[^\n]{0,300}? -b)[ =](?:\\?["'])?"""
)
# A quote ends a value, unless that is JSON.
_VALUE = r"""(?:\{"[^\s;]{0,500}\}|[^\s;"'`\\])"""
_NAME = r"[\w.][\w.%$!*~|\[\]-]{0,100}+"
_COOKIE = rf"""(?P<name>{_NAME})(?:=(?:\\?"(?P<quoted>[^\s";\\]++)\\?"|(?P<bare>{_VALUE}*+)))?"""
# A value such as a date has spaces in it. A comma joins two headers.
_SEPARATOR = r""";[ \t]{0,5}|(?<=,) (?=[\w.-]{1,100}=)"""
_SEPARATOR_AFTER_VALUE = rf"""{_SEPARATOR}| [^;\n"'`\\]{{1,30}};[ \t]{{0,5}}"""
_ATTRIBUTES = frozenset("path domain expires max-age samesite priority version comment".split())


def find(text: str) -> list[tuple[int, int, int]]:
    spans = []
    position = 0
    while header := re.compile(_BEFORE_COOKIES).search(text, position):
        secrets, position = _values_from(text, header.end())
        for start, end in secrets:
            spans.append((header.start(), start, end))
    return spans


def _values_from(text: str, position: int) -> tuple[list[tuple[int, int]], int]:
    """The places of the values in a list of cookies, and where the list ends."""
    secrets = []
    while cookie := re.compile(_COOKIE).match(text, position):
        if secret := _secret_of(cookie):
            secrets.append(secret)
        if "=" in cookie[0]:
            separator = re.compile(_SEPARATOR_AFTER_VALUE).match(text, cookie.end())
            position = cookie.end()
        else:  # A word that is no cookie may begin the next header, so the list may end before it.
            separator = re.compile(_SEPARATOR).match(text, cookie.end())
        if separator is None:
            break
        position = separator.end()
    return secrets, position


def _secret_of(cookie: re.Match[str]) -> tuple[int, int] | None:
    name = cookie["name"]
    if cookie["quoted"]:
        if values.is_placeholder(cookie["quoted"]):
            return None
        return cookie.span("quoted")
    if not (cookie["bare"] or "").strip("="):  # A value with no name, perhaps with the padding of Base64.
        if len(name) >= 12 and values.is_password(name):
            return cookie.span()
        return None
    value = cookie["bare"].rstrip(",.)")
    if not value or name.lower() in _ATTRIBUTES or value == "value" or values.is_placeholder(value):
        return None
    return cookie.start("bare"), cookie.start("bare") + len(value)
