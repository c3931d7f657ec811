import asyncio

import httpx
import pytest

from callsheet.core import limits
from callsheet.store.runs import Runs
from tests.host.plans import sql
from tests.server.serving import PLAN, start
from tests.support.model import Held
from tests.support.server import Served

OK, UNAVAILABLE = (200, "ok\n"), (503, "unavailable\n")


def probe(served, path, method="GET"):
    """As a kubelet does: with no token, and by the pod's address."""
    with httpx.Client(trust_env=False, verify=False, headers={"Host": "pod-7:8787"}) as client:
        response = client.request(method, served.url + path)
    return response.status_code, response.text


def test_probes_need_no_token_and_open_nothing_else(stage):
    with Served(stage, stage.file(PLAN)) as served:
        assert probe(served, "/healthz") == probe(served, "/readyz") == OK
        assert probe(served, "/readyz", "HEAD") == (200, "")
        for request in [("/readyz", "POST"), ("/readyz/",), ("/api/runs",)]:
            assert "server.host_refused" in probe(served, *request)[1]

        sql(stage, "ALTER TABLE runs RENAME TO gone")
        assert (probe(served, "/healthz"), probe(served, "/readyz")) == (OK, UNAVAILABLE)
        assert "could not be read" in served.call(served.site.host.health()).faults["store"]
        sql(stage, "ALTER TABLE gone RENAME TO runs")
        assert probe(served, "/readyz") == OK


def test_a_server_that_drains_is_alive_and_not_ready(stage, model):
    model.says(held := Held())
    with Served(stage, stage.file(PLAN), patience=30) as served:
        start(served.client, "spec1")
        held.asked.wait(30)
        served.stop()
        while not served.site.is_stopping:
            served.call(asyncio.sleep(0.01))
        assert (probe(served, "/healthz"), probe(served, "/readyz")) == (OK, UNAVAILABLE)
        held.release()


@pytest.mark.sqlite
async def test_a_store_that_hangs_or_cannot_be_opened_is_a_fault(stage, monkeypatch):
    monkeypatch.setattr(limits, "HEALTH_SECONDS", 0.01)
    monkeypatch.setattr(Runs, "newest", lambda *_: asyncio.Event().wait())
    stage.home.write_text("Not a folder.")
    async with stage.host() as host:
        assert "could not be opened" in (await host.health()).faults["store"]
        stage.home.unlink()
        assert "did not answer" in (await host.health()).faults["store"]
