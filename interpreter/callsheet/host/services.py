"""A host's configuration, store and gateway. Each is opened when it is first needed."""

from collections.abc import Callable, Iterable
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from callsheet.compiler.graph import CompiledPlan
from callsheet.core.errors import UsageError, missing_extra
from callsheet.core.ports import ChatStore
from callsheet.core.tools import Catalogue, names_tool
from callsheet.engine.effects import Ports, StandIn
from callsheet.engine.journal import Journal
from callsheet.gateway import Gateway
from callsheet.host.config import ConfigSource, HostConfig, load_config, misspelling
from callsheet.host.standings import Standings
from callsheet.host.starting.settled import SettledPlans
from callsheet.host.store_settings import StoreSettings
from callsheet.host.toolbox import Toolbox, Tools, require_tools
from callsheet.mcp import McpServers
from callsheet.store import Store
from callsheet.tools.outcome import Caller
from callsheet.tools.outside import call_builtin

if TYPE_CHECKING:
    from opentelemetry.trace import TracerProvider

    from callsheet.host.dispatch import Dispatcher
    from callsheet.host.tracing import Tracing


class Services:
    def __init__(
        self,
        home: Path,
        config: ConfigSource,
        model: str | None,
        chats: ChatStore | None,
        on_chat_busy: Callable[[], None] | None,
        tools: Tools = (),
    ) -> None:
        self._home = home
        self._config_source = config
        self.model = model
        self._own_chats = chats
        self._on_chat_busy = on_chat_busy
        self._gateways: dict[str | None, Gateway] = {}
        self.opened = AsyncExitStack()
        self._stand_in: StandIn | None = None
        self.tracer_provider: TracerProvider | None = None
        self.before_driving: Callable[[str], None] = lambda run_id: None
        self.settled = SettledPlans()
        self.toolbox = Toolbox(tools)
        self.catalogue: Catalogue = self.toolbox.catalogue

    def rehearse(self, gateway: Gateway, stand_in: StandIn) -> None:
        """Have these answer in place of every model and outside tool."""
        self._gateways[self.model], self._stand_in = gateway, stand_in

    @cached_property
    def config(self) -> HostConfig:
        return self._config_with(self.model)

    @cached_property
    def shorthand(self) -> str | None:
        """The host's `model`, if that brings a connection which the configuration lacks."""
        return self.model if self.config.connections != self.written.connections else None

    @cached_property
    def denied_tools(self) -> tuple[str, ...]:
        if fault := misspelling(self.config.policy.deny_tools, self.catalogue):
            raise UsageError("config.invalid", f"In policy.denyTools, {fault}.", fixer="host")
        return self.denied_among(())

    def denied_among(self, more: Iterable[str]) -> tuple[str, ...]:
        """Of the host's own tools and those."""
        names, patterns = dict.fromkeys((*self.catalogue, *more)), self.config.policy.deny_tools
        return tuple(name for name in names if names_tool(patterns, name))

    @property
    def store_settings(self) -> StoreSettings | None:
        return self.written.store

    @cached_property
    def store(self) -> Store:
        settings = self.store_settings
        store = Store(self._home, settings.database() if settings else None)
        self.opened.push_async_callback(store.aclose)
        return store

    @cached_property
    def standings(self) -> Standings:
        return Standings(self.store.runs)

    @cached_property
    def dispatcher(self) -> "Dispatcher | None":
        """None if this host drives its own runs."""
        if (settings := self.written.temporal) is None:
            return None
        if not find_spec("temporalio"):
            raise missing_extra("cluster.not_installed", "cluster")
        from callsheet.host.dispatch import Dispatcher

        return Dispatcher(settings, self._home)

    @cached_property
    def mcp(self) -> McpServers:
        servers = McpServers(self.written.mcp_servers, self._home)
        self.opened.push_async_callback(servers.aclose)
        return servers

    @property
    def chats(self) -> ChatStore:
        return self.store.chats if self._own_chats is None else self._own_chats

    @property
    def gateway(self) -> Gateway:
        return self.gateway_for(None)

    def gateway_for(self, shorthand: str | None) -> Gateway:
        """A run that was started with a shorthand goes on with it, whichever host resumes it."""
        model = shorthand or self.model
        if model not in self._gateways:
            config = self._config_with(model)
            log = self._home / Path(config.request_log).expanduser() if config.request_log else None
            denied = config.policy.deny_connections
            gateway = Gateway(config.connections, config.models, denied, request_log=log)
            self.opened.push_async_callback(gateway.aclose)
            self._gateways[model] = gateway
        return self._gateways[model]

    def require_tools(self, plan: CompiledPlan, context: object) -> None:
        """Refuse now what would otherwise fail a run that has been paid for."""
        require_tools(plan.granted_tools, self.catalogue)
        allowed = plan.granted_tools - set(self.denied_tools)
        if self.written.temporal:
            self.toolbox.refuse_context(allowed, context)
        self.toolbox.require_context(allowed, context)
        _ = self.tracing

    def trace(self, journal: Journal) -> None:
        if self.tracing:
            config = self._config_with(journal.state.created.shorthand or self.model)
            self.tracing.follow(journal, config.connections)

    def hold_chat(self, workspace_id: str) -> AbstractAsyncContextManager[None]:
        return self.store.handovers.hold_chat(workspace_id, self._on_chat_busy)

    def ports_for(self, shorthand: str | None) -> Ports:
        gateway, store = self.gateway_for(shorthand), self.store
        callers: dict[str, Caller] = {"builtin": call_builtin, "mcp": self.mcp.call}
        return Ports(gateway, self.chats, store.memos, store.skills, callers, self._stand_in)

    @cached_property
    def tracing(self) -> "Tracing | None":
        if self.tracer_provider is None and not self.written.traces:
            return None
        try:
            from callsheet.host.tracing import Tracing

            tracing = Tracing(self.tracer_provider)
        except ModuleNotFoundError:
            raise missing_extra("traces.not_installed", "cluster") from None
        self.opened.push_async_callback(tracing.aclose)
        return tracing

    @cached_property
    def written(self) -> HostConfig:
        """The configuration as it was first read, without the host's `model`."""
        return load_config(self._config_source, self._home)

    def _config_with(self, model: str | None) -> HostConfig:
        return self.written.with_model(model) if model else self.written
