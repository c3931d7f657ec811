"""SQLite with synced, shared commits.

Jobs run on the event loop's thread, where they take microseconds; only the sync to disk goes to
another thread. Reads use a second connection, and so see only what is durable. SQLite has one
writer at a time, so the names that jobs take turns on are not needed.
"""

import asyncio
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from callsheet.core.errors import StoreError
from callsheet.core.limits import STORE_PATIENCE_SECONDS
from callsheet.core.words import Phrase
from callsheet.store.database import Changed, Database, Job, Query, T, Transaction, failure
from callsheet.store.lock_files import LockFiles
from callsheet.store.schema import FORMAT_VERSION, TABLES, refuse_newer
from callsheet.store.watchers import Watchers

_POLL_SECONDS = 0.1
"""Only looking shows what another process has done."""
_SEARCH = """
CREATE VIRTUAL TABLE search USING fts5 (
    terms, content = '', tokenize = ascii, prefix = 3, columnsize = 0
);
"""


class Sqlite(Database):
    presence: LockFiles
    unindex = "INSERT INTO search (search, rowid, terms) VALUES ('delete', ?, ?)"

    def __init__(self, path: Path) -> None:
        super().__init__(str(path))
        self._path = path
        self._watchers = Watchers(_POLL_SECONDS)
        self.presence = LockFiles(path.with_name("owners"))
        with self._errors("open"):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not path.exists():
                path.touch(mode=0o600)
            if path.with_name(f"{path.name}-wal").exists():
                # Closing a connection that may write would fold a newer store's log into it.
                uri = f"{path.absolute().as_uri()}?mode=ro"
                with closing(
                    sqlite3.connect(uri, STORE_PATIENCE_SECONDS, uri=True)
                ) as self._reader:
                    self._refuse_newer()
            self._reader = self._connect()
            try:
                self._prepare()
                self._writer = self._connect()
            except BaseException:
                self._reader.close()
                raise
            self._writer.execute("PRAGMA synchronous = FULL")
            # A log that is written over syncs faster than one that grows, so it is kept short.
            self._writer.execute("PRAGMA wal_autocheckpoint = 250")
            # Waiting for another process must not block the event loop: `_begin` polls instead.
            self._writer.execute("PRAGMA busy_timeout = 0")
        self._syncer = ThreadPoolExecutor(1, "callsheet-store")

    async def look(self, work: Callable[[Query], T]) -> T:
        with self._errors("read"):
            return work(lambda sql, values: self._reader.execute(sql, values).fetchall())

    def watch(self, topic: str) -> AbstractContextManager[Changed]:
        return self._watchers.watch(topic)

    def matching(self, phrases: Sequence[Phrase]) -> tuple[str, list[str]]:
        # A term holds no quote, so nothing in the query can be read as an operator.
        wanted = (f'"{" ".join(p.terms)}"{"*" if p.is_stem else ""}' for p in phrases)
        return "search MATCH ?", [" ".join(wanted)]

    async def aclose(self) -> None:
        await super().aclose()
        self._syncer.shutdown()
        self._reader.close()
        self._writer.close()
        self.presence.close()

    def _connect(self) -> sqlite3.Connection:
        return sqlite3.connect(
            self._path, STORE_PATIENCE_SECONDS, isolation_level=None, check_same_thread=False
        )

    def _prepare(self) -> None:
        if self._version() == 0:
            from filelock import FileLock

            # SQLite does not wait its turn to change the journal mode.
            with FileLock(self._path.with_suffix(".lock"), mode=0o600):
                if self._version() == 0:
                    self._reader.executescript(
                        f"PRAGMA journal_mode = WAL; BEGIN IMMEDIATE; {TABLES}{_SEARCH}"
                        f"PRAGMA user_version = {FORMAT_VERSION}; COMMIT;"
                    )
        self._refuse_newer()

    def _refuse_newer(self) -> None:
        refuse_newer(self._place, self._version())

    def _version(self) -> int:
        return int(self._reader.execute("PRAGMA user_version").fetchone()[0])

    async def _commit_some(self) -> Iterable[tuple[Job, Any]]:
        jobs: list[Job] = []
        try:
            with self._errors("write"):
                await self._begin()
                jobs, self._queue = self._queue, []
                outcomes = [self._attempt(job.work) for job in jobs]
                await asyncio.get_running_loop().run_in_executor(self._syncer, self._writer.commit)
        except StoreError as error:
            with suppress(sqlite3.Error):
                self._writer.rollback()
            if not jobs:
                jobs, self._queue = self._queue, []
            outcomes = [error] * len(jobs)
        for topic in (topic for job in jobs for topic in job.tells):
            self._watchers.wake(topic)
        return zip(jobs, outcomes, strict=True)

    async def _begin(self) -> None:
        give_up = time.monotonic() + STORE_PATIENCE_SECONDS
        while True:
            try:
                self._writer.execute("BEGIN IMMEDIATE")
            except sqlite3.OperationalError as error:
                is_busy = error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY
                if not is_busy or time.monotonic() > give_up:
                    raise
                await asyncio.sleep(0.002)
            else:
                return

    def _attempt(self, work: Callable[[Transaction], Any]) -> Any:
        self._writer.execute("SAVEPOINT job")
        try:
            return work(self._writer)
        except sqlite3.OperationalError:
            # A fault of the disk, after which SQLite may have dropped the whole transaction.
            raise
        except Exception as error:
            self._writer.execute("ROLLBACK TO job")
            if not isinstance(error, sqlite3.Error | OSError):
                return error
            return failure(self._place, "write", error, isinstance(error, sqlite3.IntegrityError))

    @contextmanager
    def _errors(self, action: str) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise failure(self._place, action, error) from error
