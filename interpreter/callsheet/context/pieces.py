"""The stuff of a prompt, and what it is made from."""

from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import force_setattr

from callsheet.compiler.graph import Fetched, Profile
from callsheet.context.macros import Macros
from callsheet.core.chat import Speaker
from callsheet.core.errors import CallsheetError
from callsheet.core.inputs import Scene
from callsheet.core.records import Json
from callsheet.core.tokens import MESSAGE_OVERHEAD, text_tokens
from callsheet.core.tools import ToolSpec
from callsheet.expressions import Scope
from callsheet.spec.settings import Frame
from callsheet.workspace.view import View


class Piece(Struct, frozen=True):
    role: Speaker
    text: str
    depth: int | None = None
    """If set, it goes into the history, this many messages from the end."""
    label: str = ""
    """What the journal calls it."""
    path: str | None = None
    """The file that it shows whole."""
    index: int | None = None
    """Its position in the chat, if it is a message that may be trimmed away."""
    tokens: int = 0
    """Counted once, as it is made: fitting a frame asks again and again."""

    def __post_init__(self) -> None:
        force_setattr(self, "tokens", text_tokens(self.text) + MESSAGE_OVERHEAD)


class PastCall(Struct, frozen=True):
    node_id: str
    tool: str
    args: Json
    result: Json


class Sources(Struct, frozen=True):
    scene: Scene
    profile: Profile
    frame: Frame
    view: View
    scope: Scope
    macros: Macros
    tools: Sequence[ToolSpec]
    past_calls: Sequence[PastCall]
    first_files: Mapping[str, str]
    """The workspace as the run found it."""
    fetched: Mapping[str, Fetched]
    outline: Callable[[], str]
    """The plan, and how far it has got."""
    earlier_profiles: Sequence[Profile] = ()
    """Those that switched or delegated to this one. What they hide stays hidden."""


def said(role: Speaker, text: str, depth: int | None = None, label: str = "") -> list[Piece]:
    return [Piece(role, text.strip(), depth, label)] if text.strip() else []


def hidden_resource(name: str, why: str) -> CallsheetError:
    message = f"{name} was asked into the prompt. {why}"
    return CallsheetError("context.hidden_resource", message, details={"resource": name})
