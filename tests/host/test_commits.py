import re
from hashlib import sha256
from uuid import UUID

import pytest

from tests.host.plans import REPLY, REPLY_THEN_MORE, asked, background, card_file, refusal, said
from tests.support.model import COMMIT, FINISH, Held, Status, text_of, write

FOUR_TARGETS = """
profileId:
  extends: writer
  output:
    artifacts:
      - {id: main, path: output/main.md, target: messageBody, required: true}
      - {id: panel, path: output/panel.md, target: display}
      - {id: data, path: output/data.md, target: extra}
      - {id: secret, path: output/secret.md, target: hidden}
nodes:
  - {id: a, prompt: Go., writeTo: output/main.md}
  - {id: b, prompt: Go., writeTo: output/panel.md}
  - {id: c, prompt: Go., writeTo: output/data.md}
  - {id: d, prompt: Go., writeTo: output/secret.md}
"""


def agent(line):
    return line["extra"]["tauritavern"]["agent"]


async def test_each_run_has_its_own_id_and_a_chat_has_one_workspace(stage):
    await stage.play(REPLY, "One.", chat="c", message="Hi.")
    await stage.play(REPLY, "Two.", chat="c", swipe=True)
    await stage.play(REPLY, "Three.", chat="other", message="Hi.")
    async with stage.host() as host:
        other, swipe, first = await host.runs()
    assert len({other.run_id, swipe.run_id, first.run_id}) == 3
    assert first.run_id == f"run_{UUID(first.run_id[4:], version=4)}"
    stable_id = agent((await stage.chat("c"))[-1])["stableChatId"]
    expected = "chat_" + sha256(f"character{stable_id}".encode()).hexdigest()
    assert first.workspace_id == swipe.workspace_id == expected != other.workspace_id


async def test_a_reply_is_a_sillytavern_line_with_its_metadata(stage):
    card = card_file(stage, first_mes="Evening, {{user}}.")
    run = await stage.play(REPLY, "Sit.", chat="c", message="你好\u2028", card=card, user="Bo")
    greeting, message, reply = await stage.chat("c")
    assert (greeting["name"], greeting["mes"]) == ("Ines", "Evening, Bo.")
    assert (message["name"], message["is_user"], message["mes"]) == ("Bo", True, "你好\u2028")
    dates = {key: reply[key] for key in ("send_date", "gen_started", "gen_finished")}
    assert all(re.fullmatch(r"[\d-]{10}T[\d:]{8}\.\d{3}Z", date) for date in dates.values())
    author = {"api": "custom", "model": "scripted"}
    info = dates | {"extra": author | {"tauritavern": {"agent": agent(reply)}}}
    flags = {"name": "Ines", "is_user": False, "is_system": False, "swipe_id": 0, "title": ""}
    assert reply == info | flags | {"mes": "Sit.", "swipes": ["Sit."], "swipe_info": [info]}
    (created,) = run.payloads("run_created")
    digest = sha256(b"Sit.").hexdigest()
    assert agent(reply) == {
        "runId": run.run_id,
        "workspaceId": created["workspaceId"],
        "stableChatId": created["chat"]["info"]["stableId"],
        "checkpointId": run.payloads("checkpoint_created")[-1]["checkpointId"],
        "profileId": "writer",
        "commitId": run.payloads("run_committed")[0]["commitId"],
        "artifactSetId": run.payloads("artifact_assembled")[0]["artifactSetId"],
        "artifacts": [
            {"id": "main", "path": "output/main.md", "target": "messageBody", "sha256": digest}
        ],
    }


@pytest.mark.parametrize("swipe", [False, True])
async def test_all_commits_of_a_run_go_to_one_message_and_tool_calls_to_none(stage, swipe):
    if swipe:
        await stage.play(REPLY, "Old.", chat="c", message="Hi.")
    script = [write("Draft.") + COMMIT, write("Final.") + COMMIT, FINISH]
    options = {"swipe": True} if swipe else {"message": "Hi."}
    run = await stage.play("default-writer", *script, chat="c", **options)
    first, second = run.payloads("run_committed")
    _, reply = await stage.chat("c")
    assert reply["swipes"] == ["Old."] * swipe + ["Final."]
    assert first["commitId"] != second["commitId"] == agent(reply)["commitId"]


