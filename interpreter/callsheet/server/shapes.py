"""The host API's bodies. What comes in is checked by pydantic; what goes out is a record."""

from typing import Annotated, Any, Self

import msgspec
from fastapi import Response
from pydantic import BaseModel, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

from callsheet.core.chat import GenerationType, Speaker
from callsheet.core.errors import Failure
from callsheet.core.events import Level
from callsheet.core.records import JsonObject, Record
from callsheet.host.runs import RunUsage
from callsheet.host.starting.requests import RunOptions
from callsheet.store.runs import RunInfo

LARGEST_NUMBER = 2**53
RECORD_SCHEMAS: JsonObject = {}
"""What `answers` has referred to, for the OpenAPI document's components."""
_REFERENCE = "#/components/schemas/{name}"

Name = Annotated[str, Field(max_length=2_000)]
Seq = Annotated[int, Field(ge=0, le=LARGEST_NUMBER)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, alias_generator=to_camel)

    @model_validator(mode="before")
    @classmethod
    def _is_unicode(cls, given: object) -> object:
        """JSON can spell half of a surrogate pair, which nothing further in could store."""
        if isinstance(given, bytes):
            raise ValueError("send it with `Content-Type: application/json`")
        msgspec.json.encode(given)
        return given


class GivenMessage(Body):
    role: Speaker
    content: str


class RunBody(Body):
    plan: Name = Field(description="A served plan's name.")
    chat: str | None = Field(None, description="The chat to answer, made if it is new.")
    message: str | None = Field(None, description="What the user says.")
    messages: list[GivenMessage] | None = Field(None, description="A prompt, in place of a chat.")
    inputs: JsonObject | None = None
    generation: GenerationType | None = None
    user: str | None = Field(None, description="The user's name.")
    persona: str | None = Field(None, description="The user's description.")

    @property
    def options(self) -> RunOptions:
        return RunOptions(
            chat=self.chat,
            message=self.message,
            messages=None if self.messages is None else [vars(each) for each in self.messages],
            inputs=self.inputs,
            generation=self.generation,
            user=self.user,
            persona=self.persona,
        )


class PreviewBody(RunBody):
    node: Name = Field(description="A model node. One of a sub-plan is `CALLER/ID`.")


class Decision(Body):
    node: Name | None = Field(None, description="Which request is meant, if there are several.")
    seq: Seq | None = Field(None, description="Makes sure that it is the one that was shown.")


class ApproveBody(Decision):
    edits: dict[str, str] | None = Field(None, description="New text, by workspace path.")


class RejectBody(Decision):
    reason: str = ""


class RollbackBody(Body):
    to: Name | Seq = Field("end", description="`start`, `end`, a checkpoint or a node.")
    take_back_reply: bool = False


class ForkBody(Body):
    node: Name
    inputs: JsonObject | None = None
    save: bool = True
    plan: Name | None = Field(None, description="A served plan, in place of the run's own.")


class LintBody(Body):
    plan: Name | None = Field(None, description="A served plan's name.")
    text: str | None = Field(None, description="YAML, which is checked as a lone file.")

    @model_validator(mode="after")
    def _names_one(self) -> Self:
        if (self.plan is None) == (self.text is None):
            raise ValueError("give either `plan` or `text`")
        return self


class Shown(Record, frozen=True, omit_defaults=False):
    pass


class Problem(Shown, frozen=True):
    code: str
    severity: str
    message: str
    file: str
    line: int
    column: int
    help: str


class PlanInfo(Shown, frozen=True):
    name: str
    title: str
    inputs: dict[str, JsonObject]
    """Each one's JSON Schema. One without a `default` is required."""
    diagnostics: list[Problem]
    """Empty unless it is broken."""


class PlanDetails(PlanInfo, frozen=True):
    state: dict[str, JsonObject] = {}
    roles: tuple[str, ...] = ()
    nodes: dict[str, str] = {}
    """Each node's kind, by the name that a fork or a preview takes."""


class RunDetails(RunInfo, frozen=True, kw_only=True):
    reply: str | None
    outputs: JsonObject
    usage: RunUsage
    error: Failure | None


class RunEvent(Shown, frozen=True):
    seq: int
    run_id: str
    timestamp: str
    level: Level
    type: str
    payload: JsonObject


class FileInfo(Shown, frozen=True):
    path: str
    chars: int


class FileText(Shown, frozen=True):
    path: str
    text: str


def answers(shape: object, status: int = 200) -> dict[int | str, dict[str, Any]]:
    """For a route's `responses`: FastAPI cannot describe a record by itself."""
    return {status: {"content": {"application/json": {"schema": _schema_of(shape)}}}}


def streams(shape: object) -> dict[int | str, dict[str, Any]]:
    """The same for server-sent events, each of whose `data` has that shape."""
    data = {"contentMediaType": "application/json", "contentSchema": _schema_of(shape)}
    fields = {"id": {"type": "string"}, "data": {"type": "string", **data}}
    event = {"type": "object", "properties": fields}
    return {200: {"content": {"text/event-stream": {"schema": event}}}}


def _schema_of(shape: object) -> JsonObject:
    (schema,), components = msgspec.json.schema_components([shape], ref_template=_REFERENCE)
    RECORD_SCHEMAS.update(components)
    return schema


def as_json(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, media_type="application/json")
