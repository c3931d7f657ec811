import re
import subprocess
import sys
from pathlib import Path

import pytest
from pydantic import ValidationError
from ruamel.yaml import YAML

from callsheet.core.errors import ModelError, UsageError
from callsheet.core.model import ModelBinding, Price, Usage
from callsheet.gateway import Connection, Gateway, ModelSettings, shorthand
from tests.gateway.loopback import HELLO, whole


async def test_the_manuals_configuration_binds_its_roles(monkeypatch):
    monkeypatch.setenv("OPENROUTER_API_KEY", "made-up")
    manual = (Path(__file__).parents[2] / "docs/providers.md").read_text("utf-8")
    config = YAML(typ="safe").load(re.search(r"```yaml\n(.*?)```", manual, re.S)[1])
    gateway = Gateway(
        {name: Connection(**fields) for name, fields in config["connections"].items()},
        {role: ModelSettings(**fields) for role, fields in config["models"].items()},
    )
    assert (await gateway.bind("default")).price == Price(0.3, 1.2, 0.03)
    assert await gateway.bind("critic") == ModelBinding("desk", "qwen3", 32768)


async def test_an_unbound_role_gets_a_suggestion(provider):
    with pytest.raises(UsageError, match=r"Did you mean `default`\?.*--model") as caught:
        await provider.gateway().bind("defalt")
    assert caught.value.code == "model.role_unbound"


async def test_an_unknown_connection_is_refused():
    with pytest.raises(UsageError, match="`desk`") as caught:
        await Gateway({}, {"*": ModelSettings(connection="desk", modelId="m")}).bind("default")
    assert caught.value.code == "model.connection_unknown"


@pytest.mark.parametrize(
    ("key", "code"), [(" ", "key_missing"), ("sk-a\nb", "key_invalid"), ("sk-密", "key_invalid")]
)
async def test_an_unusable_key_is_found_before_the_run(provider, monkeypatch, key, code):
    monkeypatch.setenv("DESK_KEY", key)
    with pytest.raises(UsageError, match="DESK_KEY") as caught:
        await provider.gateway(apiKeyEnv="DESK_KEY").bind("default")
    assert caught.value.code == f"model.{code}"
    assert "sk-" not in caught.value.message


async def test_a_denied_connection_binds_but_is_never_reached(provider):
    channel = await provider.channel(denied=["desk"], apiKeyEnv="UNSET_DESK_KEY")
    with pytest.raises(ModelError) as caught:
        await channel.ask(HELLO, provider.deltas.append)
    assert (caught.value.code, caught.value.usage) == ("policy.connection_denied", Usage())
    assert provider.connections == 0


async def test_a_journaled_binding_works_without_binding_again(provider):
    provider.replies.append(whole(content="Hi"))
    channel = provider.gateway().open_channel(ModelBinding("desk", "earlier"))
    await channel.ask(HELLO, provider.deltas.append)
    assert provider.requests[0]["model"] == "earlier"
    assert "Authorization" not in provider.heads[0]


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"baseUrl": "127.0.0.1:8080"},
        {"baseUrl": "http://127.0.0.1:port/v1"},
        {"baseUrl": "http://me:secret@127.0.0.1/v1"},
        {"baseUrl": "http://127.0.0.1/v1?key=secret"},
        {"baseUrl": "http://127.0.0.1/v1", "apiKeyEnv": "sk-secret"},
        {"baseUrl": "http://127.0.0.1/v1", "apiKeyEnv": "gsk_" + "secret" * 8},
        {"baseUrl": "http://127.0.0.1/v1", "format": "embedded"},
    ],
)
def test_a_bad_connection_is_refused_without_showing_secrets(fields):
    with pytest.raises(ValidationError) as caught:
        Connection(**fields)
    assert "secret" not in str(caught.value)


def test_a_shorthand_keeps_slashes_in_the_models_name():
    name, connection, model = shorthand("openrouter/deepseek/deepseek-chat")
    assert (name, connection.api_key_env) == ("openrouter", "OPENROUTER_API_KEY")
    assert (model.connection, model.model_id) == (name, "deepseek/deepseek-chat")


def test_a_local_file_is_bound_by_its_full_path():
    _, connection, model = shorthand("local/tiny.gguf")
    assert (connection.format, model.model_id) == ("embedded", str(Path.cwd() / "tiny.gguf"))


@pytest.mark.parametrize(
    ("text", "hint"),
    [("opnai/x", "Did you mean `openai`"), ("openai", "PROVIDER/NAME"), ("", "local")],
)
def test_a_wrong_shorthand_says_what_to_write(text, hint):
    with pytest.raises(UsageError, match=hint):
        shorthand(text)


def test_importing_the_gateway_leaves_httpx_unloaded():
    probe = "import sys, callsheet.gateway; print('httpx' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", probe], text=True).strip() == "False"


@pytest.mark.parametrize(
    ("name", "format", "variable"),
    [
        ("openai", "openai-responses", "OPENAI_API_KEY"),
        ("anthropic", "claude", "ANTHROPIC_API_KEY"),
        ("gemini", "gemini", "GEMINI_API_KEY"),
        ("deepseek", "openai-chat", "DEEPSEEK_API_KEY"),
        ("ollama", "openai-chat", None),
    ],
)
def test_a_shorthand_has_its_providers_format_and_usual_key(name, format, variable):
    _, connection, _ = shorthand(f"{name}/NAME")
    assert (connection.format, connection.api_key_env) == (format, variable)
