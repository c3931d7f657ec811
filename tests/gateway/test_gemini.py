"""What both of Gemini's formats must do, against their strict servers."""

import json
from contextlib import AsyncExitStack
from copy import deepcopy

import msgspec
import pytest
from pydantic import BaseModel, ValidationError

from callsheet.core.errors import ModelError
from callsheet.core.model import (
    Media,
    Message,
    ModelRequest,
    Native,
    Reasoning,
    ResourceRef,
    Text,
    ToolResult,
    Usage,
)
from callsheet.core.tools import ToolSpec
from callsheet.gateway import Connection, Gateway, ModelSettings
from tests.gateway.strict import gemini, gemini_interactions
from tests.support.model import Answer, Status, call

pytestmark = pytest.mark.filterwarnings("error:.*is not a valid")

READ = ToolSpec("notes.read", "Read", "Reads a note.", {"type": "object"})
SCORE = {"type": "object", "properties": {"score": {"type": "integer"}}}
CALLS = call("notes.read", path="雨.md", n=1.5) + call("notes.read")
OPENING = [Message.of("system", "Narrate."), Message.of("user", "Hello")]


def assert_fits_sdk(body):
    from google.genai import types
    from google.genai._gaos.types.interactions import CreateModelInteraction

    if "contents" not in body:
        assert_all_known(CreateModelInteraction.model_validate(body))
        return

    class Request(BaseModel, extra="forbid"):
        contents: list[types.Content]
        systemInstruction: types.Content | None = None
        tools: list[types.Tool] = []
        generationConfig: types.GenerationConfig

    Request.model_validate_json(json.dumps(body))


def assert_all_known(value):
    """The SDK's Interactions types let unknown keys, kinds and enum values through."""
    assert not type(value).__name__.startswith(("Unknown", "Unrecognized"))
    if isinstance(value, BaseModel):
        assert not value.model_extra
        value = list(vars(value).values())
    for each in value if isinstance(value, list) else ():
        assert_all_known(each)


@pytest.fixture(params=[gemini, gemini_interactions], ids=["generate", "interactions"])
async def server(request):
    server = request.param.Provider()
    server.deltas = []
    async with AsyncExitStack() as cleanup:
        cleanup.callback(server.close)

        async def channel(model="gemini-3-flash-preview", stream=True):
            connections = {"g": Connection(**server.connection(stream))}
            gateway = Gateway(connections, {"*": ModelSettings(connection="g", modelId=model)})
            cleanup.push_async_callback(gateway.aclose)
            return gateway.open_channel(await gateway.bind("default"))

        server.channel = channel
        yield server


async def ask(server, *replies, messages=OPENING, on=None, **request):
    server.replies += replies
    channel = on or await server.channel()
    response = await channel.ask(ModelRequest(messages, 100, **request), server.deltas.append)
    assert_fits_sdk(server.requests[-1])
    return response


async def failure(asking):
    with pytest.raises(ModelError) as caught:
        await asking
    return caught.value


def results(message):
    return [
        Message("tool", (ToolResult(each.id, each.name, f"Result {n}", bool(n)),))
        for n, each in enumerate(message.calls)
    ]


def turns(body):
    """Each turn's first letter of role, and text."""
    return [
        (
            (turn.get("role") or turn["type"])[0],
            "".join(part.get("text", "") for part in turn.get("parts") or turn.get("content", ())),
        )
        for turn in body.get("contents") or body["input"]
    ]


def config(server):
    return server.requests[-1].get("generationConfig") or server.requests[-1]["generation_config"]


def reply_schema(server):
    wrapped = server.requests[-1].get("response_format", {})
    return config(server).get("responseJsonSchema") or wrapped.get("schema")


@pytest.mark.parametrize("stream", [True, False])
async def test_a_signed_turn_returns_the_same_after_a_resume(server, stream):
    channel = await server.channel(stream=stream)
    first = await ask(server, Answer("I look.", CALLS, usage=(30, 9)), on=channel, tools=[READ])
    assert first.usage == Usage(30, 0, 9, 4)
    assert first.message.parts[:2] == (Reasoning(gemini.THOUGHT), Text("I look."))
    arguments = [json.loads(each.arguments) for each in first.message.calls]
    assert arguments == [{"path": "雨.md", "n": 1.5}, {}]
    shown = {
        kind: "".join(delta.text for delta in server.deltas if delta.kind == kind)
        for kind in ("reasoning", "text", "toolCall")
    }
    assert (shown["reasoning"], shown["text"]) == (gemini.THOUGHT, "I look.")
    assert "path" in shown["toolCall"] and server.signatures[0] not in str(shown)

    messages = [*OPENING, first.message, *results(first.message), Message.of("system", "Hurry.")]
    await ask(server, "Done.", messages=messages, on=channel, tools=[READ])
    journal = msgspec.json.encode(messages)
    resumed = msgspec.json.decode(journal, type=list[Message])
    fresh = await server.channel(stream=stream)
    await ask(server, "Done.", messages=resumed, on=fresh, tools=[READ])
    assert json.dumps(server.requests[1]) == json.dumps(server.requests[2])
    assert server.signatures[0] in json.dumps(server.requests[2])
    assert journal.count(b"I look.") == journal.count(b".md") == 1


