"""Errors, each with a stable code and the party who can fix it.

CallsheetError
├── SpecError     the documents do not compile (defined beside the diagnostics)
├── UsageError    the call is wrong, and no run was started
├── ToolError     the model can fix it: it goes back as a tool result
├── ModelError    a model call failed
└── StoreError    the store could not be read or written
"""

from typing import Literal, TypeAlias

from callsheet.core.model import Usage
from callsheet.core.records import JsonObject, Record

Fixer: TypeAlias = Literal["author", "user", "model", "host"]


class Failure(Record, frozen=True, omit_defaults=False):
    """An error as data, in the shape that journals and results carry."""

    code: str
    message: str
    run_id: str | None = None
    event_seq: int | None = None
    retryable: bool = False
    details: JsonObject = {}


class CallsheetError(Exception):
    fixer: Fixer = "author"

    def __init__(
        self,
        code: str,
        message: str,
        *,
        fixer: Fixer | None = None,
        retryable: bool = False,
        details: JsonObject | None = None,
    ) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.fixer = fixer or self.fixer
        self.retryable = retryable
        self.details = details or {}

    @property
    def failure(self) -> Failure:
        details = {"fixBy": self.fixer, **self.details}
        return Failure(self.code, self.message, retryable=self.retryable, details=details)


class UsageError(CallsheetError):
    fixer: Fixer = "user"


class ToolError(CallsheetError):
    fixer: Fixer = "model"

    def __init__(self, code: str, message: str, hint: str = "") -> None:
        super().__init__(code, message, details={"hint": hint} if hint else None)


class ModelError(CallsheetError):
    fixer: Fixer = "host"

    retry_after: float | None = None
    """Seconds that the provider asked us to wait."""

    usage: Usage | None = None
    """What the provider billed: empty if it turned the request away, None if we cannot know."""


class StoreError(CallsheetError):
    fixer: Fixer = "host"


def missing_extra(code: str, extra: str) -> UsageError:
    remedy = f'In the folder of Callsheet, run: pip install ".[{extra}]"'
    return UsageError(code, f"The `{extra}` extra is missing. {remedy}", fixer="host")


def unwritable(code: str, path: object, cause: OSError) -> UsageError:
    return UsageError(code, f"{path} cannot be written: {cause.strerror}.")
