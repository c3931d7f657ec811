"""One life of a server: from its start until it dies, hangs or is closed."""

import asyncio
import logging
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, TypeAlias

import anyio
import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp.types import PARSE_ERROR
from pydantic import BaseModel, ValidationError

from callsheet.core import limits
from callsheet.core.errors import UsageError
from callsheet.core.records import JsonObject
from callsheet.core.secrets import scrub
from callsheet.mcp.child import Child, too_large
from callsheet.mcp.listing import mend_page
from callsheet.mcp.results import map_texts
from callsheet.mcp.settings import McpServer, read_given

Request: TypeAlias = Callable[[Client], Awaitable[BaseModel]]

_QUOTED_CHARS = 600
_GOODBYE_SECONDS = 2.0
_UNPRINTABLE = re.compile(r"\x1b\[[0-9;]*[A-Za-z]|[\x00-\x1f\x7f-\x9f]")

# With no handler, Python prints what the SDK logs, and that quotes servers unscrubbed.
for _logger in ("mcp", "client"):
    logging.getLogger(_logger).addHandler(logging.NullHandler())


async def _mend_tools(message: Any, call_next: Any) -> Any:
    answer = await call_next(message)
    return mend_page(answer) if message.method == "tools/list" else answer


class _Capped(httpx2.AsyncByteStream):
    """The SDK limits each event of a stream, but reads any other reply whole."""

    def __init__(self, response: httpx2.Response) -> None:
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        self._stream = response.stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            if (size := size + len(chunk)) > limits.MCP_MESSAGE_BYTES:
                raise httpx2.StreamError(too_large())
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


