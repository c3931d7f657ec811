"""Read what a person says: with line editing on a terminal, and line by line from a pipe."""

import io
import sys
from collections.abc import Iterable
from typing import Protocol

from callsheet.cli.asking import can_ask
from callsheet.cli.signals import waiting_for_input


class Keyboard(Protocol):
    async def read(self, draft: str) -> str | None:
        """One message, or None at the end. A backslash at the end of a line continues it."""


def open_keyboard(commands: Iterable[str]) -> Keyboard:
    return _Terminal(commands) if can_ask() else _Pipe()


class _Pipe:
    def __init__(self) -> None:
        if isinstance(sys.stdin, io.TextIOWrapper) and not sys.stdin.isatty():
            # Bad bytes are let through here, for the host to refuse with their place.
            sys.stdin.reconfigure(encoding="utf-8-sig", errors="surrogateescape")

    async def read(self, draft: str) -> str | None:
        lines = []
        with waiting_for_input():
            for raw in sys.stdin or ():
                line = raw.rstrip("\r\n")
                lines.append(line.removesuffix("\\"))
                if not line.endswith("\\"):
                    break
        return "\n".join(lines) if lines else None


class _Terminal:
    def __init__(self, commands: Iterable[str]) -> None:
        from prompt_toolkit import PromptSession
        from prompt_toolkit.completion import WordCompleter
        from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
        from prompt_toolkit.output import create_output

        keys = KeyBindings()

        @keys.add("enter")
        def send(event: KeyPressEvent) -> None:
            buffer = event.current_buffer
            if buffer.document.char_before_cursor == "\\":
                buffer.delete_before_cursor()
                buffer.insert_text("\n")
            else:
                buffer.validate_and_handle()

        @keys.add("escape", "enter")
        def break_line(event: KeyPressEvent) -> None:
            event.current_buffer.insert_text("\n")

        self._prompt: PromptSession[str] = PromptSession(
            "> ",
            multiline=True,
            key_bindings=keys,
            completer=WordCompleter(list(commands), sentence=True),
            complete_while_typing=False,
            reserve_space_for_menu=0,
            output=create_output(sys.stderr),
        )

    async def read(self, draft: str) -> str | None:
        try:
            return await self._prompt.prompt_async(default=draft, handle_sigint=False)
        except KeyboardInterrupt:
            return ""
        except EOFError:
            return None
