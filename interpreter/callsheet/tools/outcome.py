"""What a tool that succeeds returns. One that the caller can put right raises `ToolError`."""

from msgspec import Struct

from callsheet.core.chat import ChatInfo
from callsheet.core.facts import FileChange, Span
from callsheet.core.inputs import Scene
from callsheet.core.ports import ChatStore
from callsheet.core.records import Json
from callsheet.core.skills import Skill, SkillFiles


class Outcome(Struct, frozen=True):
    text: str
    """For a model."""
    value: Json = None
    """For a tool node: `nodes.ID`."""
    change: FileChange | None = None
    shown: Span | None = None
    skill_chars: int = 0
    files: dict[str, str] = {}
    """Read-only files, by path, that hold what was too large for the text."""


class Shelf(Struct, frozen=True):
    """The skills that a node may see."""

    skills: list[Skill]
    files: SkillFiles
    room: int
    """How many of their characters this call may return."""


class Surroundings(Struct, frozen=True):
    """What a tool that reaches outside the run is given."""

    scene: Scene
    chat: ChatInfo | None
    chats: ChatStore
    shelf: Shelf
