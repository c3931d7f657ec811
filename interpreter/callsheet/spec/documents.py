"""The keys of each kind of document, less the `kind` and `id` that head it.

Nodes, and documents written inline, are validated one by one as they are resolved, so that a fault
in one does not hide the others. Their annotations here serve the JSON Schema.
"""

import re
from typing import Annotated, Any, Literal, TypeAlias, TypeVar

from pydantic import AfterValidator, ConfigDict, Field, SkipValidation, model_validator

from callsheet.spec.base import Model
from callsheet.spec.settings import (
    Amount,
    Artifact,
    Budget,
    Check,
    Count,
    Expression,
    ForEach,
    Frame,
    ModelRetry,
    Positive,
    PresetPrompt,
    Repeat,
    RunRules,
    Sampling,
    SkillRules,
    ToolRules,
)
from callsheet.spec.test_documents import TestDocument

M = TypeVar("M", bound=Model)

RETRIES = 2


def _partial(model: type[M]) -> type[M]:
    """Lets each key be left out, to be inherited. It still cannot be null."""
    for field in model.model_fields.values():
        if field.is_required():
            field.default = None
    return model


def _check_id(text: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,99}", text):
        raise ValueError("an id is up to 100 letters, digits, `_`, `-` and `.`")
    return text


Id: TypeAlias = Annotated[str, AfterValidator(_check_id)]
Fields: TypeAlias = dict[str, SkipValidation[str | dict[str, Any]]]
Root: TypeAlias = Literal["output", "scratch", "plan", "summaries", "persist"]


class Header(Model):
    kind: Literal["Plan", "Profile", "ContextFrame", "ToolPolicy", "Preset", "Test"] = Field(
        description="Plan, Profile, ContextFrame, ToolPolicy, Preset or Test."
    )
    id: Id = Field(description="The name by which other documents refer to this one.")


@_partial
class PresetDocument(Sampling):
    prompts: tuple[PresetPrompt, ...] = Field((), description="Texts for a frame to place.")


@_partial
class ToolPolicyDocument(ToolRules):
    pass


@_partial
class FrameDocument(Frame):
    pass


@_partial
class SkillsSection(SkillRules):
    pass


@_partial
class RetrySection(ModelRetry):
    pass


@_partial
class RunSection(RunRules):
    model_retry: RetrySection = Field(description="How transient model errors are retried.")


@_partial
class SwitchSection(Model):
    max_switches: Count = Field(description="Switches in one node.")
    fallback_models: tuple[Id, ...] = Field(
        (), description="Roles to go on with, in order, when a model's retries run out."
    )
    allow: "tuple[ProfileReference, ...]" = Field(
        (), description="Profiles that an unlocked node may switch to."
    )


@_partial
class DelegationSection(Model):
    max_tasks: Count = Field(description="Tasks that one node may give out.")
    subagents: "tuple[ProfileReference, ...]" = Field(
        (), description="Profiles that may be given a task."
    )
    handoff: "tuple[ProfileReference, ...]" = Field(
        (), description="Profiles that may take an unlocked node over."
    )


@_partial
class SummarySection(Model):
    profile_id: "ProfileReference" = Field(description="The Profile that writes the summaries.")


@_partial
class InstructionsSection(Model):
    agent_system_prompt: str = Field(description="A template: how the model is to work.")


@_partial
class WorkspaceSection(Model):
    visible_roots: tuple[Root, ...] = Field(description="The folders that may be read.")
    writable_roots: tuple[Root, ...] = Field(description="The folders that may be written.")


@_partial
class OutputSection(Model):
    artifacts: tuple[Artifact, ...] = Field(description="The files that make up the reply.")


@_partial
class ProfileDocument(Model):
    extends: "ProfileReference | None" = Field(
        None,
        description="The profile to start from: maps merge, lists replace, `deny` accumulates.",
    )
    description: str = Field(description="What models that may call on it are told.")
    model: Id = Field(description="A role, which the host binds to a model.")
    preset: SkipValidation[str | PresetDocument] = Field(description="A Preset: samplers, prompts.")
    instructions: InstructionsSection = Field(description="What the model is told.")
    context: SkipValidation[str | FrameDocument] = Field(
        description="A ContextFrame: what goes into the prompt."
    )
    tools: SkipValidation[str | ToolPolicyDocument] = Field(
        description="A ToolPolicy: which tools may be called, and how often."
    )
    skills: SkillsSection = Field(description="Which skills may be read, and how much of them.")
    workspace: WorkspaceSection = Field(description="Which folders may be read and written.")
    plan: "PlanReference | None" = Field(
        None, description="The Plan to follow when this profile is run."
    )
    summary: SummarySection = Field(description="Who sums up a chat that outgrows the frame.")
    switch: SwitchSection = Field(description="Which profiles its model may go on under.")
    delegation: DelegationSection = Field(description="Which profiles it may give work to.")
    output: OutputSection = Field(description="What is committed.")
    budget: Budget = Field(description="What this profile may spend in a run.")
    run: RunSection = Field(description="How a run behaves.")


ProfileReference: TypeAlias = SkipValidation[str | ProfileDocument]


class NodeDocument(Model):
    id: Id = Field(description="The node's name. Later nodes read its result as `nodes.ID`.")
    title: str = Field("", description="What people are shown while it runs.")
    locked: bool = Field(True, description="Whether the model is held to the node as written.")
    when: Expression | None = Field(None, description="The node is skipped unless this is true.")
    timeout_seconds: Amount | None = Field(None, description="The node fails if it takes longer.")
    approval_required: bool = Field(False, description="Whether a person must approve it first.")
    on_failure: Literal["fail", "skip"] = Field(
        "fail", description="Whether a failure is passed on, or the node is undone and skipped."
    )
    cache_key: Expression | None = Field(
        None, description="While this is unchanged, the chat reuses the node's result and writes."
    )


