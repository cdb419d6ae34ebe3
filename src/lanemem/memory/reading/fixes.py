"""The fixes for a command's output. They are shown unasked, so a near miss is no match."""

import re

from lanemem.identity import Identity
from lanemem.memory.hits import Record
from lanemem.memory.index.filters import DOCS, Filter, is_current
from lanemem.memory.kinds import ERROR_SOLUTION, signature_and_fix
from lanemem.memory.language.signatures import essence
from lanemem.memory.reading.recall import records_of
from lanemem.sqlite import Steps

_CANDIDATES = 40
_MOST_WORDS = 300
# An error can run over a few lines, but its words may not be gathered from all over the output.
_WINDOW_LINES = 4
# Found in so many errors that they identify none.
_GENERIC = frozenset(
    """error errors err exception fail fails failed failure fatal test tests assert assertion assertionerror
    true false exit exited code status command run build traceback recent last call warning e make timeout
    core dumped""".split()
)
# What tells one error from another of its kind: a quoted name, a port, a test, a relative path, a status.
_PARTICULARS = (
    r"""['"`‘]([\w@./-]{2,200})['"`’]|(?:\d\.\d+|localhost|\]|:):(\d{2,5})\b|::(\w{4,})"""
    r"|(?<![\w./@-])([\w@.][\w@.-]*/[\w./-]*\w)(?![\w./-]*(?::\d|\(\d|\", line))"
    r"|(?:status|code|HTTP|assert|==) (\d{3})\b"
)


def find(viewer: Identity, narrowing: Filter, lines: list[str], limit: int) -> Steps[list[Record]]:
    """Error-solutions whose signature is in these lines, the most specific first."""
    said = [set(essence(line)) - _GENERIC for line in lines]
    plain = [word for line in reversed(lines) for word in essence(line) if word in _GENERIC][:20]
    words = list(dict.fromkeys([*(word for line in reversed(said) for word in sorted(line)), *plain]))
    if not words:
        return []
    rows = yield (
        f"""SELECT d.rowid, max(at), title, text FROM (
            SELECT rowid AS found, rank FROM errors WHERE errors MATCH :match
        ) CROSS JOIN {DOCS} WHERE d.rowid = found AND {narrowing.of_both()} AND {is_current("d.rowid")}
        GROUP BY title, text, origin ORDER BY rank LIMIT {_CANDIDATES}""",
        narrowing.parameters(viewer) | {"match": " OR ".join(f'"{word}"' for word in words[:_MOST_WORDS])},
    )
    scored = [(_fit(signature_of(title, text), lines, said), at, rowid) for rowid, at, title, text in rows]
    best = [rowid for fit, _, rowid in sorted(scored, reverse=True)[:limit] if fit]
    return (yield from records_of(viewer, best, narrowing.stale_days))


def signature_of(title: str, text: str) -> str:
    """Where the writer did not part the error from its fix, the first sentence has to do."""
    signature, fix = signature_and_fix(ERROR_SOLUTION, title, text)
    return (signature or "")[:2000] if fix else re.split(r"\. |\n| -+>? | — ", signature or "")[0][:2000]


def telling_parts(signature: str) -> tuple[frozenset[str], frozenset[str]]:
    """The words and the particulars by which an error is known again."""
    return frozenset(essence(signature)) - _GENERIC, frozenset(_particulars(signature))


def _fit(signature: str, lines: list[str], said: list[set[str]]) -> int:
    """How many telling words the signature shares with the output, or 0 if it is of another error."""
    expected, particulars = telling_parts(signature)
    # A signature may quote the error, or be a sentence of its writer's around a line of it.
    quoted = [
        set(essence(part)) - _GENERIC
        for part in re.findall(r"""(?<!\w)['"`]([^'"`]+ [^'"`]+)['"`]""", signature)
    ]
    size, best = _WINDOW_LINES + signature.count("\n"), 0
    for place, line in enumerate(said):
        shared = len(expected.intersection(set().union(*said[place : place + size])))
        is_whole = shared >= len(expected) - len(expected) // 10 and (line & expected or not expected)
        is_within = line <= expected and len(line) >= max(2, len(expected) / 3)
        if is_whole or is_within or any(len(part) > 1 and part <= line for part in quoted):
            window = "\n".join(lines[place : place + size])
            if all(re.search(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", window) for name in particulars):
                best = max(best, shared + len(particulars))
    return best


def _particulars(signature: str) -> set[str]:
    """Of a path only its last part, since the rest differs from one checkout to the next."""
    signature = re.sub(r'File "[^"]*"', "", signature)
    names = ("".join(groups).rstrip("/").rpartition("/")[2] for groups in re.findall(_PARTICULARS, signature))
    return {name for name in names if name and not re.search(r"[0-9a-f]{8}|\d{6}|^tmp", name)}
