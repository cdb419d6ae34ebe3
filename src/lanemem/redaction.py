"""Find secrets in text and replace each, whole, by `[REDACTED]`.

Every write passes here twice, so a pattern runs (and is compiled) only when the text holds a cheap
sign of it. The patterns also work on JSON source, where quotes and line breaks are escaped.
"""

from __future__ import annotations

import re

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    # Where the match starts, and where the secret in it starts and ends.
    Span = tuple[int, int, int]

MASK = "[REDACTED]"

_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt]))"
_BODY = r"[A-Za-z0-9_-]"
# Keeps names such as `sk-learn-compatible-estimators` apart from keys.
_RANDOM = rf"(?={_BODY}{{0,200}}?[A-Z0-9])"
_PRIVATE_KEY = (
    r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
    r"(?:(?:(?!-----)[\s\S])*?-----END [A-Z0-9 ]{0,50}-----"
    r"|(?:(?:\s|\\[nr]){0,80}(?:[A-Za-z0-9+/=]{16,}|(?:Proc-Type|DEK-Info): [A-Z0-9,-]+))+)"
)

# A password may hold @ or /. It ends at the @ in front of what looks like a host, or else at the last one.
_URL_PASSWORD = (
    r"://[^\s/:\"]{0,200}:(?!\d+[/?\"]|\$[{(A-Z]|[<{*])"
    r"([^\s/\"]{1,500}(?=@(?:[\w-]{1,100}[.:]|localhost))|[^\s\"]{1,500})@"
)

# A character, then the literals of which one must be present, then the pattern.
# Where a pattern has a group, only the group is secret.
_RULES: dict[str, tuple[tuple[tuple[str, ...], str], ...]] = {
    "-": (
        (("PRIVATE KEY",), _PRIVATE_KEY),
        (("sk-", "xai-", "glpat-", "pplx-"), rf"{_START}(?:sk|xai|glpat|pplx)-{_RANDOM}{_BODY}{{20,}}"),
        (("xox", "xapp-"), rf"{_START}(?:xox[a-z]|xapp)-{_RANDOM}{_BODY}{{10,}}"),
        (("pypi-AgE",), rf"pypi-AgE{_BODY}{{20,}}"),
        (("AGE-SECRET",), r"AGE-SECRET-KEY-1[A-Z0-9]{20,}"),
        (("--pass", "--token", "--api-key"), r"--(?:password|token|api-key) +(?=\S{0,99}\d)([^\s$<-]\S{5,})"),
    ),
    "_": (
        (("gh",), rf"{_START}gh[pousr]_[A-Za-z0-9]{{20,}}{_BODY}*"),
        (("github_pat_",), rf"github_pat_{_RANDOM}{_BODY}{{20,}}"),
        (("k_live_", "k_test_"), rf"{_START}[sr]k_(?:live|test)_[A-Za-z0-9]{{12,}}{_BODY}*"),
        (
            ("hf_", "npm_", "gsk_", "whsec_", "shpat_", "dop_v1_"),
            rf"{_START}(?:hf|npm|gsk|whsec|shpat|dop_v1)_[A-Za-z0-9]{{24,}}{_BODY}*",
        ),
    ),
    "A": (
        (("AKIA", "ASIA"), rf"{_START}(?:AKIA|ASIA)[A-Z0-9]{{16,}}"),
        (("AIza",), rf"{_START}AIza{_BODY}{{30,}}"),
    ),
    "J": ((("eyJ",), rf"(?:(?<![\w-])|(?<=\\[nrt]))eyJ{_BODY}{{8,}}\.{_BODY}{{8,}}\.{_BODY}*"),),
    "G": ((("SG.",), rf"{_START}SG\.{_BODY}{{16,64}}\.{_BODY}{{16,}}"),),
    "9": ((("ya29.",), r"ya29\.[A-Za-z0-9_.-]{20,}"),),
    "B": (
        (("Bearer ",), r"Bearer +(?=[\w.~+/-]{0,200}?\d|[\w.~+/-]{24})([\w.~+/-]{8,}=*)"),
        (("Basic ",), r"(?i:authorization)\W{1,6}Basic +([A-Za-z0-9+/]{8,}=*)"),
    ),
    "@": ((("://",), _URL_PASSWORD),),
    "/": ((("hooks.slack.com/",), r"hooks\.slack\.com/\w+/([A-Za-z0-9/]{20,})"),),
}

