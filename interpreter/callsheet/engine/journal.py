"""A live run's journal: it folds each fact at once, and publishes it once it is durable."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable, Sequence

from callsheet.core.events import Event, Fact
from callsheet.core.facts import ModelDelta
from callsheet.core.ports import Memo, RunLog
from callsheet.engine.fold import fold
from callsheet.engine.state import RunState


class Journal:
    def __init__(self, log: RunLog, state: RunState, stored: Sequence[Event]) -> None:
        self.log = log
        self.state = state
        self._durable = list(stored)
        self._unsaved: list[Event] = []
        self._subscribers: dict[asyncio.Queue[Event | None], bool] = {}
        self._cached = len(state.cached)
        self._is_open = True

    @property
    def durable_seq(self) -> int:
        return len(self._durable)

    def record(self, facts: Iterable[Fact]) -> None:
        now = time.time()
        for fact in facts:
            event = Event(self.state.seq + 1, self.state.run_id, now, fact)
            fold(self.state, event)
            self._unsaved.append(event)

    async def flush(self) -> None:
        if self._unsaved:
            await self._append(self._unsaved, ())

    async def record_with(self, fact: Fact, memos: Sequence[Memo]) -> bool:
        """Record the fact only if the store takes it, and the memos with it."""
        event = Event(self.state.seq + 1, self.state.run_id, time.time(), fact)
        if stored := await self._append([*self._unsaved, event], memos):
            fold(self.state, event)
        return stored

    def announce(self, delta: ModelDelta) -> None:
        for queue, wants_deltas in self._subscribers.items():
            if wants_deltas:
                queue.put_nowait(Event(len(self._durable), self.state.run_id, time.time(), delta))

    def subscribe(self, after: int, deltas: bool) -> AsyncIterator[Event]:
        """Every event after that one, until this process stops driving the run."""
        queue: asyncio.Queue[Event | None] = asyncio.Queue()
        for event in self._durable[after:]:
            queue.put_nowait(event)
        if self._is_open:
            self._subscribers[queue] = deltas
        else:
            queue.put_nowait(None)
        return self._drain(queue, after)

    def close(self) -> None:
        self._is_open = False
        for queue in self._subscribers:
            queue.put_nowait(None)

    async def _append(self, events: list[Event], memos: Sequence[Memo]) -> bool:
        if not await self.log.append(events, [*self.state.cached[self._cached :], *memos]):
            return False
        self._cached = len(self.state.cached)
        self._unsaved = []
        self._durable += events
        for queue in self._subscribers:
            for event in events:
                queue.put_nowait(event)
        return True

    async def _drain(self, queue: asyncio.Queue[Event | None], after: int) -> AsyncIterator[Event]:
        try:
            while event := await queue.get():
                if event.seq > after - isinstance(event.fact, ModelDelta):
                    yield event
        finally:
            self._subscribers.pop(queue, None)
