"""Wake those who watch a topic, when any process commits a change to it."""

import asyncio
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from callsheet.core.errors import StoreError
from callsheet.store.database import Changed
from callsheet.store.postgres.server import Connection, Server
from callsheet.store.watchers import Watchers

# Nobody announces that a lease has run out, or that a notice was lost.
_POLL_SECONDS = 2
_STOP_SECONDS = 0.05


class Listener:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._watchers = Watchers(min(_POLL_SECONDS, server.lease_seconds / 4))
        self._thread: threading.Thread | None = None

    @contextmanager
    def watch(self, topic: str) -> Iterator[Changed]:
        with self._watchers.watch(topic) as woken:

            async def changed() -> None:
                self._start()
                await woken()

            yield changed

    def join(self) -> None:
        if self._thread:
            self._thread.join()

    def _start(self) -> None:
        if self._thread is None:
            loop = asyncio.get_running_loop()
            self._thread = threading.Thread(
                None, self._keep_listening, "callsheet-listener", [loop], daemon=True
            )
            self._thread.start()

    def _keep_listening(self, loop: asyncio.AbstractEventLoop) -> None:
        closing = self._server.closing

        def listen(connection: Connection) -> None:
            connection.execute(f"LISTEN {self._server.channel}")
            # Anything may have happened while nobody was listening.
            loop.call_soon_threadsafe(self._watchers.wake, None)
            while not closing.is_set():
                for notice in connection.notifies(timeout=_STOP_SECONDS):
                    if notice.payload in self._watchers:
                        loop.call_soon_threadsafe(self._watchers.wake, notice.payload)

        while not (closing.is_set() or loop.is_closed()):
            try:
                self._server.patiently("read", listen)
            except (StoreError, RuntimeError):
                closing.wait(_POLL_SECONDS)
