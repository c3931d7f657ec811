"""How a run's course reaches the client: progress, the reply's end, waits, stops and errors."""

import json
import re
import socket
import time
from contextlib import ExitStack, contextmanager

import openai
import pytest

from tests.host.plans import sql
from tests.support.chatting import Heard, ask, client_of, user
from tests.support.model import Answer, Held, Status, call
from tests.support.server import Served

SAY = "{id: say, prompt: Speak., writeTo: output/main.md}"
COMMIT = "{id: out, tool: workspace.commit}"
GUARDED = "{id: out, tool: workspace.commit, approvalRequired: true}"
NOTE = "{id: note, prompt: Note it., writeTo: persist/note.md}"
STATE = "state: {n: {type: integer, default: 0}}"
ALIVE = '"delta":{},"finish_reason":null'
REQUEST = {"model": "spec1", "messages": [user("Hello.")]}
both_ways = pytest.mark.parametrize("stream", [False, True])


@pytest.fixture
def serve(stage):
    with ExitStack() as stack:

        def serve(*nodes, head=""):
            plan = stage.file(f"{head}\nnodes: [{', '.join(nodes)}]")
            served = stack.enter_context(Served(stage, plan))
            return served, client_of(served)

        yield serve


def reaches(served, status):
    """The id of the only run, once it has that status."""

    for _ in range(2000):
        runs = served.call(served.site.host.runs())
        if [run.status for run in runs] == [status]:
            return runs[0].run_id
        time.sleep(0.005)
    raise AssertionError(runs)


@contextmanager
def connected(served, stream):
    """A client that has sent its request, and then hangs up."""
    body = json.dumps(REQUEST | {"stream": stream})
    with socket.create_connection(("127.0.0.1", served.client.base_url.port)) as connection:
        connection.sendall(
            "POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\n"
            f"Authorization: Bearer {served.token}\r\nContent-Type: application/json\r\n"
            f"Content-Length: {len(body)}\r\n\r\n{body}".encode()
        )
        yield


@both_ways
def test_the_response_ends_at_the_last_commit_and_the_run_goes_on(serve, model, stream):
    again = [each.replace("id: ", "id: re") for each in (SAY, COMMIT)]
    served, client = serve(SAY, COMMIT, *again, NOTE)
    model.says(Answer("Draft.", usage=(30, 4)), Answer("Final.", usage=(20, 3)), held := Held())
    heard = ask(client, "spec1", stream=stream, stream_options={"include_usage": True})
    assert heard.reply == "Final."
    assert (heard.usage.prompt_tokens, heard.usage.total_tokens) == (50, 57)
    assert re.sub(r"\d+\.\ds", "0s", heard.progress).splitlines()[:3] == [
        "- say: asking scripted",
        "- say: completed after 0s, 1 model call, 30 tokens in, 4 out",
        "- out: called workspace.commit",
    ]
    assert held.asked.wait(10)
    held.release()
    assert reaches(served, "completed") == heard.run_id


def test_progress_quotes_no_model_and_holds_no_markup(serve, model):
    think = "{id: think, prompt: Think., allowedTools: [workspace.read_file], onFailure: skip}"
    served, client = serve(think, SAY, "{id: extra, set: {n: '1'}, when: 'false'}", head=STATE)
    mistakes = call("SECRET_tool") + call("workspace.read_file", path="plan/SECRET.md")
    model.says(Answer("SECRET", mistakes), Status(400, "SECRET"), "Out.")
    progress = ask(client, "spec1").progress
    assert "SECRET" not in progress
    assert progress.count("- think: a tool call failed (") == 2
    assert "- think: failed, and was skipped (" in progress
    assert served.token not in progress


def test_markup_in_progress_stays_text(stage, model):
    name = "<img src=x> ![a](b) *c* {{user}} &lt; _d_ e_f"
    model.says("Out.")
    with Served(stage, stage.file(f"nodes: [{SAY}]"), config={"modelId": name}) as served:
        assert ask(client_of(served), "spec1").progress.splitlines()[0] == (
            "- say: asking &#60;img src=x> ![a]&#40;b) &#42;c&#42; {&#123;user}} &#38;lt; "
            "&#95;d_ e_f"
        )


def test_a_stream_waits_for_approval_with_a_link_and_keep_alives(serve, model):
    served, _ = serve(SAY, GUARDED)
    model.says("Draft.")
    body = REQUEST | {"stream": True}
    with served.client.stream("POST", "/v1/chat/completions", json=body) as response:
        lines = response.iter_lines()
        waiting = next(line for line in lines if "waiting for approval" in line)
        assert any(ALIVE in line for line in lines)
        run_id = reaches(served, "waiting")
        assert f"({served.url}/#run={run_id})" in waiting
        served.call(served.site.host.approve(run_id, edits={"output/main.md": "Edited."}))
        *_, content, stop, done = (line[6:] for line in lines if line and ALIVE not in line)
    assert json.loads(content)["choices"][0]["delta"] == {"content": "Edited."}
    assert (json.loads(stop)["choices"][0]["finish_reason"], done) == ("stop", "[DONE]")


