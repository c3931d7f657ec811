"""Put a waiting run's questions to a person: on their terminal, or as commands for later."""

import json
import os
import signal
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from tempfile import mkdtemp

import click

from callsheet.cli.commands import place_arguments
from callsheet.cli.output import note, shell_words
from callsheet.cli.signals import handling, waiting_for_input
from callsheet.core.controls import harmless, one_line
from callsheet.core.errors import UsageError
from callsheet.core.paths import is_read_only
from callsheet.host.host import Host
from callsheet.host.runs import Run
from callsheet.host.views.approvals import Approval
from callsheet.host.views.wording import short_id
from callsheet.workspace.diffs import diff_of
from callsheet.workspace.files import Workspace

_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}
_DOUBT = "was called and never answered, so it may have taken effect."
_CHOICES = "[a]pprove, [e]dit a file, [r]eject, or [l]eave it for later? "


def can_ask() -> bool:
    return sys.stderr.isatty() and bool(sys.stdin) and sys.stdin.isatty()


def confirmed(question: str) -> bool:
    with waiting_for_input():
        return click.confirm(question, err=True)


def tell_pending(run_id: str, pending: Sequence[Approval], say: Callable[[str], None]) -> None:
    """What is asked, and the commands that answer it."""
    for asked in pending:
        say("\n".join(["", *(line for line, _ in _lines(asked))]))
        say(commands_for(run_id, asked))


def commands_for(run_id: str, asked: Approval) -> str:
    arguments = shell_words(short_id(run_id), "--node", asked.node_id, *place_arguments())
    return f"To answer:\n  callsheet approve {arguments}\n  callsheet reject {arguments}"


async def ask(host: Host, run_id: str, asked: Approval) -> Run | None:
    """The run as it goes on, or None if the person leaves it waiting."""
    files = await host.files(run_id)
    edits: dict[str, str] = {}
    _show(_lines(asked))
    try:
        while True:
            match _read(f"\n{_CHOICES}").lower():
                case "a" | "approve":
                    run = await host.approve(run_id, edits=edits, seq=asked.seq)
                    edits.clear()
                    return run
                case "e" | "edit":
                    edits |= _edit(files | edits)
                case "r" | "reject":
                    return await host.reject(run_id, reason=_read("Reason: "), seq=asked.seq)
                case "l" | "leave" | "later":
                    return None
    except click.Abort:
        note()
        return None
    except UsageError as error:
        if error.code != "approval.none_pending":
            raise
        note("That was answered elsewhere in the meantime, so this answer does not count.")
        return await host.resume(run_id)
    finally:
        _keep(edits)


def _lines(asked: Approval) -> Iterator[tuple[str, str]]:
    """Each with its style. Quoted text is indented, so that it cannot pass for the question."""
    title = f" ({asked.title})" if asked.title else ""
    action = f"call {asked.tool}" if asked.tool else "start"
    if asked.outcome_unknown:
        yield one_line(f"{asked.node_id}{title}: outcome unknown. {asked.tool} {_DOUBT}"), "bold"
        yield "Check first. Then approve to call it again, or reject to go on without that.", ""
    else:
        yield one_line(f"{asked.node_id}{title} needs approval to {action}."), "bold"
    arguments = json.dumps(asked.args, ensure_ascii=False, indent=2) if asked.args else None
    parts = {"Changes": asked.diff, "Prompt": asked.prompt, "Arguments": arguments}
    for heading, text in (parts | {"Reply": asked.reply}).items():
        if text:
            yield from _quoted(heading, text, _DIFF_STYLES if heading == "Changes" else {})


def _quoted(heading: str, text: str, styles: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    yield f"{heading}:", "dim"
    for line in harmless(text.rstrip()).split("\n"):
        yield f"  {line}", styles.get(line[:1], "")


def _show(lines: Iterator[tuple[str, str]]) -> None:
    from rich.console import Console
    from rich.text import Text

    Console(stderr=True).print(Text("\n").join(Text(*line) for line in lines))


def _read(question: str) -> str:
    """It may block the loop: nothing runs while a run waits."""
    try:
        with waiting_for_input():
            print(harmless(question), end="", file=sys.stderr, flush=True)
            line = sys.stdin.buffer.readline()
    except KeyboardInterrupt:
        line = b""
    if not line:
        raise click.Abort
    return line.decode(sys.stdin.encoding, "replace").strip()


def _edit(files: Mapping[str, str]) -> dict[str, str]:
    paths = [path for path in files if not is_read_only(path)]
    numbered = {str(number): path for number, path in enumerate(paths, 1)}
    path = paths[0] if len(paths) == 1 else ""
    if len(paths) > 1:
        note("\n".join(f"{number:>3} {path}" for number, path in numbered.items()))
        answer = _read("Which file? ")
        path = numbered.get(answer, answer)
    if path not in paths:
        note("There is no such file." if paths else "The run has written no file yet.")
        return {}
    old, suffix = files[path], PurePosixPath(path).suffix
    try:
        with _editor_on_terminal():
            # A model chose the name, and it reaches the editor's command line.
            extension = suffix if suffix[1:].isalnum() else ".txt"
            new = click.edit(old, extension=extension, require_save=False) or ""
    except (click.ClickException, UnicodeDecodeError) as error:
        note(f"{path} is unchanged: {error}")
        return {}
    new = new if old.endswith("\n") else new.removesuffix("\n")
    if not (diff := diff_of({path: old}, Workspace({path: new}))):
        note(f"{path} is unchanged.")
        return {}
    _show(_quoted("Your changes, made when you approve", diff, _DIFF_STYLES))
    return {path: new}


@contextmanager
def _editor_on_terminal() -> Iterator[None]:
    """An editor draws on stdout, which may be the file that is to hold the reply."""
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        with handling(signal.SIGINT, lambda *_: None):
            yield
    finally:
        os.dup2(kept, 1)
        os.close(kept)


def _keep(edits: Mapping[str, str]) -> None:
    for path, text in edits.items():
        file = Path(mkdtemp(prefix="callsheet-")) / "edited.txt"
        file.write_bytes(text.encode())
        note(f"Your edit was not applied. It is kept for: --edit {shell_words(f'{path}={file}')}")
