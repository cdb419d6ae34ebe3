"""Judging a proposal's edits by their evidence. Pure: it gets lessons and memories, and gives entries."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from lanemem import times
from lanemem.identity import Identity
from lanemem.learning.proposals import Edit
from lanemem.memory import visibility
from lanemem.memory.entries import lessons
from lanemem.memory.entries.lessons import Lesson
from lanemem.memory.hits import with_title
from lanemem.memory.index.entries import CitationFields, LessonFields, NewEntry
from lanemem.memory.language import likeness
from lanemem.memory.reading.wrapping import CitedSource
from lanemem.text import squeezed

PROBLEMS = {
    "unknown-ref": "a ref names no memory that you may see, or several",
    "replaced-ref": "a cited memory has been replaced",
    "ungrounded": "an explanation shares no word with its memory",
    "replayed-ref": (
        "a memory was cited for this lesson before, "
        "or is older than its last evidence and was in an earlier wrap"
    ),
    "copied-evidence": "a memory has the same text as earlier evidence",
    "reworded": "the evidence only says again what was said before",
    "overcited": "one memory is cited for three or more lessons",
    "mixed-scope": "the evidence belongs to different users or apps",
    "no-evidence": "there is no valid evidence, so the text was not accepted",
    "self-assigned": "a level, date or confidence was given, and ignored",
    "restarted": "the text is another claim now, so its earlier evidence is superseded",
    "dropped": "a proven lesson was left out without being retired, and stays",
    "unproven": "only a lesson at 2x or above can be a crystal or in the constitution",
    "timeless": "a timeless lesson is never composted",
    "likely-duplicate": "another lesson says nearly the same",
    "likely-contradiction": "another lesson seems to say the opposite",
}
_OVERCITED = 3
_LONGEST_WHY = 1000


@dataclass
class Verdict:
    """What became of one edit."""

    name: str
    # The lesson as it was, and the entry that changes it.
    before: Lesson | None
    entry: NewEntry | None = None
    # Which lesson it is about, unless that neither existed nor was accepted.
    lineage: lessons.Lineage | None = None
    # Each code with the refs or names that it is about.
    problems: dict[str, list[str]] = field(default_factory=dict)
    # The memories that were validly cited together, whether or not they were fresh.
    together: list[CitedSource] = field(default_factory=list)

    def flag(self, code: str, *subjects: str) -> None:
        self.problems.setdefault(code, []).extend(subjects)

    def notes(self) -> list[str]:
        """A sentence for each problem."""
        notes = []
        for code, subjects in self.problems.items():
            if subjects:
                notes.append(f"{PROBLEMS[code]}: {', '.join(subjects)}")
            else:
                notes.append(PROBLEMS[code])
        return notes

    @classmethod
    def about(cls, lesson: Lesson) -> Verdict:
        return cls(lesson["name"], lesson, lineage=lessons.lineage_of(lesson))


class _OwnerScope(NamedTuple):
    """The users and the apps that an edit's author and evidence belong to."""

    users: set[str]
    apps: set[str]

    def is_mixed(self) -> bool:
        return len(self.users) > 1 or len(self.apps) > 1

    def is_that_of(self, lesson: Lesson) -> bool:
        return self.users == {lesson["user"]} - {None} and self.apps == {lesson["app"]} - {None}

    def is_within(self, lesson: Lesson) -> bool:
        """Whether the lesson is hidden from all that the evidence is hidden from."""
        return self.users <= {lesson["user"]} and self.apps <= {lesson["app"]}


def merged(edits: list[Edit]) -> list[Edit]:
    """Two edits of one lesson are one step."""
    by_lesson: dict[object, Edit] = {}
    for edit in edits:
        key = (_plain(edit.name), edit.user, edit.app, edit.seen_by)
        first = by_lesson.get(key, replace(edit, evidence=[], supersedes=[]))
        by_lesson[key] = replace(
            first,
            text=edit.text or first.text,
            evidence=first.evidence + edit.evidence,
            supersedes=first.supersedes + edit.supersedes,
            placement=edit.placement or first.placement,
            traits=first.traits | edit.traits,
            claims=first.claims | edit.claims,
        )
    return list(by_lesson.values())


def dropped(known: list[Lesson], verdicts: list[Verdict]) -> list[Verdict]:
    """For a proposal that should list all working lessons: a verdict on each proven one that it lacks."""
    named = {verdict.name for verdict in verdicts}
    found = []
    for lesson in known:
        if lesson["placement"] == lessons.WORKING and lesson["level"] > 1 and lesson["name"] not in named:
            verdict = Verdict.about(lesson)
            verdict.flag("dropped")
            found.append(verdict)
    return found


