"""What checking an expression or a template finds. Spans are character offsets in its source."""

from collections.abc import Sequence

from callsheet.core.records import Record
from callsheet.expressions.types import Type


class Problem(Record, frozen=True):
    code: str
    message: str
    start: int
    end: int
    help: str = ""
    origin: tuple[str | int, ...] = ()
    """That of the `Maybe` which was not guarded."""


class FileUse(Record, frozen=True):
    """A literal path given to `text`, `json` or `exists`."""

    path: str
    function: str
    start: int
    end: int
    is_guarded: bool = False
    """By `default` or `is defined`."""


class Checked(Record, frozen=True):
    type: Type
    problems: Sequence[Problem] = ()
    reads: Sequence[tuple[str, ...]] = ()
    """The dotted names used, each as far as it is spelt out: `("nodes", "review", "score")`."""
    files: Sequence[FileUse] = ()
    reads_files: bool = False
    """Whether it reads any file, even one whose path is not literal."""


class SourceError(Exception):
    """Text that cannot be parsed. It becomes a finding or a `CallsheetError`."""

    def __init__(self, code: str, message: str, start: int, end: int, help: str = "") -> None:
        super().__init__(message)
        self.problem = Problem(code, message, start, end, help)