class ModelNodeDocument(NodeDocument):
    prompt: str = Field(description="A template: what the model is asked to do.")
    profile_id: ProfileReference | None = Field(
        None, description="The Profile to work under; else the plan's, else `writer`."
    )
    model: Id | None = Field(None, description="A role, in place of the profile's.")
    context: SkipValidation[str | FrameDocument] | None = Field(
        None, description="A ContextFrame, in place of the profile's."
    )
    reads: tuple[str, ...] = Field((), description="Files or patterns to place in the prompt.")
    write_to: str | None = Field(None, description="The file to which the reply is saved.")
    returns: Fields | None = Field(
        None, description="The fields of a JSON reply, each with a type name or a JSON Schema."
    )
    allowed_tools: tuple[str, ...] | None = Field(
        None, description="Which of the profile's tools it may call; `*` is a wildcard."
    )
    visible_files: tuple[str, ...] | None = Field(
        None, description="Patterns that narrow which files it may read."
    )
    writable_files: tuple[str, ...] = Field((), description="Further files that it may write.")
    expected_artifacts: tuple[str, ...] = Field((), description="Files that it must write.")
    checks: tuple[Check, ...] = Field((), description="What must be true before it ends.")
    retries: Count = Field(
        RETRIES, description="Further tries after a failed check or invalid JSON."
    )
    max_rounds: Positive | None = Field(None, description="Model replies; else the profile's.")
    context_budget: Positive | None = Field(None, description="Tokens for its prompt.")
    history: Count | None = Field(None, description="The most chat messages that it is shown.")


class ToolNodeDocument(NodeDocument):
    tool: str = Field(description="The tool to call, with no model.")
    args: dict[str, Any] = Field({}, description="Its arguments. Each text is a template.")


class SetNodeDocument(NodeDocument):
    assignments: dict[str, Expression] = Field(
        alias="set", min_length=1, description="State fields, or paths in them, with expressions."
    )


class SubPlanNodeDocument(NodeDocument):
    plan_id: "PlanReference" = Field(description="The Plan to run, on the same workspace.")
    args: dict[str, Any] = Field(
        {}, alias="with", description="That plan's inputs. Each text is a template."
    )


LeafDocument: TypeAlias = (
    ModelNodeDocument | ToolNodeDocument | SetNodeDocument | SubPlanNodeDocument
)
Nodes: TypeAlias = Annotated[
    tuple[SkipValidation["LeafDocument | GroupNodeDocument"], ...], Field(min_length=1)
]


class GroupNodeDocument(NodeDocument):
    nodes: Nodes = Field(description="Nodes to run in order.")
    repeat: Repeat | None = Field(None, description="Runs them again, until a condition holds.")
    for_each: ForEach | None = Field(None, description="Runs them once for each item of a list.")
    parallel: bool = Field(False, description="Whether they run at the same time.")


class PlanDocument(Model):
    mode: Literal["strict", "hybrid", "free"] = Field(
        "strict", description="The model may change no steps, the unlocked ones, or all of them."
    )
    profile_id: ProfileReference | None = Field(
        None, description="The Profile of the run, and of nodes that name none."
    )
    inputs: Fields = Field(
        {}, description="What the caller gives: each field with a type name or a JSON Schema."
    )
    state: Fields = Field(
        {}, description="What is kept for each chat: each field's JSON Schema, with a `default`."
    )
    outputs: dict[str, Expression] = Field(
        {}, description="What the caller gets: each name with an expression."
    )
    commit: bool = Field(True, description="Whether the reply is saved to the chat.")
    budget: Budget | None = Field(None, description="What a run may spend.")
    nodes: Nodes = Field(description="The steps, in order.")

    model_config = ConfigDict(
        json_schema_extra={
            "required": [],
            "if": {"properties": {"mode": {"const": "free"}}, "required": ["mode"]},
            "else": {"required": ["nodes"]},
        }
    )

    @model_validator(mode="before")
    @classmethod
    def _free_needs_no_nodes(cls, data: Any) -> Any:
        is_free = isinstance(data, dict) and data.get("mode") == "free"
        return data | {"nodes": [{}]} if is_free and data.get("nodes") in (None, []) else data


PlanReference: TypeAlias = SkipValidation[str | PlanDocument]


class PackDocument(Model):
    name: str = Field(min_length=1, description="The pack's name.")
    main: SkipValidation[str | PlanDocument | ProfileDocument] = Field(
        description="The plan or profile to run."
    )
    card: str | None = Field(None, description="A character card: a file in the pack.")
    lorebooks: tuple[str, ...] = Field((), description="Lorebooks: files in the pack.")


BODIES: dict[str, type[Model]] = {
    "Plan": PlanDocument,
    "Profile": ProfileDocument,
    "ContextFrame": FrameDocument,
    "ToolPolicy": ToolPolicyDocument,
    "Preset": PresetDocument,
    "Test": TestDocument,
}
NODE_KINDS: dict[str, tuple[str, type[NodeDocument]]] = {
    "model": ("prompt", ModelNodeDocument),
    "tool": ("tool", ToolNodeDocument),
    "set": ("set", SetNodeDocument),
    "plan": ("planId", SubPlanNodeDocument),
    "group": ("nodes", GroupNodeDocument),
}
"""Each kind of node, with the key that tells it."""
