"""Everything outside a run, as the run reaches it."""

from collections.abc import Callable, Sequence
from typing import Literal, Protocol, runtime_checkable

from callsheet.core.chat import ChatInfo, ChatMessage, Reply, SavedReply, Speaker
from callsheet.core.events import Event
from callsheet.core.model import Delta, ModelBinding, ModelRequest, ModelResponse
from callsheet.core.records import Json, Record


class ModelChannel(Protocol):
    """One conversation with one model.

    Each request's messages begin with those of the request before, and its tools are the same,
    so a channel encodes each only once.
    """

    async def ask(self, request: ModelRequest, on_delta: Callable[[Delta], None]) -> ModelResponse:
        """Make one attempt, or raise `ModelError`. Cancelling the task drops the request."""

    async def aclose(self) -> None:
        """End the conversation, and close what was open for it alone."""


class ModelGateway(Protocol):
    def open_channel(self, model: ModelBinding, node_id: str = "") -> ModelChannel:
        """`node_id` is the key of the node that will speak on it."""


class ChatStore(Protocol):
    """Where chats live. Callsheet has one; a host may bring its own.

    `callsheet.check_chat_store` tries a store against all that is asked of it.
    """

    async def open(self, name: str) -> ChatInfo:
        """The chat as it stands now, made first if it is new."""

    async def read(self, stable_id: str, start: int, stop: int) -> Sequence[ChatMessage]:
        """The messages at positions `start` to `stop - 1`, or as many of them as there are."""

    async def add(self, stable_id: str, role: Speaker, name: str, text: str) -> None:
        """Append a message that no run wrote: the user's, or a card's greeting."""

    async def save_reply(self, stable_id: str, reply: Reply) -> SavedReply | None:
        """Save the reply, or return None if the chat has changed since `reply.cursor`.

        A `commit_id` that was saved before gets its first answer, whatever the cursor is now.
        Those two checks and the write are one atomic step.
        """


@runtime_checkable
class SearchableChats(Protocol):
    """What a `ChatStore` may offer too. Without it, `chat.search` reads the chat through."""

    async def search(
        self, stable_id: str, query: str, stop: int, role: Speaker | None, limit: int
    ) -> Sequence[int]:
        """The positions below `stop` of visible messages that match the query, newest first.

        Positions that do not match are dropped, and an answer of `limit` is followed by a call
        for older ones. So an index may be loose, but must miss nothing.
        """


@runtime_checkable
class RetractableChats(Protocol):
    """What a `ChatStore` may offer too. Without it, no reply can be taken back."""

    async def take_back(self, stable_id: str, message_id: str, cursor: str) -> bool:
        """Remove the swipe that `save_reply` gave this id and cursor, or a lone one's message.

        Return False, and change nothing, if the chat has changed since.
        """


class Memo(Record, frozen=True):
    """A value that outlives its run, kept under a key in the chat's workspace."""

    key: str
    value: Json
    version: int | None = None
    """When writing: the version that must still be stored (0 for none), or None for any."""


class MemoReader(Protocol):
    async def first(self, workspace_id: str, keys: Sequence[str]) -> Memo | None:
        """The memo of the earliest of these keys that has one."""


class Command(Record, frozen=True):
    """What another process asks of a run, through its inbox."""

    action: Literal["cancel", "approve", "reject"]
    seq: int = 0
    """The request that a decision answers, so that deciding twice never answers the next one."""
    reason: str = ""
    edits: dict[str, str] = {}


class RunLog(Protocol):
    """The stored journal of one run, held under a lease."""

    is_at_rest: bool
    """Whether its driver has left it with nothing more to do."""

    async def append(self, events: Sequence[Event], memos: Sequence[Memo] = ()) -> bool:
        """Make all of it durable, or return False and store none of it.

        That is when a memo's version is not the stored one, or the run would start to wait with
        a command unread. Raises `StoreError`.
        """

    async def inbox(self) -> Sequence[Command]:
        """The commands sent since the last call. The next append removes them for good."""

    def on_command(self, wake: Callable[[], None]) -> None:
        """Have `wake` called when the inbox is worth reading."""
