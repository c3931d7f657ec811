"""The state of a run. Only `fold` changes it, and only in answer to an event.

The nodes under way form a tree, so a step looks at them alone, however long the plan is. Loops,
sub-plans and subagents are all nodes with children.
"""

from collections import Counter, deque
from collections.abc import Iterator

from msgspec import Struct, field

from callsheet.compiler.graph import CompiledPlan, Grant, GroupNode, ModelNode, Node, Plan, Profile
from callsheet.context.pieces import PastCall
from callsheet.core.chat import Placement
from callsheet.core.errors import Failure
from callsheet.core.facts import (
    FileChange,
    Intent,
    ModelRequestCreated,
    RunCreated,
    Status,
    WorkspaceFileWritten,
)
from callsheet.core.inputs import Destination
from callsheet.core.model import Message
from callsheet.core.ports import Memo
from callsheet.core.records import Json, JsonObject
from callsheet.core.skills import SKILL_TOOLS
from callsheet.core.tools import ToolSpec
from callsheet.engine.budgets import Account
from callsheet.engine.conversation import Call, Conversation, described
from callsheet.spec.settings import Budget
from callsheet.workspace.artifacts import Assembly
from callsheet.workspace.files import Workspace

_PLACEMENTS: dict[str, Placement] = {
    "swipe": "swipe",
    "regenerate": "replace",
    "continue": "update",
}


class Place(Struct, frozen=True):
    """Where in the run a node stands: its plan, and the passes of the loops around it."""

    plan: Plan
    inputs: JsonObject
    results: JsonObject
    """Shared by all the nodes of one entry into the plan."""
    variables: JsonObject = {}
    prefix: str = ""
    suffix: str = ""

    def key_of(self, node: Node) -> str:
        return f"{self.prefix}{node.id}{self.suffix}"


class Deadline(Struct, frozen=True):
    since: float
    at: float
    """On the run's own clock."""
    account: Account | None
    """None for the node's own timeout."""


class Touched(Struct):
    """A file that a node, or its children, has changed."""

    before: str | None
    version: int = 0
    """The file's, after their last change."""
    is_shared: bool = False
    """Whether a concurrent node's change came between two of theirs."""
    changes: list[FileChange] = []
    """Their own, less those that have been undone."""

    @property
    def is_appended_to(self) -> bool:
        return all(isinstance(c, WorkspaceFileWritten) and c.mode == "append" for c in self.changes)


class Footprint(Struct):
    """What a node and its children have changed, kept if that may be undone or cached."""

    files: dict[str, Touched] = {}
    state: JsonObject = {}
    """Each field as it was before."""


class Stretch(Struct):
    rounds_left: int


class Execution(Struct, eq=False):
    """A node under way."""

    key: str
    node: Node
    parent: "Execution | None"
    place: Place
    grant: Grant
    accounts: tuple[Account, ...] = ()
    deadlines: tuple[Deadline, ...] = ()
    intent: Intent | None = None
    """An effect under way, other than a model call."""
    awaiting: int | None = None
    """The event that asked a person."""
    approved: bool = False
    rejection: str | None = None
    cache_key: str | None = None
    reused: bool = False
    footprint: Footprint | None = None

    # Of a node with children
    inner: Place | None = None
    """Where its children stand. None before a sub-plan is entered, and between passes."""
    children: "dict[str, Execution]" = {}
    pending: deque[Node] = field(default_factory=deque)
    taken: list[Node] = []
    """Those of this pass that have started, or been skipped."""
    stretches: dict[str, Stretch] = {}
    passes: int = 0
    is_satisfied: bool = False
    items: list[Json] | None = None
    collected: dict[str, list[Json]] = {}

    # Of a model node or a tool node
    profiles: tuple[Profile, ...] = ()
    """Its profile, after those that switched or delegated to it. All their approvals hold."""
    turn: list[Call] = []
    """The calls of the latest reply, in its order."""
    calls: deque[Call] = field(default_factory=deque)
    """Those not answered yet, in the order in which they will run."""
    written: set[str] = set()

    # Of a model node
    role: str = ""
    spent_roles: set[str] = set()
    """Those whose retries have run out."""
    conversation: Conversation | None = None
    carried: list[str] = []
    """What the next conversation is told of the earlier ones."""
    summarizing: dict[str, str] = {}
    """The key of each summary that it has asked for and not yet got, by the child's id."""
    rounds_before_switch: int = 0
    request: ModelRequestCreated | None = None
    reply: Message | None = None
    """A reply with no tool call, which has yet to be judged."""
    rounds: int = 0
    attempts: int = 0
    """Failed requests since the last reply."""
    model_error: Failure | None = None
    retry_at: float = 0.0
    feedback: Counter[str] = field(default_factory=Counter)
    streaks: dict[tuple[str, str], int] = {}
    """For how many turns running each failure has come back."""
    to_hydrate: dict[str, None] = {}
    stretch: Stretch | None = None
    has_planned: bool = False
    switches: int = 0
    tasks: dict[str, str | None] = {}
    """What it has delegated, each with its report once it has ended."""

    @property
    def profile(self) -> Profile:
        return self.profiles[-1]

    @property
    def is_subagent(self) -> bool:
        return self.parent is not None and self.node.id in self.parent.tasks

    def lineage(self) -> "Iterator[Execution]":
        """Itself, then each node around it."""
        at: Execution | None = self
        while at:
            yield at
            at = at.parent

    def rest_of_stretch(self) -> list[ModelNode]:
        """The pending nodes that this one may replace."""
        assert self.parent and isinstance(self.node, ModelNode)
        rest = []
        for node in self.parent.pending:
            if not isinstance(node, ModelNode) or node.stretch != self.node.stretch:
                break
            rest.append(node)
        return rest

    def charge_to(self, account: Account, now: float) -> None:
        if account not in self.accounts:
            self.accounts += (account,)
            if (most := account.limit.max_seconds) is not None:
                self.deadlines += (Deadline(now, now + most - account.seconds, account),)


