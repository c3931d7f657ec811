"""What a request must pass before any route sees it, and the headers on every response."""

import logging
import re
from collections.abc import Iterable
from hmac import compare_digest
from itertools import accumulate

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from callsheet.core import limits
from callsheet.core.errors import CallsheetError, UsageError
from callsheet.server.errors import error_response

LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; font-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_HEADERS = [
    (b"content-security-policy", _POLICY.encode()),
    (b"x-content-type-options", b"nosniff"),
    (b"x-frame-options", b"DENY"),
    (b"referrer-policy", b"no-referrer"),
    (b"cross-origin-opener-policy", b"same-origin"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
]
_AUTHORITY = re.compile(r"(?:\[(?P<six>[0-9a-f:.]+)\]|(?P<name>[\w.-]+))(?::\d{1,5})?")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{},'))
_STEPS = {ord("["): 1, ord("{"): 1, ord("]"): -1, ord("}"): -1}

_log = logging.getLogger(__name__)


class Guards:
    """Only a GET or HEAD of one of `open_paths` needs no token."""

    def __init__(
        self, app: ASGIApp, token: str, names: Iterable[str], open_paths: Iterable[str]
    ) -> None:
        self._app = app
        self._token = token.encode()
        self._proxied = {name.lower().strip("[]") for name in names}
        self._names = {*LOOPBACK_NAMES, *self._proxied}
        self._open_paths = frozenset(open_paths)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        has_begun = False

        async def send_guarded(message: Message) -> None:
            nonlocal has_begun
            if message["type"] == "http.response.start":
                has_begun, message["headers"] = True, [*message.get("headers", ()), *_HEADERS]
            await send(message)

        try:
            headers = Headers(scope=scope)
            self._check_source(headers)
            is_open = scope["method"] in ("GET", "HEAD") and scope["path"] in self._open_paths
            if not is_open:
                self._check_token(headers)
            if (body := b"" if is_open else await _read_body(headers, receive)) is None:
                return
        except UsageError as error:
            return await error_response(error)(scope, receive, send_guarded)
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def receive_again() -> Message:
            return unread.pop() if unread else await receive()

        try:
            await self._app(scope, receive_again, send_guarded)
        except Exception:
            if has_begun:
                raise
            _log.exception("A request failed.")
            message = "The server failed. Its terminal has the details."
            failed = CallsheetError("server.failed", message, fixer="host")
            await error_response(failed)(scope, receive, send_guarded)

    def _check_source(self, headers: Headers) -> None:
        """A page elsewhere can reach loopback by pointing its own name there, or just by asking."""
        host = headers.get("host", "").lower()
        if name_in(host) not in self._names:
            message = "The server does not answer to that name. `--allow-host NAME` adds one."
            raise UsageError("server.host_refused", message)
        if (origin := headers.get("origin")) is not None:
            scheme, _, authority = origin.lower().partition("://")
            is_ours = authority == host or name_in(authority) in self._proxied
            if scheme not in ("http", "https") or not is_ours:
                raise UsageError("server.origin_refused", "Other sites' pages may not call this.")

    def _check_token(self, headers: Headers) -> None:
        scheme, _, token = headers.get("authorization", "").partition(" ")
        is_right = compare_digest(token.strip().encode("latin-1"), self._token)
        if not (is_right and scheme.lower() == "bearer"):
            raise UsageError(
                "server.unauthorized",
                "The token is missing or wrong. Give the one that `callsheet serve` printed as "
                "the API key, or as `Authorization: Bearer TOKEN`.",
            )


def name_in(authority: str) -> str | None:
    found = _AUTHORITY.fullmatch(authority)
    return found["six"] or found["name"] if found else None


async def _read_body(headers: Headers, receive: Receive) -> bytes | None:
    """None if the client has gone."""
    _check_size(int(headers.get("content-length", 0)))
    chunks, size, is_open = [], 0, True
    while is_open:
        if (message := await receive())["type"] == "http.disconnect":
            return None
        chunks.append(message.get("body", b""))
        _check_size(size := size + len(chunks[-1]))
        is_open = message.get("more_body", False)
    _check_nesting(body := b"".join(chunks))
    return body


def _check_size(size: int) -> None:
    if size > limits.REQUEST_BYTES:
        message = f"The request is larger than {limits.REQUEST_BYTES:,} bytes."
        raise UsageError("request.too_large", message)


def _check_nesting(body: bytes) -> None:
    """Done on the bytes, so that no parser recurses or fills memory first."""
    if b"\0" in body:
        # Python's parser would read UTF-16, whose brackets are not counted here.
        raise UsageError("request.invalid", "The body must be JSON in UTF-8.")
    marks = body.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_STRUCTURE)
    if len(marks) > limits.REQUEST_MARKS:
        message = f"The JSON has more than {limits.REQUEST_MARKS:,} quotes, commas and brackets."
        raise UsageError("request.too_large", message)
    brackets = b"".join(marks.split(b'"')[::2]).replace(b",", b"")
    if max(accumulate(map(_STEPS.__getitem__, brackets)), default=0) > limits.REQUEST_DEPTH:
        message = f"The JSON is nested more than {limits.REQUEST_DEPTH} deep."
        raise UsageError("request.too_deep", message)
