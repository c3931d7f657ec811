"""Turn a stored run into a Test that plays it again."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

import msgspec

from callsheet.compiler.graph import ModelNode
from callsheet.compiler.script_names import name_of
from callsheet.compiler.test_checks import Case
from callsheet.core import facts, limits
from callsheet.core.chat import REWRITING
from callsheet.core.errors import UsageError
from callsheet.core.events import Event, Fact
from callsheet.core.model import Message, ToolCall
from callsheet.core.records import Json, JsonObject
from callsheet.core.tools import DICE, HOST
from callsheet.engine.commits import reply_of
from callsheet.engine.fold import fold, replay
from callsheet.engine.state import Execution, RunState
from callsheet.expressions import validator_for
from callsheet.host.host import Host
from callsheet.host.testing.runner import run_case
from callsheet.spec.located import Located, Source
from callsheet.spec.test_documents import TestDocument
from callsheet.spec.writer import dump_documents
from callsheet.tools import BUILTIN_TOOLS
from callsheet.tools.dice import rolls_in

_LONGEST_LITERAL = 1500
_QUOTED_CHARS = 200
_NOT_THE_MODELS_DOING = ("model.abandoned", "model.interrupted")


class Recording(NamedTuple):
    text: str
    differences: list[str]
    """How the test fails against the run's own plan. It may rest on a clock or a host's policy."""


class _Happening(NamedTuple):
    keys: list[str]
    """Of the node, then of those around it."""
    kind: Literal["script", "approve", "reject", "edit", "reuse"]
    value: Json = None
    is_before_cache: bool = False
    """As a node's own approval is, which is asked for even when its work is reused."""


async def record(host: Host, run: str) -> Recording:
    state = replay(events := await host.events(run))
    if state.status not in ("completed", "failed", "partial_success"):
        message = f"{state.run_id} is {state.status}. Only a run that came to its end makes a test."
        raise UsageError("test.run_unfinished", message)
    setting, turn = _setting(state)
    turn |= _answers(await _with_reused_work(host, events))
    body = _filled(setting | {"turns": [_filled(turn | {"expect": list(_expectations(state))})]})
    id = state.run_id[:12].replace("_", "-")
    case = Case(id, TestDocument.model_validate(body), Located({}, Source(id)), state.plan)
    own = {name: spec for name, spec in state.tools.items() if spec.source == HOST}
    verdict, _ = await run_case(case, {**BUILTIN_TOOLS, **own})
    text = "---\n" + dump_documents([{"kind": "Test", "id": id, **body}])
    return Recording(text, [miss.diagnostic.message for miss in verdict.failures])


def _filled(mapping: JsonObject) -> JsonObject:
    return {key: value for key, value in mapping.items() if value}


def _setting(state: RunState) -> tuple[JsonObject, JsonObject]:
    """The keys of the test and of its turn. Of the chat, only what expressions can see is kept."""
    created, scene = state.created, state.created.scene
    kind = scene.generation_type
    spoken = (each for each in scene.history if not each.hidden and each.role != "system")
    history: list[JsonObject] = [{str(each.role): each.text} for each in spoken][-1:]
    turn: JsonObject = {}
    if kind not in REWRITING and history and history[0].get("user", "").strip():
        turn["message"] = history.pop()["user"]
    if kind in REWRITING and kind != "continue":
        history.append({"assistant": "The reply that is rewritten."})
    if kind != "normal":
        turn |= {"swipe": True} if kind == "swipe" else {"generation": kind}
    earlier = scene.turn - ("message" in turn) - sum("user" in each for each in history)
    setting = {
        # A plan written inline in pack.yaml has no id by which to name it.
        "plan": None if "/" in created.plan_id else created.plan_id,
        "char": scene.card and scene.char,
        "user": None if scene.user == "User" else scene.user,
        "earlierTurns": min(earlier, limits.TEST_EARLIER_TURNS),
        "history": history,
        "inputs": created.inputs,
        "state": created.state,
        "files": created.memory.files,
    }
    return setting, turn


async def _with_reused_work(host: Host, events: Sequence[Event]) -> list[_Happening]:
    """A test begins with an empty cache, so it needs what a node did when it did run."""
    happenings = []
    for each in _happenings(events):
        if each.kind != "reuse":
            happenings.append(each)
        elif origin := await _run_that_cached(host, events[0].run_id, each.keys[0], each.value):
            happenings += (
                earlier
                for earlier in await _with_reused_work(host, origin)
                if each.keys[0] in earlier.keys[1:]
                or (earlier.keys == each.keys and not earlier.is_before_cache)
            )
    return happenings


async def _run_that_cached(host: Host, run: str, node: str, key: str) -> list[Event] | None:
    workspace = (await host.find(run)).workspace_id
    wanted = facts.CacheConsulted(node, key), facts.CacheMissed(node)
    for info in await host.runs(before=run):
        if info.workspace_id == workspace:
            events = await host.events(info.run_id)
            own = [e.fact for e in events if getattr(e.fact, "node_id", None) == node]
            if all(fact in own for fact in wanted) and isinstance(own[-1], facts.PlanNodeCompleted):
                return events
    return None


