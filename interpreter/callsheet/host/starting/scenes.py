"""Freeze what a run needs of its chat. A long chat is read only as far back as a frame can use."""

from collections.abc import AsyncIterator, Sequence

import msgspec
from msgspec.structs import replace

from callsheet.compiler.graph import CompiledPlan
from callsheet.core import limits
from callsheet.core.chat import REWRITING, UNSAVED, ChatInfo, ChatMessage, GenerationType, Speaker
from callsheet.core.errors import UsageError
from callsheet.core.inputs import ChatBinding, Memory, Scene, memory_key
from callsheet.core.ports import ChatStore
from callsheet.core.tokens import text_tokens
from callsheet.core.tools import DELEGATE, HANDOFF, SWITCH, UPDATE_PLAN
from callsheet.host.starting.macros import greeting_in
from callsheet.host.starting.requests import RunOptions, generation_of, snapshot_of
from callsheet.spec.settings import ChatHistory, Frame
from callsheet.store.chats import Chats
from callsheet.store.memos import Memos

_PAGE = 50
_LATEST = 2
"""Messages that macros and expressions can name, whatever the frames read."""


def scene_without_chat(cast: Scene, options: RunOptions) -> Scene:
    if (messages := options.get("messages")) is not None:
        history = snapshot_of(messages)
    else:
        history = _unsaved(cast, options, is_new=True)
    turn = sum(message.role == "user" for message in history)
    scene = replace(cast, history=history, turn=turn, is_snapshot=messages is not None)
    return replace(scene, generation_type=generation_of(options))


async def scene_in_chat(
    chats: ChatStore,
    memos: Memos,
    name: str,
    plan: CompiledPlan,
    cast: Scene,
    options: RunOptions,
    scan_depth: int,
) -> tuple[Scene, ChatBinding, Memory]:
    info, generation = await chats.open(name), generation_of(options)
    unsaved: tuple[ChatMessage, ...] = ()
    if generation in REWRITING:
        last = await _last_reply(chats, name, info, generation)
        generation = generation if last else "normal"
    elif generation in UNSAVED:
        unsaved = _unsaved(cast, options, is_new=info.length == 0)
    else:
        info = await add_first_words(chats, name, info, cast, options.get("message"))
    earlier = info.length - (generation in REWRITING)
    end = info.length if generation == "continue" else earlier
    history = await _window(chats, info, end, _reach_of(plan), max(scan_depth, _LATEST))
    scene = replace(
        cast,
        history=history + unsaved,
        history_start=end - len(history),
        turn=info.turns + sum(message.role == "user" for message in unsaved),
        generation_type=generation,
    )
    binding, memory = await memory_before(chats, memos, name, info, earlier)
    return scene, replace(binding, continued=last) if generation == "continue" else binding, memory


async def add_first_words(
    chats: ChatStore, name: str, info: ChatInfo, cast: Scene, message: str | None
) -> ChatInfo:
    """The card's greeting, if the chat is empty, and the user's message."""
    said = _first_words(cast, message, is_new=info.length == 0)
    for role, speaker, text in said:
        if role == "assistant" and cast.card and isinstance(chats, Chats):
            others = [greeting_in(cast, each)[0] for each in cast.card.alternate_greetings]
            await chats.add(info.stable_id, role, speaker, text, others)
        else:
            await chats.add(info.stable_id, role, speaker, text)
    return await chats.open(name) if said else info


async def memory_before(
    chats: ChatStore, memos: Memos, name: str, info: ChatInfo, end: int
) -> tuple[ChatBinding, Memory]:
    """That of the nearest reply before the position that has one, or else the chat's first."""
    start_key, memo = memory_key(""), None
    if await memos.any_after(info.workspace_id, start_key):
        async for page in (
            chats.written_by_runs(info.stable_id, end)
            if isinstance(chats, Chats)
            else _pages_back(chats, info, end)
        ):
            keys = [memory_key(m.id) for m in reversed(page) if m.role == "assistant"]
            if memo := await memos.first(info.workspace_id, keys):
                break
    if memo := memo or await memos.first(info.workspace_id, [start_key]):
        binding = ChatBinding(name, info, memo.key, memo.version or 0)
        return binding, msgspec.convert(memo.value, Memory)
    return ChatBinding(name, info, start_key, 0), Memory()


def _unsaved(cast: Scene, options: RunOptions, is_new: bool) -> tuple[ChatMessage, ...]:
    said = _first_words(cast, options.get("message"), is_new)
    return tuple(ChatMessage("", role, text, name) for role, name, text in said)


def _first_words(cast: Scene, message: str | None, is_new: bool) -> list[tuple[Speaker, str, str]]:
    said: list[tuple[Speaker, str, str]] = []
    if is_new and cast.card and cast.card.greeting.strip():
        said.append(("assistant", cast.char, greeting_in(cast)[0]))
    return said if message is None else [*said, ("user", cast.user, message)]


async def _last_reply(
    chats: ChatStore, name: str, info: ChatInfo, generation: GenerationType
) -> ChatMessage | None:
    for last in await chats.read(info.stable_id, max(info.length - 1, 0), info.length):
        if last.role == "assistant" and not last.hidden:
            return last
    if generation == "regenerate":
        return None
    raise UsageError(
        f"chat.nothing_to_{generation}",
        f"The chat {name!r} does not end with a reply. "
        f"To have its last message answered, run again with no {generation} and no message.",
    )


def frames_of(plan: CompiledPlan) -> list[Frame]:
    """All that a run could come to fill."""
    frames = [node.frame or plan.profiles[node.profile_id].frame for node in plan.model_nodes]
    if plan.granted_tools & {UPDATE_PLAN, SWITCH, HANDOFF, DELEGATE}:
        frames += [profile.frame for profile in plan.profiles.values()]
    return frames


def _reach_of(plan: CompiledPlan) -> int:
    """The most tokens of history that any node could be given."""
    shares = (
        min(frame.budget, component.budget or frame.budget)
        # The messages that stay, those of each summary, and enough to see where the oldest begins.
        * (limits.SUMMARIES + 2 if component.overflow == "summarize" else 1)
        for frame in frames_of(plan)
        for component in frame.components
        if isinstance(component, ChatHistory)
    )
    return max(shares, default=0)


async def _window(
    chats: ChatStore, info: ChatInfo, end: int, tokens: int, least: int
) -> tuple[ChatMessage, ...]:
    """Up to the first message that cannot fit, so that a frame can tell that it overflows."""
    window = []
    async for page in _pages_back(chats, info, end):
        for message in reversed(page):
            window.append(replace(message, text="" if message.hidden else message.text, display=""))
            if not message.hidden:
                tokens, least = tokens - text_tokens(message.text), least - 1
            if tokens < 0 and least <= 0:
                return tuple(reversed(window))
    return tuple(reversed(window))


async def _pages_back(
    chats: ChatStore, info: ChatInfo, end: int
) -> AsyncIterator[Sequence[ChatMessage]]:
    for stop in range(end, 0, -_PAGE):
        yield await chats.read(info.stable_id, max(stop - _PAGE, 0), stop)
