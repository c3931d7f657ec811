"""The `init` command."""

import os
from pathlib import Path

import click

from callsheet.cli.commands import command
from callsheet.cli.output import create_file, note, shell_words, write_line
from callsheet.core.errors import UsageError

_STARTER = "starter"
_SCHEMAS = ".schemas"
"""Hidden, so that they are no part of the pack."""


@command("init my-pack", "init my-game --example game-turn")
@click.argument("folder", metavar="[DIR]", default=".")
@click.option("--example", metavar="NAME", default=_STARTER, help="The example pack to copy.")
def init(folder: str, example: str) -> None:
    """Write a small pack to start from. No file is overwritten."""
    files = {Path(folder, name): text for name, text in _files_of(example).items()}
    if taken := [str(path) for path in files if os.path.lexists(path)]:
        message = f"Nothing was written, since this would replace {', '.join(taken)}."
        raise UsageError("output.exists", f"{message} Name a new folder.")
    for path, text in files.items():
        create_file(path, text)
        write_line(str(path))
    place = shell_words(str(Path(folder)))
    # Other examples need a card, inputs or a model that can call tools.
    first_run = f'run {place} --chat first -m "I open the door." --model local'
    note(
        "\nRead plan.yaml, then try:\n"
        f"  callsheet lint {place}\n"
        f"  callsheet test {place}\n"
        f"  callsheet {first_run if example == _STARTER else f'explain {place}'}"
    )


def _files_of(example: str) -> dict[str, str]:
    from importlib.resources import files

    from callsheet.host.authoring.schemas import schema_files
    from callsheet.spec.packs import MANIFEST

    packs = {p.name: p for p in files("callsheet.examples").iterdir() if (p / MANIFEST).is_file()}
    if example not in packs:
        message = f"There is no example `{example}`. Choose from: {', '.join(sorted(packs))}."
        raise UsageError("spec.not_found", message)
    texts, schemas = {}, {}
    for file in sorted(packs[example].iterdir(), key=str):
        schema = f"{'pack' if file.name == MANIFEST else 'document'}.schema.json"
        hook = f"# yaml-language-server: $schema={_SCHEMAS}/{schema}\n"
        texts[file.name] = (hook if file.name.endswith(".yaml") else "") + file.read_text("utf-8")
        schemas[f"{_SCHEMAS}/{schema}"] = schema_files()[schema]
    return texts | schemas
