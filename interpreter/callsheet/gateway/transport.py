"""HTTP for every format. Only this module imports httpx, and none of its errors leaves it.

An httpx pool scans all its connections for each request, which is quadratic in a crowd. So requests
go straight to the connections of httpcore, which httpx is built on, and idle ones wait on a stack.
That also leaves out redirects, cookies and `.netrc`.
"""

import asyncio
import ssl
from codecs import BOM_UTF8
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import cache, partial
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import httpcore
import httpx
from httpx_sse import EventSource

from callsheet.core import limits
from callsheet.core.errors import ModelError
from callsheet.core.model import Usage
from callsheet.gateway.failures import turned_away
from callsheet.gateway.settings import Timeouts
from callsheet.gateway.wire import Access, ReplyReader

USER_AGENT = "callsheet"
_HEADERS = {
    "Content-Type": "application/json",
    # Uncompressed, so that the cap on a reply's size is a cap on memory too.
    "Accept-Encoding": "identity",
    "User-Agent": USER_AGENT,
}
_FAULTS = (
    httpcore.NetworkError,
    httpcore.ProtocolError,
    httpcore.ProxyError,
    httpcore.TimeoutException,
    httpx.RequestError,
    ssl.SSLError,
    TimeoutError,
)
_KEEP_ALIVE_SECONDS = 5
_LINGER_SECONDS = 0.5
"""How long a finished stream may take to end its HTTP body, which keeps the connection usable."""


@cache
def tls_context(scheme: str) -> ssl.SSLContext:
    """httpx wants a context even for http, where an empty one saves loading the certificates."""
    if scheme == "https":
        return httpx.create_ssl_context()
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def ambient_proxy(base_url: str) -> str | None:
    """The environment's proxy. Plain http takes none, as it could read the key and the prompt."""
    url = urlsplit(base_url)
    direct = url.scheme == "http" or proxy_bypass(url.hostname or "")
    return None if direct else getproxies().get("https")


class _Capped(httpx.AsyncByteStream):
    def __init__(self, response: httpcore.Response) -> None:
        self._response = response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._response.aiter_stream():
            size += len(chunk)
            if size > limits.REPLY_BYTES:
                raise too_large()
            yield chunk

    async def aclose(self) -> None:
        await self._response.aclose()


class Endpoint:
    """One URL, and the connections that are open to it."""

    def __init__(self, url: str, access: Access) -> None:
        try:
            self._url = httpx.URL(url)
        except (httpx.InvalidURL, UnicodeError) as error:
            raise _unsent(f"`baseUrl` is not usable: {error}", retryable=False) from None
        self._target = _core_url(self._url)
        headers = httpx.Headers({"Host": self._url.netloc.decode(), **_HEADERS})
        headers.update(access.headers)
        self._headers = headers.raw
        self._timeouts = timeouts = access.timeouts
        waits = httpx.Timeout(timeouts.idle_seconds, connect=timeouts.connect_seconds)
        self._extensions = {"timeout": waits.as_dict()}
        self._proxy = access.proxy
        self._open: set[httpcore.AsyncConnectionInterface] = set()
        self._idle: list[httpcore.AsyncConnectionInterface] = []

    async def post(self, body: bytes, reader: ReplyReader) -> None:
        """Send the body and give the reply to `reader`, or raise `ModelError`."""
        await self._send(body, partial(_read, reader), lambda: reader.ended)

    async def fetch(self, body: bytes | None = None) -> bytes:
        """The bytes of a successful reply to a POST, or with no body to a GET."""
        replies = []

        async def keep(response: httpx.Response, _: asyncio.Timeout) -> None:
            replies.append(await _whole(response))

        await self._send(body, keep, lambda: False)
        return replies[0]

    async def _send(
        self,
        body: bytes | None,
        read: Callable[[httpx.Response, asyncio.Timeout], Awaitable[None]],
        has_ended: Callable[[], bool],
    ) -> None:
        request = httpcore.Request(
            "GET" if body is None else "POST",
            self._target,
            headers=[*self._headers, *([(b"Content-Length", b"%d" % len(body))] if body else [])],
            content=body,
            extensions=self._extensions,
        )
        connection, is_reusable = await self._connection(), False
        try:
            async with asyncio.timeout(self._timeouts.total_seconds) as deadline:
                reply = await connection.handle_async_request(request)
                try:
                    stream = _Capped(reply)
                    await read(
                        httpx.Response(reply.status, headers=reply.headers, stream=stream), deadline
                    )
                finally:
                    await reply.aclose()
                    is_reusable = connection.is_available()
        except _FAULTS as error:
            if not has_ended():
                raise self._translate(error) from None
        finally:
            if is_reusable:
                self._idle.append(connection)
            else:
                await self._close(connection)

    async def aclose(self) -> None:
        self._idle.clear()
        for connection in list(self._open):
            await self._close(connection)

    async def _connection(self) -> httpcore.AsyncConnectionInterface:
        while self._idle:
            if not (connection := self._idle.pop()).has_expired():
                return connection
            await self._close(connection)
        try:
            connection = httpcore.AsyncConnectionPool(
                tls_context(self._url.scheme),
                _core_proxy(self._proxy) if self._proxy else None,
                keepalive_expiry=_KEEP_ALIVE_SECONDS,
            ).create_connection(self._target.origin)
        except (OSError, ImportError, ValueError, httpx.InvalidURL) as error:
            raise unusable(error) from None
        self._open.add(connection)
        return connection

    async def _close(self, connection: httpcore.AsyncConnectionInterface) -> None:
        self._open.discard(connection)
        await connection.aclose()

    def _translate(self, error: Exception) -> ModelError:
        match error:
            case httpcore.ConnectError() | httpcore.ConnectTimeout() | httpcore.ProxyError():
                return unreachable(str(self._url), error)
            case httpcore.TimeoutException():
                return silent(self._timeouts)
            case TimeoutError():
                return overdue(self._timeouts)
        return broken(error)


