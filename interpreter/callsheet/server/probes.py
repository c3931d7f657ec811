"""`/healthz` and `/readyz`, for a load balancer or a kubelet.

A probe has no token and calls by address, so these come before the guards. Hence they tell only a
status, and any number of them at once cost one look at the store.
"""

import asyncio
from collections.abc import Callable

from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from callsheet.host.health import Health
from callsheet.host.host import Host

_PATHS = ("/healthz", "/readyz")
_HEADERS = {"cache-control": "no-store", "x-content-type-options": "nosniff"}


class Probes:
    def __init__(self, app: ASGIApp, host: Host, is_draining: Callable[[], bool]) -> None:
        self._app = app
        self._host = host
        self._is_draining = is_draining
        self._look: asyncio.Task[Health] | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") not in ("GET", "HEAD") or scope["path"] not in _PATHS:
            return await self._app(scope, receive, send)
        is_well = scope["path"] == "/healthz" or await self._is_ready()
        text, status = ("ok\n", 200) if is_well else ("unavailable\n", 503)
        await PlainTextResponse(text, status, _HEADERS)(scope, receive, send)

    async def _is_ready(self) -> bool:
        if self._is_draining():
            return False
        if self._look is None or self._look.done():
            self._look = asyncio.create_task(self._host.health())
        return (await asyncio.shield(self._look)).is_ready
