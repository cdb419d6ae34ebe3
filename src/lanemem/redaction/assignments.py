"""Secrets that are known only by the name they are given, as in `DB_PASSWORD=...`.

The name says how secret the value would be. The value then has to look like a literal, and not like the
code, placeholders and prose that merely mention one.
"""

import re

_SIGNS_OF_A_NAME = ("pass", "pw", "secret", "token", "key", "auth", "sig", "sessionid")
_NAME_CHARACTERS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"

_QUOTE = r"\\?[\"'`]"
_SIGN = (
    rf"(?:{_QUOTE}\]?|\x1b\[0?m|\*\*)?"
    r"(?::[ ]?[&\w\[\]| ]{2,30}?[ ](?==)|[ ]string[ ](?==))?"  # A type, between the name and `=`.
    r"[ \t]{0,20}(?:=>|[:?]=|=(?!=)|:-|:(?!:)(?:\*\*(?= ))?)[ \t]{0,20}(?:\|-?\r?\n[ ]+)?"
    rf"|{_QUOTE},[ ]?(?={_QUOTE})|{_QUOTE}?\r?\n[ ]+value:[ ]|>|[ ](?:is[ ])?"
)
_BARE = r"(?:(?!\\[nr\"]|</)[^\s\"`\x1b])"
_ENOUGH_TO_JUDGE = 120
_ASSIGNMENT = (
    rf"[A-Za-z0-9_-]{{0,60}}+(?P<sign>{_SIGN})"
    rf"(?:[bru]?(?P<quote>{_QUOTE})(?P<quoted>(?:\\[^\n]|[^\n\\]){{1,4096}}?)(?P=quote)"
    rf"|(?:{_QUOTE})?(?P<bare>{_BARE}{{1,{_ENOUGH_TO_JUDGE}}}))"
)
_PLACEHOLDER = (
    r"\[REDACTED|\$[A-Za-z_]+\W*$|\$[A-Z_][A-Z0-9_]*\W*$|\$[{(]|\{\{|\{[\w.]*\}?$|<.*>$|<[a-z_-]+$|%[s(]"
    r"|[*.x]+$|[~.]?/(?:[A-Z]?[a-z]+)(?:/|$)"
)
_CODE = r"[&*!]?[A-Za-z_][\w.:>?-]*(?:[(\[<]|\.[A-Za-z_]\w*!?$)|[(\[]|[a-z_]+_\w+$"
_CODE_IN_A_VARIABLE = r"[\w.]+[(\[](?:$|['\w, ]*[)\]])|(?:os|process|settings|config|self|args)\."
_PLAIN_WORDS = frozenset(
    """none null nil undefined true false yes no str string string! bytes int any text varchar required
    optional missing empty unset hidden invalid incorrect expired await new hashed password passwd pass pw pwd
    secret secretstr passed failed""".split()
)
_SUFFIXES = frozenset("prod production dev staging test ci live local old new base data b64 value".split())
_SECRET_KEYS = frozenset("api access secret private auth account signing encryption master".split())
_HARMLESS_KEYS = frozenset("cache primary foreign public idempotency sort partition object row host".split())

# How little a value needs to count as a secret.
_PASSWORD, _KEY, _TOKEN, _PERHAPS = range(4)


def find(text: str) -> list[tuple[int, int, int]]:
    lowered = text.lower() if text.isascii() else text.encode("ascii", "replace").decode().lower()
    spans = []
    for sign in _SIGNS_OF_A_NAME:
        position = lowered.find(sign) if sign in lowered else -1  # `in` is the quicker way to find nothing.
        while position >= 0:
            span = _secret_after(text, position)
            if span:
                spans.append(span)
            position = lowered.find(sign, span[2] if span else position + len(sign))
    return spans


def _secret_after(text: str, position: int) -> tuple[int, int, int] | None:
    before = text[max(position - 60, 0) : position]
    start = position - len(before) + len(before.rstrip(_NAME_CHARACTERS))
    after = text[position : position + 61]
    name = text[start : position + len(after) - len(after.lstrip(_NAME_CHARACTERS))]
    # Most names are plain words of prose, which need no pattern.
    kind = _kind([name.lower()] if name.isalpha() and name[1:].islower() else _words(name), text, start)
    match = None if kind is None else re.compile(_ASSIGNMENT).match(text, position)
    if kind is None or match is None or _only_mentions(name, match, text[max(start - 200, 0) : start]):
        return None
    is_variable = name.isupper() and match["sign"] in ("=", ":-")
    part = "quoted" if match["quoted"] else "bare"
    value = match[part] if match["quoted"] else _trimmed(match[part], is_variable)
    if not value or re.match(_PLACEHOLDER, value) or value.lower() in _PLAIN_WORDS:
        return None
    if not _is_secret(kind, value, name, match, is_variable):
        return None
    rest = len(match["bare"] or "") == _ENOUGH_TO_JUDGE and re.compile(f"{_BARE}*").match(text, match.end())
    return start, match.start(part), rest.end() if rest else match.start(part) + len(value)


