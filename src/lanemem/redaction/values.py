"""Whether a value looks like a secret, or like the code, placeholders and prose that stand in its place."""

import re

_PLACEHOLDER = (
    r"\[REDACTED|\$[A-Za-z_]+\W*$|\$[A-Z_][A-Z0-9_]*\W*$|\$[{(]|\{\{|\{[\w.]*\}?$|<.*>$|<[a-z_-]+$|%[s(]"
    r"|%\w+%$|[*.x•…]+$|[~.]?/(?:[A-Z]?[a-z]+)(?:/|$)"
)
_PLAIN_WORDS = frozenset(
    """none null nil undefined true false yes no str string string! bytes int any text varchar required
    optional missing empty unset hidden invalid incorrect expired await new hashed password passwd pass pw pwd
    secret secretstr passed failed""".split()
)

_CALL_OR_SNAKE_CASE = r"[&*!]?[A-Za-z_][\w.:>?-]*[(\[<]|[(\[]|[a-z_]+_\w+$"
_ATTRIBUTE = r"[&*!]?[A-Za-z_][\w.:>?-]*\.[A-Za-z_]\w*!?$"
# What code commonly reads a secret from, and what it calls the attribute.
_OBJECTS = frozenset(
    """self this cls os process env settings config conf cfg options opts args params props state req request
    ctx context form data body user input values var local module secrets credentials creds
    z joi yup""".split()
)
_ATTRIBUTES = (
    r"(?i)(?:pass|pwd|secret|token|key|hash)(?!\d)(?!\w*\d\d)"
    r"|^(?:value|text|string|data|id|current|next|pw|required)$"
)
# Their digits are no sign of a secret.
_TECHNICAL_TERMS = (
    r"(?i)(?:base|sha-?|utf-?|aes-?|rsa-?|[hre]s|u?int|float|x)(?:8|16|32|64|128|256|384|512|2048|4096|509)"
    r"|sha-?1|md5|argon2(?:id)?|pbkdf2|oauth2|auth0|b64|ed25519|1password|(?<![a-z\d])(?:v\d|s3|ec2|2fa)(?!\d)"
)
# A date or a time, a version, a ticket, a measure such as 12-digit, an address, a file.
_HARMLESS_FORMS = (
    r"\d{4}-\d\d-\d\d|v?\d+(?:\.\d+)+$|[A-Z]{2,10}-\d{1,5}$|\d{1,3}\+?-?[^\W\d]+$|\w+://|[\w.+-]+@[\w-]+\.[a-z.]+$"
    r"|[\w./-]+\.(?:txt|md|json|ya?ml|toml|env|pem|py|[jt]sx?|go|rs|java|html|php|kdbx)(?::\d+)?$"
)
# Scripts that put no space between words, or between a word and its ending.
UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"


def is_placeholder(value: str) -> bool:
    return value.lower() in _PLAIN_WORDS or re.match(_PLACEHOLDER, value) is not None


def is_code(value: str) -> bool:
    """Such as `get_password()` and `settings.API_KEY`, but not `abc123.def456`."""
    if re.match(_CALL_OR_SNAKE_CASE, value):
        return not _is_generated(re.split(r"[(\[<]", value)[0])
    if not re.match(_ATTRIBUTE, value) or _is_generated(value):
        return False
    return _is_known_attribute(value) or not _has_own_digits(value)


def is_dotted_phrase(value: str) -> bool:
    """Such as `correct.horse.battery`, which only its surroundings tell from code."""
    return re.fullmatch(r"[A-Za-z-]+(?:\.[A-Za-z-]+)+", value) is not None and not _is_known_attribute(value)


def is_unspaced_prose(value: str) -> bool:
    """Chinese, for example, in which a whole sentence looks like one value."""
    if value.isascii() or not re.search(f"[{UNSPACED}]", value):
        return False
    return not any(map(is_password, re.findall(r"[!-~]+", value))) and not re.search(r"\d{3}", value)


def is_mixed(value: str) -> bool:
    return bool(re.search(r"\d", value) and re.search(r"[A-Za-z]", value)) and " " not in value


def is_token(value: str) -> bool:
    letters = value.replace(".", "")
    is_long_word = len(letters) >= 24 and letters.isalpha() and "oken" not in value
    return len(value) >= 8 and (is_mixed(value) or (is_long_word and not is_code(value)))


def is_random(value: str) -> bool:
    is_git_hash = re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", value)
    if len(value) < 20 or is_git_hash or is_code(value):
        return False
    runs = re.findall(r"[A-Za-z0-9+/]{16,}", value)
    return any(len(re.findall(r"\d[A-Za-z]", run)) > 1 or re.search(r"[A-Z]{8}", run) for run in runs)


def is_password(value: str) -> bool:
    """For places where a word of prose is as likely as a password, so that a plain word never counts."""
    if len(value) < 6 or is_placeholder(value) or is_code(value) or re.match(_HARMLESS_FORMS, value):
        return False
    if value.isdecimal():
        return True
    if not any(map(str.isalpha, value)):
        return False
    has_symbol = re.search(r"[!@#$%^&*+=~]\w", value[1:]) is not None
    changes_case_often = len(re.findall(r"[a-z][A-Z]", value)) * 5 > len(value)
    return _has_own_digits(value) or has_symbol or changes_case_often


def _has_own_digits(value: str) -> bool:
    return re.search(r"\d", re.sub(_TECHNICAL_TERMS, "", value)) is not None


def _is_generated(value: str) -> bool:
    """People put a short number into a name, but neither a long one nor several among its letters."""
    for word in re.findall(r"[A-Za-z0-9]+", re.sub(_TECHNICAL_TERMS, "_", value)):
        is_a_type = word.endswith(("Key", "Token", "Secret"))  # Such as X25519PrivateKey.
        if not is_a_type and re.search(r"\d{5}|\d[A-Za-z]+\d", word):
            return True
    return False


def _is_known_attribute(value: str) -> bool:
    first, *_, last = value.strip("&*!").split(".")
    return first.lower().rstrip("?") in _OBJECTS or re.search(_ATTRIBUTES, last) is not None
