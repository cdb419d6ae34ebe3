"""The fixes for a command's output. They are shown unasked, so a near miss is no match."""

from lanemem.identity import Identity
from lanemem.memory.database import Steps
from lanemem.memory.filters import DOCS, Filter, is_current
from lanemem.memory.hits import Record
from lanemem.memory.kinds import ERROR_SOLUTION, signature_and_fix
from lanemem.memory.recall import records_of
from lanemem.memory.signatures import essence

_CANDIDATES = 40
_MOST_WORDS = 300
# An error can run over a few lines, but its words may not be gathered from all over the output.
_WINDOW_LINES = 4
# Found in so many errors that they identify none.
_GENERIC = frozenset(
    """error errors err exception fail fails failed failure fatal test tests assert assertion assertionerror
    true false exit exited code status command run build traceback recent last call warning e make""".split()
)


def find(viewer: Identity, narrowing: Filter, lines: list[str], limit: int) -> Steps[list[Record]]:
    """Error-solutions whose signature is in these lines, the most specific first."""
    said = [essence(line) for line in lines]
    telling = list(dict.fromkeys(word for words in reversed(said) for word in words if word not in _GENERIC))
    if not telling:
        return []
    rows = yield (
        f"""SELECT d.rowid, at, title, text FROM (
            SELECT rowid AS found, rank FROM errors WHERE errors MATCH :match
        ) CROSS JOIN {DOCS} WHERE d.rowid = found AND {narrowing.of_both()} AND {is_current("d.rowid")}
        GROUP BY title, text, origin ORDER BY min(rank), max(at) DESC LIMIT {_CANDIDATES}""",
        narrowing.parameters(viewer) | {"match": " OR ".join(f'"{word}"' for word in telling[:_MOST_WORDS])},
    )
    scored = [
        (_fit(signature_and_fix(ERROR_SOLUTION, title, text)[0] or "", said), at, rowid)
        for rowid, at, title, text in rows
    ]
    best = [rowid for fit, _, rowid in sorted(scored, reverse=True)[:limit] if fit]
    return (yield from records_of(viewer, best, narrowing.stale_days))


def _fit(signature: str, said: list[list[str]]) -> int:
    """How many telling words the signature shares with the output, or 0 if it is of another error."""
    expected = set(essence(signature)) - _GENERIC
    size = _WINDOW_LINES + signature.count("\n")
    best = 0
    for place, words in enumerate(said):
        line = set(words) - _GENERIC
        shared = len(expected.intersection(word for words in said[place : place + size] for word in words))
        # The output holds the signature, or the signature quotes a line of it among words of its own.
        is_whole = shared >= len(expected) - len(expected) // 10
        is_quoted = line <= expected and len(line) >= max(2, len(expected) / 3)
        if (is_whole and not expected.isdisjoint(line)) or is_quoted:
            best = max(best, shared)
    return best
