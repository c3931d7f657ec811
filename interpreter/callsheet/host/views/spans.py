"""Fold a run's events into spans, named as OpenTelemetry's GenAI conventions (1.41) name them.

A span is made whole by the event that ends it, from the journal alone. So whichever process writes
that event reports the same span, and no other does. Only names, numbers and error codes are
copied: an error's message may quote a reply, and so may a name that a model made up.
"""

import re
from collections.abc import Mapping
from typing import TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from callsheet.core import facts
from callsheet.core.errors import Failure
from callsheet.core.events import Event
from callsheet.core.model import Usage
from callsheet.gateway import Connection
from callsheet.host.views.reports import NODE_ENDINGS

Attributes: TypeAlias = dict[str, str | int]

ROOT = 1
_MADE_UP = "(by-model)"
_PROVIDERS = {
    "openai-chat": "openai",
    "openai-responses": "openai",
    "claude": "anthropic",
    "gemini": "gcp.gemini",
    "gemini-interactions": "gcp.gemini",
}


class Span(Struct):
    run_id: str
    seq: int
    """Of the event that began it."""
    parent: int | None
    name: str
    attributes: Attributes
    start: float
    end: float = 0.0
    is_remote_call: bool = False
    forked_from: str | None = None


class Spans:
    def __init__(self, connections: Mapping[str, Connection]) -> None:
        self._connections = connections
        self._nodes: dict[str, Span] = {}
        self._requests: dict[str, Span] = {}
        self._calls: dict[str, Span] = {}
        self._shared: Attributes = {}
        self._real_tools: set[str] = set()
        self._written_nodes: set[str] = set()

    def add(self, event: Event) -> list[Span]:
        """Gives the spans that the event ends."""
        match fact := event.fact:
            case facts.RunCreated():
                self._begin_run(event, fact)
            case facts.RunForked():
                self._disinherit(event, fact)
            case facts.PlanUpdated():
                self._written_nodes.update(node["id"] for node in fact.nodes if node["literal"])
            case facts.PlanNodeStarted():
                self._begin_node(event, fact)
            case facts.ModelRequestCreated():
                self._begin_request(event, fact)
            case facts.ToolCallRequested():
                self._begin_call(event, fact)
            case facts.ModelCompleted():
                usage = {} if fact.estimated else _tokens(fact.usage)
                return _end(self._requests, fact.node_id, event, usage)
            case facts.ModelFailed():
                usage = _tokens(fact.usage) if fact.usage else {}
                return _end(self._requests, fact.node_id, event, usage)
            case facts.ToolCallCompleted() | facts.ToolCallFailed():
                return _end(self._calls, fact.node_id, event, {})
            case facts.NodeFact() if status := NODE_ENDINGS.get(type(fact)):
                return self._end_node(fact.node_id, event, status)
            case _ if (status := facts.status_after(fact)) and status in facts.ENDED:
                return self._end_node("", event, status)
        return []

    def _begin_run(self, event: Event, fact: facts.RunCreated) -> None:
        self._real_tools = {*fact.other_tools, *(spec.name for spec in fact.tools)}
        self._shared = {"callsheet.run.id": event.run_id}
        if fact.chat:
            self._shared["gen_ai.conversation.id"] = fact.workspace_id
        named = _operation("invoke_workflow", "gen_ai.workflow.name", fact.plan_id)
        self._nodes[""] = self._span(event, None, *named)

    def _disinherit(self, event: Event, fact: facts.RunForked) -> None:
        """What was under way begins anew, except a model call, which was the parent's."""
        self._requests.clear()
        for span in (*self._nodes.values(), *self._calls.values()):
            span.start = event.time
        self._nodes[""].forked_from = fact.parent

    def _begin_node(self, event: Event, fact: facts.PlanNodeStarted) -> None:
        key = re.sub(r"[^/#]+", self._unless_made_up, fact.node_id)
        label = key.rpartition("/")[2].partition("#")[0]
        name, attributes = f"{fact.kind} {label}", Attributes()
        if fact.kind == "model":
            name, attributes = _operation("invoke_agent", "gen_ai.agent.name", label)
        attributes |= {"callsheet.node.id": key, "callsheet.node.kind": fact.kind}
        self._nodes[fact.node_id] = self._span(event, fact.parent, name, attributes)

    def _unless_made_up(self, name: re.Match[str]) -> str:
        return _MADE_UP if name[0] in self._written_nodes else name[0]

    def _begin_request(self, event: Event, fact: facts.ModelRequestCreated) -> None:
        connection = self._connections.get(fact.connection)
        provider = _PROVIDERS.get(connection.format) if connection else None
        name, attributes = _operation("chat", "gen_ai.request.model", fact.model_id)
        attributes |= {
            "gen_ai.provider.name": provider or fact.connection,
            "gen_ai.request.max_tokens": fact.reserved.output_tokens,
            "callsheet.connection": fact.connection,
            "callsheet.round": fact.round,
            "callsheet.attempt": fact.attempt,
        }
        span = self._requests[fact.node_id] = self._span(event, fact.node_id, name, attributes)
        span.is_remote_call = not (connection and connection.format == "embedded")

    def _begin_call(self, event: Event, fact: facts.ToolCallRequested) -> None:
        tool = fact.tool if fact.tool in self._real_tools else _MADE_UP
        name, attributes = _operation("execute_tool", "gen_ai.tool.name", tool)
        if fact.call_id:
            attributes["gen_ai.tool.call.id"] = fact.call_id
        self._calls[fact.node_id] = self._span(event, fact.node_id, name, attributes)

    def _end_node(self, key: str, event: Event, status: str) -> list[Span]:
        """A tool call that fails its node, or is cut short with it, has no ending of its own."""
        outcome: Attributes = {"callsheet.status": status}
        return [*_end(self._calls, key, event, outcome), *_end(self._nodes, key, event, outcome)]

    def _span(self, event: Event, within: str | None, name: str, attributes: Attributes) -> Span:
        parent = None if within is None else self._nodes[within].seq
        return Span(event.run_id, event.seq, parent, name, self._shared | attributes, event.time)


def _operation(operation: str, key: str, subject: str) -> tuple[str, Attributes]:
    return f"{operation} {subject}", {"gen_ai.operation.name": operation, key: subject}


def _end(under_way: dict[str, Span], key: str, event: Event, outcome: Attributes) -> list[Span]:
    if (span := under_way.pop(key, None)) is None:
        return []
    error: Failure | None = getattr(event.fact, "error", None)
    attributes = span.attributes | outcome | ({"error.type": error.code} if error else {})
    # Two workers' clocks may differ.
    return [replace(span, end=max(event.time, span.start), attributes=attributes)]


def _tokens(usage: Usage) -> Attributes:
    return {
        "gen_ai.usage.input_tokens": usage.input_tokens,
        "gen_ai.usage.output_tokens": usage.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens,
        "gen_ai.usage.cache_creation.input_tokens": usage.cache_write_tokens,
        "gen_ai.usage.reasoning.output_tokens": usage.reasoning_tokens,
    }
