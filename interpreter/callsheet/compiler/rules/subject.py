"""What a rule is given, and what it yields."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar

from callsheet.compiler.graph import (
    CompiledPlan,
    GroupNode,
    ModelNode,
    Node,
    Plan,
    Profile,
    ToolNode,
)
from callsheet.compiler.open_tools import opened
from callsheet.core.tools import Catalogue
from callsheet.spec.diagnostics import Severity
from callsheet.spec.located import Located, Span, Where
from callsheet.spec.settings import Frame

T = TypeVar("T", covariant=True)
V = TypeVar("V")


class Cause(NamedTuple):
    where: Where
    label: str


class Finding(NamedTuple):
    where: Where
    """The way to the value at fault, by the keys of the graph's JSON."""
    code: str
    message: str
    help: str = ""
    severity: Severity = "error"
    within: Span | None = None
    at_key: bool = False
    cause: Cause | None = None


@dataclass(frozen=True)
class Placed(Generic[T]):
    it: T
    where: Where
    doubtful: bool
    """It stands in for something faulty, so a rule should draw no conclusion from it."""

    def at(self, *steps: str | int) -> Where:
        return (*self.where, *steps)


class Step(NamedTuple):
    node: Placed[Node]
    around: tuple[Placed[Node], ...]
    """The groups and sub-plan nodes that it runs within, outermost first."""


class Subject:
    def __init__(
        self, graph: CompiledPlan, tools: Catalogue, positions: Located | None = None
    ) -> None:
        self.graph = graph
        self.tools = opened(tools)
        self._positions = positions

    def is_doubtful(self, where: Where) -> bool:
        return self._positions is not None and self._positions.nearest(where).doubtful

    def _placed(self, it: V, *where: str | int) -> Placed[V]:
        return Placed(it, where, self.is_doubtful(where))

    @cached_property
    def plans(self) -> list[Placed[Plan]]:
        return [self._placed(plan, "plans", id) for id, plan in self.graph.plans.items()]

    @cached_property
    def profiles(self) -> list[Placed[Profile]]:
        return [self._placed(each, "profiles", id) for id, each in self.graph.profiles.items()]

    def plan(self, id: str) -> Placed[Plan]:
        return self._placed(self.graph.plans[id], "plans", id)

    def children(self, parent: Placed[Plan | Node]) -> list[Placed[Node]]:
        nodes = parent.it.nodes if isinstance(parent.it, Plan | GroupNode) else ()
        return [self._placed(node, *parent.at("nodes", index)) for index, node in enumerate(nodes)]

    def nodes_in(self, parent: Placed[Plan | Node]) -> Iterator[Placed[Node]]:
        """Every node beneath it, in the order in which they start."""
        for node in self.children(parent):
            yield node
            yield from self.nodes_in(node)

    def steps_from(
        self, node: Placed[Node], around: tuple[Placed[Node], ...] = ()
    ) -> Iterator[Step]:
        """The node and all that it runs, through sub-plans too."""
        yield Step(node, around)
        for child in self.children(self.plan(node.it.plan_id) if node.it.kind == "plan" else node):
            yield from self.steps_from(child, (*around, node))

    @cached_property
    def steps(self) -> list[Step]:
        nodes = self.children(self.plan(self.graph.main))
        return [step for node in nodes for step in self.steps_from(node)]

    @cached_property
    def nodes(self) -> list[Placed[Node]]:
        return [node for plan in self.plans for node in self.nodes_in(plan)]

    @cached_property
    def model_nodes(self) -> list[Placed[ModelNode]]:
        return [Placed(n.it, n.where, n.doubtful) for n in self.nodes if n.it.kind == "model"]

    @cached_property
    def tool_nodes(self) -> list[Placed[ToolNode]]:
        return [Placed(n.it, n.where, n.doubtful) for n in self.nodes if n.it.kind == "tool"]

    @property
    def working_nodes(self) -> list[Placed[ModelNode | ToolNode]]:
        return [*self.model_nodes, *self.tool_nodes]

    @cached_property
    def frames(self) -> list[Placed[Frame]]:
        owners: list[Placed[Profile | ModelNode]] = [*self.profiles, *self.model_nodes]
        return [Placed(o.it.frame, o.at("frame"), o.doubtful) for o in owners if o.it.frame]

    @cached_property
    def owned_frames(self) -> list[tuple[Placed[Frame], Placed[Profile]]]:
        """Each frame, with the profile that it is used under."""
        owners = {profile.where: profile for profile in self.profiles}
        owners |= {node.where: owners["profiles", node.it.profile_id] for node in self.model_nodes}
        return [(frame, owners[frame.where[:-1]]) for frame in self.frames]

    def needed_files(
        self, node: Placed[ModelNode], *, spare_too: bool = False
    ) -> Iterator[tuple[Where, str]]:
        """Paths and patterns that go into the node's prompt, less those that a frame can spare."""
        for index, path in enumerate(node.it.reads):
            yield node.at("reads", index), path
        profile = self.graph.profiles[node.it.profile_id]
        owner = node.where if node.it.frame else ("profiles", profile.id)
        for index, part in enumerate((node.it.frame or profile.frame).components):
            if part.type == "WorkspaceFile" and (part.required or spare_too):
                yield (*owner, "frame", "components", index, "path"), part.path

    def promised_files(self, node: Placed[ModelNode]) -> Iterator[tuple[Where, str]]:
        if node.it.write_to is not None:
            yield node.at("writeTo"), node.it.write_to
        for index, path in enumerate(node.it.expected_artifacts):
            yield node.at("expectedArtifacts", index), path
