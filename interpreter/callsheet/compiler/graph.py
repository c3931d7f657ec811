"""The compiled plan: frozen, typed and serialisable.

Every id is resolved, every default filled in, every path cleaned, and every permission worked
out, so the engine never merges or infers. Expressions and templates stay as checked source text.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Annotated, Literal, TypeAlias

from pydantic import ConfigDict, Field

from callsheet.compiler.reach import Reach, reach_from
from callsheet.core.chat import Speaker
from callsheet.core.paths import READ_ONLY_ROOTS, glob_matches, root_of
from callsheet.core.records import JsonObject
from callsheet.core.tools import (
    AWAIT,
    COMMIT,
    DELEGATE,
    FINISH,
    HANDOFF,
    LIST_AGENTS,
    RETURN,
    SWITCH,
    UPDATE_PLAN,
)
from callsheet.spec.base import Model
from callsheet.spec.settings import (
    Artifact,
    Budget,
    Check,
    Component,
    Count,
    DelegationRules,
    Expression,
    ForEach,
    Frame,
    Positive,
    PresetPrompt,
    Repeat,
    RunRules,
    Sampling,
    SkillRules,
    SwitchRules,
    ToolRules,
)


class Compiled(Model):
    model_config = ConfigDict(
        validate_by_name=True, ser_json_bytes="base64", val_json_bytes="base64"
    )


class FileScope(Compiled):
    """The files under the profile's roots that the node's patterns also cover."""

    roots: tuple[str, ...]
    globs: tuple[str, ...]

    def covers(self, path: str) -> bool:
        return root_of(path) in self.roots and any(glob_matches(g, path) for g in self.globs)


class Grant(Compiled):
    """What a node may do, as far as its documents decide. The host may deny more."""

    tools: tuple[str, ...]
    """Exact names, in the catalogue's order. Until a run links them, MCP ones may be patterns."""
    visible: FileScope
    writable: FileScope


class Profile(Compiled):
    id: str
    model: str
    """A role."""
    sampling: Sampling
    instructions: str
    """A template."""
    frame: Frame
    tools: ToolRules
    skills: SkillRules
    visible_roots: tuple[str, ...]
    writable_roots: tuple[str, ...]
    artifacts: tuple[Artifact, ...]
    budget: Budget
    run: RunRules
    description: str = ""
    """What models that may switch or delegate to it are told."""
    prompts: tuple[PresetPrompt, ...] = ()
    """Its preset's."""
    names_preset: bool = False
    """If not, a run's preset serves it."""
    names_frame: bool = False
    """If it names neither, it gets the frame of a run's preset too."""
    summarizer: str | None = None
    """The profile that writes its summaries, if a frame that it is used with asks for any."""
    switch: SwitchRules
    delegation: DelegationRules

    def template_of(self, part: Component) -> str:
        """Empty for a component whose text is no template."""
        if part.type == "AgentInstructions":
            return self.instructions
        return part.text if part.type == "Text" else ""

    @property
    def steering(self) -> dict[str, tuple[str, ...]]:
        """The steering tools that its lists give it, each with the profiles that it can name."""
        subagents, handoff = self.delegation.subagents, self.delegation.handoff
        lists = {
            SWITCH: self.switch.allow,
            LIST_AGENTS: subagents + handoff,
            DELEGATE: subagents,
            AWAIT: subagents,
            HANDOFF: handoff,
        }
        return {tool: ids for tool, ids in lists.items() if ids and self.tools.permits(tool)}


class BaseNode(Compiled):
    id: str
    title: str = ""
    locked: bool = True
    when: Expression | None = None
    timeout_seconds: float | None = Field(default=None, gt=0)
    approval_required: bool = False
    on_failure: Literal["fail", "skip"] = "fail"
    cache_key: Expression | None = None


class ModelNode(BaseNode):
    kind: Literal["model"] = "model"
    profile_id: str
    grant: Grant
    model: str
    """The node's role, else its profile's."""
    frame: Frame | None = None
    """Replaces the profile's."""
    prompt: str
    """A template. A plain profile run has none."""
    reads: tuple[str, ...] = ()
    write_to: str | None = None
    returns: JsonObject | None = None
    """The JSON Schema of the whole result object."""
    expected_artifacts: tuple[str, ...] = ()
    checks: tuple[Check, ...] = ()
    retries: Count
    max_rounds: Positive
    context_budget: Positive | None = None
    history: Count | None = None
    plain: bool = False
    """The single node of a profile run: only `workspace.finish` ends it."""
    literal: bool = False
    """A model wrote the prompt, so it is text and no template."""
    stretch: str | None = None
    """The key, in its plan's `ceilings`, of the unlocked stretch that it belongs to."""
    must_plan: bool = False
    """The first node of a free plan: it may change nothing until it has called `plan.update`."""

    @property
    def is_tool_loop(self) -> bool:
        return self.write_to is None and self.returns is None

    @property
    def promised(self) -> list[str]:
        """The files that it cannot end without."""
        return [*filter(None, [self.write_to]), *self.expected_artifacts]


