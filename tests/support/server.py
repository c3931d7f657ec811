"""The real server, on a free loopback port and in a thread of its own.

with Served(stage, stage.file(PLAN), "specs/game-turn") as served:
    served.client.get("/api/plans")
"""

import asyncio
import threading
from concurrent.futures import Future

import httpx

from callsheet.server.plans import Plans
from callsheet.server.serving import Server, listen
from callsheet.server.site import Site


class Served:
    """`config` goes to the scripted model's `config`. Other options go to the `Site`."""

    token = "a-token-for-the-tests"

    def __init__(self, stage, *paths, config=None, allowed_hosts=(), patience=0, **options):
        config = config or {}
        self._host, self._plans = stage.host(**config), Plans(paths, config.get("tools", ()))
        self._allowed_hosts, self._options = allowed_hosts, options
        self._patience, self._ready = patience, Future()

    def __enter__(self):
        self._listener = listen("127.0.0.1", 0)
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self.headers = {"Authorization": f"Bearer {self.token}"}
        self.client = httpx.Client(
            base_url=self.url, headers=self.headers, timeout=30, trust_env=False, verify=False
        )
        self._thread = threading.Thread(target=asyncio.run, args=[self._serve()], daemon=True)
        self._thread.start()
        self._ready.result(30)
        return self

    def __exit__(self, *_):
        self.client.close()
        self.stop()
        self._thread.join(30)
        assert not self._thread.is_alive(), "the server must stop"

    def stop(self):
        self._server.should_exit = True

    def call(self, coroutine):
        """Await something in the server's loop, such as `served.site.host.events(run)`."""
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(60)

    async def _serve(self):
        try:
            async with self._host as host:
                self._loop = asyncio.get_running_loop()
                self.site = Site(host, self._plans, self.url, **self._options)
                self._server = Server(
                    self.site, self.token, self._allowed_hosts, patience=self._patience
                )
                self._ready.set_result(None)
                await self._server.serve([self._listener])
        except Exception as error:
            if self._ready.done():
                raise
            self._ready.set_exception(error)
