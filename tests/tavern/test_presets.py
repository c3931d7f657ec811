import json

import pytest

import callsheet
from callsheet.tavern.presets import read_preset
from tests.support.model import COMMIT, FINISH, text_of, write
from tests.tavern.made import preset, prompt, saved

ONE_NODE = "nodes: [{id: draft, prompt: Write., writeTo: output/main.md}]"
SECRET = "hunter2-hunter2"
SECRETS = {
    "reverse_proxy": f"https://{SECRET}.example",
    "proxy_password": SECRET,
    "custom_include_headers": f"X-Key: {SECRET}",
    "extensions": {"regex_scripts": [{"findRegex": SECRET}]},
}


def read(*prompts, **settings):
    return read_preset(preset(*prompts, **settings), "mine.json")


def at_depth(name, depth, **keys):
    return prompt(name, f"<{name}>", injection_position=1, injection_depth=depth, **keys)


def test_neutral_and_omitted_samplers_are_left_out():
    got = read(
        temperature="0.7",
        top_p=1,
        top_k=-1,
        min_p=0.1,
        seed=-1,
        frequency_penalty=None,
        openai_max_tokens="2000",
        openai_max_context=9000,
        extensions={"tauritavern": {"omit_params": ["min_p"]}},
    )
    del got.preset["prompts"]
    assert got.preset == {"maxOutputTokens": 2000, "temperature": 0.7}
    assert got.frame["budget"] == 7000
    assert got.unsupported == ()


def test_prompts_get_distinct_readable_ids():
    names = ["Style", "Style", "main", "Style (3)", ""]
    got = read(*(prompt(f"u{n}", "x", name=name) for n, name in enumerate(names)), prompt("main"))
    ids = [each["id"] for each in got.preset["prompts"]]
    assert (ids[0], ids[-2], ids[-1], len(set(ids))) == ("Style", "u4", "main", 6)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"openai_max_tokens": 300}, "cut off fails the run"),
        ({"openai_max_tokens": 5000, "openai_max_context": 4095}, "no room"),
        ({"top_a": 0.2, "n": 2, "names_behavior": 0}, "ignored: `top_a`, `n`."),
        ({"proxy_password": "x"}, "never used"),
        ({"extensions": {"regex_scripts": [{}], "idle": []}}, "not run: `regex_scripts`."),
    ],
)
def test_what_is_not_honoured_is_reported(settings, words):
    (said,) = read(**settings).unsupported
    assert words in said


@pytest.mark.parametrize(
    ("root", "words"),
    [
        (preset(top_p=3), "top_p"),
        (preset(at_depth("a", "deep")), r"prompts\[0\].injection_depth"),
        ({"temp": 1, "rep_pen": 1.1}, "Chat Completion"),
        ({"prompts": [{}] * 10_001}, "more than 10,000"),
    ],
)
def test_a_faulty_preset_is_refused(root, words):
    with pytest.raises(callsheet.UsageError, match=words):
        read_preset(root, "mine.json")


async def test_the_prompt_is_laid_out_as_the_preset_says(stage, model):
    made = preset(
        prompt("main", "<main>", forbid_overrides=True),
        at_depth("late", 0, injection_order=200, role="assistant"),
        "scenario",
        at_depth("system", 0),
        at_depth("asked", 0, role="user"),
        at_depth("deep", 1),
        prompt("off", "<off>", on=False),
        prompt("swiped", "<swiped>", injection_trigger=["swipe"]),
        "charDescription",
        "chatHistory",
        prompt("jailbreak", "<post>"),
        new_chat_prompt="<new>",
        impersonation_prompt="<as me>",
        temperature=0.5,
        top_p=1,
    )
    fields = {"description": "<who>", "scenario": "<where>", "personality": "<unplaced>"}
    own = {"system_prompt": "<refused>", "post_history_instructions": "<own> {{original}}"}
    card = saved(stage.folder, {"name": "Ann", **fields, **own}, "card.json")
    path = saved(stage.folder, made)
    await stage.play(ONE_NODE, "Done.", preset=path, card=card, message="<hello>")
    (request,) = model.requests
    due = "<main> <where> <who> <new> <deep> <hello> <asked> <system> <late> <own> <post>"
    assert [word for word in text_of(request).split() if word[0] == "<"] == due.split()
    assert (request["temperature"], "top_p" in request) == (0.5, False)


