"""Those who wait for a topic to change. Some changes go unannounced, so each wait has an end."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from callsheet.store.database import Changed


class Watchers:
    def __init__(self, poll_seconds: float) -> None:
        self._poll_seconds = poll_seconds
        self._waiting: dict[str, set[asyncio.Event]] = {}

    def __contains__(self, topic: str) -> bool:
        return topic in self._waiting

    @contextmanager
    def watch(self, topic: str) -> Iterator[Changed]:
        woken = asyncio.Event()

        async def changed() -> None:
            with suppress(TimeoutError):
                async with asyncio.timeout(self._poll_seconds):
                    await woken.wait()
            woken.clear()

        self._waiting.setdefault(topic, set()).add(woken)
        try:
            yield changed
        finally:
            self._waiting[topic].remove(woken)
            if not self._waiting[topic]:
                del self._waiting[topic]

    def wake(self, topic: str | None) -> None:
        """With no topic, all of them."""
        for each in self._waiting if topic is None else [topic]:
            for woken in self._waiting.get(each, ()):
                woken.set()
