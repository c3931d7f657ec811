"""The prompt that a node would get. The engine is stepped, in memory, until it would send it."""

from collections import deque
from collections.abc import Collection, Iterator
from os import PathLike
from typing import Unpack
from uuid import uuid4

import msgspec
from msgspec.structs import replace

from callsheet.compiler import compile_path
from callsheet.compiler.graph import CompiledPlan, GroupNode, ModelNode, Node, walk
from callsheet.compiler.script_names import name_of, named_nodes
from callsheet.core import facts, limits
from callsheet.core.errors import UsageError
from callsheet.core.events import Event, Fact
from callsheet.core.paths import is_glob
from callsheet.core.records import Json, JsonObject, Record, plain_json
from callsheet.core.spelling import choices_help
from callsheet.core.tokens import message_tokens
from callsheet.engine.effects import Effects, Ports
from callsheet.engine.fold import fold
from callsheet.engine.state import Execution, RunState
from callsheet.engine.step import step
from callsheet.host.authoring.onlookers import Onlooker
from callsheet.host.config import ConfigSource, home_folder
from callsheet.host.starting.freezing import freeze
from callsheet.host.starting.linking import Rehearsal, link
from callsheet.host.starting.presets import with_preset
from callsheet.host.starting.requests import RunOptions, check_options
from callsheet.host.testing.placeholders import placeholder_value
from callsheet.host.toolbox import Tools, require_tools

_WRITE = "workspace.write_file"


class PromptMessage(Record, frozen=True):
    role: str
    text: str
    tokens: int


class Prompt(Record, frozen=True):
    node_id: str
    profile_id: str
    role: str
    tokens: int
    """Our estimate, with the tools' definitions."""
    messages: list[PromptMessage]
    tools: tuple[str, ...]
    components: list[facts.ComponentUse]
    """One that was left out has no tokens, and a note that says why."""
    placeholders: JsonObject
    """What stood in for each earlier result, file and summary."""

    def as_json(self) -> JsonObject:
        return plain_json(self)


async def preview(
    plan: CompiledPlan | str | PathLike[str],
    node: str,
    *,
    home: str | PathLike[str] | None = None,
    config: ConfigSource = None,
    model: str | None = None,
    tools: Tools = (),
    **options: Unpack[RunOptions],
) -> Prompt:
    """The node's first prompt in a run with these options. No model is called, and nothing saved.

    A node of a sub-plan is `CALLER/ID`.
    """
    check_options(options)
    services = Onlooker(home_folder(home), config, model, None, None, tools)
    graph = plan if isinstance(plan, CompiledPlan) else compile_path(plan, services.catalogue)
    if (preset := options.get("preset")) is not None:
        graph = with_preset(graph, preset, services.catalogue)
    require_tools(graph.granted_tools, services.catalogue)
    name, run_id = _model_node(graph, node), f"run_{uuid4()}"
    async with services.opened:
        linked = await link(services, graph, Rehearsal())
        created, _ = await freeze(services, run_id, linked, options, services.opened)
        # Placeholders may take a turn that leaves the node without something that it reads.
        for takes_every_turn in (False, True):
            state = RunState(run_id, _leading_to(linked.plan, name, takes_every_turn), created, 0.0)
            if prompt := await _DryRun(state, name, services.ports_for(None)).play():
                return prompt
    reason = state.error.message if state.error else "The run ends before it."
    raise UsageError("explain.no_prompt", f"The prompt of `{name}` cannot be built. {reason}")


def _model_node(graph: CompiledPlan, name: str) -> str:
    nodes = named_nodes(graph)
    prompted = [each for each, node in nodes.items() if node.kind == "model"]
    if name in nodes and name not in prompted:
        message = f"`{name}` is a {nodes[name].kind} node, and only a model node has a prompt."
        raise UsageError("explain.no_prompt", f"{message} {choices_help(None, prompted)}".strip())
    called = (each for each in prompted if each.endswith(f"/{name}"))
    if found := name if name in prompted else next(called, None):
        return found
    message = f"The plan has no node `{name}`. {choices_help(name, prompted)}"
    raise UsageError("explain.unknown_node", message.strip())


def _leading_to(graph: CompiledPlan, name: str, takes_every_turn: bool) -> CompiledPlan:
    """The graph with nothing on the way to the node that could pass it by."""
    nodes, parts = named_nodes(graph), name.split("/")
    goals = {id(nodes["/".join(parts[:end])]) for end in range(1, len(parts) + 1)}

    def eased(node: Node) -> Node:
        changes: JsonObject = {"approval_required": False}
        if any(id(each) in goals for each in walk((node,))):
            changes |= {"when": None, "cache_key": None, "on_failure": "fail"}
        elif takes_every_turn:
            changes |= {"when": None, "on_failure": "skip"}
        if isinstance(node, GroupNode):
            changes["nodes"] = tuple(map(eased, node.nodes))
            if node.repeat and node.repeat.until and "cache_key" not in changes:
                # No placeholder can say how many passes there would be.
                changes["repeat"] = node.repeat.model_copy(update={"until": "true"})
        return node.model_copy(update=changes)

    plans = graph.plans.items()
    return graph.with_plans(
        {
            key: plan.model_copy(update={"nodes": tuple(map(eased, plan.nodes))})
            for key, plan in plans
        }
    )


