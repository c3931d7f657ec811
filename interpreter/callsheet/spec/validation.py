"""Hold a located value to a pydantic model, and say what is wrong in a creator's words.

Each fault is reported and then patched over in place: a misspelt key is respelt, a bad value is
dropped. Later phases can therefore still check the rest, without tripping on the same slip.
"""

from collections.abc import Collection
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, NamedTuple, TypeVar, Union, get_args, get_origin

from msgspec.structs import replace
from pydantic import BaseModel, SkipValidation, ValidationError, create_model
from pydantic_core import ErrorDetails

from callsheet.core.spelling import choices_help, suggest
from callsheet.spec.diagnostics import Diagnostic
from callsheet.spec.loader import quoted_key
from callsheet.spec.located import Located

M = TypeVar("M", bound=BaseModel)

_MAPPING = "a mapping of keys to values"
_DUE = {
    "string": "text",
    "int": "a whole number",
    "float": "a number",
    "finite": "a number",
    "bool": "true or false",
    "tuple": "a list",
    "list": "a list",
    "dict": _MAPPING,
    "model": _MAPPING,
}
_SYNONYMS = {
    "when": ("if", "condition"),
    "nodes": ("steps", "tasks", "stages"),
    "id": ("name",),
    "prompt": ("instructions", "task"),
    "writeTo": ("output", "saveTo"),
    "returns": ("schema", "outputs"),
    "repeat": ("loop",),
    "max": ("times", "maxIterations", "limit"),
    "args": ("with", "arguments", "params"),
    "state": ("variables", "vars"),
    "maxOutputTokens": ("maxTokens", "max_tokens"),
}
"""What other tools call these keys."""
_ELSEWHERE = {
    ("dependsOn", "depends_on", "needs", "after", "next", "goto"): (
        "Nodes run in the order written. To skip one use `when`, and to go back, `repeat`."
    ),
    ("temperature", "topP", "top_p", "maxOutputTokens"): "It belongs in a profile's `preset`.",
    ("while",): "Write `repeat: {max: 3, until: ...}`, with the condition that ends the loop.",
}
_BOUNDS = {"ge": "at least", "gt": "more than", "le": "at most", "lt": "less than"}
_FOUND = {
    str: "text",
    int: "a number",
    float: "a number with a fraction",
    bool: "true or false",
    list: "a list",
    dict: "a mapping",
    NoneType: "empty",
}


def conform(
    tree: Located, model: type[M], found: list[Diagnostic], subject: str = "This document"
) -> M | None:
    """None if it is past patching. The tree is marked doubtful if anything was dropped."""
    patcher = _Patcher(tree, model, found, subject)
    shallow: type[M] = _shallow(model)
    while True:
        try:
            return shallow.model_validate(tree.plain())
        except ValidationError as error:
            if not patcher.patch(error.errors(include_url=False, include_input=False)):
                return None


@cache
def _shallow(model: type[M]) -> type[M]:
    """Pydantic would build validators for all that a field skips: most of the language."""
    fields: dict[str, Any] = {
        name: (annotation, field)
        for name, field in model.model_fields.items()
        if (annotation := _without_skipped(field.annotation))
    }
    return create_model(model.__name__, __base__=model, **fields) if fields else model


def _without_skipped(annotation: Any) -> Any:
    """None if it skips nothing."""
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return Any if any(type(mark) is SkipValidation for mark in parts[1:]) else None
    if origin in (Union, UnionType, tuple) and _without_skipped(parts[0]) is Any:
        return tuple[Any, ...] if origin is tuple else Any
    return None


def keys_of(model: type[BaseModel]) -> dict[str, Any]:
    return {field.alias or name: field for name, field in model.model_fields.items()}


def wrong_type(value: Located, subject: str, due: str) -> Diagnostic:
    help = ""
    if due == "text" and value.value is not None:
        help = "If it is meant as text, put it in quotation marks."
    elif due == "a list" and isinstance(value.value, str):
        help = "Put it in square brackets."
    message = f"{subject} should be {due}, but is {_FOUND[type(value.value)]}."
    return value.diagnostic("wrong-type", message, help)


class _Fault(NamedTuple):
    error: ErrorDetails
    trail: list[Located]
    """From the top down to the value at fault, or to the mapping that lacks a key."""
    subject: str
    keys: dict[str, Any]
    """Those of the innermost model."""
    due: Any


