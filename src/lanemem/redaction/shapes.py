"""Secrets that are known by their own shape, or by the syntax around them."""

import re

# Not inside a word, though an escape, a colour code or a percent-encoded character may come before.
_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=[\d\[]m)|(?<=%[0-9A-F]{2}))"
_BODY = r"[A-Za-z0-9_-]"
_WORD = r"[^\s$<\"'\[-][^\s\"']{3,}"
_CREDENTIAL = r"(?=[\w.~+/-]{0,200}?\d)([\w.~+/-]{8,}=*)"
# Keeps names such as `sk-learn-compatible-estimators` apart from keys.
_RANDOM = rf"(?={_BODY}{{0,200}}?(?:[A-Z]|\d[a-z]|[a-z]\d|\d{{8}}))"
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
        (("sk-", "xai-", "glpat-", "pplx-"), rf"{_START}(?:sk|xai|glpat|pplx)-{_RANDOM}{_BODY}{{20,}}"),
        (("xox", "xapp-"), rf"{_START}(?:xox[a-z]|xapp)-{_RANDOM}{_BODY}{{10,}}"),
        (("pypi-AgE",), rf"pypi-AgE{_BODY}{{20,}}"),
        (("AGE-SECRET",), r"AGE-SECRET-KEY-1[A-Z0-9]{20,}"),
        (("--pass", "--token", "--api-key"), rf"--(?:password|token|api-key) +(?=\S{{0,99}}\d)({_WORD})"),
        ((" -u ", " --user "), rf"curl (?:[^\n]{{0,300}}? )?(?:-u|--user) +[\"']?[^\s:]{{1,99}}:({_WORD})"),
        ((" -p",), rf"(?:mysql|mariadb)\w* (?:[^\n|;&]{{0,200}}? )?-p[\"']?({_WORD})"),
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
    "B": ((("Bearer ",), rf"Bearer +(?:{_CREDENTIAL}|([A-Za-z]{{24,}}))"),),
    "z": (
        (
            ("uthorization",),
            rf"uthorization\W{{1,6}}(?i:(?:bearer|token) +{_CREDENTIAL}|basic +([a-z0-9+/]{{8,}}=*))",
        ),
    ),
    "@": (
        (("://",), _URL_PASSWORD),
        (("://",), r"://(?=[\w-]{0,200}?\d)([\w-]{24,500})@"),
        (("@tcp(",), r"\w:([^\s:\"']{1,200})@tcp\("),
    ),
    "/": ((("hooks.slack.com/",), r"hooks\.slack\.com/\w+/([A-Za-z0-9/]{20,})"),),
}


def find(text: str) -> list[tuple[int, int, int]]:
    spans = []
    for character, rules in _RULES.items():
        if character not in text:
            continue
        for literals, pattern in rules:
            for literal in literals:
                if literal in text:
                    spans += [(m.start(), *m.span(m.lastindex or 0)) for m in re.finditer(pattern, text)]
                    break
    return spans
