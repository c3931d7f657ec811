"""PostgreSQL as a `Database`. The event loop never waits for it: threads do, each connected."""

import asyncio
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

from callsheet.core.words import Phrase
from callsheet.store.database import Changed, Database, Job, Query, T
from callsheet.store.postgres.heartbeat import Heartbeat
from callsheet.store.postgres.listener import Listener
from callsheet.store.postgres.server import Connection, Server, rows_of
from callsheet.store.postgres.writer import Writer

_READERS = 3
# Each job takes a few locks, for which the server has only so much room.
_JOBS_AT_ONCE = 64


class Postgres(Database):
    presence: Heartbeat
    unindex = "DELETE FROM search WHERE rowid = ? AND terms = ?"

    def __init__(self, url: str, lease_seconds: float) -> None:
        """It connects, and makes its tables, at its first use."""
        self.server = Server(url, lease_seconds)
        super().__init__(self.server.place)
        self.presence = Heartbeat(self.server)
        self._listener = Listener(self.server)
        self._writer = Writer(self.server)
        self._reading = ThreadPoolExecutor(_READERS, "callsheet-reader")
        self._writing = ThreadPoolExecutor(1, "callsheet-writer")

    async def look(self, work: Callable[[Query], T]) -> T:
        def attempt(connection: Connection) -> T:
            return work(partial(rows_of, connection))

        read = partial(self.server.patiently, "read", attempt, since=time.monotonic())
        return await asyncio.get_running_loop().run_in_executor(self._reading, read)

    def watch(self, topic: str) -> AbstractContextManager[Changed]:
        return self._listener.watch(topic)

    def matching(self, phrases: Sequence[Phrase]) -> tuple[str, list[str]]:
        holds = " AND ".join(["strpos(' ' || terms || ' ', ?) > 0"] * len(phrases))
        return holds, [phrase.spaced for phrase in phrases]

    async def aclose(self) -> None:
        await super().aclose()
        self.server.closing.set()
        await asyncio.to_thread(self._close)

    async def _commit_some(self) -> Iterable[tuple[Job, Any]]:
        jobs, self._queue = self._queue[:_JOBS_AT_ONCE], self._queue[_JOBS_AT_ONCE:]
        loop = asyncio.get_running_loop()
        outcomes = await loop.run_in_executor(self._writing, self._writer.commit, jobs)
        if self._writer.has_given_up:
            # Or each batch of a long queue would wait for the server all over again.
            outcomes += outcomes[-1:] * len(self._queue)
            jobs, self._queue = jobs + self._queue, []
        return zip(jobs, outcomes, strict=True)

    def _close(self) -> None:
        self._writing.submit(self._writer.close)
        self._writing.shutdown()
        self._reading.shutdown()
        self.presence.join()
        self._listener.join()
        self.server.close()