class ToolNode(BaseNode):
    kind: Literal["tool"] = "tool"
    profile_id: str
    grant: Grant
    tool: str
    args: JsonObject = Field(default_factory=dict)
    """Every string in it is a template."""


class GroupNode(BaseNode):
    kind: Literal["group"] = "group"
    nodes: tuple["Node", ...]
    repeat: Repeat | None = None
    for_each: ForEach | None = None
    parallel: bool = False


class SetNode(BaseNode):
    kind: Literal["set"] = "set"
    assignments: dict[str, Expression] = Field(alias="set")
    """Each state field, or path in one, with its expression."""


class SubPlanNode(BaseNode):
    kind: Literal["plan"] = "plan"
    plan_id: str
    args: JsonObject = Field(default_factory=dict, alias="with")
    """The sub-plan's inputs. Every string in it is a template."""


Node: TypeAlias = Annotated[
    ModelNode | ToolNode | GroupNode | SetNode | SubPlanNode, Field(discriminator="kind")
]

IMPLICIT_COMMIT = "(commit)"
"""The id of the tool node that ends a plan in which no node commits. No creator's id has `(`."""


class Ceiling(Compiled):
    """The most that an unlocked stretch may do, however it is edited, switched or delegated."""

    grant: Grant
    profiles: tuple[str, ...]
    roles: tuple[str, ...]
    max_rounds: Positive
    """Of all its nodes and their subagents together."""


class Plan(Compiled):
    id: str
    mode: Literal["strict", "hybrid", "free"] = "strict"
    commit: bool = True
    """Only the main plan's counts."""
    state: dict[str, JsonObject] = Field(default_factory=dict)
    """Each field's JSON Schema, with a `default`. Plans share a field by its name."""
    outputs: dict[str, Expression] = Field(default_factory=dict)
    ceilings: dict[str, Ceiling] = Field(default_factory=dict)
    inputs: dict[str, JsonObject] = Field(default_factory=dict)
    """Each field's JSON Schema. One without a `default` is required."""
    budget: Budget
    nodes: tuple[Node, ...]


Fetched: TypeAlias = tuple[tuple[Speaker, str], ...]


