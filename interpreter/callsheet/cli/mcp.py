"""Commands that use the configured MCP servers, with no run."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from callsheet.cli.commands import (
    EXIT_STATUS,
    command,
    examples_text,
    json_option,
    open_host,
    place_options,
)
from callsheet.cli.output import note, write_json, write_line
from callsheet.core.controls import one_line
from callsheet.core.errors import CallsheetError, UsageError

if TYPE_CHECKING:
    from callsheet.core.records import JsonObject
    from callsheet.host.mcp_access import McpOffer

_CALL_EXAMPLE = "mcp call notes search query=harbour"
_SUMMARY_CHARS = 100
_pairs_argument = click.argument("pairs", nargs=-1, metavar="[NAME=VALUE]...")


@command("mcp list", "mcp list notes --json", name="list")
@click.argument("server", required=False)
@json_option
async def list_offers(server: str | None, as_json: bool) -> int:
    """List the tools, resources and prompts of every server, or of one."""
    from callsheet.core.records import plain_json

    async with open_host() as host:
        offers = [await host.mcp.offer(server)] if server else await host.mcp.offers()
    if as_json:
        write_json([plain_json(offer) for offer in offers])
    elif offers:
        write_line("\n".join(line for offer in offers for line in _lines(offer)))
    else:
        note("No MCP servers are configured. Add them under `mcpServers` in config.yaml.")
    return EXIT_STATUS["failed"] if any(offer.error for offer in offers) else 0


@command(_CALL_EXAMPLE, """mcp call notes tag --args '{"tags": ["sea"]}'""", name="call")
@click.argument("server")
@click.argument("tool")
@_pairs_argument
@click.option("--args", "whole", metavar="JSON", default="{}", help="Arguments, as one object.")
@json_option
async def call_tool(
    server: str, tool: str, pairs: tuple[str, ...], whole: str, as_json: bool
) -> None:
    """Call a tool. Typing the command is your approval."""
    from callsheet.cli.inputs import parse_arguments
    from callsheet.core.records import plain_json

    args = _decoded(whole)
    async with open_host() as host:
        args |= parse_arguments(pairs, (await host.mcp.tool(server, tool)).input_schema)
        try:
            result = await host.mcp.call(server, tool, args)
        except UsageError as error:
            if not error.code.startswith("mcp."):
                raise
            # The call was made, so the exit status is that of a failure.
            raise CallsheetError(error.code, error.message) from None
    if as_json:
        write_json(plain_json(result))
    else:
        write_line(result.text)


@command("mcp read notes notes://harbour", name="read")
@click.argument("server")
@click.argument("uri")
@json_option
async def read_resource(server: str, uri: str, as_json: bool) -> None:
    """Print a resource."""
    async with open_host() as host:
        text = await host.mcp.read_resource(server, uri)
    if as_json:
        write_json({"text": text})
    else:
        write_line(text)


@command("mcp prompt notes recap topic=harbour", name="prompt")
@click.argument("server")
@click.argument("name")
@_pairs_argument
@json_option
async def get_prompt(server: str, name: str, pairs: tuple[str, ...], as_json: bool) -> None:
    """Print a prompt's messages."""
    from callsheet.cli.inputs import split_pairs

    args = split_pairs(pairs, "argument", "NAME=VALUE")
    async with open_host() as host:
        messages = await host.mcp.get_prompt(server, name, args)
    if as_json:
        write_json([{"role": role, "text": text} for role, text in messages])
    else:
        write_line("\n\n".join(f"{role}: {text}" for role, text in messages))


def _decoded(text: str) -> "JsonObject":
    import msgspec

    try:
        return msgspec.json.decode(text, type=dict)
    except (msgspec.DecodeError, RecursionError) as error:
        raise UsageError("argument.invalid", f"--args takes a JSON object. {error}.") from None


def _lines(offer: "McpOffer") -> Iterator[str]:
    yield offer.server
    if offer.error:
        yield f"  error[{offer.error.code}]: {offer.error.message}"
    for tool in offer.tools:
        mark = " [needs approval]" if tool.needs_approval else ""
        names = ", ".join(tool.input_schema["properties"])
        yield _row("tool", f"{tool.name}({names}){mark}", tool.description)
    for name, reason in offer.left_out.items():
        yield _row("left out", f"{name}: {reason}", "")
    for resource in offer.resources:
        yield _row("resource", resource.uri, resource.description or resource.name)
    for prompt in offer.prompts:
        names = ", ".join(argument.name for argument in prompt.arguments)
        yield _row("prompt", f"{prompt.name}({names})", prompt.description)


def _row(kind: str, name: str, description: str) -> str:
    from textwrap import shorten

    summary = shorten(description, _SUMMARY_CHARS, placeholder="...")
    return f"  {kind:<9} {one_line(f'{name}: {summary}' if summary else name)}"


mcp = click.Group(
    "mcp",
    [list_offers, call_tool, read_resource, get_prompt],
    help="Use the configured MCP servers.",
    params=place_options(),
    epilog=examples_text(_CALL_EXAMPLE),
)
