"""`callsheet serve`."""

import logging
from importlib.util import find_spec

import click

from callsheet.cli.commands import command, given_tools, open_host
from callsheet.cli.output import note, write
from callsheet.cli.running import model_option
from callsheet.core import limits
from callsheet.core.errors import missing_extra
from callsheet.spec.diagnostics import SpecError

_EXTRA = ("fastapi", "sse_starlette", "uvicorn")


@command("serve my-pack --model local")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8787, help="8787; 0 is any free one."
)
@model_option
@click.option("--host", "address", default="127.0.0.1", metavar="ADDRESS", help="To listen on.")
@click.option(
    "--allow-host",
    "names",
    metavar="NAME",
    multiple=True,
    help="A name or address that clients may call it by; may be repeated.",
)
@click.option("--no-resume", is_flag=True, help="Leave the last server's interrupted runs alone.")
@click.option(
    "--max-runs",
    type=click.IntRange(min=1),
    default=limits.SERVER_RUNS,
    metavar="N",
    help=f"Under way at once, here or with workers; {limits.SERVER_RUNS:,}.",
)
async def serve(
    paths: tuple[str, ...],
    port: int,
    model: str | None,
    address: str,
    names: tuple[str, ...],
    no_resume: bool,
    max_runs: int,
) -> None:
    """Serve plans to SillyTavern, a browser and other programs."""
    require_server_extra()
    from callsheet.server import serving, tokens
    from callsheet.server.plans import Plans
    from callsheet.server.site import Site

    given = tokens.given_token()
    serving.check_exposure(address, names, has_own_token=given is not None)
    plans = Plans(paths, given_tools())
    async with open_host(model) as host:
        # A fault in the configuration or the store is told now, and not at the first request.
        await host.tools()
        await host.runs(1)
        await host.health()
        token = given or tokens.kept_token(host.home)
        with serving.listen(address, port) as listener:
            site = Site(host, plans, serving.url_of(listener, names), max_runs)
            for name in plans.names():
                try:
                    await plans.get(name)
                except SpecError as error:
                    note(f"{error.message}\n`{name}` will not run until this is mended.\n")
            if not host.config.models:
                note("No model is set, so no plan can run. Pass `--model`, or write config.yaml.\n")
            log_to_terminal()
            server = serving.Server(site, token, names, resumes=not no_resume)
            # A token that was given is known already, and a service's output is often a log.
            shown = f"${tokens.VARIABLE}" if given else token
            write(
                f"Plans:            {', '.join(plans.names())}\n"
                f"Timeline:         {site.url}/#token={shown}\n"
                f"SillyTavern URL:  {site.url}/v1\n"
                f"Token (API key):  {shown}\n"
            )
            await server.serve([listener])


def require_server_extra() -> None:
    if not all(map(find_spec, _EXTRA)):
        raise missing_extra("server.not_installed", "server")


class _Terminal(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(self.format(record))


def log_to_terminal() -> None:
    logging.getLogger().addHandler(_Terminal())
    logging.getLogger("callsheet.server").setLevel(logging.INFO)
