"""Turn a SillyTavern chat-completion preset into the bodies of a Preset and a ContextFrame.

Only the keys declared here are copied. Proxy URLs, passwords, headers and scripts are at most
tested for being there, so no document, journal or message can come to hold one.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Annotated, Literal, NamedTuple, get_args

from msgspec import Meta, Struct

from callsheet.core import limits
from callsheet.core.chat import CARD_PROMPTS, GenerationType, Speaker
from callsheet.core.errors import UsageError
from callsheet.core.records import Json, JsonObject, Record
from callsheet.tavern.cards import SKILLS_NOTICE, bundled
from callsheet.tavern.typed import listing, typed

_GLOBAL_ORDER = 100001
_SHORT_REPLY = 1024
_ROLES_IN_A_DEPTH = ("assistant", "user", "system")
_AGENT = {"type": "AgentInstructions", "required": True}
_MARKERS: dict[str, JsonObject] = {
    "agentSystemPrompt": _AGENT,
    "worldInfoBefore": {"type": "WorldInfo", "position": "before"},
    "worldInfoAfter": {"type": "WorldInfo", "position": "after"},
    "personaDescription": {"type": "UserProfile"},
    "charDescription": {"type": "CharacterInstructions", "field": "description", "required": True},
    "charPersonality": {"type": "CharacterInstructions", "field": "personality", "required": True},
    "scenario": {"type": "CharacterInstructions", "field": "scenario", "required": True},
    "dialogueExamples": {"type": "CharacterInstructions", "field": "examples", "priority": -1},
    "chatHistory": {"type": "ChatHistory"},
}
_STOCK_ORDER = (
    "main worldInfoBefore personaDescription charDescription charPersonality scenario nsfw "
    "worldInfoAfter dialogueExamples chatHistory jailbreak"
)
_SAMPLERS = {
    "temperature": ("temperature", 1),
    "top_p": ("topP", 1),
    "top_k": ("topK", 0),
    "min_p": ("minP", 0),
    "frequency_penalty": ("frequencyPenalty", 0),
    "presence_penalty": ("presencePenalty", 0),
    "repetition_penalty": ("repetitionPenalty", 1),
    "seed": ("seed", -1),
}
"""Each with its name here, and the value that does nothing, which some providers still refuse."""
_IGNORED: dict[str, tuple[str, ...]] = {
    "top_a": (),
    "n": ("1",),
    "bias_preset_selected": ("Default (none)",),
    "reasoning_effort": ("auto",),
    "verbosity": ("auto",),
    "names_behavior": ("-1",),
    "wrap_in_quotes": (),
    "send_if_empty": (),
    "squash_system_messages": (),
    "custom_prompt_post_processing": (),
    "assistant_prefill": (),
    "assistant_impersonation": (),
    "continue_prefill": (),
    "scenario_format": ("{{scenario}}",),
    "personality_format": ("{{personality}}",),
    "new_example_chat_prompt": ("[Example Chat]",),
    "enable_web_search": (),
    "request_images": (),
}
"""Settings that are not honoured, each with the values, besides empty ones, that ask nothing."""
_CONNECTION = (
    "reverse_proxy",
    "proxy_password",
    "custom_url",
    "custom_include_headers",
    "custom_include_body",
    "custom_exclude_body",
    "azure_base_url",
)

_Count = Annotated[int, Meta(ge=0)]
_Share = Annotated[float, Meta(ge=0, le=1)]


class _Prompt(Struct):
    identifier: str | int = ""
    name: str | int = ""
    content: str | int | float = ""
    role: Speaker | Literal["model"] = "system"
    marker: bool = False
    injection_position: Literal[0, 1] = 0
    injection_depth: _Count = 4
    injection_order: float = 100
    injection_trigger: tuple[str, ...] = ()
    forbid_overrides: bool = False

    @property
    def speaker(self) -> Speaker:
        return "assistant" if self.role == "model" else self.role

    @property
    def place(self) -> JsonObject:
        role = {"role": self.speaker} if self.speaker != "system" else {}
        return {**role, "depth": self.injection_depth} if self.injection_position else role


class _Switch(Struct):
    identifier: str | int = ""
    enabled: bool = False


class _Order(Struct):
    character_id: int | str = _GLOBAL_ORDER
    order: tuple[_Switch, ...] = ()


class _Written(Struct):
    prompts: tuple[_Prompt, ...] = ()
    prompt_order: tuple[_Order, ...] = ()
    temperature: Annotated[float, Meta(ge=0)] = 1
    top_p: _Share = 1
    top_k: int = 0
    min_p: _Share = 0
    frequency_penalty: float = 0
    presence_penalty: float = 0
    repetition_penalty: Annotated[float, Meta(ge=0)] = 1
    seed: int = -1
    openai_max_context: _Count = 0
    openai_max_tokens: _Count = 0
    wi_format: str = "{0}"
    new_chat_prompt: str = ""
    continue_nudge_prompt: str = ""
    impersonation_prompt: str = ""


class PresetFile(Record, frozen=True):
    preset: JsonObject
    frame: JsonObject
    unsupported: tuple[str, ...]
    """A sentence on each thing that it uses and a run does not honour."""


class _Placed(NamedTuple):
    component: JsonObject
    prompt: JsonObject | None = None


def is_preset(root: JsonObject) -> bool:
    return not root.keys().isdisjoint(("prompts", "prompt_order", "openai_max_context"))


def read_preset(root: JsonObject, source: str) -> PresetFile:
    def refusal(reason: str) -> UsageError:
        return UsageError("preset.invalid", f"The preset {source} {reason}.")

    if not is_preset(root):
        raise refusal("has no `prompts`. Export it from SillyTavern's Chat Completion presets")
    written = typed({key: root.get(key) for key in _Written.__struct_fields__}, _Written, refusal)
    if len(written.prompts) > limits.PRESET_PROMPTS:
        raise refusal(f"has more than {limits.PRESET_PROMPTS:,} prompts")
    extensions = found if isinstance(found := root.get("extensions"), dict) else {}
    active = _in_depth_order(_switched_on(written))
    placed = list(_placed(_with_utility_prompts(active, written), written.wi_format))
    preset = _sampling(written, extensions)
    if prompts := [each.prompt for each in placed if each.prompt]:
        preset["prompts"] = prompts
    room = written.openai_max_context - written.openai_max_tokens
    frame: JsonObject = {"budget": room} if room > 0 else {}
    frame["components"] = _completed([each.component for each in placed])
    notes = (*_of_limits(written), *_of_prompts(written, active), *_of_settings(root, extensions))
    return PresetFile(preset, frame, notes)


def _sampling(written: _Written, extensions: JsonObject) -> JsonObject:
    own = extensions.get("tauritavern")
    omitted = own.get("omit_params") if isinstance(own, dict) else None
    sampling = {"maxOutputTokens": written.openai_max_tokens} if written.openai_max_tokens else {}
    written.top_k, written.seed = max(written.top_k, 0), max(written.seed, -1)
    written.repetition_penalty = written.repetition_penalty or 1
    for key, (name, neutral) in _SAMPLERS.items():
        is_omitted = isinstance(omitted, list) and key in omitted
        if (value := getattr(written, key)) != neutral and not is_omitted:
            sampling[name] = value
    return sampling


def _switched_on(written: _Written) -> list[_Prompt]:
    orders = {str(each.character_id): each.order for each in written.prompt_order}
    order = orders.get(str(_GLOBAL_ORDER)) or next(iter(orders.values()), ())
    ids = [str(each.identifier) for each in order if each.enabled]
    known = {id: _Prompt(id) for id in (*_MARKERS, *CARD_PROMPTS)}
    known |= {str(each.identifier): each for each in reversed(written.prompts)}
    return [
        known[id] for id in dict.fromkeys(ids if order else _STOCK_ORDER.split()) if id in known
    ]


def _in_depth_order(prompts: list[_Prompt]) -> list[_Prompt]:
    """Those of one depth trade places. The others keep theirs, since macros expand in order."""
    places = defaultdict(list)
    for index, prompt in enumerate(prompts):
        if prompt.injection_position:
            places[prompt.injection_depth].append(index)
    ordered = list(prompts)
    for indexes in places.values():
        ranked = sorted(
            (prompts[index] for index in indexes),
            key=lambda each: (each.injection_order, _ROLES_IN_A_DEPTH.index(each.speaker)),
        )
        for index, prompt in zip(indexes, ranked, strict=True):
            ordered[index] = prompt
    return ordered


def _with_utility_prompts(prompts: list[_Prompt], written: _Written) -> Iterator[_Prompt]:
    for prompt in prompts:
        if prompt.identifier == "chatHistory":
            yield _Prompt(name="New chat", content=written.new_chat_prompt)
        yield prompt
    for name, text in (
        ("continue", written.continue_nudge_prompt),
        ("impersonate", written.impersonation_prompt),
    ):
        yield _Prompt(name=name.title(), content=text, injection_trigger=(name,))


def _placed(prompts: Iterator[_Prompt], lore_format: str) -> Iterator[_Placed]:
    taken = set(CARD_PROMPTS)
    for prompt in prompts:
        identifier, text = str(prompt.identifier), str(prompt.content)
        triggers = [each for each in prompt.injection_trigger if each in get_args(GenerationType)]
        if marker := _MARKERS.get(identifier):
            component = marker | ({} if identifier == "chatHistory" else prompt.place)
            if marker["type"] == "WorldInfo" and lore_format.strip() not in ("", "{0}"):
                component["format"] = lore_format
            yield _Placed(component)
        elif identifier in CARD_PROMPTS or (text.strip() and not prompt.marker):
            if prompt.injection_trigger and not triggers:
                continue
            # Most identifiers are UUIDs, which tell a reader nothing.
            id = name = " ".join(str(prompt.name).split()) or identifier
            while id in taken:
                id = f"{name} ({len(taken)})" if id == name else f"{id}+"
            taken.add(id := identifier if identifier in CARD_PROMPTS else id)
            keys = {"id": id, **prompt.place}
            if prompt.forbid_overrides and id in CARD_PROMPTS:
                keys["overridable"] = False
            if triggers:
                keys["triggers"] = triggers
            component = {"type": "PresetInstructions", "prompt": id, "required": True}
            yield _Placed(component, keys | {"text": text})


def _completed(components: list[JsonObject]) -> list[JsonObject]:
    """With what a run needs and SillyTavern has no marker for."""
    types = [each["type"] for each in components]
    lead = types.index(_AGENT["type"]) + 1 if _AGENT["type"] in types else 0
    note = {"type": "CharacterInstructions", "field": "note"}
    return [*(components[:lead] or [dict(_AGENT)]), {"type": "Skill"}, *components[lead:], note]


def _of_limits(written: _Written) -> Iterator[str]:
    reply, context = written.openai_max_tokens, written.openai_max_context
    if 0 < reply < _SHORT_REPLY:
        yield (
            f"Replies are limited to {reply} tokens, and one that is cut off fails the run. "
            "Raise `maxOutputTokens` (in SillyTavern, Max Response Length)."
        )
    if 0 < context <= reply:
        yield "Its context size leaves no room beside the reply, so the standard budget is used."


def _of_prompts(written: _Written, active: list[_Prompt]) -> Iterator[str]:
    def names(prompts: Iterator[_Prompt]) -> str:
        return listing(each.name or each.identifier for each in prompts)

    on = {each.identifier for each in active}
    if off := names(each for each in written.prompts if each.content and each.identifier not in on):
        yield f"Prompts that are switched off are left out: {off}."
    if marks := names(each for each in active if each.marker and each.identifier not in _MARKERS):
        yield f"These markers are left out, since tasks and results follow the frame: {marks}."
    if timed := names(p for p in active if p.identifier in _MARKERS and p.injection_trigger):
        yield f"The triggers of markers are ignored: {timed}."
    if scripted := names(each for each in active if "<%" in str(each.content)):
        yield f"EJS templates (<% %>) are not run, and reach the model as text: {scripted}."
    if "chatHistory" not in on:
        yield "Its Chat History is switched off, so the model sees no messages."
    if "worldInfoAfter" not in on:
        yield "Its World Info (after) is switched off, which also leaves out the lore at a depth."


def _of_settings(root: JsonObject, extensions: JsonObject) -> Iterator[str]:
    if keys := [key for key, idle in _IGNORED.items() if _asks(root.get(key), idle)]:
        yield f"These settings are ignored: {listing(keys, most=len(keys))}."
    if any(root.get(key) for key in _CONNECTION):
        yield "Its proxy, password, URL and request settings are never used: config.yaml has those."
    if others := listing(
        key for key, value in extensions.items() if value and key != "tauritavern"
    ):
        yield f"Its scripts and other extensions are not run: {others}."
    if bundled(extensions, "skills"):
        yield SKILLS_NOTICE


def _asks(value: Json, idle: tuple[str, ...]) -> bool:
    return bool(value) and str(value).removesuffix(".0") not in ("0", "false", *idle)
