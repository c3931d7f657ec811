"""The keys of a `Test`: a short chat, what the models say in it, and what must come of it."""

from typing import Annotated, Any, Self, TypeAlias

from pydantic import BeforeValidator, Field, model_validator

from callsheet.core import limits
from callsheet.core.chat import GenerationType
from callsheet.spec.base import Model
from callsheet.spec.settings import Count, Expression, Positive


class ScriptedCall(Model):
    tool: str = Field(description="The tool that the model calls.")
    args: Any = Field({}, description="Its arguments. Text is sent as it is, valid JSON or not.")
    invented: bool = Field(False, description="Whether the tool is meant not to exist.")


class Scripted(Model):
    text: str = Field("", description="What the model says.")
    fields: dict[str, Any] | None = Field(
        None, alias="json", description="The model's JSON reply, which must fit `returns`."
    )
    calls: tuple[ScriptedCall, ...] = Field((), description="The tools that the model calls.")
    error: str | None = Field(None, description="The call fails, with this error code.")
    retryable: bool = Field(False, description="Whether that error is one that is retried.")
    dice: tuple[Positive, ...] | None = Field(
        None, description="How each die falls in the node's next `dice.roll`."
    )
    result: Any = Field(None, description="What the node's next tool from outside the run gives.")

    @model_validator(mode="after")
    def _is_one_thing(self) -> Self:
        given = self.model_fields_set
        shapes = ({"text", "calls"}, {"fields"}, {"error", "retryable"}, {"dice"}, {"result"})
        if not (given - {"retryable"} and any(given <= shape for shape in shapes)):
            raise ValueError("give one of text, `json`, `calls`, `error`, `dice` and `result`")
        return self


def _spelt_out(value: Any) -> Any:
    return {"text": value} if isinstance(value, str) else value


ScriptItem: TypeAlias = Annotated[
    Scripted, BeforeValidator(_spelt_out, json_schema_input_type=str | Scripted)
]


class Said(Model):
    user: str | None = Field(None, description="A message of the user's.")
    assistant: str | None = Field(None, description="A reply.")

    @model_validator(mode="after")
    def _has_one_speaker(self) -> Self:
        if (self.user is None) == (self.assistant is None):
            raise ValueError("give either `user` or `assistant`")
        return self


class Turn(Model):
    message: str | None = Field(None, min_length=1, description="What the user says.")
    swipe: bool = Field(False, description="Writes another version of the last reply.")
    generation: GenerationType | None = Field(None, description="Another kind of run.")
    inputs: dict[str, Any] = Field({}, description="The plan's inputs, over those of the test.")
    script: dict[str, tuple[ScriptItem, ...]] = Field(
        {}, description="By node: its replies, dice and tool results, in order."
    )
    reject: tuple[str, ...] = Field((), description="Nodes whose approvals are refused.")
    edits: dict[str, dict[str, str]] = Field(
        {}, description="By node: the files that a person writes before approving it."
    )
    expect: tuple[Expression, ...] = Field((), description="What must be true after the turn.")


class TestDocument(Model):
    plan: str | None = Field(None, description="A Plan or Profile; else the one that `run` runs.")
    inputs: dict[str, Any] = Field({}, description="The plan's inputs, for every turn.")
    state: dict[str, Any] = Field({}, description="State fields as the first turn finds them.")
    files: dict[str, str] = Field({}, description="What it finds in persist/ and mcp/, by path.")
    char: str | None = Field(None, min_length=1, description="The character's name.")
    user: str | None = Field(None, min_length=1, description="The user's name.")
    earlier_turns: Count = Field(
        0, le=limits.TEST_EARLIER_TURNS, description="Turns of filler with which the chat begins."
    )
    history: tuple[Said, ...] = Field((), description="Messages before the first turn.")
    turns: tuple[Turn, ...] = Field(min_length=1, description="The runs, in order, in one chat.")
