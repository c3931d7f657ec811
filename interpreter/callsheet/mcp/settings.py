"""The `mcpServers` of the host configuration, which is the only place that a server comes from."""

import os
import re
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Self

from pydantic import AfterValidator, ConfigDict, Field, field_validator, model_validator

from callsheet.core.errors import UsageError
from callsheet.core.secrets import read_key, spellings
from callsheet.spec.base import Model
from callsheet.spec.settings import Amount
from callsheet.spec.variables import Headers, Variable, VariableName, check_address

_NO_SECRET = re.compile(
    r"(?i)\w*(PATH|HOME|DIR)|LANG|LC_\w+|TZ|TERM|SHELL|USER(NAME|PROFILE)?|LOGNAME"
    r"|TE?MP|(LOCAL)?APPDATA|SYSTEMROOT|COMSPEC|PATHEXT"
)
_SOUNDS_SECRET = re.compile(r"(?i)KEY|TOKEN|SECRET|PASS|AUTH|COOKIE")
# By how the name ends: `--key-file` and `--auth-mode` hold none.
_SECRET_ARGUMENT = re.compile(
    r"(?i)(?:key|token|secret|password|authorization|cookie)(?:=|: *)(.+)"
)
_URL_PASSWORD = re.compile(r"://[^\s/:@]*:([^\s/]+)@")


def _server_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,31}", name):
        raise ValueError("a server's name is a letter, then up to 31 letters, digits, `-` or `_`")
    return name


ServerName = Annotated[str, AfterValidator(_server_name)]


class McpServer(Model):
    # A refused value may be a key, pasted in the wrong place.
    model_config = ConfigDict(hide_input_in_errors=True)

    command: str | None = Field(None, min_length=1, description="The program, run with no shell.")
    args: tuple[str, ...] = Field((), description="The program's arguments.")
    env: dict[VariableName, str | Variable] = Field({}, description="Variables to set for it.")
    pass_env: tuple[VariableName, ...] = Field(
        (), description="The host's variables that it gets too, such as PATH. It gets no others."
    )
    cwd: str | None = Field(None, description="Where it runs: the home folder, or one from there.")
    url: str | None = Field(None, description="In place of `command`: a Streamable HTTP address.")
    api_key_env: VariableName | None = Field(
        None, description="The variable that holds a bearer token for `url`."
    )
    headers: Headers = Field({}, description="Sent with every request to `url`.")
    auto_approve: tuple[str, ...] = Field(
        (), description="Its tools that run without a person's approval. `*` is a wildcard."
    )
    idempotent: tuple[str, ...] = Field(
        (), description="Its tools that may be called again when a crash has lost the answer."
    )
    timeout_seconds: Amount = Field(60, description="For one call or listing.")
    start_seconds: Amount = Field(60, description="To start the server, or to reach it.")

    @field_validator("url")
    @classmethod
    def _is_plain_address(cls, text: str | None) -> str | None:
        if text is not None:
            check_address(text, "http://127.0.0.1:8000/mcp")
        return text

    @model_validator(mode="after")
    def _suits_its_transport(self) -> Self:
        if (self.command is None) == (self.url is None):
            raise ValueError("give either `command` or `url`")
        if self.url and (self.args or self.env or self.pass_env or self.cwd):
            raise ValueError("a server with a `url` has no `args`, `env`, `passEnv` or `cwd`")
        if self.command and (self.headers or self.api_key_env):
            raise ValueError("a server with a `command` has no `headers` or `apiKeyEnv`")
        return self


@dataclass(frozen=True, repr=False)
class Given:
    """A server's variables or headers, as the environment has them now."""

    values: dict[str, str]
    secrets: list[str]


def read_given(name: str, server: McpServer) -> Given:
    """Raises `UsageError` if a variable that the server needs is not set."""
    needs = f"The MCP server `{name}` needs"
    values = {each: os.environ[each] for each in server.pass_env if each in os.environ}
    inherited = set(values)
    for label, setting in (server.env | server.headers).items():
        if isinstance(setting, str):
            values[label] = setting
            continue
        inherited.add(label)
        if server.url:
            values[label] = read_key(setting.env, f"{needs} its header {label}", "mcp")
        elif setting.env in os.environ:
            values[label] = os.environ[setting.env]
        else:
            message = f"{needs} {label}: set the environment variable {setting.env}."
            raise UsageError("mcp.key_missing", message)
    hidden = [
        value
        for label, value in values.items()
        if _SOUNDS_SECRET.search(label) or (label in inherited and not _NO_SECRET.fullmatch(label))
    ]
    hidden += _secrets_in_arguments(server.args)
    hidden += _URL_PASSWORD.findall(" ".join([*server.args, *values.values()]))
    if key := server.api_key_env and read_key(server.api_key_env, f"{needs} a key", "mcp"):
        values["Authorization"] = f"Bearer {key}"
    return Given(values, spellings(key, hidden))


def _secrets_in_arguments(args: tuple[str, ...]) -> list[str]:
    """The values of `--api-key VALUE`, `--token=VALUE` and `Authorization: VALUE`."""
    options = (
        f"{name}={value}" for name, value in pairwise(args) if re.fullmatch(r"-[\w-]+", name)
    )
    return [found[1] for each in (*args, *options) if (found := _SECRET_ARGUMENT.search(each))]
