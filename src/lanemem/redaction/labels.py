"""Passwords that prose announces, in any of many languages: `Mot de passe : ...`, `数据库密码是...`."""

import re

from lanemem.redaction import names, values

# These also occur inside other words, or mean something else with a word behind them.
_AMBIGUOUS_WORDS = ("clave", "senha", "parola", "mdp", "heslo", "sifre", "암호")
_ENGLISH_WORDS = ("password", "passwd", "passphrase")
_PREPOSITIONS = frozenset(
    "for of to on für fuer von vom zum de du des pour del para do da di per voor".split()
)
_IS = "is|was|ist|lautet|est|es|é|è|är|er|on|to|je|là|adalah|это|هي|है"

_LABEL = (
    r"""[*`"']{0,3}(?P<qualifier>(?:[ _]?[^\s:=,;.?!"'|]{1,30}+(?:'\w+)?){0,6}?)[*`"']{0,3}"""
    rf"(?: {{0,3}}(?P<sign>:=?|=>?|->|→)(?!=)(?:\*\*(?= ))?| (?:{_IS}|[-–—]):? )[ \t]{{0,20}}"
)
# Chinese, Japanese and Korean join the verb or the particle to the word. Others leave the verb out.
_UNSPACED_LABEL = r"(?P<qualifier>) ?(?:[改设設置更新]{0,2}[是为為成]|[はを]|[는은]|คือ)? ?(?P<sign>:)? ?"
_VALUE = (
    r"""(?:(?P<quote>\\?["'`]) ?(?P<quoted>[^\s"'`\\][^\n]{0,200}?) ?(?P=quote)(?![A-Za-z0-9])"""
    r"""|(?:\*\*)?(?P<bare>(?:(?!\\[nr"])[^\s"`\x1b]){1,120}))"""
)
_REST_OF_VALUE = r"""(?:(?!\\[nr"])[^\s"`\x1b])*"""
_LONGEST_JUDGED = 120
_SIGNS_OF_A_VALUE = frozenset("0123456789:=\"'`!@#$%&*")


def find(text: str, lowered: str, signs: list[str]) -> list[tuple[int, int, int]]:
    spans = []
    for word in names.PASSWORD_WORDS.intersection(signs):
        start = lowered.find(word)
        while start >= 0:
            secret = _secret_after(text, start, word)
            if secret:
                spans.append((start, *secret))
                start = lowered.find(word, secret[1])
            else:
                start = lowered.find(word, start + len(word))
    return spans


def _secret_after(text: str, start: int, word: str) -> tuple[int, int] | None:
    is_inside_word = start > 0 and text[start - 1].isalpha() and text[start].islower()
    if is_inside_word and word in _AMBIGUOUS_WORDS:
        return None
    end = start + len(word)
    following = text[end : end + 100].partition("\n")[0]
    if _SIGNS_OF_A_VALUE.isdisjoint(following):  # As in most prose, for which no pattern is then compiled.
        return None
    labels = [_LABEL]
    if _is_in_another_script(word):
        labels.insert(0, _UNSPACED_LABEL)
    for label in labels:
        match = re.compile(label + _VALUE).match(text, end)
        if match and _is_label(word, match["qualifier"]) and (secret := _secret_in(match, word)):
            return secret
    return None


def _is_label(word: str, qualifier: str) -> bool:
    """`Password for the database` is one, and `password length` is not."""
    if not qualifier:
        return True
    words = qualifier.lower().split()
    if qualifier.startswith(" ") and (words[0] in _PREPOSITIONS or words[0].startswith("(")):
        return True
    if word in _AMBIGUOUS_WORDS or word in _ENGLISH_WORDS:
        return False
    return len(words) == 1 or not word.isascii()


def _secret_in(match: re.Match[str], word: str) -> tuple[int, int] | None:
    is_direct = bool(match["sign"]) and not match["qualifier"]
    if match["quoted"]:
        value = match["quoted"]
        # Assignments judge the English words, and tell a value from the end of a prompt.
        is_assigned = is_direct and word not in _ENGLISH_WORDS + _AMBIGUOUS_WORDS
        if is_assigned and value[0].isalnum() and value.isascii() and not _is_translation(value):
            return match.span("quoted")
        if " " not in value and values.is_password(value):
            return match.span("quoted")
        return None
    value = _trimmed(match["bare"])
    start = match.start("bare")
    if value.isdecimal() and match["qualifier"]:
        return None
    if not (values.is_password(value) or (is_direct and _stands_out(value, word, match))):
        return None
    rest = re.compile(_REST_OF_VALUE).match(match.string, match.end())
    if rest and len(match["bare"]) == _LONGEST_JUDGED and match["bare"].isascii():
        return start, rest.end()
    return start, start + len(value)


def _is_translation(value: str) -> bool:
    return values.is_placeholder(value) or any(word in value.lower() for word in names.PASSWORD_WORDS)


def _trimmed(value: str) -> str:
    """Without the punctuation, the next parameter or the rest of the sentence behind it."""
    value = re.split(r"[&;]\w+=|'(?!\w{2})", value)[0]
    if not value.isascii():
        # A sentence goes on behind the value, unless a number ends it.
        head = re.split(f"[{values.UNSPACED}]", value)[0]
        if not (head and value[-3:].isdecimal()):
            value = head
    return value.removesuffix("**").rstrip(",;.:)]}?")


def _stands_out(value: str, word: str, match: re.Match[str]) -> bool:
    """After a word in another script, even plain Latin letters at the end of a line are no prose."""
    end = match.start("bare") + len(value)
    ends_line = match.string[end : end + 1] in ("", "\n", "\r", "\\", '"')
    is_plain = len(value) >= 4 and value.isascii() and value.isalnum() and not values.is_placeholder(value)
    has_one_kind = value.isalpha() or value.isdecimal()  # A mix has been judged already.
    return _is_in_another_script(word) and ends_line and is_plain and has_one_kind


def _is_in_another_script(word: str) -> bool:
    return not word[0].isascii() and word != "şifre"
