"""What the store's logic asks of a database. Statements are written once, with `?` for values.

Writes queue up, and all that are waiting go into one transaction. A write is a job: a plain
function, which may run on another thread, and more than once. Only its last attempt counts, so it
returns what it has to tell, and leaves memory alone.
"""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar

from callsheet.core.errors import StoreError
from callsheet.core.words import Phrase

T = TypeVar("T")
Query: TypeAlias = Callable[[str, Sequence[object]], list[Any]]
Changed: TypeAlias = Callable[[], Awaitable[None]]

_RETRY_SECONDS = 0.05


class Rows(Protocol):
    def __iter__(self) -> Iterator[Any]: ...
    def fetchone(self) -> Any: ...
    def fetchall(self) -> list[Any]: ...


class Transaction(Protocol):
    """A statement that gives no rows may be sent later, so a job catches no database error."""

    def execute(self, sql: str, parameters: Sequence[Any] = (), /) -> Rows: ...
    def executemany(self, sql: str, rows: Iterable[Sequence[Any]], /) -> object: ...


class Job(NamedTuple):
    work: Callable[[Transaction], Any]
    alone: Sequence[str]
    shared: Sequence[str]
    tells: Sequence[str]
    done: asyncio.Future[Any]


class ViolationError(StoreError):
    """A job broke one of the tables' constraints."""


class Presence(Protocol):
    """How an owner shows other processes that it is alive."""

    name: str
    owner_column: str
    """Select this in place of `owner`, and give the value to `is_alive`."""

    def prove(self) -> None: ...
    def is_alive(self, owner: str) -> bool: ...


class Database(ABC):
    presence: Presence
    unindex: str
    """Removes a search entry, given its number and its terms."""

    def __init__(self, place: str) -> None:
        self._place = place
        self._queue: list[Job] = []
        self._pump: asyncio.Task[None] | None = None
        self._retries: set[asyncio.Task[None]] = set()

    @abstractmethod
    async def look(self, work: Callable[[Query], T]) -> T:
        """Several reads. They see only what is durable, though not as of one moment."""

    async def read(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        return await self.look(lambda query: query(sql, parameters))

    def write(
        self,
        work: Callable[[Transaction], T],
        *,
        alone: Sequence[str] = (),
        shared: Sequence[str] = (),
        tells: Sequence[str] = (),
    ) -> asyncio.Future[T]:
        """Done once all of the work is durable. If it raises, none of it is kept.

        Jobs that name the same thing take turns, unless both have it as `shared`. `tells` are the
        topics whose watchers are woken.
        """
        done: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._queue.append(Job(work, alone, shared, tells, done))
        if self._pump is None or self._pump.done():
            self._pump = asyncio.create_task(self._drain())
        return done

    def write_eventually(
        self, work: Callable[[Transaction], object], **names: Sequence[str]
    ) -> None:
        """Keep trying until the store takes the work, or is closed."""

        async def insist() -> None:
            while True:
                with suppress(StoreError):
                    await self.write(work, **names)
                    return
                await asyncio.sleep(_RETRY_SECONDS)

        self._retries.add(task := asyncio.create_task(insist()))
        task.add_done_callback(self._retries.discard)

    @abstractmethod
    def watch(self, topic: str) -> AbstractContextManager[Changed]:
        """Gives a wait that ends when the topic may have changed since the wait before it."""

    @abstractmethod
    def matching(self, phrases: Sequence[Phrase]) -> tuple[str, list[str]]:
        """The condition that a search entry holds all of them, and its values."""

    async def aclose(self) -> None:
        for task in self._retries:
            task.cancel()
        await asyncio.gather(*self._retries, return_exceptions=True)
        if self._pump:
            await asyncio.wait([self._pump])

    @abstractmethod
    async def _commit_some(self) -> Iterable[tuple[Job, Any]]:
        """Take jobs from the queue, and give each one's result or exception."""

    async def _drain(self) -> None:
        while self._queue:
            for job, outcome in await self._commit_some():
                if not job.done.cancelled():
                    is_error = isinstance(outcome, Exception)
                    (job.done.set_exception if is_error else job.done.set_result)(outcome)


def failure(place: str, action: str, cause: object, is_violation: bool = False) -> StoreError:
    verb = {"open": "opened", "read": "read", "write": "written"}[action]
    message = f"The store {place} could not be {verb}: {cause}."
    kind = ViolationError if is_violation else StoreError
    return kind(f"store.{action}_failed", message, retryable=True)