@pytest.mark.parametrize(("action", "words"), [("reject", "rejected"), ("cancel", "was cancelled")])
def test_a_run_stopped_from_elsewhere_ends_its_stream_in_words(serve, model, action, words):
    served, client = serve(SAY, GUARDED)
    model.says("Draft.")
    stream = client.chat.completions.create(**REQUEST, stream=True)
    served.call(getattr(served.site.host, action)(reaches(served, "waiting")))
    with pytest.raises(openai.APIError, match=words):
        Heard(stream)


@both_ways
@pytest.mark.parametrize("status", ["running", "waiting"])
def test_a_client_that_leaves_before_the_commit_cancels_the_run(serve, model, stream, status):
    served, _ = serve(SAY, GUARDED)
    model.says(Held() if status == "running" else "Draft.")
    with connected(served, stream):
        run_id = reaches(served, status)
    assert reaches(served, "cancelled") == run_id


@both_ways
def test_a_failed_run_is_an_error_in_words_and_is_not_run_again(serve, model, stream):
    served, client = serve(SAY)
    model.otherwise = Status(429, "Out of patience.", {"Retry-After": "3600"})
    with pytest.raises(openai.APIError, match="Out of patience") as caught:
        ask(client, "spec1", stream=stream)
    assert caught.value.body["runId"] == reaches(served, "failed")
    assert len(model.requests) == 1


def test_a_client_that_times_out_does_not_pay_twice(serve, model):
    served, client = serve(SAY)
    model.otherwise = held = Held()
    with pytest.raises(openai.BadRequestError, match="repeated it by itself"):
        ask(client, "spec1", timeout=0.4)
    reaches(served, "cancelled")
    held.release()


def test_sillytavern_gets_a_whole_responses_error_where_it_looks_for_it(serve):
    served, _ = serve(SAY)

    def post(**fields):
        headers = {"User-Agent": "node-fetch"}
        response = served.client.post(
            "/v1/chat/completions", json=REQUEST | fields, headers=headers
        )
        return response.status_code, response.json()["error"]["code"]

    assert post() == (200, "model.request_rejected")
    assert post(n=2) == (200, "request.unsupported")
    assert post(n=2, stream=True) == (400, "request.unsupported")


def test_a_reply_that_was_committed_outlives_a_later_failure(serve, model):
    _, client = serve(SAY, COMMIT, NOTE, COMMIT.replace("out", "again"))
    model.says("Kept.")
    heard = ask(client, "spec1", stream=True)
    assert heard.reply == "Kept."
    assert "- warning: the run failed after it wrote this reply" in heard.progress


def test_a_plan_that_commits_nothing_answers_with_what_it_returns(serve, model):
    node = "{id: say, prompt: Speak., writeTo: output/main.md, when: chat.turn == 1}"
    _, client = serve(node, head="commit: false")
    model.says("Returned.")
    assert ask(client, "spec1").reply == "Returned."
    with pytest.raises(openai.APIStatusError, match="without writing a reply"):
        ask(client, "spec1", [user("One."), user("Two.")])


@pytest.mark.parametrize(
    ("head", "agent", "before", "warns"),
    [
        (STATE, "node-fetch", [], True),
        (STATE, "node-fetch", [{"role": "system", "content": "You are Ada."}], False),
        (STATE, "a-program", [], False),
        ("", "node-fetch", [], False),
    ],
)
def test_sillytavern_is_warned_of_a_merged_prompt(serve, model, head, agent, before, warns):
    _, client = serve(SAY, head=head)
    model.says("Hello.")
    messages = [*before, user("Ada: Welcome.\n\nBo: Thanks.")]
    heard = ask(client, "spec1", messages, extra_headers={"User-Agent": agent})
    assert ("Prompt Post-Processing" in heard.progress) == warns


@pytest.mark.sqlite
@both_ways
def test_a_client_is_told_if_the_store_fails_under_its_run(serve, stage, model, stream):
    served, client = serve(SAY)
    served.client.get("/api/runs")
    sql(
        stage,
        "CREATE TRIGGER full BEFORE INSERT ON events WHEN NEW.type = 'model_completed' "
        "BEGIN SELECT abs(-9223372036854775808); END",
    )
    model.says("Hello.")
    with pytest.raises(openai.APIError, match="could not be written"):
        ask(client, "spec1", stream=stream, timeout=10)
