"""Tokens in the paths and queries of URLs. A password before the host is one of the `shapes`."""

import re

from lanemem.redaction import values

_SEGMENTS = r"([\w@.~%=/-]{15,}[\w=-])"
# The literals of which one must be present, then the pattern. Its group is secret if it looks generated.
_PATHS = (
    (("/api/webhooks/", "/api/v"), r"/api/(?:v\d+/)?webhooks/\d+/([\w.-]{15,}[\w-])"),
    (("/bot",), r"/bot(\d{5,}(?::|%3A)[\w-]{16,})"),
    (("office.com/webhook",), rf"office\.com/webhook(?:b2)?/{_SEGMENTS}"),
    (("://hook", "://hc-ping."), rf"://(?:hooks?|hc-ping)\.(?!slack|zapier)[\w.-]{{1,100}}/{_SEGMENTS}"),
    (("infura.io", "alchemy.com"), r"(?:infura\.io|alchemy\.com)/(?:ws/)?v\d/([\w-]{20,})"),
    (
        ("hook", "token", "key/", "secret", "reset", "invite", "magic"),
        r"/(?:(?:web)?hooks?|tokens?|(?:api-?|with/)key|secret|reset|reset[_-]password|password[_-]reset|invite"
        r"|magic-link)/([\w-]{20,}+(?:\.[\w-]{6,})*)(?!\.\w)",
    ),
)

_PARAMETER = r"(?:[?&#;]|%3F|%26)([\w.-]{1,40}+)(?:=|%3D)((?:(?!%26|%3F)[\w.~+/=%:|!*$@-])+)"
_SECRET_NAMES = (
    r"(?:token|secret|password|passwd|pwd|signature|credential|(?:api|access|auth|private|subscription)key)$"
    r"|^(?:sig|hmac|jwt|auth|otp|pass|(?:j|php)?sess(?:ion)?(?:id)?)$"
)
# These are as often an issue's key, a country's code and the like.
_DOUBTFUL_NAMES = ("key", "code", "sid", "ticket", "sign", "authcode", "appid", "appkey", "rlkey")


def find(text: str) -> list[tuple[int, int, int]]:
    spans = []
    for literals, pattern in _PATHS:
        if not any(literal in text for literal in literals):
            continue
        for match in re.finditer(pattern, text):
            if _is_generated(match[1]):
                spans.append((match.start(), *match.span(1)))
    if "=" in text or "%3D" in text:
        for match in re.finditer(_PARAMETER, text):
            value = match[2].rstrip(".:!*")
            if _is_secret_parameter(match[1], value[:200]):
                spans.append((match.start(), match.start(2), match.start(2) + len(value)))
    return spans


def _is_secret_parameter(name: str, value: str) -> bool:
    name = name.lower().replace("-", "").replace("_", "")
    if name in _DOUBTFUL_NAMES:
        is_path = re.search(r"(?:/|%2F).*\.[a-z\d]{2,4}$", value) is not None
        return len(value) >= 12 and _is_generated(value) and not is_path
    if not re.search(_SECRET_NAMES, name):
        return False
    is_long_word = len(value) >= 16 and value.isalpha() and name not in value.lower()
    return len(value) >= 8 and (is_long_word or values.is_password(value) or values.is_token(value))


def _is_generated(value: str) -> bool:
    """Unlike a name such as `use-local-storage-v2`, it keeps changing between digits and letters."""
    return len(re.findall(r"\d[A-Za-z]|[A-Za-z]\d", value[:200])) >= 3