class _DryRun:
    def __init__(self, state: RunState, goal: str, ports: Ports) -> None:
        self._state, self._goal = state, goal
        self._effects = Effects(state, ports, lambda _: None)
        self._placeholders: JsonObject = {}
        self._uses: list[facts.ComponentUse] = []
        read = (path for node in state.plan.model_nodes for path in node.reads)
        required = (each.path for each in state.plan.profile.artifacts if each.required)
        self._needed = [path for path in dict.fromkeys([*read, *required]) if not is_glob(path)]

    async def play(self) -> Prompt | None:
        """None if the run ends first."""
        state = self._state
        due: deque[Fact] = deque()
        for _ in range(limits.PREVIEW_EVENTS):
            if not due:
                due += step(state)
            if not due:
                return None
            fact = due.popleft()
            is_goal = name_of(getattr(fact, "node_id", "")) == self._goal
            match fact:
                case facts.ModelRequestCreated() if is_goal:
                    return self._prompt(state.active[fact.node_id])
                case facts.ModelRequestCreated():
                    due += self._placeholder_work(state.active[fact.node_id])
                    continue
                case facts.ContextAssembled() if is_goal:
                    self._uses[:0] = fact.components
                case facts.ContextComponentSkipped() if is_goal:
                    self._uses.append(facts.ComponentUse(fact.component, 0, fact.reason))
                case facts.SummariesFound():
                    fact = self._with_every_summary(fact)
                case facts.PlanItemsChosen(items=[]):
                    fact = replace(fact, items=self._items_for(state.active[fact.node_id]))
                case facts.ToolCallStarted() if state.tools[fact.tool].source != "builtin":
                    schema = state.tools[fact.tool].output_schema or {}
                    value = self._stand_in(f"nodes.{name_of(fact.node_id)}", schema)
                    due.append(facts.ToolCallCompleted(fact.node_id, fact.tool, None, "", value))
                    continue
                case facts.ToolCallAwaitingApproval():
                    due.append(facts.ToolCallApproved(fact.node_id, fact.tool))
            fold(state, Event(state.seq + 1, state.run_id, 0.0, fact))
            if isinstance(fact, facts.Intent):
                due += await self._effects.perform(fact)
        message = f"More than {limits.PREVIEW_EVENTS:,} events come before `{self._goal}`."
        raise UsageError("explain.no_prompt", message)

    def _prompt(self, at: Execution) -> Prompt:
        talk = at.conversation
        assert talk
        messages = [PromptMessage(m.role, m.text, message_tokens(m)) for m in talk.messages]
        tools = tuple(tool.name for tool in talk.tools)
        about = (self._goal, at.profile.id, at.role, talk.tokens)
        return Prompt(*about, messages, tools, self._uses, self._placeholders)

    def _placeholder_work(self, at: Execution) -> Iterator[Fact]:
        """In place of the node's conversation, so that no check or budget can stop it."""
        node, name = at.node, name_of(at.key)
        assert isinstance(node, ModelNode)
        fields = self._stand_in(f"nodes.{name}", node.returns) if node.returns else {}
        text = msgspec.json.encode(fields).decode() if node.returns else _mark(f"{name}'s reply")
        self._placeholders.setdefault(f"nodes.{name}", text)
        files = {path: _content(path, name) for path in self._files_of(at, node)}
        for path, content in (files | ({node.write_to: text} if node.write_to else {})).items():
            self._placeholders[path] = content
            yield facts.WorkspaceFileWritten(at.key, path, "replace", content)
        yield facts.PlanNodeCompleted(at.key, {"text": text, **fields})

    def _files_of(self, at: Execution, node: ModelNode) -> Collection[str]:
        """Those that it must write, and those that it may and that others will need."""
        missing = (path for path in self._needed if path not in self._state.workspace.files)
        may_write = filter(at.grant.writable.covers, missing) if _WRITE in at.grant.tools else ()
        return [*node.expected_artifacts, *may_write]

    def _with_every_summary(self, found: facts.SummariesFound) -> Fact:
        intent = self._state.active[found.node_id].intent
        assert isinstance(intent, facts.SummariesConsulted)
        missing = {key: _mark("a summary") for key in intent.keys if key not in found.summaries}
        if missing:
            self._placeholders["summaries"] = _mark("a summary")
        return replace(found, summaries=found.summaries | missing)

    def _items_for(self, at: Execution) -> list[Json]:
        """A loop over nothing gets one item, if the node is in it."""
        loop = at.node
        assert isinstance(loop, GroupNode) and loop.for_each
        inside = (name_of(at.place.key_of(node)) for node in walk(loop.nodes))
        if not any(f"{self._goal}/".startswith(f"{name}/") for name in inside):
            return []
        root, *path = loop.for_each.items.strip().split(".")
        fields = {"state": self._state.plan.state_fields, "inputs": at.place.plan.inputs}
        schema: JsonObject = {"properties": fields.get(root, {})}
        for key in path:
            schema = schema.get("properties", {}).get(key, {})
        return [self._stand_in(loop.for_each.name, schema.get("items", {}))]

    def _stand_in(self, name: str, schema: JsonObject) -> Json:
        self._placeholders[name] = value = _marked(placeholder_value(schema), name)
        return value


def _mark(what: str) -> str:
    return f"[placeholder: {what}]"


def _content(path: str, writer: str) -> str:
    return "{}" if path.endswith(".json") else _mark(f"{path}, as {writer} writes it")


def _marked(value: Json, name: str) -> Json:
    if isinstance(value, dict):
        return {key: _marked(item, f"{name}.{key}") for key, item in value.items()}
    if isinstance(value, list):
        return [_marked(item, f"{name}[{index}]") for index, item in enumerate(value)]
    return _mark(name) if value == placeholder_value({"type": "string"}) else value