class Judge:
    """`by_rules` is for a dream's rules, which count repeats on purpose and restate statistics."""

    def __init__(
        self, author: Identity, known: list[Lesson], sources: list[CitedSource], by_rules: bool = False
    ) -> None:
        self._author = author
        self._by_rules = by_rules
        self._sources = _by_unambiguous_name(sources)
        self._known: dict[str, list[Lesson]] = defaultdict(list)
        # The name, text and terms of each lesson that a new text is compared with.
        self._texts: list[tuple[str, str, frozenset[str]]] = []
        # For each ref, the lessons that it is cited for.
        self._cited_for: dict[str, set[str]] = defaultdict(set)
        for lesson in known:
            self._known[_plain(lesson["name"])].append(lesson)
            if lesson["placement"] != lessons.COMPOST:
                self._texts.append((lesson["name"], lesson["text"], likeness.terms(lesson["text"])))
            if lesson["source"] == "wrap":
                for citation in lesson["evidence"]:
                    self._cited_for[citation["ref"]].add(_plain(lesson["name"]))

    def judge(self, edits: list[Edit]) -> list[Verdict]:
        for edit in edits:
            for source in self._cited_by(edit):
                self._cited_for[source["ref"]].add(_plain(edit.name))
        return [self._verdict(edit) for edit in edits]

    def _cited_by(self, edit: Edit) -> list[CitedSource]:
        return [self._sources[ref] for ref, _ in edit.evidence if ref in self._sources]

    def _verdict(self, edit: Edit) -> Verdict:
        scope = self._owner_scope(edit)
        before = self._existing(edit.name, scope)
        verdict = Verdict(edit.name, None)
        if before:
            verdict = Verdict.about(before)
        if scope.is_mixed():
            verdict.flag("mixed-scope")
            return verdict
        fields = self._fields(edit, verdict)
        if fields:
            self._accept(edit, verdict, scope, fields)
        return verdict

    def _owner_scope(self, edit: Edit) -> _OwnerScope:
        owners = [(self._author.user, self._author.app), (edit.user, edit.app)]
        for source in self._cited_by(edit):
            owners.append((source["user"], source["app"]))
        scope = _OwnerScope(set(), set())
        for user, app in owners:
            if user is not None:
                scope.users.add(user)
            if app is not None:
                scope.apps.add(app)
        return scope

    def _existing(self, name: str, scope: _OwnerScope) -> Lesson | None:
        """A user's evidence never goes into a lesson that others see."""
        # One that began out of others' sight comes before the team's.
        named = sorted(self._known[_plain(name)], key=lambda lesson: not lesson["line"])
        for lesson in named:
            if scope.is_that_of(lesson):
                return lesson
        stricter = [lesson for lesson in named if scope.is_within(lesson)]
        if len(stricter) == 1 and not self._by_rules:
            return stricter[0]
        return None

    def _accept(self, edit: Edit, verdict: Verdict, scope: _OwnerScope, fields: dict[str, object]) -> None:
        """Give the verdict its entry, which is as hidden as the strictest of what it was made from."""
        before = verdict.before
        visibilities = [edit.seen_by]
        if "evidence" in fields:
            visibilities += [source["visibility"] for source in verdict.together]
        if before:
            visibilities.append(before["visibility"])
        seen_by = visibility.strictest(visibilities)
        if verdict.lineage is None:
            user = min(scope.users, default=None)
            app = min(scope.apps, default=None)
            verdict.lineage = (verdict.name, user, app, self._new_line(seen_by))
        name, user, app, line = verdict.lineage
        verdict.entry = NewEntry(
            type=lessons.KIND,
            key=name,
            agent=self._author.agent,
            user=user,
            app=app,
            visibility=seen_by,
            fields={**fields, "line": line},
        )

    def _new_line(self, seen_by: str) -> str | None:
        """What sets a new lesson apart from those of the same name that begin in others' sight."""
        if seen_by == "team":
            return None
        if seen_by == "private":
            return f"private {self._author.agent}"
        return seen_by

    def _fields(self, edit: Edit, verdict: Verdict) -> dict[str, object]:
        """What the edit may change of its lesson."""
        before = verdict.before
        citations, raises_level = self._citations(edit, verdict)
        if before is None and not citations:
            verdict.flag("no-evidence")
            return {}
        fields: dict[str, object] = {}
        if citations:
            fields["evidence"] = citations
            fields["counts"] = raises_level
            if any(source["origin"] == "external" for source in verdict.together):
                fields["external"] = True
        fields.update(self._rewording(edit, verdict, citations))
        fields.update(_new_traits(edit, before))
        level = 1
        if "restarted" in verdict.problems:
            fields["placement"] = lessons.WORKING
        elif before:
            level = min(before["level"] + raises_level, lessons.TOP_LEVEL)
        _check_claims(edit, verdict, level)
        if self._may_move(edit, verdict, level):
            fields["placement"] = edit.placement
        return fields

    def _rewording(self, edit: Edit, verdict: Verdict, citations: list[CitationFields]) -> LessonFields:
        """The new text, and the evidence that it overturns. Only the rules need cite nothing for that."""
        fields: LessonFields = {}
        text = _new_text(edit, verdict.before, citations)
        if not citations and not self._by_rules:
            if text is not None:
                verdict.flag("no-evidence")
            return fields
        if text is not None:
            fields["text"] = text
            self._compare(text, verdict)
        if verdict.before:
            overturned = self._overturned(edit, verdict, verdict.before, text)
            if overturned:
                fields["supersedes"] = overturned
        return fields

    def _citations(self, edit: Edit, verdict: Verdict) -> tuple[list[CitationFields], bool]:
        """The citations to keep, and whether they raise the level."""
        before = verdict.before
        text = edit.text
        earlier: set[str] = set()
        if before:
            text = text or before["text"]
            earlier = {citation["ref"] for citation in before["evidence"]}
        kept = []
        has_strong_one = False
        for ref, explanation in edit.evidence:
            why = explanation or text or ""
            source = self._valid_source(ref, why, verdict)
            if source is None or any(source["ref"] == other["ref"] for other in verdict.together):
                continue
            verdict.together.append(source)
            words = likeness.fingerprint_of(_content(source))
            citation = CitationFields(ref=source["ref"], why=why[:_LONGEST_WHY], at=source["at"], print=words)
            weakness = self._weakness(source, citation, before)
            if weakness:
                verdict.flag(weakness, ref)
            is_repeat = weakness in ("copied-evidence", "reworded") and not self._by_rules
            if not is_repeat and source["ref"] not in earlier:
                kept.append(citation)
                has_strong_one |= weakness is None
        return kept, has_strong_one and "unknown-ref" not in verdict.problems

    def _valid_source(self, ref: str, why: str, verdict: Verdict) -> CitedSource | None:
        source = self._sources.get(ref)
        if source is None:
            verdict.flag("unknown-ref", ref)
        elif not source["current"]:
            verdict.flag("replaced-ref", ref)
        elif self._by_rules or likeness.terms(why) & likeness.terms(_content(source)):
            return source
        else:
            verdict.flag("ungrounded", ref)
        return None

    def _weakness(self, source: CitedSource, citation: CitationFields, before: Lesson | None) -> str | None:
        """The problem for which a valid citation raises no level, if it has one."""
        if before:
            if any(citation["ref"] == earlier["ref"] for earlier in before["evidence"]):
                return "replayed-ref"
            if any(citation["print"] == earlier["print"] for earlier in before["evidence"]):
                return "copied-evidence"
            if not self._by_rules and self._says_nothing_new(source, citation["why"], before):
                return "reworded"
        if not self._by_rules and len(self._cited_for[source["ref"]]) >= _OVERCITED:
            return "overcited"
        if before and not source["fresh"] and times.parse(source["at"]) <= times.parse(before["cited_at"]):
            return "replayed-ref"
        return None

    def _says_nothing_new(self, source: CitedSource, why: str, before: Lesson) -> bool:
        """The memory has no word of its own, or the explanation comes from earlier ones and not from it."""
        own = likeness.terms(_content(source))
        wordings = [before["text"]]
        in_earlier_memories: set[str] = set()
        for citation in before["evidence"]:
            wordings.append(citation["why"])
            if citation["ref"] in self._sources:
                earlier = likeness.terms(_content(self._sources[citation["ref"]]))
                if _adds_only_numbers(own, earlier):
                    return True
                in_earlier_memories |= earlier
        said = likeness.terms(" ".join(wordings))
        if own <= said | in_earlier_memories:
            return True
        explained = likeness.terms(why)
        is_borrowed = len(explained & said) >= max(3, len(explained) / 2)
        from_memory = explained & own
        return is_borrowed and len(from_memory) < len(explained) / 2 and from_memory <= said

    def _overturned(self, edit: Edit, verdict: Verdict, before: Lesson, new_text: str | None) -> list[str]:
        """Evidence for one claim proves no other, so a text that breaks with the last starts over."""
        is_restart = (
            new_text is not None and not self._by_rules and _is_another_claim(before["text"], new_text)
        )
        if is_restart:
            verdict.flag("restarted")
        overturned = []
        for citation in before["evidence"]:
            ref = citation["ref"]
            is_named = ref in edit.supersedes or ref.partition("#")[2] in edit.supersedes
            if not citation["superseded"] and (is_restart or is_named):
                overturned.append(ref)
        return overturned

    def _compare(self, text: str, verdict: Verdict) -> None:
        """Warn of other lessons that say nearly the same, or the opposite."""
        terms = likeness.terms(text)
        for name, other_text, other_terms in self._texts:
            if name == verdict.name:
                continue
            overlap = likeness.overlap(terms, other_terms)
            if overlap < 0.6:
                continue
            if likeness.are_opposed(text, other_text) or likeness.differ_in_numbers(terms, other_terms):
                verdict.flag("likely-contradiction", name)
            elif overlap >= 0.65:
                verdict.flag("likely-duplicate", name)
        self._texts.append((verdict.name, text, terms))

    def _may_move(self, edit: Edit, verdict: Verdict, level: int) -> bool:
        """Whether the edit asks for another placement, and gets it."""
        placement = lessons.WORKING
        is_timeless = bool(edit.traits.get("timeless"))
        if verdict.before:
            placement = verdict.before["placement"]
            is_timeless = is_timeless or verdict.before["timeless"]
        if edit.placement in (None, placement):
            return False
        if edit.placement == lessons.COMPOST and is_timeless:
            verdict.flag("timeless")
            return False
        if edit.placement in (lessons.CRYSTAL, lessons.CONSTITUTION) and level < 2 and not self._by_rules:
            verdict.flag("unproven")
            return False
        return True


