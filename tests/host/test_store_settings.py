import json

import pytest

import callsheet
from tests.host.plans import refusal


async def runs(home):
    async with callsheet.Host(home) as host:
        return await host.runs()


@pytest.mark.parametrize(
    ("store", "says"),
    [
        ({"url": "postgresql://ines:secret@127.0.0.1/db"}, "urlEnv"),
        ({"url": "postgresql://127.0.0.1/db?pass%77ord=secret"}, "urlEnv"),
        ({"url": "host=127.0.0.1 password=secret"}, "postgresql://"),
        ({"urlEnv": "postgresql://ines:secret@127.0.0.1/db"}, "name of an environment variable"),
        ({"urlEnv": "secret"}, "is not set"),
        ({"urlEnv": "NO_SUCH_STORE"}, "NO_SUCH_STORE"),
        ({"urlEnv": "A", "leaseSeconds": 0}, "leaseSeconds"),
        ({}, "either"),
    ],
)
async def test_a_wrong_setting_is_named_without_its_password(tmp_path, store, says):
    (tmp_path / "config.yaml").write_text(f"store: {json.dumps(store)}\n")
    error = await refusal(runs(tmp_path))
    assert says in error.message and "secret" not in repr(error.failure)
    assert not (tmp_path / "store.sqlite").exists()
