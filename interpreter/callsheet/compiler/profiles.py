"""Flatten a profile: follow `extends`, and put each document that it names in its place."""

from callsheet.compiler.grants import Grants, tidied
from callsheet.compiler.open_tools import opened
from callsheet.core import limits
from callsheet.core.tools import Catalogue
from callsheet.spec.library import BASE, Document, Library, standard_document
from callsheet.spec.located import Located

PARTS = {"preset": "Preset", "context": "ContextFrame", "tools": "ToolPolicy"}
"""The keys of a profile that name other documents."""
_LISTS = {"switch": ("allow",), "delegation": ("subagents", "handoff")}
"""The keys of a profile that name other profiles."""


class Profiles:
    def __init__(self, library: Library, tools: Catalogue) -> None:
        self._tools = opened(tools)
        self._library = library
        base = standard_document("Profile", BASE).body
        parts = {key: standard_document(kind, BASE).body for key, kind in PARTS.items()}
        self._base = base.holding(base.value | parts)
        self._flat: dict[Document, Located] = {}
        self._listed: dict[Document, list[Document]] = {}
        self._summarizers: dict[str, Document | None] = {}
        self._ready: dict[Document, tuple[Located, Grants]] = {}
        self.grants: dict[str, Grants] = {}
        """Under each profile used so far, by its graph id."""
        self.used: set[Document] = set()

    def flat(self, document: Document, heirs: tuple[Document, ...] = ()) -> Located:
        """The profile with nothing left to inherit, still in the shape of a document."""
        if document not in self._flat:
            own = document.body.holding(document.body.value)
            parent = self._parent(document, own, (*heirs, document))
            for key, kind in PARTS.items():
                if reference := own.value.pop(key, None):
                    own.value[key] = self._part(reference, kind, document)
                    own.doubtful |= own[key].doubtful
            # A plan is taken whole, and is looked up only if this profile is the one that runs.
            plan = own.value.pop("plan", None)
            self._flat[document] = flat = merge(parent, own)
            if plan:
                flat.value["plan"] = plan
        return self._flat[document]

    def _parent(self, document: Document, own: Located, heirs: tuple[Document, ...]) -> Located:
        if (reference := own.value.pop("extends", None)) is None or reference.value is None:
            return self._base
        parent = self._library.find(reference, "Profile", inline_id=document.id, asker=document)
        if parent in heirs:
            names = " -> ".join(each.id for each in (*heirs[heirs.index(parent) :], parent))
            message = f"These profiles extend each other: {names}."
            self._library.found.append(reference.diagnostic("cycle", message))
        elif len(heirs) > limits.EXTENDS_DEPTH:
            message = f"`extends` goes more than {limits.EXTENDS_DEPTH} profiles deep."
            self._library.found.append(reference.diagnostic("too-large", message))
        elif parent:
            return self.flat(parent, heirs)
        own.doubtful = True
        return self._base

    def _part(self, reference: Located, kind: str, asker: Document | None = None) -> Located:
        if document := self._library.find(reference, kind, asker=asker):
            self.used.add(document)
            return document.body
        nothing = reference.holding({})
        nothing.doubtful = True
        return nothing

    def frame(self, reference: Located) -> Located:
        """A node's own frame, in the graph's shape."""
        return _frame(merge(self._base["context"], self._part(reference, "ContextFrame")))

    def _graph_id(self, document: Document) -> str:
        is_shadowed = document.is_standard and self._library.get("Profile", document.id)
        return f"stdlib/{document.id}" if is_shadowed else document.id

    def use(self, document: Document, in_graph: dict[str, Located]) -> tuple[Located, Grants]:
        """Puts the profile in a graph, and with it every one that its lists lead to."""
        waiting, seen = [document], {document}
        for each in waiting:
            if each not in self._ready:
                profile = self._compiled(each)
                self._ready[each] = profile, Grants(profile, self._tools, self._library.found)
            profile, grants = self._ready[each]
            if in_graph.get(id := profile["id"].value) is not profile:
                in_graph[id], self.grants[id] = profile, grants
                waiting += (other for other in self._listed[each] if other not in seen)
                seen.update(self._listed[each])
        return self._ready[document]

    def add_summarizers(self, ids: list[str], in_graph: dict[str, Located]) -> None:
        """Puts the summarizers of those profiles in the graph, and tells each which is its own."""
        wanted = {id: each for id in ids if (each := self._summarizers[id])}
        chosen = {id: self.use(each, in_graph)[0]["id"] for id, each in wanted.items()}
        for id, summarizer in chosen.items():
            in_graph[id] = in_graph[id].holding(in_graph[id].value | {"summarizer": summarizer})

    def _linked(self, document: Document, section: str) -> Located:
        """The section, with graph ids in its lists."""
        rules = self.flat(document)[section]
        lists = {}
        for key in _LISTS[section]:
            ids = {}
            for index, reference in enumerate(rules.items_of(key)):
                inline_id = f"{document.id}/{section}.{key}/{index + 1}"
                if other := self._library.find(reference, "Profile", inline_id=inline_id):
                    self._listed[document].append(other)
                    ids[self._graph_id(other)] = reference.holding(self._graph_id(other))
                else:
                    self.flat(document).doubtful = True
            lists[key] = rules[key].holding(list(ids.values()))
        return rules.holding(rules.value | lists)

    def _compiled(self, document: Document) -> Located:
        """The profile in the graph's shape."""
        self.used.add(document)
        self._listed[document] = []
        links = {section: self._linked(document, section) for section in _LISTS}
        flat = self.flat(document)
        artifacts = flat["output"]["artifacts"]
        self._summarizers[self._graph_id(document)] = self._library.find(
            flat["summary"]["profileId"], "Profile", inline_id=f"{document.id}/summary"
        )
        sampling = dict(flat["preset"].value)
        return flat.holding(
            {
                "id": self._graph_id(document),
                "model": flat["model"],
                "prompts": sampling.pop("prompts", []),
                "sampling": flat["preset"].holding(sampling),
                "namesPreset": flat["preset"] is not self._base["preset"],
                "namesFrame": flat["context"] is not self._base["context"],
                "instructions": flat["instructions"]["agentSystemPrompt"],
                "frame": _frame(flat["context"]),
                "tools": flat["tools"],
                "skills": flat["skills"],
                **flat["workspace"].value,
                "artifacts": artifacts.holding(list(map(_with_tidy_path, artifacts.value))),
                "budget": flat.get("budget") or {},
                "run": flat["run"],
                "description": flat["description"],
                **links,
            }
        )


def merge(parent: Located, child: Located) -> Located:
    """Maps merge, lists replace, and `deny` accumulates."""
    if not isinstance(parent.value, dict) or not isinstance(child.value, dict):
        return child
    merged = dict(parent.value)
    for key, value in child.value.items():
        if key == "deny" and isinstance(value.value, list):
            both = {each.value: each for each in (*parent.items_of(key), *value.value)}
            merged[key] = value.holding(list(both.values()))
        else:
            # A profile written inline is a document of its own, so it is taken whole.
            is_shared = key in merged and key != "profileId"
            merged[key] = merge(merged[key], value) if is_shared else value
    result = child.holding(merged)
    result.doubtful |= parent.doubtful
    return result


def _frame(frame: Located) -> Located:
    components = list(map(_with_tidy_path, frame.items_of("components")))
    return frame.holding(frame.value | {"components": components})


def _with_tidy_path(item: Located) -> Located:
    path = item.get("path")
    return item.holding(item.value | {"path": tidied(path)}) if path else item