@pytest.mark.parametrize("fault", ["altered", "missing", "unanswered", "reordered", "prefix"])
async def test_the_strict_server_refuses(server, fault):
    calls = call("notes.read") + call("notes.list")
    turn = (await ask(server, calls)).message
    answers, opening = results(turn), OPENING
    text, signature = msgspec.json.encode(turn).decode(), server.signatures[0]
    if fault == "altered":
        text = text.replace(signature, f"AAAA{signature[4:]}")
    elif fault == "missing":
        for key in ("thoughtSignature", "signature"):
            text = text.replace(f',"{key}":"{signature}"', "")
    elif fault == "prefix":
        opening = [Message.of("user", "Goodbye")]
    else:
        answers = answers[:1] if fault == "unanswered" else answers[::-1]
    messages = [*opening, msgspec.json.decode(text, type=Message), *answers]
    error = await failure(ask(server, "Done.", messages=messages))
    assert error.code == "model.request_rejected"
    wording = {"altered": "Corrupted", "missing": "issing", "prefix": "another conversation"}
    assert [wording.get(fault, "Each call") in each for each in server.refusals] == [True]


@pytest.mark.parametrize("kept", [slice(None, -1), slice(-1, None)], ids=["native", "canonical"])
async def test_a_turn_that_has_lost_half_of_itself_is_not_sent(server, kept):
    turn = (await ask(server, CALLS)).message
    messages = [*OPENING, Message("assistant", turn.parts[kept]), *results(turn)]
    assert (await failure(ask(server, messages=messages))).code == "model.native_lost"
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("sA sB uC", [("u", "C")]),
        ("sA", [("u", "(Continue.)")]),
        ("uA uB sC", [("u", "A\n\nB\n\nC")]),
        ("sA aB aC uD", [("u", "(Continue.)"), ("m", "B\n\nC"), ("u", "D")]),
        ("uA aB", [("u", "A"), ("m", "B"), ("u", "(Continue.)")]),
        ("uA a uB u", [("u", "A\n\nB")]),
    ],
)
async def test_any_order_of_roles_is_accepted_and_can_be_continued(server, script, expected):
    roles = {"s": "system", "u": "user", "a": "assistant"}
    messages = [Message.of(roles[word[0]], word[1:]) for word in script.split()]
    turn = (await ask(server, CALLS, messages=messages)).message
    assert turns(server.requests[0]) == expected
    await ask(server, "Done.", messages=[*messages, turn, *results(turn)])


async def test_the_leading_system_messages_are_the_instructions(server):
    await ask(server, "Ok.", messages=[Message.of("system", "Be brief."), *OPENING])
    body, text = server.requests[0], "Be brief.\n\nNarrate."
    if server.format == "gemini":
        assert body["systemInstruction"] == {"parts": [{"text": text}]}
    else:
        assert body["system_instruction"] == text


async def test_an_empty_reply_can_be_followed_by_feedback(server):
    thought_only = (await ask(server, "")).message
    nothing = Message("assistant", (Native(server.format, []),))
    feedback = Message.of("user", "Say something.")
    await ask(server, "Ok.", messages=[*OPENING, thought_only, feedback, nothing, feedback])
    assert turns(server.requests[-1])[-1] == ("u", "Say something.\n\nSay something.")


async def test_images_and_links_are_sent_and_other_media_is_refused(server):
    parts = (Media("image/png", b"\xfb\xff"), ResourceRef("file:///a", "A"))
    await ask(server, "Ok.", messages=[Message("system", parts)])
    assert '"data": "+/8="' in json.dumps(server.requests[0])
    assert turns(server.requests[0]) == [("u", "[A](file:///a)")]
    sound = [Message("user", (Media("audio/wav", b"x"),))]
    assert (await failure(ask(server, messages=sound))).code == "model.request_invalid"


