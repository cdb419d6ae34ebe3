"""Secrets that are known by their own shape, or by the syntax around them."""

import re

# Not inside a word, though an escape, a colour code or a percent-encoded character may come before.
_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=[\d\[]m)|(?<=%[0-9A-F]{2}))"
_BODY = r"[A-Za-z0-9_-]"
# Many tokens have further parts behind a dot.
_REST = rf"{_BODY}*(?:\.{_BODY}+)*"
_CREDENTIAL = r"(?=[\w.~+/|:%-]{0,200}?\d)(\w[\w.~+/|:%-]{6,}[\w~+/-]=*)"
_SCHEME = r"(?:bearer|token|bot|(?:api-?)?key|oauth|ssws|splunk|negotiate|ntlm)"
# Keeps names such as `sk-learn-compatible-estimators` apart from keys.
_RANDOM = rf"(?={_BODY}{{0,200}}?(?:[A-Z]|\d[a-z]|[a-z]\d|\d{{8}}))"
_KEY = rf"(?={_BODY}{{12}}[\w.-]{{8}}){_REST}"
_SQL_STRING = r"\\?[\"'](?![$<{%]|\[REDACTED)([^\"'\n]{1,200}?)\\?[\"']"
_PRIVATE_KEY = (
    r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
    r"(?:(?:(?!-----)[\s\S])*?-----END [A-Z0-9 ]{0,50}-----"
    r"|(?:(?:\s|\\[nr]){0,80}(?:[A-Za-z0-9+/=]{16,}|[A-Za-z0-9+/]+=+|(?:Proc-Type|DEK-Info): [A-Z0-9,-]+))+)"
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
        (("sk-", "xai-", "glpat-", "pplx-"), rf"{_START}(?:sk|xai|glpat|pplx)-{_RANDOM}{_KEY}"),
        (("xox", "xapp-"), rf"{_START}(?:xoxe\.xox[a-z]|xox[a-z]|xapp)-{_RANDOM}{_BODY}{{10}}{_REST}"),
        (("pypi-AgE",), rf"pypi-AgE{_BODY}{{20}}{_REST}"),
        (("AGE-SECRET",), r"AGE-SECRET-KEY-1[A-Z0-9]{20,}"),
    ),
    "_": (
        (("gh",), rf"{_START}gh[pousr]_[A-Za-z0-9]{{20}}{_REST}"),
        (("github_pat_",), rf"github_pat_{_RANDOM}{_BODY}{{20}}{_REST}"),
        (("k_live_", "k_test_"), rf"{_START}[sr]k_(?:live|test)_[A-Za-z0-9]{{12}}{_REST}"),
        (
            ("hf_", "npm_", "gsk_", "whsec_", "shpat_", "dop_v1_"),
            rf"{_START}(?:hf|npm|gsk|whsec|shpat|dop_v1)_[A-Za-z0-9]{{24}}{_REST}",
        ),
    ),
    "A": (
        (("AKIA", "ASIA"), rf"{_START}(?:AKIA|ASIA)[A-Z0-9]{{16,}}"),
        (("AIza",), rf"{_START}AIza{_BODY}{{30}}{_REST}"),
        ((":AA",), rf"(?<!\d)\d{{6,12}}:AA{_BODY}{{30}}{_REST}"),  # A Telegram bot's.
    ),
    "J": ((("eyJ",), rf"(?:(?<![\w-])|(?<=\\[nrt]))eyJ{_BODY}{{8,}}\.(?:{_BODY}{{8,}})?\.{_REST}"),),
    "G": ((("SG.",), rf"{_START}SG\.{_BODY}{{16,64}}\.{_BODY}{{16}}{_REST}"),),
    "9": ((("ya29.",), r"ya29\.[A-Za-z0-9_.-]{20,}"),),
    "B": ((("Bearer ",), rf"Bearer +(?:{_CREDENTIAL}|([A-Za-z]{{24,}}))"),),
    "z": (
        (
            ("uthorization",),
            rf"uthorization\W{{1,6}}(?i:{_SCHEME} +{_CREDENTIAL}|basic +([a-z0-9+/]{{8,}}=*))",
        ),
        (
            ("uthorization",),
            rf"uthorization[\\\"']*: *[\\\"']*(?=\w{{0,99}}?\d[A-Za-z]+\d|\w{{24}}){_CREDENTIAL}(?![\w(])",
        ),
    ),
    "I": ((("IDENTIFIED ",), rf"IDENTIFIED (?:WITH \w+ )?BY {_SQL_STRING}"),),
    "@": (
        (("://",), _URL_PASSWORD),
        (("://",), r"://(?=[\w-]{0,200}?\d)([\w-]{24,500})@"),
        (("@tcp(",), r"\w:([^\s:\"']{1,200})@tcp\("),
    ),
    "/": (
        (("hooks.slack.com/",), r"hooks\.slack\.com/\w+/([\w/-]{20,})"),
        (("hooks.zapier.com/",), r"hooks\.zapier\.com/hooks/\w+/(\d+/\w{5,})"),
    ),
}


def find(text: str) -> list[tuple[int, int, int]]:
    spans = []
    for character, rules in _RULES.items():
        if character not in text:
            continue
        for literals, pattern in rules:
            for literal in literals:
                if literal in text:
                    for match in re.finditer(pattern, text):
                        spans.append((match.start(), *match.span(match.lastindex or 0)))
                    break
    return spans
