"""Make the store's connections fail at a chosen point."""

import sqlite3
from contextlib import contextmanager
from functools import partial
from unittest.mock import patch

from callsheet import CallsheetError
from tests.support import on_postgres

FULL = sqlite3.SQLITE_FULL, "database or disk is full"
IO = sqlite3.SQLITE_IOERR, "disk I/O error"
LOST = 0, "the connection is lost"


class Fault:
    """Strikes the nth time that a point of one of the kinds is passed, and then for `lasting` more.

    The kinds are `before` and `after` a commit, and `statement`: a transaction's first change.
    """

    def __init__(self, nth, kinds, cause=IO, lasting=0):
        self._left, self._kinds, self.cause, self._lasting = nth, kinds, cause, lasting
        self.has_struck = False
        self.last_change = ""
        """The latest statement to change anything, up to the fault."""

    def passing(self, kind):
        if self.has_struck:
            if self._lasting <= 0:
                return
            self._lasting -= 1
        else:
            self._left -= kind in self._kinds
            if self._left:
                return
        self.has_struck = True
        error = sqlite3.OperationalError(self.cause[1])
        error.sqlite_errorcode = self.cause[0]
        raise error

    def passing_outside(self, kind):
        """For a host's own store, which goes down with the process."""
        try:
            self.passing(kind)
        except sqlite3.Error as error:
            raise CallsheetError("host.gone", "The process has ended.") from error

    def mend(self):
        self._lasting = 0

    def installed(self):
        return self.in_postgres() if on_postgres.is_on() else self._in_sqlite()

    @contextmanager
    def in_postgres(self):
        import psycopg

        execute = psycopg.Connection.execute

        def passing(connection, kind):
            try:
                self.passing(kind)
            except sqlite3.Error:
                if self.cause == LOST:
                    connection.close()
                    raise psycopg.OperationalError(LOST[1]) from None
                raise psycopg.errors.IoError(self.cause[1]) from None

        def failing(connection, message, *values, **options):
            # Only a batch of jobs is sent as bytes.
            batch = message if isinstance(message, bytes) else b""
            if any(word in batch for word in (b";INSERT", b";UPDATE", b";DELETE")):
                passing(connection, "statement")
            if not batch.endswith(b"COMMIT;"):
                return execute(connection, message, *values, **options)
            passing(connection, "before")
            cursor = execute(connection, message, *values, **options)
            passing(connection, "after")
            return cursor

        with patch.object(psycopg.Connection, "execute", failing):
            yield

    @contextmanager
    def _in_sqlite(self):
        fault = self

        class Connection(sqlite3.Connection):
            is_changed = False

            def execute(self, statement, *values):
                self._note(statement)
                return super().execute(statement, *values)

            def executemany(self, statement, rows):
                self._note(statement)
                return super().executemany(statement, rows)

            def executescript(self, script):
                self._committing(super().executescript, script)

            def commit(self):
                self._committing(super().commit)

            def _note(self, statement):
                if not fault.has_struck and statement.startswith(("INSERT", "UPDATE", "DELETE")):
                    fault.last_change = statement
                if statement.startswith("BEGIN"):
                    self.is_changed = False
                elif not self.is_changed and statement.startswith(("INSERT", "UPDATE", "DELETE")):
                    self.is_changed = True
                    fault.passing("statement")

            def _committing(self, commit, *arguments):
                fault.passing("before")
                commit(*arguments)
                fault.passing("after")

        with patch("sqlite3.connect", partial(sqlite3.connect, factory=Connection)):
            yield
