"""`pytest --postgres`: every home folder's store is a schema of one real server.

The server's URL is in the environment, so that the tests' child processes do the same.
"""

import os
import re
from functools import cache
from hashlib import sha256
from unittest.mock import patch

from callsheet.store import Store
from callsheet.store.store import STORE_FILE
from tests.support.postgres import connect, in_schema

VARIABLE = "CALLSHEET_TEST_POSTGRES"
# What the tests' own statements say in SQLite's words.
_SPELLINGS = {
    r"instr\(literal, x'(\w+)'\)": r"position('\\x\1' IN literal) > 0",
    r"instr\(literal, ('\w+')\)": r"position(\1 IN literal) > 0",
    r"search\('.*'\)": "search",
    r"AS BLOB\)": "AS BYTEA)",
}


def is_on():
    return VARIABLE in os.environ


def script(source):
    """For `python -c`, from the root of the repository."""
    return f"from {__name__} import install; install()\n{source}" if is_on() else source


@cache
def _connection():
    return connect(os.environ[VARIABLE])


def _schema(home):
    name = f"home_{sha256(os.fsencode(home)).hexdigest()[:32]}"
    _connection().execute(f"CREATE SCHEMA IF NOT EXISTS {name}")
    return name


def install():
    from callsheet.store.postgres import Postgres

    def open_store(store, home, database=None, original=Store.__init__):
        # A preview takes a home without this file to have no store.
        home.mkdir(parents=True, exist_ok=True)
        (home / STORE_FILE).touch()
        url = in_schema(os.environ[VARIABLE], _schema(home))
        original(store, home, database or Postgres(url, 15))

    patch.object(Store, "__init__", open_store).start()


def sql(home, statement):
    for theirs, ours in _SPELLINGS.items():
        statement = re.sub(theirs, ours, statement)
    cursor = _connection().execute(f"SET search_path = {_schema(home)}; {statement}")
    cursor.nextset()
    return cursor.fetchall() if cursor.description else []


def clone(source, target):
    """As copying a home folder does for SQLite."""
    from callsheet.store.postgres.tables import CREATE

    tables, theirs = re.findall(r"CREATE TABLE (\w+)", CREATE), _schema(source)
    copies = (f"INSERT INTO {name} SELECT * FROM {theirs}.{name}" for name in tables)
    numbers = (f"ALTER TABLE {name} ALTER id RESTART 1000" for name in ("runs", "chats", "inbox"))
    sql(target, ";".join([CREATE, *copies, *numbers]))


def outlive(home):
    """After a kill: wait for what the process had sent, and skip the rest of its lease."""
    if is_on() and sql(home, "SELECT to_regclass('owners')") != [(None,)]:
        sql(home, "LOCK TABLE runs, receipts; DELETE FROM owners")
