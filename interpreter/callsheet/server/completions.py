"""The OpenAI-compatible endpoint: each served plan is a model, and each completion is a run."""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Header, Request, Response
from sse_starlette import EventSourceResponse

from callsheet.core.errors import CallsheetError, Failure, UsageError
from callsheet.core.records import JsonObject
from callsheet.host.views.remarks import explained
from callsheet.server.answers import Answer, NoReplyError
from callsheet.server.chat_requests import ChatRequest
from callsheet.server.errors import ErrorBody, failure_response, for_client, status_of
from callsheet.server.site import Afterwards, Site, SiteDep

router = APIRouter(prefix="/v1", tags=["chat"])

_FIRST_PAUSE_SECONDS = 0.25
_LONGEST_PAUSE_SECONDS = 15
_CLIENT_GONE = 499


@router.get("/models", response_model=None)
async def list_models(site: SiteDep) -> JsonObject:
    """The served plans, as an OpenAI client lists models."""
    fields: JsonObject = {"object": "model", "created": 0, "owned_by": "callsheet"}
    return {"object": "list", "data": [{"id": name, **fields} for name in site.plans.names()]}


@router.post(
    "/chat/completions",
    responses={200: {"content": {"application/json": {}, "text/event-stream": {}}}},
)
async def complete_chat(
    body: ChatRequest,
    request: Request,
    site: SiteDep,
    afterwards: Afterwards,
    x_chat_id: Annotated[str, Header(description="Keeps this chat's state from others.")] = "",
    x_generation: Annotated[str, Header(description="Such as `continue` or `quiet`.")] = "",
) -> Response:
    """Run a plan on the messages. Its progress is the `reasoning_content`."""
    is_sillytavern = request.headers.get("user-agent") == "node-fetch"
    try:
        _refuse_repeat(request)
        run = await site.start(body.model, **body.run_options(x_chat_id, x_generation))
        answer = Answer(site, run, body.model, is_sillytavern)
        afterwards.push_async_callback(answer.close)
        if not body.stream:
            return await _while_connected(request, answer.whole())
        with_usage = bool(body.stream_options and body.stream_options.include_usage)
        # The library's own pings could come after the last chunk.
        return EventSourceResponse(_events(site, answer, with_usage), ping=0, sep="\n")
    except CallsheetError as error:
        status = 502 if isinstance(error, NoReplyError) else status_of(error)
        # Of a whole response, SillyTavern shows the error's words only if the status is a success.
        if not body.stream and is_sillytavern:
            status = 200
        return failure_response(_worded(site, error), status, {"X-Should-Retry": "false"})


def _refuse_repeat(request: Request) -> None:
    """OpenAI's clients send a request again, unasked, after a timeout or a broken connection."""
    if request.headers.get("x-stainless-retry-count", "0") != "0":
        raise UsageError(
            "request.repeated",
            "The client lost or gave up on this request, and repeated it by itself. The first run "
            "may have been paid for, so no other was started. Stream, or raise the timeout.",
        )


async def _while_connected(request: Request, work: Coroutine[Any, Any, JsonObject]) -> Response:
    # The body has been read, so the next message can only be the disconnect.
    working, leaving = asyncio.create_task(work), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([working, leaving], return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            return Response(status_code=_CLIENT_GONE)
        return Response(_json(working.result()), media_type="application/json")
    finally:
        working.cancel()
        leaving.cancel()


async def _events(site: Site, answer: Answer, with_usage: bool) -> AsyncIterator[str]:
    """The answer's chunks, with empty ones between them to keep the connection alive.

    SillyTavern paints only when a chunk comes, and not if one has just come, so it takes an early
    keep-alive to show the end of a burst. They then thin out: a repaint swallows a click on a link.
    """
    chunks, pause = answer.chunks(with_usage), _FIRST_PAUSE_SECONDS
    coming = asyncio.ensure_future(anext(chunks, None))
    try:
        while True:
            await asyncio.wait([coming], timeout=pause)
            if not coming.done():
                yield _json(answer.chunk({}))
                pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
            elif chunk := coming.result():
                yield _json(chunk)
                coming, pause = asyncio.ensure_future(anext(chunks, None)), _FIRST_PAUSE_SECONDS
            else:
                break
    except CallsheetError as error:
        yield _json(ErrorBody(_worded(site, error)))
    finally:
        coming.cancel()
    yield "[DONE]"


def _json(data: JsonObject | ErrorBody) -> str:
    return msgspec.json.encode(data).decode()


def _worded(site: Site, error: CallsheetError) -> Failure:
    """Chat clients show only the message, so the hint goes there too."""
    failure = error.failure
    return for_client(msgspec.structs.replace(failure, message=explained(failure)), site)