class Commit(Struct, frozen=True):
    assembly: Assembly
    message_id: str | None
    cursor: str | None


class RunState:
    def __init__(self, run_id: str, plan: CompiledPlan, created: RunCreated, time: float) -> None:
        self.run_id = run_id
        self.plan = plan
        self.created = created
        self.seq = 1
        self.started = self.time = time
        self.saves = created.chat is not None and created.scene.may_save
        self.is_fork = False
        placement = _PLACEMENTS.get(created.scene.generation_type, "append")
        self.destination = (
            Destination(created.chat.info.cursor, placement) if created.chat else None
        )
        self.inherited: tuple[Account, float, bool] | None = None
        """`total`, `elapsed` and `is_priced`, when it parted from its parent."""
        self.elapsed = 0.0
        """The run's own clock, which stops while it waits or has no process."""
        self.status: Status = "running"
        self.error: Failure | None = None
        self.outputs: JsonObject = {}

        self.values = dict(created.state)
        """The plan's `state`. A value is replaced, never changed in place."""
        self.variables = dict(created.scene.variables)
        self.first_files = plan.files | created.memory.files
        self.workspace = Workspace(self.first_files)
        self.checkpoints = 0
        self.is_committing = False
        self.commits: list[Commit] = []
        self.is_reply_final = False
        self.writers: dict[str, str] = {}
        """By path, the role of the model that last wrote there."""
        self.cached: list[Memo] = []
        """What completed nodes leave for later runs."""

        self.summaries: dict[str, str | None] = {}
        """None for one that the chat does not have yet."""
        self.past_calls: list[PastCall] = []
        self.token_scales: dict[str, float] = {}
        """By model: how many times our estimate its prompts have turned out to be."""
        self.planned: dict[tuple[str, str], str | None] = {}
        """The stretch of each node that an edit has named, by plan and id."""

        self.tools = {spec.name: spec for spec in created.tools}
        self.denied_tools = set(created.denied_tools)
        self.real_names = {name.replace(".", "_"): name for name in created.other_tools}
        self.real_names |= {spec.alias: spec.name for spec in created.tools}
        self.real_names |= {name: name for name in (*created.other_tools, *self.tools)}
        self.tool_calls: Counter[tuple[str, str]] = Counter()
        """By profile and tool. The empty tool name counts what the profile's models called."""
        self.skill_chars: Counter[str] = Counter()
        """What each profile has read of skills."""

        self.total = Account("the host", Budget.model_validate(created.host_budget))
        self.profile_accounts = {
            name: Account(f"profile `{name}`", each.budget) for name, each in plan.profiles.items()
        }
        self.plan_accounts = {
            name: Account(f"plan `{name}`", each.budget) for name, each in plan.plans.items()
        }
        place = Place(plan.plan, created.inputs, {})
        whole = GroupNode(id="", nodes=plan.plan.nodes)
        self.root = Execution(
            "", whole, None, place, plan.own_grant, inner=place, pending=deque(whole.nodes)
        )
        self.root.charge_to(self.total, 0.0)
        self.root.charge_to(self.profile_accounts[plan.profile_id], 0.0)
        self.root.charge_to(self.plan_accounts[plan.main], 0.0)
        self.active = {"": self.root}

    @property
    def remembers(self) -> bool:
        """Whether it leaves anything for later runs. No client is given a fork's reply."""
        in_thread = self.created.thread is not None and not self.is_fork
        return self.saves or (in_thread and self.created.scene.may_save)

    @property
    def is_priced(self) -> bool:
        return all(model.price for model in self.created.models.values())

    def offered(self, profile: Profile, names: tuple[str, ...]) -> tuple[ToolSpec, ...]:
        wording = profile.tools.tool_descriptions
        return tuple(described(self.tools[name], wording.get(name)) for name in names)

    def allowed(self, grant: Grant) -> tuple[str, ...]:
        # With no skill to read, their tools would only cost tokens.
        idle = () if self.created.scene.skills else SKILL_TOOLS
        return tuple(n for n in grant.tools if n not in self.denied_tools and n not in idle)


def checkpoint_id(number: int) -> str:
    return f"checkpoint_{number}"
