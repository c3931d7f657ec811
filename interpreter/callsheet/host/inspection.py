"""What a `Host` can be asked without anything changing: files, turns, tools and prompts."""

import asyncio
from collections.abc import Iterator, Sequence
from functools import cache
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
from callsheet.host.starting.requests import RunOptions
from callsheet.host.upkeep import Upkeep
from callsheet.host.views.points import standing_at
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


class Inspection(Upkeep):
    async def files_at(self, run: str, point: str | int = "end") -> dict[str, str]:
        """The run's workspace at a point, by path: for a node, as it left them."""
        events = await self._journal_of(run)
        files, _ = await asyncio.to_thread(standing_at, events, point, "after")
        return dict(sorted(files.items()))

    async def turns(self, run: str) -> list[ModelTurn]:
        return list(_turns_of(await self._journal_of(run)))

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
        source, model = services.config_source, services.model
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
