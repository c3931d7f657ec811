"""Set drivers to work in this process: on new runs, and on stored ones."""

import asyncio
import time
from contextlib import AsyncExitStack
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
from callsheet.engine.fold import replay
from callsheet.engine.journal import Journal
from callsheet.engine.prefixes import RETRIED
from callsheet.engine.state import RunState
from callsheet.host.forking import Fork, inherit
from callsheet.host.freezing import freeze
from callsheet.host.linking import Rehearsal, link
from callsheet.host.requests import RunOptions
from callsheet.host.runs import LiveRun, Run, RunResult, StoredRun
from callsheet.host.services import Services


class Launcher:
    def __init__(self, services: Services) -> None:
        self._services = services
        self.live: dict[str, LiveRun] = {}
        self._contexts: dict[str, object] = {}
        """Of the runs that this host has driven and that have not ended."""
        self.rehearsal: Rehearsal | None = None

    async def start(self, plan: CompiledPlan, options: RunOptions) -> Run:
        self._services.require_tools(plan, context := options.get("context"))
        run_id, linked = f"run_{uuid4()}", await link(self._services, plan, self.rehearsal)
        async with AsyncExitStack() as held:
            created, resets = await freeze(self._services, run_id, linked, options, held)
            first, runs = Event(1, run_id, time.time(), created), self._services.store.runs
            log = await runs.create(first)
            if not plan.must_commit:
                await held.aclose()
            held.callback(runs.release, log)
            journal = Journal(log, RunState(run_id, linked.plan, created, first.time), [first])
            journal.record(resets)
            return self._launch(journal, held.pop_all(), context)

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
        return await self.steer(replay(await runs.events(run_id)), None, context)

    async def fork(self, parent: str, fork: Fork | None, context: object = None) -> Run:
        """With no `fork`, it is a retry."""
        services, run_id = self._services, f"run_{uuid4()}"
        runs, context = services.store.runs, self._context_of(parent, context)
        async with AsyncExitStack() as held:
            past = await runs.events(parent)
            events, state = await inherit(services, run_id, past, fork, held, context)
            log = await runs.create(events[0], events[1:])
            held.callback(runs.release, log)
            return self._launch(Journal(log, state, events), held.pop_all(), context)

    async def steer(self, state: RunState, command: Command | None, context: object = None) -> Run:
        """Give a stored run the command, and drive it on if no process does."""
        services, run_id, created = self._services, state.run_id, state.created
        runs, goes_on = services.store.runs, command is None or command.action != "cancel"
        context = self._context_of(run_id, context)
        if goes_on and state.status in ("running", "waiting"):
            services.require_tools(state.plan, context)
            # A missing key must stop this call, and not fail a run that has been paid for.
            for model in created.models.values():
                await services.gateway_for(created.shorthand).prepare(model)
        earlier = self.live.get(run_id)
        if (log := await runs.steer(run_id, command)) is None:
            return self.handle(run_id)
        async with AsyncExitStack() as held:
            held.callback(runs.release, log)
            if earlier:
                await earlier.result()
            if goes_on and state.saves and state.plan.must_commit:
                await held.enter_async_context(services.hold_chat(created.workspace_id))
            events = await runs.events(run_id)
            journal = Journal(log, replay(events), events)
            denied = services.denied_among(state.tools) if goes_on else ()
            journal.record(resumption(journal.state, denied))
            return self._launch(journal, held.pop_all(), context)

    def handle(self, run_id: str) -> Run:
        return self.live.get(run_id) or StoredRun(run_id, self._services.store.runs, self._cancel)

    async def _cancel(self, state: RunState) -> RunResult:
        return await (await self.steer(state, Command("cancel"))).result()

    def _context_of(self, run_id: str, given: object) -> object:
        return self._contexts.get(run_id) if given is None else given

    def _launch(self, journal: Journal, held: AsyncExitStack, context: object) -> Run:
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

        run = LiveRun(journal, driver, asyncio.create_task(drive()), self._cancel)
        self.live[run.id] = run
        return run