class _Patcher:
    def __init__(
        self, tree: Located, model: type[BaseModel], found: list[Diagnostic], subject: str
    ) -> None:
        self._subject = subject
        self._tree = tree
        self._model = model
        self._found = found
        self._blamed: set[Located] = set()

    def patch(self, errors: list[ErrorDetails]) -> bool:
        """Whether another attempt is worth making. Every call changes the tree, so they end."""
        # Pydantic also calls a list too short if its items are faulty.
        above = {error["loc"][:end] for error in errors for end in range(len(error["loc"]))}
        faults = [self._trace(error) for error in errors if error["loc"] not in above]
        # A misspelt key also shows as a missing one, so these go first, by themselves.
        if strays := [fault for fault in faults if fault.error["type"] == "extra_forbidden"]:
            patched = [self._patch_key(fault) for fault in strays]
            return all(patched)
        for fault in faults:
            self._patch_value(fault)
        return self._drop(faults)

    def _trace(self, error: ErrorDetails) -> _Fault:
        trail, subject, keys = [self._tree], self._subject, {}
        due: Any = self._model
        for step in error["loc"]:
            if len(members := _members(due)) > 1:
                due = _tagged(members).get(str(step), Any)
                continue
            due = members[0]
            if isinstance(due, type) and issubclass(due, BaseModel):
                keys = keys_of(due)
                due = keys[str(step)].annotation if step in keys else Any
            else:
                due = [Any, *(each for each in get_args(due) if each is not ...)][-1]
            if child := trail[-1].child(step):
                trail.append(child)
                named = quoted_key(child.source, step) if isinstance(step, str) else "this item"
                subject = named[0].upper() + named[1:]
        return _Fault(error, trail, subject, keys, due)

    def _patch_key(self, fault: _Fault) -> bool:
        key, (*_, parent, value) = str(fault.error["loc"][-1]), fault.trail
        if parent.get(key) is not value:
            return False
        free = [name for name in fault.keys if name not in parent.value]
        longer = [name for name in free if len(key) > 3 and key.lower() in name.lower()]
        meant = suggest(key, free) or (longer[0] if len(longer) == 1 else None)
        meant = meant or next((name for name in free if key in _SYNONYMS.get(name, ())), None)
        hints = (hint for keys, hint in _ELSEWHERE.items() if key in keys and key not in fault.keys)
        help = f"Did you mean `{meant}`?" if meant else next(hints, choices_help(None, fault.keys))
        message = f"{fault.subject} is not a key here."
        self._found.append(value.diagnostic("unknown-key", message, help, at_key=True))
        del parent.value[key]
        if meant:
            parent.value[meant] = value
        else:
            self._tree.doubtful = True
        self._blamed.add(value if meant else parent)
        return True

    def _patch_value(self, fault: _Fault) -> None:
        value = fault.trail[-1]
        if value not in self._blamed:
            self._found.append(_explain(fault))
        self._blamed.add(value)

    def _drop(self, faults: list[_Fault]) -> bool:
        self._tree.doubtful = True
        if any(len(fault.trail) == 1 for fault in faults):
            return False
        dropped = {fault.trail[-1] for fault in faults}
        for parent in {fault.trail[-2] for fault in faults}:
            self._blamed.add(parent)
            if isinstance(parent.value, dict):
                parent.value = {k: each for k, each in parent.value.items() if each not in dropped}
            else:
                parent.value = [each for each in parent.value if each not in dropped]
        return True


def _members(annotation: Any) -> list[Any]:
    """The alternatives that an annotation allows, less None."""
    if get_origin(annotation) is Annotated:
        return _members(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        return [m for each in get_args(annotation) if each is not NoneType for m in _members(each)]
    return [annotation]


def _tagged(members: list[Any]) -> dict[str, Any]:
    """The models of a union that is told apart by `type`."""
    fields = ((getattr(each, "model_fields", {}).get("type"), each) for each in members)
    return {tag: each for field, each in fields if field for tag in get_args(field.annotation)}


def _explain(fault: _Fault) -> Diagnostic:
    kind, context = fault.error["type"], fault.error.get("ctx", {})
    value, subject = fault.trail[-1], fault.subject
    if kind == "missing":
        absent = {k: f for k, f in fault.keys.items() if f.is_required() and not value.get(k)}
        if list(absent) == ["max"]:
            message = f"{subject} needs `max`, so that the plan is sure to end."
            help = "Say how many passes it may make at most, such as `max: 3`."
            return value.diagnostic("unbounded-loop", message, help)
        help = " ".join(f"`{k}`: {f.description}" for k, f in absent.items() if f.description)
        names = " and ".join(f"`{key}`" for key in absent or fault.error["loc"][-1:])
        return value.diagnostic("missing-key", f"{subject} needs {names}.", help)
    if kind.startswith("union_tag"):
        choices = _tagged(_members(fault.due))
        if tag := value.get("type"):
            return _not_a_choice(tag, "`type`", choices)
        message = f"{subject} needs `type`."
        return value.diagnostic("missing-key", message, choices_help(None, choices))
    if kind == "literal_error":
        return _not_a_choice(value, subject, [str(c) for c in get_args(_members(fault.due)[0])])
    if kind.endswith(("_type", "_parsing", "_from_float")) and kind.split("_")[0] in _DUE:
        found = wrong_type(value, subject, _DUE[kind.split("_")[0]])
        if kind == "model_type" and hasattr(model := _members(fault.due)[0], "model_fields"):
            return replace(found, help=f"Its keys are: {', '.join(keys_of(model))}.")
        return found
    if bound := next((name for name in _BOUNDS if name in context), None):
        reason = f"should be {_BOUNDS[bound]} {context[bound]:g}"
    elif kind.endswith("too_short") and context["min_length"] == 1:
        reason = "should not be empty"
    else:
        reason = f"is not valid: {context.get('error', fault.error['msg'])}".removesuffix(".")
    return value.diagnostic("invalid-value", f"{subject} {reason}.")


def _not_a_choice(value: Located, subject: str, choices: Collection[str]) -> Diagnostic:
    message = f"{subject} cannot have this value."
    return value.diagnostic("invalid-value", message, choices_help(value.value, choices))
