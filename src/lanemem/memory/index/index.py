"""The one index that all stores share: its schema, and how to tell whether it is up to date."""

import os

from lanemem import files
from lanemem.errors import Damaged, refuse_newer
from lanemem.home import Home
from lanemem.memory.kinds import DAILY_LOG, INBOX, LONG_TERM
from lanemem.sqlite import Steps

# The index is derived, so a change of schema or of tokens needs no migration, only a new number.
VERSION = 2

# A memory's rowid is its partition's id, shifted left by this many bits, plus its position in the partition.
PARTITION_BITS = 20
IN_PARTITION = f"d.rowid >= t.id << {PARTITION_BITS} AND d.rowid < (t.id + 1) << {PARTITION_BITS}"
IS_CONVERSATION = "(run IS NOT NULL AND size >= 4 AND talk >= size)"
IS_KEPT = f"""instr(tags, '"{LONG_TERM}"')"""
IS_LOGGED = f"""instr(tags, '"{DAILY_LOG}"') + instr(tags, '["{INBOX}"')"""

WAS_PLACED = """type = 'lesson' AND instr(fields, '"constitution"')"""
WAS_DATED = """type = 'loop' AND instr(fields, '"due"')"""
# BM25 in `words`. A word counts several times in a memory's first line, and in the paths of its files.
STRENGTH = "-bm25(words, 8, 1, 8)"

