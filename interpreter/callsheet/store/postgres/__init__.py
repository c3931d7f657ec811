"""The store on PostgreSQL. Only this package imports psycopg."""

from callsheet.store.postgres.database import Postgres

__all__ = ["Postgres"]
