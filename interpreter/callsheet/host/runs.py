"""A run, as its caller holds it."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable
from copy import deepcopy
from typing import TypeAlias

from msgspec.structs import asdict, replace

from callsheet.core.errors import Failure
from callsheet.core.events import Event
from callsheet.core.facts import ENDED
from callsheet.core.records import JsonObject, Record, plain_json
from callsheet.engine.budgets import Account
from callsheet.engine.commits import reply_of
from callsheet.engine.driver import Driver
from callsheet.engine.journal import Journal
from callsheet.engine.state import RunState
from callsheet.host.standings import Standings


class RunUsage(Record, frozen=True, omit_defaults=False):
    model_calls: int
    input_tokens: int
    cached_tokens: int
    output_tokens: int
    reasoning_tokens: int
    cache_write_tokens: int
    cost: float | None
    """None unless every model of the run has a price."""
    seconds: float


class ForkUsage(RunUsage, frozen=True):
    """What a retry or a fork paid for itself."""

    inherited: RunUsage
    """What its parent had paid for the part that it took over."""


class RunResult(Record, frozen=True, omit_defaults=False):
    run_id: str
    status: str
    reply: str | None
    outputs: JsonObject
    usage: RunUsage
    error: Failure | None

    @classmethod
    def of(cls, state: RunState) -> "RunResult":
        usage = _usage(state.total, state.elapsed, state.is_priced)
        if state.inherited:
            before = _usage(*state.inherited)
            whole, part = (asdict(each) for each in (usage, before))
            own = {name: whole[name] - part[name] for name in whole.keys() - {"cost", "seconds"}}
            usage = ForkUsage(
                cost=state.total.cost - state.inherited[0].cost if state.is_priced else None,
                seconds=round(usage.seconds - before.seconds, 3),
                inherited=before,
                **own,
            )
        return cls(state.run_id, state.status, reply_of(state), state.outputs, usage, state.error)

    def as_json(self) -> JsonObject:
        return plain_json(self)


def _usage(total: Account, seconds: float, is_priced: bool) -> RunUsage:
    cost = total.cost if is_priced else None
    return RunUsage(total.calls, cost=cost, seconds=round(seconds, 3), **asdict(total.usage))


class Run(ABC):
    id: str

    @abstractmethod
    def events(self, after: int = 0, deltas: bool = False) -> AsyncIterator[Event]:
        """The journal, as it is written, until the run ends or waits for a person.

        `deltas` adds `model_delta` events, which are not kept, if this process drives the run.
        """

    @abstractmethod
    async def result(self) -> RunResult:
        """Wait for the run to end, or to need a person. Giving up the wait leaves it running."""

    @abstractmethod
    async def reply(self) -> str | None:
        """The reply as it stands, without waiting for the run."""

    @abstractmethod
    async def cancel(self) -> RunResult:
        """Stop the run. A reply that is already committed stays."""


Cancel: TypeAlias = Callable[[RunState], Awaitable[RunResult]]
"""Cancels a run that this process does not drive."""


class LiveRun(Run):
    """One that this process drives."""

    def __init__(
        self, journal: Journal, driver: Driver, task: asyncio.Task[RunResult], stored: Run
    ) -> None:
        self.id = journal.state.run_id
        self.state = journal.state
        self._journal = journal
        self._driver = driver
        self._task = task
        self._stored = stored

    @property
    def is_at_rest(self) -> bool:
        """Whether the store has it as ended or waiting."""
        return self._journal.log.is_at_rest

    def events(self, after: int = 0, deltas: bool = False) -> AsyncIterator[Event]:
        return self._journal.subscribe(after, deltas)

    async def result(self) -> RunResult:
        result = await asyncio.shield(self._task)
        return replace(result, status="interrupted") if result.status == "running" else result

    async def suspend(self, patience: float) -> None:
        self._driver.suspend(at_once=False)
        await asyncio.wait([self._task], timeout=patience)
        self._driver.suspend(at_once=True)
        await asyncio.wait([self._task])

    async def reply(self) -> str | None:
        # Once it has waited or been suspended, it may have gone on under another driver.
        if self._task.done() and self.state.status not in ENDED:
            return await self._stored.reply()
        return reply_of(self.state)

    async def cancel(self) -> RunResult:
        self._driver.cancel()
        if (result := await self.result()).status != "waiting":
            return result
        return await self._stored.cancel()


class StoredRun(Run):
    """One that has ended, or that another process drives or is to drive."""

    def __init__(self, run_id: str, standings: Standings, cancel: Cancel) -> None:
        self.id = run_id
        self._standings = standings
        self._runs = standings.runs
        self._cancel = cancel

    def events(self, after: int = 0, deltas: bool = False) -> AsyncIterator[Event]:
        return self._runs.follow(self.id, after)

    async def result(self) -> RunResult:
        await self._runs.wait_for(self.id)
        return await standing(self._standings, self.id)

    async def reply(self) -> str | None:
        return (await standing(self._standings, self.id)).reply

    async def cancel(self) -> RunResult:
        return await self._cancel(await self._standings.state(self.id))


async def standing(standings: Standings, run: str) -> RunResult:
    info = await standings.runs.find(run)
    result = deepcopy(RunResult.of(await standings.state(info.run_id)))
    # The journal of a run that has been approved says `waiting` until a driver takes it.
    return result if result.status in ENDED else replace(result, status=info.status)
