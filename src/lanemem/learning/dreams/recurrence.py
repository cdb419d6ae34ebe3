"""Finding what recurs across lanes or days: the same error and fix, or the same decision made again."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import combinations
from typing import NamedTuple
from zlib import crc32

from lanemem.learning.dreams import reworks
from lanemem.learning.proposals import Edit
from lanemem.memory.entries.lessons import COMPOST, Lesson
from lanemem.memory.hits import HitFields, with_title
from lanemem.memory.kinds import ERROR_SOLUTION, signature_and_fix
from lanemem.memory.language import likeness, signatures
from lanemem.memory.reading import fixes
from lanemem.memory.reading.wrapping import PagedSource
from lanemem.text import cut, fingerprint, one_line

KINDS = (ERROR_SOLUTION, "decision", "pattern", "discovery", "workflow")
SOURCE = "rule"

_ALIKE = 0.7
_ALIKE_IF_LONG = 0.9
# Bounds the comparisons for each memory, which keeps the whole linear.
_RIVALS = 4
_MOST_CITED = 10
_LESSON_BYTES = 4000

# A memory, or the capture of a failure.
Occurrence = PagedSource | HitFields


class Failure(NamedTuple):
    """An outcome or a hook's capture, and the error that it tells of."""

    hit: HitFields
    error: str


@dataclass
class Group:
    """Memories that say the same."""

    terms: frozenset[str]
    members: list[PagedSource] = field(default_factory=list)
    # Those with this error, in lanes that recorded no fix.
    failures: list[Failure] = field(default_factory=list)

    @property
    def size(self) -> int:
        return len(self.members) + len(self.failures)


def groups(memories: Iterable[PagedSource]) -> list[Group]:
    """Near copies share two of their three lowest checksums, and only those are compared."""
    found: list[Group] = []
    buckets: dict[int, list[Group]] = {}
    for memory in memories:
        terms, particulars = _essence(memory)
        if not terms:
            continue
        must_match = (memory["kind"], memory["user"], memory["app"], memory["visibility"], particulars)
        lowest = sorted([crc32(term.encode(errors="replace")) for term in terms])[:3]
        keys = [hash((must_match, part)) for part in (terms, *combinations(lowest, 2))]
        # Writers quote more or less of an error's line. Its names say that it is the same one.
        is_named_error = memory["kind"] == ERROR_SOLUTION and bool(particulars)
        if is_named_error:
            keys.append(hash(must_match))
        group = _group_saying(terms, keys, buckets, is_named_error)
        if group is None:
            group = Group(terms)
            found.append(group)
            for key in keys:
                latest = buckets.get(key, ())[1 - _RIVALS :]
                buckets[key] = [*latest, group]
        group.members.append(memory)
    return found


def _essence(memory: PagedSource) -> tuple[frozenset[str], object]:
    """Its terms, and what must be equal besides: an error's particulars, or a statement's stance."""
    if memory["kind"] == ERROR_SOLUTION:
        error = memory["key_line"] or fixes.signature_of(memory["title"], memory["text"])
        return signatures.telling_parts(error)
    content = with_title(memory["title"], memory["text"])
    return likeness.terms(content), likeness.stance(content)


def _group_saying(
    terms: frozenset[str], keys: list[int], buckets: dict[int, list[Group]], is_named_error: bool
) -> Group | None:
    for key in keys:
        for group in buckets.get(key, ()):
            shorter, longer = sorted((terms, group.terms), key=len)
            is_part = is_named_error and len(shorter) > 1 and shorter <= longer
            if is_part or _says_the_same(terms, group.terms):
                return group
    return None


def _says_the_same(first: frozenset[str], second: frozenset[str]) -> bool:
    """One may say a little more. Where each has a word of its own, that may be the very choice."""
    if first <= second or second <= first:
        return likeness.overlap(first, second) >= _ALIKE
    return likeness.overlap(first, second) >= _ALIKE_IF_LONG and not likeness.differ_in_numbers(first, second)


def edits(found: list[Group], known: list[Lesson]) -> Iterator[Edit]:
    """The most repeated first."""
    lesson_citing: dict[str, Lesson] = {}
    for lesson in known:
        if lesson["source"] != reworks.SOURCE:
            for citation in lesson["evidence"]:
                lesson_citing[citation["ref"]] = lesson
    taken_names = {lesson["name"] for lesson in known}
    repeated = [group for group in found if group.size > 1]
    for group in sorted(repeated, key=lambda group: -group.size):
        edit = _edit(group, lesson_citing, taken_names)
        if edit:
            yield edit


