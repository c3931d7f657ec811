"""Freeze what macros need: chance, the time, and the chat's variables."""

from datetime import datetime
from zlib import crc32

from msgspec.structs import replace

from callsheet.context.macros import Macros
from callsheet.core.inputs import Memory, Scene
from callsheet.core.records import JsonObject


def seeded(cast: Scene, run_id: str, workspace_id: str = "") -> Scene:
    now = datetime.now().astimezone().isoformat(timespec="seconds")
    return replace(cast, seed=crc32(run_id.encode()), chat_seed=workspace_id or run_id, now=now)


def greeting_in(scene: Scene, alternate: str = "") -> tuple[str, JsonObject]:
    """Its text, and the variables that it sets. Chance falls the same way throughout a chat."""
    macros = Macros(
        replace(scene, history=(), history_start=0, seed=crc32(scene.chat_seed.encode()))
    )
    return macros.expand(alternate or (scene.card.greeting if scene.card else "")), macros.variables


def with_variables(scene: Scene, memory: Memory) -> Scene:
    """No run stores what the greeting sets, so it is worked out until a reply hands it on."""
    return replace(scene, variables=memory.variables or greeting_in(scene)[1])
