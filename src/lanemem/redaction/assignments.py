"""Secrets that are known only by the name they are given, as in `DB_PASSWORD=...`.

The name says how secret the value would be. The value then has to look like a literal, and not like the
code, placeholders and prose that merely mention one.
"""

import re

from lanemem.redaction import names, values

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
_CODE_IN_A_VARIABLE = r"[\w.]+[(\[](?:$|['\w, ]*[)\]])|(?:os|process|settings|config|self|args)\."


def find(text: str, lowered: str, signs: list[str]) -> list[tuple[int, int, int]]:
    spans = []
    for sign in signs:
        if sign not in names.ENGLISH_SIGNS:
            continue
        position = lowered.find(sign)
        while position >= 0:
            span = _secret_after(text, position)
            if span:
                spans.append(span)
                position = lowered.find(sign, span[2])
            else:
                position = lowered.find(sign, position + len(sign))
    return spans


def _secret_after(text: str, position: int) -> tuple[int, int, int] | None:
    before = text[max(position - 60, 0) : position]
    start = position - len(before) + len(before.rstrip(_NAME_CHARACTERS))
    if start < position and text.endswith(("\\n", "\\r", "\\t"), 0, start + 1):  # An escape, in JSON source.
        start += 1
    after = text[position : position + 61]
    name = text[start : position + len(after) - len(after.lstrip(_NAME_CHARACTERS))]
    kind = names.kind_of(name, text[max(start - 4, 0) : start])
    if kind is None:
        return None
    match = re.compile(_ASSIGNMENT).match(text, position)
    if match is None or _only_mentions(name, match, text[max(start - 200, 0) : start]):
        return None
    is_variable = name.isupper() and match["sign"] in ("=", ":-")
    if match["quoted"]:
        value = match["quoted"]
        value_start = match.start("quoted")
    else:
        value = _trimmed(match["bare"], is_variable)
        value_start = match.start("bare")
    if not value or values.is_placeholder(value) or not _is_secret(kind, value, name, match, is_variable):
        return None
    goes_on = len(match["bare"] or "") == _ENOUGH_TO_JUDGE
    if goes_on and (rest := re.compile(f"{_BARE}*").match(text, match.end())):
        return start, value_start, rest.end()
    return start, value_start, value_start + len(value)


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
        value = re.split(r"[&;]\w+=|'(?!\w{2})", value)[0]
    return value.rstrip(",;.:)]}'")


def _is_secret(kind: int, value: str, name: str, match: re.Match[str], is_variable: bool) -> bool:
    if kind == names.PERHAPS:
        return values.is_random(value)
    if match["sign"].strip() in ("", "is"):
        return _is_secret_after_space(kind, value, name, match)
    if match["quoted"]:
        return _is_quoted_secret(kind, value)
    if is_variable:
        return _is_long_enough(kind, value) and not re.match(_CODE_IN_A_VARIABLE, match["bare"])
    return _is_bare_secret(kind, value, name, match)


def _is_secret_after_space(kind: int, value: str, name: str, match: re.Match[str]) -> bool:
    """With no sign but a space, as in prose, SQL, netrc and Dockerfiles."""
    is_password_name = kind == names.PASSWORD and len(name) > 4
    if is_password_name and (values.is_mixed(value) or (match["quoted"] and name.isupper())):
        return len(value) >= 6 and not values.is_code(value)
    is_stated = kind == names.TOKEN and "is" in match["sign"]
    return (kind == names.KEY or is_stated) and values.is_random(value)


def _is_quoted_secret(kind: int, value: str) -> bool:
    if kind == names.PASSWORD:
        return True
    if kind == names.KEY:
        return len(value) >= 6
    return values.is_token(value)


def _is_long_enough(kind: int, value: str) -> bool:
    if kind == names.PASSWORD:
        return len(value) >= 4
    return len(value) >= 8 and not value.isdigit()


def _is_bare_secret(kind: int, value: str, name: str, match: re.Match[str]) -> bool:
    following = match.string[match.end() : match.end() + 1]
    ends_line = following in ("", "\n", "\r", "\\", '"') and match["bare"] == value
    if kind == names.PASSWORD and name.isupper() and match["sign"].strip() == ":" and ends_line:
        return len(value) >= 4 and "(" not in value
    if ends_line and match["sign"] in ("=", ": ") and values.is_dotted_phrase(value):
        shortest = 6 if kind == names.PASSWORD else 16
        return len(value) >= shortest
    if values.is_code(value) or values.is_unspaced_prose(value):
        return False
    if kind == names.PASSWORD:
        return _is_bare_password(value, name, match, ends_line)
    return values.is_token(value)


def _is_bare_password(value: str, name: str, match: re.Match[str], ends_line: bool) -> bool:
    if not value.isalpha():
        return len(value) >= 4 and not re.fullmatch(r"[a-z]*pass[a-z]*\d", value)
    # Letters alone are more often a variable or prose, so their surroundings decide.
    if name.lower() in ("pass", "pw") or re.search(r"[a-z]Passw", value):
        return False
    if match["sign"] == "=":
        return match["bare"][len(value) :][:1] not in (",", ")")
    return match["sign"] == ">" or (":" in match["sign"] and ends_line)
