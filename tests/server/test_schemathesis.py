"""Generated requests must never make the server fail. CALLSHEET_EXAMPLES lengthens the search."""

import os

import pytest
import schemathesis
from fastapi import FastAPI
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance

from callsheet.server import timeline
from tests.server.serving import ended, pack, start
from tests.support.server import Served

EXAMPLES = int(os.environ.get("CALLSHEET_EXAMPLES", 3))
CHECKS = [not_a_server_error, response_schema_conformance]


@pytest.mark.timeout(120 + 10 * EXAMPLES)
def test_no_generated_request_gets_a_500(stage, model):
    model.otherwise = "Words."
    with Served(stage, pack(stage)) as served:
        run = ended(served.client, start(served.client, chat="scene", message="Hello."))["runId"]
        document = served.client.get("/api/openapi.json").json()
        schema = schemathesis.openapi.from_dict(
            document | {"paths": document["paths"] | _unlisted()}
        )
        operations = [each.ok() for each in schema.get_all_operations()]
        assert len(operations) > 25
        for operation in operations:
            for mode in schemathesis.GenerationMode:
                if mode.is_positive or operation.body or operation.query:
                    _search(served, run, operation.as_strategy(mode))


def _unlisted():
    """The page's own routes, of whose answers the API promises nothing."""
    app = FastAPI(responses={"4XX": {"description": "Refused"}})
    app.include_router(timeline.router)
    return app.openapi()["paths"]


def _search(served, run, cases):
    @seed(EXAMPLES)
    @settings(
        max_examples=EXAMPLES,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(cases, st.integers(0, 3))
    def search(case, draw):
        if draw < 3:
            _name_real_things(case, run)
        case.call_and_validate(served.url, headers=served.headers, checks=CHECKS)

    search()


def _name_real_things(case, run):
    """Or nearly every request would end at a 404."""
    real = {"run": run, "run_id": run, "name": "scene", "plan": "scene", "model": "scene"}
    for part in (case.path_parameters, case.body):
        if isinstance(part, dict):
            part.update({key: value for key, value in real.items() if key in part})