def _edit(group: Group, lesson_citing: dict[str, Lesson], taken_names: set[str]) -> Edit | None:
    agreeing = _agreeing(group.members)
    written = [memory for memory in agreeing if not memory["is_learned"]]
    if agreeing and not written:  # A lesson is in prompts, and a learned fix is shown only at its error.
        return None
    failed = [failure.hit for failure in group.failures]
    occurrences: list[Occurrence] = [*agreeing, *failed]
    occurrences.sort(key=lambda occurrence: occurrence["at"])
    if not _recurs(occurrences):
        return None
    lesson = _first_citing([*group.members, *failed], lesson_citing)
    if lesson and (lesson["source"] != SOURCE or lesson["placement"] == COMPOST):
        return None
    new = occurrences
    if lesson:
        # A failure does not say whether an earlier dream has seen it.
        new = [one for one in occurrences if one["ref"] not in lesson_citing and one.get("fresh", True)]
    if not new:
        return None

    latest: Occurrence
    if written:
        latest = written[-1]
        subject, text = _wording(latest)
    else:
        latest, subject = max(reversed(group.failures), key=lambda failure: failure.hit["at"])
        text = f"Several lanes have run into this, and none recorded a fix: {subject}"
    outvoted = _refs(group.members) - _refs(agreeing)
    return Edit(
        lesson["name"] if lesson else _free_name(subject, taken_names),
        text,
        evidence=_evidence(latest, new),
        supersedes=sorted(outvoted),
        traits={"source": SOURCE, "procedure": latest["kind"] == "workflow"},
        user=latest["user"],
        app=latest["app"],
    )


def _refs(memories: list[PagedSource]) -> set[str]:
    return {memory["ref"] for memory in memories}


def _recurs(occurrences: list[Occurrence]) -> bool:
    """Whether they are from two lanes or agents, or from two days."""
    places: set[object] = set()
    days = set()
    for occurrence in occurrences:
        days.add(occurrence["at"][:10])
        if occurrence["lane"]:
            places.add((occurrence["run"], occurrence["lane"]))
        else:
            places.add(occurrence["agent"])
    return len(places) > 1 or len(days) > 1


def _first_citing(occurrences: list[Occurrence], lesson_citing: dict[str, Lesson]) -> Lesson | None:
    for occurrence in occurrences:
        if occurrence["ref"] in lesson_citing:
            return lesson_citing[occurrence["ref"]]
    return None


def _evidence(latest: Occurrence, new: list[Occurrence]) -> list[tuple[str, str]]:
    """The newest few, led by the one that the lesson is worded from."""
    cited = [occurrence for occurrence in new[-_MOST_CITED:] if occurrence is not latest]
    if latest in new:
        cited.insert(0, latest)
    return [(occurrence["ref"], one_line(occurrence["text"], 200)) for occurrence in cited]


class _Fix(NamedTuple):
    memory: PagedSource
    terms: frozenset[str]
    stance: object

    @classmethod
    def of(cls, memory: PagedSource) -> _Fix:
        text = signature_and_fix(ERROR_SOLUTION, memory["title"], memory["text"])[1] or memory["text"]
        return cls(memory, likeness.terms(text), likeness.stance(text))

    def agrees_with(self, other: _Fix) -> bool:
        if self.stance != other.stance:
            return False
        return 3 * len(self.terms & other.terms) >= min(len(self.terms), len(other.terms))


def _agreeing(members: list[PagedSource]) -> list[PagedSource]:
    """Oldest first. Of one error's fixes, those that agree with the one that most agree with.

    One whose error lanemem has seen counts in any case, whatever its writer calls it.
    """
    members = sorted(members, key=lambda memory: memory["at"])
    if not members or members[0]["kind"] != ERROR_SOLUTION:
        return members
    recorded = [_Fix.of(memory) for memory in members]
    camps = []
    for candidate in reversed(recorded[-_MOST_CITED:]):
        camps.append([fix.memory for fix in recorded if fix.memory["key_line"] or fix.agrees_with(candidate)])
    return max(camps, key=len)


def _wording(memory: PagedSource) -> tuple[str, str]:
    """What to name the lesson after, and its text."""
    signature, fix = signature_and_fix(memory["kind"], memory["title"], memory["text"])
    content = with_title(memory["title"], memory["text"])
    if memory["key_line"] and not (fix and signatures.is_pasted(signature or "")):
        signature, fix = memory["key_line"], content
    if signature and fix:
        return signature, f"When you see: {one_line(signature, 400)}\nThe fix: {cut(fix, _LESSON_BYTES)}"
    return content, cut(content, _LESSON_BYTES)


def _free_name(subject: str, taken_names: set[str]) -> str:
    name = likeness.slug(subject, 6)
    while not name or name in taken_names:
        name = f"{name[:50]}-{fingerprint(name + subject)[:4]}".lstrip("-")
    taken_names.add(name)
    return name
