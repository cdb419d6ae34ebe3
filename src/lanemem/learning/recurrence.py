"""Finding what recurs across lanes or days: the same error and fix, or the same decision made again."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import combinations
from zlib import crc32

from lanemem.learning.proposals import Edit
from lanemem.memory.entries.lessons import COMPOST
from lanemem.memory.hits import Record, with_title
from lanemem.memory.kinds import ERROR_SOLUTION, signature_and_fix
from lanemem.memory.language import likeness
from lanemem.memory.reading import fixes
from lanemem.text import cut, fingerprint, one_line

KINDS = (ERROR_SOLUTION, "decision", "pattern", "discovery", "workflow")
SOURCE = "rule"

_ALIKE, _ALIKE_IF_LONG = 0.7, 0.9
# Bounds the comparisons for each memory, which keeps the whole linear.
_RIVALS = 4
_MOST_CITED = 10
_LESSON_BYTES = 4000


@dataclass
class Group:
    terms: frozenset[str]
    members: list[Record] = field(default_factory=list)
    # Failures with this error, in lanes that recorded no fix.
    sightings: list[Record] = field(default_factory=list)


def groups(memories: Iterable[Record]) -> list[Group]:
    """Near copies share two of their three lowest checksums, and only those are compared."""
    found: list[Group] = []
    buckets: dict[object, list[Group]] = {}
    for memory in memories:
        terms, manner = _essence(memory)
        if not terms:
            continue
        same = (memory["kind"], memory["user"], memory["app"], memory["visibility"], manner)
        lowest = sorted([crc32(term.encode(errors="replace")) for term in terms])[:3]
        keys = [hash((same, part)) for part in (terms, *combinations(lowest, 2))]
        rivals = (group for key in keys for group in buckets.get(key, ()))
        group = next((rival for rival in rivals if _says_the_same(terms, rival.terms)), None)
        if group is None:
            found.append(group := Group(terms))
            for key in keys:
                buckets[key] = [*buckets.get(key, ())[1 - _RIVALS :], group]
        group.members.append(memory)
    return found


def _says_the_same(first: frozenset[str], second: frozenset[str]) -> bool:
    """One may say a little more. Where each has a word of its own, that may be the very choice."""
    if first <= second or second <= first:
        return likeness.overlap(first, second) >= _ALIKE
    return likeness.overlap(first, second) >= _ALIKE_IF_LONG and not likeness.differ_in_numbers(first, second)


def _essence(memory: Record) -> tuple[frozenset[str], object]:
    if memory["kind"] == ERROR_SOLUTION:
        return fixes.telling_parts(fixes.signature_of(memory["title"], memory["text"]))
    content = with_title(memory["title"], memory["text"])
    return likeness.terms(content), likeness.stance(content)


def recurs(cited: list[Record]) -> bool:
    places = {(one["run"], one["lane"]) if one["lane"] else one["agent"] for one in cited}
    return len(places) > 1 or len({one["at"][:10] for one in cited}) > 1


def edits(found: list[Group], known: list[Record]) -> Iterator[Edit]:
    """The most repeated first."""
    citing = {c["ref"]: lesson for lesson in known for c in lesson["evidence"] if lesson["source"] != "mined"}
    taken = {lesson["name"] for lesson in known}
    repeated = [group for group in found if len(group.members) + len(group.sightings) > 1]
    for group in sorted(repeated, key=lambda group: -len(group.members) - len(group.sightings)):
        agreeing = _agreeing(group.members)
        cited = sorted([*agreeing, *group.sightings], key=lambda one: one["at"])
        lesson = next(
            (citing[one["ref"]] for one in (*group.members, *group.sightings) if one["ref"] in citing), None
        )
        if not recurs(cited) or (lesson and (lesson["source"] != SOURCE or lesson["placement"] == COMPOST)):
            continue
        new = [
            one for one in cited if lesson is None or (one["ref"] not in citing and one.get("fresh", True))
        ]
        if new:
            latest = (agreeing or cited)[-1]
            subject, text = _wording(latest)
            chosen = [latest] * (latest in new) + [one for one in new[-_MOST_CITED:] if one is not latest]
            yield Edit(
                lesson["name"] if lesson else _free_name(subject, taken),
                text,
                [(one["ref"], one_line(one["text"], 200)) for one in chosen],
                sorted({one["ref"] for one in group.members} - {one["ref"] for one in agreeing}),
                traits={"source": SOURCE, "procedure": latest["kind"] == "workflow"},
                user=latest["user"],
                app=latest["app"],
            )


def _agreeing(members: list[Record]) -> list[Record]:
    """Oldest first. Of one error's fixes, those that agree with the one that most agree with."""
    members = sorted(members, key=lambda one: one["at"])
    if not members or members[0]["kind"] != ERROR_SOLUTION:
        return members
    said = [(one, likeness.terms(_fix(one)), likeness.stance(_fix(one))) for one in members]
    camps = (
        [
            one
            for one, terms, stance in said
            if stance == its_stance and 3 * len(terms & its) >= min(len(terms), len(its))
        ]
        for _, its, its_stance in reversed(said[-_MOST_CITED:])
    )
    return max(camps, key=len)


def _fix(memory: Record) -> str:
    return signature_and_fix(ERROR_SOLUTION, memory["title"], memory["text"])[1] or str(memory["text"])


def _wording(latest: Record) -> tuple[str, str]:
    """What to name the lesson after, and its text."""
    if error := latest.get("error"):
        return error, f"Several lanes have run into this, and none recorded a fix: {error}"
    content = with_title(latest["title"], latest["text"])
    signature, fix = signature_and_fix(latest["kind"], latest["title"], latest["text"])
    if signature and fix:
        return signature, f"When you see: {one_line(signature, 400)}\nThe fix: {cut(fix, _LESSON_BYTES)}"
    return content, cut(content, _LESSON_BYTES)


def _free_name(subject: str, taken: set[str]) -> str:
    name = likeness.slug(subject, 6)
    while not name or name in taken:
        name = f"{name[:50]}-{fingerprint(name + subject)[:4]}".lstrip("-")
    taken.add(name)
    return name
