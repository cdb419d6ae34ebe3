"""Finding the memories that are worth ranking for a query, and the facts that ranking needs of them."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from typing import Protocol

from lanemem import times
from lanemem.identity import Identity
from lanemem.memory.index.filters import DOCS, IS_KNOWLEDGE, LANE_STATE, Filter, is_current
from lanemem.memory.index.index import IS_CONVERSATION, PARTITION_BITS, STRENGTH
from lanemem.memory.index.paths import keys_for
from lanemem.memory.language.query import Query
from lanemem.memory.scoring.signals import Candidate, Evidence
from lanemem.sqlite import Row, Steps

FEWEST = 100
# A longer query is cut to its rarest terms, found by probing at most so many, each up to so many rows.
_MOST_TERMS = 16
_MOST_TERMS_OF_PASTE = 10
_MORE_FOR_FIRST_LINE = 8
_MOST_PROBED = 250
_OPENING_TERMS = 50
_PROBE_ROWS = 128
_NEAR_IN_MEANING = 40
_WITH_NEIGHBOURS = 40
_OTHERS_WITH_NEIGHBOURS = 20
_MOST_OF_FILES = 100
_FEWEST_OF_A_FILE = 10

_IN_LIST = "IN (SELECT value FROM json_each(:{}))"
_FACTS = f"""
    SELECT d.rowid, seq, kind, origin, title, text, at, verified_at, verified_count, uses, asks,
        {IS_CONVERSATION}, {LANE_STATE}
    FROM {DOCS} WHERE d.rowid {_IN_LIST.format("rowids")}"""
# How many memories hold a term, a space, and which of the wanted ones do.
_HOLDERS = """SELECT count(*) || ' ' || json_group_array(rowid) FILTER (WHERE {})
    FROM words WHERE words MATCH term.value"""
# For a narrow read two passes are quicker, as FTS5 leaps to the range.
_HOLDERS_IN_A_RANGE = """
    SELECT (SELECT count(*) FROM words WHERE words MATCH term.value) || ' ' || json_group_array(rowid)
    FROM words WHERE words MATCH term.value AND rowid BETWEEN :low AND :high AND ({})"""

# BM25 by rowid, the best first.
Strengths = dict[int, float]


class Meaning(Protocol):
    """How near in meaning the query is to each memory that has been embedded."""

    # The build of the index that its rowids belong to.
    build: str

    def nearest(self, count: int, partitions: list[int], keep: bool, rowids: list[int] | None) -> list[int]:
        """The nearest of those in (or not in) these partitions, and among these rowids if they are given."""

    def of(self, rowids: list[int]) -> dict[int, float]: ...


class Gathering:
    """The queries of one recall. `only_knowledge` leaves out what is never delivered unasked."""

    def __init__(
        self, viewer: Identity, filters: Filter, meaning: Meaning | None, only_knowledge: bool = False
    ) -> None:
        self._filters = filters
        self._meaning = meaning
        self._only_knowledge = only_knowledge
        self._parameters = filters.parameters(viewer)
        self._is_narrow = any((filters.lane, filters.run, filters.author, viewer.user, viewer.app))
        # The partitions in scope if the read is narrow, or else those out of it: the shorter list.
        self._partitions: list[int] = []
        self._has_replacements = False
        self._has_errors = False
        self._total = 0
        self._latest = 0
        # The terms of a long query that no memory holds.
        self._unknown: list[str] = []

    def gather(self, text: str, query: Query, limit: int, paths: Sequence[str] = ()) -> Steps[Evidence]:
        yield from self._survey()
        size = max(2 * limit, FEWEST)
        terms, strengths = yield from self._best_matches(text, query, size)
        found = yield from self._facts(list(strengths))
        counts: dict[int, int] = {}
        if terms and len(strengths) == size and _is_crowded(found, list(strengths), limit):
            strengths, counts = yield from self._by_words_folded(terms, size)
            found = {rowid: found[rowid] for rowid in strengths if rowid in found}
        others = yield from self._by_other_signs(text, query, terms, strengths)
        of_files = yield from self._by_files(paths, terms, strengths, limit)
        missing = [rowid for rowid in (*strengths, *others, *of_files) if rowid not in found]
        found |= yield from self._facts(missing)
        if not query.is_one_word:
            best = {*list(strengths)[:_WITH_NEIGHBOURS], *others[:_OTHERS_WITH_NEIGHBOURS]}
            found |= yield from self._facts(_neighbours(found, best))
        holders, frequencies = yield from self._holders(terms, found)
        return Evidence(
            candidates=found,
            strengths=strengths,
            counts=counts,
            terms=terms,
            holders=holders,
            frequencies=frequencies,
            unknown=self._unknown,
            total=self._total,
            of_files=of_files,
            nearness=self._meaning.of(list(found)) if self._meaning else {},
            stale_before=self._parameters["stale_before"],
            latest=self._latest,
        )

    def _ask(self, sql: str, **more: object) -> Steps[list[Row]]:
        return (yield sql, self._parameters | more)

    def _survey(self) -> Steps[None]:
        listed = self._filters.of_partition()
        if not self._is_narrow:
            listed = f"visibility != 'team' AND NOT {listed}"
        [row] = yield from self._ask(
            f"""SELECT (SELECT json_group_array(id) FROM partitions WHERE {listed}),
            EXISTS (SELECT 1 FROM replacements) OR EXISTS (SELECT 1 FROM shared WHERE NOT is_held),
            EXISTS (SELECT 1 FROM errors_docsize),
            total(memories), coalesce(max(latest), 0), (SELECT id FROM build) FROM cursors"""
        )
        partitions, self._has_replacements, self._has_errors, self._total, self._latest, build = row
        if self._meaning and self._meaning.build != build:
            self._meaning = None
        self._partitions = json.loads(partitions)
        self._parameters["partitions"] = partitions
        self._parameters["first"] = min(self._partitions, default=0) << PARTITION_BITS
        self._parameters["end"] = (max(self._partitions, default=-1) + 1) << PARTITION_BITS

    def _allowed(self, table: str) -> str:
        """The condition on an FTS table's rows. Each part is left out when it cannot matter."""
        rowid = f"{table}.rowid"
        parts = [f"{table} MATCH :match"]
        is_listed = f"{rowid} >> {PARTITION_BITS} {_IN_LIST.format('partitions')}"
        if self._is_narrow:
            parts.append(f"{rowid} >= :first AND {rowid} < :end")
            if len(self._partitions) > 1:
                parts.append(is_listed)
        elif self._partitions:
            parts.append(f"NOT {is_listed}")
        if of_doc := self._filters.of_doc():
            parts.append(f"(SELECT {of_doc} FROM docs WHERE docs.rowid = {rowid})")
        if self._only_knowledge:
            parts.append(f"{rowid} NOT IN quiet")
        if self._has_replacements:
            parts.append(is_current(rowid))
        return " AND ".join(parts)

    def _admitted(self) -> str:
        """The same for the rows of DOCS."""
        parts = [self._filters.of_both()]
        if self._only_knowledge:
            parts.append(IS_KNOWLEDGE)
        if self._has_replacements:
            parts.append(is_current("d.rowid"))
        return " AND ".join(parts)

    def _best_matches(self, text: str, query: Query, size: int) -> Steps[tuple[list[str], Strengths]]:
        """The terms that were looked up, and what they found."""
        if query.whole:
            strengths = yield from self._by_words([query.whole], size)
            if strengths:
                return [query.whole], strengths
        if not query.terms:
            return [], (yield from self._by_substring(text, size))
        terms = yield from self._rarest(query)
        return terms, (yield from self._by_words(terms, size))

    def _rarest(self, query: Query) -> Steps[list[str]]:
        terms = query.terms
        # Among very many terms, some memory holds a few by chance, which would outweigh one telling word.
        most = _MOST_TERMS if len(terms) <= _MOST_PROBED else _MOST_TERMS_OF_PASTE
        if query.first_line:
            most += _MORE_FOR_FIRST_LINE
        if len(terms) <= most:
            return terms
        # Where not all can be probed: the opening words, then the longest, which tend to be the rarest.
        probed = terms[:_OPENING_TERMS] + sorted(terms[_OPENING_TERMS:], key=len, reverse=True)
        rows = yield from self._ask(
            f"""SELECT value, (SELECT count(*) FROM (
                SELECT 1 FROM words WHERE {self._allowed("words").replace(":match", "term.value")}
                LIMIT {_PROBE_ROWS})) FROM json_each(:terms) AS term""",
            terms=json.dumps(probed[:_MOST_PROBED]),
        )
        known = {}
        for term, frequency in rows:
            if frequency:
                known[term] = (term not in query.first_line, frequency)
            else:
                self._unknown.append(term)
        return sorted(known, key=known.__getitem__)[:most]

    def _by_words(self, terms: list[str], size: int, also: str = "1", **more: object) -> Steps[Strengths]:
        if not terms:
            return {}
        sql = f"""SELECT rowid, {STRENGTH} AS strength FROM words WHERE {self._allowed("words")} AND {also}
            ORDER BY strength DESC, rowid DESC LIMIT :size"""
        return dict((yield from self._ask(sql, match=" OR ".join(terms), size=size, **more)))

    def _by_words_folded(self, terms: list[str], size: int) -> Steps[tuple[Strengths, dict[int, int]]]:
        """The slower way, for when copies of a few texts have filled the list. It also counts the copies."""
        # Without the OFFSET, SQLite 3.37 merges the two queries in spite of MATERIALIZED, and bm25 fails.
        rows = yield from self._ask(
            f"""WITH matches AS MATERIALIZED (
                SELECT rowid AS doc, {STRENGTH} AS strength FROM words WHERE {self._allowed("words")}
                LIMIT -1 OFFSET 0)
            SELECT max(at), doc, strength, count(*) FROM matches CROSS JOIN docs ON docs.rowid = doc
            GROUP BY title, text, origin ORDER BY strength DESC, doc DESC LIMIT :size""",
            match=" OR ".join(terms),
            size=size,
        )
        strengths = {}
        counts = {}
        for _, rowid, strength, count in rows:
            strengths[rowid] = strength
            counts[rowid] = count
        return strengths, counts

    def _by_substring(self, text: str, size: int) -> Steps[Strengths]:
        """For a query of symbols alone, which has no words to look up."""
        if not text:
            return {}
        sql = f"""SELECT d.rowid, 1.0 FROM {DOCS} WHERE {self._admitted()} AND instr(text, :text)
            ORDER BY at DESC LIMIT :size"""
        return dict((yield from self._ask(sql, text=text, size=size)))

    def _by_files(
        self, paths: Sequence[str], terms: list[str], strengths: Strengths, limit: int
    ) -> Steps[dict[int, float]]:
        """The newest memories of each file, and those of them all that match best.

        Each has its place in its file's history, from 1 for the newest down towards 0.
        """
        places: dict[int, float] = {}
        if not paths:
            return places
        sql = f"""SELECT d.rowid FROM (SELECT key, doc, at AS filed_at FROM files) CROSS JOIN {DOCS}
            WHERE key {_IN_LIST.format("keys")} AND d.rowid = doc AND {self._admitted()}
            ORDER BY filed_at DESC, seq DESC LIMIT :size"""
        size = max(max(_MOST_OF_FILES, limit) // len(paths), _FEWEST_OF_A_FILE)
        keys = []
        for path in paths:
            keys += keys_for(path)
            rows = yield from self._ask(sql, keys=json.dumps(keys_for(path)), size=size)
            for place, (rowid,) in enumerate(rows):
                places[rowid] = max(places.get(rowid, 0), 1 / math.sqrt(1 + place))
        if places:
            is_of_file = f"+words.rowid IN (SELECT doc FROM files WHERE key {_IN_LIST.format('keys')})"
            matching = yield from self._by_words(terms, _MOST_OF_FILES, is_of_file, keys=json.dumps(keys))
            strengths |= matching
            for rowid in matching:
                places.setdefault(rowid, 0.0)
        return places

    def _by_other_signs(
        self, text: str, query: Query, terms: list[str], strengths: Strengths
    ) -> Steps[list[int]]:
        """What the best words may miss: a near meaning, the date asked for, or the same error."""
        found: list[int] = []
        if self._meaning and text and not (query.is_one_word and strengths):
            found += yield from self._by_meaning(self._meaning)
        if query.period and query.period.year and len(strengths) >= FEWEST:
            start, end = query.period.span(0)
            stop = end + 7 * times.DAY
            within = "(SELECT at BETWEEN :start AND :stop FROM docs WHERE docs.rowid = words.rowid)"
            dated = yield from self._by_words(terms, FEWEST // 2, within, start=start, stop=stop)
            strengths |= dated
            found += dated
        if self._has_errors and not query.is_one_word:
            found += yield from self._by_error(text)
        return found

    def _by_meaning(self, meaning: Meaning) -> Steps[list[int]]:
        among = None
        if of_doc := self._filters.of_doc():
            rows = yield from self._ask(f"SELECT rowid FROM docs WHERE {of_doc}")
            among = [rowid for (rowid,) in rows]
        return meaning.nearest(_NEAR_IN_MEANING, self._partitions, self._is_narrow, among)

    def _by_error(self, text: str) -> Steps[list[int]]:
        from lanemem.memory.language import signatures  # Only for homes that have errors.

        essence = signatures.essence(text)
        if not essence:
            return []
        ends = dict.fromkeys(essence[:40] + essence[-40:])  # Where a traceback says what went wrong.
        sql = f"SELECT rowid FROM errors WHERE {self._allowed('errors')} ORDER BY rank LIMIT 10"
        rows = yield from self._ask(sql, match=" OR ".join(f'"{word}"' for word in ends))
        return [rowid for (rowid,) in rows]

    def _facts(self, rowids: list[int]) -> Steps[dict[int, Candidate]]:
        """Whatever led to a memory, it passes the whole filter here."""
        if not rowids:
            return {}
        rows = yield from self._ask(f"{_FACTS} AND {self._admitted()}", rowids=json.dumps(rowids))
        return {row[0]: Candidate._make(row) for row in rows}

    def _holders(
        self, terms: list[str], found: dict[int, Candidate]
    ) -> Steps[tuple[list[list[int]], list[int]]]:
        """For each term: who holds it among the candidates and their conversations, and how many in all."""
        if not found or not terms:
            return [[] for _ in terms], [0] * len(terms)
        talks = sorted({rowid >> PARTITION_BITS for rowid, memory in found.items() if memory.in_conversation})
        is_wanted = f"+rowid {_IN_LIST.format('rowids')}"
        if talks:
            is_wanted += f" OR rowid >> {PARTITION_BITS} {_IN_LIST.format('talks')}"
        of_term = _HOLDERS_IN_A_RANGE if self._is_narrow else _HOLDERS
        rows = yield from self._ask(
            f"SELECT ({of_term.format(is_wanted)}) FROM json_each(:terms) AS term",
            terms=json.dumps(terms),
            rowids=json.dumps(list(found)),
            talks=json.dumps(talks),
            low=min(found) >> PARTITION_BITS << PARTITION_BITS,
            high=((max(found) >> PARTITION_BITS) + 1) << PARTITION_BITS,
        )
        holders = []
        frequencies = []
        for (answer,) in rows:
            frequency, rowids = answer.split()
            holders.append(json.loads(rowids))
            frequencies.append(int(frequency))
        return holders, frequencies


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
