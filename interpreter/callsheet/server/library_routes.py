"""The rest of the host API: plans, chats, profiles, tools and skills."""

import asyncio
from collections.abc import Iterable
from typing import Annotated

from fastapi import APIRouter, Query, Response

from callsheet.compiler.script_names import named_nodes
from callsheet.core.chat import ChatMessage, ChatSummary
from callsheet.core.skills import Skill
from callsheet.core.tools import ToolSpec
from callsheet.host.authoring.previews import Prompt
from callsheet.host.inspection import ProfileInfo, lint_text
from callsheet.server import shapes
from callsheet.server.shapes import LARGEST_NUMBER, PlanDetails, PlanInfo, Problem, answers, as_json
from callsheet.server.site import Site, SiteDep
from callsheet.spec.diagnostics import Diagnostic, SpecError

router = APIRouter(tags=["library"])


@router.get("/plans", responses=answers(list[PlanInfo]))
async def list_plans(site: SiteDep) -> Response:
    plans = [await _described(site, name) for name in site.plans.names()]
    return as_json([PlanInfo(p.name, p.title, p.inputs, p.diagnostics) for p in plans])


@router.get("/plans/{name}", responses=answers(PlanDetails))
async def read_plan(site: SiteDep, name: str) -> Response:
    return as_json(await _described(site, name))


@router.post("/lint", responses=answers(list[Problem]))
async def lint(site: SiteDep, body: shapes.LintBody) -> Response:
    """Every error and warning in a served plan, or in some YAML."""
    if body.plan is not None:
        return as_json(_problems(await site.plans.lint(body.plan)))
    found = await asyncio.to_thread(lint_text, body.text or "", tools=site.host.catalogue)
    return as_json(_problems(found))


@router.post("/preview", responses=answers(Prompt))
async def preview_prompt(site: SiteDep, body: shapes.PreviewBody) -> Response:
    """The node's first prompt in such a run. No model is called, and nothing is saved."""
    plan = await site.plans.get(body.plan)
    return as_json(await site.host.preview(plan, body.node, **body.options))


@router.get("/chats", responses=answers(list[ChatSummary]))
async def list_chats(site: SiteDep) -> Response:
    return as_json(await site.host.list_chats())


@router.get("/chats/{name:path}/messages", responses=answers(list[ChatMessage]))
async def list_messages(
    site: SiteDep, name: str, last: Annotated[int, Query(ge=1, le=LARGEST_NUMBER)] = 100
) -> Response:
    """The end of the chat, oldest first."""
    return as_json(await site.host.chat_messages(name, last))


@router.get("/profiles", responses=answers(list[ProfileInfo]))
async def list_profiles(site: SiteDep, plan: str | None = None) -> Response:
    """Those that a served plan uses or, with no `plan`, the standard ones."""
    return as_json(await site.host.profiles(None if plan is None else await site.plans.get(plan)))


@router.get("/tools", responses=answers(list[ToolSpec]))
async def list_tools(site: SiteDep) -> Response:
    """Those that the host's policy does not deny."""
    return as_json(await site.host.tools())


@router.get("/skills", responses=answers(list[Skill]))
async def list_skills(site: SiteDep) -> Response:
    """The installed skills."""
    return as_json(await site.host.skills.installed())


async def _described(site: Site, name: str) -> PlanDetails:
    try:
        graph = await site.plans.get(name)
    except SpecError as error:
        return PlanDetails(name, site.plans.title(name), {}, _problems(error.diagnostics))
    nodes: dict[str, str] = {key: node.kind for key, node in named_nodes(graph).items()}
    title, inputs = site.plans.title(name), graph.plan.inputs
    return PlanDetails(name, title, inputs, [], graph.state_fields, graph.roles, nodes)


def _problems(diagnostics: Iterable[Diagnostic]) -> list[Problem]:
    return [Problem(**each.as_json()) for each in diagnostics]