def _core_url(url: httpx.URL) -> httpcore.URL:
    return httpcore.URL(
        scheme=url.raw_scheme, host=url.raw_host, port=url.port, target=url.raw_path
    )


def _core_proxy(url: str) -> httpcore.Proxy:
    proxy = httpx.Proxy(url)
    return httpcore.Proxy(_core_url(proxy.url), proxy.raw_auth)


def unusable(error: Exception) -> ModelError:
    # Only the type: a proxy's URL may hold a password.
    message = f"the proxy or SSL_CERT_FILE is not usable ({type(error).__name__})"
    return _unsent(message, retryable=False)


def unreachable(url: str, error: Exception) -> ModelError:
    cause = str(error) or type(error).__name__
    lasting = "CERTIFICATE_VERIFY_FAILED" in cause
    return _unsent(f"cannot reach {url}: {cause}", retryable=not lasting)


def silent(timeouts: Timeouts) -> ModelError:
    message = f"silent for {timeouts.idle_seconds:g} s (`timeouts.idleSeconds`)"
    return ModelError("model.timeout", message, retryable=True)


def overdue(timeouts: Timeouts) -> ModelError:
    message = f"unfinished after {timeouts.total_seconds:g} s (`timeouts.totalSeconds`)"
    return ModelError("model.timeout", message, retryable=True)


def broken(error: Exception) -> ModelError:
    message = f"the connection broke: {str(error) or type(error).__name__}"
    return ModelError("model.reply_incomplete", message, retryable=True)


def too_large() -> ModelError:
    message = f"the reply is over the limit of {limits.REPLY_BYTES:,} bytes"
    return ModelError("model.reply_too_large", message)


def _unsent(message: str, retryable: bool) -> ModelError:
    error = ModelError("model.unreachable", message, retryable=retryable)
    error.usage = Usage()
    return error


async def _read(reader: ReplyReader, response: httpx.Response, deadline: asyncio.Timeout) -> None:
    if response.is_success and "text/event-stream" in response.headers.get("content-type", ""):
        response.encoding = "utf-8-sig"
        response.headers.pop("content-encoding", None)
        async for event in EventSource(response).aiter_sse():
            if event.data and not reader.ended:
                reader.take_event(event.data)
                if reader.ended:
                    deadline.reschedule(asyncio.get_running_loop().time() + _LINGER_SECONDS)
    else:
        reader.take_whole(await _whole(response))


async def _whole(response: httpx.Response) -> bytes:
    body = b"".join([chunk async for chunk in response.aiter_raw()]).removeprefix(BOM_UTF8)
    if not response.is_success:
        raise turned_away(response.status_code, response.headers, body)
    return body
