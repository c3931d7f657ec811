"""Reach the server: its address, its connections, and the wait while it is away.

All of this blocks, so it runs on threads.
"""

import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.types.string import StrDumperUnknown, TextLoader

from callsheet.core.errors import StoreError, UsageError
from callsheet.core.limits import STORE_PATIENCE_SECONDS
from callsheet.store.database import T, failure
from callsheet.store.postgres.tables import CREATE
from callsheet.store.schema import refuse_newer

Connection: TypeAlias = psycopg.Connection[Any]

# With an @ anywhere else, part of a password would be taken for a host, and shown in errors.
_URL = re.compile(r"postgres(ql)?://([^@/]*@)?[^@]*")
_DEFAULTS = {
    "application_name": "callsheet",
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "tcp_user_timeout": 15_000,
}
# Connection, deadlock, too many connections, lock timeout, shutdown, idle for too long, standby.
_PASSING = ("08", "40", "53300", "55P03", "57P", "25P03", "25006")
_PAUSE_SECONDS = 0.02
_LONGEST_PAUSE_SECONDS = 0.5


class Server:
    def __init__(self, url: str, lease_seconds: float) -> None:
        self._address = _DEFAULTS | _parsed(url) | {"client_encoding": "utf8"}
        host, port, name = (self._address.get(key) for key in ("host", "port", "dbname"))
        self.place = f"postgresql://{host or ''}{f':{port}' if port else ''}/{name or ''}"
        self.lease_seconds = lease_seconds
        self.closing = threading.Event()
        self.channel = ""
        """Names this store among those of its database. It is known once a connection is made."""
        self._own = threading.local()
        self._connections: set[Connection] = set()

    def patiently(
        self, action: str, work: Callable[[Connection], T], since: float | None = None
    ) -> T:
        """On this thread's connection, and again after each fault that may pass.

        A server that has never answered is not waited for: its address is more likely wrong.
        """
        give_up, pause = (since or time.monotonic()) + STORE_PATIENCE_SECONDS, _PAUSE_SECONDS
        while True:
            try:
                with self.connection() as connection:
                    return work(connection)
            except psycopg.Error as error:
                may_wait = self.channel and is_passing(error) and time.monotonic() < give_up
                if not may_wait or self.closing.wait(pause):
                    raise self.failure(action if self.channel else "open", error) from None
                pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)

    @contextmanager
    def connection(self) -> Iterator[Connection]:
        """This thread's own."""
        connection: Connection | None = getattr(self._own, "connection", None)
        if connection is None or connection.closed:
            connection = self._own.connection = self._connect()
            self._connections.add(connection)
        try:
            yield connection
        except psycopg.Error:
            connection.close()
            self._connections.discard(connection)
            raise

    def failure(self, action: str, error: psycopg.Error) -> StoreError:
        # The rest of a server's message quotes the statement, and so a user's text.
        cause = error.diag.message_primary or str(error).partition("\n")[0]
        is_violation = isinstance(error, psycopg.IntegrityError)
        return failure(self.place, action, " ".join(cause.split()).rstrip("."), is_violation)

    def close(self) -> None:
        """Once every thread has stopped."""
        for connection in self._connections:
            connection.close()

    def _connect(self) -> Connection:
        address: dict[str, Any] = self._address
        connection = psycopg.connect(autocommit=True, **address)
        try:
            # A frozen process, whether between statements or not reading, loses its locks.
            frozen = round(1000 * self.lease_seconds / 3)
            connection.execute(
                f"SET idle_in_transaction_session_timeout = {frozen};"
                f"SET tcp_user_timeout = {frozen};"
                f"SET lock_timeout = {round(1000 * self.lease_seconds)};"
                "SET default_transaction_isolation = 'read committed';"
                "SELECT set_config('synchronous_commit', 'on', false) "
                "WHERE current_setting('synchronous_commit') = 'off'"
            )
            self.channel = self.channel or self._prepare(connection)
        except BaseException:
            connection.close()
            raise
        connection.adapters.register_dumper(str, _EscapingDumper)
        connection.adapters.register_loader("text", _UnescapingLoader)
        return connection

    def _prepare(self, connection: Connection) -> str:
        if (encoding := connection.info.parameter_status("server_encoding")) != "UTF8":
            raise failure(self.place, "open", f"its encoding is {encoding}, and must be UTF8")
        find = "SELECT to_regclass('callsheet_format')::oid"
        if connection.execute(find).fetchall() == [(None,)]:
            # Held outside the transaction, whose view of the catalogue must begin after the wait.
            turn = "(hashtextextended('callsheet ' || current_schema(), 0))"
            connection.execute(f"SELECT pg_advisory_lock{turn}")
            with connection.transaction():
                if connection.execute(find).fetchall() == [(None,)]:
                    connection.execute(CREATE)
            connection.execute(f"SELECT pg_advisory_unlock{turn}")
        sql = "SELECT max(version), 'callsheet_format'::regclass::oid FROM callsheet_format"
        ((version, identity),) = connection.execute(sql)
        refuse_newer(self.place, version)
        return f"callsheet_{identity}"


def is_passing(error: BaseException) -> bool:
    if not isinstance(error, psycopg.Error):
        return False
    if error.sqlstate:
        return error.sqlstate.startswith(_PASSING)
    return isinstance(error, psycopg.OperationalError)


def escaped(text: str) -> str:
    """PostgreSQL's text holds no NUL. This spelling of it keeps the order of texts."""
    return text.replace("\x01", "\x01\x02").replace("\x00", "\x01\x01")


class _EscapingDumper(StrDumperUnknown):
    def dump(self, obj: str) -> Any:
        return super().dump(escaped(obj))


class _UnescapingLoader(TextLoader):
    def load(self, data: Any) -> str:
        return str(data, "utf-8").replace("\x01\x01", "\x00").replace("\x01\x02", "\x01")


def rows_of(connection: Connection, sql: str, parameters: Sequence[object]) -> list[Any]:
    return connection.execute(sql.replace("?", "%s"), parameters).fetchall()


def literal_statements(
    quote: Callable[[object], bytes], sql: str, rows: Iterable[Sequence[object]]
) -> Iterator[bytes]:
    """With the values written in, since only such statements can share one message."""
    template = sql.replace("?", "%b").encode()
    return (template % tuple(b"NULL" if v is None else quote(v) for v in row) for row in rows)


def _parsed(url: str) -> dict[str, Any]:
    try:
        if _URL.fullmatch(url):
            return conninfo_to_dict(url)
    except (psycopg.Error, UnicodeError):
        pass  # Its message would quote the password.
    raise UsageError(
        "store.invalid_url",
        "The store's URL is not of the form postgresql://USER:PASSWORD@HOST:PORT/DATABASE. "
        "In a name or password, write @ as %40, / as %2F and % as %25.",
        fixer="host",
    ) from None
