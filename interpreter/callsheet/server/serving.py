"""Listen on a socket until told to stop."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator, Callable, Generator, Iterable, Sequence
from contextlib import asynccontextmanager, contextmanager
from types import FrameType

import uvicorn
from starlette.responses import Response
from starlette.types import ASGIApp

from callsheet.core import limits
from callsheet.core.errors import UsageError
from callsheet.host.host import Host
from callsheet.server.app import create_app
from callsheet.server.guards import LOOPBACK_NAMES, name_in
from callsheet.server.probes import Probes
from callsheet.server.site import Site
from callsheet.server.tokens import VARIABLE

_BACKLOG = 2048
_PATIENCE_SECONDS = 30.0
_LAST_WORDS_SECONDS = 0.2

_log = logging.getLogger(__name__)


def check_exposure(address: str, names: Sequence[str], has_own_token: bool) -> None:
    for name in names:
        if name_in(_bracketed(name.lower())) is None or name.count(":") == 1:
            message = f"`--allow-host` takes a bare name or address, with no port, not {name!r}."
            raise UsageError("call.invalid_option", message)
    if address not in LOOPBACK_NAMES and not (names and has_own_token):
        raise UsageError(
            "server.exposed",
            f"Other machines could reach {address!r}. To allow that, set {VARIABLE} to a token of "
            "your own, and give `--allow-host NAME` for each name that they will call.",
        )


def url_of(listener: socket.socket, names: Sequence[str]) -> str:
    address, port = listener.getsockname()[:2]
    return f"http://{_bracketed(address if address in LOOPBACK_NAMES else names[0])}:{port}"


def _bracketed(name: str) -> str:
    return f"[{name.strip('[]')}]" if ":" in name else name


def listen(address: str, port: int, option: str = "--port") -> socket.socket:
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    try:
        listener = socket.create_server((address, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        message = f"Cannot listen on {address}, port {port}: {error.strerror}."
        raise UsageError(
            "server.cannot_listen", f"{message} `{option} 0` takes a free one."
        ) from None
    # asyncio sets TCP_NODELAY only if the socket names its protocol. Without it, replies lag 40 ms.
    return socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP, listener.detach())


def _config(app: ASGIApp) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        # httptools is quicker, but would hold headers of any size for a client with no token.
        http="h11",
        h11_max_incomplete_event_size=limits.REQUEST_HEAD_BYTES,
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        backlog=_BACKLOG,
        timeout_graceful_shutdown=2,
    )


@asynccontextmanager
async def answering_probes(
    listener: socket.socket, host: Host, is_draining: Callable[[], bool]
) -> AsyncIterator[None]:
    """For a process that serves nothing else."""
    config = _config(Probes(Response(status_code=404), host, is_draining))
    config.lifespan = "off"
    server = _Guest(config)
    serving = asyncio.create_task(server.serve([listener]))
    try:
        yield
    finally:
        server.should_exit = True
        await serving


class _Guest(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Generator[None, None, None]:
        """They belong to the process's own work."""
        yield


class Server(uvicorn.Server):
    """At a signal, model calls under way get `patience` seconds to end. A second one cuts them."""

    def __init__(
        self,
        site: Site,
        token: str,
        allowed_hosts: Iterable[str] = (),
        *,
        resumes: bool = True,
        patience: float = _PATIENCE_SECONDS,
    ) -> None:
        super().__init__(_config(create_app(site, token, allowed_hosts)))
        self._site = site
        self._resumes = resumes
        self._patience = patience
        self._signals = 0

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        if self._resumes:
            self._site.resume_interrupted()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        # Setting `should_exit` would have sse-starlette cut every stream before its run is safe.
        self._signals += 1

    async def on_tick(self, counter: int) -> bool:
        return await super().on_tick(counter) or self._signals > 0

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        if self._site.runs_under_way:
            _log.info("Stopping when the model calls under way have ended. Ctrl-C stops at once.")
        stopping = asyncio.create_task(self._site.stop(self._patience))
        while not stopping.done():
            if self._signals > 1:
                await self._site.stop(0)
            await asyncio.wait([stopping], timeout=0.1)
        await stopping
        asyncio.get_running_loop().call_later(_LAST_WORDS_SECONDS, self._hang_up)
        await super().shutdown(sockets)

    def _hang_up(self) -> None:
        """A stream of a run that has not ended would stay open for ever."""
        for connection in list(self.server_state.connections):
            connection.transport.abort()
