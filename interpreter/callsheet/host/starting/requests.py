"""What a caller asks of a run, and the checks that come before anything is stored or spent."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, TypedDict, get_args

import msgspec

from callsheet.compiler.graph import CompiledPlan
from callsheet.core import limits
from callsheet.core.chat import REWRITING, ChatMessage, GenerationType
from callsheet.core.errors import UsageError
from callsheet.core.records import JsonObject
from callsheet.core.spelling import suggest
from callsheet.engine.fields import complete_inputs


class RunOptions(TypedDict, total=False):
    chat: str | None
    """The chat to answer, made if it is new. With none, nothing is saved to any chat."""
    message: str | None
    """The user's message. It is saved when the run starts, so a failed run does not lose it."""
    messages: Sequence[Mapping[str, Any]] | None
    """A finished prompt of `{role, content}` items, in place of a chat."""
    recognise: bool
    """Find earlier runs' replies in `messages`, and go on from the latest one's state."""
    chat_id: str | None
    """The client's own name for that chat. Only replies given under it are recognised."""
    swipe: bool
    """Write another version of the chat's last reply: short for `generation="swipe"`."""
    generation: GenerationType | None
    """What the run does to its chat. It is `normal`, a new reply, by default."""
    inputs: Mapping[str, Any] | None
    card: str | PathLike[str] | None
    """A character card, in place of the pack's."""
    preset: str | PathLike[str] | None
    """A SillyTavern preset, or its YAML, for the profiles that name no preset of their own."""
    user: str | None
    """The user's name."""
    persona: str | None
    """The user's description."""
    lorebooks: Sequence[str | PathLike[str]] | None
    """Besides the card's and the pack's. A chat remembers these, its card, user and persona."""
    context: object
    """For the host's own tools, as `ToolContext.value`. It is never stored."""


def check_options(options: RunOptions) -> None:
    for name in options.keys() - RunOptions.__optional_keys__:
        raise _wrong(f"A run has no option `{name}`.{_hint(name, RunOptions.__optional_keys__)}")
    chat, message = options.get("chat"), options.get("message")
    for name in ("chat", "message", "user", "chat_id"):
        if (text := options.get(name)) is not None:
            check_text(name, text)
    if (persona := options.get("persona")) is not None:
        check_text("persona", persona, may_be_empty=True)
    if options.get("messages") is not None and (chat is not None or message is not None):
        raise _wrong("`messages` is a whole prompt, so it cannot go with a chat or a message.")
    if options.get("recognise") and options.get("messages") is None:
        raise _wrong("`recognise` looks for replies in `messages`, and there are none.")
    if options.get("chat_id") is not None and not options.get("recognise"):
        raise _wrong("`chat_id` goes with `messages` and `recognise`. A stored chat is `chat`.")
    if (kind := generation_of(options)) not in (kinds := get_args(GenerationType)):
        raise _wrong(f"`generation` must be one of {', '.join(kinds)}.{_hint(str(kind), kinds)}")
    if options.get("swipe") and kind != "swipe":
        raise _wrong(f"A run cannot be both a swipe and `{kind}`.")
    has_history = chat is not None or options.get("messages") is not None
    if kind in REWRITING and (not has_history or message is not None):
        raise _wrong(f"A {kind} rewrites a chat's last reply: name the chat, and give no message.")


def generation_of(options: RunOptions) -> GenerationType:
    return options.get("generation") or ("swipe" if options.get("swipe") else "normal")


def inputs_for(plan: CompiledPlan, given: Mapping[str, Any]) -> JsonObject:
    try:
        if len(encoded := msgspec.json.encode(dict(given))) > limits.INPUTS_BYTES:
            message = f"The inputs are larger than {limits.INPUTS_BYTES:,} bytes of JSON."
            raise UsageError("input.invalid", message)
        values: JsonObject = msgspec.json.decode(encoded)
    except (TypeError, ValueError, RecursionError) as error:
        raise UsageError("input.invalid", f"The inputs are not JSON values: {error}.") from None
    return complete_inputs(plan.plan.inputs, values)


def snapshot_of(messages: Sequence[Mapping[str, Any]]) -> tuple[ChatMessage, ...]:
    if isinstance(messages, str) or not isinstance(messages, Sequence):
        raise _wrong("`messages` must be a list of items, each with a `role` and a `content`.")
    if len(messages) > limits.PROMPT_MESSAGES:
        raise _wrong(f"`messages` has more than {limits.PROMPT_MESSAGES:,} items.")
    snapshot, chars = [], 0
    for index, item in enumerate(messages):
        role = item.get("role") if isinstance(item, Mapping) else None
        if role not in ("system", "user", "assistant") or item.get("tool_calls"):
            raise _wrong(
                f"messages[{index}] must have the role system, user or assistant, and no tool call."
            )
        content = item.get("content")
        check_text(f"messages[{index}].content", content, may_be_empty=True)
        if (chars := chars + len(str(content))) > limits.PROMPT_CHARS:
            raise _wrong(f"`messages` has more than {limits.PROMPT_CHARS:,} characters in all.")
        snapshot.append(ChatMessage(str(index), role, str(content)))
    return tuple(snapshot)


def check_text(name: str, text: object, may_be_empty: bool = False) -> None:
    if not isinstance(text, str):
        raise _wrong(f"`{name}` must be text.")
    if not (may_be_empty or text.strip()):
        raise _wrong(f"`{name}` is empty.")
    if len(text) > limits.MESSAGE_CHARS:
        raise _wrong(f"`{name}` is longer than {limits.MESSAGE_CHARS:,} characters.")
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise _wrong(f"`{name}` is not valid Unicode at character {error.start + 1}.") from None


def _hint(word: str, known: Any) -> str:
    return f" Did you mean `{near}`?" if (near := suggest(word, known)) else ""


def _wrong(message: str) -> UsageError:
    return UsageError("run.invalid_request", message)
