"""A run's rows, in one SQLite file: its lanes, features, attempts, merges, events and commands.

What is looked up has a column. The rest of a record is JSON in `details`, so a new field needs no migration.
"""

from __future__ import annotations

import json
import os
import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import NamedTuple, Self

from lanemem import files, sqlite
from lanemem.errors import Damaged, LanememError, refuse_newer
from lanemem.runs import json_runs, model
from lanemem.runs.events import Event
from lanemem.runs.model import AttemptRecord, Fields, LaneRecord, MergeRecord, RunRecord
from lanemem.runs.plans.checklist import Checklist
from lanemem.runs.store import Run

_VERSION = 1
_SCHEMA = f"""
CREATE TABLE run (id INTEGER PRIMARY KEY, number INTEGER, user TEXT, app TEXT, status TEXT, details TEXT);
CREATE TABLE plans (lane TEXT PRIMARY KEY, position INTEGER, details TEXT);
CREATE TABLE lanes (lane TEXT PRIMARY KEY, status TEXT, details TEXT);
CREATE TABLE checklists (lane TEXT PRIMARY KEY, content BLOB);
CREATE TABLE features (lane TEXT, id TEXT, details TEXT, PRIMARY KEY (lane, id));
CREATE TABLE attempts (lane TEXT, number INTEGER, outcome TEXT, details TEXT, PRIMARY KEY (lane, number));
CREATE TABLE merges (number INTEGER PRIMARY KEY, lane TEXT, details TEXT);
CREATE TABLE events (number INTEGER PRIMARY KEY, type TEXT, lane TEXT, details TEXT);
CREATE TABLE commands (number INTEGER PRIMARY KEY AUTOINCREMENT, details TEXT, reply TEXT);
-- Has a row while the holder of the run's lock keeps the records in memory, and so takes in the commands.
CREATE TABLE holder (process INTEGER);
PRAGMA user_version = {_VERSION};
"""
_WITH_FREE_TEXT = ("run", "lanes", "features", "attempts", "commands")


class Heading(NamedTuple):
    """Enough of a run to find it."""

    number: int = 0
    user: str | None = None
    app: str | None = None
    status: str | None = None


