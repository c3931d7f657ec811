"""What a tool that succeeds returns. One that the caller can put right raises `ToolError`."""

from collections.abc import Awaitable, Callable
from typing import TypeAlias

from msgspec import Struct

from callsheet.core.chat import ChatInfo
from callsheet.core.errors import ToolError
from callsheet.core.facts import FileChange, Span
from callsheet.core.inputs import Scene
from callsheet.core.ports import ChatStore
from callsheet.core.records import Json, JsonObject
from callsheet.core.skills import Skill, SkillFiles
from callsheet.core.tools import ToolSpec

OUTCOME_UNKNOWN = "tool.outcome_unknown"
"""The code of a failed call that may have had its effect. A retry asks before it repeats one."""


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
    run_id: str = ""
    call_id: str = ""
    """The same each time that this one call is made: after a crash, or in a retry."""


Caller: TypeAlias = Callable[[ToolSpec, JsonObject, Surroundings], Awaitable[Outcome]]
"""Calls the tools of one `ToolSpec.source`, and is cancelled by cancelling its task.

It raises `ToolError` for what a model can put right, and `CallsheetError` for what ends the node.
"""


def timed_out(spec: ToolSpec, seconds: float) -> ToolError:
    late = f"{spec.name} gave no answer within {seconds:g} s"
    if spec.is_repeatable:
        return ToolError("tool.timeout", f"{late}.", "Try again, or go on without it.")
    return outcome_unknown(late)


def outcome_unknown(cause: str, remark: str = "") -> ToolError:
    message = f"{cause}, so the outcome is unknown: it may have taken effect. {remark}".strip()
    return ToolError(OUTCOME_UNKNOWN, message, "Do not repeat it before you have checked.")
