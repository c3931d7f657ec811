"""What needs no Temporal to be running."""

import subprocess
import sys

import pytest

import callsheet
from tests.cluster.support import COUNTING, GATED, PEEKING
from tests.support.temporal import free_port


async def refusal(stage, temporal, plan=None, tools=(), **options):
    temporal = {"address": f"127.0.0.1:{free_port()}", **temporal}
    config = {**stage.model.config(), "temporal": temporal}
    async with callsheet.Host(stage.home, config=config, tools=tools) as host:
        with pytest.raises(callsheet.UsageError) as raised:
            await host.start(plan or stage.compile(COUNTING), **options)
    return raised.value


@pytest.mark.parametrize(
    ("temporal", "code", "words"),
    [
        ({}, "cluster.unreachable", "Temporal at 127.0.0.1"),
        ({"address": "http://127.0.0.1:1"}, "config.invalid", "temporal.address"),
        ({"apiKeyEnv": "NO_SUCH_KEY"}, "cluster.key_missing", "NO_SUCH_KEY"),
        ({"tls": {"cert": "mine.pem"}}, "config.invalid", "go together"),
        ({"tls": {"ca": "missing.pem"}}, "config.invalid", "cannot be read"),
    ],
)
async def test_a_wrong_setting_starts_no_run(stage, temporal, code, words):
    error = await refusal(stage, temporal)
    assert error.code == code and words in error.message
    async with stage.host() as host:
        assert await host.runs() == []


async def test_a_context_is_refused(stage):
    @callsheet.tool(name="desk.peek")
    def peek(context: callsheet.ToolContext[dict]) -> str:
        """Look."""
        return str(context.value)

    assert (await refusal(stage, {}, context={})).code == "cluster.no_context"
    plan = callsheet.compile(stage.file(PEEKING), tools=[peek])
    assert "`desk.peek` needs a context" in (await refusal(stage, {}, plan, [peek])).message


async def test_a_handle_sees_the_reply_that_follows_an_approval(stage, model):
    model.says("Draft.")
    async with stage.host() as host:
        run = await host.start(stage.compile(GATED))
        await run.result()
        await (await host.approve(run.id, edits={"output/main.md": "Better."})).result()
        assert await run.reply() == "Better."


def test_the_default_imports_none_of_it(stage, model):
    model.says("Hello.")
    program = f"""if True:
        import sys, callsheet, callsheet.cli.app
        print(callsheet.run({str(stage.file(COUNTING))!r}, config={model.config()!r}).reply)
        print([m for m in sys.modules if m.startswith(("temporalio", "callsheet.cluster"))])
    """
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "Hello.\n[]\n", done.stderr


def test_a_worker_needs_the_setting():
    program = "from callsheet.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", program, "worker"], capture_output=True, text=True)
    assert done.returncode == 2 and "has no `temporal`" in done.stderr
