"""One node's exchange with one model. Its messages only ever grow."""

import msgspec
from msgspec import Struct, field

from callsheet.compiler.graph import Profile
from callsheet.core.errors import Failure
from callsheet.core.model import Message, ModelBinding, Text, ToolCall, ToolResult, Usage
from callsheet.core.records import Json
from callsheet.core.tokens import message_tokens, schema_tokens
from callsheet.core.tools import ToolSpec
from callsheet.spec.settings import ToolDescription
from callsheet.workspace.sight import Sight

# Some servers count only the tokens that missed their cache, so a report can lower the estimate
# only this far.
_LEAST_SHARE_OF_ESTIMATE = 0.6
# In a shorter prompt, what a server adds of its own says nothing of its tokenizer.
_TELLING_TOKENS = 500
_LARGEST_SCALE = 2.0


class Call(Struct, eq=False):
    """A tool call, made by a model or by a tool node."""

    tool: str
    """The real name, if the call names a real tool."""
    args: Json
    source: ToolCall | None = None
    unparsed: str = ""
    """Why the arguments are not JSON."""
    requested: bool = False
    approved: bool = False
    seq: int = 0
    """The event that requested it."""
    first_run: str = ""
    """The run in which that was, if this one has inherited it."""
    was_started: bool = False
    is_in_doubt: bool = False
    """It may have taken effect, and is not repeatable, so a person decides."""
    text: str = ""
    value: Json = None
    error: Failure | None = None

    @property
    def id(self) -> str | None:
        return self.source.id if self.source else None

    @classmethod
    def made_by_model(cls, source: ToolCall, tool: str) -> "Call":
        try:
            return cls(tool, msgspec.json.decode(source.arguments.strip() or "{}"), source)
        except (msgspec.DecodeError, RecursionError) as error:
            return cls(tool, None, source, unparsed=str(error))


class Conversation(Struct, eq=False):
    profile: Profile
    model: ModelBinding
    tools: tuple[ToolSpec, ...]
    scale: float
    """How many times our estimate this model's prompts have turned out to be."""
    messages: list[Message] = []
    sight: Sight = field(default_factory=Sight)
    tokens: int = 0
    """The size of the next request, as well as we know it."""
    opening: int = 0
    """How many messages it began with."""
    cache_points: tuple[int, ...] = ()
    rounds: int = 0
    _estimate: int = 0

    def __post_init__(self) -> None:
        self._estimate = schema_tokens(self.tools)
        self.tokens = int(self._estimate * self.scale)

    def add(self, message: Message) -> None:
        self.messages.append(message)
        size = message_tokens(message)
        self.tokens += int(size * self.scale)
        self._estimate += size

    def add_reply(self, message: Message, usage: Usage) -> None:
        self.tokens = max(usage.input_tokens, int(self._estimate * _LEAST_SHARE_OF_ESTIMATE))
        if self._estimate >= _TELLING_TOKENS:
            ratio = min(usage.input_tokens / self._estimate, _LARGEST_SCALE)
            self.scale = max(self.scale, ratio)
        self.rounds += 1
        self.add(message)

    def transcript(self) -> list[str]:
        """What has happened, in words that any model can take over: no ids, no native data."""
        lines = []
        for message in self.messages[self.opening :]:
            for part in message.parts:
                if isinstance(part, Text) and part.text.strip():
                    lines.append(f"[{message.role}] {part.text}")
                elif isinstance(part, ToolCall):
                    lines.append(f"[called {part.name}] {part.arguments}")
                elif isinstance(part, ToolResult):
                    lines.append(f"[result of {part.name}] {part.text}")
        return lines

    def add_results(self, calls: list[Call]) -> None:
        self.sight.deliver()
        for call in calls:
            assert call.source
            result = ToolResult(call.id, call.source.name, call.text, call.error is not None)
            self.add(Message("tool", (result,)))


def described(spec: ToolSpec, wording: ToolDescription | None) -> ToolSpec:
    """The tool in a profile's own words."""
    if wording is None:
        return spec
    properties = {
        name: {**schema, "description": text} if (text := wording.properties.get(name)) else schema
        for name, schema in spec.input_schema.get("properties", {}).items()
    }
    return msgspec.structs.replace(
        spec,
        description=wording.description or spec.description,
        input_schema={**spec.input_schema, "properties": properties},
    )
