"""Gather everything that a run will use into its first fact."""

from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack

from msgspec.structs import replace

from callsheet.compiler.graph import CompiledPlan
from callsheet.core.chat import UNSAVED, workspace_id
from callsheet.core.errors import UsageError
from callsheet.core.events import Fact
from callsheet.core.facts import CommitRequested, RunCreated
from callsheet.core.inputs import Memory
from callsheet.core.model import ModelBinding
from callsheet.engine.fields import recall
from callsheet.engine.sizes import event_bytes
from callsheet.host.services import Services
from callsheet.host.skills import pack_skills, skills_for
from callsheet.host.starting.cast import Cast
from callsheet.host.starting.linking import Linked
from callsheet.host.starting.lore import scan_depth, with_lore
from callsheet.host.starting.macros import seeded, with_variables
from callsheet.host.starting.recognition import Recogniser
from callsheet.host.starting.requests import RunOptions, generation_of, inputs_for
from callsheet.host.starting.scenes import scene_in_chat, scene_without_chat


async def freeze(
    services: Services, run_id: str, linked: Linked, options: RunOptions, held: AsyncExitStack
) -> tuple[RunCreated, Sequence[Fact]]:
    """The chat's lease, if the run needs it, is left on `held`."""
    plan, tools = linked.plan, linked.tools
    inputs = inputs_for(plan, options.get("inputs") or {})
    cast, own_skills = Cast(plan, options), pack_skills(plan)
    models = await bind_roles(services, plan)
    chat, thread, warnings = None, None, []
    if options.get("recognise"):
        chat_id = options.get("chat_id") or ""
        workspace = workspace_id("thread", chat_id)
        recogniser = Recogniser(services.store, workspace, is_one_chat=bool(chat_id))
        found = await recogniser.recognise(scene_without_chat(cast.scene, options), run_id)
        thread, memory, warnings = found.thread, found.memory, found.warnings
        scene = seeded(found.scene, run_id, thread.mark.opening)
    elif (name := options.get("chat")) is None:
        workspace, memory = workspace_id("none", run_id), Memory()
        scene = scene_without_chat(seeded(cast.scene, run_id), options)
    else:
        info = await services.chats.open(name)
        workspace = info.workspace_id
        may_greet = cast.scene.card is not None and info.length == 0
        may_write = plan.must_commit or may_greet or options.get("message") is not None
        if may_write and generation_of(options) not in UNSAVED:
            await held.enter_async_context(services.hold_chat(info.workspace_id))
            await require_settled(services, name, info.workspace_id)
        await cast.recall(services.store.memos, info.workspace_id)
        scene, chat, memory = await scene_in_chat(
            services.chats,
            services.store.memos,
            name,
            plan,
            seeded(cast.scene, run_id, info.workspace_id),
            options,
            scan_depth(cast.books),
        )
    scene, memory = with_lore(with_variables(scene, memory), memory, cast.books, plan)
    skills = await skills_for(services.store.skills, plan, own_skills, scene.card)
    scene = replace(scene, skills=skills)
    state, resets = recall(plan.state_fields, memory)
    created = RunCreated(
        plan_id=plan.main,
        profile_id=plan.profile_id,
        workspace_id=workspace,
        chat=chat,
        inputs=inputs,
        models=models,
        host_budget=services.config.policy.limits,
        denied_tools=services.denied_among(tools),
        tools=tuple(spec for spec in tools.values() if spec.name in plan.granted_tools),
        other_tools=tuple(name for name in tools if name not in plan.granted_tools),
        scene=scene,
        memory=memory,
        state=state,
        plan=plan.journal_text,
        shorthand=services.shorthand,
        thread=thread,
    )
    event_bytes(created, "The run's plan, inputs, history, lore and memory", error=UsageError)
    if chat and scene.may_save:
        await cast.remember(services.store.memos, created.workspace_id)
    return created, [*cast.warnings, *linked.warnings, *warnings, *resets]


async def require_settled(services: Services, name: str, workspace: str) -> None:
    """A halted run keeps no chat from going on, unless the next turn would miss its state."""
    for run in await services.store.runs.halted_in(workspace, after=CommitRequested):
        raise run.unsettled(f"The last reply in {name!r}")


async def bind_roles(
    services: Services,
    plan: CompiledPlan,
    shorthand: str | None = None,
    kept: Mapping[str, ModelBinding] = {},
) -> dict[str, ModelBinding]:
    """`shorthand` and `kept` are what a retry or a fork takes over from its parent."""
    gateway = services.gateway_for(shorthand)
    budgets = [each.budget for each in plan.plans.values()]
    budgets += [each.budget for each in plan.profiles.values()]
    needs_prices = services.config.policy.limits.get("maxCost") or any(b.max_cost for b in budgets)
    for role in kept.keys() & plan.roles:
        await gateway.prepare(kept[role])
    models = {r: kept.get(r) or await gateway.bind(r, bool(needs_prices)) for r in plan.roles}
    for role, model in models.items():
        if needs_prices and model.price is None:
            raise UsageError(
                "budget.price_unknown",
                f"A `maxCost` is set, but the price of {model.model_id} is unknown. "
                f"Give the role `{role}` a `price` in config.yaml.",
            )
    return models
