"""Every error leaves in one shape, which OpenAI clients read too: `{"error": {code, message}}`."""

from collections.abc import Mapping
from http import HTTPStatus

import msgspec
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from callsheet.core.errors import CallsheetError, Failure, ModelError, StoreError
from callsheet.core.records import Record
from callsheet.server.site import Site

_CODES = {
    401: ["server.unauthorized"],
    403: [
        "server.host_refused",
        "server.origin_refused",
        "mcp.approval_required",
        "tool.policy_denied",
    ],
    404: ["run.no_such_point", "mcp.server_not_found", "mcp.tool_not_found"],
    409: [
        "approval.none_pending",
        "chat.busy",
        "chat.cannot_take_back",
        "chat.cursor_conflict",
        "chat.moved_on",
        "rollback.unsafe",
        "run.already_retried",
        "run.busy",
    ],
    413: ["request.too_large"],
    422: ["spec.invalid", "mcp.tool_failed"],
    429: ["server.busy"],
    500: ["server.failed"],
    502: ["mcp.disconnected", "mcp.invalid_answer", "mcp.list_too_long", "mcp.unavailable"],
    503: ["cluster.unreachable", "server.stopping"],
    504: ["mcp.timeout"],
}
_STATUSES = {code: status for status, codes in _CODES.items() for code in codes}
_PROBLEMS_SHOWN = 5


class ErrorBody(Record, frozen=True):
    error: Failure


def status_of(error: CallsheetError) -> int:
    if error.code.endswith(".not_found"):
        return 404
    otherwise = {ModelError: 502, StoreError: 503}.get(type(error), 400)
    return _STATUSES.get(error.code, otherwise)


def error_response(error: CallsheetError) -> Response:
    return failure_response(error.failure, status_of(error))


def failure_response(
    failure: Failure, status: int, headers: Mapping[str, str] | None = None
) -> Response:
    # Left to themselves, OpenAI's clients send the request again after any 409, 429 or 5xx.
    fields = {"X-Should-Retry": str(failure.retryable).lower(), **(headers or {})}
    if status == 401:
        fields["WWW-Authenticate"] = "Bearer"
    return Response(msgspec.json.encode(ErrorBody(failure)), status, fields, "application/json")


def for_client(failure: Failure, site: Site) -> Failure:
    message = failure.message.replace(str(site.host.home), "CALLSHEET_HOME")
    return msgspec.structs.replace(failure, message=message.encode(errors="replace").decode())


def handle_errors(app: FastAPI) -> None:
    @app.exception_handler(CallsheetError)
    async def ours(request: Request, error: CallsheetError) -> Response:
        return failure_response(for_client(error.failure, request.app.state.site), status_of(error))

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> Response:
        problems = (
            f"{'.'.join(map(str, each['loc']))[:200]}: {each['msg']}."
            for each in error.errors()[:_PROBLEMS_SHOWN]
        )
        return await ours(
            request, CallsheetError("request.invalid", " ".join(problems), fixer="user")
        )

    @app.exception_handler(HTTPException)
    async def unrouted(request: Request, error: HTTPException) -> Response:
        code = f"request.{HTTPStatus(error.status_code).name.lower()}"
        message = f"{request.method} {request.scope['path'][:200]}: {error.detail}."
        failure = CallsheetError(code, message, fixer="user").failure
        return failure_response(failure, error.status_code, error.headers)
