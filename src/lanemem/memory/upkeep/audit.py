"""Listing a store's events, and checking that its rows are the ones that the events made."""

from __future__ import annotations

import heapq
import os
import sqlite3
from collections.abc import Iterator
from itertools import groupby, islice
from typing import TypedDict

from lanemem import sqlite, times
from lanemem.errors import LanememError
from lanemem.home import Home
from lanemem.memory.stores import anchors, chain, store
from lanemem.memory.upkeep.contents import snapshot
from lanemem.sqlite import Row

_MOST_FAULTS = 20


class AuditEvent(TypedDict):
    """An envelope's receipt, and its link in the chain of its store."""

    agent: str
    seq: int
    id: str
    op: str
    outcome: str
    at: str
    link: str


def agents(home: Home) -> list[str]:
    """Those with a store, and those that should have one."""
    return sorted({*home.agents(), *anchors.agents(home)})


def newest_events(home: Home, agent: str, limit: int, since: int | None) -> list[AuditEvent]:
    sql = """SELECT seq, id, op, outcome, at, lower(hex(link)) FROM events
        WHERE at >= coalesce(?, at) ORDER BY seq DESC LIMIT ?"""
    with snapshot(home.store(agent)) as connection:
        if connection is None:
            return []
        rows = connection.execute(sql, (since, limit)).fetchall()
    return [
        AuditEvent(agent=agent, seq=seq, id=event_id, op=op, outcome=outcome, at=times.to_iso(at), link=link)
        for seq, event_id, op, outcome, at, link in rows
    ]


def verify(home: Home, agent: str) -> tuple[int, list[str]]:
    """Return the number of events in a store, and what is wrong with it."""
    # Before the snapshot, so that it cannot be ahead of it.
    anchor_seq, anchor_link = anchors.read(home, agent)
    cut_short = (
        f"event {anchor_seq} was stored once but is gone, so the store was cut short, replaced or removed. "
        f"If that was meant, run `lanemem audit accept {agent}`."
    )
    if not os.path.exists(home.store(agent)):
        return 0, [cut_short]
    try:
        with snapshot(home.store(agent)) as connection:
            if connection is None and anchor_seq:
                return 0, [cut_short]
            if connection is None:
                return 0, []
            faults = list(islice(_faults(connection), _MOST_FAULTS))
            if not store.has_link(connection, anchor_seq, anchor_link):
                faults.append(cut_short)
            last_seq, _ = store.head(connection)
            return last_seq, faults
    except LanememError as error:
        return 0, [str(error)]


def _faults(connection: sqlite3.Connection) -> Iterator[str]:
    # By the store's own version, since it is read as it is and may not have been migrated yet.
    layout = chain.Layout(sqlite.version(connection))
    tables = [_rows(connection, "events", f"SELECT {chain.EVENT_COLUMNS} FROM events")]
    for table in layout.tables:
        tables.append(_rows(connection, table, layout.select(table)))
    previous_seq = 0
    previous_link = chain.GENESIS
    erased = dict(connection.execute("SELECT target, digest FROM erasures ORDER BY seq"))
    for seq, rows in _by_event(tables):
        (table, event), *effect = rows
        if table != "events":
            yield f"row {seq} of {table} was made by no event."
            continue
        _, event_id, op, outcome, at, salt, digest, link = event
        if not all(isinstance(value, bytes) for value in (salt, digest, link)):
            yield f"event {seq} ({event_id}) was edited."
            continue
        if seq != previous_seq + 1:
            yield f"the events between {previous_seq} and {seq} were removed."
        elif link != chain.link(previous_link, seq, event_id, op, outcome, at, digest):
            yield f"event {seq} ({event_id}) was edited or added."
        has_expired = op == "capture" and not effect
        if erased.get(seq, digest.hex()) != layout.digest(salt, effect).hex() and not has_expired:
            yield f"what event {seq} ({event_id}) stored was edited, removed or added to."
        previous_seq = seq
        previous_link = link


def _rows(connection: sqlite3.Connection, table: str, select: str) -> Iterator[tuple[str, Row]]:
    for row in connection.execute(f"{select} ORDER BY 1, 2"):
        yield table, row


def _by_event(tables: list[Iterator[tuple[str, Row]]]) -> Iterator[tuple[int, Iterator[tuple[str, Row]]]]:
    """The rows of all tables, grouped by the event that made them. Each group is in the tables' order."""
    return groupby(heapq.merge(*tables, key=_seq_of), key=_seq_of)


def _seq_of(table_and_row: tuple[str, Row]) -> int:
    _, row = table_and_row
    seq: int = row[0]  # It is the first column of every table.
    return seq
