"""What a host writes its own tools with."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from inspect import iscoroutinefunction
from typing import Any, Generic, Literal, TypeAlias, TypeVar, cast, overload

from callsheet.core import errors

ToolFunction: TypeAlias = Callable[..., Any]
_Function = TypeVar("_Function", bound=ToolFunction)
_Value = TypeVar("_Value", covariant=True)

_ATTRIBUTE = "__callsheet_tool__"
_USUAL_SECONDS = 60.0


class ToolError(errors.ToolError):
    """Raise it from a tool. The model is told the message and goes on; a tool node fails."""

    def __init__(self, message: str, *, hint: str = "", code: str = "tool.failed") -> None:
        super().__init__(code, message, hint)


@dataclass(frozen=True)
class ToolContext(Generic[_Value]):
    """A parameter of this type is filled in by the host, and no model sees it."""

    run_id: str
    chat: str | None
    """The name of the run's chat."""
    call_id: str
    """The same when this one call is made again, after a crash or in a retry."""
    value: _Value
    """What the run was given as `context`."""


@dataclass(frozen=True)
class Mark:
    name: str | None = None
    description: str | None = None
    permission: Literal["read", "write"] = "write"
    timeout: float = _USUAL_SECONDS
    idempotent: bool | None = None
    approval: bool = False
    budget: int | None = None


@overload
def tool(function: _Function, /) -> _Function: ...
@overload
def tool(
    *,
    name: str | None = None,
    description: str | None = None,
    permission: Literal["read", "write"] = "write",
    timeout: float = _USUAL_SECONDS,
    idempotent: bool | None = None,
    approval: bool = False,
    budget: int | None = None,
) -> Callable[[_Function], _Function]: ...
def tool(function: ToolFunction | None = None, /, **settings: Any) -> Any:
    """Say more of a tool than its signature and docstring do. It can still be called as before.

    `timeout` is in seconds. An `idempotent` tool is called again after a crash with no question
    asked; by default only a `read` tool is. With `approval`, each call waits for a person.
    `budget` is its calls in a run, where a profile's `maxCallsPerTool` does not say.
    """
    if function is not None and not callable(function):
        raise TypeError(f"`tool` takes its settings by keyword, as in `tool(name={function!r})`.")
    mark = Mark(**settings)

    # A wrapper bears the mark: a bound method cannot, and one function may serve as two tools.
    def marked(inner: _Function) -> _Function:
        def call(*args: Any, **keywords: Any) -> Any:
            return inner(*args, **keywords)

        async def call_async(*args: Any, **keywords: Any) -> Any:
            return await inner(*args, **keywords)

        wrapper = wraps(inner)(call_async if iscoroutinefunction(inner) else call)
        setattr(wrapper, _ATTRIBUTE, mark)
        return cast(_Function, wrapper)

    return marked if function is None else marked(function)


def mark_of(function: object) -> Mark | None:
    mark = getattr(function, _ATTRIBUTE, None)
    return mark if isinstance(mark, Mark) else None
