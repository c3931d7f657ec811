"""The `test` command."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

import callsheet
from callsheet.cli.commands import EXIT_STATUS, command, given_tools, json_option, open_host
from callsheet.cli.output import create_file, note, write, write_json, write_line
from callsheet.core.controls import harmless
from callsheet.core.spelling import counted

if TYPE_CHECKING:
    from callsheet.host.testing.results import Verdict


@command("test my-pack --only 'trust-*'", "test --from-run last -o my-pack/last.yaml")
@click.argument("paths", metavar="PATH...", nargs=-1)
@click.option("-k", "--only", metavar="ID", multiple=True, help="Run this test; * is a wildcard.")
@click.option("--from-run", "run", metavar="RUN", help="Print a Test that replays a run.")
@click.option("-o", "--output", metavar="FILE", help="A new file for that Test.")
@json_option
def test(
    paths: tuple[str, ...],
    only: tuple[str, ...],
    run: str | None,
    output: str | None,
    as_json: bool,
) -> int:
    """Run Test documents, with scripted replies and no model."""
    if run is not None:
        if paths or only or as_json:
            raise click.UsageError("--from-run takes no PATH, --only or --json.")
        return _from_run(run, output)
    if output is not None:
        raise click.UsageError("--output goes with --from-run.")
    if not paths:
        raise click.UsageError("Name a pack, a file or a folder, or give --from-run.")
    report = callsheet.test(*paths, only=only, tools=given_tools())
    if as_json:
        write_json(report.as_json())
    else:
        lines = [line for verdict in report.tests for line in _lines(verdict)]
        lines += [
            f"Never reached in {each.plan} ({each.path}): {', '.join(each.nodes)}"
            for each in report.unreached
        ]
        failed = sum(not verdict.passed for verdict in report.tests)
        total = len(report.tests)
        lines.append(f"{counted(total, 'test')}: {total - failed} passed, {failed} failed.")
        write_line(harmless("\n".join(lines)))
    return EXIT_STATUS["completed" if report.passed else "failed"]


def _from_run(run: str, output: str | None) -> int:
    import asyncio

    from callsheet.host.testing.recording import Recording, record

    async def read() -> Recording:
        async with open_host() as host:
            return await record(host, run)

    text, differences = asyncio.run(read())
    if output in (None, "-"):
        write(text)
    else:
        create_file(Path(str(output)), text)
    for difference in differences:
        note(f"warning: the test does not replay the run exactly. {difference}")
    return EXIT_STATUS["failed" if differences else "completed"]


def _lines(verdict: "Verdict") -> list[str]:
    from callsheet.compiler import render_diagnostics

    lines = [f"{'ok  ' if verdict.passed else 'FAIL'}  {verdict.id}"]
    if verdict.placeholders:
        lines.append(f"      placeholders: {', '.join(verdict.placeholders)}")
    for miss in verdict.failures:
        lines += ["", render_diagnostics([miss.diagnostic]).rstrip()]
        lines += [f"  {part} is {value}" for part, value in miss.values.items()]
    return lines if verdict.passed else [*lines, ""]
