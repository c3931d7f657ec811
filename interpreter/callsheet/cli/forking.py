"""Start a new run from a point in an old one."""

import click

from callsheet.cli.commands import command, compile_plan, json_option, open_host
from callsheet.cli.running import model_option


@command("fork last --from polish --plan my-pack", "fork run_3f2a --from review#2 --model local")
@click.argument("run")
@click.option("--from", "node", metavar="NODE", required=True, help="The first node to run again.")
@click.option("--plan", "path", metavar="PATH", help="An edited plan, for what follows.")
@click.option("--input", "pairs", metavar="K=V", multiple=True, help="Another value for an input.")
@click.option("--no-save", is_flag=True, help="Leave the chat and its state as they are.")
@model_option
@json_option
async def fork(
    run: str,
    node: str,
    path: str | None,
    pairs: tuple[str, ...],
    no_save: bool,
    model: str | None,
    as_json: bool,
) -> int:
    """Run again from a node, and pay only for what follows.

    NODE is a node's id, or one execution of it, such as review#2. The reply becomes a new swipe.
    """
    from callsheet.cli.following import follow_offspring, reporting_no_run
    from callsheet.cli.inputs import parse_inputs
    from callsheet.engine.fold import replay

    async with open_host(model) as host:
        with reporting_no_run(as_json):
            plan = compile_plan(path) if path else None
            inputs = parse_inputs(plan or replay(await host.events(run, limit=1)).plan, pairs)
            forked = await host.fork(run, node, plan=plan, inputs=inputs, save=not no_save)
        return await follow_offspring(host, forked, as_json)
