"""Hosts and stores on the PostgreSQL that the `url` fixture names."""

from contextlib import aclosing

import callsheet
from callsheet.store import Store
from callsheet.store.postgres import Postgres
from tests.support.postgres import connect


def config_for(stage, **settings):
    return stage.model.config() | {"store": {"urlEnv": "STORE_URL", **settings}}


def host_for(stage, **settings):
    return callsheet.Host(stage.home, config=config_for(stage, **settings))


def store_at(url, stage, lease_seconds=15):
    return aclosing(Store(stage.home, Postgres(url, lease_seconds)))


def rows(url, statement):
    with connect(url) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else []
