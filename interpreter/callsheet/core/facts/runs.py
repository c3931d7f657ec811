"""Facts about a run as a whole."""

from typing import Literal, TypeAlias

from callsheet.core.errors import Failure
from callsheet.core.events import Fact
from callsheet.core.inputs import ChatBinding, Destination, Memory, Scene
from callsheet.core.model import ModelBinding
from callsheet.core.records import JsonObject
from callsheet.core.threads import Thread
from callsheet.core.tools import ToolSpec

Status: TypeAlias = Literal[
    "running", "waiting", "completed", "partial_success", "failed", "cancelled"
]
ENDED = ("completed", "partial_success", "failed", "cancelled")


class RunCreated(Fact, frozen=True):
    plan_id: str
    profile_id: str
    workspace_id: str
    chat: ChatBinding | None
    inputs: JsonObject
    models: dict[str, ModelBinding]
    host_budget: JsonObject
    denied_tools: tuple[str, ...]
    tools: tuple[ToolSpec, ...]
    """Those that some node may call."""
    other_tools: tuple[str, ...]
    """The host's remaining tools, which tell a forbidden call from an invented one."""
    scene: Scene
    memory: Memory
    state: JsonObject
    """The memory's state, as the plan's fields see it."""
    plan: str
    """The compiled plan, as JSON text."""
    shorthand: str | None = None
    """The `--model` that stood for a connection, so that another process can go on with it."""
    thread: Thread | None = None


class StateFieldReset(Fact, frozen=True):
    level = "warn"
    field: str
    reason: str


class FeatureIgnored(Fact, frozen=True):
    """A card or a lorebook uses something that is not honoured. A chat is told once."""

    level = "warn"
    file: str
    reason: str


class McpLeftOut(Fact, frozen=True):
    """A server's tool, resource or prompt that the run goes without."""

    level = "warn"
    server: str
    name: str
    reason: str

    @property
    def line(self) -> str:
        return f"`{self.name}` of the MCP server `{self.server}` is left out: {self.reason}"


class ReplyPassedOver(Fact, frozen=True):
    """The run does not start from the state of the last reply in its finished prompt."""

    level = "warn"
    reason: Literal["unrecognised", "ambiguous", "unfinished"]
    has_state: bool
    """It starts from that of an earlier one."""


class ReplyFinal(Fact, frozen=True):
    """No later commit can follow, so a client that is waiting for the reply can have it.

    Only a run that recognises its replies says this, in a step of its own after `run_committed`.
    """


class RunResumed(Fact, frozen=True):
    denied_tools: tuple[str, ...]
    """By the host that resumes it, in addition to those already denied."""


class RunForked(RunResumed, frozen=True):
    """The events before this one are the parent's, and were paid for by it."""

    parent: str
    from_node: str | None
    """None for a retry, which goes on from where the parent failed or was cancelled."""
    models: dict[str, ModelBinding]
    shorthand: str | None
    destination: Destination | None
    """None if it saves nothing."""

    @property
    def is_retry(self) -> bool:
        return self.from_node is None


class StatusChanged(Fact, frozen=True):
    status: Literal["running", "waiting"]


class ClockRead(Fact, frozen=True):
    """A deadline has come. The event's own time is how the run learns of it."""

    level = "debug"


class RunCompleted(Fact, frozen=True):
    outputs: JsonObject


class RunPartialSuccess(Fact, frozen=True):
    level = "warn"
    error: Failure


class RunFailed(Fact, frozen=True):
    level = "error"
    error: Failure


class RunCancelled(Fact, frozen=True):
    committed: bool


def status_after(fact: Fact) -> Status | None:
    """The status that the fact puts its run in, if it changes it."""
    return fact.status if isinstance(fact, StatusChanged) else _STATUS_AFTER.get(type(fact))


_STATUS_AFTER: dict[type[Fact], Status] = {
    RunResumed: "running",
    RunForked: "running",
    RunCompleted: "completed",
    RunPartialSuccess: "partial_success",
    RunFailed: "failed",
    RunCancelled: "cancelled",
}