def _plain(name: str) -> str:
    """Spellings of a name that mean the same lesson have the same plain form."""
    return name.casefold().replace("_", "-").replace(" ", "-")


def _content(source: CitedSource) -> str:
    return with_title(source["title"], source["text"])


def _by_unambiguous_name(sources: list[CitedSource]) -> dict[str, CitedSource]:
    """A bare id that several agents have names none of their memories."""
    by_name: dict[str, CitedSource] = {}
    ambiguous = set()
    for source in sources:
        name = source["named"]
        if name in by_name and by_name[name]["ref"] != source["ref"]:
            ambiguous.add(name)
        by_name[name] = source
    for name in ambiguous:
        del by_name[name]
    return by_name


def _new_text(edit: Edit, before: Lesson | None, citations: list[CitationFields]) -> str | None:
    """None if the lesson's words stay. A new lesson that has none takes those of its first citation."""
    if before is None:
        return edit.text or citations[0]["why"]
    if edit.text and squeezed(edit.text) != squeezed(before["text"]):
        return edit.text
    return None


def _new_traits(edit: Edit, before: Lesson | None) -> dict[str, object]:
    changed: dict[str, object] = {}
    for key, value in edit.traits.items():
        if key == "timeless" and not value:
            continue  # Only `lesson place` takes that back.
        if before is None or before.get(key) != value:
            changed[key] = value
    return changed