async def test_it_serves_only_what_a_profile_does_not_name(stage, model):
    spec = """
    kind: Plan
    id: scene
    nodes:
      - {id: open, prompt: Go., writeTo: plan/a.md}
      - {id: framed, prompt: Go., writeTo: plan/b.md, profileId: {extends: framed}}
      - {id: own, prompt: Go., writeTo: output/main.md, profileId: {preset: {topK: 3}}}
    ---
    kind: Profile
    id: framed
    context: {components: [{type: Text, text: <own frame>}]}
    """
    path = saved(stage.folder, preset(prompt("main", "<main>"), temperature=0.5))
    await stage.play(spec, "A", "B", "C", preset=path, message="Hi.")
    seen = [(r.get("temperature"), "<main>" in text_of(r)) for r in model.requests]
    assert seen == [(0.5, True), (0.5, False), (None, False)]


async def test_a_yaml_preset_may_summarize_and_read_the_plans_state(stage, model):
    path = stage.file("""
    kind: Preset
    id: mine
    temperature: 0.5
    ---
    kind: ContextFrame
    id: mine
    components:
      - {type: Text, text: "Trust {{ state.trust }}"}
      - {type: ChatHistory, overflow: summarize}
    """)
    spec = f"state: {{trust: {{type: integer, default: 7}}}}\n{ONE_NODE}"
    played = await stage.play(spec, "Done.", preset=path, message="Hi.")
    assert "Trust 7" in text_of(model.requests[0])
    profiles = json.loads(played.events[0].fact.plan)["profiles"]
    assert profiles["writer"]["summarizer"] == "summarizer"
    assert profiles["summarizer"]["sampling"]["temperature"] is None
    with pytest.raises(callsheet.SpecError) as refused:
        await stage.play(ONE_NODE, preset=path, message="Hi.")
    errors = [each for each in refused.value.diagnostics if each.severity == "error"]
    assert [(each.file, each.line) for each in errors] == [(str(path), 8)]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("kind: Profile\nid: a", "one Preset"),
        ("kind: Preset\nid: a\ntemprature: 1", "temperature"),
        (
            "kind: Preset\nid: a\n---\nkind: ContextFrame\nid: a\n"
            "components: [{type: PresetInstructions, prompt: style}]",
            "no prompt `style`",
        ),
    ],
)
async def test_a_faulty_yaml_preset_starts_no_run(stage, text, words):
    with pytest.raises(callsheet.SpecError, match=words):
        await stage.play(ONE_NODE, preset=stage.file(text), message="Hi.")


async def test_secrets_reach_nothing_even_from_within_the_pack(stage, model):
    (pack := stage.folder / "pack").mkdir()
    (pack / "pack.yaml").write_text("name: Mine\nmain: default-writer\n")
    path = saved(pack, preset("chatHistory", **SECRETS))
    played = await stage.play(pack, write() + COMMIT + FINISH, preset=path, message="Hi.")
    assert played.status == "completed"
    assert SECRET not in repr((played.events, model.requests, callsheet.import_file(path)))
    assert not any(SECRET.encode() in f.read_bytes() for f in stage.home.rglob("*") if f.is_file())


@pytest.mark.parametrize(("name", "end"), [("cut.json", -1), ("renamed.yaml", None)])
async def test_no_error_quotes_a_secret(stage, name, end):
    (path := stage.folder / name).write_text(json.dumps(preset(**SECRETS))[:end])
    with pytest.raises(callsheet.CallsheetError) as refused:
        await stage.play(ONE_NODE, preset=path, message="Hi.")
    assert name in refused.value.message
    assert SECRET not in repr(refused.value.failure)


async def test_every_real_preset_runs(stage, corpus):
    paths = sorted((corpus / "tavern/presets").glob("*.json"))
    card = corpus / "tavern/cards/chinese-v2.json"
    runs = [await stage.play(ONE_NODE, "Done.", preset=p, card=card, message="Hi.") for p in paths]
    assert {each.status for each in runs} == {"completed"}


async def test_a_preset_gives_the_profiles_instructions_their_place_and_role(stage, model):
    marker = prompt("agentSystemPrompt", "<not the preset's to say>", marker=True, role="user")
    path = saved(stage.folder, preset(prompt("main", "<main>"), "chatHistory", marker))
    plan = f"profileId: {{instructions: {{agentSystemPrompt: <mine>}}}}\n{ONE_NODE}"
    await stage.play(plan, "Done.", preset=path, message="<hello>")
    sent = [(each["role"], each["content"]) for each in model.requests[0]["messages"]]
    assert sent[1:] == [("user", "<hello>"), ("user", "<mine>"), ("user", "Write.")]
