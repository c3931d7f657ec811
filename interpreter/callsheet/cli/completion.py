"""What Tab offers for a parameter's value."""

from collections.abc import Awaitable, Callable, Iterable
from typing import TYPE_CHECKING

import click
from click.shell_completion import CompletionItem
from click.types import StringParamType

import callsheet
from callsheet.core.errors import CallsheetError

if TYPE_CHECKING:
    from callsheet.host.host import Host

_RUNS_OFFERED = 20


class _Place(StringParamType):
    """The shell lists these. Unlike `click.Path`, it leaves every check to the command."""

    def __init__(self, kind: str) -> None:
        self._kind = kind

    def shell_complete(
        self, ctx: click.Context, param: click.Parameter, incomplete: str
    ) -> list[CompletionItem]:
        return [CompletionItem(incomplete, type=self._kind)]


class _Stored(StringParamType):
    def __init__(self, names: Callable[["Host", click.Context], Awaitable[Iterable[str]]]) -> None:
        self._names = names

    def shell_complete(
        self, ctx: click.Context, param: click.Parameter, incomplete: str
    ) -> list[CompletionItem]:
        import asyncio

        try:
            names = asyncio.run(self._read(ctx))
        except CallsheetError:
            return []  # The command itself will say what is wrong.
        # A model may have chosen the name, and the shell puts it on the command line unquoted.
        return [CompletionItem(n) for n in names if n.startswith(incomplete) and _is_word(n)]

    async def _read(self, ctx: click.Context) -> Iterable[str]:
        async with callsheet.Host(ctx.meta.get("home"), config=ctx.meta.get("config")) as host:
            return await self._names(host, ctx)


def _is_word(name: str) -> bool:
    return all(letter.isalnum() or letter in "_-./" for letter in name)


async def _runs(host: "Host", _: click.Context) -> list[str]:
    return ["last", *(run.run_id for run in await host.runs(_RUNS_OFFERED))]


async def _chats(host: "Host", _: click.Context) -> list[str]:
    return [chat.name for chat in await host.list_chats()]


async def _files(host: "Host", ctx: click.Context) -> Iterable[str]:
    return await host.files(ctx.params["run"])


CHAT = _Stored(_chats)
WORKSPACE_FILE = _Stored(_files)

_BY_PLACEHOLDER = {
    "RUN": _Stored(_runs),
    "DIR": _Place("dir"),
    **dict.fromkeys(["PATH", "FILE", "MODULE"], _Place("file")),
}


def complete_by_placeholder(params: Iterable[click.Parameter]) -> None:
    """Plain text is completed as what the help calls it, such as PATH or RUN."""
    for param in params:
        if param.type is click.STRING:
            placeholder = (param.metavar or param.human_readable_name).strip("[].")
            param.type = _BY_PLACEHOLDER.get(placeholder, param.type)
