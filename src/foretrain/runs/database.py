"""The experiment database: the runs that ship with foretrain, and the user's own in SQLite."""

import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path

import msgspec

from foretrain.core.errors import InputError
from foretrain.core.files import data_folder
from foretrain.runs.runs import VERSION, Run

SHIPPED = Path(__file__).with_name("shipped.jsonl")

_WAIT_SECONDS = 60
_DECODER = msgspec.json.Decoder(Run)


def database_path() -> Path:
    return data_folder() / "experiments.sqlite"


@cache
def shipped_runs() -> tuple[Run, ...]:
    return tuple(_DECODER.decode_lines(SHIPPED.read_bytes()))


def own_runs() -> list[Run]:
    """Oldest first, under any recipe. Reading creates nothing."""
    if not os.access(database_path(), os.F_OK):
        return []
    with _transaction(write=False) as database:
        if not _version(database):
            return []
        return [
            _DECODER.decode(record) for (record,) in database.execute("SELECT run FROM runs ORDER BY rowid")
        ]


def add_runs(runs: Iterable[Run]) -> list[Run]:
    """Store all of them or none. Returns those that were new."""
    shipped = {run.id for run in shipped_runs()}
    rows = [(run, (key, msgspec.json.encode(run).decode())) for run in runs if (key := run.id) not in shipped]
    with _transaction(write=True) as database:
        if not _version(database):
            database.execute("CREATE TABLE runs (id TEXT PRIMARY KEY, run TEXT NOT NULL)")
            database.execute(f"PRAGMA user_version = {VERSION}")
        insert = "INSERT OR IGNORE INTO runs VALUES (?, ?)"
        return [run for run, row in rows if database.execute(insert, row).rowcount]


def delete_runs(ids: Iterable[str]) -> None:
    with _transaction(write=True) as database:
        database.executemany("DELETE FROM runs WHERE id = ?", [(key,) for key in ids])


def family_of(digest: str, name: str) -> str:
    """A dataset that the shipped runs know keeps its family. Any other is a family of its own."""
    return next((run.family for run in shipped_runs() if run.digest == digest), name)


@contextmanager
def _transaction(*, write: bool) -> Iterator[sqlite3.Connection]:
    # The default rollback journal, since a write-ahead log fails in read-only folders and on network drives.
    path = database_path()
    try:
        if write:
            path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(path, timeout=0.2, isolation_level=None)) as database, database:
            _begin(database, write)
            yield database
    except (OSError, sqlite3.Error, msgspec.DecodeError) as error:
        raise InputError(
            f"Cannot {'write' if write else 'read'} the experiment database {path}: {error}. "
            "If it is damaged, move it away; or else set FORETRAIN_HOME to a folder of your own."
        ) from error


def _begin(database: sqlite3.Connection, write: bool) -> None:
    """Take the lock in short waits, since Ctrl-C cannot interrupt SQLite's own."""
    for waits_left in reversed(range(_WAIT_SECONDS * 5)):
        try:
            database.execute("BEGIN EXCLUSIVE" if write else "BEGIN")
            _version(database)
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or not waits_left:
                raise
            database.rollback()


def _version(database: sqlite3.Connection) -> int:
    """0 until the first write."""
    (version,) = database.execute("PRAGMA user_version").fetchone()
    if version > VERSION:
        raise InputError(f"{database_path()} was written by a later foretrain. Upgrade foretrain to use it.")
    return version