async def test_schemas_are_adapted_in_a_copy(server):
    properties = {
        "const": {"const": "a", "examples": ["a"]},
        "examples": {"type": "array", "items": {"exclusiveMinimum": 0, "default": {"const": 1}}},
        "ref": {"$ref": "#/$defs/flag", "description": "A flag."},
    }
    schema = {"$schema": "x", "properties": properties, "$defs": {"flag": {"const": True}}}
    original = deepcopy(schema)
    await ask(server, "{}", tools=[ToolSpec("a.b", "", "", schema)], response_schema=schema)
    tool = server.requests[0]["tools"][0]
    sent = tool.get("parameters") or tool["functionDeclarations"][0]["parametersJsonSchema"]
    assert sent == {
        "type": "object",
        "properties": {
            "const": {"enum": ["a"]},
            "examples": {"type": "array", "items": {"minimum": 0, "default": {"const": 1}}},
            "ref": properties["ref"],
        },
        "$defs": {"flag": {}},
    }
    assert reply_schema(server)["properties"]["ref"] == {"$ref": "#/$defs/flag"}
    assert schema == original
    assert "toolConfig" not in server.requests[0] and "tool_choice" not in config(server)


@pytest.mark.parametrize(("tools", "expected"), [([], SCORE), ([READ], None)])
async def test_an_older_model_gets_no_schema_beside_tools(server, tools, expected):
    channel = await server.channel("gemini-2.5-flash")
    await ask(server, "{}", on=channel, tools=tools, response_schema=SCORE)
    assert reply_schema(server) == expected


async def test_only_what_the_format_added_is_conceded(server):
    no_thoughts = Status(400, "Thinking is not supported by this model.")
    no_schema = Status(400, "Function calling with a response mime type is unsupported")
    await ask(server, no_thoughts, no_schema, "{}", tools=[READ], response_schema=SCORE)
    assert reply_schema(server) is None and len(config(server)) == 1
    error = await failure(ask(server, *[no_thoughts] * 2, sampling={"reasoning_effort": "low"}))
    assert error.code == "model.request_rejected" and "low" in str(config(server)).lower()


async def test_preset_parameters_are_mapped(server):
    sampling = {"temperature": 0.5, "top_p": 0.9, "seed": 7, "stop": ("END",)}
    expected = {
        "top_p": 0.9,
        "stop_sequences": ["END"],
        "max_output_tokens": 100,
        "thinking_level": "high",
        "thinking_summaries": "auto",
    }
    if server.format == "gemini":
        sampling |= {"top_k": 4, "frequency_penalty": 0.1, "presence_penalty": 0.2}
        expected = {"topP": 0.9, "topK": 4, "frequencyPenalty": 0.1, "presencePenalty": 0.2}
        expected |= {"stopSequences": ["END"], "maxOutputTokens": 100}
        expected["thinkingConfig"] = {"thinkingLevel": "HIGH", "includeThoughts": True}
    await ask(server, "Ok.", sampling={**sampling, "reasoning_effort": "high"})
    assert config(server) == {"temperature": 0.5, "seed": 7, **expected}


@pytest.mark.parametrize("server", [gemini], indirect=True)
@pytest.mark.parametrize(
    ("model", "effort", "thinking"),
    [
        ("models/gemini-2.5-pro", "medium", {"thinkingBudget": 8192, "includeThoughts": True}),
        ("gemini-3-flash", "none", {"thinkingBudget": 0}),
    ],
)
async def test_effort_is_a_budget_where_there_is_no_level(server, model, effort, thinking):
    await ask(server, "Ok.", on=await server.channel(model), sampling={"reasoning_effort": effort})
    assert config(server)["thinkingConfig"] == thinking


@pytest.mark.parametrize(
    ("sampling", "named"),
    [({"min_p": 0.1}, "`minP`"), ({"reasoning_effort": "max"}, "`reasoningEffort`")],
)
async def test_a_parameter_that_the_format_lacks_is_an_error(server, sampling, named):
    error = await failure(ask(server, sampling=sampling))
    assert (error.code, server.requests) == ("model.parameter_unsupported", [])
    assert named in error.message


async def test_the_sdk_check_fails_on_an_unknown_key_at_any_depth(server):
    turn = (await ask(server, Answer("Hm.", CALLS))).message
    await ask(server, "Ok.", messages=[*OPENING, turn, *results(turn)])
    text = json.dumps(server.requests[-1])
    for key in ('"text":', '"name":', '"max', '"generation'):
        with pytest.raises((AssertionError, ValidationError)):
            assert_fits_sdk(json.loads(text.replace(key, f'"surplus": 1, {key}')))
