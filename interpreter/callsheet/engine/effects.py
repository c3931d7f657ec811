"""Carry out intents. Each effect returns the facts that give its outcome."""

from collections.abc import Callable, Container, Mapping

from msgspec import Struct

from callsheet.compiler.graph import ModelNode
from callsheet.core import facts
from callsheet.core.errors import ModelError, ToolError
from callsheet.core.events import Fact
from callsheet.core.model import ModelRequest, Usage
from callsheet.core.ports import ChatStore, MemoReader, ModelChannel, ModelGateway
from callsheet.core.skills import SkillFiles
from callsheet.core.tokens import message_tokens
from callsheet.engine.caching import look_up
from callsheet.engine.calls import answered
from callsheet.engine.commits import save
from callsheet.engine.conversation import Conversation
from callsheet.engine.shelves import shelf_of
from callsheet.engine.state import Execution, RunState
from callsheet.engine.summaries import look_up_summaries
from callsheet.tools.outcome import OUTCOME_UNKNOWN, Caller, Outcome, Surroundings

StandIn = Callable[[RunState, Execution], Outcome | None]
"""Answers a node's call in place of a tool from outside the run, or leaves it to the tool."""


class Ports(Struct, frozen=True):
    gateway: ModelGateway
    chats: ChatStore
    memos: MemoReader
    skills: SkillFiles
    tools: Mapping[str, Caller]
    """By `ToolSpec.source`."""
    stand_in: StandIn | None = None


class Effects:
    def __init__(
        self, state: RunState, ports: Ports, announce: Callable[[facts.ModelDelta], None]
    ) -> None:
        self._state = state
        self._ports = ports
        self._announce = announce
        self._channels: dict[Conversation, ModelChannel] = {}

    async def perform(self, intent: facts.Intent) -> list[Fact]:
        match intent:
            case facts.ModelRequestCreated():
                return [await self._ask(intent)]
            case facts.ToolCallStarted():
                return [await self._call(intent)]
            case facts.CacheConsulted():
                return await look_up(self._state, intent, self._ports.memos)
            case facts.SummariesConsulted():
                return [await look_up_summaries(self._state, intent, self._ports.memos)]
        assert isinstance(intent, facts.CommitRequested)
        return await save(self._state, intent, self._ports.chats)

    async def _call(self, intent: facts.ToolCallStarted) -> Fact:
        at, created = self._state.active[intent.node_id], self._state.created
        call, chat = at.calls[0], created.chat.info if created.chat else None
        try:
            if self._ports.stand_in and (outcome := self._ports.stand_in(self._state, at)):
                return answered(at, outcome)
            shelf = shelf_of(self._state, at, self._ports.skills)
            run_id = self._state.run_id
            call_id = f"{call.first_run or run_id}:{call.seq}"
            around = Surroundings(created.scene, chat, self._ports.chats, shelf, run_id, call_id)
            spec = self._state.tools[call.tool]
            outcome = await self._ports.tools[spec.source](spec, call.args, around)
            for path, text in outcome.files.items():
                _check_room(self._state, path, text, spec.is_repeatable)
            return answered(at, outcome)
        except ToolError as error:
            return facts.ToolCallFailed(at.key, call.tool, call.id, error.failure)

    async def _ask(self, intent: facts.ModelRequestCreated) -> Fact:
        key = intent.node_id
        at = self._state.active[key]
        conversation = at.conversation
        assert conversation and isinstance(at.node, ModelNode)
        request = ModelRequest(
            conversation.messages,
            intent.reserved.output_tokens,
            conversation.tools,
            conversation.profile.sampling.parameters,
            at.node.returns,
            conversation.cache_points,
            _prompt_cache_key(self._state.created),
        )
        try:
            channel = await self._channel(conversation, key)
            response = await channel.ask(
                request, lambda delta: self._announce(facts.ModelDelta(key, delta))
            )
        except ModelError as error:
            blamed = intent.limited_by if error.code == "model.truncated" else None
            return facts.ModelFailed(key, blamed or error.failure, error.usage, error.retry_after)
        if response.usage is not None:
            return facts.ModelCompleted(key, response.message, response.usage)
        output = min(message_tokens(response.message), intent.reserved.output_tokens)
        usage = Usage(intent.reserved.input_tokens, 0, output)
        return facts.ModelCompleted(key, response.message, usage, estimated=True)

    async def _channel(self, conversation: Conversation, key: str) -> ModelChannel:
        if conversation not in self._channels:
            await self.close_channels({at.conversation for at in self._state.active.values()})
            self._channels[conversation] = self._ports.gateway.open_channel(conversation.model, key)
        return self._channels[conversation]

    async def close_channels(self, keep: Container[Conversation | None] = ()) -> None:
        # Which are finished is settled first: another node may open one while this waits.
        for conversation in [each for each in self._channels if each not in keep]:
            if channel := self._channels.pop(conversation, None):
                await channel.aclose()


def _check_room(state: RunState, path: str, text: str, is_repeatable: bool) -> None:
    try:
        state.workspace.check_room(path, len(text))
    except ToolError as error:
        message = f"The tool ran, but its result cannot be kept. {error.message}"
        # Under that code, a retry of the run asks a person before it calls the tool again.
        code = error.code if is_repeatable else OUTCOME_UNKNOWN
        raise ToolError(code, message, "Ask for less.") from None


def _prompt_cache_key(created: facts.RunCreated) -> str:
    if created.thread:
        return created.thread.mark.opening
    return created.workspace_id if created.chat else ""