class Connection:
    """A task of its own holds the SDK's client, which must be left by the task that entered it."""

    def __init__(self, name: str, settings: McpServer, home: Path) -> None:
        self._name, self._settings = name, settings
        self._given = read_given(name, settings)
        self._child: Child | None = None
        if settings.command:
            home.mkdir(mode=0o700, parents=True, exist_ok=True)
            argv, cwd = [settings.command, *settings.args], Path(settings.cwd or "").expanduser()
            self._child = Child(argv, self._given.values, home / cwd, self.close)
        self._client: Client | None = None
        self._failure: BaseException | None = None
        self._refusal = ""
        self._requests = 0
        self._settled = asyncio.Event()
        self._scope = anyio.CancelScope()
        self._closing = asyncio.Event()
        self._is_retired = False
        self.life = asyncio.create_task(self._live())

    @property
    def is_usable(self) -> bool:
        has_left = self._child is not None and self._child.has_left
        return not (has_left or self._is_retired or self._closing.is_set())

    def close(self) -> None:
        """Await `life` for the end of it."""
        self._closing.set()
        patience = _GOODBYE_SECONDS if self._client else 0
        self._scope.deadline = min(self._scope.deadline, anyio.current_time() + patience)

    def kill(self) -> None:
        if self._child:
            self._child.kill()

    async def ask(self, request: Request) -> JsonObject:
        """The answer, with no secret in it. Raises `UsageError`."""
        self._requests += 1
        try:
            await self._settled.wait()
            if self._client is None:
                raise self._unavailable()
            return await self._exchange(self._client, request)
        finally:
            self._requests -= 1
            if self._is_retired and not self._requests:
                self.close()

    async def _exchange(self, client: Client, request: Request) -> JsonObject:
        seconds, secrets = self._settings.timeout_seconds, self._given.secrets
        try:
            async with asyncio.timeout(seconds):
                answer = await request(client)
            plain = answer.model_dump(mode="json", by_alias=True, exclude_none=True)
            scrubbed: JsonObject = map_texts(plain, lambda text: scrub(text, secrets))
            return scrubbed
        except TimeoutError:
            self._is_retired = True
            what = f"gave no answer in {seconds:g} s (`timeoutSeconds`)"
            raise self._error("mcp.timeout", what, is_quoted=True) from None
        except SessionNotFoundError:
            self._is_retired = True
            raise self._error("mcp.session_lost", "has forgotten its session") from None
        except Exception as error:  # The SDK passes on whatever its transport and parser raise.
            if isinstance(error, ConnectionClosedError) or self._closing.is_set():
                self._is_retired = True
                if self._child:
                    await asyncio.wait([self.life])
                what = f"was lost before it answered: {self._cause(error)}"
                raise self._error("mcp.disconnected", what, is_quoted=True) from None
            # The SDK reports a reply that it cannot read as if the server had sent that error.
            is_refusal = isinstance(error, MCPError) and error.code != PARSE_ERROR
            code = "mcp.refused" if is_refusal else "mcp.invalid_answer"
            raise self._error(code, f"failed: {self._cause(error)}") from None

    async def _live(self) -> None:
        try:
            with self._scope:
                starting = anyio.current_time() + self._settings.start_seconds
                self._scope.deadline = min(self._scope.deadline, starting)
                # With no callbacks, the SDK refuses sampling, roots and elicitation.
                async with Client(
                    self._transport(),
                    cache=None,
                    validate_tool_results=False,
                    middleware=[_mend_tools],
                ) as client:
                    self._scope.deadline = float("inf")
                    self._client = client
                    self._settled.set()
                    await self._closing.wait()
        except Exception as error:
            self._failure = error
        finally:
            self._closing.set()
            self._settled.set()

    @asynccontextmanager
    async def _transport(self) -> AsyncIterator[Any]:
        if self._child:
            async with self._child.streams() as streams:
                yield streams
            return
        assert self._settings.url
        async with (
            httpx2.AsyncClient(
                # Uncompressed, so that the cap on a reply's size is a cap on memory too.
                headers={"Accept-Encoding": "identity", **self._given.values},
                timeout=None,
                # Naming a transport keeps the environment's proxies away from the keys.
                transport=httpx2.AsyncHTTPTransport(),
                event_hooks={"response": [self._receive]},
            ) as http,
            streamable_http_client(
                self._settings.url,
                http_client=http,
                max_sse_event_size=limits.MCP_MESSAGE_BYTES,
                keep_open_on_network_error=True,
            ) as streams,
        ):
            yield streams

    async def _receive(self, response: httpx2.Response) -> None:
        response.headers.pop("content-encoding", None)
        if not response.headers.get("content-type", "").lower().startswith("text/event-stream"):
            response.stream = _Capped(response)
        if response.request.method == "POST":
            self._refusal = "" if response.is_success else f" (HTTP {response.status_code})"

    def _unavailable(self) -> UsageError:
        if self._failure:
            cause = self._cause(self._failure)
        elif self._child and self._child.fault and self._child.has_left:
            cause = self._child.fault
        else:
            cause = f"it gave no answer in {self._settings.start_seconds:g} s (`startSeconds`)"
        verb = "started" if self._child else "reached"
        return self._error("mcp.unavailable", f"could not be {verb}: {cause}", is_quoted=True)

    def _cause(self, error: BaseException) -> str:
        if self._child and self._child.fault and self._child.has_left:
            return self._child.fault
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, ConnectionClosedError) and error.__cause__:
            error = error.__cause__
        if isinstance(error, ValidationError):  # Its own text would quote parts of a secret.
            first = error.errors()[0]
            text = f"its answer is not MCP, at {'.'.join(map(str, first['loc']))}: {first['msg']}"
        else:
            text = str(error) or type(error).__name__
        return self._plain(text)[:_QUOTED_CHARS].rstrip(".") + self._refusal

    def _plain(self, text: str) -> str:
        return " ".join(_UNPRINTABLE.sub(" ", scrub(text, self._given.secrets)).split())

    def _error(self, code: str, what: str, is_quoted: bool = False) -> UsageError:
        message = f"The MCP server `{self._name}` {what}."
        if is_quoted and self._child and self._child.said.strip():
            said = self._plain(self._child.said.decode(errors="replace"))
            message += f" Its last output: {said[-_QUOTED_CHARS:]}"
        return UsageError(code, message, fixer="host")
