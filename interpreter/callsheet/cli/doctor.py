"""`callsheet doctor`."""

import click

from callsheet.cli.commands import EXIT_STATUS, command, json_option, open_host
from callsheet.cli.output import note, write_json, write_line
from callsheet.core.controls import harmless


@command("doctor", "doctor --model openai/NAME --json")
@click.option("--model", metavar="MODEL", help="Check only this role or PROVIDER/NAME.")
@json_option
async def doctor(model: str | None, as_json: bool) -> int:
    """Check each connection, key and model, spending no tokens."""
    import msgspec

    from callsheet.host.doctor import examine

    async with open_host(model) as host:
        findings = await examine(lambda: host.config, only_used=model is not None)
    if as_json:
        write_json(msgspec.to_builtins(findings))
    else:
        for finding in findings:
            write_line(harmless(f"{finding.status:<8} {finding.subject}: {finding.message}"))
        file = click.get_current_context().meta.get("config") or host.home / "config.yaml"
        note(f"The configuration is read from {file}")
    return EXIT_STATUS["failed"] if any(each.status == "problem" for each in findings) else 0
