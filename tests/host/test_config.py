import json

import pytest
from platformdirs import user_data_path

import callsheet
from tests.host.plans import REPLY, refusal
from tests.support.model import Status

TWO_ROLES = """
nodes:
  - {id: think, model: fast, prompt: Think., writeTo: plan/a.md}
  - {id: say, prompt: Reply., writeTo: output/main.md}
"""
KEY = "sk-test-3f9a1c77d2e04b58"


def two_models(model):
    models = {"fast": "small", "*": "large"}
    return model.config() | {
        "models": {role: {"connection": "desk", "modelId": name} for role, name in models.items()}
    }


async def play(stage, plan=TWO_ROLES, **arguments):
    async with callsheet.Host(**arguments) as host:
        return await (await host.start(stage.compile(plan))).result()


@pytest.mark.parametrize(
    ("chosen", "asked"),
    [(None, ["small", "large"]), ("fast", ["small"] * 2), ("desk/org/new", ["org/new"] * 2)],
)
async def test_roles_are_bound_by_the_home_config_or_by_model(stage, model, chosen, asked):
    stage.home.mkdir()
    (stage.home / "config.yaml").write_text(json.dumps(two_models(model)), encoding="utf-8-sig")
    model.otherwise = "Ok."
    await play(stage, model=chosen)
    assert [request["model"] for request in model.requests] == asked


async def test_a_config_in_the_current_folder_or_beside_the_plan_is_ignored(
    stage, model, monkeypatch
):
    (path := stage.folder / "config.yaml").write_text(json.dumps(model.config()))
    monkeypatch.chdir(stage.folder)
    assert (await refusal(play(stage))).code == "model.role_unbound"
    model.otherwise = "Ok."
    assert (await play(stage, config=path)).status == "completed"


async def test_a_shorthand_names_its_usual_key(stage):
    host = callsheet.Host(model="openai/NAME")
    assert host.config.connections["openai"].api_key_env == "OPENAI_API_KEY"
    assert (await refusal(play(stage, model="opnai/NAME"))).code == "model.shorthand_unknown"


@pytest.mark.parametrize(
    ("change", "code", "words"),
    [
        ({"modles": {}}, "config.invalid", "modles"),
        ({"policy": {"denyTools": ["workspace.writefile"]}}, "config.invalid", "write_file"),
        ({"policy": {"budget": {"maxCost": 1}}}, "budget.price_unknown", "price"),
        ({"connections": {"desk": {"apiKey": KEY}}}, "config.invalid", "apiKey"),
    ],
)
@pytest.mark.parametrize("as_file", [False, True])
async def test_a_wrong_config_is_refused_first(stage, model, change, code, words, as_file):
    (path := stage.folder / "host.yaml").write_text(json.dumps(config := model.config() | change))
    error = await refusal(play(stage, config=path if as_file else config))
    assert error.code == code and words in error.message and KEY not in error.message
    assert not model.requests


async def test_a_host_budget_changes_only_the_limits_that_it_names(stage):
    config = {"policy": {"budget": {"maxModelCalls": 1}}}
    run = await stage.play(TWO_ROLES, "One.", config=config)
    assert (run.status, run.usage.model_calls) == ("failed", 1)
    limits = {"maxModelCalls": 1, "maxTokens": 4_000_000, "maxSeconds": 1800}
    assert run.payloads("run_created")[0]["hostBudget"] == limits


async def test_a_denied_connection_is_never_asked(stage, model):
    run = await stage.play(REPLY, config={"policy": {"denyConnections": ["desk"]}})
    assert (run.code, model.requests) == ("policy.connection_denied", [])


async def test_a_key_never_reaches_the_store_even_if_the_server_repeats_it(
    stage, model, monkeypatch
):
    monkeypatch.setenv("DESK_KEY", KEY)
    config = model.config()
    config["connections"]["desk"]["apiKeyEnv"] = "DESK_KEY"
    model.says("Ok.", Status(401, f"The key {KEY} has expired."))
    result = await play(stage, config=config)
    stored = b"".join(path.read_bytes() for path in stage.home.rglob("*") if path.is_file())
    assert b"has expired" in stored and KEY.encode() not in stored
    assert KEY not in str(result)


def test_the_home_is_the_one_given_else_the_variables_else_the_platforms(stage, monkeypatch):
    assert (callsheet.Host(stage.folder).home, callsheet.Host().home) == (stage.folder, stage.home)
    monkeypatch.delenv("CALLSHEET_HOME")
    assert callsheet.Host().home == user_data_path("callsheet", appauthor=False)
