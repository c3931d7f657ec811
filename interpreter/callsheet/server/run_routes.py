"""The host API's runs: start them, read them and steer them."""

from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from typing import Annotated

import msgspec
from fastapi import APIRouter, Header, Path, Query, Response
from msgspec.structs import asdict
from sse_starlette import EventSourceResponse

from callsheet.core.errors import UsageError
from callsheet.core.events import Event
from callsheet.core.facts import ModelDelta
from callsheet.core.records import JsonObject
from callsheet.host.inspection import ModelTurn, without_native
from callsheet.host.runs import Run
from callsheet.host.upkeep import RolledBack
from callsheet.host.views.approvals import Approval
from callsheet.host.views.points import Checkpoint, Diff
from callsheet.server import shapes
from callsheet.server.shapes import LARGEST_NUMBER, answers, as_json, streams
from callsheet.server.site import Afterwards, Site, SiteDep
from callsheet.store.runs import RunInfo

router = APIRouter(prefix="/runs", tags=["runs"])

RunId = Annotated[str, Path(description="A run's id, the start of one, or `last`.")]
Point = Annotated[str, Query(description="`start`, `end`, a checkpoint or a node.")]
After = Annotated[int, Query(ge=0, le=LARGEST_NUMBER, description="The last `seq` not wanted.")]
Limit = Annotated[int, Query(ge=1, le=LARGEST_NUMBER)]

_sets_going = partial(router.post, status_code=202, responses=answers(RunInfo, 202))


@_sets_going("")
async def start_run(site: SiteDep, body: shapes.RunBody) -> Response:
    """Answers once the run has begun. If its chat is in use, that is after the run ahead of it."""
    return await _accepted(site, await site.start(body.plan, **body.options))


@router.get("", responses=answers(list[RunInfo]))
async def list_runs(site: SiteDep, limit: Limit = 50, before: str | None = None) -> Response:
    """Newest first. `before` is the id of the last run of the previous page."""
    return as_json(await site.host.runs(limit, before))


@router.get("/{run}", responses=answers(shapes.RunDetails))
async def read_run(site: SiteDep, run: RunId) -> Response:
    return await _details(site, run)


@router.post("/{run}/cancel", responses=answers(shapes.RunDetails))
async def cancel(site: SiteDep, run: RunId) -> Response:
    """Answers once the run has stopped. One that has ended is unchanged."""
    return await _details(site, (await site.host.cancel(run)).run_id)


@_sets_going("/{run}/approve")
async def approve(site: SiteDep, run: RunId, body: shapes.ApproveBody | None = None) -> Response:
    """Write the edits, and let the run go on."""
    return await _admitted(site, partial(site.host.approve, run, **dict(body or ())))


@_sets_going("/{run}/reject")
async def reject(site: SiteDep, run: RunId, body: shapes.RejectBody | None = None) -> Response:
    """A rejected node fails. A model is told that its call was refused, and goes on."""
    return await _admitted(site, partial(site.host.reject, run, **dict(body or ())))


@_sets_going("/{run}/resume")
async def resume(site: SiteDep, run: RunId) -> Response:
    """An interrupted run goes on. One that failed or was cancelled is retried, under a new id."""
    return await _admitted(site, partial(site.host.resume, run))


@_sets_going("/{run}/fork")
async def fork(site: SiteDep, run: RunId, body: shapes.ForkBody) -> Response:
    """A new run that inherits all that came before the node."""
    plan = None if body.plan is None else await site.plans.get(body.plan)
    begin = partial(site.host.fork, run, body.node, plan=plan, inputs=body.inputs, save=body.save)
    return await _admitted(site, begin)


@router.post("/{run}/rollback", responses=answers(RolledBack))
async def rollback(site: SiteDep, run: RunId, body: shapes.RollbackBody) -> Response:
    """Put the files back as they were at a point."""
    return as_json(await site.host.rollback(run, body.to, take_back_reply=body.take_back_reply))


@router.get("/{run}/approvals", responses=answers(list[Approval]))
async def list_approvals(site: SiteDep, run: RunId) -> Response:
    """What the run is asking of a person now."""
    return as_json(await site.host.approvals(run))


@router.get("/{run}/checkpoints", responses=answers(list[Checkpoint]))
async def list_checkpoints(site: SiteDep, run: RunId) -> Response:
    return as_json(await site.host.checkpoints(run))


@router.get("/{run}/diff", responses=answers(Diff))
async def read_diff(
    site: SiteDep, run: RunId, start: Point = "start", end: Point = "end", path: str | None = None
) -> Response:
    """How the files and `state` changed. `path` is a file or a folder of the workspace."""
    return as_json(await site.host.diff(run, start, end, path))


@router.get("/{run}/state", responses=answers(JsonObject))
async def read_state(site: SiteDep, run: RunId) -> Response:
    return as_json(await site.host.state(run))


@router.get("/{run}/files", responses=answers(list[shapes.FileInfo]))
async def list_files(site: SiteDep, run: RunId, at: Point = "end") -> Response:
    files = await site.host.files_at(run, at)
    return as_json([shapes.FileInfo(path, len(text)) for path, text in files.items()])


@router.get("/{run}/files/{path:path}", responses=answers(shapes.FileText))
async def read_file(site: SiteDep, run: RunId, path: str, at: Point = "end") -> Response:
    if (text := (await site.host.files_at(run, at)).get(path)) is None:
        raise UsageError("workspace.not_found", f"The run has no file {path!r} at {at}.")
    return as_json(shapes.FileText(path, text))


@router.get("/{run}/turns", responses=answers(list[ModelTurn]))
async def list_turns(site: SiteDep, run: RunId) -> Response:
    """Each model call that has ended."""
    return as_json(await site.host.turns(run))


@router.get("/{run}/events", responses=answers(list[shapes.RunEvent]))
async def list_events(site: SiteDep, run: RunId, after: After = 0, limit: Limit = 1000) -> Response:
    """A page of the journal. One shorter than `limit` is the last, so far."""
    return as_json([_shown(event) for event in await site.host.events(run, after, limit)])


@router.get("/{run}/stream", response_class=Response, responses=streams(shapes.RunEvent))
async def stream_events(
    site: SiteDep,
    afterwards: Afterwards,
    run: RunId,
    after: After = 0,
    deltas: bool = False,
    last_event_id: Annotated[int | None, Header(ge=0, le=LARGEST_NUMBER)] = None,
) -> Response:
    """The journal as server-sent events, until the run has ended. Each `id` is a `seq`.

    `Last-Event-ID` takes the place of `after`. `deltas` adds `model_delta` events, with no id.
    """
    run_id = (await site.host.find(run)).run_id
    afterwards.enter_context(site.streaming())
    seen = after if last_event_id is None else last_event_id

    async def frames() -> AsyncIterator[bytes]:
        async for event in site.host.follow(run_id, seen, deltas):
            place = b"" if isinstance(event.fact, ModelDelta) else b"id: %d\n" % event.seq
            yield b"%sdata: %s\n\n" % (place, msgspec.json.encode(_shown(event)))

    return EventSourceResponse(frames(), sep="\n")


def _shown(event: Event) -> JsonObject:
    return without_native(event).as_json()


async def _admitted(site: Site, begin: Callable[[], Awaitable[Run]]) -> Response:
    return await _accepted(site, await site.admit(begin))


async def _accepted(site: Site, run: Run) -> Response:
    return as_json(await site.host.find(run.id), 202)


async def _details(site: Site, run: str) -> Response:
    result = await site.host.result(run)
    info = await site.host.find(result.run_id)
    return as_json(shapes.RunDetails(**asdict(info) | asdict(result)))
