"""Find our own earlier replies in a finished prompt, and the memory that the latest one left.

A reply counts as ours only with the turn before it, and only if nothing earlier in the prompt
speaks against that. Where two chats still cannot be told apart and their memories differ, neither
is used: a state that is missing can be announced, and one from another chat cannot.
"""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from hashlib import blake2b
from itertools import pairwise, takewhile
from zlib import crc32

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from callsheet.core.chat import ChatMessage
from callsheet.core.errors import UsageError
from callsheet.core.facts import ReplyPassedOver
from callsheet.core.inputs import Memory, Scene, memory_key
from callsheet.core.threads import Mark, Thread, mark_prefix, unspaced
from callsheet.store import Store

_HEARD_MESSAGES = 12
"""Enough to reach the user's turn past the prompts that presets put after the history."""
_NAME_CHARS = 64


class _Said(Struct):
    """A message of the user's or the assistant's, and the marks that it could be the reply of."""

    message: ChatMessage
    marks: list[Mark] = []
    is_known: bool = False
    """We wrote this text, in some chat."""
    name: str = ""
    """The `Name: ` that a client has put before it."""
    _lines: frozenset[int] | None = None

    @property
    def is_reply(self) -> bool:
        return self.message.role == "assistant"

    @property
    def lines(self) -> frozenset[int]:
        """Presets wrap and merge messages, which leaves their lines as they were."""
        if self._lines is None:
            lines = filter(None, map(unspaced, self.message.text.splitlines()))
            self._lines = frozenset(map(crc32, lines))
        return self._lines

    @property
    def prompted(self) -> ChatMessage:
        body = self.marks[0].body if self.marks else None
        return self.message if body is None else replace(self.message, text=self.name + body)


class Recognised(Struct, frozen=True):
    scene: Scene
    thread: Thread
    memory: Memory
    warnings: list[ReplyPassedOver]


