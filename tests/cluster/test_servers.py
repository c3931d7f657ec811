"""Two `callsheet serve` processes in front of one worker."""

import asyncio
import json
import re

import httpx
import pytest

from tests.cluster.support import COUNTING, GATED, asked, until, working
from tests.support.model import Held, last_of

pytestmark = pytest.mark.cluster

TOKEN = "one-token-for-both-servers"


@pytest.fixture(autouse=True)
def _token(monkeypatch):
    monkeypatch.setenv("CALLSHEET_TOKEN", TOKEN)


def client_of(server):
    url = re.search(r"(http://\S+)/v1", server.until_it_says("Token (API key)").said)[1]
    headers = {"Authorization": f"Bearer {TOKEN}"}
    return httpx.AsyncClient(base_url=url, headers=headers, timeout=60, trust_env=False)


async def test_a_run_begun_on_one_is_watched_and_steered_from_the_other(cluster, stage, model):
    plan = stage.file(GATED)
    servers = [cluster.spawn("serve", plan, "--port", 0) for _ in range(2)]
    model.says("First.", last_of, doomed := Held(), kept := Held("Kept."))
    async with client_of(servers[0]) as one, client_of(servers[1]) as two, working(cluster):
        name = (await one.get("/v1/models")).json()["data"][0]["id"]

        async def is_waiting():
            return (await two.get("/api/runs/last")).json().get("status") == "waiting"

        async def chat(near, far, *texts):
            roles = ["user", "assistant", "user"]
            messages = [{"role": roles[n], "content": text} for n, text in enumerate(texts)]
            body = {"model": name, "messages": messages}
            answer = asyncio.create_task(near.post("/v1/chat/completions", json=body))
            await until(is_waiting)
            assert (await far.post("/api/runs/last/approve")).status_code == 202
            return (await answer).json()["choices"][0]["message"]["content"]

        assert await chat(one, two, "Hi.") == "First."
        assert "Turn 1." in await chat(two, one, "Hi.", "First.", "More.")

        run = (await one.post("/api/runs", json={"plan": name})).json()["runId"]
        watching = asyncio.create_task(two.get(f"/api/runs/{run}/stream"))
        await asked(doomed)
        assert (await two.post(f"/api/runs/{run}/cancel")).json()["status"] == "cancelled"
        last = re.findall(r"^data: (.*)", (await watching).text, re.MULTILINE)[-1]
        assert json.loads(last)["type"] == "run_cancelled"

        run = (await one.post("/api/runs", json={"plan": name})).json()["runId"]
        await asked(kept)
        servers[0].terminate()
        assert await asyncio.to_thread(servers[0].wait) == 0
        kept.release()
        await until(is_waiting)
        await two.post(f"/api/runs/{run}/approve")
        await two.get(f"/api/runs/{run}/stream")
        assert (await two.get(f"/api/runs/{run}")).json()["reply"] == "Kept."


async def test_a_servers_limit_counts_the_whole_clusters_runs(cluster, stage, tmp_path):
    plan = stage.file(COUNTING)
    server = cluster.spawn("serve", plan, "--port", 0, "--max-runs", 2)
    async with client_of(server) as client, cluster.host() as other:
        body = {"plan": (await client.get("/v1/models")).json()["data"][0]["id"]}
        theirs = await other.start(plan)
        assert (await client.post("/api/runs", json=body)).json()["status"] == "queued"
        assert (await client.post("/api/runs", json=body)).status_code == 429
        await theirs.cancel()
        assert (await client.post("/api/runs", json=body)).status_code == 202
        assert not list(tmp_path.glob("*/serving"))
