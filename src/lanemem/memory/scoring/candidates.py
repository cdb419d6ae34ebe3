"""Finding the memories that are worth ranking for a query, and the facts that ranking needs of them."""

from __future__ import annotations

import json
from typing import Any, Protocol

from lanemem import times
from lanemem.identity import Identity
from lanemem.memory.index.filters import DOCS, LANE_STATE, Filter, is_current
from lanemem.memory.index.index import IS_CONVERSATION, PARTITION_BITS
from lanemem.memory.language import signatures
from lanemem.memory.language.query import Query
from lanemem.memory.scoring.signals import Candidate, Evidence
from lanemem.sqlite import Row, Steps

FEWEST = 100
# A longer query is cut to its rarest terms, found by probing at most so many, each up to so many rows.
_MOST_TERMS = 16
_MOST_PROBED = 250
_PROBE_ROWS = 64
_NEAR_IN_MEANING = 40
_WITH_NEIGHBOURS = 40

_IN_LIST = "IN (SELECT value FROM json_each(:{}))"
_FACTS = f"""
    SELECT d.rowid, seq, kind, origin, title, text, at, verified_at, verified_count, uses, asks,
        {IS_CONVERSATION}, {LANE_STATE}
    FROM {DOCS} WHERE d.rowid {_IN_LIST.format("rowids")}"""


class Meaning(Protocol):
    """How near in meaning the query is to each memory that has been embedded."""

    # The build of the index that its rowids belong to.
    build: str

    def nearest(self, count: int, partitions: list[int], keep: bool, rowids: list[int] | None) -> list[int]:
        """The nearest of those in (or not in) these partitions, and among these rowids if they are given."""

    def of(self, rowids: list[int]) -> dict[int, float]: ...


