"""What each node of a run did and spent, folded from its events one at a time.

A live display and a report on a stored run are the same fold. Events that it does not name
are passed over, and any number of nodes may be under way at once.
"""

from collections.abc import Iterable, Iterator

import msgspec
from msgspec import Struct

from callsheet.core import facts
from callsheet.core.errors import Failure
from callsheet.core.events import Event, Fact
from callsheet.core.model import ModelBinding, Usage
from callsheet.core.records import JsonObject
from callsheet.host.views.remarks import remark

NODE_ENDINGS: dict[type[Fact], str] = {
    facts.PlanNodeCompleted: "completed",
    facts.PlanNodeFailed: "failed",
    facts.PlanNodeStopped: "stopped",
    facts.PlanNodeSkipped: "skipped",
}
_TAIL_CHARS = 1000


class Row(Struct, eq=False):
    """One execution of a node. Its counts include those of the nodes inside it."""

    node_id: str
    kind: str
    seq: int
    """The event that began it."""
    clock: float
    """The run's clock when `seconds` was last brought up to date."""
    parent: "Row | None" = None
    title: str = ""
    depth: int = -1
    children: "list[Row]" = []
    status: str = "running"
    seconds: float = 0.0
    """Without the time that it waited for a person, or had no process."""
    passes: int = 0
    notes: list[str] = []
    """What its figures do not tell: why it was skipped, a switch, an edit of the plan."""
    model: ModelBinding | None = None
    calls: int = 0
    usage: Usage = Usage()
    cost: float | None = 0.0
    """None once a model with no price has been asked."""
    inherited_calls: int = 0
    """Those of its calls that a parent run made, and paid for."""
    tool_calls: int = 0
    tool_errors: int = 0
    error: Failure | None = None
    tail: str = ""
    """The end of the reply that is arriving."""

    @property
    def has_ended(self) -> bool:
        return self.status in NODE_ENDINGS.values()

    def lineage(self) -> "Iterator[Row]":
        yield self
        if self.parent:
            yield from self.parent.lineage()

    def descendants(self) -> "Iterator[Row]":
        for child in self.children:
            yield child
            yield from child.descendants()

    def as_json(self) -> JsonObject:
        usage = self.usage
        return {
            "nodeId": self.node_id,
            "parent": (self.parent and self.parent.node_id) or None,
            "kind": self.kind,
            "title": self.title,
            "status": self.status,
            "passes": self.passes,
            "notes": list(self.notes),
            "model": self.model.model_id if self.model else None,
            "modelCalls": self.calls,
            "inheritedCalls": self.inherited_calls,
            "inputTokens": usage.input_tokens,
            "cachedTokens": usage.cached_tokens,
            "outputTokens": usage.output_tokens,
            "reasoningTokens": usage.reasoning_tokens,
            "cost": self.cost,
            "seconds": round(self.seconds, 3),
            "toolCalls": self.tool_calls,
            "toolErrors": self.tool_errors,
            "error": msgspec.to_builtins(self.error),
        }


class Report:
    def __init__(self, events: Iterable[Event] = ()) -> None:
        self.total = Row("", "run", 0, 0.0)
        """Its `seconds` are the run's clock, and its `notes` are warnings about the whole run."""
        self.live = {"": self.total}
        """The nodes under way, by id."""
        self.models: dict[str, ModelBinding] = {}
        self.seq, self._time = 0, 0.0
        for event in events:
            self.add(event)

    @classmethod
    def of(cls, events: Iterable[Event], status: str) -> "Report":
        """`status` is the store's, which alone can tell that a run's process has gone."""
        report = cls(events)
        for row in report.live.values():
            if row.status == "running":
                row.status = status
        return report

    def add(self, event: Event) -> Row | None:
        """Fold one event in, and give the row that it is about."""
        fact, total = event.fact, self.total
        if isinstance(fact, facts.RunCreated):
            self.models = fact.models
        elif total.status == "running" and not isinstance(fact, facts.AFTER_A_BREAK):
            total.seconds = total.clock = total.clock + max(event.time - self._time, 0.0)
        if isinstance(fact, facts.RunForked):
            self.models = fact.models
            for each in (total, *total.descendants()):
                each.inherited_calls = each.calls
        self.seq, self._time = max(self.seq, event.seq), event.time
        total.status = facts.status_after(fact) or total.status
        if isinstance(fact, facts.PlanNodeStarted | facts.PlanNodeSkipped):
            self._begin(fact, event.seq)
        row = self.live.get(fact.node_id) if isinstance(fact, facts.NodeFact) else total
        if row and (said := remark(fact)):
            row.notes.append(said)
        if row and row is not total:
            for each in row.lineage():
                each.seconds += (total.clock - each.clock) * (each.status == "running")
                each.clock = total.clock
            self._note(row, event)
        return row

    def seconds_at(self, now: float, row: Row) -> float:
        """How long a node that is under way has run, at that time of day."""
        since = self.total.clock - row.clock + max(now - self._time, 0.0)
        return row.seconds + since * (row.status == "running")

    def _begin(self, fact: facts.PlanNodeStarted | facts.PlanNodeSkipped, seq: int) -> None:
        if fact.node_id not in self.live:
            parent, clock = self.live[fact.parent], self.total.clock
            row = Row(fact.node_id, fact.kind, seq, clock, parent, fact.title, parent.depth + 1)
            parent.children.append(row)
            self.live[fact.node_id] = row

    def _note(self, row: Row, event: Event) -> None:
        match fact := event.fact:
            case facts.ContextAssembled():
                row.model = self.models[fact.role]
            case facts.ModelRequestCreated():
                row.tail = ""
                for each in row.lineage():
                    each.calls += 1
            case facts.ModelDelta():
                row.tail = (row.tail + fact.delta.text)[-_TAIL_CHARS:]
            case facts.ModelCompleted() | facts.ModelFailed():
                _charge(row, fact.usage or Usage())
            case facts.ToolCallCompleted() | facts.ToolCallFailed():
                for each in row.lineage():
                    each.tool_calls += 1
                    each.tool_errors += isinstance(fact, facts.ToolCallFailed)
            case facts.PlanNodeFailed() | facts.PlanNodeSkipped():
                row.error = fact.error
            case facts.PlanPassStarted():
                row.passes += 1
            case facts.PlanNodeAwaitingApproval() | facts.ToolCallAwaitingApproval():
                row.status, row.tail = "waiting", ""
            case (
                facts.PlanNodeApproved()
                | facts.PlanNodeRejected()
                | facts.ToolCallApproved()
                | facts.ToolCallDenied()
            ):
                row.status = "running"
        if status := NODE_ENDINGS.get(type(fact)):
            row.status, row.tail = status, ""
            del self.live[row.node_id]


def _charge(row: Row, spent: Usage) -> None:
    price = row.model.price if row.model else None
    for each in row.lineage():
        each.usage += spent
        each.cost = each.cost + price.of(spent) if price and each.cost is not None else None
