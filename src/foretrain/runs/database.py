"""The experiment database: the runs that ship with foretrain, and the user's own in SQLite."""

import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

import msgspec

from foretrain.core.errors import InputError
from foretrain.core.files import data_folder
from foretrain.core.result import Finding
from foretrain.runs.run import VERSION, Run, from_record, to_record

SHIPPED = Path(__file__).with_name("shipped.jsonl")

_WAIT_SECONDS = 60


def database_path() -> Path:
    return data_folder() / "experiments.sqlite"


@cache
def shipped_runs() -> tuple[Run, ...]:
    return tuple(map(_decoded, SHIPPED.read_bytes().splitlines()))


def own_runs() -> list[Run]:
    """Oldest first, under any recipe."""
    return _select("ORDER BY rowid")


def find_run(key: str) -> Run | None:
    """The user's run of that id. A database that cannot be read has none."""
    with suppress(InputError):
        return next(iter(_select("WHERE id = ?", key)), None)
    return None


def add_runs(runs: Iterable[Run]) -> list[Run]:
    """Store all of them or none, and return the new ones. A known run gains the fields that it lacked."""
    shipped, added = _shipped_ids(), []
    with _transaction(write=True) as database:
        database.execute("CREATE TABLE IF NOT EXISTS runs (id TEXT PRIMARY KEY, run TEXT NOT NULL)")
        database.execute(
            f"PRAGMA user_version = {VERSION}"
        )  # always, so a read-only file fails even with no run
        for run in runs:
            key = run.id
            if row := database.execute("SELECT run FROM runs WHERE id = ?", [key]).fetchone():
                database.execute(
                    "UPDATE runs SET run = ? WHERE id = ?", [encoded(_completed(_decoded(row[0]), run)), key]
                )
            elif key not in shipped:
                database.execute("INSERT INTO runs VALUES (?, ?)", [key, encoded(run)])
                added.append(run)
    return added


def try_to_add(run: Run) -> list[Finding]:
    """A database that cannot be written must not cost the user a trained net."""
    try:
        add_runs([run])
    except InputError as error:
        return [Finding("The run was not recorded.", error.message, warning=True)]
    return []


def delete_runs(ids: Iterable[str]) -> None:
    with _transaction(write=True) as database:
        database.executemany("DELETE FROM runs WHERE id = ?", [(key,) for key in ids])


def family_of(digest: str, name: str) -> str:
    """A dataset that the shipped runs know keeps its family. Any other is a family of its own."""
    return next((run.family for run in shipped_runs() if run.digest == digest), name)


def encoded(run: Run) -> str:
    return msgspec.json.encode(to_record(run, run.classes)).decode()


def _decoded(text: str | bytes) -> Run:
    return from_record(Run, msgspec.json.decode(text, type=dict), "A stored run", trusted=True)


def _completed(known: Run, run: Run) -> Run:
    return replace(
        known, **{name: value for name, value in vars(run).items() if getattr(known, name) is None}
    )


@cache
def _shipped_ids() -> frozenset[str]:
    return frozenset(run.id for run in shipped_runs())


def _select(clause: str, *values: str) -> list[Run]:
    """Reading creates nothing."""
    if not os.access(database_path(), os.F_OK):
        return []
    with _transaction(write=False) as database:
        rows = database.execute(f"SELECT run FROM runs {clause}", values) if _version(database) else []
        return [_decoded(text) for (text,) in rows]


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
