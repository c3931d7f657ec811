"""Journals, chats and memos, in one SQLite file or in PostgreSQL."""

from callsheet.store.store import Store

__all__ = ["Store"]
