"""Drive one run: step until it must wait, make that durable, start its effects, and wait.

The driver alone writes to the journal, once for each time round, so a reply, the tool calls in
it and the next request share one synced transaction.
"""

import asyncio
import logging
import time
from collections.abc import Sequence

from callsheet.core.errors import CallsheetError, StoreError
from callsheet.core.events import Fact
from callsheet.core.facts import ClockRead, CommitRequested, Intent, RunCompleted, StatusChanged
from callsheet.core.ports import Command
from callsheet.engine.approvals import decide
from callsheet.engine.commits import promoted_memory
from callsheet.engine.effects import Effects, Ports
from callsheet.engine.endings import cancel, fail
from callsheet.engine.journal import Journal
from callsheet.engine.sizes import Gauge
from callsheet.engine.step import next_deadline, step

_STEPS_BETWEEN_BREAKS = 500
"""A long stretch with no effect in it must still let other runs, and a cancel, have a turn."""

_MEMORY_CONFLICT = CallsheetError(
    "chat.memory_conflict",
    "Another run changed this chat's memory meanwhile, so this run's changes were not kept.",
    fixer="user",
    retryable=True,
).failure


class Driver:
    def __init__(self, journal: Journal, ports: Ports) -> None:
        self._journal = journal
        self._state = journal.state
        self._effects = Effects(journal.state, ports, journal.announce)
        self._intents = [at.intent for at in self._state.active.values() if at.intent]
        self._tasks: dict[asyncio.Task[list[Fact]], Intent] = {}
        self._gauge = Gauge()
        self._woken = asyncio.Event()
        self._has_mail = True
        self._is_cancelled = False
        self._is_suspended = False
        self._waits_for_effects = True
        journal.log.on_command(self._notice_mail)

    def cancel(self) -> None:
        self._is_cancelled = True
        self._woken.set()

    def suspend(self, at_once: bool) -> None:
        """Leave the run unfinished: once its open effects have ended, unless `at_once`."""
        self._is_suspended = True
        self._waits_for_effects &= not at_once
        self._woken.set()

    async def drive(self) -> None:
        """Returns when the run ends or waits for a person. Raises if the journal cannot be kept."""
        try:
            # A resumed run first learns how its open effects came out, a commit above all.
            self._start_effects()
            while True:
                await self._advance()
                await self._journal.flush()
                if self._state.status != "running":
                    return
                if not await self._obey():
                    self._start_effects()
                    await self._sleep()
                    self._collect()
                    if self._is_suspended and await self._wind_down():
                        return
        finally:
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)
            await self._effects.close_channels()

    async def _wind_down(self) -> bool:
        """Journal what has been paid for, and take no further step. False if a cancel comes."""
        while not self._is_cancelled:
            await self._journal.flush()
            if not (self._tasks and self._waits_for_effects and self._state.status == "running"):
                return True
            await self._woken.wait()
            self._woken.clear()
            self._collect()
        return False

    async def _advance(self) -> None:
        for _ in range(_STEPS_BETWEEN_BREAKS):
            try:
                facts = step(self._state)
                self._gauge.admit(facts)
            except Exception as error:
                facts = self._failure("", error)
            if not facts:
                return
            if isinstance(facts[0], StatusChanged):
                if self._is_cancelled:
                    return
                self._has_mail |= not await self._journal.record_with(facts[0], ())
                return
            if isinstance(facts[0], RunCompleted):
                if await self._journal.record_with(facts[0], promoted_memory(self._state)):
                    return
                facts = fail(self._state, self._state.root, _MEMORY_CONFLICT)
            self._journal.record(facts)
            self._intents += [fact for fact in facts if isinstance(fact, Intent)]
        self._woken.set()

    async def _obey(self) -> bool:
        """Act on commands. This is a commit's last look at them: after it, the commit stands."""
        if any(isinstance(intent, CommitRequested) for intent in self._tasks.values()):
            return False
        commands: Sequence[Command] = ()
        if self._has_mail or self._state.is_committing:
            self._has_mail = False
            commands = await self._journal.log.inbox()
        if self._is_cancelled or any(command.action == "cancel" for command in commands):
            self._journal.record(cancel(self._state))
            return True
        for command in commands:
            self._journal.record(decide(self._state, command))
        return bool(commands)

    def _start_effects(self) -> None:
        active = self._state.active
        for task, intent in self._tasks.items():
            if intent.node_id not in active:
                task.cancel()
        for intent in self._intents:
            if intent.node_id in active:
                task = asyncio.create_task(self._effects.perform(intent))
                task.add_done_callback(lambda _: self._woken.set())
                self._tasks[task] = intent
        self._intents.clear()

    async def _sleep(self) -> None:
        state, timer = self._state, None
        if (deadline := next_deadline(state)) is not None:
            delay = deadline - state.elapsed - (time.time() - state.time)
            timer = asyncio.get_running_loop().call_later(delay, self._woken.set)
        await self._woken.wait()
        self._woken.clear()
        if timer:
            timer.cancel()

    def _collect(self) -> None:
        state = self._state
        for task in [task for task in self._tasks if task.done()]:
            key = self._tasks.pop(task).node_id
            if key in state.active:
                error = asyncio.CancelledError() if task.cancelled() else task.exception()
                if isinstance(error, StoreError) and error.failure.retryable:
                    # The reply may be saved after all. Only an open intent lets a resume find out.
                    raise error
                self._journal.record(self._failure(key, error) if error else self._outcome(task))
        deadline = next_deadline(state) if state.status == "running" else None
        if deadline is not None and state.elapsed + time.time() - state.time >= deadline:
            self._journal.record([ClockRead()])

    def _outcome(self, task: asyncio.Task[list[Fact]]) -> list[Fact]:
        try:
            self._gauge.count(task.result())
        except Exception as error:
            return self._failure("", error)
        return task.result()

    def _failure(self, key: str, error: BaseException) -> list[Fact]:
        if not isinstance(error, CallsheetError):
            logging.getLogger("callsheet").error("Run %s", self._state.run_id, exc_info=error)
            # Only the type is journaled: the text of a stranger's exception could hold a key.
            message = f"An unexpected {type(error).__name__} stopped the run. The log has more."
            error = CallsheetError("internal.error", message, fixer="host")
        return fail(self._state, self._state.active[key], error.failure)

    def _notice_mail(self) -> None:
        self._has_mail = True
        self._woken.set()
