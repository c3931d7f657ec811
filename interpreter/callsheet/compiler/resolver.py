"""Turn documents into the graph.

The graph is first built as located values, and then frozen. That tree is kept beside it as the
table of positions: the way to a value in the one is the way to its source in the other.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from callsheet.compiler.callers import Calls, uncalled
from callsheet.compiler.ceilings import with_ceilings
from callsheet.compiler.grants import Grants, tidy_paths
from callsheet.compiler.graph import IMPLICIT_COMMIT, CompiledPlan
from callsheet.compiler.profiles import PARTS, Profiles
from callsheet.compiler.stretches import PLANNER, mark_stretches, mode_of, unlock
from callsheet.compiler.summarizers import summarizing
from callsheet.core import limits
from callsheet.core.spelling import suggest
from callsheet.core.tools import COMMIT, Catalogue
from callsheet.spec.diagnostics import SpecError
from callsheet.spec.documents import NODE_KINDS, RETRIES, NodeDocument
from callsheet.spec.library import BASE, Document, standard_document
from callsheet.spec.located import Located
from callsheet.spec.packs import Pack
from callsheet.spec.validation import conform, keys_of, wrong_type

DEFAULT_PROFILE = "writer"
PLAIN_NODE = "agent"


@dataclass(frozen=True)
class Resolved:
    graph: CompiledPlan
    positions: Located


class Resolver:
    """Resolves the plans and profiles of one pack, each to a graph of its own."""

    def __init__(self, pack: Pack, tools: Catalogue) -> None:
        self._pack = pack
        self._library = pack.library
        self._found = pack.library.found
        self._tools = tools
        self._profiles = Profiles(pack.library, tools)
        self._plans_seen: set[Document] = set()
        self._followed: set[Located] = set()
        self._kinds: dict[Located, str | None] = {}
        self._node_count = 0
        self._in_graph: dict[str, Located] = {}
        self._calls = Calls()

    def resolve(self, entry: Document) -> Resolved:
        self._in_graph, self._calls = {}, Calls()
        if entry.kind == "Plan":
            return self._freeze(*self._plan(entry, None))
        reference = self._profiles.flat(entry).get("plan")
        if reference is None or reference.value is None:
            return self._freeze(self._plain_plan(entry), entry)
        self._followed.add(reference)
        plan = self._library.find(reference, "Plan", inline_id=entry.id)
        if plan is None:
            return self._freeze(_empty_plan(reference), entry)
        return self._freeze(*self._plan(plan, entry))

    def resolve_all(self, entry: Document | None) -> Iterator[Resolved]:
        """The entry's graph, and then graphs that between them hold every other document."""
        if entry:
            yield self.resolve(entry)
        for document in self._library:
            plan = self._profiles.flat(document).get("plan") if document.kind == "Profile" else None
            if plan and plan.value is not None and plan not in self._followed:
                yield self.resolve(document)
        plans = [each for each in self._library if each.kind == "Plan"]
        for document in uncalled(plans):
            if document not in self._plans_seen:
                yield self.resolve(document)
        for document in plans:
            if document not in self._plans_seen:
                # A sub-plan whose call is faulty: it need not write a reply, or what it reads.
                document.body.doubtful = True
                yield self.resolve(document)
        self._in_graph, self._calls = {}, Calls()
        keys = {kind: key for key, kind in PARTS.items()}
        for document in sorted(self._library, key=lambda each: each.kind != "Profile"):
            if document.kind in ("Plan", "Test") or document in self._profiles.used:
                continue
            if document.kind != "Profile":
                body = document.body.holding({keys[document.kind]: document.id})
                document = Document("Profile", f"{document.kind} {document.id}", body)
            self._use(document)
        if self._in_graph:
            base = standard_document("Profile", BASE)
            yield self._freeze(_empty_plan(base.body), base)

    def _freeze(self, plan: Located, runner: Document) -> Resolved:
        runner_id = self._use(runner)[0]["id"]
        resolved = self._frozen(plan, runner_id)
        if not (ids := summarizing(resolved.graph)):
            return resolved
        self._profiles.add_summarizers(ids, self._in_graph)
        return self._frozen(plan, runner_id)

    def _frozen(self, plan: Located, runner_id: Located) -> Resolved:
        tree = plan.holding(
            {
                "main": plan["id"],
                "plans": {plan["id"].value: plan, **self._calls.resolved},
                "profileId": runner_id,
                "profiles": self._in_graph,
                "files": {},
            }
        )
        tree["files"].doubtful = not self._library.is_whole
        contents = {k: getattr(self._pack, k) for k in ("files", "card", "lorebooks", "skills")}
        graph = CompiledPlan.model_validate(tree.plain() | contents)
        return Resolved(with_ceilings(graph, self._tools), tree)

    def _use(self, document: Document) -> tuple[Located, Grants]:
        return self._profiles.use(document, self._in_graph)

    def _named_profile(self, holder: Located, inline_id: str) -> Document | None:
        if (reference := holder.get("profileId")) is None or reference.value is None:
            return None
        if document := self._library.find(reference, "Profile", inline_id=inline_id):
            return document
        holder.doubtful = True
        unknown = reference.holding({})
        unknown.doubtful = True
        return Document("Profile", "(unknown)", unknown)

    def _plain_plan(self, document: Document) -> Located:
        profile, grants = self._use(document)
        node = {
            "kind": "model",
            "id": PLAIN_NODE,
            "plain": True,
            "locked": False,
            "prompt": "",
            "grant": grants.for_plain_run(profile),
            **_inherited(profile),
        }
        return profile.holding({"id": document.id, "budget": {}, "nodes": [node]})

    def _plan(self, document: Document, runner: Document | None) -> tuple[Located, Document]:
        """The plan, and the profile of the run."""
        self._calls.start_at(document)
        plan, scope = self._one_plan(document, runner)
        runner, commits = runner or scope.for_models, scope.commits
        for called in self._calls.pending():
            sub_plan, scope = self._one_plan(called, runner)
            self._calls.resolved[scope.plan_id] = sub_plan
            commits |= scope.commits
        profile, grants = self._use(runner)
        is_saved = (flag := plan.get("commit")) is None or flag.value
        if is_saved and not commits and profile["run"]["presentation"].value != "background":
            last = document.body.get("nodes") or plan
            commit = last.holding({"kind": "tool", "id": IMPLICIT_COMMIT, "tool": COMMIT})
            commit.doubtful |= plan.doubtful or profile.doubtful
            parts = {"profileId": profile["id"], "grant": grants.for_tool_node(commit)}
            plan["nodes"].value.append(commit.holding(commit.value | parts))
        return plan, runner

    def _one_plan(self, document: Document, runner: Document | None) -> tuple[Located, "_Scope"]:
        """The plans that it calls are left pending."""
        self._plans_seen.add(document)
        plan, id = _without_nulls(document.body), self._calls.id_of(document)
        named = self._named_profile(plan, f"{id}/profile")
        if is_free := mode_of(plan) == "free":
            unlock(plan)
        for_models = named or standard_document("Profile", PLANNER if is_free else DEFAULT_PROFILE)
        scope = _Scope(id, for_models, named or runner or for_models)
        nodes = [self._node(node, scope) for node in plan.items_of("nodes")]
        parts = {key: plan[key] for key in plan.value.keys() & {"budget", "outputs", "commit"}}
        for key in ("inputs", "state"):
            parts[key] = self._fields(plan.get(key) or plan.holding({}))
        bound = self._use(for_models)[1] if is_free else None
        parts |= mark_stretches(plan, nodes, bound, self._profiles.grants)
        return plan.holding({"id": id, "nodes": nodes, "budget": {}, **parts}), scope

    def _node(self, written: Located, scope: "_Scope") -> Located:
        self._node_count += 1
        if self._node_count > limits.PLAN_NODES:
            message = f"The plans hold more than {limits.PLAN_NODES:,} nodes."
            raise SpecError([written.diagnostic("too-large", message)])
        if (kind := self._valid_kind(written)) is None:
            # An empty group keeps its name known, so that its readers are not blamed as well.
            given = written.get("id")
            id = given if given and isinstance(given.value, str) else f"({self._node_count})"
            return written.holding({"kind": "group", "id": id, "nodes": []})
        node = _without_nulls(written)
        if kind == "group":
            parts = {"nodes": node.holding([self._node(n, scope) for n in node.items_of("nodes")])}
        elif kind == "set":
            parts = {}
        elif kind == "plan":
            inline_id = f"{scope.plan_id}/nodes/{node['id'].value}"
            if called := self._library.find(written["planId"], "Plan", inline_id=inline_id):
                parts = {"planId": written["planId"].holding(self._calls.id_of(called))}
            else:
                node.doubtful = True
                return node.holding({"kind": "group", "id": node["id"], "nodes": []})
        else:
            parts = (self._model_node if kind == "model" else self._tool_node)(node, scope)
            scope.commits |= COMMIT in parts["grant"]["tools"].plain()
        return node.holding({**node.value, **parts, "kind": kind})

    def _valid_kind(self, written: Located) -> str | None:
        """A plan may be resolved under several profiles, but validating a node also patches it."""
        if written not in self._kinds:
            kind = _kind_of(written)
            valid = conform(written, NODE_KINDS[kind][1], self._found, "This node")
            self._kinds[written] = None if valid is None else kind
        return self._kinds[written]

    def _tool_node(self, node: Located, scope: "_Scope") -> dict[str, Located]:
        profile, grants = self._use(scope.for_tools)
        node.doubtful |= profile.doubtful
        return {"profileId": profile["id"], "grant": grants.for_tool_node(node)}

    def _model_node(self, node: Located, scope: "_Scope") -> dict[str, Located]:
        named = self._named_profile(node, f"{scope.plan_id}/nodes/{node['id'].value}")
        profile, grants = self._use(named or scope.for_models)
        node.doubtful |= profile.doubtful
        keys = node.value
        tidy_paths(node)
        if context := keys.pop("context", None):
            keys["frame"] = self._profiles.frame(context)
        if returns := keys.get("returns"):
            fields = self._fields(returns)
            node.doubtful |= fields.doubtful
            closed = {"required": list(fields.value), "additionalProperties": False}
            keys["returns"] = returns.holding({"type": "object", "properties": fields, **closed})
        grant = grants.for_model_node(node)
        for key in ("allowedTools", "visibleFiles", "writableFiles", "profileId"):
            keys.pop(key, None)
        return {**_inherited(profile), **keys, "grant": grant}

    def _fields(self, fields: Located) -> Located:
        """Each field's JSON Schema."""
        schemas = {}
        for name, field in fields.value.items():
            if isinstance(field.value, str):
                field = field.holding({"type": field})
            elif not isinstance(field.value, dict):
                self._found.append(wrong_type(field, f"`{name}`", "a type name or a JSON Schema"))
                field = field.holding({})
                field.doubtful = True
            schemas[name] = field
        return fields.holding(schemas)


@dataclass
class _Scope:
    """What the nodes of one plan share."""

    plan_id: str
    for_models: Document
    for_tools: Document
    commits: bool = False


def _inherited(profile: Located) -> dict[str, Located]:
    return {
        "profileId": profile["id"],
        "model": profile["model"],
        "maxRounds": profile["tools"]["maxRounds"],
        "retries": profile.holding(RETRIES),
    }


def _empty_plan(place: Located) -> Located:
    plan = place.holding({"id": "(none)", "budget": {}, "nodes": []})
    plan.doubtful = True
    return plan


def _without_nulls(tree: Located) -> Located:
    return tree.holding({key: each for key, each in tree.value.items() if each.value is not None})


def _kind_of(node: Located) -> str:
    """The kind whose telling key it has; failing that, the kind that most of its keys suit."""
    keys = list(node.value) if isinstance(node.value, dict) else []
    told = [kind for kind, (key, _) in NODE_KINDS.items() if key in keys]
    if len(told) == 1:
        return told[0]

    def fit(model: type[NodeDocument]) -> int:
        known = keys_of(model)
        return sum(2 if key in known else bool(suggest(key, known)) for key in keys)

    return max(told or NODE_KINDS, key=lambda kind: fit(NODE_KINDS[kind][1]))
