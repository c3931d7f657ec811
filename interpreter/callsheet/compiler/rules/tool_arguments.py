"""Arguments fit the tool, or the sub-plan, that gets them. `templates` runs this, with types."""

from collections.abc import Iterator, Mapping
from random import Random

from callsheet.compiler.graph import Plan, SubPlanNode, ToolNode
from callsheet.compiler.rules.file_access import hidden, unwritable
from callsheet.compiler.rules.path_arguments import guessed_pattern, takes_one_file, takes_path
from callsheet.compiler.rules.paths import path_faults
from callsheet.compiler.rules.schemas import is_usable
from callsheet.compiler.rules.subject import Finding
from callsheet.compiler.rules.tool_policies import unknown_argument
from callsheet.core.dice import FORMULA_HELP, throw
from callsheet.core.paths import clean_glob, clean_path, is_glob, root_of
from callsheet.core.records import Json, JsonObject
from callsheet.core.spelling import choices_help
from callsheet.core.tools import DICE, Catalogue, ToolSpec
from callsheet.expressions import Checked, accepts, type_of_schema, validator_for
from callsheet.expressions.templates import is_plain
from callsheet.expressions.values import shorten
from callsheet.spec.located import Where


def argument_faults(
    where: Where, node: ToolNode, templates: Mapping[Where, Checked], tools: Catalogue
) -> Iterator[Finding]:
    if (spec := tools.get(node.tool)) is None:
        return
    schema, where = spec.input_schema, (*where, "args")
    declared = schema.get("properties", {})
    strays = [name for name in node.args if name not in declared]
    if strays and schema.get("additionalProperties") is False:
        for name in strays:
            yield from unknown_argument((*where, name), name, node.tool, tools)
    elif missing := [name for name in schema.get("required", ()) if name not in node.args]:
        names = " and ".join(f"`{name}`" for name in missing)
        yield Finding(where, "missing-argument", f"`{node.tool}` needs {names} in `args`.")
    for name in node.args.keys() & declared.keys():
        # A part of the schema may refer to the definitions of the whole.
        own: JsonObject = {key: schema[key] for key in ("$defs", "definitions") if key in schema}
        own |= declared[name] if isinstance(declared[name], dict) else {}
        value, at = node.args[name], (*where, name)
        if fault := _misfit(at, value, own, templates):
            yield fault
        elif name == "path" and takes_path(spec) and isinstance(value, str):
            yield from _path(at, value, node, spec)
        elif node.tool == DICE and _is_literal(value) and name == "formula":
            yield from _formula(at, value)


def input_faults(
    where: Where, node: SubPlanNode, templates: Mapping[Where, Checked], plan: Plan
) -> Iterator[Finding]:
    where, declared = (*where, "with"), plan.inputs
    strays = [name for name in node.args if name not in declared]
    for name in strays:
        message = f"The plan `{plan.id}` has no input `{name}`."
        help = choices_help(name, declared)
        yield Finding((*where, name), "unknown-argument", message, help, at_key=True)
    required = (
        n for n, schema in declared.items() if "default" not in schema and is_usable(schema)
    )
    if not strays and (missing := [name for name in required if name not in node.args]):
        names = " and ".join(f"`{name}`" for name in missing)
        yield Finding(where, "missing-argument", f"The plan `{plan.id}` needs {names} in `with`.")
    for name, value in node.args.items():
        if is_usable(schema := declared.get(name, {})):
            yield from filter(None, [_misfit((*where, name), value, schema, templates)])


def _misfit(
    at: Where, value: Json, schema: JsonObject, templates: Mapping[Where, Checked]
) -> Finding | None:
    if _is_literal(value):
        if problem := validator_for(schema).problem(value):
            return Finding(at, "invalid-argument", f"`{at[-1]}` does not fit. {problem}")
    elif (found := templates.get(at)) and not found.problems:
        due = type_of_schema(schema)
        if schema.get("enum") is None and not accepts(due, found.type):
            message = f"`{at[-1]}` should be {due}, but this is {found.type}."
            return Finding(at, "invalid-argument", message)
    return None


def _is_literal(value: Json) -> bool:
    if isinstance(value, dict | list):
        return all(map(_is_literal, value.values() if isinstance(value, dict) else value))
    return not isinstance(value, str) or is_plain(value)


def _path(where: Where, written: str, node: ToolNode, spec: ToolSpec) -> Iterator[Finding]:
    """Of a template, only the fixed text is judged."""
    path = guessed_pattern(written)
    if path is None or (is_glob(root_of(path)) and not is_plain(written)):
        return
    clean = clean_path if takes_one_file(spec) and is_plain(written) else clean_glob
    if fault := next(path_faults(where, path.rstrip("/"), clean), None):
        yield fault
    elif takes_one_file(spec):
        yield from (unwritable if spec.writes_files else hidden)(where, path, node)


def _formula(where: Where, formula: str) -> Iterator[Finding]:
    if throw(formula, Random(0)) is None:
        message = f"`{shorten(formula)}` is not a dice formula."
        yield Finding(where, "invalid-argument", message, FORMULA_HELP)
