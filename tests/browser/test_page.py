"""The timeline page in a real browser, against the real server and a scripted model."""

import re

import pytest
from playwright.async_api import expect

from tests.host.plans import asked, sql
from tests.support.model import FINISH, Answer, Dripping, Held, Status, call, last_of, write
from tests.support.tools import calling

pytestmark = [pytest.mark.browser, pytest.mark.asyncio(loop_scope="module")]

REDRAFT = """
inputs:
  mood: {type: string, default: calm}
nodes:
  - {id: draft, prompt: Write., writeTo: output/main.md}
  - {id: polish, prompt: "Make it {{ inputs.mood }}.", writeTo: output/main.md}
"""
APPROVED = """
nodes:
  - {id: draft, prompt: Write., writeTo: output/main.md}
  - {id: send, tool: workspace.commit, approvalRequired: true}
"""
TOOL_LOOP = "nodes: [{id: work, prompt: Write., expectedArtifacts: [output/main.md]}]"
HOSTILE = '<img src=x onerror="document.title=1"><script>document.title=1</script><b>bold</b>'


async def open_run(page, served, chat="evening"):
    body = {"plan": "spec1", "chat": chat, "message": "Hello."}
    run = served.client.post("/api/runs", json=body).raise_for_status().json()["runId"]
    await page.goto(f"{served.url}/#token={served.token}&run={run}")
    return run


async def reaches(page, status):
    await expect(page.locator("h1 .badge")).to_have_text(status)


async def press(page, name):
    within = page.get_by_role("dialog")
    within = within if await within.count() else page
    await within.get_by_role("button", name=name, exact=True).click()


def said_in(served, chat="evening"):
    return [each["text"] for each in served.client.get(f"/api/chats/{chat}/messages").json()]


async def test_a_run_is_started_and_followed_live(page, serve, model):
    first, second = Dripping("<i>Rain</i> "), Held(Answer("It poured.", usage=(2000, 100)))
    model.says(first, second)
    served = serve(REDRAFT, price={"input": 1, "output": 10})
    await page.goto(f"{served.url}/#token={served.token}")
    await press(page, "New run")
    await page.get_by_label("Your message").fill("Is there a room?")
    await page.get_by_role("combobox", name="Chat").fill("evening")
    await page.get_by_label("mood").fill("tense")
    await press(page, "Start")

    states = page.locator(".face small")
    await expect(states).to_contain_text(["Running", "Not started", "Not started"])
    await expect(page.locator(".arriving")).to_contain_text("<i>Rain</i> <i>Rain</i>")
    first.release()
    await expect(states).to_contain_text(["Done", "Running", "Not started"])
    await page.locator("summary", has_text="Asked scripted").last.click()
    await expect(page.get_by_role("row", name="This step’s task")).to_be_visible()
    second.release()

    await reaches(page, "Done")
    await expect(page.locator(".reply")).to_have_text("It poured.")
    await expect(page.locator(".spent").last).to_have_text("2,000 tokens in · 100 out · $0.0030")
    await expect(page.locator(".detail .passage").last).to_have_text("It poured.")
    await expect(page.locator(".detail")).to_contain_text(["Make it tense."])
    await expect(page.get_by_role("navigation").get_by_role("link")).to_contain_text("Done")
    assert served.token not in page.url
    assert said_in(served) == ["Is there a room?", "It poured."]


async def test_a_reply_is_edited_and_approved_by_keyboard(page, serve, model):
    model.says("It rained.")
    await open_run(page, served := serve(APPROVED))
    await expect(page.get_by_role("region", name="Approval")).to_contain_text("It rained.")
    await page.get_by_role("button", name="Edit first").press("Enter")
    await expect(page.get_by_role("textbox", name="Text")).to_be_focused()
    await page.keyboard.press("Control+A")
    await page.keyboard.type("It snowed.")
    await page.keyboard.press("Tab")
    await expect(page.get_by_role("button", name="Approve with my edits")).to_be_focused()
    await page.keyboard.press("Enter")
    await reaches(page, "Done")
    await expect(page.get_by_text("A person edited output/main.md", exact=True)).to_be_visible()
    assert said_in(served) == ["Hello.", "It snowed."]