_SECRET_WORDS = ("pass", "pwd", "secret", "token", "key")
_ASSIGNMENT = (
    r"(?i)(?P<name>pass(?:word|wd|phrase)|[_.]pass|pwd|secret|token"
    r"|(?:api|access|secret|private|auth|account|signing|encryption|master)[_ -]?key(?:_base)?)"
    r"(?:\\?[\"'])?(?P<sign>(?:: ?str(?:ing)?)?[ \t]{0,20}(?:=>|:=|=(?!=)|:(?!:))[ \t]{0,20})"
    r"(?:(?P<quote>\\?[\"'`])(?P<quoted>(?:\\[^\n]|[^\n\\]){1,4096}?)(?P=quote)"
    r"|(?:\\?[\"'])?(?P<bare>(?:(?!&\w+=|;\w+ ?\w*=|\\[nr\"])[^\s\"'`]){1,4096}))"
)
_PLACEHOLDER = r"\[REDACTED|\$[A-Za-z_]+\W*$|\$[A-Z_][A-Z0-9_]*\W*$|\$[{(]|[<{]|%[s(]|[*.x]+$|[~.]?/[a-z]+/"
_EXPRESSION = r"[&*!]?[A-Za-z_][\w.:>?-]*(?:[(\[<]|\.[A-Za-z_]+$)|[(\[]"
_PLAIN_WORDS = frozenset(
    "none null nil undefined true false yes no str string bytes int any text required optional missing "
    "empty unset hidden invalid incorrect expired await new".split()
)


def redact(text: str) -> str:
    spans = _find(text)
    return _mask(text, spans) if spans else text


def redact_stream(chunks: Iterable[str], overlap: int = 16_384) -> Iterator[str]:
    """Redact text too long to hold, never cutting through a secret shorter than `overlap`."""
    held = ""
    for chunk in chunks:
        held += chunk
        spans = _find(held)
        cut = max(len(held) - overlap, 0)
        for start, _, end in sorted(spans, reverse=True):
            if start < cut < end:
                cut = start if end - start <= overlap else end
        yield _mask(held[:cut], [span for span in spans if span[2] <= cut])
        held = held[cut:]
    yield redact(held)


def _find(text: str) -> list[Span]:
    spans: list[Span] = []
    for character, rules in _RULES.items():
        if character not in text:
            continue
        for literals, pattern in rules:
            for literal in literals:
                if literal in text:
                    spans += [(m.start(), *m.span(m.lastindex or 0)) for m in re.finditer(pattern, text)]
                    break
    if "=" in text or ":" in text:
        spans += _assignments(text)
    return spans


def _assignments(text: str) -> Iterator[Span]:
    lowered = text.lower()
    if not any(word in lowered for word in _SECRET_WORDS):
        return
    position = 0
    pattern = re.compile(_ASSIGNMENT)
    while match := pattern.search(text, position):
        part = "quoted" if match["quoted"] else "bare"
        start = match.start(part)
        value = match[part] if part == "quoted" else match[part].rstrip(",;.)]}")
        if value and _is_secret(match, value):
            position = start + len(value)
            yield match.start(), start, position
        else:
            # A harmless value may hold an assignment of its own, but is not read again and again.
            position = max(start, match.end() - 200)


def _is_secret(match: re.Match[str], value: str) -> bool:
    """Tell a literal secret from the code, placeholders and prose that name one."""
    if re.match(_PLACEHOLDER, value) or value.lower() in _PLAIN_WORDS:
        return False
    if not match["quoted"] and re.match(_EXPRESSION, value):
        return False
    name = match["name"]
    is_password = name.lower().lstrip("_.").startswith(("pass", "pwd"))
    is_variable = name.isupper() and match["sign"] == "="
    if match["quoted"] and (is_password or name.lower() != "token"):
        return len(value) >= (1 if is_password else 6)
    if re.fullmatch(r"[A-Za-z_]+", value):
        return _is_secret_word(match, value, is_password, is_variable)
    if is_password:
        return len(value) >= 4 and not re.fullmatch(r"(?i)\w*pass\w*\d", value)
    return len(value) >= 8 and " " not in value and (is_variable or re.search(r"[\d+/]", value) is not None)


def _is_secret_word(match: re.Match[str], word: str, is_password: bool, is_variable: bool) -> bool:
    """A value of letters alone is more often a variable or prose, so its surroundings decide."""
    if is_variable:
        return len(word) >= (4 if is_password else 8)
    if len(word) >= 24 and "_" not in word and not any(part in word.lower() for part in _SECRET_WORDS):
        return True
    if not is_password or "_" in word or re.search(r"(?i)passw|pwd|^pw$|^pass$|^secret$", word):
        return False
    following = match.string[match.end("sign") + len(word) :][:1]
    if match["sign"] == "=":
        return following not in (",", ")")
    return match["sign"].strip() == ":" and following in ("", "\n", "\r", "\\", '"')


def _mask(text: str, spans: list[Span]) -> str:
    pieces = []
    done = 0
    for _, start, end in sorted(spans, key=lambda span: span[1]):
        if start >= done:
            pieces += [text[done:start], MASK]
        done = max(done, end)
    pieces.append(text[done:])
    return "".join(pieces)
