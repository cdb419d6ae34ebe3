"""Words that say little about a subject, however rare they are in one project's memory."""

# What people say to an agent between tasks: assent, thanks, doubt and urging on.
_TALK = """quite enough fair whichever whatever prefer rather easier easy brilliant exactly totally
    definitely absolutely probably perhaps ship ok okay k kk yes yeah yep yup y sure fine alright right
    correct agreed agree nope nah n thanks thank thx ty cheers please pls plz sorry oops hi hello hey bye
    hmm hm huh oh ah wow lol good great nice cool perfect awesome excellent lovely lgtm sgtm wdyt looks look
    sounds sound seems seem make sense got gotcha go going ahead continue proceed carry keep next done
    finish finished wait hold never mind nevermind actually anyway maybe really still now today tomorrow
    later let lets ll need needs want wanted like think guess know try help thing things something anything
    everything nothing stuff way one ones else well much many bit little yet already up out off down back
    instead tell explain say said mean idea understand tried don"""
# What nearly every task and every note about code says.
_WORK = """add fix made use used change update remove delete create write wrote read run ran rerun check
    test show list open close start stop work working get set put take give see find move clean cleanup tidy
    build commit push pull merge rebase revert undo redo squash amend stage stash branch main master git
    diff pr status lint linter format formatter review summarize summarise summary print install save pass
    passing fail failing failure error bug issue problem warning file folder code line function comment
    message name typo readme doc docs documentation changelog new old last first second third previous
    latest current same different better best big bigger small smaller short shorter long longer simple
    simpler quick wrong broken time step part option version project repo repository feature task implement
    support handle improve refactor ensure allow should must every always without case example result output
    using simply ever warn src lib py js ts md json txt"""

# The matter of chores. A long history mentions each of them, while among a few notes they are subjects.
_CHORES = """bump rename variable debug log dependency import unused temporary release tag request conflict
    resolve hint type ci dev server deploy job sort upgrade restart reset cache directory script config
    suite coverage unit docstring whitespace style dead duplicate generate regenerate compile package lock
    lockfile remote origin upstream sync fetch checkout switch history edit rewrite extract split copy
    search count"""

_EVERYDAY = 0.25
_WEIGHTS = dict.fromkeys(_WORK.split(), _EVERYDAY) | dict.fromkeys(_TALK.split(), 0.0)
_OF_CHORES = frozenset(_CHORES.split())
# Each ending, and what may have stood in its place. A stem would not do: it makes "tide" and "tidy" one.
_ENDINGS = {"s": ("",), "es": ("",), "ed": ("", "e"), "ing": ("", "e"), "ies": ("y",), "ied": ("y",)}


def most_weight(word: str, crowding: float = 0.0) -> float:
    """How much a word can say about a subject at most, from 0 to 1.

    `crowding` is 0 among a few memories, and 1 among many.
    """
    if word.isascii() and (len(word) == 1 or (word.isdigit() and len(word) < 3)):
        return 0.0
    for form in _plain_forms(word):
        if form in _OF_CHORES:
            return 1 - (1 - _EVERYDAY) * crowding
        if form in _WEIGHTS:
            return _WEIGHTS[form]
    return 1.0


def _plain_forms(word: str) -> list[str]:
    """The word, and those that it may be a form of."""
    forms = [word]
    for ending, replacements in _ENDINGS.items():
        if word.endswith(ending) and len(word) - len(ending) >= 3:
            forms += [word.removesuffix(ending) + replacement for replacement in replacements]
    return forms
