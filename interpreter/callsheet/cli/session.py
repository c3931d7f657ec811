"""A conversation on the command line. Each turn is an ordinary run, shown as `run` shows it."""

import asyncio
import signal
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from callsheet.cli.commands import EXIT_STATUS, report_error
from callsheet.cli.following import follow
from callsheet.cli.line_editor import open_keyboard
from callsheet.cli.output import note, write_json, write_prose
from callsheet.cli.signals import handling
from callsheet.compiler.graph import CompiledPlan
from callsheet.core.chat import ChatMessage, GenerationType
from callsheet.core.controls import harmless, one_line
from callsheet.core.errors import CallsheetError, UsageError
from callsheet.core.spelling import counted, suggest
from callsheet.engine.fields import recall
from callsheet.host.host import Host

_SHOWN_ON_ENTRY = 10
_HELP = """\
/swipe        Write another version of the last reply.
/swipe N      Go to version N of it; /prev and /next go by one.
/regenerate   Replace the last reply and all its versions, or answer an unanswered message.
/continue     Add to the last reply.
/impersonate  Have your next message drafted.
/undo         Remove the last reply, and your message before it.
/state        Show the state and the files that the next turn starts from.
/help         Show this.
/quit         Leave, as Ctrl-D does.
Alt-Enter, or a \\ at the end of a line, starts a new line. Ctrl-C cancels a reply.
To begin a message with /, type //."""


class Session:
    def __init__(self, host: Host, plan: CompiledPlan, name: str, options: dict[str, Any]) -> None:
        self._host, self._plan, self._name, self._options = host, plan, name, options
        self._draft = ""
        self._status = 0
        self._commands: dict[str, Callable[[], Awaitable[object]]] = {
            "/swipe": lambda: self._run("swipe"),
            "/prev": lambda: self._choose(None, -1),
            "/next": lambda: self._choose(None, 1),
            "/regenerate": lambda: self._run("regenerate"),
            "/continue": lambda: self._run("continue"),
            "/impersonate": self._impersonate,
            "/undo": self._undo,
            "/state": self._show_state,
            "/help": self._help,
        }

    async def converse(self) -> int:
        """Gives the exit status of the last thing done."""
        await self._host.greet(self._plan, self._name, **self._options)
        note(f"Chat {self._name!r}. /help lists the commands.")
        for message in await self._host.chat_messages(self._name, _SHOWN_ON_ENTRY):
            if not message.hidden:
                note(f"\n{one_line(message.name or message.role)}: {_shown(message)}")
        keyboard = open_keyboard([*self._commands, "/quit"])
        # asyncio's own handler would end the program at the second Ctrl-C of the whole session.
        with handling(signal.SIGINT, signal.default_int_handler):
            while not _is_terminated():
                note()
                said, self._draft = await keyboard.read(self._draft), ""
                if said is None or said.strip() == "/quit":
                    return self._status
                if said.strip():
                    await self._attempt(self._obey(said))
        return EXIT_STATUS["cancelled"]

    async def _attempt(self, work: Coroutine[None, None, None]) -> None:
        """Neither an error nor Ctrl-C ends the session."""
        self._status, task = 0, asyncio.create_task(work)
        wake = asyncio.get_running_loop().call_soon_threadsafe
        try:
            with handling(signal.SIGINT, lambda *_: wake(task.cancel)):
                await task
        except asyncio.CancelledError:
            note("\nCancelled.")
            self._status = EXIT_STATUS["cancelled"]
        except CallsheetError as error:
            self._status = report_error(error)

    async def _obey(self, said: str) -> None:
        if said.startswith("//") or not said.startswith("/"):
            await self._run("normal", said.removeprefix("/"))
            return
        match said.split():
            case [word] if word in self._commands:
                await self._commands[word]()
            case ["/swipe", number] if number.isdecimal() and len(number) < 10:
                await self._choose(int(number), 0)
            case [word, *_]:
                near = suggest(word, [*self._commands, "/quit"])
                hint = f"Did you mean {near}?" if near else "/help lists them."
                message = f"`{one_line(said)[:60]}` is not a command. {hint}"
                raise UsageError("chat.unknown_command", message)

    async def _run(self, generation: GenerationType, message: str | None = None) -> str:
        run = await self._host.start(
            self._plan, chat=self._name, message=message, generation=generation, **self._options
        )
        self._status = await follow(self._host, run, as_json=False)
        return run.id

    async def _impersonate(self) -> None:
        result = await self._host.result(await self._run("impersonate"))
        self._draft = harmless(result.reply or "").strip()

    async def _choose(self, number: int | None, step: int) -> None:
        swipe = await self._host.choose_swipe(self._name, number, step=step)
        write_prose(_shown(swipe.message))
        note(f"Swipe {swipe.number} of {swipe.count}.")

    async def _undo(self) -> None:
        removed = await self._host.undo(self._name)
        note(f"Removed {counted(len(removed), 'message')}.")

    async def _show_state(self) -> None:
        memory = await self._host.chat_memory(self._name)
        write_json({"state": recall(self._plan.state_fields, memory)[0], "files": memory.files})

    async def _help(self) -> None:
        note(_HELP)


def _is_terminated() -> bool:
    """SIGTERM cancels the session's own task, though a turn under way takes the exception."""
    task = asyncio.current_task()
    return bool(task and task.cancelling())


def _shown(message: ChatMessage) -> str:
    return message.display or message.text
