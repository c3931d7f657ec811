"""Settings that read the same in a document and in the compiled graph.

A field with no default here gets its value from the `base` documents of the standard library.
"""

import json
from functools import cached_property
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from callsheet.core.chat import GenerationType, Speaker
from callsheet.core.records import JsonObject
from callsheet.core.tools import SEARCH_LORE, STEERING, grants_tool, names_tool
from callsheet.spec.base import Model

Count = Annotated[int, Field(ge=0, strict=True)]
Positive = Annotated[int, Field(ge=1, strict=True)]
Amount = Annotated[float, Field(gt=0, strict=True)]


def _as_source(value: object) -> object:
    """YAML has read `5` or `true` as a value, but each is also an expression."""
    return json.dumps(value) if isinstance(value, int | float) else value


Expression = Annotated[str, BeforeValidator(_as_source, json_schema_input_type=str | float | bool)]


class Budget(Model):
    max_model_calls: Positive | None = Field(None, description="Model calls, retries included.")
    max_tokens: Positive | None = Field(None, description="Input and output tokens together.")
    max_cost: Amount | None = Field(None, description="Cost, in the currency of the prices.")
    max_seconds: Amount | None = Field(None, description="Running time; waiting does not count.")


class Sampling(Model):
    max_output_tokens: Positive = Field(description="The longest reply to ask for.")
    temperature: float | None = Field(None, ge=0, description="Higher is more varied.")
    top_p: float | None = Field(None, ge=0, le=1, description="Nucleus sampling.")
    top_k: Count | None = Field(None, description="Sample among this many likeliest tokens.")
    min_p: float | None = Field(None, ge=0, le=1, description="Drop tokens this much less likely.")
    frequency_penalty: float | None = Field(None, description="Penalise tokens by their count.")
    presence_penalty: float | None = Field(None, description="Penalise tokens already used.")
    repetition_penalty: float | None = Field(None, gt=0, description="Scale repeated tokens down.")
    seed: int | None = Field(None, description="Makes sampling repeatable, where supported.")
    reasoning_effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None = (
        Field(None, description="How hard a reasoning model thinks before it replies.")
    )
    stop: tuple[str, ...] | None = Field(None, description="Texts that end the reply.")

    @cached_property
    def parameters(self) -> JsonObject:
        """What is set besides the reply's length, which budgets may shorten."""
        return self.model_dump(by_alias=False, exclude_none=True, exclude={"max_output_tokens"})


class ToolDescription(Model):
    description: str | None = Field(None, description="What the model is told of the tool.")
    properties: dict[str, str] = Field({}, description="What it is told of each argument.")


class ToolRules(Model):
    allow: tuple[str, ...] = Field(description="Tools that may be called; `*` is a wildcard.")
    deny: tuple[str, ...] = Field((), description="Tools that may not, whatever allows them.")
    require_approval: tuple[str, ...] = Field((), description="Tools that a person must approve.")
    max_rounds: Positive = Field(description="Model replies in one node.")
    max_calls_per_run: Count = Field(description="Tool calls by this profile's models in a run.")
    max_calls_per_tool: dict[str, Count] = Field({}, description="The same, for single tools.")
    tool_descriptions: dict[str, ToolDescription] = Field(
        {}, description="Replacement descriptions, by tool."
    )

    def permits(self, name: str) -> bool:
        is_allowed = name in STEERING or grants_tool(self.allow, name)
        is_allowed = is_allowed and (name != SEARCH_LORE or name in self.allow)
        return is_allowed and not names_tool(self.deny, name)


class SkillRules(Model):
    visible: tuple[str, ...] = Field(description="Skills that may be read; `*` is a wildcard.")
    deny: tuple[str, ...] = Field((), description="Skills that may not, whatever shows them.")
    max_read_chars_per_call: Positive = Field(description="Characters that one call returns.")
    max_read_chars_per_run: Count = Field(description="Characters that a run's calls return.")

    def permits(self, name: str) -> bool:
        return names_tool(self.visible, name) and not names_tool(self.deny, name)


class Artifact(Model):
    id: str = Field(description="The artifact's name.")
    path: str = Field(description="The workspace file that holds it.")
    target: Literal["messageBody", "display", "extra", "hidden"] = Field(
        "messageBody",
        description="The message's text; shown but never prompted; its metadata; or the journal.",
    )
    required: bool = Field(False, description="Whether a commit fails without it.")


class ModelRetry(Model):
    max_retries: Count = Field(description="Further attempts after a transient error.")
    interval_ms: Count = Field(description="The wait before each, unless the provider names one.")


class RunRules(Model):
    presentation: Literal["foreground", "background"] = Field(
        description="A foreground run must commit a reply; a background run need not."
    )
    hydrate_rounds: Count = Field(description="Rounds in which edited files are echoed back.")
    model_retry: ModelRetry = Field(description="How transient model errors are retried.")


class Check(Model):
    that: Expression = Field(description="An expression that must be true.")
    message: str = Field("", description="What the model is told when it is not.")


class Repeat(Model):
    max: Positive = Field(description="The most passes.")
    until: Expression | None = Field(None, description="An expression, tested after each pass.")


class ForEach(Model):
    items: Expression = Field(alias="in", description="An expression that gives a list.")
    name: str = Field("item", alias="as", description="The name of each item.")
    max: Positive = Field(description="The most items. With more, the node fails.")


class SwitchRules(Model):
    allow: tuple[str, ...] = Field(description="Profiles that an unlocked node may switch to.")
    max_switches: Count = Field(description="Switches in one node.")
    fallback_models: tuple[str, ...] = Field((), description="Roles to try when retries run out.")


