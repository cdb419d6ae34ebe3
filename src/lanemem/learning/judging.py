"""Judging a proposal's edits by their evidence. Pure: it gets lessons and memories, and gives entries."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

from lanemem import times
from lanemem.identity import Identity
from lanemem.learning.proposals import Edit
from lanemem.memory import visibility
from lanemem.memory.entries import lessons
from lanemem.memory.hits import Record, with_title
from lanemem.memory.index import entries
from lanemem.memory.language import likeness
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


@dataclass
class Verdict:
    name: str
    # The lesson as it was, and the entry that changes it.
    before: Record | None
    entry: Record | None = None
    # Each code with the refs or names that it is about.
    problems: dict[str, list[str]] = field(default_factory=dict)
    # The memories that were validly cited together, whether or not they were fresh.
    together: list[Record] = field(default_factory=list)

    def flag(self, code: str, *subjects: str) -> None:
        self.problems.setdefault(code, []).extend(subjects)


def merged(edits: list[Edit]) -> list[Edit]:
    """Two edits of one lesson are one step."""
    by_name: dict[object, Edit] = {}
    for edit in edits:
        key = (_key(edit.name), edit.user, edit.app, edit.seen_by)
        first = by_name.get(key, replace(edit, evidence=[], supersedes=[]))
        by_name[key] = replace(
            first,
            text=edit.text or first.text,
            evidence=first.evidence + edit.evidence,
            supersedes=first.supersedes + edit.supersedes,
            placement=edit.placement or first.placement,
            traits=first.traits | edit.traits,
            claims=first.claims | edit.claims,
        )
    return list(by_name.values())


def _key(name: str) -> str:
    return name.casefold().replace("_", "-").replace(" ", "-")


def _content(source: Record) -> str:
    return with_title(source["title"], source["text"])


class Judge:
    """`is_ours` is for lanemem's own rules, which count repeats on purpose and restate their statistics."""

    def __init__(
        self, author: Identity, known: list[Record], sources: list[Record], is_ours: bool = False
    ) -> None:
        self._author, self._known, self._is_ours = author, known, is_ours
        named = Counter(name for name, _ in {(source["named"], source["ref"]) for source in sources})
        self._sources = {source["named"]: source for source in sources if named[source["named"]] == 1}
        self._texts = [
            (one["name"], one["text"], likeness.terms(one["text"]))
            for one in known
            if one["placement"] != lessons.COMPOST
        ]
        self._citing: dict[str, set[str]] = {}

    def judge(self, edits: list[Edit]) -> list[Verdict]:
        for lesson in self._known:
            for citation in lesson["evidence"] if lesson["source"] == "wrap" else ():
                self._citing.setdefault(citation["ref"], set()).add(_key(lesson["name"]))
        for edit in edits:
            for source in filter(None, (self._sources.get(ref) for ref, _ in edit.evidence)):
                self._citing.setdefault(source["ref"], set()).add(_key(edit.name))
        return [self._judge(edit) for edit in edits]

    def _judge(self, edit: Edit) -> Verdict:
        cited = [self._sources[ref] for ref, _ in edit.evidence if ref in self._sources]
        walls = {
            key: {getattr(self._author, key), getattr(edit, key), *(s[key] for s in cited)} - {None}
            for key in ("user", "app")
        }
        before = self._existing(edit.name, walls)
        verdict = Verdict(before["name"] if before else edit.name, before)
        if any(len(values) > 1 for values in walls.values()):
            verdict.flag("mixed-scope")
            return verdict
        if fields := self._fields(edit, verdict):
            sources = [*(verdict.together if "evidence" in fields else []), *filter(None, [before])]
            seen_by = visibility.strictest([edit.seen_by, *(one["visibility"] for one in sources)])
            own_line = {"team": None, "personal": seen_by, "private": f"{seen_by} {self._author.agent}"}[
                seen_by
            ]
            fields["line"] = before["line"] if before else own_line
            verdict.entry = entries.entry(lessons.KIND, verdict.name, self._author, seen_by, **fields)
            verdict.entry |= {key: before[key] if before else min(walls[key], default=None) for key in walls}
        return verdict

    def _existing(self, name: str, walls: dict[str, set[str]]) -> Record | None:
        """A user's evidence never goes into a lesson that others see."""
        named = sorted(
            (one for one in self._known if _key(one["name"]) == _key(name)), key=lambda one: not one["line"]
        )
        exact = [one for one in named if all({one[key]} - {None} == walls[key] for key in walls)]
        stricter = [one for one in named if all(walls[key] <= {one[key]} for key in walls)]
        return exact[0] if exact else stricter[0] if len(stricter) == 1 and not self._is_ours else None

    def _fields(self, edit: Edit, verdict: Verdict) -> dict[str, Any]:
        before, fields = verdict.before, dict[str, Any]()
        citations, counts = self._evidence(edit, verdict)
        text = edit.text or (before["text"] if before else next((c["why"] for c in citations), ""))
        is_reworded = before is None or squeezed(text) != squeezed(before["text"])
        if citations:
            fields = {"evidence": citations, "counts": counts}
            fields |= {"external": True} if any(s["origin"] == "external" for s in verdict.together) else {}
        if is_reworded and (citations or (before and self._is_ours)):
            fields["text"] = text
            self._compare(text, verdict)
        elif is_reworded:
            verdict.flag("no-evidence")
        if before is None and not citations:
            return {}
        if (
            before
            and (citations or self._is_ours)
            and (overturned := self._overturned(edit, verdict, fields))
        ):
            fields["supersedes"] = overturned
        traits = {
            key: value for key, value in edit.traits.items() if before is None or before.get(key) != value
        }
        fields |= {key: value for key, value in traits.items() if key != "timeless" or value}
        is_restart = "restarted" in verdict.problems
        level = 1 if is_restart or not before else min(before["level"] + counts, lessons.TOP_LEVEL)
        if is_restart:
            fields["placement"] = lessons.WORKING
        self._check_claims(edit, verdict, level)
        return fields | self._placement(edit, verdict, level)

    def _evidence(self, edit: Edit, verdict: Verdict) -> tuple[list[Record], bool]:
        """The citations to keep, and whether they raise the level."""
        earlier = verdict.before["evidence"] if verdict.before else []
        kept, counts = list[Record](), False
        for ref, why in edit.evidence:
            source = self._sources.get(ref)
            why = why or edit.text or (verdict.before or {}).get("text", "")
            if source is None or not source["current"]:
                verdict.flag("replaced-ref" if source else "unknown-ref", ref)
            elif not (self._is_ours or likeness.terms(why) & likeness.terms(_content(source))):
                verdict.flag("ungrounded", ref)
            elif source["ref"] not in (other["ref"] for other in verdict.together):
                verdict.together.append(source)
                citation = {
                    "ref": source["ref"],
                    "why": why[:1000],
                    "at": source["at"],
                    "print": likeness.print_of(_content(source)),
                }
                weakness = self._weakness(source, citation, verdict.before)
                if weakness:
                    verdict.flag(weakness, ref)
                is_repeat = weakness in ("copied-evidence", "reworded") and not self._is_ours
                if not is_repeat and all(source["ref"] != other["ref"] for other in earlier):
                    kept.append(citation)
                    counts |= weakness is None
        return kept, counts and "unknown-ref" not in verdict.problems

    def _weakness(self, source: Record, citation: Record, before: Record | None) -> str | None:
        if before and any(citation["ref"] == other["ref"] for other in before["evidence"]):
            return "replayed-ref"
        if before and any(citation["print"] == other["print"] for other in before["evidence"]):
            return "copied-evidence"
        if before and not self._is_ours and self._says_nothing_new(source, citation["why"], before):
            return "reworded"
        if not self._is_ours and len(self._citing[source["ref"]]) >= _OVERCITED:
            return "overcited"
        is_old = before and times.parse(source["at"]) <= times.parse(before["cited_at"])
        return "replayed-ref" if is_old and not source["fresh"] else None

    def _says_nothing_new(self, source: Record, why: str, before: Record) -> bool:
        """The memory has no word of its own, or the explanation comes from earlier ones and not from it."""
        own, explained = likeness.terms(_content(source)), likeness.terms(why)
        cited = (self._sources.get(citation["ref"]) for citation in before["evidence"])
        earlier = [likeness.terms(_content(memory)) for memory in cited if memory]
        said = likeness.terms(
            " ".join([before["text"], *(citation["why"] for citation in before["evidence"])])
        )
        is_numbered_copy = any(old < own and all(map(str.isdigit, own - old)) for old in earlier)
        if is_numbered_copy or own <= said.union(*earlier):
            return True
        is_borrowed = len(explained & said) >= max(3, len(explained) / 2)
        return is_borrowed and len(explained & own) < len(explained) / 2 and explained & own <= said

    def _overturned(self, edit: Edit, verdict: Verdict, fields: Record) -> list[str]:
        """Evidence for one claim proves no other, so a text that breaks with the last starts over."""
        before = verdict.before or {}
        standing = [citation["ref"] for citation in before["evidence"] if not citation["superseded"]]
        if "text" in fields and not self._is_ours:
            old, new = likeness.terms(before["text"]), likeness.terms(fields["text"])
            is_reversed = (
                likeness.are_opposed(before["text"], fields["text"]) and likeness.overlap(old, new) >= 0.7
            )
            if is_reversed or len(old & new) < 0.4 * min(len(old), len(new)):
                verdict.flag("restarted")
                return standing
        return [ref for ref in standing if ref in edit.supersedes or ref.partition("#")[2] in edit.supersedes]

    def _compare(self, text: str, verdict: Verdict) -> None:
        own = likeness.terms(text)
        for name, other_text, other in self._texts:
            alike = likeness.overlap(own, other) if name != verdict.name else 0
            if alike >= 0.6:
                if likeness.are_opposed(text, other_text) or likeness.differ_in_numbers(own, other):
                    verdict.flag("likely-contradiction", name)
                elif alike >= 0.65:
                    verdict.flag("likely-duplicate", name)
        self._texts.append((verdict.name, text, own))

    def _check_claims(self, edit: Edit, verdict: Verdict, level: int) -> None:
        """Repeating what is true is no attempt to set it."""
        before, now = verdict.before or {}, times.now()
        days = {times.to_iso(now + hours * times.DAY // 24)[:10] for hours in (-12, 0, 14)}
        for key, value in edit.claims.items():
            is_true = value == before.get(key) or (key == "level" and value == level)
            if not (
                is_true or (key == "date" and str(value) in (*days, before.get("last_reinforced", "")[:10]))
            ):
                verdict.flag("self-assigned", key)

    def _placement(self, edit: Edit, verdict: Verdict, level: int) -> dict[str, str]:
        before = verdict.before or {"placement": lessons.WORKING, "timeless": False}
        if edit.placement in (None, before["placement"]):
            return {}
        if edit.placement == lessons.COMPOST and (before["timeless"] or edit.traits.get("timeless")):
            verdict.flag("timeless")
        elif edit.placement in (lessons.CRYSTAL, lessons.CONSTITUTION) and level < 2 and not self._is_ours:
            verdict.flag("unproven")
        else:
            return {"placement": str(edit.placement)}
        return {}
