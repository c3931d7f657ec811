"""Commit a batch of jobs exactly once, in as few messages as it allows.

Statements are held back until a job needs rows, so a batch that only appends is one message. Each
transaction also writes its number into this writer's receipt. If the connection is lost with the
commit under way, that row says whether it happened.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from hashlib import blake2b
from typing import Any
from uuid import uuid4

import psycopg
from psycopg.adapt import Transformer

from callsheet.core.errors import StoreError
from callsheet.store.database import Job
from callsheet.store.postgres.server import (
    Connection,
    Server,
    is_passing,
    literal_statements,
    rows_of,
)

_RECEIPT = "INSERT INTO receipts VALUES (?, ?, now()) ON CONFLICT (writer) DO UPDATE SET at = now()"
# A batch that has been declared lost gets a null, which the table refuses.
_SIGN = (
    f"{_RECEIPT}, batch = CASE WHEN abs(receipts.batch) < excluded.batch THEN excluded.batch END"
)
# Waits for a batch that has signed. One that has not, and may still be on its way, is declared
# lost, by its number's negative.
_SETTLE = (
    f"{_RECEIPT}, batch = CASE WHEN receipts.batch = -excluded.batch THEN receipts.batch "
    "ELSE excluded.batch END RETURNING batch"
)
_MESSAGE_BYTES = 4_000_000


class _Rows(list[Any]):
    def fetchone(self) -> Any:
        return self[0] if self else None

    def fetchall(self) -> list[Any]:
        return self


class _Transaction:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._quote = Transformer(connection).as_literal
        self._unsent = bytearray(b"BEGIN;")
        self.changes = 0

    def execute(self, sql: str, parameters: Sequence[Any] = (), /) -> _Rows:
        self.hold(sql, [parameters])
        is_query = sql.startswith("SELECT")
        self.changes += not is_query
        if not (is_query or " RETURNING " in sql):
            return _Rows()
        cursor = self.send()
        while cursor.nextset():
            pass
        return _Rows(cursor.fetchall())

    def executemany(self, sql: str, rows: Iterable[Sequence[Any]], /) -> None:
        self.changes += 1
        self.hold(sql, rows)

    def hold(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        for statement in literal_statements(self._quote, sql, rows):
            if len(self._unsent) > _MESSAGE_BYTES:
                self.send()
            self._unsent += statement + b";"

    def send(self) -> psycopg.Cursor[Any]:
        message, self._unsent = bytes(self._unsent), bytearray()
        return self._connection.execute(message, prepare=False)


class Writer:
    """For one thread."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._name = uuid4().hex
        self._batches = 0
        self.has_given_up = False
        """Whether the last commit found no server."""
        self._in_doubt: list[Any] | None = None

    def commit(self, jobs: Sequence[Job]) -> list[Any]:
        """Each job's result or exception."""
        self._in_doubt, self.has_given_up = None, False
        try:
            outcomes = self._server.patiently("write", lambda c: self._attempt(c, jobs))
        except StoreError as error:
            self.has_given_up = True
            return [error] * len(jobs)
        if outcomes is None:
            # One of them spoilt the transaction. By itself, it can harm no other.
            return [outcome for job in jobs for outcome in self.commit([job])]
        return outcomes

    def close(self) -> None:
        if self._batches and not self.has_given_up:
            with suppress(psycopg.Error), self._server.connection() as connection:
                connection.execute("DELETE FROM receipts WHERE writer = %s", [self._name])

    def _attempt(self, connection: Connection, jobs: Sequence[Job]) -> list[Any] | None:
        if outcomes := self._settle(connection):
            return outcomes
        try:
            return self._transact(_Transaction(connection), jobs)
        except Exception as error:
            if is_passing(error):
                raise
            connection.rollback()
            if outcomes := self._settle(connection):
                return outcomes
            if len(jobs) > 1:
                return None
            if isinstance(error, psycopg.Error):
                return [self._server.failure("write", error)]
            return [error]

    def _settle(self, connection: Connection) -> list[Any] | None:
        """The outcomes of the batch that is in doubt, if it was committed."""
        settling = [self._name, -self._batches]
        if self._in_doubt and rows_of(connection, _SETTLE, settling) != [(self._batches,)]:
            self._in_doubt = None
        return self._in_doubt

    def _transact(self, transaction: _Transaction, jobs: Sequence[Job]) -> list[Any]:
        transaction.hold(self._locks(jobs), [()])
        outcomes: list[Any] = []
        topics: set[str] = set()
        for job in jobs:
            before = transaction.changes
            try:
                outcomes.append(job.work(transaction))
            except Exception as error:
                if isinstance(error, psycopg.Error) or transaction.changes > before:
                    raise
                outcomes.append(error)
            if transaction.changes > before:
                topics.update(job.tells)
        if transaction.changes:
            self._batches += 1
            transaction.hold(_SIGN, [(self._name, self._batches)])
            told = [(self._server.channel, topic) for topic in topics]
            transaction.hold("SELECT pg_notify(?, ?)", told)
            self._in_doubt = outcomes
        transaction.hold("COMMIT", [()])
        transaction.send()
        return outcomes

    def _locks(self, jobs: Sequence[Job]) -> str:
        """All at the start and in one order, so that no two batches wait for each other."""
        kinds = {name: "_shared" for job in jobs for name in job.shared}
        kinds |= {name: "" for job in jobs for name in job.alone}
        calls = (f"pg_advisory_xact_lock{kinds[name]}({self._key(name)})" for name in sorted(kinds))
        return ";".join(f"SELECT {call}" for call in calls)

    def _key(self, name: str) -> int:
        whole = f"{self._server.channel} {name}".encode(errors="surrogatepass")
        return int.from_bytes(blake2b(whole, digest_size=8).digest()) >> 1