class DelegationRules(Model):
    subagents: tuple[str, ...] = Field(description="Profiles that may be given a task.")
    handoff: tuple[str, ...] = Field(description="Profiles that may take an unlocked node over.")
    max_tasks: Count = Field(description="Tasks that one node may give out.")


class PresetPrompt(Model):
    id: str = Field(description="Its name. A card may replace `main` and `jailbreak`.")
    text: str = Field(description="Text with SillyTavern's macros, not a template.")
    role: Speaker = Field(default="system", description="Whose message it becomes.")
    depth: Count | None = Field(
        default=None, description="Put it this many messages from the chat's end."
    )
    overridable: bool = Field(default=True, description="Whether a card may replace it.")
    triggers: tuple[GenerationType, ...] = Field(default=(), description="Use it only for these.")


class BaseComponent(Model):
    role: Speaker | None = Field(None, description="Whose message it becomes; usually `system`.")
    depth: Count | None = Field(None, description="Put it this many messages from the chat's end.")
    required: bool = Field(False, description="Whether the run fails if it is missing or dropped.")
    budget: Positive | None = Field(None, description="Its share of the prompt, in tokens.")
    priority: int = Field(0, description="When the frame is full, lower priorities give way.")
    overflow: Literal["truncate", "summarize", "drop", "fail"] | None = Field(
        None,
        description="What happens when it does not fit. History and lore are truncated by default, "
        "and others dropped.",
    )


class AgentInstructions(BaseComponent):
    type: Literal["AgentInstructions"] = Field(description="The profile's `agentSystemPrompt`.")


class PresetInstructions(BaseComponent):
    type: Literal["PresetInstructions"] = Field(description="The preset's prompts.")
    prompt: str | None = Field(None, description="One of them; else all not placed elsewhere.")


CardField = Literal["description", "personality", "scenario", "examples", "note"]


class CharacterInstructions(BaseComponent):
    type: Literal["CharacterInstructions"] = Field(description="The character card.")
    field: CardField | None = Field(None, description="One part; else all not placed elsewhere.")


class UserProfile(BaseComponent):
    type: Literal["UserProfile"] = Field(description="The user's persona.")


class WorldInfo(BaseComponent):
    type: Literal["WorldInfo"] = Field(description="The lorebook entries that were activated.")
    position: Literal["before", "after"] | None = Field(
        None, description="Only the entries meant for before the character, or all the others."
    )
    format: str = Field("{0}", description="Text around the entries, which stand for `{0}`.")


class ChatHistory(BaseComponent):
    type: Literal["ChatHistory"] = Field(description="The chat's latest messages.")
    last: Count | None = Field(None, description="At most this many messages.")


class WorkspaceTree(BaseComponent):
    type: Literal["WorkspaceTree"] = Field(description="The names and sizes of visible files.")


class WorkspaceFile(BaseComponent):
    type: Literal["WorkspaceFile"] = Field(description="The text of workspace files.")
    path: str = Field(description="A file, or a pattern.")


class SkillComponent(BaseComponent):
    type: Literal["Skill"] = Field(description="A skill's instructions, or the list of skills.")
    name: str | None = Field(None, description="The skill; else the list of those visible.")


class ToolDefinitions(BaseComponent):
    type: Literal["ToolDefinitions"] = Field(description="The node's tools, listed in words.")


class ToolResults(BaseComponent):
    type: Literal["ToolResults"] = Field(description="What earlier calls of this run returned.")
    tools: tuple[str, ...] = Field(("*",), description="Only these tools; `*` is a wildcard.")


class PlanComponent(BaseComponent):
    type: Literal["Plan"] = Field(description="The plan's steps, and which is under way.")


class DiffSummary(BaseComponent):
    type: Literal["DiffSummary"] = Field(description="How this run has changed visible files.")


class TextComponent(BaseComponent):
    type: Literal["Text"] = Field(description="Text of your own.")
    text: str = Field(description="A template.")


_Server = Annotated[str, Field(pattern=r"^[\w-]+$", description="Its name in the host's config.")]


class McpResource(BaseComponent):
    type: Literal["McpResource"] = Field(description="The text of an MCP server's resource.")
    server: _Server
    uri: str = Field(min_length=1, description="One of those that the server lists.")

    @property
    def subject(self) -> str:
        return self.uri

    @property
    def key(self) -> str:
        return f"{self.server}: {self.uri}"


class McpPrompt(BaseComponent):
    type: Literal["McpPrompt"] = Field(description="The messages of an MCP server's prompt.")
    server: _Server
    name: str = Field(min_length=1, description="One of those that the server lists.")
    args: dict[str, str] = Field({}, description="Its arguments: plain text, not templates.")

    @property
    def subject(self) -> str:
        return self.name

    @property
    def key(self) -> str:
        args = json.dumps(self.args, ensure_ascii=False, sort_keys=True)
        return f"{self.server}: {self.name} {args}"


McpComponent = McpResource | McpPrompt

Component = Annotated[
    AgentInstructions
    | PresetInstructions
    | CharacterInstructions
    | UserProfile
    | WorldInfo
    | ChatHistory
    | WorkspaceTree
    | WorkspaceFile
    | SkillComponent
    | ToolDefinitions
    | ToolResults
    | PlanComponent
    | DiffSummary
    | TextComponent
    | McpResource
    | McpPrompt,
    Field(discriminator="type"),
]


class Frame(Model):
    budget: Positive = Field(description="Tokens for the opening prompt.")
    components: tuple[Component, ...] = Field(description="What goes into it, in order.")
