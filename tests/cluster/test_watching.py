"""Traces and probes, with real workers."""

import os
import re

import httpx
import pytest

from tests.cluster.support import TWO_CALLS, asked, until
from tests.host.test_tracing import tree
from tests.support.collector import Collector
from tests.support.model import Held
from tests.support.temporal import Cluster, Temporal

pytestmark = pytest.mark.cluster


def probes_of(worker):
    url = re.search(r"Health: (http://127.0.0.1:\d+)", worker.said)[1]
    return httpx.AsyncClient(base_url=url, headers={"Host": "pod-7"}, trust_env=False, timeout=30)


async def statuses(client):
    return [(await client.get(path)).status_code for path in ("/healthz", "/readyz")]


async def test_a_worker_that_drains_is_not_ready_and_the_trace_goes_on(cluster, stage, model):
    model.says(held := Held(), "Done.")
    cluster.config["traces"] = True
    with Collector() as collector:
        env = {k: v for k, v in os.environ.items() if "OTEL_" not in k} | collector.variables
        (first,) = cluster.workers(1, "--health-port", 0, env=env)
        cluster.config["traces"] = False
        async with cluster.host() as host, probes_of(first) as client:
            assert await statuses(client) == [200, 200]
            assert (await client.get("/api/runs")).status_code == 404
            run = await host.start(stage.compile(TWO_CALLS))
            await asked(held)
            first.terminate()
            first.until_it_says("Stopping")
            assert await statuses(client) == [200, 503]
            held.release()
            assert first.wait(30) == 0

            cluster.config["traces"] = True
            (second,) = cluster.workers(1, env=env)
            assert (await run.result()).reply == "Done."
            second.terminate()
            assert second.wait(30) == 0
        assert tree(collector.spans) == [
            "invoke_workflow scene",
            "  invoke_agent draft",
            "    chat scripted",
            "  invoke_agent say",
            "    chat scripted",
            "  tool (commit)",
            "    execute_tool workspace.commit",
        ]


async def test_a_worker_is_not_ready_while_postgres_is_down(cluster, postgres):
    (worker,) = cluster.workers(1, "--health-port", 0)
    async with probes_of(worker) as client:

        async def is_ready():
            return await statuses(client) == [200, 200]

        postgres.stop()
        try:
            assert await statuses(client) == [200, 503]
        finally:
            postgres.start()
        await until(is_ready)


async def test_health_names_temporal_when_it_is_gone(tmp_path, model):
    with Temporal() as temporal, Cluster(tmp_path, temporal, model.config()) as cluster:
        async with cluster.host() as host:
            assert (await host.health()).is_ready
            temporal.stop()
            assert list((await host.health()).faults) == ["temporal"]