def _adds_only_numbers(terms: frozenset[str], earlier: frozenset[str]) -> bool:
    return earlier < terms and all(term.isdigit() for term in terms - earlier)


def _is_another_claim(old_text: str, new_text: str) -> bool:
    old = likeness.terms(old_text)
    new = likeness.terms(new_text)
    if likeness.are_opposed(old_text, new_text) and likeness.overlap(old, new) >= 0.7:
        return True
    return len(old & new) < 0.4 * min(len(old), len(new))


def _check_claims(edit: Edit, verdict: Verdict, level: int) -> None:
    """Repeating what is true is no attempt to set it."""
    before = verdict.before
    for key, value in edit.claims.items():
        if before and value == before.get(key):
            continue
        if key == "level" and value == level:
            continue
        if key == "date" and str(value) in _true_dates(before):
            continue
        verdict.flag("self-assigned", key)


def _true_dates(before: Lesson | None) -> set[str]:
    """Today in every time zone, and the day of the lesson's last evidence. A new lesson has no such day."""
    now = times.now()
    dates = set()
    for hours in (-12, 0, 14):
        dates.add(times.to_iso(now + hours * times.DAY // 24)[:10])
    if before:
        dates.add(before["last_reinforced"][:10])
    else:
        dates.add("")
    return dates
