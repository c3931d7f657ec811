import asyncio
from contextlib import asynccontextmanager

from callsheet.cluster.worker import Worker

COUNTING = """
state: {turns: {type: integer, default: 0}}
nodes:
  - {id: say, prompt: "Turn {{ state.turns }}.", writeTo: output/main.md}
  - {id: count, set: {turns: state.turns + 1}}
"""
GATED = """
state: {turns: {type: integer, default: 0}}
nodes:
  - {id: say, prompt: "Turn {{ state.turns }}.", writeTo: output/main.md}
  - {id: publish, tool: workspace.commit, approvalRequired: true}
  - {id: count, set: {turns: state.turns + 1}}
"""
PEEKING = f"""
profileId: {{extends: writer, tools: {{allow: [desk.peek, "workspace.*"]}}}}
{COUNTING}  - {{id: peek, tool: desk.peek}}
"""
TWO_CALLS = """
nodes:
  - {id: draft, prompt: Draft.}
  - {id: say, prompt: Polish., writeTo: output/main.md}
"""


@asynccontextmanager
async def working(cluster, tools=(), **options):
    """A worker in this process, with a host of its own."""
    async with cluster.host(tools=tools) as host:
        worker = Worker(host, **{"patience": 0, **options})
        running = asyncio.create_task(worker.run())
        try:
            yield worker
        finally:
            worker.drain()
            await running


async def until(condition):
    async with asyncio.timeout(60):
        while not await condition():  # noqa: ASYNC110 - another process
            await asyncio.sleep(0.02)


async def asked(held):
    assert await asyncio.to_thread(held.asked.wait, 30)


async def status_of(host, run):
    return (await host.find(run.id)).status


async def texts_in(host, chat):
    return [message.text for message in await host.chat_messages(chat, 1000)]


async def histories(host):
    """Those of this host's task queue that belong to its runs, once Temporal has closed them."""
    client, found = await host.workers.dispatcher.connect(), {}
    for run in await host.runs():
        handle = client.get_workflow_handle(f"{run.run_id}/1")
        await handle.result()
        found[run.run_id] = await handle.fetch_history()
    return found
