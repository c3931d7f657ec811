"""What a `Host` can be asked without anything changing: runs, files, tools and prompts."""

import asyncio
from collections.abc import Iterator, Sequence
from copy import deepcopy
from functools import cache
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from msgspec.structs import replace

from callsheet.compiler.graph import CompiledPlan
from callsheet.core import facts, limits
from callsheet.core.errors import Failure, UsageError
from callsheet.core.events import Event
from callsheet.core.model import Message, Native, Reasoning, ToolCall, Usage
from callsheet.core.records import JsonObject, Record
from callsheet.core.tools import Catalogue, ToolSpec
from callsheet.host.base import HostBase
from callsheet.host.runs import RunResult, standing
from callsheet.host.starting.requests import RunOptions
from callsheet.host.views.approvals import Approval, pending_approvals
from callsheet.host.views.points import Checkpoint, Diff, checkpoints_of, diff_between, standing_at
from callsheet.host.views.reports import Report
from callsheet.store.runs import RunInfo
from callsheet.tools import BUILTIN_TOOLS

if TYPE_CHECKING:
    from callsheet.host.authoring.previews import Prompt
    from callsheet.spec.diagnostics import Diagnostic


class ModelTurn(Record, frozen=True, omit_defaults=False):
    """One model call that has ended, without the provider's native data."""

    seq: int
    timestamp: str
    node_id: str
    connection: str
    model_id: str
    round: int
    attempt: int
    usage: Usage | None
    text: str = ""
    reasoning: str = ""
    tool_calls: list[ToolCall] = []
    error: Failure | None = None


class ProfileInfo(Record, frozen=True, omit_defaults=False):
    id: str
    description: str
    role: str
    settings: JsonObject
    """With all that it inherits."""


class Inspection(HostBase):
    async def runs(self, limit: int | None = None, before: str | None = None) -> list[RunInfo]:
        """Newest first. `before` is the id of the last run of the previous page."""
        return await self._store.runs.newest(limit, before)

    async def result(self, run: str) -> RunResult:
        """How the run stands now."""
        return await standing(self._services.standings, run)

    async def approvals(self, run: str) -> list[Approval]:
        """What the run is asking of a person now."""
        run_id = (await self.find(run)).run_id
        # In this order, an answer is seen in the inbox or else in the journal.
        answered = await self._store.handovers.answered(run_id)
        if not any(at.awaiting for at in (await self._replay(run_id)).active.values()):
            return []
        asked = await asyncio.to_thread(pending_approvals, await self.events(run_id))
        return [each for each in asked if each.seq not in answered]

    async def state(self, run: str) -> JsonObject:
        """The plan's `state`, as it stands now in that run."""
        return deepcopy((await self._replay(run)).values)

    async def files(self, run: str) -> dict[str, str]:
        """The run's workspace as it stands now, by path."""
        files = (await self._replay(run)).workspace.files
        return {path: files[path].text for path in sorted(files)}

    async def report(self, run: str) -> Report:
        """What each node of the run did and spent."""
        info = await self.find(run)
        return await asyncio.to_thread(Report.of, await self.events(info.run_id), info.status)

    async def export(self, run: str, folder: str | PathLike[str]) -> None:
        """Write the run's journal and files into a new or empty folder."""
        from callsheet.host.views.export import export_run

        info = await self.find(run)
        await asyncio.to_thread(export_run, info, await self.events(info.run_id), Path(folder))

    async def checkpoints(self, run: str) -> list[Checkpoint]:
        """Oldest first."""
        return await asyncio.to_thread(checkpoints_of, await self.events(run))

    async def diff(
        self, run: str, start: str | int = "start", end: str | int = "end", path: str | None = None
    ) -> Diff:
        """A point is `start`, `end`, a checkpoint or a node. `path` is a file or a folder."""
        return await asyncio.to_thread(diff_between, await self.events(run), start, end, path)

    async def files_at(self, run: str, point: str | int = "end") -> dict[str, str]:
        """The run's workspace at a point, by path: for a node, as it left them."""
        if point == "end":
            return await self.files(run)
        events = await self.events(run)
        files, _ = await asyncio.to_thread(standing_at, events, point, "after")
        return dict(sorted(files.items()))

    async def turns(self, run: str) -> list[ModelTurn]:
        return list(_turns_of(await self.events(run)))

    @property
    def catalogue(self) -> Catalogue:
        """The built-in tools and the host's own, by name."""
        return self._services.catalogue

    async def tools(self) -> list[ToolSpec]:
        """Those that the host's policy does not deny."""
        denied = self._services.denied_tools
        return [tool for tool in self._services.catalogue.values() if tool.name not in denied]

    async def profiles(self, plan: CompiledPlan | None = None) -> list[ProfileInfo]:
        """Those that the plan uses or, with none, the standard ones."""
        plans = [plan] if plan else await asyncio.to_thread(_standard_plans)
        found = {id: profile for each in plans for id, profile in each.profiles.items()}
        return [
            ProfileInfo(id, p.description, p.model, p.model_dump(mode="json", by_alias=True))
            for id, p in found.items()
        ]

    async def preview(
        self, plan: CompiledPlan, node: str, **options: Unpack[RunOptions]
    ) -> "Prompt":
        """As `callsheet.preview`, with this host's home, configuration and model."""
        from callsheet.host.authoring.previews import preview

        services = self._services
        if options.get("chat") is not None and services.chats is not services.store.chats:
            message = "A preview cannot read the chat store that this host was given."
            raise UsageError("chat.not_managed", message)
        source, model = services.written, services.model
        tools = services.toolbox.functions
        rehearsal = preview(
            plan, node, home=self.home, config=source, model=model, tools=tools, **options
        )
        # It steps the engine without a break, which would hold up the runs under way.
        return await asyncio.to_thread(asyncio.run, rehearsal)


