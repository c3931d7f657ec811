"""Set runs going, new or stored: under a driver in this process, or by handing them to workers."""

import asyncio
import logging
import time
from contextlib import AsyncExitStack
from functools import partial
from uuid import uuid4

from msgspec.structs import replace

from callsheet.compiler.graph import CompiledPlan
from callsheet.core.errors import StoreError, UsageError
from callsheet.core.events import Event
from callsheet.core.facts import ENDED
from callsheet.core.ports import Command
from callsheet.core.tools import HOST
from callsheet.engine.approvals import resumption
from callsheet.engine.driver import Driver
from callsheet.engine.fold import fold, replay
from callsheet.engine.journal import Journal
from callsheet.engine.prefixes import RETRIED
from callsheet.engine.state import RunState
from callsheet.host.runs import LiveRun, Run, RunResult, StoredRun
from callsheet.host.services import Services
from callsheet.host.starting.forking import Fork, inherit
from callsheet.host.starting.freezing import freeze
from callsheet.host.starting.linking import Rehearsal, link, require_servers
from callsheet.host.starting.requests import RunOptions
from callsheet.store.amendments import run_busy
from callsheet.store.run_log import StoredLog
from callsheet.store.runs import UNDER_WAY

_CHAT_SECONDS = 1
"""A worker waits no longer for a chat: the run ahead may need the worker's slot."""
_CANCEL_SECONDS = 0.05


