"""The first events of a retry or a fork: a copy of its parent's, and the fact that parts them."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from callsheet.compiler.graph import CompiledPlan
from callsheet.core.chat import REWRITING, ChatInfo, Placement
from callsheet.core.errors import UsageError
from callsheet.core.events import Event, Fact
from callsheet.core.facts import RollbackCompleted, RunCreated, RunForked
from callsheet.core.inputs import ChatBinding, Destination
from callsheet.core.ports import ChatStore
from callsheet.core.tools import COMMIT
from callsheet.engine.approvals import lost_requests
from callsheet.engine.fields import recall
from callsheet.engine.fold import fold, replay
from callsheet.engine.inheriting import check_inheritance
from callsheet.engine.prefixes import answer_to_violation, before_node, before_unwinding
from callsheet.engine.rollbacks import rollback
from callsheet.engine.state import RunState
from callsheet.host.services import Services
from callsheet.host.starting.freezing import bind_roles, require_settled
from callsheet.host.starting.linking import Linked, link
from callsheet.host.starting.requests import inputs_for


class Fork(Struct, frozen=True):
    node: str
    plan: CompiledPlan | None
    inputs: Mapping[str, Any]
    saves: bool


async def inherit(
    services: Services,
    run_id: str,
    events: Sequence[Event],
    fork: Fork | None,
    held: AsyncExitStack,
    context: object,
) -> tuple[list[Event], RunState]:
    """With no `fork`, it is a retry. The chat's lease, if the run needs it, is left on `held`."""
    parent = await asyncio.to_thread(replay, events)
    prefix, node = (
        await asyncio.to_thread(before_node, events, fork.node)
        if fork
        else (before_unwinding(events), None)
    )
    created = events[0].fact
    assert isinstance(created, RunCreated)
    created = replace(created, host_budget=services.config.policy.limits)
    if created.chat and (name := (await services.store.runs.find(parent.run_id)).chat):
        # The chat may have been renamed since.
        created = replace(created, chat=replace(created.chat, name=name))
    services.require_tools((fork and fork.plan) or parent.plan, context)
    linked = Linked(parent.plan, services.catalogue)
    if fork and fork.plan:
        linked = await link(services, fork.plan, parent=parent)
    plan = linked.plan
    if fork and (fork.plan or fork.inputs):
        created = _edited(created, linked, fork.inputs)
        check_inheritance(prefix, replace(events[0], fact=created))

    shorthand = services.shorthand if services.model else parent.created.shorthand
    kept = {} if services.model else parent.created.models
    models = await bind_roles(services, plan, shorthand, kept)
    destination = None
    if parent.saves and (fork is None or fork.saves):
        destination = await _destination(services, parent, created.chat, plan, fork is None, held)

    journal = [replace(e, run_id=run_id) for e in (replace(events[0], fact=created), *prefix[1:])]
    state, now = await asyncio.to_thread(replay, journal), time.time()

    def record(*facts: Fact) -> None:
        for fact in facts:
            journal.append(Event(state.seq + 1, run_id, now, fact))
            fold(state, journal[-1])

    record(
        RunForked(
            services.denied_among(state.tools), parent.run_id, node, models, shorthand, destination
        )
    )
    record(*linked.warnings, *lost_requests(state), *answer_to_violation(state, prefix[-1].fact))
    later = [e.fact for e in events[len(prefix) :] if isinstance(e.fact, RollbackCompleted)]
    if later and fork is None:
        files = {path: file.text for path, file in parent.workspace.files.items()}
        record(*rollback(state, later[-1].to, files))
    return journal, state


def _edited(created: RunCreated, linked: Linked, inputs: Mapping[str, Any]) -> RunCreated:
    plan, tools = linked.plan, {**linked.tools, **{spec.name: spec for spec in created.tools}}
    known = dict.fromkeys((*tools, *created.other_tools))
    kept = {name: value for name, value in created.inputs.items() if name in plan.plan.inputs}
    granted = plan.granted_tools | {spec.name for spec in created.tools}
    return replace(
        created,
        plan_id=plan.main,
        profile_id=plan.profile_id,
        plan=plan.journal_text,
        inputs=inputs_for(plan, {**kept, **inputs}),
        state=recall(plan.state_fields, created.memory)[0],
        tools=tuple(spec for spec in tools.values() if spec.name in granted),
        other_tools=tuple(name for name in known if name not in granted),
    )


async def _destination(
    services: Services,
    parent: RunState,
    chat: ChatBinding | None,
    plan: CompiledPlan,
    is_retry: bool,
    held: AsyncExitStack,
) -> Destination:
    destination = parent.destination
    assert chat and destination
    workspace = parent.created.workspace_id
    if plan.must_commit:
        await held.enter_async_context(services.hold_chat(workspace))
        await require_settled(services, chat.name, workspace)
    if plan.must_commit or COMMIT in plan.granted_tools:
        # Opening a chat that has been deleted would make it anew.
        is_own = services.chats is services.store.chats
        info = await (services.store.chats.find if is_own else services.chats.open)(chat.name)
        saved = parent.commits[-1].cursor if parent.commits and is_retry else None
        if info.stable_id == chat.info.stable_id:
            if info.cursor == (saved or destination.cursor):
                return destination
            if not is_retry and (placement := await _placement(services.chats, info, parent)):
                return Destination(info.cursor, placement)
    else:
        memo = await services.store.memos.first(workspace, [chat.memory_key])
        if not plan.plan.commit or (memo.version if memo else 0) == chat.memory_version:
            return destination
    raise UsageError(
        "chat.moved_on",
        f"The chat {chat.name!r} has changed since {parent.run_id}, so this could not be saved "
        "to it. Nothing was spent. To go on without saving, use `fork --no-save`.",
        details={"runId": parent.run_id},
    )


async def _placement(chats: ChatStore, info: ChatInfo, parent: RunState) -> Placement | None:
    """None unless the chat ends with the message that the parent answered, or a reply to it."""
    scene, chat = parent.created.scene, parent.created.chat
    assert chat
    position = chat.info.length - (scene.generation_type in REWRITING)
    if info.length not in (position, position + 1):
        return None
    answered = [each.id for each in scene.history[: position - scene.history_start][-1:]]
    ending = await chats.read(info.stable_id, position - len(answered), info.length)
    if [each.id for each in ending[: len(answered)]] != answered:
        return None
    if info.length == position:
        return "append"
    return "swipe" if ending[-1].role == "assistant" and not ending[-1].hidden else None
