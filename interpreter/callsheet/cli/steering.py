"""Commands that act on a stored run, from any process and at any later time."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

import click

from callsheet.cli.commands import command, json_option, open_host
from callsheet.cli.forking import fork
from callsheet.cli.output import note, write_json
from callsheet.cli.running import model_option
from callsheet.core.errors import UsageError

if TYPE_CHECKING:
    from callsheet.host.host import Host
    from callsheet.host.runs import Run

_node_option = click.option("--node", metavar="ID", help="Which node, if several are waiting.")


@command("approve last", "approve run_3f2a --edit output/main.md=better.md")
@click.argument("run")
@_node_option
@click.option(
    "--edit",
    "pairs",
    metavar="PATH=FILE",
    multiple=True,
    help="First replace the workspace's PATH with the text of FILE.",
)
@json_option
async def approve(run: str, node: str | None, pairs: tuple[str, ...], as_json: bool) -> int:
    """Approve what a run is waiting for, and run it on."""
    from callsheet.cli.inputs import read_edits

    return await _go_on(
        run, as_json, lambda host, run_id: host.approve(run_id, node, edits=read_edits(pairs))
    )


@command('reject last --reason "Too grim."')
@click.argument("run")
@_node_option
@click.option("--reason", metavar="TEXT", default="", help="Why. A model is told it.")
@json_option
async def reject(run: str, node: str | None, reason: str, as_json: bool) -> int:
    """Refuse what a run is waiting for, and run it on.

    A rejected node fails. A model whose call is rejected is told so, and goes on.
    """
    return await _go_on(run, as_json, lambda host, run_id: host.reject(run_id, node, reason=reason))


@command("resume last", "resume run_3f2a --model local")
@click.argument("run")
@model_option
@json_option
async def resume(run: str, model: str | None, as_json: bool) -> int:
    """Go on with a run that was interrupted, failed or was cancelled.

    A failed or cancelled run is retried as a new run, which repeats no finished call. A run that
    another process drives is followed. A completed one prints its result.
    """

    from callsheet.core.facts import ENDED

    async def act(host: "Host", run_id: str) -> "Run":
        if model and (await host.find(run_id)).status not in ENDED:
            message = "A run keeps its models until it ends. Cancel it, then resume with --model."
            raise UsageError("run.invalid_request", message)
        return await host.resume(run_id)

    return await _go_on(run, as_json, act, model)


@command("cancel last")
@click.argument("run")
@json_option
async def cancel(run: str, as_json: bool) -> None:
    """Stop a run, whichever process drives it."""
    from callsheet.cli.following import reporting_no_run
    from callsheet.host.views.wording import summary_line

    async with open_host() as host:
        with reporting_no_run(as_json):
            result = await host.cancel(run)
    if as_json:
        write_json(result.as_json())
    note(summary_line(result))


async def _go_on(
    name: str,
    as_json: bool,
    act: Callable[["Host", str], Awaitable["Run"]],
    model: str | None = None,
) -> int:
    from callsheet.cli.following import follow, follow_offspring, reporting_no_run

    async with open_host(model) as host:
        with reporting_no_run(as_json) as known:
            standing = await host.result(name)
            known |= standing.as_json()
            past = await host.events(standing.run_id)
            run = await act(host, standing.run_id)
        if run.id != standing.run_id:
            return await follow_offspring(host, run, as_json)
        return await follow(host, run, as_json, past)


COMMANDS = [approve, reject, resume, fork, cancel]
