"""Open a model node's conversation: the frame first, since it changes least, then the task."""

import msgspec

from callsheet.compiler.graph import ModelNode, Node
from callsheet.context.components import file_pieces
from callsheet.context.frame import Slot, fill, with_last
from callsheet.context.layout import arranged, as_messages, cache_points
from callsheet.context.macros import Macros
from callsheet.context.pieces import Piece, Sources
from callsheet.context.transcripts import shortened
from callsheet.core.errors import CallsheetError
from callsheet.core.events import Fact
from callsheet.core.facts import ComponentUse, ContextAssembled, ContextComponentSkipped
from callsheet.core.paths import is_glob
from callsheet.core.tokens import schema_tokens, text_tokens
from callsheet.engine.scopes import scope_of, view_of
from callsheet.engine.state import Execution, RunState
from callsheet.engine.steering import briefing
from callsheet.engine.summaries import missing_summaries, summary_pieces
from callsheet.expressions import render

# Of the room that its task leaves, a conversation that will grow opens with these shares at most.
_FRAME_SHARE = 0.6
_FRAME_AND_PAST_SHARE = 0.8
# A model's window is filled so as to leave the reply this share, or all that it may need.
_REPLY_SHARE = 0.25
_SO_FAR = "This work is under way, and you go on with it. So far:"
_NUDGES = {
    "continue": "The reply continues {char}'s last message. Write only what comes next.",
    "impersonate": "The reply is {user}'s next message, in {user}'s voice, and not {char}'s.",
}


