"""A scratch chat in the store under test, and the calls that the rules make on it."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from reprlib import Repr
from typing import Any, Self, TypeVar
from uuid import uuid4

import msgspec

from callsheet.core.chat import ChatInfo, ChatMessage, Placement, Reply, SavedReply, Speaker
from callsheet.core.records import JsonObject

_T = TypeVar("_T")
_SHORT = Repr()
_SHORT.maxstring = _SHORT.maxother = 160
_SHORT.maxlist = 12


class Breach(Exception):
    """What was seen, in a sentence."""


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise Breach(otherwise)


def expect(what: str, seen: object, due: object) -> None:
    if seen != due:
        raise Breach(f"{what}: expected {_SHORT.repr(due)}, but got {_SHORT.repr(seen)}.")


async def together(*calls: Awaitable[_T]) -> list[_T]:
    """Even if one fails, none is left running in the host's store."""
    tasks = [asyncio.ensure_future(call) for call in calls]
    await asyncio.gather(*tasks, return_exceptions=True)
    return [task.result() for task in tasks]


class Watched:
    """The store, with each error, hang and answer of the wrong type turned into a `Breach`."""

    def __init__(self, store: object, patience: float) -> None:
        self._store, self._patience = store, patience
        self.breach: Breach | None = None
        """The first. A run does not quote a store's errors, so its rules look here."""
        self.open = self._watch("open", ChatInfo)
        self.read = self._watch("read", list[ChatMessage])
        self.add = self._watch("add", Any)
        self.save_reply = self._watch("save_reply", SavedReply | None)
        if getattr(store, "search", None):
            self.search = self._watch("search", list[int])
        if getattr(store, "take_back", None):
            self.take_back = self._watch("take_back", bool)

    def _watch(self, method: str, answer_type: Any) -> Callable[..., Any]:
        return partial(self._call, method, answer_type)

    async def _call(self, method: str, answer_type: Any, *arguments: object) -> Any:
        deadline = asyncio.timeout(self._patience)
        try:
            async with deadline:
                answer = await getattr(self._store, method)(*arguments)
            return answer if answer_type is Any else _as_type(answer, answer_type)
        except Exception as error:
            call = f"{method}({', '.join(map(_SHORT.repr, arguments))})"
            if deadline.expired():
                breach = Breach(f"{call} did not answer in {self._patience:g} seconds.")
            else:
                breach = Breach(f"{call} failed with {type(error).__name__}: {error}")
            self.breach = self.breach or breach
            raise breach from error


def _as_type(answer: object, answer_type: Any) -> Any:
    """Records do not check their fields when made, but a journal does when it is read back."""
    if isinstance(answer, Sequence) and not isinstance(answer, str):
        answer = list(answer)
    checked = msgspec.convert(msgspec.to_builtins(answer), answer_type)
    if checked != answer:
        raise TypeError(f"it returned {_SHORT.repr(answer)}, not {_SHORT.repr(checked)}")
    return checked


class Probe:
    def __init__(self, store: Watched, name: str, stable_id: str) -> None:
        self.store, self.name, self.stable_id = store, name, stable_id

    @classmethod
    async def of_new_chat(cls, store: Watched, name: str | None = None) -> Self:
        name = name or f"callsheet-check-{uuid4().hex[:12]}"
        return cls(store, name, (await store.open(name)).stable_id)

    async def neighbour(self, suffix: str) -> Self:
        return await self.of_new_chat(self.store, f"{self.name}-{suffix}")

    async def info(self) -> ChatInfo:
        info: ChatInfo = await self.store.open(self.name)
        return info

    async def read(self, start: int, stop: int) -> list[ChatMessage]:
        messages: list[ChatMessage] = await self.store.read(self.stable_id, start, stop)
        return messages

    async def messages(self) -> list[ChatMessage]:
        return await self.read(0, (await self.info()).length)

    async def last(self) -> ChatMessage:
        require(messages := await self.messages(), "The chat is empty after a message was saved.")
        return messages[-1]

    async def standing(self) -> tuple[list[ChatMessage], ChatInfo]:
        return await self.messages(), await self.info()

    async def expect_texts(self, when: str, *texts: str) -> None:
        expect(f"The texts {when}", [each.text for each in await self.messages()], list(texts))

    async def expect_unchanged(self, by: str, before: tuple[list[ChatMessage], ChatInfo]) -> None:
        await self.expect_texts(f"after {by}", *(each.text for each in before[0]))
        expect(f"The messages after {by}", await self.messages(), before[0])
        expect(f"What `open` says after {by}", await self.info(), before[1])

    async def add(self, text: str, role: Speaker = "user", name: str = "Bo") -> None:
        await self.store.add(self.stable_id, role, name, text)

    async def draft(
        self, placement: Placement, text: str, extra: JsonObject | None = None, name: str = "Ines"
    ) -> Reply:
        """A reply to the chat as it stands now."""
        cursor = (await self.info()).cursor
        return Reply(f"commit_{uuid4().hex}_1", cursor, placement, name, text, extra or {})

    async def send(self, reply: Reply) -> SavedReply | None:
        saved: SavedReply | None = await self.store.save_reply(self.stable_id, reply)
        return saved

    async def save(self, reply: Reply) -> SavedReply:
        if (saved := await self.send(reply)) is None:
            raise Breach(f"A reply ({reply.placement}) was refused, though its cursor was current.")
        return saved

    async def reply(self, placement: Placement, text: str) -> SavedReply:
        return await self.save(await self.draft(placement, text))

    async def exchange(self) -> SavedReply:
        await self.add("Hi.")
        return await self.reply("append", "First.")
