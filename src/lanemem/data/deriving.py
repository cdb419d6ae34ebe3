"""Telling which lessons, links, posts and summaries came of the memories that are to be forgotten."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from lanemem import times
from lanemem.data.selection import Subject, may_see, said_in, subject
from lanemem.memory.hits import Record
from lanemem.memory.language import likeness
from lanemem.memory.upkeep.selecting import MEMORY, Found


class Derived:
    def __init__(
        self, rows: list[Found], entries: list[Record], look_up: Callable[[list[str]], list[Found]]
    ) -> None:
        self._look_up = look_up
        self._rows = {row.ref: row for row in rows if row.what == MEMORY}
        self._refs = {row.ref for row in rows}
        self._wrapped = {
            e["fields"]["token"]: e["fields"]["refs"]
            for e in entries
            if e["type"] == "wrap" and "refs" in e["fields"]
        }
        self._terms = cache(lambda ref: likeness.terms(self._rows[ref].text))
        # Words of the forgotten memories that earlier summaries took up, and that later ones may carry on.
        self._carried: dict[Subject, frozenset[str]] = {}

    def founds(self, entry: Record) -> bool:
        """Whether the whole of its lesson or post has to go."""
        fields = entry["fields"]
        if entry["type"] == "post" and "file" in fields:
            same_file = (ref for ref, row in self._rows.items() if row.made_of == f"file:{fields['file']}")
            return any(
                likeness.terms(fields["text"].partition("\n")[2]) <= self._terms(ref)
                and self._rows[ref].at == times.parse(entry["at"])
                for ref in same_file
            )
        return any(citation["ref"] in self._refs for citation in fields.get("evidence", ()))

    def holds(self, entry: Record) -> bool:
        """For entries in the order in which they were stored. A summary cites nothing, so words must tell."""
        fields = entry["fields"]
        if entry["type"] == "link":
            return not self._refs.isdisjoint(fields["refs"])
        if entry["type"] != "continuity":
            return False
        said = likeness.terms(" ".join(said_in(entry)))
        known = (self._terms(ref) for ref, row in self._rows.items() if _could_know(entry, row))
        quoted = (terms for terms in known if len(terms & said) * 2 > len(terms))
        carried = self._carried.get(subject(entry), frozenset())
        shared = said & carried.union(self._only_theirs(self._wrapped.get(fields.get("wrap"), [])), *quoted)
        self._carried[subject(entry)] = carried | shared
        return bool(shared)

    def _only_theirs(self, wrapped: list[str]) -> frozenset[str]:
        """The words that a wrap can have had from the forgotten memories alone."""
        theirs = frozenset[str]().union(*(self._terms(ref) for ref in wrapped if ref in self._rows))
        others = self._look_up([ref for ref in wrapped if ref not in self._rows]) if theirs else []
        return theirs.difference(*(likeness.terms(f"{row.title} {row.text}") for row in others))


def _could_know(entry: Record, row: Found) -> bool:
    return row.at <= times.parse(entry["at"]) and may_see(entry, row.user, row.app)