def without_native(event: Event) -> Event:
    """Signatures and encrypted reasoning are for their provider alone."""
    match fact := event.fact:
        case facts.ModelCompleted():
            return replace(event, fact=replace(fact, message=_plain(fact.message)))
        case facts.ContextAssembled():
            return replace(event, fact=replace(fact, messages=tuple(map(_plain, fact.messages))))
    return event


def lint_text(
    text: str, name: str = "text.yaml", tools: Catalogue = BUILTIN_TOOLS
) -> "list[Diagnostic]":
    """As a lone file, which can refer to no other. Nothing is read from the disk."""
    from callsheet.compiler.pipeline import check_pack_alone
    from callsheet.host.authoring.pack_checks import check_carried_files
    from callsheet.spec.diagnostics import SpecError, in_order
    from callsheet.spec.loader import decode
    from callsheet.spec.located import Source
    from callsheet.spec.packs import Pack

    if len(data := text.encode()) > limits.DOCUMENT_BYTES:
        message = f"The text is larger than {limits.DOCUMENT_BYTES:,} bytes."
        raise UsageError("request.too_large", message)
    pack = Pack()
    try:
        pack.library.add(Source(name, decode(Path(name), data)))
        return in_order([*check_pack_alone(pack, tools), *check_carried_files(pack)])
    except SpecError as error:
        return error.diagnostics


def _plain(message: Message) -> Message:
    if Native not in map(type, message.parts):
        return message
    return replace(message, parts=tuple(p for p in message.parts if not isinstance(p, Native)))


def _turns_of(events: Sequence[Event]) -> Iterator[ModelTurn]:
    requests: dict[str, facts.ModelRequestCreated] = {}
    for event in events:
        if isinstance(fact := event.fact, facts.ModelRequestCreated):
            requests[fact.node_id] = fact
        elif isinstance(fact, facts.ModelCompleted | facts.ModelFailed):
            asked = requests[fact.node_id]
            call = (asked.connection, asked.model_id, asked.round, asked.attempt)
            turn = ModelTurn(event.seq, event.timestamp, fact.node_id, *call, fact.usage)
            if isinstance(fact, facts.ModelFailed):
                yield replace(turn, error=fact.error)
            else:
                said = fact.message
                reasoning = "".join(p.text for p in said.parts if isinstance(p, Reasoning))
                yield replace(turn, text=said.text, reasoning=reasoning, tool_calls=said.calls)


@cache
def _standard_plans() -> list[CompiledPlan]:
    from callsheet.compiler.pipeline import check_documents
    from callsheet.spec.library import standard
    from callsheet.spec.packs import Pack

    profiles = (each for each in standard() if each.kind == "Profile")
    graphs = (check_documents(Pack(), each, BUILTIN_TOOLS)[0] for each in profiles)
    return [graph for graph in graphs if graph]
