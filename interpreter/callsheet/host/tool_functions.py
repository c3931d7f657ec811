"""One of the host's functions as a tool: its schemas, and a call of it."""

import asyncio
import inspect
import logging
import math
from functools import partial
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import msgspec
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PydanticUndefinedAnnotation,
    PydanticUserError,
    TypeAdapter,
    ValidationError,
    create_model,
)
from pydantic.json_schema import GenerateJsonSchema

from callsheet.core import limits
from callsheet.core.errors import CallsheetError, ToolError, UsageError
from callsheet.core.records import Json, JsonObject
from callsheet.core.tools import HOST, ToolSpec
from callsheet.expressions import schema_problem, validator_for
from callsheet.host.tool_marks import Mark, ToolContext, ToolFunction, mark_of
from callsheet.tools.outcome import Outcome, outcome_unknown, timed_out

_UNSAID = inspect.Parameter.empty
_QUOTED_FAULTS = 5


class _Schemas(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def field_is_required(self, field: Any, total: bool) -> bool:
        # A field with a default is in every result, and lint should know that.
        is_filled = self.mode == "serialization" and field["type"] != "typed-dict-field"
        if is_filled and not field.get("serialization_exclude_if"):
            return True
        return super().field_is_required(field, total)


class FunctionTool:
    def __init__(self, function: ToolFunction) -> None:
        self._function = function
        self._mark = mark = mark_of(function) or Mark()
        name = mark.name or getattr(inspect.unwrap(function), "__name__", None)
        if not callable(function) or not isinstance(name, str):
            raise invalid(repr(function), "is not a function with a name")
        self._name = name if "." in name else f"{HOST}.{name}"
        self._check_mark()
        try:
            self._signature = inspect.signature(function, eval_str=True)
            self._contexts = {
                name: each.annotation
                for name, each in self._signature.parameters.items()
                if (get_origin(each.annotation) or each.annotation) is ToolContext
            }
            self._arguments = self._arguments_model()
            returns = self._signature.return_annotation
            self._result: TypeAdapter[Any] = TypeAdapter(Any if returns is _UNSAID else returns)
            takes = self._arguments.model_json_schema(schema_generator=_Schemas)
            gives = self._result.json_schema(mode="serialization", schema_generator=_Schemas)
        except (NameError, ValueError, PydanticUserError, PydanticUndefinedAnnotation) as error:
            reason = str(error).partition("\n")[0].partition(". ")[0].removesuffix(".")
            raise invalid(self._name, f"has types that make no JSON Schema: {reason}") from None
        del takes["title"]
        if problem := schema_problem(takes) or schema_problem(gives):
            raise invalid(self._name, f"cannot be used. {problem.removesuffix('.')}")
        self.spec = ToolSpec(
            self._name,
            self._name.rpartition(".")[2],
            mark.description or _docstring(function),
            takes,
            gives or None,
            permission=mark.permission,
            budget=mark.budget,
            source=HOST,
            needs_approval=mark.approval,
            is_repeatable=mark.permission == "read" if mark.idempotent is None else mark.idempotent,
        )

    @property
    def needs_context(self) -> bool:
        """Whether its annotation promises it a `value` other than None."""
        wanted = (value for each in self._contexts.values() for value in get_args(each))
        optional = {Any, object, type(None)}
        return any(value not in optional and not _is_optional(value) for value in wanted)

    async def call(self, args: JsonObject, context: ToolContext[Any]) -> Outcome:
        clock = asyncio.timeout(self._mark.timeout)
        try:
            async with clock:
                result = await self._run(self._converted(args, context))
        except ToolError as error:
            hint = error.details.get("hint", "")
            raise ToolError(error.code, _fit(error.message), _fit(hint)) from None
        except (Exception, SystemExit) as error:
            if clock.expired():
                raise timed_out(self.spec, self._mark.timeout) from None
            raise self._fault("tool.crashed", f"raised {type(error).__name__}", error) from None
        return self._outcome(result)

    def _check_mark(self) -> None:
        mark, inner = self._mark, inspect.unwrap(self._function)
        if inspect.isgeneratorfunction(inner) or inspect.isasyncgenfunction(inner):
            raise invalid(self._name, "is a generator. Return its whole result")
        if mark.permission not in ("read", "write"):
            raise invalid(self._name, "must have the `permission` read or write")
        if not isinstance(mark.timeout, int | float) or not 0 < mark.timeout < math.inf:
            raise invalid(self._name, "must have a `timeout` of more than 0 seconds")
        if mark.budget is not None and (type(mark.budget) is not int or mark.budget < 1):
            raise invalid(self._name, "must have a `budget` of 1 call or more, or none")

    def _arguments_model(self) -> type[BaseModel]:
        fields: dict[str, Any] = {}
        for name, each in self._signature.parameters.items():
            if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
                raise invalid(self._name, f"takes `{each}`. Name each parameter")
            if each.annotation is _UNSAID:
                raise invalid(self._name, f"has no type for its parameter `{name}`")
            if name not in self._contexts:
                # Under its own name, a parameter such as `json` would clash with the model's own.
                kind = Annotated[each.annotation, Field(alias=name)]  # type: ignore[name-defined]
                fields[f"for_{name}"] = (kind, ... if each.default is _UNSAID else each.default)
        return create_model("Arguments", __config__=ConfigDict(extra="forbid"), **fields)

    def _converted(self, args: JsonObject, context: ToolContext[Any]) -> ToolFunction:
        try:
            given = self._arguments.model_validate_json(msgspec.json.encode(args))
        except ValidationError as error:
            faults = [f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()]
            listed = "; ".join(faults[:_QUOTED_FAULTS])
            message = f"The arguments of {self.spec.alias} are not valid. {listed}"
            raise ToolError("tool.invalid_arguments", message) from None
        bound = self._signature.bind_partial()
        for name in self._signature.parameters:
            is_hidden = name in self._contexts
            bound.arguments[name] = context if is_hidden else getattr(given, f"for_{name}")
        return partial(self._function, *bound.args, **bound.kwargs)

    async def _run(self, call: ToolFunction) -> object:
        if inspect.iscoroutinefunction(self._function):
            return await call()
        from anyio import to_thread

        # Not asyncio's own pool: a function that hangs must not hold up the host's other work.
        result = await to_thread.run_sync(call, abandon_on_cancel=True)
        return await result if inspect.isawaitable(result) else result

    def _outcome(self, result: object) -> Outcome:
        try:
            data = self._result.dump_json(result, by_alias=True, warnings=False)
            if len(data) > limits.HOST_RESULT_BYTES:
                lost = f"The result of {self._name} is over {limits.HOST_RESULT_BYTES:,} bytes"
                if not self.spec.is_repeatable:
                    raise outcome_unknown(lost)
                raise ToolError("tool.result_too_large", f"{lost}.", "Ask for less.")
            value: Json = msgspec.json.decode(data)
            if problem := validator_for(self.spec.output_schema or {}).problem(value):
                raise ValueError(problem)
        except ValueError as error:
            what = "returned something that is not JSON of its return type"
            raise self._fault("tool.invalid_result", what, error) from None
        if self._signature.return_annotation is None:
            return Outcome("Done.")
        return Outcome(value if isinstance(value, str) else data.decode(), value)

    def _fault(self, code: str, what: str, error: BaseException) -> CallsheetError:
        """Only the log gets the exception's text, which could hold a key."""
        logging.getLogger("callsheet").error("The tool %s %s", self._name, what, exc_info=error)
        return CallsheetError(code, f"{self._name} {what}. The log has more.", fixer="host")


def invalid(name: str, reason: str) -> UsageError:
    return UsageError("tool.invalid_definition", f"The tool `{name}` {reason}.", fixer="host")


def _docstring(function: ToolFunction) -> str:
    inner = inspect.unwrap(function)
    return inspect.getdoc(inner.func if isinstance(inner, partial) else function) or ""


def _is_optional(kind: object) -> bool:
    return get_origin(kind) in (Union, UnionType) and type(None) in get_args(kind)


def _fit(text: object) -> str:
    return str(text).encode(errors="replace")[: limits.HOST_RESULT_BYTES].decode(errors="ignore")
