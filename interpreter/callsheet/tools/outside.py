"""The tools whose answer the run's state does not decide. Each may safely be called again."""

from collections.abc import Awaitable, Callable

from callsheet.core.records import JsonObject
from callsheet.core.tools import ToolSpec
from callsheet.tools.chat import read_messages, search_chat
from callsheet.tools.dice import roll_dice
from callsheet.tools.outcome import Outcome, Surroundings
from callsheet.tools.skills import list_skills, read_skill, search_skills
from callsheet.tools.worldinfo import read_activated, search_lore

OUTSIDE_TOOLS: dict[str, Callable[[Surroundings, JsonObject], Awaitable[Outcome]]] = {
    "chat.search": search_chat,
    "chat.read_messages": read_messages,
    "dice.roll": roll_dice,
    "worldinfo.read_activated": read_activated,
    "worldinfo.search": search_lore,
    "skill.list": list_skills,
    "skill.search": search_skills,
    "skill.read": read_skill,
}


async def call_builtin(spec: ToolSpec, args: JsonObject, around: Surroundings) -> Outcome:
    return await OUTSIDE_TOOLS[spec.name](around, args)
