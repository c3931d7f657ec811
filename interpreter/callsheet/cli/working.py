"""`callsheet worker`."""

import logging
import signal
from contextlib import AsyncExitStack

import click

from callsheet.cli.commands import command, open_host
from callsheet.cli.output import note
from callsheet.cli.serving import log_to_terminal, require_server_extra
from callsheet.core import limits


@command("worker --concurrency 50 --tools my_tools.py")
@click.option(
    "--concurrency",
    type=click.IntRange(1, 100_000),
    default=limits.WORKER_RUNS,
    metavar="N",
    help=f"Runs to drive at once; {limits.WORKER_RUNS}.",
)
@click.option(
    "--patience",
    type=click.IntRange(0, 86_400),
    default=30,
    metavar="SECONDS",
    help="For calls under way to end, after a signal; 30.",
)
@click.option(
    "--health-port",
    type=click.IntRange(0, 65535),
    metavar="PORT",
    help="Answer /healthz and /readyz there; 0 is any free one.",
)
@click.option("--health-host", default="127.0.0.1", metavar="ADDRESS", help="To answer them on.")
async def worker(
    concurrency: int, patience: int, health_port: int | None, health_host: str
) -> None:
    """Drive the runs that are queued on Temporal."""
    import asyncio

    async with open_host() as host, AsyncExitStack() as held:
        # A fault in the configuration or the store is told now, and not at the first run.
        await host.workers.dispatcher.connect()
        await host.runs(1)
        await host.health()
        from callsheet.cluster.worker import Worker

        log_to_terminal()
        # It would log a traceback for each attempt that the activity has explained already.
        logging.getLogger("temporalio.activity").setLevel(logging.ERROR)
        working = Worker(host, concurrency=concurrency, patience=patience)
        loop = asyncio.get_running_loop()

        def stop() -> None:
            if working.is_draining:
                asyncio.run_coroutine_threadsafe(host.suspend(0), loop)
            else:
                note("Stopping when the calls under way have ended. Ctrl-C stops at once.")
                working.drain()

        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop))
        if health_port is not None:
            require_server_extra()
            from callsheet.server.serving import answering_probes, listen, url_of

            listener = held.enter_context(listen(health_host, health_port, "--health-port"))
            probes = answering_probes(listener, host, lambda: working.is_draining)
            await held.enter_async_context(probes)
            note(f"Health: {url_of(listener, [health_host])}/readyz")
        note(f"Taking runs from the task queue `{host.workers.dispatcher.settings.task_queue}`.")
        await working.run()
