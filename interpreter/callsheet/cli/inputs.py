"""Read `--input NAME=VALUE` and `--edit PATH=FILE`. The host then validates what they give."""

import json
from collections.abc import Iterable
from os.path import expanduser
from pathlib import Path

from callsheet.compiler.graph import CompiledPlan
from callsheet.core import limits
from callsheet.core.errors import UsageError
from callsheet.core.records import Json, JsonObject
from callsheet.expressions import validator_for
from callsheet.expressions.schemas import schema_problem
from callsheet.spec.loader import decode, read_bytes

_BYTES_PER_CHAR = 4


def parse_inputs(plan: CompiledPlan, pairs: Iterable[str]) -> JsonObject:
    texts = split_pairs(pairs, "input", "NAME=VALUE")
    return {name: _typed(text, plan.plan.inputs.get(name, {})) for name, text in texts.items()}


def parse_arguments(pairs: Iterable[str], schema: JsonObject) -> JsonObject:
    """Of a tool, whose properties may refer to the rest of its schema."""
    shared = {key: schema[key] for key in ("$schema", "$defs", "definitions") if key in schema}
    typed = {}
    for name, text in split_pairs(pairs, "argument", "NAME=VALUE").items():
        own = shared | {"allOf": [schema["properties"].get(name, True)]}
        typed[name] = _typed(text, {"type": "null"} if schema_problem(own) else own)
    return typed


def read_edits(pairs: Iterable[str]) -> dict[str, str]:
    # A shell does not expand the `~` that follows `PATH=`.
    files = {
        path: Path(expanduser(file))  # noqa: PTH111 - the other raises for an unknown user
        for path, file in split_pairs(pairs, "edit", "PATH=FILE").items()
    }
    most = limits.FILE_CHARS * _BYTES_PER_CHAR
    return {path: decode(file, read_bytes(file, most)) for path, file in files.items()}


def split_pairs(pairs: Iterable[str], option: str, form: str) -> dict[str, str]:
    values: dict[str, str] = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not equals:
            flag = "The command" if option == "argument" else f"--{option}"
            message = f"{flag} takes {form}, and `{pair}` has no `=`."
            raise UsageError(f"{option}.invalid", message)
        if name in values:
            raise UsageError(f"{option}.invalid", f"The {option} `{name}` is given twice.")
        values[name] = text
    return values


def _typed(text: str, schema: JsonObject) -> Json:
    """Text wherever the schema takes it, so that `007` and `true` can be names; otherwise JSON."""
    if schema.get("type") == "string" or not validator_for(schema).problem(text):
        return text
    try:
        value: Json = json.loads(text, parse_constant=str)
    except (ValueError, RecursionError):
        return text
    return value
