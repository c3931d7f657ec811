"""Chats and characters, as a run sees them."""

from hashlib import sha256
from typing import Literal, TypeAlias

from callsheet.core.records import JsonObject, Record

Speaker: TypeAlias = Literal["system", "user", "assistant"]
GenerationType: TypeAlias = Literal[
    "normal", "swipe", "regenerate", "continue", "quiet", "impersonate"
]
UNSAVED: tuple[GenerationType, ...] = ("quiet", "impersonate")
"""These read a chat and leave it as it was."""
REWRITING: tuple[GenerationType, ...] = ("swipe", "regenerate", "continue")
"""These work on the last reply, and so start from the memory of the reply before it."""
Placement: TypeAlias = Literal["append", "swipe", "update", "replace"]
FileLine: TypeAlias = tuple[str, JsonObject]
"""A line of a chat file: as it is written, and parsed."""


class ChatInfo(Record, frozen=True):
    stable_id: str
    """Outlives a rename."""
    cursor: str
    """Opaque, and the same until the chat changes. A reply is saved only while it holds."""
    length: int
    turns: int
    """How many of the messages are the user's."""
    kind: str = "character"

    @property
    def workspace_id(self) -> str:
        return workspace_id(self.kind, self.stable_id)


def workspace_id(kind: str, stable_id: str) -> str:
    return "chat_" + sha256((kind + stable_id).encode()).hexdigest()


class ChatMessage(Record, frozen=True):
    id: str
    """Each swipe has its own, because each has its own state. Never empty, nor an earlier one."""
    role: Speaker
    text: str
    name: str = ""
    hidden: bool = False
    """Kept in the chat, but left out of prompts."""
    display: str = ""
    """What a reader sees in place of the text, if that differs. It never reaches a model."""


class ChatSummary(Record, frozen=True, omit_defaults=False):
    name: str
    stable_id: str
    messages: int
    turns: int


class Swipe(Record, frozen=True):
    number: int
    """Counted from 1."""
    count: int
    message: ChatMessage


class Reply(Record, frozen=True):
    commit_id: str
    """Saving the same id twice must save once, and answer the same both times."""
    cursor: str
    placement: Placement
    """A new last message; a new swipe of the last message; new text for its current swipe; or a
    new message in place of it and all its swipes. Only `update` keeps the id."""
    name: str
    text: str
    extra: JsonObject
    started: str = ""
    """When the run began, in ISO 8601."""
    run_id: str = ""


class SavedReply(Record, frozen=True):
    message_id: str
    """The id that `read` gives the reply."""
    cursor: str
    """The one that `open` gives just after the save."""


CARD_PROMPTS = ("main", "jailbreak")
"""The preset's prompts that a card can bring, whether or not the preset has them."""


class Card(Record, frozen=True):
    name: str
    description: str = ""
    personality: str = ""
    scenario: str = ""
    greeting: str = ""
    examples: str = ""
    system_prompt: str = ""
    """Replaces the preset's `main` prompt."""
    post_history: str = ""
    """Replaces the preset's `jailbreak` prompt."""
    note: str = ""
    """The character's note, which goes into the history."""
    note_depth: int = 4
    note_role: Speaker = "system"
    nickname: str = ""
    """What `{{char}}` stands for, in place of the name."""
    alternate_greetings: tuple[str, ...] = ()
