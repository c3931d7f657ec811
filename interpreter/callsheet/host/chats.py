"""What a `Host` does with the chats of its own store, between runs."""

from collections.abc import AsyncIterator, Sequence
from os import PathLike
from pathlib import Path
from typing import Unpack

from callsheet.compiler.graph import CompiledPlan
from callsheet.core.chat import ChatInfo, ChatMessage, ChatSummary, Swipe
from callsheet.core.errors import UsageError
from callsheet.core.inputs import Memory
from callsheet.host.base import HostBase
from callsheet.host.starting.cast import Cast
from callsheet.host.starting.macros import seeded
from callsheet.host.starting.requests import RunOptions, check_options, check_text
from callsheet.host.starting.scenes import add_first_words, memory_before
from callsheet.store import Store


class ChatKeeping(HostBase):
    async def list_chats(self) -> list[ChatSummary]:
        """In order of name."""
        return await self._keeper.shelf.summaries()

    async def import_chat(self, file: str | PathLike[str], name: str) -> ChatSummary:
        """Make a new chat of a SillyTavern JSONL file: of all of it, or on an error of none."""
        from callsheet.tavern.chats import open_chat

        check_text("name", name)
        with open_chat(Path(file)) as (header, lines):
            return await self._keeper.shelf.add(name, header, lines)

    async def export_chat(self, name: str) -> AsyncIterator[str]:
        """The lines of a stored chat, as SillyTavern keeps them."""
        async for line in self._keeper.shelf.export(await self._chat(name)):
            yield line

    async def rename_chat(self, name: str, new_name: str) -> None:
        """Its runs, memory and identity go with it."""
        check_text("new name", new_name)
        await self._keeper.shelf.rename(await self._chat(name), new_name)

    async def delete_chat(self, name: str) -> None:
        """With its runs and memory. Refused while one of its runs is running or waiting."""
        await self._keeper.shelf.delete(await self._chat(name))

    async def greet(self, plan: CompiledPlan, name: str, **cast: Unpack[RunOptions]) -> None:
        """Make the chat if it is new, with its card's greeting, before any run.

        It takes the options of a run that say who is talking, and the chat remembers them.
        """
        check_options(cast | {"chat": name})
        who, store = Cast(plan, cast), self._keeper
        workspace = (await store.chats.open(name)).workspace_id
        async with self._services.hold_chat(workspace):
            await who.recall(store.memos, workspace)
            scene = seeded(who.scene, "", workspace)
            await add_first_words(store.chats, name, await self._chat(name), scene, None)
            await who.remember(store.memos, workspace)

    async def chat_messages(self, name: str, last: int = 20) -> Sequence[ChatMessage]:
        """The end of the chat, oldest first."""
        info = await self._chat(name)
        return await self._keeper.chats.read(info.stable_id, info.length - last, info.length)

    async def chat_memory(self, name: str) -> Memory:
        """The `state` and the `persist/` files that the next turn will start from."""
        info, store = await self._chat(name), self._keeper
        return (await memory_before(store.chats, store.memos, name, info, info.length))[1]

    async def undo(self, name: str) -> list[ChatMessage]:
        """Remove and return the last message, and the user's message that it answers."""
        info = await self._chat(name)
        async with self._services.hold_chat(info.workspace_id):
            return await self._keeper.chats.undo(info.stable_id)

    async def choose_swipe(self, name: str, number: int | None = None, *, step: int = 0) -> Swipe:
        """Go to a swipe of the last reply: by its number, from 1, or by a step from this one."""
        info = await self._chat(name)
        async with self._services.hold_chat(info.workspace_id):
            return await self._keeper.chats.choose_swipe(info.stable_id, number, step)

    async def _chat(self, name: str) -> ChatInfo:
        check_text("name", name)
        return await self._keeper.chats.find(name)

    @property
    def _keeper(self) -> Store:
        store = self._services.store
        if self._services.chats is not store.chats:
            message = "This host was given its own chat store, which Callsheet does not manage."
            raise UsageError("chat.not_managed", message)
        return store