async def test_a_swipe_keeps_the_old_reply_and_does_not_see_it(stage, model):
    first = await stage.play(REPLY, "Rain.", chat="c", message="Weather?")
    second = await stage.play(REPLY, "Snow.", chat="c", swipe=True)
    assert "Weather?" in text_of(model.requests[1]) and "Rain." not in text_of(model.requests[1])
    _, reply = await stage.chat("c")
    assert (reply["mes"], reply["swipe_id"], reply["swipes"]) == ("Snow.", 1, ["Rain.", "Snow."])
    assert [agent(slot)["runId"] for slot in reply["swipe_info"]] == [first.run_id, second.run_id]
    assert reply["extra"] == reply["swipe_info"][1]["extra"]


async def test_each_artifact_goes_only_where_its_target_says(stage, model):
    texts = ["BODY", "PANEL", "DATA", "SECRET"]
    run = await stage.play(FOUR_TARGETS, *texts, chat="c", message="Hi.")
    _, reply = await stage.chat("c")
    assert reply["mes"] == "BODY"
    assert reply["extra"]["display_text"] == run.reply == "BODY\n\nPANEL"
    listed = [(each["id"], each.get("text")) for each in agent(reply)["artifacts"]]
    assert listed == [("main", None), ("panel", None), ("data", "DATA")]
    assert "secret" not in str(reply).lower() and run.files["output/secret.md"] == "SECRET"
    await stage.play(REPLY, "Next.", chat="c", message="And?")
    assert [text for text in texts if text in text_of(model.requests[-1])] == ["BODY"]


async def test_a_swipe_does_not_show_the_old_display_text(stage):
    await stage.play(FOUR_TARGETS, "a", "b", "c", "d", chat="c", message="Hi.")
    await stage.play(REPLY, "Plain.", chat="c", swipe=True)
    assert "display_text" not in (await stage.chat("c"))[-1]["extra"]


async def test_a_failed_run_keeps_the_message_and_it_can_be_answered_later(stage):
    run = await stage.play(REPLY, Status(400), chat="c", message="A long letter.")
    assert (run.status, run.reply, await said(stage)) == ("failed", None, ["A long letter."])
    assert (run.error.run_id, run.error.event_seq) == (run.run_id, run.events[-1].seq)
    assert (await refusal(stage.play(REPLY, chat="c", swipe=True))).code == "chat.nothing_to_swipe"
    await stage.play(REPLY, "An answer.", chat="c")
    assert await said(stage) == ["A long letter.", "An answer."]


async def test_a_failure_after_the_commit_leaves_the_reply(stage):
    run = await stage.play(REPLY_THEN_MORE, "Out.", Status(400), chat="c", message="Hi.")
    assert (run.status, run.reply, await said(stage)) == (
        "partial_success",
        "Out.",
        ["Hi.", "Out."],
    )


async def test_a_reply_to_a_chat_that_has_moved_on_is_not_saved(stage, model):
    model.says(held := Held("Late."), "Prompt.")
    async with stage.host() as host:
        late = await host.start(stage.compile(background(REPLY_THEN_MORE)), chat="c")
        await asked(held)
        await (await host.start(stage.compile(REPLY), chat="c", message="Hi.")).result()
        held.release()
        run = await stage.watch(host, late)
    assert (run.status, run.code) == ("failed", "chat.cursor_conflict")
    assert run.files["output/main.md"] == "Late."
    assert await said(stage) == ["Hi.", "Prompt."]


async def test_every_generation_is_a_new_run_and_a_renamed_chat_keeps_its_workspace(stage):
    first = await stage.play(REPLY, "One.", chat="c", message="Hi.")
    async with stage.host() as host:
        await host.rename_chat("c", "renamed")
        for generation in ("swipe", "regenerate", "continue"):
            await stage.play(REPLY, "Again.", chat="renamed", generation=generation)
        runs = await host.runs()
        assert await host.events(first.run_id) == first.events
    assert len({run.run_id for run in runs}) == 4
    assert len({run.workspace_id for run in runs}) == 1