def _words(name: str) -> list[str]:
    words = [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name.replace("b64", ""))]
    while len(words) > 1 and words[-1] in _SUFFIXES:
        words.pop()
    return words or [""]


def _kind(words: list[str], text: str, start: int) -> int | None:
    last = words[-1]
    previous = words[-2] if len(words) > 1 else ""
    if last.endswith(("password", "passwd", "passphrase", "pwd")):
        return _PASSWORD
    if last in ("pass", "pw"):
        return (
            None if previous in ("first", "second", "third", "last", "next", "one", "single") else _PASSWORD
        )
    if last.endswith(("secret", "token")):
        return _KEY if last.endswith("secret") else _TOKEN
    if last.endswith("key"):
        qualifier = (
            last.removesuffix("key") or previous or text[max(start - 4, 0) : start].lower().strip(" .")
        )
        if qualifier in _SECRET_KEYS:
            return _KEY
        return _PERHAPS if previous and previous not in _HARMLESS_KEYS else None
    return _PERHAPS if last in ("auth", "sig", "sessionid") else None


def _only_mentions(name: str, match: re.Match[str], before: str) -> bool:
    """Whether what looks like an assignment is a path, a test's result, a prompt or a list."""
    sign, quote = match["sign"].strip(), match["quote"]
    if sign == ":" and (before.endswith(("/", "nexpected ")) or name.lower().startswith("test")):
        return True
    if sign == ">":
        return not before.endswith("<")
    if sign.endswith(","):
        return not (name.isupper() and before[-2:-1] == "(" and "get" not in before[-12:])
    is_inside_string = bool(quote) and before.rpartition("\n")[2].count(quote) % 2 == 1
    return is_inside_string and quote not in sign and match["quoted"][0] in "),;]+.% "


def _trimmed(value: str, is_variable: bool) -> str:
    """Cut a bare value off from the punctuation, or the next parameter, behind it."""
    if not is_variable:
        value = re.split(r"[&;]\w+=|'", value)[0]
    return value.rstrip(",;.:)]}'")


def _is_secret(kind: int, value: str, name: str, match: re.Match[str], is_variable: bool) -> bool:
    is_mixed = bool(re.search(r"\d", value) and re.search(r"[A-Za-z]", value)) and " " not in value
    if kind == _PERHAPS:
        return _is_random(value)
    if match["sign"].strip() in ("", "is"):  # Only a space, as in prose, SQL, netrc and Dockerfiles.
        if kind == _PASSWORD and len(name) > 4 and (is_mixed or (match["quoted"] and name.isupper())):
            return len(value) >= 6 and not re.match(_CODE, value)
        return kind == _KEY and _is_random(value)
    if match["quoted"]:
        return kind == _PASSWORD or (len(value) >= 6 if kind == _KEY else _is_token(value, is_mixed))
    if is_variable:
        is_long = len(value) >= 4 if kind == _PASSWORD else len(value) >= 8 and not value.isdigit()
        return is_long and not re.match(_CODE_IN_A_VARIABLE, match["bare"])
    ends_line = match.string[match.end() :][:1] in ("", "\n", "\r", "\\", '"') and match["bare"] == value
    if kind == _PASSWORD and name.isupper() and match["sign"].strip() == ":" and ends_line:
        return len(value) >= 4 and "(" not in value
    if re.match(_CODE, value):
        return False
    return (
        _is_bare_password(value, name, match, ends_line) if kind == _PASSWORD else _is_token(value, is_mixed)
    )


def _is_bare_password(value: str, name: str, match: re.Match[str], ends_line: bool) -> bool:
    if not value.isalpha():
        return len(value) >= 4 and not re.fullmatch(r"[a-z]*pass[a-z]*\d", value)
    # Letters alone are more often a variable or prose, so their surroundings decide.
    if name.lower() in ("pass", "pw") or re.search(r"[a-z]Passw", value):
        return False
    if match["sign"] == "=":
        return match["bare"][len(value) :][:1] not in (",", ")")
    return match["sign"] == ">" or (":" in match["sign"] and ends_line)


def _is_token(value: str, is_mixed: bool) -> bool:
    return len(value) >= 8 and (is_mixed or (len(value) >= 24 and value.isalpha() and "oken" not in value))


def _is_random(value: str) -> bool:
    is_git_hash = re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", value)
    runs = re.findall(r"[A-Za-z0-9+/]{16,}", value) if len(value) >= 20 and not is_git_hash else []
    return any(re.search(r"\d[A-Za-z].*\d[A-Za-z]|[A-Z]{8}", run) for run in runs) and not re.match(
        _CODE, value
    )
