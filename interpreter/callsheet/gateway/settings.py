"""The `connections` and `models` of the host configuration."""

import re
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from callsheet.spec.base import Model
from callsheet.spec.settings import Amount, Positive
from callsheet.spec.variables import Headers, Variable, VariableName, check_address

EMBEDDED_MODEL = "SmolLM2-360M-Instruct"

Rate = Annotated[float, Field(ge=0, strict=True)]


def is_proxy_address(text: str) -> bool:
    return bool(re.fullmatch(r"https?://([^\s/]+@)?[^\s/@?#]+/?", text))


class Timeouts(Model):
    connect_seconds: Amount = Field(default=15, description="To reach the server.")
    idle_seconds: Amount = Field(default=300, description="Of silence, before or during a reply.")
    total_seconds: Amount = Field(default=1800, description="For one whole reply.")


class Connection(Model):
    # A refused value may be a key, pasted in the wrong place.
    model_config = ConfigDict(hide_input_in_errors=True)

    format: Literal[
        "openai-chat", "openai-responses", "claude", "gemini", "gemini-interactions", "embedded"
    ] = Field(
        "openai-chat", description="The API that the server speaks, or `embedded` for no server."
    )
    base_url: str | None = Field(None, description="The API's address, with its version.")
    dialect: (
        Literal[
            "generic", "openai", "openrouter", "deepseek", "gemini", "ollama", "llama.cpp", "vllm"
        ]
        | None
    ) = Field(None, description="For `openai-chat`: which server it is, if its host does not say.")
    api_key_env: VariableName | None = Field(None, description="The variable that holds the key.")
    headers: Headers = Field({}, description="Sent with every request.")
    proxy: str | Variable | None = Field(None, description="The HTTP proxy to go through.")
    stream: bool = Field(True, strict=True, description="Whether replies arrive piece by piece.")
    websocket: bool = Field(
        False, strict=True, description="For `openai-responses`: keep a socket open for each node."
    )
    timeouts: Timeouts = Field(default_factory=Timeouts, description="When to give a call up.")

    @field_validator("base_url")
    @classmethod
    def _is_plain_address(cls, text: str | None) -> str | None:
        if text is None:
            return None
        check_address(text, "http://127.0.0.1:8080/v1")
        return text.rstrip("/")

    @field_validator("proxy")
    @classmethod
    def _is_plain_proxy(cls, proxy: str | Variable | None) -> str | Variable | None:
        if isinstance(proxy, str) and ("@" in proxy or not is_proxy_address(proxy)):
            raise ValueError("write http://HOST:PORT, or `{env: NAME}` for one with a password")
        return proxy

    @model_validator(mode="after")
    def _suits_its_format(self) -> Self:
        if self.format != "embedded" and not self.base_url:
            raise ValueError("`baseUrl` is missing")
        if self.format == "embedded" and (
            self.base_url or self.api_key_env or self.headers or self.proxy
        ):
            raise ValueError(
                "an embedded connection has no `baseUrl`, `apiKeyEnv`, `headers` or `proxy`"
            )
        if self.dialect and self.format != "openai-chat":
            raise ValueError("only the format `openai-chat` has a `dialect`")
        if self.websocket and self.format != "openai-responses":
            raise ValueError("only the format `openai-responses` has a `websocket`")
        return self


class PriceSettings(Model):
    input: Rate = Field(description="Per million input tokens.")
    output: Rate = Field(description="Per million output tokens.")
    cached_input: Rate | None = Field(None, description="Per million cached input tokens.")
    cache_write: Rate | None = Field(None, description="Per million tokens written to the cache.")


class ModelSettings(Model):
    connection: str = Field(description="The connection that serves the model.")
    model_id: str = Field(min_length=1, description="The provider's name for it, or a GGUF file.")
    context_window: Positive | None = Field(None, description="Tokens of prompt and reply.")
    price: PriceSettings | None = Field(None, description="What `maxCost` is counted in.")