class Launcher:
    def __init__(self, services: Services) -> None:
        self._services = services
        self.live: dict[str, LiveRun] = {}
        self._contexts: dict[str, object] = {}
        """Of the runs that this host has driven and that have not ended."""
        self.rehearsal: Rehearsal | None = None

    async def start(self, plan: CompiledPlan, options: RunOptions) -> Run:
        self._services.require_tools(plan, context := options.get("context"))
        await self._reach_workers()
        run_id, linked = f"run_{uuid4()}", await link(self._services, plan, self.rehearsal)
        async with AsyncExitStack() as held:
            created, resets = await freeze(self._services, run_id, linked, options, held)
            now = time.time()
            events = [Event(seq, run_id, now, f) for seq, f in enumerate([created, *resets], 1)]
            state = RunState(run_id, linked.plan, created, now)
            for event in events[1:]:
                fold(state, event)
            return await self._begin(events, state, held, context)

    async def resume(self, run_id: str, context: object = None) -> Run:
        """A run that has been retried stands for its latest retry."""
        runs = self._services.store.runs
        run_id = await runs.latest_retry(run_id)
        if (await runs.find(run_id)).status in RETRIED:
            try:
                return await self.fork(run_id, None, context)
            except UsageError:
                # Another caller's retry may have come first, and even have moved the chat on.
                if (retry := await runs.retry_of(run_id)) is None:
                    raise
                run_id = retry
        return await self.steer(await self._services.standings.state(run_id), None, context)

    async def fork(self, parent: str, fork: Fork | None, context: object = None) -> Run:
        """With no `fork`, it is a retry."""
        services, run_id = self._services, f"run_{uuid4()}"
        runs, context = services.store.runs, self._context_of(parent, context)
        await self._reach_workers()
        async with AsyncExitStack() as held:
            past = await runs.events(parent)
            events, state = await inherit(services, run_id, past, fork, held, context)
            if fork is None:
                await self._require_servers(state)
            return await self._begin(events, state, held, context)

    async def steer(self, state: RunState, command: Command | None, context: object = None) -> Run:
        """Give a stored run the command, and set it going if no process drives it."""
        store, run_id = self._services.store, state.run_id
        goes_on = command is None or command.action != "cancel"
        context = self._context_of(run_id, context)
        if goes_on and state.status not in ENDED:
            await self._require_means(state, context)
            # A call may be rejected just because its server has gone.
            if command is None or command.action != "reject":
                await self._require_servers(state)
            await self._reach_workers()
            if not self._services.dispatcher:
                self._services.before_driving(run_id)
        async with AsyncExitStack() as held:
            if (log := await self._claim(run_id, command, held)) is None:
                return self.handle(run_id)
            if goes_on:
                await self._hold_chat(state, held)
            # To cancel costs nothing, so it waits for no worker.
            if goes_on and self._services.dispatcher:
                handover = await store.handovers.add(log, _needs_chat(state))
                return await self._dispatch(run_id, log, handover, held)
            return await self._drive_on(run_id, log, held, context, goes_on)

    async def take(self, run_id: str) -> LiveRun | None:
        """As a worker does. None if the run has ended or waits."""
        runs = self._services.store.runs
        # A driver here that has lost the run must not get it back by this process's claim.
        if run_id in self.live or (status := (await runs.find(run_id)).status) == "running":
            raise run_busy(run_id)
        if status != "queued":
            return None
        state = replay(await runs.events(run_id))
        await self._require_means(state, None)
        await require_servers(self._services, state)
        async with AsyncExitStack() as held:
            if (log := await self._claim(run_id, None, held)) is None:
                raise run_busy(run_id)
            # The run has its chat already, unless the host that approved it died too soon.
            await self._hold_chat(state, held, _CHAT_SECONDS)
            return await self._drive_on(run_id, log, held, None, goes_on=True)

    async def cancel(self, state: RunState) -> RunResult:
        runs, command = self._services.store.runs, Command("cancel")
        run = await self.steer(state, command)
        # A worker may die with the command unread, and there may be no other.
        while isinstance(run, StoredRun):
            if (status := (await runs.find(run.id)).status) not in UNDER_WAY:
                break
            await asyncio.sleep(_CANCEL_SECONDS)
            if status == "queued":
                run = await self.steer(state, command)
        return await run.result()

    def handle(self, run_id: str) -> Run:
        return self.live.get(run_id) or self._stored(run_id)

    def _stored(self, run_id: str) -> StoredRun:
        return StoredRun(run_id, self._services.standings, self.cancel)

    async def _reach_workers(self) -> None:
        """A wrong address or key must refuse this call, and not leave a run queued for ever."""
        if dispatcher := self._services.dispatcher:
            await dispatcher.connect()

    async def _require_means(self, state: RunState, context: object) -> None:
        """A missing tool or key must stop this call, and not fail a run that has been paid for."""
        self._services.require_tools(state.plan, context)
        for model in state.created.models.values():
            await self._services.gateway_for(state.created.shorthand).prepare(model)

    async def _require_servers(self, state: RunState) -> None:
        """A worker checks its own, and a rehearsal starts none."""
        if not (self._services.dispatcher or self.rehearsal):
            await require_servers(self._services, state)

    async def _begin(
        self, events: list[Event], state: RunState, held: AsyncExitStack, context: object
    ) -> Run:
        store, (first, *rest) = self._services.store, events
        if self._services.dispatcher:
            hand_over = partial(store.handovers.record, holds_chat=_needs_chat(state))
            log = await store.runs.create(first, rest, hand_over)
            held.callback(store.runs.release, log)
            return await self._dispatch(state.run_id, log, 1, held)
        self._services.before_driving(state.run_id)
        log = await store.runs.create(first, rest)
        if not state.plan.must_commit:
            await held.aclose()
        held.callback(store.runs.release, log)
        return self._launch(Journal(log, state, events), held.pop_all(), context)

    async def _claim(
        self, run_id: str, command: Command | None, held: AsyncExitStack
    ) -> StoredLog | None:
        runs, earlier = self._services.store.runs, self.live.get(run_id)
        if log := await runs.steer(run_id, command):
            held.callback(runs.release, log)
            if earlier:
                await earlier.result()
        return log

    async def _hold_chat(
        self, state: RunState, held: AsyncExitStack, seconds: float | None = None
    ) -> None:
        services = self._services
        if _needs_chat(state) and not await services.store.handovers.holds_chat(state.run_id):
            try:
                async with asyncio.timeout(seconds):
                    await held.enter_async_context(services.hold_chat(state.created.workspace_id))
            except TimeoutError:
                raise UsageError("chat.busy", "Another run is using the chat.") from None

    async def _drive_on(
        self, run_id: str, log: StoredLog, held: AsyncExitStack, context: object, goes_on: bool
    ) -> LiveRun:
        events = await self._services.store.runs.events(run_id)
        journal = Journal(log, replay(events), events)
        denied = self._services.denied_among(journal.state.tools) if goes_on else ()
        # An earlier driver in this process may have ended it since the claim.
        if journal.state.status not in ENDED:
            journal.record(resumption(journal.state, denied))
        return self._launch(journal, held.pop_all(), context)

    async def _dispatch(
        self, run_id: str, log: StoredLog, handover: int, held: AsyncExitStack
    ) -> Run:
        """The store has the run as queued, so the call has succeeded whatever Temporal says."""
        assert self._services.dispatcher
        log.is_at_rest = True
        await held.aclose()
        try:
            await self._services.dispatcher.dispatch(run_id, handover)
        except UsageError as error:
            logging.getLogger("callsheet").warning("%s stays queued. %s", run_id, error.message)
        return self._stored(run_id)

    def _context_of(self, run_id: str, given: object) -> object:
        return self._contexts.get(run_id) if given is None else given

    def _launch(self, journal: Journal, held: AsyncExitStack, context: object) -> LiveRun:
        state = journal.state
        ports, chat = self._services.ports_for(state.created.shorthand), state.created.chat
        own = self._services.toolbox.caller(chat.name if chat else None, context)
        self._services.trace(journal)
        driver = Driver(journal, replace(ports, tools={**ports.tools, HOST: own}))
        if context is not None:
            self._contexts[state.run_id] = context

        async def drive() -> RunResult:
            try:
                async with held:
                    await driver.drive()
                return RunResult.of(state)
            except StoreError as error:
                # Nothing more can be journaled, so the stored run is left as if interrupted.
                failure = replace(error.failure, run_id=state.run_id)
                status = "partial_success" if state.commits else "failed"
                return replace(RunResult.of(state), status=status, error=failure)
            finally:
                del self.live[state.run_id]
                if state.status in ENDED:
                    self._contexts.pop(state.run_id, None)
                journal.close()

        run = LiveRun(journal, driver, asyncio.create_task(drive()), self._stored(state.run_id))
        self.live[run.id] = run
        return run


def _needs_chat(state: RunState) -> bool:
    return state.saves and state.plan.must_commit