class Recogniser:
    """`is_one_chat` says that the client named its chat, so every mark here is that chat's."""

    def __init__(self, store: Store, workspace_id: str, is_one_chat: bool) -> None:
        self._store = store
        self._workspace_id = workspace_id
        self._is_one_chat = is_one_chat

    async def recognise(self, scene: Scene, run_id: str) -> Recognised:
        said = [_Said(m) for m in scene.history if m.role != "system" and m.text.strip()]
        await self._identify(said)
        last = said[-1] if said and said[-1].is_reply else None
        # As in a stored chat, a continuation takes the place of its reply's turn.
        earlier = said[:-1] if last and scene.generation_type == "continue" else said
        found, parent, key, memory, warnings = -1, None, "", Memory(), []
        for index in reversed(range(len(earlier))):
            if earlier[index].marks and (settled := await self._settle(earlier[index].marks)):
                found, (parent, key, memory) = index, settled
                if key != memory_key(parent.reply_id):
                    warnings.append(ReplyPassedOver("unfinished", has_state=bool(key)))
                break
        warnings += _passed_over(earlier, found, parent)

        roles = [each.message.role for each in said[max(found, 0) :]]
        turns = sum(pair == ("assistant", "user") for pair in pairwise(roles))
        turn = parent.turn + turns if parent else scene.turn
        first, opening = (parent.first, parent.opening) if parent else (run_id, _digest(scene))
        heard = tuple(sorted(_lines(said[-_HEARD_MESSAGES:])))
        before = parent.reply_id if parent else ""
        mark = Mark(run_id, before, first, opening, turn, time.time(), heard, key)
        # Swipes of a first reply have only their prompt in common.
        scopes = ("",) if self._is_one_chat else (first, opening) if parent else (opening,)
        continued = (last.message.text, last.prompted.text) if last else None
        prompted = {each.message.id: each.prompted for each in said}
        history = tuple(prompted.get(message.id, message) for message in scene.history)
        scene = replace(scene, history=history, turn=turn)
        return Recognised(scene, Thread(mark, scopes, continued), memory, warnings)

    async def _identify(self, said: Sequence[_Said]) -> None:
        """Oldest first, since a reply's parent tells it from others with the same words."""
        marks_of = await self._marks_of({each.message.text for each in said if each.is_reply})
        unnamed = {_split_name(text)[1] for text, marks in marks_of.items() if not marks}
        marks_of |= await self._marks_of(unnamed - marks_of.keys())
        previous: list[Mark] = []
        for index, each in enumerate(said):
            if not each.is_reply:
                continue
            if not (by_parent := marks_of[each.message.text]):
                each.name, text = _split_name(each.message.text)
                by_parent = marks_of[text]
            each.is_known = bool(by_parent)
            before = said[max(index - _HEARD_MESSAGES, 0) : index]
            children = (mark for p in previous for mark in by_parent.get(p.reply_id, ()))
            threads = {mark.first for mark in previous}
            # Messages between the two may have been deleted, but the thread must be the same.
            others = (
                mark
                for marks in by_parent.values()
                for mark in marks
                if self._is_one_chat or not (threads and mark.parent) or mark.first in threads
            )
            each.marks = self._likeliest(children, before) or self._likeliest(others, before)
            previous = each.marks or previous

    def _likeliest(self, marks: Iterable[Mark], before: Sequence[_Said]) -> list[Mark]:
        fitting = [m for m in marks if self._is_one_chat or _follows(frozenset(m.heard), before)]
        if len(fitting) <= 1:
            return fitting
        lines, ranked = _lines(before), defaultdict[tuple[int, bool], list[Mark]](list)
        for mark in fitting:
            heard = frozenset(mark.heard)
            ranked[len(lines - heard), lines != heard].append(mark)
        return ranked[min(ranked)]

    async def _marks_of(self, texts: set[str]) -> dict[str, dict[str, list[Mark]]]:
        """By text, then by parent."""
        if not texts:
            return {}
        found = await self._store.memos.under(self._workspace_id, [*map(mark_prefix, texts)], Mark)
        by_text: dict[str, dict[str, list[Mark]]] = {text: {} for text in texts}
        for text, marks in zip(texts, found, strict=True):
            for mark in marks:
                by_text[text].setdefault(mark.parent, []).append(mark)
        return by_text

    async def _settle(self, marks: Sequence[Mark]) -> tuple[Mark, str, Memory] | None:
        """The reply that is meant, with its memory and that memory's key."""
        newest, *others = sorted(marks, key=lambda mark: mark.time, reverse=True)
        are_swipes = newest.parent and all(mark.parent == newest.parent for mark in others)
        key, memory = await self._memory_after(newest)
        for mark in () if self._is_one_chat or are_swipes else others:
            if (await self._memory_after(mark))[1] != memory:
                return None
        return newest, key, memory

    async def _memory_after(self, mark: Mark) -> tuple[str, Memory]:
        memos, own = self._store.memos, memory_key(mark.reply_id)
        if (memo := await memos.first(self._workspace_id, [own])) is None:
            await self._wait_for(mark.reply_id)
            memo = await memos.first(self._workspace_id, [own, mark.started_from])
        return (memo.key, msgspec.convert(memo.value, Memory)) if memo else ("", Memory())

    async def _wait_for(self, run_id: str) -> None:
        """A reply goes out before the nodes that follow its commit have run."""
        runs = self._store.runs
        try:
            run_id = await runs.latest_retry(run_id)
            await runs.wait_for(run_id)
            run = await runs.find(run_id)
        except UsageError:
            return  # It has been pruned.
        if run.status in ("waiting", "interrupted"):
            raise run.unsettled("The last reply")


def _split_name(text: str) -> tuple[str, str]:
    """The `Name: ` that it begins with, if any, and the rest."""
    name, colon, rest = text.partition(": ")
    return (name + colon, rest) if colon and len(name) <= _NAME_CHARS else ("", text)


def _follows(heard: frozenset[int], before: Sequence[_Said]) -> bool:
    """Whether a reply that came after those lines could be the one after these messages."""
    turn = list(takewhile(lambda each: each.message.role == "user", reversed(before)))
    turn = turn or list(before[-1:])
    earlier = before[: len(before) - len(turn)]
    return any(each.lines <= heard for each in turn) and (
        not earlier or any(each.lines <= heard for each in earlier)
    )


def _passed_over(said: Sequence[_Said], found: int, parent: Mark | None) -> list[ReplyPassedOver]:
    """About the replies after the one that was found. A greeting or a preset's prompt is none."""
    standing = frozenset(parent.heard if parent else ())
    for index in reversed(range(found + 1, len(said))):
        each = said[index]
        if each.marks:
            return [ReplyPassedOver("ambiguous", has_state=bool(parent))]
        is_between = 0 < index < len(said) - 1 and not each.lines <= standing
        if each.is_reply and (each.is_known or is_between):
            return [ReplyPassedOver("unrecognised", has_state=bool(parent))]
    return []


def _lines(said: Iterable[_Said]) -> frozenset[int]:
    return frozenset().union(*(each.lines for each in said))


def _digest(scene: Scene) -> str:
    return blake2b(msgspec.json.encode(scene.history), digest_size=16).hexdigest()
