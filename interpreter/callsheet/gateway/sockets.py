"""httpcore's network backend, on asyncio's own transports.

Its default goes through anyio, which takes several turns of the event loop and two sends for each
request.
"""

# ruff: noqa: ASYNC109 (the `timeout` parameters are httpcore's)

import asyncio
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, cast

import httpcore

_NEXT_ADDRESS_SECONDS = 0.25
_UNREAD_BYTES = 2**20


class Sockets(httpcore.AsyncNetworkBackend):
    async def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,
        local_address: str | None = None,
        socket_options: object = None,
    ) -> httpcore.AsyncNetworkStream:
        async with _connecting(timeout):
            _, stream = await asyncio.get_running_loop().create_connection(
                _Stream, host, port, happy_eyeballs_delay=_NEXT_ADDRESS_SECONDS
            )
        return stream


class _Stream(asyncio.Protocol, httpcore.AsyncNetworkStream):
    """What is written waits for the next read, so a request's head and body leave together."""

    def __init__(self) -> None:
        self._unsent: list[bytes] = []
        self._unread = bytearray()
        self._has_news = asyncio.Event()
        self._is_closed = False
        self._error: Exception | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._unread += data
        if len(self._unread) > _UNREAD_BYTES:
            self._transport.pause_reading()
        self._has_news.set()

    def connection_lost(self, error: Exception | None) -> None:
        self._is_closed, self._error = True, error
        self._has_news.set()

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:
        self._unsent.append(buffer)

    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        if self._unsent and not self._transport.is_closing():
            self._transport.write(b"".join(self._unsent))
        self._unsent.clear()
        if not (self._unread or self._is_closed):
            self._has_news.clear()
            try:
                async with asyncio.timeout(timeout):
                    await self._has_news.wait()
            except TimeoutError:
                raise httpcore.ReadTimeout from None
        if self._error and not self._unread:
            raise httpcore.ReadError(self._error)
        data = bytes(self._unread[:max_bytes])
        del self._unread[:max_bytes]
        if not (self._unread or self._transport.is_closing()):
            self._transport.resume_reading()
        return data

    async def start_tls(
        self,
        ssl_context: ssl.SSLContext,
        server_hostname: str | None = None,
        timeout: float | None = None,
    ) -> httpcore.AsyncNetworkStream:
        # A new stream, so that nothing which came in the clear can pass for part of the reply.
        secured = _Stream()
        async with _connecting(timeout):
            if self._transport.is_closing():
                raise ConnectionResetError("the server closed the connection")
            transport = await asyncio.get_running_loop().start_tls(
                self._transport, secured, ssl_context, server_hostname=server_hostname
            )
            if transport is None:
                raise ConnectionResetError("the server closed the connection")
        secured.connection_made(transport)
        return secured

    async def aclose(self) -> None:
        if not self._transport.is_closing():
            self._transport.abort()
        await asyncio.sleep(0)

    def get_extra_info(self, info: str) -> Any:
        if info == "is_readable":
            return bool(self._unread) or self._is_closed or self._transport.is_closing()
        return self._transport.get_extra_info(info)


@asynccontextmanager
async def _connecting(seconds: float | None) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(seconds):
            yield
    except TimeoutError:
        raise httpcore.ConnectTimeout from None
    except (OSError, UnicodeError) as error:
        raise httpcore.ConnectError(error) from None
