"""Copy a SQLite store into an empty PostgreSQL one: all of it, checked, or nothing."""

import re
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from hashlib import blake2b
from pathlib import Path
from typing import Any

import msgspec
import psycopg

from callsheet.core.errors import StoreError, UsageError
from callsheet.store import search
from callsheet.store.database import failure
from callsheet.store.lock_files import LockFiles
from callsheet.store.postgres.server import Connection, Server
from callsheet.store.schema import TABLES, refuse_newer

# A lease is its process's, and means nothing elsewhere.
_COPIED = [name for name in re.findall(r"CREATE TABLE (\w+)", TABLES) if name != "leases"]
_NUMBERED = re.findall(r"CREATE TABLE (\w+) \(\s*id INTEGER PRIMARY KEY", TABLES)


class _Sum:
    """Of rows, in any order."""

    def __init__(self) -> None:
        self.rows = self.digest = 0

    def add(self, row: Sequence[object]) -> None:
        self.rows += 1
        self.digest += int.from_bytes(blake2b(msgspec.msgpack.encode(row), digest_size=16).digest())


def copy_store(path: Path, server: Server) -> dict[str, int]:
    """Returns the count of rows in each table. The SQLite store is only read."""
    uri = f"{path.absolute().as_uri()}?mode=ro"
    try:
        with closing(sqlite3.connect(uri, uri=True, isolation_level=None)) as source:
            source.execute("BEGIN")
            refuse_newer(str(path), source.execute("PRAGMA user_version").fetchone()[0])
            _require_idle(source, LockFiles(path.with_name("owners")))
            with server.connection() as target, target.transaction():
                return _copy(source, target, server.place)
    except (sqlite3.Error, OSError) as error:
        raise failure(str(path), "read", error) from None
    except psycopg.Error as error:
        raise server.failure("write" if server.channel else "open", error) from None


def _require_idle(source: sqlite3.Connection, owners: LockFiles) -> None:
    for what, owner in source.execute(
        "SELECT run_id, owner FROM runs WHERE status = 'running' "
        "UNION ALL SELECT 'a chat', owner FROM leases "
        "UNION ALL SELECT 'a chat', owner FROM chats WHERE name IS NULL"
    ):
        if owner and owners.is_alive(owner):
            message = f"A process is at work on {what}. Stop it, then copy the store."
            raise UsageError("store.busy", message)


def _copy(source: sqlite3.Connection, target: Connection, place: str) -> dict[str, int]:
    target.execute("SET LOCAL idle_in_transaction_session_timeout = '10min'")
    target.execute("SET LOCAL tcp_user_timeout = 0")
    target.execute(f"LOCK TABLE {', '.join(_COPIED)}, search")
    for table in (*_COPIED, "search"):
        if target.execute(f"SELECT 1 FROM {table} LIMIT 1").fetchone():
            message = f"The store {place} is not empty: it has {table}. Nothing was copied."
            raise UsageError("store.not_empty", message)
    counts = {t: _transfer(target, t, source.execute(f"SELECT * FROM {t}")) for t in _COPIED}
    messages = source.execute("SELECT chat, position, line FROM messages")
    counts["search"] = _transfer(target, "search", (search.stored_entry(*m) for m in messages))
    for table in _NUMBERED:
        sequence = f"pg_get_serial_sequence('{table}', 'id')"
        target.execute(f"SELECT setval({sequence}, max(id)) FROM {table}")
    target.execute(f"ANALYZE {', '.join(counts)}")
    return counts


def _transfer(target: Connection, table: str, rows: Iterable[Sequence[Any]]) -> int:
    sent, found = _Sum(), _Sum()
    with target.cursor().copy(f"COPY {table} FROM STDIN") as copy:
        for row in rows:
            sent.add(row)
            copy.write_row(row)
    for row in _stored(target, table):
        found.add(row)
    if vars(sent) != vars(found):
        message = f"The copy of `{table}` differs from the original, so nothing was kept."
        raise StoreError("store.copy_differs", message)
    return sent.rows


def _stored(target: Connection, table: str) -> Iterator[Sequence[Any]]:
    with target.cursor(name="stored") as cursor:
        yield from cursor.execute(f"SELECT * FROM {table}")
