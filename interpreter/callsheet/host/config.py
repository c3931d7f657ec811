"""The host's configuration: what a run may spend, and on what. No pack can change it."""

import os
from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, Self, TypeAlias

from pydantic import Field, ValidationError, field_validator, model_validator

from callsheet.core.errors import UsageError
from callsheet.core.spelling import suggest
from callsheet.core.tools import Catalogue, family_of, is_mcp, names_tool
from callsheet.gateway import Connection, ModelSettings, shorthand
from callsheet.host.store_settings import StoreSettings
from callsheet.host.temporal_settings import TemporalSettings
from callsheet.mcp.settings import McpServer, ServerName
from callsheet.spec.base import Model
from callsheet.spec.settings import Budget
from callsheet.tools import BUILTIN_TOOLS

_DEFAULT_BUDGET = {"maxModelCalls": 200, "maxTokens": 4_000_000, "maxSeconds": 1800}


def misspelling(patterns: Iterable[str], tools: Catalogue) -> str | None:
    """A misspelt name would leave the tool allowed. Another family may be another host's."""
    families = set(map(family_of, tools))
    for pattern in patterns:
        family = family_of(pattern)
        is_ours = pattern.isidentifier() or family in families or suggest(family, families)
        if is_ours and not is_mcp(pattern) and not any(names_tool([pattern], n) for n in tools):
            near = suggest(pattern, tools)
            hint = f"did you mean `{near}`" if near else f"use {', '.join(tools)}"
            return f"an entry names no tool: {hint}"
    return None


class Policy(Model):
    deny_tools: tuple[str, ...] = Field(default=(), description="Tools that no run may call.")
    deny_connections: tuple[str, ...] = Field(
        default=(), description="Connections that no run may use."
    )
    budget: Budget | None = Field(
        default=None, description="Limits on each run, over the defaults."
    )

    @field_validator("deny_tools")
    @classmethod
    def _names_real_tools(cls, patterns: tuple[str, ...]) -> tuple[str, ...]:
        # A family such as `chart` may be the host's own, so the host checks the rest.
        families = set(map(family_of, BUILTIN_TOOLS))
        certain = (p for p in patterns if family_of(p) in families or p.isidentifier())
        if fault := misspelling(certain, BUILTIN_TOOLS):
            raise ValueError(fault)
        return patterns

    @property
    def limits(self) -> dict[str, float]:
        own = self.budget.model_dump(exclude_unset=True) if self.budget else {}
        return _DEFAULT_BUDGET | own


class HostConfig(Model):
    connections: dict[str, Connection] = Field({}, description="Model servers, by name.")
    models: dict[str, ModelSettings] = Field({}, description='By role; "*" binds all others.')
    mcp_servers: dict[ServerName, McpServer] = Field({}, description="MCP servers, by name.")
    policy: Policy = Field(default_factory=Policy, description="What every run must obey.")
    store: StoreSettings | None = Field(None, description="PostgreSQL, in place of SQLite.")
    temporal: TemporalSettings | None = Field(None, description="Have workers drive the runs.")
    request_log: str | None = Field(
        None, min_length=1, description="A file, from the home folder, for every model request."
    )
    traces: bool = Field(
        False, strict=True, description="Export OpenTelemetry spans, as the OTEL_* variables say."
    )

    @model_validator(mode="after")
    def _denies_real_servers(self) -> Self:
        for pattern in filter(is_mcp, self.policy.deny_tools):
            _, server, *tool = pattern.split(".", 2)
            is_known = any(names_tool([server], name) for name in self.mcp_servers)
            if server != "*" and not (is_known and (any(tool) or server.endswith("*"))):
                names = ", ".join(self.mcp_servers) or "none"
                shape = f"use `mcp.*`, `mcp.SERVER.*` or `mcp.SERVER.NAME` (servers: {names})"
                raise ValueError(f"an entry of `policy.denyTools` names no MCP tool: {shape}")
        return self

    def with_model(self, text: str) -> "HostConfig":
        """Every role bound to one model: a role, `CONNECTION/NAME`, or a provider's shorthand."""
        name, _, model_id = text.partition("/")
        connections = self.connections
        if text in self.models:
            model = self.models[text]
        elif name in connections and model_id:
            known = (
                m for m in self.models.values() if (m.connection, m.model_id) == (name, model_id)
            )
            model = next(
                known, ModelSettings.model_validate({"connection": name, "modelId": model_id})
            )
        else:
            name, connection, model = shorthand(text)
            connections = {**connections, name: connection}
        return self.model_copy(update={"connections": connections, "models": {"*": model}})


ConfigSource: TypeAlias = str | PathLike[str] | Mapping[str, Any] | HostConfig | None


def home_folder(chosen: str | PathLike[str] | None = None) -> Path:
    if chosen := chosen or os.environ.get("CALLSHEET_HOME"):
        return Path(chosen).expanduser().absolute()
    from platformdirs import user_data_path

    return user_data_path("callsheet", appauthor=False)


def config_file(source: ConfigSource, home: Path) -> Path | None:
    if source is None:
        return path if (path := home / "config.yaml").exists() else None
    return None if isinstance(source, Mapping | HostConfig) else Path(source)


def load_config(source: ConfigSource, home: Path) -> HostConfig:
    if file := config_file(source, home):
        from callsheet.spec.host_settings import load_settings

        return load_settings(file, HostConfig)
    try:
        return HostConfig.model_validate(source or {})
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        message = f"The configuration is not valid. {'; '.join(faults)}."
        raise UsageError("config.invalid", message, fixer="host") from None
