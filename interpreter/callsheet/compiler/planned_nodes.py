"""Turn one step that a model asked for into a node, as far within the ceiling as it left open."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from callsheet.compiler.ceilings import beyond, narrowed, steering_within
from callsheet.compiler.grants import SCRATCH, Grants, tidy_paths
from callsheet.compiler.graph import Ceiling, CompiledPlan, FileScope, ModelNode, Profile
from callsheet.core.records import JsonObject
from callsheet.core.spelling import choices_help
from callsheet.core.tools import FINISH, STEERING, UPDATE_PLAN, Catalogue, is_wildcard
from callsheet.spec.diagnostics import Diagnostic
from callsheet.spec.documents import ModelNodeDocument
from callsheet.spec.located import Located, Source
from callsheet.spec.validation import conform

_PLACE = Located(None, Source(UPDATE_PLAN))
_INHERITED = (
    "approval_required",
    "checks",
    "retries",
    "when",
    "timeout_seconds",
    "on_failure",
    "frame",
    "context_budget",
    "history",
)


class Refusal(Exception):
    """Its arguments are what is wrong, and what to do instead."""


@dataclass(frozen=True)
class Planner:
    graph: CompiledPlan
    ceiling: Ceiling
    editor: ModelNode
    catalogue: Catalogue
    rounds_left: int

    def profile_for(self, wanted: JsonObject) -> Profile:
        id = wanted.get("profileId", self.editor.profile_id)
        if id not in self.ceiling.profiles:
            help = choices_help(id, self.ceiling.profiles)
            raise Refusal(f"The profile `{id}` is not open to these steps.", help)
        return self.graph.profiles[id]

    def node(
        self, wanted: JsonObject, old: ModelNode | None, barred: Mapping[str, str]
    ) -> ModelNode:
        """`old` is the pending node that it rewrites, and `barred` says why it may lack a tool."""
        profile = self.profile_for(wanted)
        found: list[Diagnostic] = []
        step = _PLACE.holding({"locked": False} | wanted)
        written = conform(step, ModelNodeDocument, found, "It")
        if written is None or found:
            raise Refusal(found[0].message, found[0].help)
        tools = self._open_tools(profile, barred)
        tidy_paths(step)
        self._spell_tools(step, tools, barred)
        grants = Grants(_PLACE.holding(profile.model_dump(mode="json")), tools, found)
        step.value["grant"] = grants.for_model_node(step)
        if FINISH in step["grant"]["tools"].plain():
            grants.offer(step, UPDATE_PLAN)
        if found:
            raise Refusal(found[0].message, found[0].help)
        if (written.max_rounds or 0) > (most := self.ceiling.max_rounds):
            raise Refusal(f"`maxRounds` is beyond the {most} that these steps share.", "Lower it.")
        keys = step.plain()
        kept = keys.keys() & {"id", "title", "prompt", "reads", "writeTo", "expectedArtifacts"}
        grant, limit = keys["grant"], self.ceiling.grant
        if written.visible_files is None:
            grant["visible"] = narrowed(limit.visible, grant["visible"]["roots"])
        grant["writable"] = _writable(FileScope(**grant["writable"]), limit.writable, keys)
        return ModelNode.model_validate(
            {
                "retries": written.retries,
                **{key: keys[key] for key in kept},
                **{name: getattr(old, name) for name in _INHERITED if old},
                "locked": False,
                "literal": True,
                "stretch": self.editor.stretch,
                "profileId": profile.id,
                "model": self._role(profile, old),
                "grant": grant,
                "returns": None if written.returns is None else _schema(written.returns, old),
                "maxRounds": written.max_rounds or min(profile.tools.max_rounds, self.rounds_left),
            }
        )

    def _role(self, profile: Profile, old: ModelNode | None) -> str:
        for node in (old, self.editor):
            if node and node.profile_id == profile.id:
                return node.model
        return profile.model if profile.model in self.ceiling.roles else self.editor.model

    def _open_tools(self, profile: Profile, barred: Collection[str]) -> Catalogue:
        names = set(self.ceiling.grant.tools) - STEERING
        # Another profile could be had to call what this node may not.
        if names.isdisjoint(barred):
            names.update(steering_within(self.graph, self.ceiling, profile))
        names.add(UPDATE_PLAN)
        return {
            name: spec
            for name, spec in self.catalogue.items()
            if name == FINISH
            or (name in names and name not in barred and profile.tools.permits(name))
        }

    def _spell_tools(self, step: Located, tools: Catalogue, barred: Mapping[str, str]) -> None:
        aliases = {spec.alias: name for name, spec in self.catalogue.items()}
        for entry in step.items_of("allowedTools"):
            name = entry.value = aliases.get(entry.value, entry.value)
            if name not in tools and not is_wildcard(name):
                reason = barred.get(name, "it is not open to this step")
                raise Refusal(f"It cannot call `{name}`: {reason}.", choices_help(None, tools))


def _writable(asked: FileScope, limit: FileScope, keys: JsonObject) -> FileScope:
    """What it named stays, to be judged by the rules. What came by default is narrowed."""
    if "writableFiles" not in keys:
        promised = [*filter(None, [keys.get("writeTo")]), *keys.get("expectedArtifacts", ())]
        globs = (*narrowed(limit, asked.roots).globs, *promised)
    else:
        scratch = FileScope(roots=asked.roots, globs=(SCRATCH,))
        is_spare = SCRATCH not in keys["writableFiles"] and beyond(scratch, limit)
        globs = tuple(glob for glob in asked.globs if glob != SCRATCH or not is_spare)
    return FileScope(roots=asked.roots, globs=tuple(dict.fromkeys(globs)))


def _schema(fields: JsonObject, old: ModelNode | None) -> JsonObject:
    """A field that the step had keeps its schema, on which later nodes may rely."""
    before = old.returns.get("properties", {}) if old and old.returns else {}
    schemas = {}
    for name, field in fields.items():
        schema = {"type": field} if isinstance(field, str) else field
        if not isinstance(schema, dict):
            raise Refusal(f"The field `{name}` has no type.", 'Give a name such as "string".')
        schemas[name] = before.get(name, schema)
        if (due := schemas[name].get("type")) not in (None, schema.get("type")):
            raise Refusal(f"The field `{name}` cannot change its type.", f"Keep it as `{due}`.")
    closed = {"required": list(schemas), "additionalProperties": False}
    return {"type": "object", "properties": schemas, **closed}