def open_conversation(state: RunState, at: Execution, node: ModelNode) -> list[Fact]:
    sources = _sources(state, at, node)
    reads = [piece for pattern in node.reads for piece in _read(pattern, sources)]
    task = _task(state, at, node, sources, reads)
    tool_tokens = schema_tokens(sources.tools)
    scale = state.token_scales.get(state.created.models[at.role].model_id, 1.0)
    budget, room = int(sources.frame.budget / scale), None
    if (most := capacity(state, at, node)) is not None:
        needed = int((tool_tokens + Piece("user", task).tokens) * scale)
        if (room := int((most - needed) / scale)) < 0:
            raise CallsheetError(
                "context.overflow",
                f"The node's prompt, files and tools need about {needed:,} tokens, but it has "
                f"{most:,}. Shorten them, or raise its contextBudget or the model's window.",
            )
    slots, sources = _filled(sources, budget, room, will_grow=bool(sources.tools or at.carried))
    blocks = [block for slot in slots for block in slot.blocks]
    if (first := missing_summaries(state, at, blocks)) is not None:
        return first
    if at.carried:
        used = sum(slot.tokens for slot in slots) + text_tokens(_SO_FAR)
        if room is not None:
            room = max(int(room * _FRAME_AND_PAST_SHARE) - used, (room - used) // 2)
        task = f"{task}\n\n{_SO_FAR}\n{shortened(at.carried, room)}".strip()

    pieces = arranged(slots, summary_pieces(state, at, blocks))
    if task or all(piece.role == "system" for piece in pieces):
        # Providers refuse a request in which nobody has spoken.
        pieces.append(Piece("user", task or "Begin."))
    uses = [slot.use for slot in slots if slot.pieces]
    if names := tuple(tool.name for tool in sources.tools):
        uses.append(ComponentUse("Tools", tool_tokens))
    if task:
        uses.append(ComponentUse("Task", pieces[-1].tokens, items=tuple(p.label for p in reads)))
    shown = (piece.path for piece in (*(p for slot in slots for p in slot.pieces), *reads))
    skipped = (slot for slot in slots if slot.note and not slot.pieces)
    before, after = sources.scene.variables, sources.macros.variables
    return [
        *(ContextComponentSkipped(at.key, slot.component.type, slot.note) for slot in skipped),
        ContextAssembled(
            at.key,
            at.profile.id,
            at.role,
            names,
            tuple(uses),
            tuple(dict.fromkeys(filter(None, shown))),
            as_messages(pieces),
            {
                name: after.get(name)
                for name in before | after
                if after.get(name) != before.get(name)
            },
            cache_points(pieces),
        ),
    ]


def capacity(state: RunState, at: Execution, node: ModelNode) -> int | None:
    """The most tokens that the node's prompt should have."""
    caps = [] if node.context_budget is None else [node.context_budget]
    if window := state.created.models[at.role].context_window:
        caps.append(window - min(at.profile.sampling.max_output_tokens, int(window * _REPLY_SHARE)))
    return min(caps, default=None)


def _sources(state: RunState, at: Execution, node: ModelNode) -> Sources:
    return Sources(
        scene=state.created.scene,
        profile=at.profile,
        earlier_profiles=at.profiles[:-1],
        frame=with_last(node.frame or at.profile.frame, node.history),
        view=view_of(state, at),
        scope=scope_of(state, at),
        macros=Macros(state.created.scene),
        tools=state.offered(at.profile, state.allowed(at.grant)),
        past_calls=state.past_calls,
        first_files=state.first_files,
        fetched=state.plan.fetched,
        outline=lambda: "\n".join(_outline(at)),
    )


def _filled(
    sources: Sources, budget: int, room: int | None, will_grow: bool
) -> tuple[list[Slot], Sources]:
    if room is not None and will_grow and room * _FRAME_SHARE < budget:
        try:
            return fill(sources, int(room * _FRAME_SHARE)), sources
        except CallsheetError as error:
            if error.code != "context.overflow":
                raise
        # What is required may still fit, with less room to spare. Its macros run afresh.
        sources = msgspec.structs.replace(sources, macros=Macros(sources.scene))
    return fill(sources, budget if room is None else min(budget, room)), sources


def _task(
    state: RunState, at: Execution, node: ModelNode, sources: Sources, reads: list[Piece]
) -> str:
    scene = sources.scene
    is_errand = at.parent is not None and isinstance(at.parent.node, ModelNode)
    nudge = "" if is_errand or state.commits else _NUDGES.get(scene.generation_type, "")
    said = [
        *(piece.text for piece in reads),
        node.prompt if node.literal else render(node.prompt, sources.scope),
        nudge.format(char=scene.char, user=scene.user),
        briefing(state, at),
        _duty(at, node),
    ]
    return "\n\n".join(text.strip() for text in said if text.strip())


def _read(pattern: str, sources: Sources) -> list[Piece]:
    pieces = file_pieces(pattern, "user", sources.view)
    if not pieces and not is_glob(pattern):
        raise CallsheetError(
            "workspace.file_not_found",
            f"The node reads {pattern}, which does not exist.",
            details={"path": pattern},
        )
    return pieces


def _duty(at: Execution, node: ModelNode) -> str:
    if at.is_subagent:
        return "When you are done, call task_return with your result."
    if node.returns is not None:
        schema = msgspec.json.encode(node.returns).decode()
        return f"Reply with one JSON object, and nothing else, that fits this schema:\n{schema}"
    if node.is_tool_loop and node.expected_artifacts:
        return f"Write {', '.join(node.expected_artifacts)}, then call workspace_finish."
    return ""


def _outline(at: Execution) -> list[str]:
    """The steps around the node, from its own group outwards."""

    def line(node: Node, mark: str) -> str:
        return f"- {node.id}{f' ({node.title})' if node.title else ''}: {mark}"

    lines: list[str] = []
    for inner in at.lineage():
        if (group := inner.parent) is None:
            break
        around, lines = [f"  {each}" for each in lines], []
        for node in group.taken:
            if node is inner.node:
                lines += [line(node, "under way" if around else "your step"), *around]
            else:
                is_active = any(child.node is node for child in group.children.values())
                lines.append(line(node, "under way" if is_active else "past"))
        lines += (line(node, "to come") for node in group.pending)
    return lines