class CompiledPlan(Compiled):
    format: Literal["callsheet.plan/1"] = "callsheet.plan/1"
    main: str
    plans: dict[str, Plan]
    profile_id: str
    """The run's own profile, which gives its artifacts, its presentation and a budget."""
    profiles: dict[str, Profile]
    files: dict[str, str] = Field(default_factory=dict)
    """The pack's text files, by their `pack/...` paths. Linking adds those under `mcp/`."""
    fetched: dict[str, Fetched] = Field(default_factory=dict)
    """What servers gave for MCP components, by each one's `key`. Linking fills it."""
    card: bytes | None = None
    """The pack's card file, unread: the host reads cards."""
    lorebooks: dict[str, bytes] = Field(default_factory=dict)
    """Its lorebook files by name, also unread."""
    skills: dict[str, bytes] = Field(default_factory=dict)
    """The files in its `skills/`, which only the skill tools and the Skill component reach."""

    @property
    def plan(self) -> Plan:
        return self.plans[self.main]

    @property
    def profile(self) -> Profile:
        return self.profiles[self.profile_id]

    @property
    def must_commit(self) -> bool:
        return self.plan.commit and self.profile.run.presentation == "foreground"

    @cached_property
    def state_fields(self) -> dict[str, JsonObject]:
        return {name: field for plan in self.plans.values() for name, field in plan.state.items()}

    @cached_property
    def own_grant(self) -> Grant:
        """For expressions that belong to no model node or tool node."""
        visible = FileScope(roots=(*self.profile.visible_roots, *READ_ONLY_ROOTS), globs=("**",))
        return Grant(tools=(), visible=visible, writable=FileScope(roots=(), globs=()))

    @cached_property
    def acting_nodes(self) -> tuple[ModelNode | ToolNode, ...]:
        nodes = (node for plan in self.plans.values() for node in walk(plan.nodes))
        return tuple(node for node in nodes if isinstance(node, ModelNode | ToolNode))

    @cached_property
    def model_nodes(self) -> tuple[ModelNode, ...]:
        return tuple(node for node in self.acting_nodes if isinstance(node, ModelNode))

    @cached_property
    def roles(self) -> tuple[str, ...]:
        """All that a run could come to use."""
        others = [id for node in self.model_nodes for id in self.reach_of(node).everyone]
        others += filter(None, (each.summarizer for each in self.profiles.values()))
        roles = [node.model for node in self.model_nodes]
        roles += (self.profiles[id].model for id in others)
        ceilings = (each for plan in self.plans.values() for each in plan.ceilings.values())
        others += (id for ceiling in ceilings for id in ceiling.profiles)
        for id in dict.fromkeys([node.profile_id for node in self.model_nodes] + others):
            roles += self.profiles[id].switch.fallback_models
        return tuple(dict.fromkeys(roles))

    @cached_property
    def granted_tools(self) -> frozenset[str]:
        """All that a run could come to use. Only steering tools can be had beyond the grants."""
        tools = {name for node in self.acting_nodes for name in node.grant.tools}
        leaders = {id for node in self.model_nodes for id in self.reach_of(node).successors}
        for ceiling in (each for plan in self.plans.values() for each in plan.ceilings.values()):
            tools.update(ceiling.grant.tools)
            if UPDATE_PLAN in ceiling.grant.tools:
                tools.add(FINISH)
                leaders.update(ceiling.profiles)
        tools.update(name for id in leaders for name in self.profiles[id].steering)
        return frozenset(tools | {RETURN} if DELEGATE in tools else tools)

    @cached_property
    def mentions_mcp(self) -> bool:
        """A quick look, which spares most runs the work of linking."""
        return bool(re.search(r'mcp[./]|"Mcp', self.journal_text))

    def node_at(self, where: Sequence[str | int]) -> str | None:
        """The id of the innermost node on a way into the graph's JSON."""
        nodes, id = (
            self.plans[str(where[1])].nodes if where[0] == "plans" and where[1:] else (),
            None,
        )
        for key, index in zip(where[2::2], where[3::2], strict=False):
            if not nodes or key != "nodes" or not isinstance(index, int):
                break
            node = nodes[index]
            id, nodes = node.id, node.nodes if node.kind == "group" else ()
        return id

    def with_plans(self, plans: dict[str, Plan]) -> "CompiledPlan":
        return self.with_parts(plans=plans)

    def with_parts(self, **changed: Mapping[str, object]) -> "CompiledPlan":
        """Built afresh: a copy would carry along what this one has cached."""
        parts = {name: getattr(self, name) for name in CompiledPlan.model_fields}
        parts.update(changed)
        return CompiledPlan.model_construct(**parts)

    def reach_of(self, node: ModelNode) -> Reach:
        return self.reach(node.profile_id, node.grant.tools)

    def reach(self, profile_id: str, tools: Iterable[str]) -> Reach:
        """Where a model can get to from that profile, with those tools to start with."""
        key = profile_id, frozenset(tools)
        if key not in self._reaches:
            self._reaches[key] = reach_from(*key, lambda id: self.profiles[id].steering)
        return self._reaches[key]

    @cached_property
    def _reaches(self) -> dict[tuple[str, frozenset[str]], Reach]:
        return {}

    @cached_property
    def last_committer(self) -> ModelNode | ToolNode | None:
        """The run's last chance of a commit."""
        nodes = reversed(list(self.in_order(self.plan.nodes)))
        acting = (node for node in nodes if isinstance(node, ModelNode | ToolNode))
        return next((node for node in acting if COMMIT in node.grant.tools), None)

    def in_order(self, nodes: tuple[Node, ...]) -> Iterator[Node]:
        """As `walk`, with the nodes of each sub-plan wherever it is called."""
        for node in walk(nodes):
            yield node
            if isinstance(node, SubPlanNode):
                yield from self.in_order(self.plans[node.plan_id].nodes)

    @cached_property
    def journal_text(self) -> str:
        """What a run freezes. What the host reads is left out, and frozen once it is read."""
        return self.model_dump_json(exclude={"card", "lorebooks", "skills"})


def walk(nodes: tuple[Node, ...]) -> Iterator[Node]:
    for node in nodes:
        yield node
        if isinstance(node, GroupNode):
            yield from walk(node.nodes)
