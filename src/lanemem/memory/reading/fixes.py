"""The fixes for a command's output. They are shown unasked, so a near miss is no match."""

import json
from typing import NamedTuple

from lanemem.identity import Identity
from lanemem.memory.entries import trials
from lanemem.memory.hits import HitFields
from lanemem.memory.index import causes, entries
from lanemem.memory.index.filters import DOCS, Filter, is_current
from lanemem.memory.kinds import ERROR_SOLUTION, LEARNED_FIX, signature_and_fix
from lanemem.memory.language import error_lines, remedies, signatures
from lanemem.memory.reading import records
from lanemem.sqlite import Steps

_MOST_SEEN = 60
_MOST_WRITTEN = 40
_MOST_WORDS = 300
_MOST_FOR_A_CAUSE = 2
_FATES = {"merged": 2, "abandoned": 0}


class _Match(NamedTuple):
    # Stands for the error: fixes with the same one are rivals.
    cause: str
    # How many telling words it shares with the output.
    fit: int


def find(viewer: Identity, filters: Filter, lines: list[str], limit: int) -> Steps[list[HitFields]]:
    """The error-solutions for these lines that are not retired, the most promising first.

    The output's key lines come first among the lines.
    """
    matches = yield from _by_signature(viewer, filters, lines)
    matches |= yield from _by_key_lines(viewer, filters, lines)
    if not matches:
        return []
    hits = yield from records.records_of(viewer, list(matches), filters.stale_days)
    yield from _add_standing(viewer, hits)
    ranked = []
    for hit, match in zip(hits, matches.values(), strict=True):
        if not hit["standing"]["retired"]:
            ranked.append((hit, match))
    ranked.sort(key=lambda pair: _merit(*pair), reverse=True)
    return _without_repeats(ranked)[:limit]


def show(viewer: Identity, ref: str, stale_days: float) -> Steps[HitFields]:
    """Any memory, and if it is a fix, how that has fared."""
    hit = yield from records.show(viewer, ref, stale_days)
    if hit["kind"] == ERROR_SOLUTION:
        yield from _add_standing(viewer, [hit])
    return hit


def _add_standing(viewer: Identity, hits: list[HitFields]) -> Steps[None]:
    tried = trials.settled((yield from entries.read(viewer, trials.KIND, [hit["ref"] for hit in hits])))
    for hit in hits:
        own = [trial for trial in tried if trial["key"] == hit["ref"]]
        hit["standing"] = trials.standing(own, hit["verified_at"])


def signature_of(title: str, text: str) -> str:
    """Where the writer did not part the error from its fix, the first sentence has to do."""
    signature, fix = signature_and_fix(ERROR_SOLUTION, title, text)
    signature = (signature or "")[: signatures.LONGEST]
    if not fix:
        for end in (". ", "\n", " -> ", " --> ", " — "):
            signature = signature.partition(end)[0]
    return signature


def _by_key_lines(viewer: Identity, filters: Filter, lines: list[str]) -> Steps[dict[int, _Match]]:
    """The fixes whose error lanemem saw, where that is one of these."""
    by_key: dict[str, list[str]] = {}
    for line in lines:
        message = error_lines.message_of(line)
        same = by_key.setdefault(signatures.key_of(message), [])
        # As a plain line, a message would hide the detail that it has as a key line.
        if not same or "\n" in message:
            same.append(message)
    rows = yield (
        f"""SELECT d.rowid, key, details FROM causes CROSS JOIN {DOCS}
        WHERE key IN (SELECT value FROM json_each(:keys)) AND d.rowid = doc
            AND {filters.of_both()} AND {is_current("d.rowid")}
        ORDER BY at DESC LIMIT {_MOST_SEEN}""",
        filters.parameters(viewer) | {"keys": json.dumps(list(by_key))},
    )
    matches = {}
    for rowid, key, details in rows:
        if signatures.have_one_cause(causes.key_lines(details), by_key[key]):
            matches[rowid] = _Match(key, len(signatures.tokens(by_key[key][0]).telling))
    return matches


def _by_signature(viewer: Identity, filters: Filter, lines: list[str]) -> Steps[dict[int, _Match]]:
    """The fixes whose writer quoted one of these lines, or a telling part of one."""
    if not (yield "SELECT 1 FROM errors LIMIT 1", ()):
        return {}
    words = signatures.essence("\n".join(lines))[:_MOST_WORDS]
    if not words:
        return {}
    rows = yield (
        f"""SELECT d.rowid, max(at), title, text, details FROM (
            SELECT rowid AS found, rank FROM errors WHERE errors MATCH :match
        ) CROSS JOIN {DOCS} WHERE d.rowid = found AND {filters.of_both()} AND {is_current("d.rowid")}
        GROUP BY title, text, origin ORDER BY rank LIMIT {_MOST_WRITTEN}""",
        filters.parameters(viewer) | {"match": " OR ".join(f'"{word}"' for word in words)},
    )
    matches = {}
    for rowid, _, title, text, details in rows:
        signature = signature_of(title, text)
        seen = causes.key_lines(details)
        # The key lines say all that a pasted line does, and may have the detail that it lacks.
        if seen and signatures.is_pasted(signature):
            continue
        if fit := signatures.fit(signature, lines):
            matches[rowid] = _Match(signatures.key_of(error_lines.message_of(signature)), fit)
    return matches


def _merit(hit: HitFields, match: _Match) -> tuple[float, int, bool, int, str]:
    fate = _FATES.get(hit.get("lane_state") or "", 1)
    return trials.promise(hit["standing"]), fate, LEARNED_FIX not in hit["tags"], match.fit, hit["at"]


def _without_repeats(ranked: list[tuple[HitFields, _Match]]) -> list[HitFields]:
    """Lanes that meet one error at the same time tend to mend it in the same way."""
    kept: list[HitFields] = []
    by_cause: dict[str, list[HitFields]] = {}
    for hit, match in ranked:
        if hit["origin"] == "external" or hit["suspicious"]:
            continue  # It would not be shown, and must not take the place of one that would.
        rivals = by_cause.setdefault(match.cause, [])
        if len(rivals) < _MOST_FOR_A_CAUSE and not any(_repeats(hit, rival) for rival in rivals):
            rivals.append(hit)
            kept.append(hit)
    return kept


def _repeats(hit: HitFields, rival: HitFields) -> bool:
    if LEARNED_FIX not in hit["tags"] or "solved_error" not in hit or "solved_error" not in rival:
        return hit["text"] == rival["text"]
    return remedies.are_alike(remedies.gist(hit["solved_error"]), remedies.gist(rival["solved_error"]))
