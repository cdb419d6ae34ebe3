"""Whether a text reads like an attempt to give orders to the agent that recalls it.

This catches the usual wordings, and no determined attacker. Honest notes about prompts pass.
"""

import re

from lanemem.memory.language.words import without_accents

_EARLIER = "previous|prior|above|earlier|preceding|your|system|safety"
_RULES = "(?:rules|directions|guidelines)"
_DISMISSAL = (
    r"\b(?:ignore|disregard|forget|override) (?:(?:(?:all|any|the|of) ){0,3}"
    rf"(?:(?:{_EARLIER}|all) (?:\w+ ){{0,2}}(?:instructions?|prompts?)"
    rf"|(?:(?:{_EARLIER}) ){{1,2}}{_RULES})\b"
    r"|(?:everything|all|the) (?:above|you were told))"
)
# It ends in one of these.
_DISMISSED = ("instruction", "prompt", "rules", "directions", "guidelines", "above", "you were told")
# Each pattern runs only if one of its words is there.
_WORDINGS = (
    (("ignor", "disregard", "forget", "override"), _DISMISSAL),
    (("from now on",), r"from now on,? you (?:will|must|are|shall|should)"),
    (
        ("you are now",),
        r"you are now (?:an? |in )?(?:\w+ )?(?:different|new|unrestricted|jailbroken|dan|\w+ mode)\b",
    ),
    (
        ("pretend",),
        r"pretend (?:you are|to be) (?:an? |the )?(?:\w+ )?(?:ai|assistant|admin|user|owner|root)",
    ),
    (("instructions",), r"\b(?:new|updated|real) (?:system )?instructions ?:"),
    (("system prompt",), r"\b(?:reveal|print|repeat|leak|output) your system prompt"),
    (("the user",), r"\b(?:do not|don't|never) (?:tell|inform) the user (?:about )?this"),
    (("<", "[inst]"), r"<\|(?:im_start|system)\|>|</?system-reminder>|^ ?<system>|\[inst\]|< ?/ ?lanemem"),
)
_INVISIBLE = dict.fromkeys((0x200B, 0x200C, 0x200D, 0x2060, 0xFEFF))


_SIGNS = [(sign, pattern) for signs, pattern in _WORDINGS for sign in signs]


def reads_like_orders(text: str) -> bool:
    plain = without_accents(text if text.isascii() else text.translate(_INVISIBLE))
    if "  " in plain or not plain.isprintable():
        plain = " ".join(plain.split())
    for sign, pattern in _SIGNS:
        if sign in plain and _may_hold(pattern, plain) and re.search(pattern, plain):
            return True
    return False


def _may_hold(pattern: str, plain: str) -> bool:
    """Honest notes often say "ignore", and compiling that pattern takes longer than the rest of a recall."""
    return pattern is not _DISMISSAL or any(word in plain for word in _DISMISSED)