class Gathering:
    """The queries of one recall."""

    def __init__(self, viewer: Identity, filters: Filter, meaning: Meaning | None) -> None:
        self._filter = filters
        self._meaning = meaning
        self._parameters = filters.parameters(viewer)
        self._is_narrow = any((filters.lane, filters.run, filters.author, viewer.user, viewer.app))
        # The partitions in scope if the read is narrow, or else those out of it. Either way, the shorter list.
        self._partitions: list[int] = []
        self._has_replacements = self._has_errors = False
        self._total = 0

    def gather(self, text: str, query: Query, limit: int) -> Steps[Evidence]:
        yield from self._survey()
        size = max(2 * limit, FEWEST)
        terms = [query.whole] if query.whole else []
        strengths = (yield from self._by_words(terms, size)) if terms else {}
        if not strengths:
            terms = yield from self._rarest(query.terms)
            strengths = yield from (
                self._by_words(terms, size) if query.terms else self._by_substring(text, size)
            )
        found = yield from self._facts(list(strengths))
        counts: dict[int, int] = {}
        if terms and len(strengths) == size and _is_crowded(found, list(strengths), limit):
            strengths, counts = yield from self._by_words_folded(terms, size)
        others = yield from self._by_other_signs(text, query, terms, strengths)
        found |= yield from self._facts([rowid for rowid in (*strengths, *others) if rowid not in found])
        found = {rowid: found[rowid] for rowid in (*strengths, *others) if rowid in found}
        if not query.is_one_word:
            found |= yield from self._facts(
                _neighbours(found, {*list(strengths)[:_WITH_NEIGHBOURS], *others[:20]})
            )
        holders, frequencies = yield from self._holders(terms, found)
        nearness = self._meaning.of(list(found)) if self._meaning else {}
        stale_before = self._parameters["stale_before"]
        return Evidence(
            found, strengths, counts, terms, holders, frequencies, self._total, nearness, stale_before
        )

    def _ask(self, sql: str, **more: Any) -> Steps[list[Row]]:
        return (yield sql, self._parameters | more)

    def _survey(self) -> Steps[None]:
        in_scope = self._filter.of_partition()
        listed = in_scope if self._is_narrow else f"visibility != 'team' AND NOT {in_scope}"
        [(partitions, self._has_replacements, self._has_errors, self._total, build)] = yield from self._ask(
            f"""SELECT (SELECT json_group_array(id) FROM partitions WHERE {listed}),
            EXISTS (SELECT 1 FROM replacements), EXISTS (SELECT 1 FROM errors_docsize),
            (SELECT total(memories) FROM cursors), (SELECT id FROM build)"""
        )
        if self._meaning and self._meaning.build != build:
            self._meaning = None
        self._partitions = json.loads(partitions)
        first, last = min(self._partitions, default=0), max(self._partitions, default=-1)
        self._parameters |= {
            "partitions": partitions,
            "first": first << PARTITION_BITS,
            "end": last + 1 << PARTITION_BITS,
        }

    def _allowed(self, table: str) -> str:
        """The condition on an FTS table's rows. Each part is left out when it cannot matter."""
        rowid, parts = f"{table}.rowid", [f"{table} MATCH :match"]
        if self._is_narrow:
            parts.append(f"{rowid} >= :first AND {rowid} < :end")
        if self._partitions:
            parts.append(
                f"{rowid} >> {PARTITION_BITS} {'' if self._is_narrow else 'NOT'} {_IN_LIST.format('partitions')}"
            )
        if of_doc := self._filter.of_doc():
            parts.append(f"(SELECT {of_doc} FROM docs WHERE docs.rowid = {rowid})")
        return " AND ".join([*parts, is_current(rowid)] if self._has_replacements else parts)

    def _rarest(self, terms: list[str]) -> Steps[list[str]]:
        if len(terms) <= _MOST_TERMS:
            return terms
        # Where not all can be probed: the opening words, then the longest, which tend to be the rarest.
        probed = [*terms[:50], *sorted(terms[50:], key=len, reverse=True)][:_MOST_PROBED]
        rows = yield from self._ask(
            f"""SELECT value, (SELECT count(*) FROM (
                SELECT 1 FROM words WHERE {self._allowed("words").replace(":match", "term.value")}
                LIMIT {_PROBE_ROWS})) FROM json_each(:terms) AS term""",
            terms=json.dumps(probed),
        )
        return [
            term for term, _ in sorted(filter(lambda row: row[1], rows), key=lambda row: row[1])[:_MOST_TERMS]
        ]

    def _by_words(self, terms: list[str], size: int, also: str = "1", **more: int) -> Steps[dict[int, float]]:
        sql = f"""SELECT rowid, -bm25(words) AS strength FROM words WHERE {self._allowed("words")} AND {also}
            ORDER BY strength DESC, rowid DESC LIMIT :size"""
        return dict((yield from self._ask(sql, match=" OR ".join(terms), size=size, **more))) if terms else {}

    def _by_words_folded(self, terms: list[str], size: int) -> Steps[tuple[dict[int, float], dict[int, int]]]:
        """The slower way, for when copies of a few texts have filled the list."""
        # Without the OFFSET, SQLite 3.37 merges the two queries in spite of MATERIALIZED, and bm25 fails.
        rows = yield from self._ask(
            f"""WITH matches AS MATERIALIZED (
                SELECT rowid AS doc, -bm25(words) AS strength FROM words WHERE {self._allowed("words")}
                LIMIT -1 OFFSET 0)
            SELECT max(at), doc, strength, count(*) FROM matches CROSS JOIN docs ON docs.rowid = doc
            GROUP BY title, text, origin ORDER BY strength DESC, doc DESC LIMIT :size""",
            match=" OR ".join(terms),
            size=size,
        )
        return {row[1]: row[2] for row in rows}, {row[1]: row[3] for row in rows}

    def _by_substring(self, text: str, size: int) -> Steps[dict[int, float]]:
        """For a query of symbols alone, which has no words to look up."""
        sql = f"""SELECT d.rowid, 1.0 FROM {DOCS} WHERE {self._filter.of_both()} AND {is_current("d.rowid")}
            AND instr(text, :text) ORDER BY at DESC LIMIT :size"""
        return dict((yield from self._ask(sql, text=text, size=size)))

    def _by_other_signs(
        self, text: str, query: Query, terms: list[str], strengths: dict[int, float]
    ) -> Steps[list[int]]:
        """What the best words may miss: the date asked for, the same error, or a near meaning."""
        found: list[int] = []
        if query.period and query.period.year and len(strengths) >= FEWEST:
            start, end = query.period.span(0)
            within = "(SELECT at BETWEEN :start AND :stop FROM docs WHERE docs.rowid = words.rowid)"
            dated = yield from self._by_words(
                terms, FEWEST // 2, within, start=start, stop=end + 7 * times.DAY
            )
            strengths |= dated
            found += dated
        if self._has_errors and not query.is_one_word and (essence := signatures.essence(text)):
            sql = f"SELECT rowid FROM errors WHERE {self._allowed('errors')} ORDER BY rank LIMIT 10"
            ends = dict.fromkeys([*essence[:40], *essence[-40:]])  # Where a traceback says what went wrong.
            found += [
                row[0] for row in (yield from self._ask(sql, match=" OR ".join(f'"{w}"' for w in ends)))
            ]
        if self._meaning and not (query.is_one_word and strengths):
            rowids = None
            if of_doc := self._filter.of_doc():
                rowids = [row[0] for row in (yield from self._ask(f"SELECT rowid FROM docs WHERE {of_doc}"))]
            found = self._meaning.nearest(_NEAR_IN_MEANING, self._partitions, self._is_narrow, rowids) + found
        return found

    def _facts(self, rowids: list[int]) -> Steps[dict[int, Candidate]]:
        """Whatever led to a memory, it passes the whole filter here."""
        if not rowids:
            return {}
        current = is_current("d.rowid") if self._has_replacements else "1"
        rows = yield from self._ask(
            f"{_FACTS} AND {self._filter.of_both()} AND {current}", rowids=json.dumps(rowids)
        )
        return {row[0]: Candidate._make(row) for row in rows}

    def _holders(
        self, terms: list[str], found: dict[int, Candidate]
    ) -> Steps[tuple[list[set[int]], list[int]]]:
        """For each term: who holds it among the candidates and their conversations, and how many in all."""
        if not found or not terms:
            return [], []
        talks = sorted({rowid >> PARTITION_BITS for rowid, memory in found.items() if memory.in_conversation})
        in_talk = f"OR rowid >> {PARTITION_BITS} {_IN_LIST.format('talks')}" if talks else ""
        rows = yield from self._ask(
            f"""SELECT (
                SELECT json_group_array(rowid) FROM words WHERE words MATCH term.value
                AND rowid BETWEEN :low AND :high AND (+rowid {_IN_LIST.format("rowids")} {in_talk})
            ), (SELECT count(*) FROM words WHERE words MATCH term.value) FROM json_each(:terms) AS term""",
            terms=json.dumps(terms),
            rowids=json.dumps(list(found)),
            talks=json.dumps(talks),
            low=min(found) >> PARTITION_BITS << PARTITION_BITS,
            high=(max(found) >> PARTITION_BITS) + 1 << PARTITION_BITS,
        )
        return [set(json.loads(row[0])) for row in rows], [row[1] for row in rows]


def _is_crowded(found: dict[int, Candidate], ranked: list[int], limit: int) -> bool:
    """Whether copies of one text run past the end of the list, or leave too few others."""
    texts = [(found[rowid].title, found[rowid].text) for rowid in ranked]
    return len(set(texts)) < limit or texts.count(texts[-1]) > 1


def _neighbours(found: dict[int, Candidate], best: set[int]) -> list[int]:
    """The turns around a match in a conversation, and elsewhere only the answer to a question."""
    near = set()
    for rowid in best & found.keys():
        memory = found[rowid]
        if memory.in_conversation:
            near |= {rowid - 1, rowid + 1, rowid + 2}
        elif memory.asks == 2:
            near.add(rowid + 1)
    return list(near - found.keys())
