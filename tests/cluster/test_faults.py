"""Three workers and 300 runs, while one worker dies, one freezes and the database restarts."""

import asyncio
import re
import signal
import threading
from collections import Counter
from contextlib import asynccontextmanager

import pytest

from tests.cluster.support import histories, texts_in, until
from tests.support.model import last_of

pytestmark = pytest.mark.cluster

CHATS, TURNS, SLOTS = 30, 10, 8
PLAN = """
state: {turns: {type: integer, default: 0}}
nodes:
  - {id: say, prompt: "Turn {{ state.turns }}.", writeTo: output/main.md}
  - {id: publish, tool: workspace.commit}
  - {id: judge, prompt: Judge.}
  - {id: count, set: {turns: state.turns + 1}}
"""


class Gate:
    """A model that repeats its prompt, and can hold its calls until every slot has one."""

    def __init__(self):
        self._open, self._held, self._words = threading.Event(), [], ""
        self._open.set()

    def __call__(self, request):
        if not self._open.is_set() and self._words in last_of(request):
            self._held.append(request)
            self._open.wait(60)
        return last_of(request)

    @asynccontextmanager
    async def full(self, slots, words=""):
        async def is_full():
            return len(self._held) >= slots

        self._held, self._words = [], words
        self._open.clear()
        try:
            await until(is_full)
            yield
        finally:
            self._open.set()


@pytest.mark.timeout(240)
async def test_no_run_is_lost_and_no_reply_is_committed_twice(cluster, stage, model, postgres):
    plan, ended, model.otherwise = stage.compile(PLAN), [], (gate := Gate())
    killed, frozen, steady = cluster.workers(3, "--concurrency", SLOTS)

    async def converse(host, chat):
        for turn in range(TURNS):
            run = await host.start(plan, chat=chat, message=f"Message {turn}.")
            ended.append((await run.result()).status)

    async def after(more):
        goal = len(ended) + more

        async def has_come():
            return len(ended) >= goal

        await until(has_come)

    async def do_harm():
        await after(30)
        async with gate.full(3 * SLOTS, "Turn"):
            killed.kill()
        await after(30)
        async with gate.full(2 * SLOTS, "Judge"):
            frozen.send_signal(signal.SIGSTOP)
        await asyncio.sleep(2.5 * cluster.config["store"]["leaseSeconds"])
        async with gate.full(SLOTS):
            frozen.send_signal(signal.SIGCONT)
        await after(10)
        assert len(ended) < CHATS * TURNS, "the restart must meet runs"
        await asyncio.to_thread(postgres.restart, "immediate")

    async with cluster.host() as host:
        chats = [f"chat{number}" for number in range(CHATS)]
        await asyncio.gather(do_harm(), *(converse(host, chat) for chat in chats))

        assert Counter(ended) == {"completed": CHATS * TURNS}
        for chat in chats:
            texts = await texts_in(host, chat)
            assert texts[::2] == [f"Message {turn}." for turn in range(TURNS)]
            seen = [int(re.search(r"Turn (\d+)", reply)[1]) for reply in texts[1::2]]
            assert seen == list(range(TURNS))
            assert (await host.chat_memory(chat)).state == {"turns": TURNS}
        taken_over = 0
        for run in await host.runs():
            types = Counter(event.type for event in await host.events(run.run_id))
            assert types["run_committed"] == types["run_completed"] == 1
            taken_over += types["run_resumed"] - 1
        assert taken_over >= 2 * SLOTS, "both workers must have lost all their runs"
        assert len(await histories(host)) == CHATS * TURNS

    for worker in (frozen, steady):
        worker.terminate()
        assert await asyncio.to_thread(worker.wait) == 0, worker.said
        # Frozen within a workflow task, Temporal's SDK logs a traceback of its own for a deadlock.
        assert worker.said.count("Traceback") <= worker.said.count("raise deadlock_exc"), (
            worker.said
        )
