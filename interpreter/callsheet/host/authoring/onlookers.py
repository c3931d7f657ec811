"""A host's services with every write held back, and no model within reach."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from callsheet.core.chat import ChatInfo, ChatMessage, Reply, SavedReply, Speaker
from callsheet.core.errors import UsageError
from callsheet.core.model import ModelBinding, Price
from callsheet.core.ports import ChatStore, Memo
from callsheet.gateway import Gateway
from callsheet.host.services import Services
from callsheet.store import Store
from callsheet.store.chats import Chats
from callsheet.store.memos import Memos
from callsheet.store.store import STORE_FILE

_FREE = Price(0, 0)


class Onlooker(Services):
    @cached_property
    def store(self) -> Store:
        home, settings = self._home, self.store_settings
        if not (settings or (home / STORE_FILE).exists()):
            home = Path(self.opened.enter_context(TemporaryDirectory(prefix="callsheet-")))
        store = Store(home, settings.database() if settings else None)
        store.memos = _UnchangedMemos(store.memos)
        self.opened.push_async_callback(store.aclose)
        return store

    @cached_property
    def chats(self) -> ChatStore:
        return _UnchangedChat(self.store.chats)

    def gateway_for(self, shorthand: str | None) -> Gateway:
        return _IdleGateway(self.config.connections, self.config.models)

    def hold_chat(self, workspace_id: str) -> AbstractAsyncContextManager[None]:
        return nullcontext()


class _IdleGateway(Gateway):
    async def bind(self, role: str, dearest: bool = False) -> ModelBinding:
        """Of a model, only its window shapes a prompt."""
        with suppress(UsageError):
            return replace(self.configured(role), price=_FREE)
        return ModelBinding("", role, price=_FREE)


class _UnchangedMemos(Memos):
    def __init__(self, stored: Memos) -> None:
        super().__init__(stored._database)

    async def put(self, workspace_id: str, memos: Sequence[Memo]) -> bool:
        return True


class _UnchangedChat:
    """One chat, whose new messages stay in memory."""

    def __init__(self, stored: Chats) -> None:
        self._stored = stored
        self._info: ChatInfo | None = None
        self._added: list[ChatMessage] = []

    async def open(self, name: str) -> ChatInfo:
        if self._info is None:
            self._info = ChatInfo(name, "", 0, 0)
            with suppress(UsageError):
                self._info = await self._stored.find(name)
        turns = self._info.turns + sum(message.role == "user" for message in self._added)
        return replace(self._info, length=self._info.length + len(self._added), turns=turns)

    async def read(self, stable_id: str, start: int, stop: int) -> Sequence[ChatMessage]:
        assert self._info
        length = self._info.length
        stored = await self._stored.read(stable_id, start, min(stop, length))
        return [*stored, *self._added[max(start - length, 0) : max(stop - length, 0)]]

    async def add(self, stable_id: str, role: Speaker, name: str, text: str) -> None:
        self._added.append(ChatMessage(f"unsaved_{len(self._added)}", role, text, name))

    async def save_reply(self, stable_id: str, reply: Reply) -> SavedReply | None:
        return SavedReply(reply.commit_id, reply.cursor)
