"""Points in a run's journal, and how its files and `state` differ between two of them."""

from collections.abc import Sequence
from typing import Literal

from callsheet.core import facts
from callsheet.core.errors import ToolError, UsageError
from callsheet.core.events import Event
from callsheet.core.paths import clean_glob
from callsheet.core.records import Json, JsonObject, Record
from callsheet.core.spelling import suggest
from callsheet.engine.fold import fold, replay
from callsheet.engine.state import checkpoint_id
from callsheet.workspace.diffs import exact_diff

_NODE_ENDINGS = (
    facts.PlanNodeCompleted | facts.PlanNodeFailed | facts.PlanNodeSkipped | facts.PlanNodeStopped
)


class Checkpoint(Record, frozen=True, omit_defaults=False):
    checkpoint_id: str
    seq: int
    timestamp: str
    node_id: str | None
    """None for the one that a rollback made."""
    paths: list[str]
    """The files written or removed since the checkpoint before."""


class ChangedFile(Record, frozen=True, omit_defaults=False):
    path: str
    change: Literal["added", "removed", "modified"]
    patch: str


class ChangedField(Record, frozen=True, omit_defaults=False):
    field: str
    before: Json
    after: Json


class Diff(Record, frozen=True, omit_defaults=False):
    files: list[ChangedFile]
    state: list[ChangedField]


def checkpoints_of(events: Sequence[Event]) -> list[Checkpoint]:
    state, found = replay(events[:1]), []
    workspace, since = state.workspace, 0
    existed = set(workspace.files)
    for event in events[1:]:
        fold(state, event)
        if isinstance(fact := event.fact, facts.CheckpointCreated):
            changed = set(workspace.changed[since:])
            paths = sorted(path for path in changed if path in workspace.files or path in existed)
            existed -= changed
            existed |= {path for path in paths if path in workspace.files}
            node, since = fact.node_id or None, workspace.version
            found.append(Checkpoint(fact.checkpoint_id, event.seq, event.timestamp, node, paths))
    return found


def standing_at(
    events: Sequence[Event], point: str | int, side: Literal["before", "after"]
) -> tuple[dict[str, str], JsonObject]:
    """The files and the `state`. `side` says which end of a node is meant."""
    state = replay(events[: _position(events, str(point), side)])
    return {path: file.text for path, file in state.workspace.files.items()}, state.values


def diff_between(
    events: Sequence[Event], start: str | int, end: str | int, path: str | None
) -> Diff:
    old, old_values = standing_at(events, start, "before")
    new, new_values = standing_at(events, end, "after")
    paths = sorted({*old, *new})
    files = [
        ChangedFile(
            each,
            "added" if each not in old else "removed" if each not in new else "modified",
            exact_diff(each, old.get(each), new.get(each)),
        )
        for each in (paths if path is None else _under(path, paths))
        if old.get(each) != new.get(each)
    ]
    fields = [
        ChangedField(name, old_values.get(name), value)
        for name, value in new_values.items()
        if path is None and value != old_values.get(name)
    ]
    return Diff(files, fields)


def _position(events: Sequence[Event], point: str, side: str) -> int:
    """How many events lead up to the point."""
    named = {"start": 1, "end": len(events)}
    nodes: dict[str, int] = {}
    for event in events:
        if isinstance(fact := event.fact, facts.CheckpointCreated):
            named[fact.checkpoint_id] = event.seq
        elif isinstance(fact, facts.PlanNodeStarted | _NODE_ENDINGS):
            # Without its pass, a node of a loop stands for all of its passes.
            for name in (fact.node_id, _without_passes(fact.node_id)):
                if side == "before":
                    nodes.setdefault(name, event.seq - 1)
                else:
                    nodes[name] = event.seq if isinstance(fact, _NODE_ENDINGS) else len(events)
    points = nodes | {f"node:{name}": seq for name, seq in nodes.items()} | named
    name = checkpoint_id(0).removesuffix("0") + point if point.isdecimal() else point
    if name in points:
        return points[name]
    near = None if name.startswith("checkpoint") else suggest(name, [*nodes, "start", "end"])
    count = len(named) - 2
    checkpoints = f"a checkpoint from 1 to {count}, " if count else ""
    hint = f"Name start, end, {checkpoints}or a node that the run has reached."
    raise UsageError(
        "run.no_such_point",
        f"The run has no point {point!r}. {f'Did you mean `{near}`?' if near else hint}",
    )


def _without_passes(key: str) -> str:
    return "/".join(part.partition("#")[0] for part in key.split("/"))


def _under(spelt: str, paths: Sequence[str]) -> list[str]:
    try:
        path = clean_glob(spelt)
    except ToolError as error:
        raise UsageError(error.code, error.message) from None
    if found := [each for each in paths if each == path or each.startswith(f"{path}/")]:
        return found
    hint = f" Did you mean `{near}`?" if (near := suggest(path, paths)) else ""
    raise UsageError("workspace.not_found", f"The run has no {path} at either point.{hint}")
