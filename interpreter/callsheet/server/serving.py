"""Listen on a socket until told to stop."""

import socket
from collections.abc import Iterable

import uvicorn

from callsheet.core.errors import UsageError
from callsheet.server.app import create_app
from callsheet.server.site import Site

_BACKLOG = 2048


def listen(address: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    try:
        listener = socket.create_server((address, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        message = f"Cannot listen on {address}, port {port}: {error.strerror}."
        raise UsageError(
            "server.cannot_listen", f"{message} `--port 0` takes a free one."
        ) from None
    # asyncio sets TCP_NODELAY only if the socket names its protocol. Without it, replies lag 40 ms.
    return socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP, listener.detach())


class Server(uvicorn.Server):
    def __init__(self, site: Site, token: str, allowed_hosts: Iterable[str] = ()) -> None:
        config = uvicorn.Config(
            create_app(site, token, allowed_hosts),
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            backlog=_BACKLOG,
            timeout_graceful_shutdown=1,
        )
        super().__init__(config)
        self.site = site
