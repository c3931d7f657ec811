"""A Chat Completions request, and the run that it asks for."""

from typing import Any, Literal, cast

from pydantic import BaseModel, Field

from callsheet.core.chat import GenerationType
from callsheet.core.errors import UsageError
from callsheet.host.starting.requests import RunOptions
from callsheet.server.progress import without_progress

_NO_TOOLS = "A plan brings its own tools, so turn the client's function calling off."


class Part(BaseModel):
    type: str
    text: str = ""


class Turn(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str | list[Part] | None = None
    name: str | None = None
    tool_calls: list[Any] | None = None
    function_call: Any = None

    def as_message(self, place: str) -> dict[str, str]:
        if self.role in ("tool", "function") or self.tool_calls or self.function_call:
            raise _unsupported(f"{place} is a tool call or its result. {_NO_TOOLS}")
        text = self.content or ""
        if isinstance(text, list):
            for kind in (part.type for part in text if part.type != "text"):
                raise _unsupported(
                    f"{place} has a part of type {kind[:40]!r}, and a plan is given only text. "
                    "Turn off the sending of images and other media."
                )
            text = "\n".join(part.text for part in text)
        if self.role == "assistant":
            text = without_progress(text)
        elif self.name:
            # Few providers have a field for the speaker.
            text = f"{self.name}: {text}"
        return {"role": "system" if self.role == "developer" else self.role, "content": text}


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class ResponseFormat(BaseModel):
    type: str


class ChatRequest(BaseModel):
    """Other fields, such as `temperature`, are ignored: the plan sets them for each call."""

    model: str = Field(description="The name of a plan.")
    messages: list[Turn] = Field(min_length=1)
    inputs: dict[str, Any] | None = Field(None, description="The plan's inputs.")
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    n: int | None = Field(None, description="Only 1.")
    response_format: ResponseFormat | None = Field(None, description="Only `text`.")
    tools: list[Any] | None = Field(None, description="Refused.")
    functions: list[Any] | None = Field(None, description="Refused.")

    def run_options(self, chat_id: str, generation: str) -> RunOptions:
        if self.tools or self.functions:
            raise _unsupported(f"The request offers tools. {_NO_TOOLS}")
        if self.n not in (None, 1):
            raise _unsupported(f"A run writes one reply, and `n` asks for {self.n}. Set it to 1.")
        if self.response_format and self.response_format.type != "text":
            raise _unsupported(
                "A plan decides the form of its reply, so `response_format` can only be `text`."
            )
        for header, value in (("X-Chat-Id", chat_id), ("X-Generation", generation)):
            if "{{" in value:
                raise UsageError(
                    "run.invalid_request",
                    f"The {header} header still holds a macro: this client does not expand them "
                    "in headers. Remove the header.",
                )
        return RunOptions(
            messages=[turn.as_message(f"messages[{at}]") for at, turn in enumerate(self.messages)],
            inputs=self.inputs,
            recognise=True,
            chat_id=chat_id or None,
            generation=cast(GenerationType, generation) or None,  # The host checks it.
        )


def _unsupported(message: str) -> UsageError:
    return UsageError("request.unsupported", message)