class RunDatabase:
    """Threads may share it. Of a run that is still JSON files, it is a copy in memory, for reading."""

    def __init__(self, run: Run, connection: sqlite3.Connection) -> None:
        self._run = run
        self._connection = connection
        self._turn = threading.RLock()
        # By table and key, so that a save writes only the rows that have changed.
        self._saved: dict[tuple[object, ...], Sequence[object]] = {}

    @classmethod
    def open(cls, run: Run) -> RunDatabase:
        if not run.database.exists():
            try:
                return cls._of_json_files(run)
            except Damaged:
                if not run.database.exists():  # Unless the files have become rows meanwhile.
                    raise
        with _errors_of(run), ExitStack() as on_failure:
            connection = on_failure.enter_context(closing(sqlite.open_existing(str(run.database))))
            refuse_newer(sqlite.version(connection), _VERSION, str(run.database))
            on_failure.pop_all()
        return cls(run, connection)

    @classmethod
    def create(cls, run: Run, record: RunRecord, lanes: dict[str, LaneRecord]) -> None:
        """For the holder of the run's lock, who holds the run from the start."""
        with cls._in_memory(run, record, lanes) as new:
            new.set_held(True)
            new._publish()

    @classmethod
    def upgrade(cls, run: Run) -> None:
        """For the holder of the run's lock: make rows of a run that release 0.1.0 has left."""
        if not run.database.exists():
            with cls._of_json_files(run) as copy:
                copy._publish()
        json_runs.remove(run)

    @classmethod
    def _in_memory(cls, run: Run, record: RunRecord, lanes: dict[str, LaneRecord]) -> RunDatabase:
        connection = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        connection.executescript(_SCHEMA)
        database = cls(run, connection)
        database._put_run(record)
        for name, lane in lanes.items():
            database._put_lane(name, lane)
        return database

    @classmethod
    def _of_json_files(cls, run: Run) -> RunDatabase:
        record, lanes = json_runs.read(run)
        commands = json_runs.commands_of(run)
        try:
            database = cls._in_memory(run, record, lanes)
            for event in json_runs.events_of(record, lanes):
                database._put_event(event)
        except (UnicodeError, OverflowError):  # A text or a number that no column takes.
            raise json_runs.damaged(run.folder, "has a damaged JSON file") from None
        for command in commands:
            database.add_command(command)
        return database

    def _publish(self) -> None:
        """The file appears whole, or not at all."""
        draft = f"{self._run.database}.tmp"
        sqlite.discard(draft)
        with _errors_of(self._run), closing(sqlite.open_writer(draft)) as connection:
            self._connection.backup(connection)
            connection.execute("PRAGMA journal_mode = WAL")
        os.replace(draft, self._run.database)
        files.sync_folder(self._run.folder)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with self._turn:
            self._connection.close()

    @contextmanager
    def transaction(self, durable: bool = True) -> Iterator[None]:
        """One within another is part of it. Never await in one."""
        with self._turn:
            if self._connection.in_transaction:
                yield
                return
            with self._run.write_lock(), _errors_of(self._run):
                self._connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
                try:
                    with sqlite.transaction(self._connection):
                        yield
                except BaseException:
                    self._saved.clear()
                    raise

    def load(self) -> tuple[RunRecord, dict[str, LaneRecord]]:
        with self._snapshot():
            self._saved.clear()  # Another process may have changed the rows.
            record = self.record()
            return record, {plan.name: self.lane(plan.name) for plan in record.lanes}

    def record(self) -> RunRecord:
        with self._snapshot():
            [fields] = self._details("run")
            return RunRecord.from_fields({**fields, "lanes": self._details("plans ORDER BY position")})

    def lane(self, name: str) -> LaneRecord:
        with self._snapshot():
            [fields] = self._details("lanes WHERE lane = ?", name)
            [(content,)] = self._rows("SELECT content FROM checklists WHERE lane = ?", name)
            rows = self._rows("SELECT id, details FROM features WHERE lane = ? ORDER BY rowid", name)
            features = {json.loads(key): json.loads(details) for key, details in rows}
            attempts = self._details("attempts WHERE lane = ? ORDER BY number", name)
            checklist = Checklist(content, str(self._run.checklist(name)))
            return LaneRecord.from_fields({**fields, "features": features, "attempts": attempts}, checklist)

    def save(self, record: RunRecord, lanes: dict[str, LaneRecord] | None = None) -> None:
        with self.transaction():
            self._put_run(record)
            for name, lane in (lanes or {}).items():
                self._put_lane(name, lane)

    def save_lane(self, name: str, lane: LaneRecord) -> None:
        with self.transaction():
            self._put_lane(name, lane)

    def save_progress(self, lane: str, attempt: AttemptRecord) -> None:
        """What an attempt has spent so far."""
        with self.transaction(durable=False):
            self._put_attempt(lane, attempt)

    def add_merge(self, merge: MergeRecord) -> None:
        with self.transaction():
            self._rows("INSERT INTO merges (lane, details) VALUES (?, ?)", merge.lane, _json(merge))

    def merges(self) -> list[MergeRecord]:
        with self._snapshot():
            return [model.built(MergeRecord, fields) for fields in self._details("merges ORDER BY number")]

    def add_event(self, event: Event) -> None:
        with self.transaction(durable=False):
            self._put_event(event)

    def events(self, after: int = 0) -> list[Event]:
        """In order, without the first `after` of them."""
        with self._snapshot():
            rows = self._rows("SELECT details FROM events WHERE number > ? ORDER BY number", after)
            return [json.loads(details) for (details,) in rows]

    def add_command(self, command: Fields) -> int:
        """Within a transaction. Return its number."""
        [(number,)] = self._rows("INSERT INTO commands (details) VALUES (?) RETURNING number", _json(command))
        return int(number)

    def waiting_commands(self) -> dict[int, Fields]:
        rows = self._rows("SELECT number, details FROM commands WHERE reply IS NULL ORDER BY number")
        return {number: json.loads(details) for number, details in rows}

    def reply_to(self, number: int, reply: object) -> None:
        with self.transaction():
            self._rows("UPDATE commands SET details = '{}', reply = ? WHERE number = ?", _json(reply), number)

    def take_reply(self, number: int) -> Fields | None:
        """It is read once, since a refusal may quote a check's output."""
        found = self._rows("SELECT reply FROM commands WHERE number = ? AND reply IS NOT NULL", number)
        if not found:
            return None
        self.remove_command(number)
        return dict(json.loads(found[0][0]))

    def remove_command(self, number: int) -> None:
        with self.transaction():
            self._rows("DELETE FROM commands WHERE number = ?", number)

    @property
    def is_held(self) -> bool:
        """A holder that was killed has left its row, but not its lock."""
        return bool(self._rows("SELECT 1 FROM holder")) and self._run.is_live

    def set_held(self, is_held: bool) -> None:
        with self.transaction():
            self._rows("DELETE FROM holder")
            if is_held:
                self._rows("INSERT INTO holder VALUES (?)", os.getpid())

    def rewrite(self, change: Callable[[dict[str, object]], dict[str, object]]) -> None:
        """For `forget`: change every record that may hold free text, and leave no trace of the old."""
        with self.transaction():
            self._rows("DELETE FROM commands WHERE reply IS NOT NULL")
            for table in _WITH_FREE_TEXT:
                for row, details in self._rows(f"SELECT rowid, details FROM {table}"):
                    changed = _json(change(json.loads(details)))
                    if changed != details:
                        self._rows(f"UPDATE {table} SET details = ? WHERE rowid = ?", changed, row)
        with self._run.write_lock():
            self._rows("VACUUM")
            self._rows("PRAGMA wal_checkpoint(TRUNCATE)")

    def texts(self) -> Iterator[str]:
        for table in (*_WITH_FREE_TEXT, "plans"):
            for (details,) in self._rows(f"SELECT details FROM {table}"):
                yield details
        for (content,) in self._rows("SELECT content FROM checklists"):
            yield content.decode(errors="replace")

    def copy_to(self, path: str) -> None:
        """At one moment, and without the free space that may hold forgotten text."""
        self._rows("VACUUM INTO ?", path)
        with _errors_of(self._run), closing(sqlite.open_writer(path)) as copy:
            copy.execute("DELETE FROM holder")
            copy.execute("PRAGMA journal_mode = WAL")

    def _put_run(self, record: RunRecord) -> None:
        fields = dict(vars(record))
        del fields["lanes"]
        if record.status == model.CRASHED:
            fields |= {"status": model.RUNNING, "reason": None}
        self._put("run", [1], record.number, record.user, record.app, fields["status"], _json(fields))
        for position, plan in enumerate(record.lanes):
            self._put("plans", [plan.name], position, _json(plan))

    def _put_lane(self, name: str, lane: LaneRecord) -> None:
        fields = dict(vars(lane))
        del fields["checklist"], fields["features"], fields["attempts"]
        self._put("lanes", [name], lane.status, _json(fields))
        self._put("checklists", [name], lane.checklist.data)
        # In JSON, an id may be any text that a checklist can hold.
        keys = [_json(feature_id) for feature_id in lane.features]
        for (key,) in self._rows("SELECT id FROM features WHERE lane = ?", name):
            if json.loads(key) not in lane.features:
                self._rows("DELETE FROM features WHERE lane = ? AND id = ?", name, key)
                self._saved.pop(("features", name, key), None)
        for key, feature in zip(keys, lane.features.values(), strict=True):
            self._put("features", [name, key], _json(feature))
        for attempt in lane.attempts:
            self._put_attempt(name, attempt)

    def _put_attempt(self, lane: str, attempt: AttemptRecord) -> None:
        self._put("attempts", [lane, attempt.number], attempt.outcome, _json(attempt))

    def _put_event(self, event: Event) -> None:
        statement = "INSERT INTO events (type, lane, details) VALUES (?, ?, ?)"
        self._rows(statement, event["type"], event.get("lane"), _json(event))

    def _put(self, table: str, key: list[object], *values: object) -> None:
        if self._saved.get((table, *key)) != values:
            marks = ", ".join("?" * (len(key) + len(values)))
            self._rows(f"INSERT OR REPLACE INTO {table} VALUES ({marks})", *key, *values)
            self._saved[table, *key] = values

    def _details(self, source: str, *parameters: object) -> list[Fields]:
        rows = self._rows(f"SELECT details FROM {source}", *parameters)
        return [json.loads(details) for (details,) in rows]

    def _rows(self, statement: str, *parameters: object) -> list[sqlite.Row]:
        with self._turn, _errors_of(self._run):
            return self._connection.execute(statement, parameters).fetchall()

    @contextmanager
    def _snapshot(self) -> Iterator[None]:
        with self._turn, ExitStack() as ending:
            if not self._connection.in_transaction:
                self._rows("BEGIN")
                ending.callback(self._connection.rollback)
            try:
                yield
            except (KeyError, TypeError, ValueError, AttributeError) as error:
                raise _damaged(self._run) from error


def heading_of(run: Run) -> Heading | None:
    """None if the folder holds no run. A damaged one has an empty heading, so that reading it says so."""
    if run.database.exists():
        path = str(run.database)
        with (
            suppress(LanememError, TypeError),
            _errors_of(run),
            closing(sqlite.open_existing(path)) as connection,
        ):
            return Heading(*connection.execute("SELECT number, user, app, status FROM run").fetchone())
        return Heading()
    if json_runs.record_file(run).exists():
        fields = json_runs.heading_fields(run)
        return Heading(0, fields.get("user"), fields.get("app"), fields.get("status"))
    return None


@contextmanager
def _errors_of(run: Run) -> Iterator[None]:
    try:
        with sqlite.errors_of(str(run.database)):
            yield
    except Damaged:
        raise _damaged(run) from None


def _damaged(run: Run) -> Damaged:
    return Damaged(f"{run.database} is damaged, so this run cannot be read. Its branches are still in git.")


def _json(value: object) -> str:
    return json.dumps(value, default=vars)