_FTS = """content='', tokenize="porter unicode61 remove_diacritics 0 categories 'L* N* M* Co'" """
SCHEMA = (
    # How far each store has been indexed, and how its files looked then.
    """CREATE TABLE cursors (
        agent TEXT PRIMARY KEY, seq INTEGER, link BLOB, stamp TEXT, memories INTEGER, latest INTEGER
    )""",
    # Rowids mean something only within one build.
    "CREATE TABLE build AS SELECT hex(randomblob(8)) AS id",
    # The memories of one agent, scope and visibility. Who may see what is decided by partition.
    # `talk` reaches `size` in a conversation: a fifth of it asks something, or it has speakers who ask.
    """CREATE TABLE partitions (
        id INTEGER PRIMARY KEY, agent TEXT NOT NULL, run TEXT, lane TEXT, user TEXT, app TEXT,
        visibility TEXT NOT NULL, size INTEGER NOT NULL, talk REAL NOT NULL, last_seq INTEGER NOT NULL,
        last_at INTEGER NOT NULL
    )""",
    "CREATE INDEX partitions_by_scope ON partitions (agent, run, lane, user, app, visibility)",
    "CREATE INDEX partitions_not_for_all ON partitions (id) WHERE visibility != 'team'",
    """CREATE TABLE docs (
        rowid INTEGER PRIMARY KEY, seq INTEGER NOT NULL, id TEXT NOT NULL, at INTEGER NOT NULL,
        verified_at INTEGER, verified_count INTEGER NOT NULL DEFAULT 0, verified_by TEXT, verified_marks TEXT,
        uses INTEGER NOT NULL DEFAULT 0, asks INTEGER NOT NULL, place_keys TEXT, details TEXT,
        paths TEXT, stems TEXT,
        kind TEXT NOT NULL, origin TEXT NOT NULL, tags TEXT NOT NULL, title TEXT NOT NULL, text TEXT NOT NULL
    )""",
    "CREATE INDEX docs_by_id ON docs (id)",
    f"CREATE INDEX docs_kept ON docs (at) WHERE {IS_KEPT}",
    f"CREATE INDEX docs_logged ON docs (at) WHERE {IS_LOGGED}",
    # The memories of each file. `spread` is the number of files that the memory is about.
    """CREATE TABLE files (
        key TEXT NOT NULL, at INTEGER NOT NULL, doc INTEGER NOT NULL, spread INTEGER NOT NULL,
        PRIMARY KEY (key, at, doc)
    ) WITHOUT ROWID""",
    # The memories that are found when asked for, and are never news or related: receipts and learned fixes.
    "CREATE TABLE quiet (doc INTEGER PRIMARY KEY)",
    # Those beside English that some memory is written in.
    "CREATE TABLE languages (name TEXT PRIMARY KEY) WITHOUT ROWID",
    # `old` is null until the memory that is replaced has been indexed too.
    "CREATE TABLE replacements (new INTEGER NOT NULL, old INTEGER, old_agent TEXT, old_id TEXT)",
    "CREATE INDEX replacements_by_old ON replacements (old)",
    "CREATE INDEX replacements_by_new ON replacements (new)",
    # What forgotten memories replaced. Whatever replaced one of them replaces that too.
    "CREATE TABLE bridges (agent TEXT, id TEXT, old_ref TEXT, PRIMARY KEY (agent, id, old_ref))",
    # The refs that files in the repository hold, or once held. `doc` is null unless that is a memory here.
    """CREATE TABLE shared (
        ref TEXT PRIMARY KEY, version TEXT NOT NULL, is_held INTEGER NOT NULL, doc INTEGER
    ) WITHOUT ROWID""",
    "CREATE INDEX shared_by_doc ON shared (doc, is_held)",
    "CREATE INDEX shared_retired ON shared (doc) WHERE NOT is_held",
    # The commits that revert others, by their refs.
    "CREATE TABLE reverts (old TEXT NOT NULL, new TEXT NOT NULL, PRIMARY KEY (old, new)) WITHOUT ROWID",
    # The latest of each lane. `abandoned` lists the spans of time whose work was given up.
    "CREATE TABLE fates (run TEXT, lane TEXT, state TEXT, abandoned TEXT, PRIMARY KEY (run, lane))",
    # Kept apart from docs, so that they cannot sway the ranking of what agents wrote.
    """CREATE TABLE captures (
        agent TEXT NOT NULL, seq INTEGER NOT NULL, id TEXT NOT NULL, at INTEGER NOT NULL,
        run TEXT, lane TEXT, user TEXT, app TEXT, expires INTEGER,
        event TEXT NOT NULL, text TEXT NOT NULL, tags TEXT NOT NULL, facts TEXT NOT NULL
    )""",
    "CREATE INDEX captures_by_expiry ON captures (expires)",
    """CREATE TABLE entries (
        rowid INTEGER PRIMARY KEY, store TEXT NOT NULL, seq INTEGER NOT NULL, place INTEGER NOT NULL,
        id TEXT NOT NULL, at INTEGER NOT NULL, run TEXT, lane TEXT, user TEXT, app TEXT,
        visibility TEXT NOT NULL, agent TEXT NOT NULL, type TEXT NOT NULL, key TEXT NOT NULL,
        fields TEXT NOT NULL
    )""",
    "CREATE INDEX entries_by_key ON entries (type, key)",
    f"CREATE INDEX entries_placed ON entries (key) WHERE {WAS_PLACED}",
    f"CREATE INDEX entries_dated ON entries (key) WHERE {WAS_DATED}",
    "CREATE INDEX entries_by_event ON entries (store, seq)",
    # The refs in each entry of the type link.
    "CREATE TABLE linked (ref TEXT NOT NULL, entry INTEGER NOT NULL, PRIMARY KEY (ref, entry)) WITHOUT ROWID",
    # The words of lessons, by their entries.
    f"CREATE VIRTUAL TABLE cues USING fts5(body, {_FTS})",
    f"CREATE VIRTUAL TABLE words USING fts5(head, body, paths, {_FTS})",
    # The signatures of error-solutions, without their paths and numbers.
    f"CREATE VIRTUAL TABLE errors USING fts5(body, {_FTS})",
    # The errors that fixes were seen to mend, by the fingerprints of their key lines.
    "CREATE TABLE causes (key TEXT NOT NULL, doc INTEGER NOT NULL, PRIMARY KEY (key, doc)) WITHOUT ROWID",
    # Lets a whole batch become one segment. At the default of 1 MB, merging took a tenth of the drain.
    "INSERT INTO words (words, rank) VALUES ('hashsize', 16000000)",
)


class Unfinished(Damaged):
    """The index is being rebuilt, so a read has to wait and start again."""

    def __init__(self) -> None:
        super().__init__("the index is being rebuilt. Try again in a moment.")


def stamp(path: str) -> str:
    """Describe a store's files, such that any commit changes the description."""
    described = files.stamp(path)
    try:
        log = os.stat(f"{path}-wal")
    except FileNotFoundError:
        return described
    return f"{described} {log.st_size} {log.st_mtime_ns}" if described and log.st_size else described


def stamps(home: Home) -> dict[str, str]:
    return {agent: stamp(home.store(agent)) for agent in home.agents()}


def indexed_stamps(path: str) -> Steps[dict[str, str] | None]:
    """The stamps of the stores as they were indexed, or None unless the index has been built whole.

    Its version is set last, when every store is in.
    """
    [(version,)] = yield "PRAGMA user_version", ()
    refuse_newer(version, VERSION, path)
    if version != VERSION:
        return None
    return dict((yield "SELECT agent, stamp FROM cursors", ()))
