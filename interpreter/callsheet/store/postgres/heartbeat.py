"""Proof of life among machines: a row that is renewed, and judged by the database's clock.

It has a thread and a connection of its own, so neither a busy event loop nor a wait for a lock
can make a process seem dead.
"""

import threading
from contextlib import suppress
from uuid import uuid4

import psycopg

from callsheet.core.errors import StoreError
from callsheet.store.postgres.server import Connection, Server

_RENEW = (
    "INSERT INTO owners VALUES (%s, clock_timestamp(), make_interval(secs => %s)) "
    "ON CONFLICT (id) DO UPDATE SET renewed = excluded.renewed"
)
_CLEAR_OLD = (
    "DELETE FROM owners WHERE renewed + term < now() - interval '1 day';"
    "DELETE FROM receipts WHERE at < now() - interval '30 days'"
)
_RENEWALS_PER_TERM = 4


class Heartbeat:
    def __init__(self, server: Server) -> None:
        self._server = server
        self.name = uuid4().hex
        # Nobody could renew while the server was down, so its start counts as a renewal.
        self.owner_column = (
            f"CASE WHEN owner = '{self.name}' THEN owner ELSE (SELECT owners.id FROM owners "
            "WHERE owners.id = owner "
            "AND greatest(renewed, pg_postmaster_start_time()) + term > clock_timestamp()) END "
            "AS living_owner"
        )
        self._thread: threading.Thread | None = None
        self._has_tried = threading.Event()
        self._failure: StoreError | None = None

    def prove(self) -> None:
        if self._thread is None:
            self._has_tried.clear()
            self._thread = threading.Thread(None, self._beat, "callsheet-lease", daemon=True)
            self._thread.start()
        self._has_tried.wait()
        if failure := self._failure:
            self._thread = self._failure = None
            raise failure

    def is_alive(self, owner: str) -> bool:
        """The column is null for one that is not."""
        return True

    def join(self) -> None:
        if self._thread:
            self._thread.join()

    def _beat(self) -> None:
        server = self._server
        try:
            server.patiently("write", self._renew)
            server.patiently("write", lambda connection: connection.execute(_CLEAR_OLD))
        except StoreError as error:
            self._failure = error
            return
        finally:
            self._has_tried.set()
        while not server.closing.wait(server.lease_seconds / _RENEWALS_PER_TERM):
            with suppress(StoreError):
                server.patiently("write", self._renew)
        with suppress(psycopg.Error), server.connection() as connection:
            connection.execute("DELETE FROM owners WHERE id = %s", [self.name])

    def _renew(self, connection: Connection) -> None:
        connection.execute(_RENEW, [self.name, self._server.lease_seconds])
