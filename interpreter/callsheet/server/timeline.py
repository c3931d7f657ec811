"""The page's own views of a run. They change with the page, so they are not part of the API."""

import asyncio
from functools import lru_cache
from typing import Annotated

from fastapi import APIRouter, Query, Response

from callsheet.host.host import Host
from callsheet.host.views.outlines import label_of
from callsheet.host.views.redlines import redlines
from callsheet.host.views.timelines import Timeline
from callsheet.server.shapes import as_json
from callsheet.server.site import SiteDep
from callsheet.store.runs import RunInfo
from callsheet.tools import BUILTIN_TOOLS
from callsheet.tools.files import FILE_TOOLS

_KEPT_TIMELINES = 8
_EVENTS_AT_ONCE = 200
"""Between so many, the runs under way get their turn."""

router = APIRouter(prefix="/api/runs/{run}/timeline")


@router.get("")
async def view(
    site: SiteDep,
    run: str,
    last: Annotated[int, Query(ge=1)] = 100,
    node: str | None = None,
    trouble: bool = False,
) -> Response:
    info, timeline = await _caught_up(site.host, run)
    return as_json(timeline.view(info, last, node, trouble))


@router.get("/entries/{seq}")
async def entry(site: SiteDep, run: str, seq: int) -> Response:
    _, timeline = await _caught_up(site.host, run)
    return as_json(timeline.detail(seq))


@router.get("/changes")
async def changes(site: SiteDep, run: str, start: str = "start", end: str = "end") -> Response:
    diff = await site.host.diff(run, start, end)
    files = await asyncio.to_thread(redlines, "".join(file.patch for file in diff.files))
    return as_json({"files": files, "state": diff.state})


@router.get("/approvals")
async def approvals(site: SiteDep, run: str) -> Response:
    return as_json(
        [
            asked.as_json()
            | {
                "step": label_of(asked.node_id, asked.title),
                "changes": await asyncio.to_thread(redlines, asked.diff),
                "writes": asked.tool in FILE_TOOLS
                and BUILTIN_TOOLS[asked.tool].permission != "read",
            }
            for asked in await site.host.approvals(run)
        ]
    )


async def _caught_up(host: Host, run: str) -> tuple[RunInfo, Timeline]:
    info = await host.find(run)
    kept = _shelf(info.run_id)
    events = await host.events(info.run_id, after=kept[0].seq if kept else 0)
    if not kept:
        kept.append(Timeline(events[0]))
    for start in range(0, len(events), _EVENTS_AT_ONCE):
        kept[0].extend(events[start : start + _EVENTS_AT_ONCE])
        await asyncio.sleep(0)
    return info, kept[0]


@lru_cache(maxsize=_KEPT_TIMELINES)
def _shelf(run_id: str) -> list[Timeline]:
    """Where a run's timeline is kept between looks. Ids are unique, and journals only grow."""
    return []
