"""Real processes, forked from a server that has done the imports so that they start at once."""

import asyncio
import multiprocessing
import time
from contextlib import contextmanager

import callsheet
from tests.support import on_postgres

_PRELOADED = ["pytest", "httpx", "filelock", "jsonschema", "callsheet.gateway.openai_chat"]
_PATIENCE = 60


class Child:
    """Opens a host for the turn, and at `go` awaits `act(turn, host)`."""

    def __init__(self, turn, act):
        self._home = turn.home
        preloaded = [*_PRELOADED, *["callsheet.store.postgres"] * on_postgres.is_on()]
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload([*preloaded, "tests.recovery.scene"])
        self._pipe, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=[theirs, turn, act], daemon=True)
        self.process.start()
        theirs.close()

    def go(self, delay=0):
        self._pipe.send(delay)

    def hear(self):
        """First None, when it is ready; then what `act` returned, or its failure."""
        assert self._pipe.poll(_PATIENCE), "the child hangs"
        return self._pipe.recv()

    def kill(self):
        self.process.kill()
        self.process.join()
        self._pipe.close()
        on_postgres.outlive(self._home)


@contextmanager
def children(turn, *acts):
    """All of them ready. None outlives the block."""
    started = []
    try:
        started.extend(Child(turn, act) for act in acts)
        for child in started:
            child.hear()
        yield started
    finally:
        for child in started:
            child.kill()


def race(turn, *acts, delays=None):
    with children(turn, *acts) as racers:
        for racer, delay in zip(racers, delays or [0] * len(acts), strict=True):
            racer.go(delay)
        return [racer.hear() for racer in racers]


def _serve(pipe, turn, act):
    async def main():
        async with turn.host() as host:
            pipe.send(None)
            time.sleep(pipe.recv())  # noqa: ASYNC251 - nothing else is running
            return await act(turn, host)

    if on_postgres.is_on():
        on_postgres.install()
    try:
        pipe.send(asyncio.run(main()))
    except callsheet.CallsheetError as error:
        pipe.send(error.failure)


async def take(turn, host):
    return await turn.take(host)


async def resume(turn, host):
    return await (await host.resume("last")).result()


async def approve(turn, host):
    return await (await host.approve("last")).result()


async def cancel(turn, host):
    return await host.cancel("last")


async def say(plan, text, turn, host):
    return await (await host.start(plan, chat="c", message=text)).result()


async def statuses(turn, host):
    return {(await host.find("last")).status for _ in range(300)}


async def take_within(size, turn, host):
    """The system refuses to write past that many bytes of any file."""
    import resource

    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
    return (await turn.take(host)).error
