"""What each component of a frame has to say, before anything is cut to fit."""

from typing import assert_never

import msgspec

from callsheet.context import casting
from callsheet.context.history import history_pieces
from callsheet.context.pieces import PastCall, Piece, Sources, hidden_resource, said
from callsheet.context.skills import skill_pieces
from callsheet.core.chat import Speaker
from callsheet.core.errors import ToolError
from callsheet.core.paths import clean_path, is_glob
from callsheet.core.tools import grants_tool
from callsheet.expressions import render
from callsheet.spec import settings
from callsheet.workspace.diffs import diff_of
from callsheet.workspace.view import View


def pieces_of(component: settings.Component, sources: Sources) -> list[Piece]:
    """A component's own `role` and `depth` replace those of its pieces."""
    own = {
        key: value for key in ("role", "depth") if (value := getattr(component, key)) is not None
    }
    pieces = _pieces_of(component, sources)
    return [msgspec.structs.replace(piece, **own) for piece in pieces] if own else pieces


def _pieces_of(component: settings.Component, sources: Sources) -> list[Piece]:
    view = sources.view
    match component:
        case settings.AgentInstructions():
            return said("system", render(sources.profile.instructions, sources.scope))
        case settings.TextComponent():
            return said("system", render(component.text, sources.scope))
        case settings.PresetInstructions():
            return casting.preset_pieces(component, sources)
        case settings.CharacterInstructions():
            return casting.card_pieces(component, sources)
        case settings.UserProfile():
            return said("system", sources.macros.expand(sources.scene.persona))
        case settings.WorldInfo():
            return casting.lore_pieces(component, sources)
        case settings.ChatHistory():
            return history_pieces(sources.scene, component.last)
        case settings.SkillComponent():
            return skill_pieces(component, sources)
        case settings.WorkspaceFile():
            return file_pieces(component.path, "system", view)
        case settings.WorkspaceTree():
            sizes = ((path, view.workspace.files[path].chars) for path in view.matching("**"))
            return _headed("Files:", [f"{path} ({chars} characters)" for path, chars in sizes])
        case settings.DiffSummary():
            before = {path: sources.first_files.get(path) for path in view.matching("**")}
            return _headed("Changes to files so far:", [diff_of(before, view.workspace)])
        case settings.ToolDefinitions():
            return _headed("Tools:", [f"{t.alias}: {t.description}" for t in sources.tools])
        case settings.ToolResults():
            calls = (c for c in sources.past_calls if grants_tool(component.tools, c.tool))
            shown = (call for call in calls if _may_be_shown(call, view))
            return [Piece("system", _recounted(c), index=n) for n, c in enumerate(shown)]
        case settings.PlanComponent():
            return _headed("The plan:", [sources.outline()])
        case settings.McpResource() | settings.McpPrompt():
            messages = sources.fetched.get(component.key, ())
            return [p for role, text in messages for p in said(role, text, label=component.key)]
        case _:
            assert_never(component)


def file_pieces(pattern: str, role: Speaker, view: View) -> list[Piece]:
    """The files that exist. Naming a hidden one fails; a pattern only ever matches visible ones."""
    try:
        paths = view.matching(pattern) if is_glob(pattern) else [view.visible(pattern)]
    except ToolError as error:
        raise hidden_resource(pattern, error.message) from None
    return [
        Piece(role, quote_file(path, text), label=path, path=path)
        for path in paths
        if (text := view.workspace.text(path)) is not None
    ]


def quote_file(path: str, text: str) -> str:
    return f'<file path="{path}">\n{text}\n</file>'


def _headed(heading: str, lines: list[str]) -> list[Piece]:
    return said("system", "\n".join([heading, *lines])) if any(lines) else []


def _may_be_shown(call: PastCall, view: View) -> bool:
    """What another node learnt of files and skills could be hidden from this one."""
    if call.tool == "workspace.read_file":
        return view.grant.visible.covers(clean_path(call.args["path"]))
    return not call.tool.startswith(("workspace.", "skill."))


def _recounted(call: PastCall) -> str:
    args, result = (
        value if isinstance(value, str) else msgspec.json.encode(value).decode()
        for value in (call.args, call.result)
    )
    return f"In step {call.node_id}, {call.tool} {args} gave: {result}"
