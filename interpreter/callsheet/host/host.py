"""The `Host`: it starts and steers runs. Each of its other jobs is a class that it inherits."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from os import PathLike
from typing import TYPE_CHECKING, Any, Self, Unpack

from callsheet.compiler.graph import CompiledPlan
from callsheet.core.events import Event
from callsheet.core.facts import ENDED, status_after
from callsheet.core.ports import ChatStore, Command
from callsheet.engine.approvals import checked_edits
from callsheet.host.chats import ChatKeeping
from callsheet.host.config import ConfigSource, HostConfig, home_folder
from callsheet.host.health import Health, check_health
from callsheet.host.inspection import Inspection
from callsheet.host.launcher import Launcher
from callsheet.host.mcp_access import McpAccess
from callsheet.host.runs import Run, RunResult
from callsheet.host.services import Services
from callsheet.host.skills import SkillLibrary
from callsheet.host.starting.forking import Fork
from callsheet.host.starting.requests import RunOptions, check_options, check_text
from callsheet.host.toolbox import Tools
from callsheet.host.upkeep import Upkeep
from callsheet.host.views.approvals import question_for
from callsheet.host.workers import Workers

if TYPE_CHECKING:
    from opentelemetry.trace import TracerProvider


class Host(Inspection, Upkeep, ChatKeeping):
    """Use it with `async with`. Leaving waits for its runs, or cancels them on an exception.

    `config` is a file or a mapping, in place of the home folder's config.yaml. `model` binds
    every role to one model. `chats` is the host's own chat store. `on_chat_busy` is called
    when a run has to wait for another process to finish with its chat. `tools` are the host's
    own functions, for plans to call. `tracer_provider` is the program's own, from
    OpenTelemetry's SDK, and gets the spans of the runs that this host drives.
    """

    def __init__(
        self,
        home: str | PathLike[str] | None = None,
        *,
        config: ConfigSource = None,
        model: str | None = None,
        chats: ChatStore | None = None,
        on_chat_busy: Callable[[], None] | None = None,
        tools: Tools = (),
        tracer_provider: "TracerProvider | None" = None,
    ) -> None:
        self.home = home_folder(home)
        self._services = Services(self.home, config, model, chats, on_chat_busy, tools)
        self._services.tracer_provider = tracer_provider
        self._launcher = Launcher(self._services)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, failure: type[BaseException] | None, *_: object) -> None:
        live = self._launcher.live
        try:
            while live and failure is None:
                await next(iter(live.values())).result()
        finally:
            async with self._services.opened:
                await asyncio.gather(*(run.cancel() for run in live.values()))

    @property
    def config(self) -> HostConfig:
        return self._services.config

    @property
    def mcp(self) -> McpAccess:
        return McpAccess(self._services.mcp, self.config.policy.deny_tools)

    @property
    def skills(self) -> SkillLibrary:
        return SkillLibrary(self._store.skills)

    async def health(self) -> Health:
        """Whether the store answers, and Temporal if it is configured."""
        return await check_health(self._services)

    @property
    def workers(self) -> Workers:
        return Workers(self._services, self._launcher)

    def before_driving(self, note: Callable[[str], None]) -> None:
        """Have `note` called with a run's id before the store can have that run as this host's."""
        self._services.before_driving = note

    async def start(
        self, plan: CompiledPlan | str | PathLike[str], **options: Unpack[RunOptions]
    ) -> Run:
        """Waits for the chat's foreground run, if it has one. A `UsageError` means no run began."""
        check_options(options)
        plan = self._compiled(plan)
        if (preset := options.get("preset")) is not None:
            from callsheet.host.starting.presets import with_preset

            plan = with_preset(plan, preset, self._services.catalogue)
        return await self._launcher.start(plan, options)

    async def approve(
        self,
        run: str,
        node: str | None = None,
        *,
        edits: Mapping[str, str] | None = None,
        seq: int | None = None,
        context: object = None,
    ) -> Run:
        """Write the edits, by path, and let the run go on.

        `node` says which request is meant, if there are several. `seq`, from an `Approval`, makes
        sure that it is the very one that the person was shown.
        """
        for path, text in (edits or {}).items():
            check_text(path, text, may_be_empty=True)
        state = await self._replay(run)
        asked = question_for(state, node, seq)
        command = Command("approve", asked.seq, edits=checked_edits(state, edits or {}))
        return await self._launcher.steer(state, command, context)

    async def reject(
        self,
        run: str,
        node: str | None = None,
        *,
        reason: str = "",
        seq: int | None = None,
        context: object = None,
    ) -> Run:
        """A rejected node fails. A model is told that its call was refused, and goes on."""
        check_text("reason", reason, may_be_empty=True)
        state = await self._replay(run)
        command = Command("reject", question_for(state, node, seq).seq, reason)
        return await self._launcher.steer(state, command, context)

    async def resume(self, run: str, *, context: object = None) -> Run:
        """Drive on a run that has no process. One with a process, or completed, is followed.

        One that failed or was cancelled is retried, as a new run, with the host's `model` if any.
        """
        return await self._launcher.resume((await self.find(run)).run_id, context)

    async def fork(
        self,
        run: str,
        node: str,
        *,
        plan: CompiledPlan | str | PathLike[str] | None = None,
        inputs: Mapping[str, Any] | None = None,
        save: bool = True,
        context: object = None,
    ) -> Run:
        """A new run that inherits all that came before the node, and pays only for what follows."""
        check_text("node", node)
        fork = Fork(node, None if plan is None else self._compiled(plan), inputs or {}, save)
        return await self._launcher.fork((await self.find(run)).run_id, fork, context)

    async def follow(self, run: str, after: int = 0, deltas: bool = False) -> AsyncIterator[Event]:
        """As `Run.events`, but through every wait and change of process, until the run ends."""
        run_id = (await self.find(run)).run_id
        with self._store.runs.watch(run_id) as changed:
            while True:
                has_ended = (await self.find(run_id)).status in ENDED
                async for event in self._launcher.handle(run_id).events(after, deltas):
                    after, has_ended = event.seq, has_ended or status_after(event.fact) in ENDED
                    yield event
                if has_ended:
                    return
                await changed()

    async def cancel(self, run: str) -> RunResult:
        """Stop a run, whichever process drives it, and wait for that. An ended run is unchanged."""
        if live := self._launcher.live.get((await self.find(run)).run_id):
            return await live.cancel()
        return await self._launcher.cancel(await self._replay(run))

    async def suspend(self, patience: float = 30) -> None:
        """Leave this host's runs `interrupted`, for `resume`.

        Model calls under way get `patience` seconds to end, so that their replies are kept.
        """
        await asyncio.gather(*(run.suspend(patience) for run in self._launcher.live.values()))

    def _compiled(self, plan: CompiledPlan | str | PathLike[str]) -> CompiledPlan:
        if isinstance(plan, CompiledPlan):
            return plan
        from callsheet.compiler import compile_path

        return compile_path(plan, self._services.catalogue)
