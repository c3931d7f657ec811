"""`cacheKey`: reuse what a node did in an earlier run of the same chat."""

from collections.abc import Iterator
from hashlib import sha256
from typing import Literal

import msgspec

from callsheet.compiler.graph import GroupNode, ModelNode, Node, SubPlanNode, ToolNode, walk
from callsheet.core import facts
from callsheet.core.events import Fact
from callsheet.core.ports import Memo, MemoReader
from callsheet.core.records import JsonObject, Record
from callsheet.engine.scopes import scope_of
from callsheet.engine.state import Execution, RunState
from callsheet.expressions import evaluate
from callsheet.workspace.files import Workspace


class _Entry(Record, frozen=True):
    results: JsonObject
    writes: list[tuple[str, Literal["replace", "append"], str]]
    """An append is replayed as one, so it adds to what later turns have written."""
    state: JsonObject


def consult(state: RunState, at: Execution, expression: str) -> Fact:
    # Outside the main plan, inputs come from other nodes, and are part of what is being asked.
    inputs = at.place.inputs if at.place.prefix else None
    asked = [evaluate(expression, scope_of(state, at)), at.key, at.place.variables, inputs]
    fixed = [state.plan.main, state.created.scene.card, *definitions(state, at.node)]
    digest = sha256(msgspec.json.encode(asked + fixed, order="deterministic")).hexdigest()
    return facts.CacheConsulted(at.key, f"cache:{digest}")


async def look_up(state: RunState, intent: facts.CacheConsulted, memos: MemoReader) -> list[Fact]:
    key = intent.node_id
    if (memo := await memos.first(state.created.workspace_id, _scoped(state, intent.key))) is None:
        return [facts.CacheMissed(key)]
    entry = msgspec.convert(memo.value, _Entry)
    writes = (facts.WorkspaceFileWritten(key, *write) for write in entry.writes)
    changed = [facts.StateChanged(key, entry.state)] if entry.state else []
    return [facts.CacheHit(key, entry.results), *writes, *changed]


def cache_entry(state: RunState, at: Execution) -> Memo:
    assert at.cache_key and at.footprint
    entry = _Entry({}, [], {name: state.values[name] for name in at.footprint.state})
    for node in walk((at.node,)):
        if node.id in at.place.results:
            entry.results[node.id] = at.place.results[node.id]
    for path, touched in at.footprint.files.items():
        # Not the file as it stands, which may hold a concurrent node's work too.
        alone = Workspace({path: "" if touched.is_appended_to else touched.before or ""})
        for change in touched.changes:
            alone.apply(change)
        text = alone.files[path].text
        entry.writes.append((path, "append" if touched.is_appended_to else "replace", text))
    return Memo(_scoped(state, at.cache_key)[0], entry)


def _scoped(state: RunState, key: str) -> list[str]:
    """Threads share one workspace, where a stored chat has its own."""
    thread = state.created.thread
    return [f"{key}:{scope}" for scope in thread.cache_scopes] if thread else [key]


def definitions(state: RunState, top: Node) -> Iterator[object]:
    """All that a creator could edit to change what the node does."""
    yield top.model_dump_json(), state.plan.fetched
    for node in walk((top,)):
        if isinstance(node, ModelNode | ToolNode):
            yield state.plan.profiles[node.profile_id].model_dump_json()
            yield {p: text for p, text in state.plan.files.items() if node.grant.visible.covers(p)}
        elif isinstance(node, SubPlanNode):
            plan = state.plan.plans[node.plan_id]
            yield plan.inputs, plan.outputs
            yield from definitions(state, GroupNode(id=plan.id, nodes=plan.nodes))
        if not isinstance(node, ModelNode | ToolNode | GroupNode):
            yield state.plan.state_fields
