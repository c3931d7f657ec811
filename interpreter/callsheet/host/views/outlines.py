"""A run's plan as a tree: what has run, what is running, and what is still to come.

All the executions of one node share a box, so the tree is no larger than the plan, however many
passes its loops make.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from callsheet.compiler.graph import IMPLICIT_COMMIT, Node
from callsheet.compiler.script_names import name_of
from callsheet.core.model import Usage
from callsheet.core.records import Record
from callsheet.engine.state import RunState
from callsheet.host.views.reports import Row

_LEFT_RUNNING = (("running", "interrupted"), ("running", "queued"))


class Box(Record, frozen=True):
    name: str
    """Its key in the journal, less the loop passes."""
    label: str
    kind: str
    status: str
    """Its latest execution's, or `pending`."""
    nodes: "list[Box]" = []
    first: str | None = None
    """The key of its first execution."""
    times: int = 0
    seconds: float = 0.0
    tokens: int = 0
    cost: float | None = None
    notes: list[str] = []


def label_of(key: str, title: str = "") -> str:
    """What a person would call the node."""
    id = name_of(key).rpartition("/")[2]
    return title or ("Send the reply" if id == IMPLICIT_COMMIT else id)


class Outline:
    def __init__(self, state: RunState, started: Mapping[str, Node], status: str) -> None:
        """`status` is the store's, which alone can tell that a run's process has gone."""
        self._state, self._started, self._status = state, started, status

    def inside(self, executions: Sequence[Row]) -> list[Box]:
        by_name: dict[str, list[Row]] = {}
        for row in (child for each in executions for child in each.children):
            by_name.setdefault(name_of(row.node_id), []).append(row)
        boxes = {name: self._reached(name, rows) for name, rows in by_name.items()}
        for box in self._still_to_come(executions[-1]):
            boxes.setdefault(box.name, box)
        return list(boxes.values())

    def _still_to_come(self, row: Row) -> Iterable[Box]:
        """During a pass the run's own list counts, as a model may have edited it."""
        if (at := self._state.active.get(row.node_id)) and at.inner:
            return self._unstarted(at.pending, name_of(at.inner.prefix))
        node = self._started.get(row.node_id)
        return (
            self._as_written(node, name_of(row.node_id))
            if node and row.status != "completed"
            else ()
        )

    def _reached(self, name: str, rows: Sequence[Row]) -> Box:
        last, costs = rows[-1], [row.cost for row in rows]
        node = self._started.get(last.node_id)
        return Box(
            name,
            label_of(name, last.title),
            _kind_of(node) if node else last.kind,
            self._status if (last.status, self._status) in _LEFT_RUNNING else last.status,
            self.inside(rows),
            rows[0].node_id,
            len(rows),
            round(sum(row.seconds for row in rows), 3),
            sum((row.usage for row in rows), Usage()).tokens,
            None if None in costs else sum(filter(None, costs)),
            list(dict.fromkeys(last.notes)),
        )

    def _unstarted(self, nodes: Iterable[Node], prefix: str) -> Iterator[Box]:
        for node in nodes:
            name = prefix + node.id
            inner = list(self._as_written(node, name))
            yield Box(name, label_of(name, node.title), _kind_of(node), "pending", inner)

    def _as_written(self, node: Node, name: str) -> Iterable[Box]:
        if node.kind == "plan":
            return self._unstarted(self._state.plan.plans[node.plan_id].nodes, f"{name}/")
        return (
            self._unstarted(node.nodes, name.removesuffix(node.id)) if node.kind == "group" else ()
        )


def _kind_of(node: Node) -> str:
    if node.kind != "group":
        return node.kind
    return "parallel" if node.parallel else "loop" if node.repeat or node.for_each else "group"
