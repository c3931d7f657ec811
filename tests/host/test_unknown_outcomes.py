"""A call that may have taken effect is never made again unasked."""

import asyncio

import pytest

from callsheet import ToolContext, UsageError, tool
from tests.support.model import call, last_of
from tests.support.tools import asking, calling


class Bank:
    """Its first payment is never answered."""

    def __init__(self):
        self.calls, self.called = [], asyncio.Event()

    async def pay(self, coins: int, context: ToolContext[None]) -> str:
        self.calls.append(context.call_id)
        self.called.set()
        if len(self.calls) == 1:
            await asyncio.Event().wait()
        return "Paid."


@pytest.fixture
def bank():
    return Bank()


PAY = calling("host.pay", "{coins: 3}")


async def in_doubt(host, run):
    assert (await run.result()).status == "waiting"
    (asked,) = await host.approvals(run.id)
    assert (asked.tool, asked.args, asked.outcome_unknown) == ("host.pay", {"coins": 3}, True)
    return run


async def suspended(stage, bank, function, plan):
    async with stage.host(tools=[function]) as host:
        run = await host.start(stage.file(plan))
        await bank.called.wait()
        await host.suspend(patience=0)
    return run.id


async def test_to_approve_is_to_make_the_same_call_again_within_the_same_budget(stage, bank):
    plan = PAY.replace("maxCallsPerRun: 3", "maxCallsPerTool: {host.pay: 1}")
    note = "{id: note, tool: workspace.write_file, args: {path: scratch/a.md, content: A}}"
    plan = plan.replace("nodes: [", f"nodes: [{note}, ")
    run_id = await suspended(stage, bank, bank.pay, plan)
    async with stage.host(tools=[bank.pay]) as host:
        await in_doubt(host, await host.resume(run_id))
        await in_doubt(host, await host.resume(run_id))
        assert len(bank.calls) == 1
        with pytest.raises(UsageError, match="outcome is not known"):
            await host.rollback(run_id, "start")
        done = await stage.watch(host, await host.approve(run_id))
    assert (done.status, bank.calls) == ("completed", [bank.calls[0]] * 2)


async def test_a_rejection_tells_the_model_that_the_outcome_is_unknown(stage, model, bank):
    model.says(call("host.pay", coins=3), call("host.pay", coins=4), "So.")
    run_id = await suspended(stage, bank, bank.pay, asking("host.pay"))
    async with stage.host(tools=[bank.pay]) as host:
        await in_doubt(host, await host.resume(run_id))
        done = await stage.watch(host, await host.reject(run_id, reason="It went through."))
    told = last_of(model.requests[1])
    assert "outcome is unknown" in told and "It went through." in told
    assert (done.status, len(bank.calls), len(set(bank.calls))) == ("completed", 2, 2)


async def test_an_idempotent_tool_is_called_again_unasked(stage, bank):
    pay = tool(idempotent=True)(bank.pay)
    run_id = await suspended(stage, bank, pay, PAY)
    async with stage.host(tools=[pay]) as host:
        assert (await (await host.resume(run_id)).result()).status == "completed"
    assert bank.calls == [bank.calls[0]] * 2


async def test_a_host_without_the_tool_can_cancel_and_each_retry_asks(stage, bank):
    run_id = await suspended(stage, bank, bank.pay, PAY)
    async with stage.host() as bare:
        assert (await bare.cancel(run_id)).status == "cancelled"
    async with stage.host(tools=[bank.pay]) as host:
        retry = await in_doubt(host, await host.resume(run_id))
        rejected = await (await host.reject(retry.id)).result()
        assert rejected.error.code == "tool.outcome_unknown"
        again = await in_doubt(host, await host.resume(run_id))
        assert (await stage.watch(host, await host.approve(again.id))).status == "completed"
    assert bank.calls == [bank.calls[0]] * 2


@pytest.mark.parametrize(("seconds", "limit"), [(0.02, ""), (60, ", timeoutSeconds: 0.1")])
async def test_the_retry_of_a_node_that_timed_out_asks(stage, bank, seconds, limit):
    async with stage.host(tools=[tool(timeout=seconds)(bank.pay)]) as host:
        run = await host.start(stage.file(calling("host.pay", "{coins: 3}" + limit)))
        assert (await run.result()).status == "failed"
        await in_doubt(host, await host.resume(run.id))
    assert len(bank.calls) == 1


async def test_a_fork_asks_about_a_call_that_was_open_beside_its_node(stage, bank):
    wait = "{id: roll, tool: dice.roll, args: {formula: d6}}"
    branch = f"{{id: side, nodes: [{wait}, {wait.replace('roll,', 'again,', 1)}]}}"
    plan = calling("host.pay", "{coins: 3}", branch)
    plan = plan.replace("nodes: [", "nodes: [{id: both, parallel: true, nodes: [", 1)
    async with stage.host(tools=[bank.pay]) as host:
        run = await host.start(stage.file(plan.replace("\n---", "}]\n---")))
        async for event in run.events():
            if event.payload.get("nodeId") == "again":
                break
        await run.cancel()
        await in_doubt(host, await host.fork(run.id, "again"))
    assert len(bank.calls) == 1