def _happenings(events: Sequence[Event]) -> Iterator[_Happening]:
    state = replay(events[:1])
    for event in events[1:]:
        if isinstance(fact := event.fact, facts.NodeFact) and (
            at := state.active.get(fact.node_id)
        ):
            keys = [each.key for each in at.lineage()]
            is_early = at.cache_key is None
            match fact:
                case facts.CacheHit():
                    yield _Happening(keys, "reuse", at.cache_key)
                case facts.WorkspaceFileEdited():
                    yield _Happening(keys, "edit", {fact.path: fact.content}, is_early)
                case facts.PlanNodeApproved() | facts.ToolCallApproved():
                    yield _Happening(keys, "approve", None, is_early)
                case facts.PlanNodeRejected() | facts.ToolCallDenied():
                    yield _Happening(keys, "reject")
                case _ if (item := _script_item(state, at, fact)) is not None:
                    yield _Happening(keys, "script", item)
        fold(state, event)


def _script_item(state: RunState, at: Execution, fact: Fact) -> Json:
    # The test's chat is too short to be summed up.
    if at.parent and at.node.id in at.parent.summarizing:
        return None
    is_outside = isinstance(at.intent, facts.ToolCallStarted)
    match fact:
        case facts.ModelCompleted():
            return _reply(state, at, fact.message)
        case facts.ModelFailed() if fact.error.code not in _NOT_THE_MODELS_DOING:
            return _filled({"error": fact.error.code, "retryable": fact.error.retryable})
        case facts.ToolCallCompleted() if is_outside and fact.tool == DICE:
            return {"dice": fact.value["rolls"] if fact.value else rolls_in(fact.text)}
        case facts.ToolCallCompleted() if is_outside and at.conversation is None:
            return {"result": fact.value}
        case facts.ToolCallFailed() if is_outside and at.conversation is None:
            return {"error": fact.error.code}
    return None


def _reply(state: RunState, at: Execution, message: Message) -> Json:
    if message.calls:
        return _filled({"text": message.text, "calls": [_call(state, c) for c in message.calls]})
    assert isinstance(at.node, ModelNode)
    # As fields it is easier to read and edit, but its exact text is lost.
    if at.node.returns and f"{at.node.id}.text" not in state.created.plan:
        with suppress(msgspec.DecodeError, RecursionError):
            fields = msgspec.json.decode(message.text)
            if not validator_for(at.node.returns).problem(fields):
                return {"json": fields}
    return message.text


def _call(state: RunState, call: ToolCall) -> JsonObject:
    args: Json = call.arguments
    with suppress(msgspec.DecodeError, RecursionError):
        args = msgspec.json.decode(call.arguments.strip() or "{}", type=dict)
    tool = state.real_names.get(call.name)
    return {"tool": tool or call.name} | _filled({"args": args, "invented": tool is None})


def _answers(happenings: list[_Happening]) -> JsonObject:
    script: dict[str, list[Json]] = {}
    reject: list[str] = []
    edits: dict[str, JsonObject] = {}
    asked = Counter(name_of(h.keys[0]) for h in happenings if h.kind in ("approve", "reject"))
    answered: Counter[str] = Counter()
    for keys, kind, value, _ in happenings:
        name = name_of(keys[0])
        request = f"{name}#{answered[name] + 1}" if asked[name] > 1 else name
        if kind == "script":
            script.setdefault(name, []).append(value)
        elif kind == "edit":
            edits.setdefault(request, {}).update(value)
        else:
            answered[name] += 1
            reject += [request] if kind == "reject" else []
    return {"script": script, "reject": reject, "edits": edits}


def _expectations(state: RunState) -> Iterator[str]:
    yield from _equalities("run.status", state.status)
    if state.error:
        yield from _equalities("run.error.code", state.error.code)
    if (reply := reply_of(state)) is not None:
        yield from _equalities("reply", reply)
    for root, values in (("state", state.values), ("outputs", state.outputs)):
        for name, value in values.items():
            yield from _equalities(_field(root, name), value)


def _equalities(subject: str, value: Json) -> Iterator[str]:
    """An expression has a largest size, so a large value is compared in parts."""
    if len(literal := _literal(value)) <= _LONGEST_LITERAL:
        yield f"{subject} == {literal}"
        return
    yield f"len({subject}) == {len(value)}"
    if isinstance(value, str):
        yield f"{subject}[:{_QUOTED_CHARS}] == {_literal(value[:_QUOTED_CHARS])}"
    elif isinstance(value, list):
        yield from _equalities(f"{subject}[-1]", value[-1])
    else:
        for name, part in value.items():
            yield from _equalities(_field(subject, name), part)


def _field(owner: str, name: str) -> str:
    return f"{owner}.{name}" if name.isidentifier() else f"{owner}[{_literal(name)}]"


def _literal(value: Json) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_literal(k)}: {_literal(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    return "none" if value is None else json.dumps(value, ensure_ascii=False)