async def test_a_call_whose_outcome_is_unknown_is_made_again_only_on_request(page, serve):
    paid = []

    def pay(coins: int) -> None:
        paid.append(coins)
        if len(paid) == 1:
            raise ConnectionResetError

    await open_run(page, serve(calling("host.pay", "{coins: 3}"), tools=[pay]))
    await reaches(page, "Failed")
    await press(page, "Try again")
    await press(page, "Try again")
    asked = page.get_by_role("region", name="Approval")
    await expect(asked).to_contain_text("Outcome unknown: call host.pay again?")
    assert paid == [3]
    await press(page, "Call it again")
    await reaches(page, "Done")
    assert paid == [3, 3]


async def test_a_rejected_run_can_be_tried_again(page, serve, model):
    model.says("It rained.")
    await open_run(page, served := serve(APPROVED))
    await press(page, "Reject")
    await page.get_by_label("Reason").fill("Too wet.")
    await press(page, "Reject it")
    await reaches(page, "Failed")
    await expect(page.locator(".failure")).to_contain_text("Too wet.")
    assert said_in(served) == ["Hello."]

    await press(page, "Try again")
    await press(page, "Try again")
    await reaches(page, "Needs you")
    await press(page, "Approve")
    await reaches(page, "Done")
    assert said_in(served) == ["Hello.", "It rained."]


async def test_drafts_are_compared_and_rolled_back(page, serve, model):
    model.says("It rained all night.", "It poured all night.")
    run = await open_run(page, served := serve(REDRAFT))
    await reaches(page, "Done")
    await page.get_by_role("tab", name="Timeline").press("ArrowLeft")
    await expect(page.locator("ins")).to_have_text("It poured all night.")
    await page.get_by_role("combobox", name="From").select_option("checkpoint_1")
    await expect(page.locator("del, ins")).to_have_text(["rained", "poured"])

    await page.get_by_role("tab", name="Files").click()
    text = page.get_by_role("tabpanel").locator(".file")
    await expect(text).to_have_text("It poured all night.")
    await page.get_by_label("Files as they were at").select_option("checkpoint_1")
    await expect(text).to_have_text("It rained all night.")
    await press(page, "Roll back to here")
    await page.get_by_label("take the reply out").check()
    await press(page, "Roll back")
    await expect(page.get_by_text("Rolled back 1 file. The reply was taken back.")).to_be_visible()
    await expect(page.get_by_role("tabpanel").locator("option")).to_contain_text(["3. Rollback"])
    file = served.client.get(f"/api/runs/{run}/files/output/main.md").json()
    assert (file["text"], said_in(served)) == ("It rained all night.", ["Hello."])


async def test_a_run_is_cancelled(page, serve, model):
    model.says(Held())
    await open_run(page, served := serve(REDRAFT))
    await expect(page.locator("[aria-busy]")).to_contain_text("Asked scripted")
    await press(page, "Cancel run")
    await press(page, "Cancel the run")
    await reaches(page, "Cancelled")
    await expect(page.locator(".face small").first).to_contain_text("Stopped")
    await expect(page.locator("[aria-busy]")).to_have_count(0)
    assert said_in(served) == ["Hello."]


async def test_a_fork_runs_a_step_again_with_another_input(page, serve, model):
    model.says("It rained.", "It poured.", "It thundered.")
    run = await open_run(page, serve(REDRAFT))
    await reaches(page, "Done")
    await press(page, "Fork from polish")
    await page.get_by_label("mood").fill("wild")
    await press(page, "Start the fork")
    await expect(page.locator(".reply")).to_have_text("It thundered.")
    await expect(page.get_by_text("A fork from polish begins here")).to_be_visible()
    assert run not in page.url
    assert len(model.requests) == 3 and "Make it wild." in last_of(model.requests[2])


async def test_errors_and_recoveries_can_be_picked_out(page, serve, model):
    missing = call("workspace.read_file", path="output/nothing.md")
    model.says(Status(503, "Busy.", {"Retry-After": "0"}), missing, write() + FINISH)
    await open_run(page, serve(TOOL_LOOP))
    await reaches(page, "Done")
    await expect(page.get_by_text("Wrote output/main.md")).to_be_visible()
    await page.get_by_label("Only errors and recoveries (2)").check()
    await expect(page.locator(".headline")).to_have_text(
        [re.compile("^The model call failed"), re.compile("^Could not use workspace.read_file")]
    )


