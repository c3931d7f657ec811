"""Facts about tool calls, the workspace and commits."""

from typing import Literal, TypeAlias

from callsheet.core.errors import Failure
from callsheet.core.facts.nodes import Intent, NodeFact
from callsheet.core.records import Json, Record

# Tools


class Span(Record, frozen=True):
    path: str
    start: int
    end: int


class ToolCallRequested(NodeFact, frozen=True):
    tool: str
    call_id: str | None
    args: Json
    """A model's long strings are shortened here: `model_completed` holds them whole."""


class ToolCallStarted(Intent, frozen=True):
    """Only for tools that reach outside the run."""

    level = "debug"
    tool: str


class ToolCallCompleted(NodeFact, frozen=True):
    tool: str
    call_id: str | None
    text: str
    value: Json = None
    shown: Span | None = None
    """The part of a file that the text shows."""
    skill_chars: int = 0
    """What it took from the budget for reading skills."""
    files: dict[str, str] = {}
    """Read-only files that hold what was too large for the result."""


class ToolCallFailed(NodeFact, frozen=True):
    level = "warn"
    tool: str
    call_id: str | None
    error: Failure


# The workspace


class WorkspaceFileWritten(NodeFact, frozen=True):
    path: str
    mode: Literal["replace", "append"]
    content: str


class WorkspacePatchApplied(NodeFact, frozen=True):
    """Replaces every occurrence. The tool has checked how many there are."""

    path: str
    old_string: str
    new_string: str


FileChange: TypeAlias = WorkspaceFileWritten | WorkspacePatchApplied


class CheckpointCreated(NodeFact, frozen=True):
    level = "debug"
    checkpoint_id: str


class AssembledArtifact(Record, frozen=True):
    id: str
    path: str
    target: str
    sha256: str


class ArtifactAssembled(NodeFact, frozen=True):
    artifact_set_id: str
    artifacts: tuple[AssembledArtifact, ...]


class CommitRequested(Intent, frozen=True):
    commit_id: str


class RunCommitted(NodeFact, frozen=True):
    commit_id: str
    message_id: str | None = None
    """None for a run with no chat."""
    cursor: str | None = None
