"""The head of each audit chain, noted outside its store. A chain cannot show that it was cut short."""

import sqlite3

from lanemem import files
from lanemem.home import Home
from lanemem.memory.stores import store


def agents(home: Home) -> list[str]:
    return files.names_in(home.heads)


def read(home: Home, agent: str) -> tuple[int, bytes]:
    noted = files.read_state(home.join("heads", agent))
    try:
        return int(noted.get("seq", 0)), bytes.fromhex(noted.get("link", ""))
    except (TypeError, ValueError):
        return 1, b""  # Edited, so it matches no chain.


def advance(home: Home, agent: str, connection: sqlite3.Connection) -> None:
    """Note the store's head, unless the last one noted is gone from it: that evidence has to stay."""
    if store.has_link(connection, *read(home, agent)):
        seq, link = store.head(connection)
        # Not synced: an older anchor is still a true one.
        files.write_state(home.join("heads", agent), {"seq": seq, "link": link.hex()})


def forget(home: Home, agent: str) -> None:
    files.remove(home.join("heads", agent))
