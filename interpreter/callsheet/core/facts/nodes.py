"""Facts about nodes: their course, their approvals, and what models change of the plan."""

from typing import Literal

from callsheet.core.errors import Failure
from callsheet.core.events import Fact
from callsheet.core.records import Json, JsonObject


class NodeFact(Fact, frozen=True):
    node_id: str
    """Names one execution of a node."""


class Intent(NodeFact, frozen=True):
    pass


# Nodes


class PlanNodeStarted(NodeFact, frozen=True):
    parent: str
    kind: str
    title: str = ""


class PlanNodeCompleted(NodeFact, frozen=True):
    result: Json = None


class PlanNodeFailed(NodeFact, frozen=True):
    level = "error"
    error: Failure


class PlanNodeSkipped(NodeFact, frozen=True):
    """Either `when` was false and it never started, or it failed and its changes are undone."""

    parent: str
    kind: str
    reason: Literal["when", "failed"]
    title: str = ""
    error: Failure | None = None


class PlanNodeStopped(NodeFact, frozen=True):
    """The node was under way when another failed, or the run was cancelled."""


class PlanItemsChosen(NodeFact, frozen=True):
    items: list[Json]


class PlanPassStarted(NodeFact, frozen=True):
    index: int


class PlanPassEnded(NodeFact, frozen=True):
    index: int
    until: bool | None = None


class SubPlanEntered(NodeFact, frozen=True):
    plan_id: str
    inputs: JsonObject


class StateChanged(NodeFact, frozen=True):
    values: JsonObject


class CacheConsulted(Intent, frozen=True):
    level = "debug"
    key: str


class CacheMissed(NodeFact, frozen=True):
    level = "debug"


class CacheHit(NodeFact, frozen=True):
    """The node's changes follow, as facts of their own."""

    results: JsonObject


class PlanUpdated(NodeFact, frozen=True):
    reason: str
    nodes: list[JsonObject]
    """Compiled. They replace the pending nodes of the editor's stretch."""


class ProfileSwitched(NodeFact, frozen=True):
    profile_id: str
    via: Literal["switch", "handoff"]
    note: str


class ProfileSwitchDenied(NodeFact, frozen=True):
    level = "warn"
    reason: str


class TaskDelegated(NodeFact, frozen=True):
    """The task then runs as a node inside the one that gave it."""

    task_id: str
    profile_id: str
    task: str


class PlanPolicyViolation(NodeFact, frozen=True):
    level = "error"
    tool: str
    reason: str


# Approvals


class PlanNodeAwaitingApproval(NodeFact, frozen=True):
    pass


class PlanNodeApproved(NodeFact, frozen=True):
    pass


class PlanNodeRejected(NodeFact, frozen=True):
    level = "warn"
    reason: str


class ToolCallAwaitingApproval(NodeFact, frozen=True):
    tool: str
    call_id: str | None
    args: Json
    outcome_unknown: bool = False
    """The call was made before, and may have taken effect. To approve is to make it again."""


class ToolCallApproved(NodeFact, frozen=True):
    tool: str


class ToolCallDenied(NodeFact, frozen=True):
    level = "warn"
    tool: str
    reason: str


class WorkspaceFileEdited(NodeFact, frozen=True):
    """By the person who approves."""

    path: str
    content: str
