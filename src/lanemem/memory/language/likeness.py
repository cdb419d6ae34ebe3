"""How alike two texts are, by their words, in any script."""

from functools import lru_cache

from lanemem.memory.language import words
from lanemem.memory.language.english import STOP_WORDS
from lanemem.text import cut, fingerprint

_READ_CHARACTERS = 20_000
_NEGATIONS = frozenset(
    "not no never t cannot avoid without disable disabled forbid nicht kein nie pas jamais nunca não".split()
)
_CONTRASTS = frozenset(("instead", "rather", "over"))
_NEGATING_SIGNS = ("不", "没", "别", "禁止", "ない", "않")
_STEM_LETTERS = 6
_ENDINGS = ("ies", "ied", "ing", "ed", "es", "s", "e", "y")


def terms(text: str) -> frozenset[str]:
    """The words that carry meaning, without their endings. Numbers and codes stay whole."""
    return frozenset(map(_term, set(_words(text)) - STOP_WORDS))


@lru_cache(maxsize=1)
def _words(text: str) -> tuple[str, ...]:
    """A text's terms and its stance are mostly wanted one after the other."""
    return tuple(words.split(text[:_READ_CHARACTERS]))


@lru_cache(maxsize=32_768)
def _term(word: str) -> str:
    return stem(word) if word.isalpha() else word


def stem(word: str) -> str:
    if not word.isascii():  # Its endings are unknown, so its start has to do.
        return word[:_STEM_LETTERS]
    if not word.endswith(_ENDINGS):
        return word
    for ending in _ENDINGS:
        if word.endswith(ending) and len(word) - len(ending) >= 3:
            return word.removesuffix(ending)
    return word


def overlap(first: frozenset[str], second: frozenset[str]) -> float:
    """1 for the same words, and 0 for none in common."""
    return 2 * len(first & second) / ((len(first) + len(second)) or 1)


def fingerprint_of(text: str) -> str:
    """The same for texts that differ only in case, punctuation, endings or the order of their words."""
    return fingerprint(" ".join(sorted(terms(text))) or text)


def stance(text: str) -> tuple[bool, str]:
    """What its words alone do not say: whether it is negative, and what it prefers something to."""
    found = _words(text)
    is_negative = not _NEGATIONS.isdisjoint(found) or any(sign in text for sign in _NEGATING_SIGNS)
    follows_contrast = False
    for word in found:
        if follows_contrast and word not in STOP_WORDS:
            return is_negative, stem(word)
        follows_contrast = follows_contrast or word in _CONTRASTS
    return is_negative, ""


def are_opposed(first: str, second: str) -> bool:
    is_negative, rejected = stance(first)
    other_is_negative, other_rejected = stance(second)
    if is_negative != other_is_negative:
        return True
    return bool(rejected and other_rejected) and rejected != other_rejected


def differ_in_numbers(first: frozenset[str], second: frozenset[str]) -> bool:
    """Whether each has a number that the other lacks."""
    return _has_number(first - second) and _has_number(second - first)


def _has_number(terms: frozenset[str]) -> bool:
    return any(map(str.isdigit, "".join(terms)))


def slug(text: str, most_words: int = 8) -> str:
    """A name that is safe as a file's name."""
    import unicodedata

    plain = unicodedata.normalize("NFC", words.without_accents(text[:400]))
    parts = "".join(c if unicodedata.category(c)[0] in "LNM" else " " for c in plain).split()
    return cut("-".join(parts[:most_words])[:64], 180).rstrip("-")
