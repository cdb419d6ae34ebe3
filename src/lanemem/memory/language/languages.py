"""Languages other than English: which one a text is in, its function words, and its stems."""

from __future__ import annotations

import re
from functools import cache

from lanemem.memory.language import words
from lanemem.memory.language.english import STOP_WORDS

# By Snowball's names. Before the bar are the words that give a language away, since neither English nor
# code has them.
_FUNCTION_WORDS = {
    "german": """Die Der Das und nicht nur auf für über wird werden wurde wurden sind ist eine einen einem
        einer auch wenn dass nach beim zum zur vom wir ich kannst bitte oder aber noch sich muss müssen
        keine kein immer danke warum | der die das dem den des ein eines an am aus bei bis da dann du er
        es hat haben hier ihr im in ja kann können machen mach mal man mehr mit nein nie ob schon sie so
        soll um uns unter von vor war was weiter wer wie wo zu gut jetzt diese dieser dieses alle""",
    "french": """Le Les une dans avec sont nous vous cette être été très où peux peut pourquoi merci aussi
        leur ces qui | le la les un des du de et est à au aux ce il elle ils je tu on ne pas que en sur
        pour par plus ou si se son sa ses mais faire oui non comment tout tous bien l d j n qu c""",
    "spanish": """El Los Las está están puedes cuando dónde cómo también pero gracias hay muy más qué | el
        la los las un una unos de del al y o en con por para que se es son no sí lo le su sus este esta
        esto como hacer ya vale favor todo bien""",
    "portuguese": """não são uma você também estão obrigado pelo pela então muito isso | o a os as um de
        do da dos das e ou em no na nos nas com por para que se é ao sim mais como onde pode fazer
        está""",
    "italian": """gli della delle degli sono nella questo questa perché anche puoi grazie viene vengono è
        | il lo la le i un una di del dei da in con su per e o che non si al alla nel più come dove fare
        sì""",
    "dutch": """Het een niet zijn wordt worden voor naar ook alleen deze bedankt waarom | de het en of van
        in op met te is dat die dit er je we ik kan kun maar aan bij om als dan ja nee hoe waar wat""",
    "russian": """| и в во не что он на я с со как а то все всё она так его но да ты к у же вы за бы по
        только её ее мне было вот от меня ещё еще нет о об из ему теперь когда даже ну ли если уже или ни
        быть был до вас там потом себя они тут где есть надо для мы тебя их чем была без чего тоже под
        будет тогда кто этот это эта эти того потому этого какой здесь при чтобы сейчас можно можешь
        можете после над больше через нас про наш никогда всегда нужно сделать сделай пожалуйста спасибо
        хорошо давай почему ок""",
}
# Chinese and Japanese are indexed in pairs of characters. A pair with one of these is seldom a word.
_FUNCTION_CHARACTERS = frozenset("的了吗呢吧啊嗯我你他她它们是在把被和与或也都就这那哪很不请个好")
_FUNCTION_PAIRS = frozenset(
    "可以 一下 什么 怎么 为什 时候 如果 因为 所以 已经 没有 需要 应该 谢谢 继续 一些".split()
)
_CYRILLIC = "[\u0430-\u044f]{3}"
# The start of a text tells its language.
_TELLING_CHARACTERS = 400
_LETTERS = r"[^\W\d_]{3,40}"


def _markers() -> dict[str, str]:
    markers = {}
    for language, listed in _FUNCTION_WORDS.items():
        for word in listed.partition("|")[0].split():
            markers[word] = markers[word.capitalize()] = language
    return markers


_MARKERS = _markers()
_MARKER_WORDS = frozenset(_MARKERS)


def of(text: str) -> str | None:
    """None for English, for code, and for a text that is too short to tell."""
    start = text[:_TELLING_CHARACTERS]
    if not start.isascii() and re.search(_CYRILLIC, start):
        return "russian"
    tokens = start.split()
    if _MARKER_WORDS.isdisjoint(tokens):
        return None
    marked = sorted({_MARKERS[token] for token in tokens if token in _MARKERS})
    said = set(words.split(start))
    best = max(marked, key=lambda language: len(said & _own_words(language)))
    own = _own_words(best)
    if len(said & own) < 2 * len(said & (STOP_WORDS - own)):  # An English text may quote a foreign word.
        return None
    return best


def function_words(language: str | None) -> frozenset[str]:
    """As `words.split` gives them. English ones are everywhere, so they always count."""
    if language is None:
        return STOP_WORDS
    return STOP_WORDS | _own_words(language)


@cache
def _own_words(language: str) -> frozenset[str]:
    return frozenset(words.split(_FUNCTION_WORDS[language]))


def is_filler_pair(word: str) -> bool:
    if word.isascii() or len(word) > 2:
        return False
    is_hiragana = all("\u3040" <= character <= "\u309f" for character in word)
    return is_hiragana or word in _FUNCTION_PAIRS or not _FUNCTION_CHARACTERS.isdisjoint(word)


def stems(text: str, language: str) -> dict[str, str]:
    """For each word of a text, as `words.split` gives it, the token that stands for all its forms.

    The token ends in its language, so that it matches neither English words nor another language's stems.
    """
    import snowballstemmer  # Most homes do without it.

    stemmer = snowballstemmer.stemmer(language)
    tokens = {}
    for word in dict.fromkeys(re.findall(_LETTERS, text.lower())):
        is_of_script = (language == "russian") == (word[0] >= "\u0400") and word[0] < "\u0530"
        if is_of_script:
            stem = "".join(words.split(stemmer.stemWord(word)))
            tokens["".join(words.split(word))] = f"{stem}0{language[:2]}"
    return tokens