async def test_a_long_run_opens_on_its_end_and_shows_more_when_asked(page, serve, model):
    model.otherwise = "It rained."
    steps = "".join(f"\n- {{id: n{n}, prompt: Write., writeTo: output/main.md}}" for n in range(60))
    await open_run(page, serve(f"nodes:{steps}"))
    await reaches(page, "Done")
    await expect(page.locator(".entry")).to_have_count(100)
    await press(page, "Show earlier entries (24 more)")
    await expect(page.locator(".entry")).to_have_count(124)
    await press(page, "Show 21 more steps")
    await page.locator(".face").first.click()
    await expect(page.locator(".entry")).to_contain_text(["n0", "It rained."])
    await expect(page.locator(".entry")).to_have_count(2)


async def test_html_from_a_model_or_a_user_stays_text(page, serve, model):
    model.says(Answer(HOSTILE, calls=call(HOSTILE) + write(HOSTILE) + FINISH), FINISH)
    plan = f"""
    nodes:
      - {{id: work, title: '{HOSTILE}', prompt: Write., expectedArtifacts: [output/main.md]}}
      - {{id: send, tool: workspace.commit, approvalRequired: true}}
    """
    await open_run(page, serve(plan), chat=HOSTILE)
    await expect(page.locator(".approval > .stack > .prose")).to_have_text(HOSTILE)
    await press(page, "Approve")
    await reaches(page, "Done")
    await expect(page.locator(".reply")).to_have_text(HOSTILE)
    for summary in await page.locator("summary.line").all():
        await summary.click()
    await expect(page.locator(".detail:empty")).to_have_count(0)
    for tab in ("Files", "Changes"):
        await page.get_by_role("tab", name=tab).click()
        await expect(page.get_by_role("tabpanel").locator(".file")).to_have_text(HOSTILE)
    await expect(page.locator(":is(main, nav) :is(img, script, b), [style]")).to_have_count(0)
    await expect(page).to_have_title("Done · scene · Callsheet")


async def test_the_token_is_asked_for_and_then_remembered(page, serve, complaints):
    served = serve(REDRAFT)
    await page.goto(served.url)
    for token, answer in [("mistyped", "did not accept"), (served.token, "No runs yet.")]:
        await page.get_by_label("Token").fill(token)
        await press(page, "Open")
        await expect(page.get_by_text(answer)).to_be_visible()
    await page.goto(f"{served.url}/?again#run=run_gone")
    await expect(page.get_by_role("heading", name="This run cannot be shown")).to_be_visible()
    assert [re.search(r"40\d", each)[0] for each in complaints] == ["401", "404"]
    complaints.clear()


async def test_a_phone_shows_the_list_or_a_run_and_nothing_sticks_out(page, serve, model):
    model.says("It rained.", "W" * 300)
    await page.set_viewport_size({"width": 360, "height": 700})
    await open_run(page, serve(REDRAFT))
    await reaches(page, "Done")
    await expect(page.get_by_role("navigation")).to_be_hidden()
    assert await page.evaluate("document.documentElement.scrollWidth") == 360
    await page.get_by_role("link", name="All runs").click()
    await page.get_by_role("navigation").get_by_role("link").click()
    await reaches(page, "Done")


async def interrupted(stage, model):
    model.says("Rain.", held := Held())
    async with stage.host() as host:
        await host.start(stage.compile(REDRAFT))
        await asked(held)
        await host.suspend(0)


async def test_an_interrupted_run_is_resumed(page, serve, stage, model):
    await interrupted(stage, model)
    served = serve(REDRAFT)
    await page.goto(f"{served.url}/#token={served.token}&run=last")
    await reaches(page, "Interrupted")
    model.says("It poured.")
    await press(page, "Resume")
    await press(page, "Resume")
    await reaches(page, "Done")
    await expect(page.locator(".reply")).to_have_text("It poured.")
    assert len(model.requests) == 3


async def test_a_run_that_waits_for_a_worker_can_only_be_cancelled(page, serve, stage, model):
    await interrupted(stage, model)
    sql(stage, "UPDATE runs SET handovers = 1")
    served = serve(REDRAFT)
    await page.goto(f"{served.url}/#token={served.token}&run=last")
    await reaches(page, "Queued")
    await expect(page.locator(".heading button")).to_have_text(["Cancel run"])
    await press(page, "Cancel run")
    await press(page, "Cancel the run")
    await reaches(page, "Cancelled")
