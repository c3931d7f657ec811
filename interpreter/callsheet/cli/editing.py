"""Commands that serve editors."""

from importlib.util import find_spec
from pathlib import Path

import click

from callsheet.cli.commands import command, given_tools
from callsheet.cli.output import write
from callsheet.core.errors import missing_extra, unwritable


@command("schema .schemas")
@click.argument("folder", metavar="[DIR]", default=".")
def schema(folder: str) -> None:
    """Write JSON Schemas of documents, pack.yaml and config.yaml."""
    from callsheet.host.authoring.schemas import schema_files

    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
        for name, text in schema_files().items():
            Path(folder, name).write_bytes(text.encode())
            write(f"{Path(folder, name)}\n")
    except OSError as error:
        raise unwritable("output.unwritable", error.filename or folder, error) from None


@command("lsp")
@click.option("--stdio", is_flag=True, hidden=True, expose_value=False)  # Some clients add it.
def lsp() -> None:
    """Serve an editor, as a language server on stdin and stdout."""
    if find_spec("pygls") is None:
        raise missing_extra("lsp.not_installed", "lsp")
    from callsheet.host.config import home_folder
    from callsheet.lsp.server import serve

    given = click.get_current_context().meta
    config = given.get("config") or home_folder(given.get("home")) / "config.yaml"
    serve(Path(config).absolute(), given_tools())


COMMANDS = [schema, lsp]
