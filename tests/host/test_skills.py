import json

import pytest

import callsheet
from tests.host.plans import REPLY, sql
from tests.support.model import FINISH, call, text_of, write
from tests.tavern.containers import bundling, inline_skill, skill_text, zipped

READ = "{tool: skill.read, args: {name: style}"


def plan(nodes, **more):
    body = {"kind": "Profile", "id": "p", "extends": "writer"} | more
    return f"profileId: p\ncommit: false\nnodes: {nodes}\n---\n{json.dumps(body)}"


def loop(**profile):
    return plan("[{id: a, prompt: Go., expectedArtifacts: [output/main.md]}]", **profile)


def results(run):
    done = run.payloads("tool_call_completed")
    return [each["text"] for each in done if each["tool"].startswith("skill.")]


@pytest.fixture
def install(stage):
    async def install(name="style", body="Be brief.", **files):
        path = stage.folder / "skill.zip"
        path.write_bytes(zipped({"SKILL.md": skill_text(name, body), **files}))
        async with stage.host() as host:
            await host.skills.install(path, replace=True)

    return install


async def test_with_no_visible_skill_nothing_is_offered(stage, model, install):
    await stage.play(loop(), write(), FINISH)
    await install()
    await stage.play(loop(skills={"visible": []}), write(), FINISH)
    await stage.play(REPLY, "No tools.")
    assert "skill" not in json.dumps(model.requests).lower()


async def test_a_model_lists_searches_and_reads_what_is_visible(stage, model, install):
    await install(notes="One.\nTwo brief.", picture=b"\x89PNG\0")
    await install("secret", "Hidden and brief.")
    calls = [
        *call("skill.list"),
        *call("skill.search", query="BRIEF"),
        *call("skill.read", name="style"),
        *call("skill.read", name="style", path="notes", start_line=2),
        *call("skill.read", name="secret"),
        *call("skill.read", name="style", path="../secret/SKILL.md"),
        *call("skill.read", name="style", path="picture"),
    ]
    run = await stage.play(loop(skills={"deny": ["sec*"]}), calls, write(), FINISH)
    assert results(run) == [
        "style: About style.",
        "style SKILL.md:6: Be brief.\nstyle notes:2: Two brief.",
        skill_text() + "\n[Other files: notes, picture]",
        "Two brief.\n[Characters 5 to 15 of 15.]",
    ]
    assert run.tool_errors == ["skill.not_visible", "skill.file_not_found", "skill.not_text"]
    assert "- style: About style." in text_of(model.requests[0])
    assert "secret" not in text_of(model.requests[0])


async def test_budgets_cut_reads_and_then_refuse_them(stage, install):
    await install()
    spec = loop(skills={"maxReadCharsPerCall": 10, "maxReadCharsPerRun": 15})
    calls = call("skill.read", name="style") * 2 + call("skill.search", query="brief")
    run = await stage.play(spec, calls, write(), FINISH)
    assert [text.index("\n[Characters") for text in results(run)] == [10, 5]
    assert run.tool_errors == ["skill.budget_exhausted"]


async def test_parallel_nodes_share_the_budget(stage, install):
    await install()
    nodes = f"[{{id: g, parallel: true, nodes: [{READ}, id: a}}, {READ}, id: b}}]}}]"
    run = await stage.play(plan(nodes, skills={"maxReadCharsPerRun": 10}))
    assert run.code == "skill.budget_exhausted"


async def test_a_subagent_sees_no_more_than_its_caller(stage, model, install):
    await install()
    await install("secret")
    spec = loop(skills={"deny": ["secret"]}, delegation={"subagents": ["critic"]})
    delegate = call("agent.delegate", profileId="critic", task="Look.") + call("agent.await")
    look = call("skill.read", name="secret")
    run = await stage.play(spec, delegate, look, call("task.return", result="No."), write(), FINISH)
    assert run.tool_errors == ["skill.not_visible"]
    assert "- style" in text_of(model.requests[1]) and "secret" not in text_of(model.requests[1])


async def test_a_waiting_run_keeps_its_version_and_what_it_has_spent(stage, install):
    await install(body="Old. " * 20)
    nodes = f"[{READ}, id: a}}, {READ}, id: b, approvalRequired: true}}]"
    whole = skill_text(body="Old. " * 20)
    skills = {"maxReadCharsPerRun": 2 * len(whole) - 5}
    run = await stage.play("outputs: {text: nodes.b.text}\n" + plan(nodes, skills=skills))
    assert "Old." not in json.dumps(run.events[0].payload)
    await install(body="New.")
    async with stage.host() as host:
        assert (await (await host.approve(run.run_id)).result()).outputs == {"text": whole[:-5]}
        await host.skills.remove("style")
    assert sql(stage, "SELECT * FROM skill_files") == []


async def test_a_frame_names_a_skill(stage, model, install):
    await install()
    frame = {"components": [{"type": "Skill", "name": name} for name in ("style", "absent")]}
    nodes = "[{id: a, prompt: Go., writeTo: output/main.md}]"
    await stage.play(plan(nodes, context=frame), "Done.")
    assert model.requests[0]["messages"][0] == {"role": "system", "content": "Be brief."}
    run = await stage.play(plan(nodes, context=frame, skills={"deny": ["style"]}))
    assert run.code == "context.hidden_resource"


async def test_a_packs_skill_hides_an_installed_one(stage, install):
    await install()
    (folder := stage.folder / "p/skills/style").mkdir(parents=True)
    (folder / "SKILL.md").write_text(skill_text(body="From the pack."))
    (stage.folder / "p/skills/more.ttskill").write_bytes(zipped({"SKILL.md": skill_text("more")}))
    (stage.folder / "p/pack.yaml").write_text("{name: p, main: scene}")
    stage.file(loop()).rename(stage.folder / "p/scene.yaml")
    calls = call("skill.list") + call("skill.read", name="style")
    run = await stage.play(stage.folder / "p", calls, write(), FINISH)
    listed, text = results(run)
    assert listed.startswith("more: ") and "From the pack." in text
    assert list(run.files) == ["output/main.md"]


async def test_a_cards_skills_need_confirming_and_serve_only_that_card(stage, model):
    card = stage.folder / "card.json"
    card.write_text(
        json.dumps({"name": "Ines", "extensions": bundling(inline_skill(skill_text()))})
    )

    async def is_listed(**options):
        await stage.play(loop(), write(), FINISH, **options)
        return "About style." in text_of(model.requests[-1])

    assert not await is_listed(card=card)
    async with stage.host() as host:
        with pytest.raises(callsheet.UsageError, match="confirmation"):
            await host.skills.install(card)
        (skill,) = await host.skills.install(card, confirm=lambda skills: True)
    assert skill.source == "card:Ines"
    assert await is_listed(card=card) and not await is_listed()


async def test_a_retry_is_told_that_its_skill_has_been_replaced(stage, model, install):
    await install()
    failed = await stage.play(loop())
    await install(body="Be long.")
    model.says(call("skill.search", query="brief"), write(), FINISH)
    async with stage.host() as host:
        retry = await stage.watch(host, await host.resume(failed.run_id))
    assert (retry.status, retry.tool_errors) == ("completed", ["skill.gone"])
