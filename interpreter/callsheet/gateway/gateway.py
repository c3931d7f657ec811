"""Bind roles to models, and hold the servers that their channels share."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import AsyncExitStack
from pathlib import Path

from msgspec.structs import replace

from callsheet.core.errors import ModelError, UsageError
from callsheet.core.model import ModelBinding, Price, Usage
from callsheet.core.ports import ModelChannel
from callsheet.core.spelling import suggest
from callsheet.gateway.channel import Channel, Server
from callsheet.gateway.credentials import read_credentials
from callsheet.gateway.prices import listed_price
from callsheet.gateway.settings import Connection, ModelSettings

_CLAUDE_CACHE_WRITE = 1.25
"""Times the price of input, for the five-minute cache."""


class Gateway:
    def __init__(
        self,
        connections: Mapping[str, Connection],
        models: Mapping[str, ModelSettings],
        denied_connections: Iterable[str] = (),
        cache_dir: Path | None = None,
        request_log: Path | None = None,
    ) -> None:
        self._request_log = request_log
        self._connections = connections
        self._models = models
        self._denied = frozenset(denied_connections)
        self._cache_dir = cache_dir
        self._servers: dict[tuple[str, str], Server] = {}
        self._starting: dict[tuple[str, str], asyncio.Lock] = defaultdict(asyncio.Lock)
        self._cleanup = AsyncExitStack()

    async def bind(self, role: str, dearest: bool = False) -> ModelBinding:
        """The role's model, ready to be asked. Raises `UsageError` if it cannot be.

        `dearest` is for a run that reserves cost: a listed price is then taken at its highest.
        """
        return await self.prepare(self.configured(role, dearest))

    def configured(self, role: str, dearest: bool = False) -> ModelBinding:
        """As `bind`, from the configuration and the price list alone: it needs no key."""
        if not (model := self._models.get(role) or self._models.get("*")):
            raise UsageError(
                "model.role_unbound",
                f"No model is bound to the role `{role}`.{_alternatives(role, self._models)} "
                "Pass `--model` (such as `--model local` or `--model openai/NAME`), "
                'or add the role, or `"*"`, under `models` in config.yaml. '
                "`callsheet doctor` says where that file goes.",
            )
        price = Price(**model.price.model_dump(by_alias=False)) if model.price else None
        if price is None and (connection := self._connections.get(model.connection)):
            price = listed_price(connection.base_url, model.model_id, dearest)
        if price and price.cache_write is None and "claude" in model.model_id:
            price = replace(price, cache_write=price.input * _CLAUDE_CACHE_WRITE)
        return ModelBinding(model.connection, model.model_id, model.context_window, price)

    async def prepare(self, model: ModelBinding) -> ModelBinding:
        """Make the model ready, and learn its window if it can tell. Raises `UsageError`."""
        # A denied connection is left untouched: the run fails if it comes to ask it.
        if model.connection in self._denied:
            return model
        server = await self._server(model.connection, model.model_id, model.context_window)
        return replace(model, context_window=server.context_window or model.context_window)

    def open_channel(self, model: ModelBinding, node_id: str = "") -> ModelChannel:
        return Channel(model, self._reach, node_id, self._request_log)

    async def aclose(self) -> None:
        """Close every connection and stop the embedded models."""
        self._servers.clear()
        await self._cleanup.aclose()

    async def _reach(self, model: ModelBinding) -> Server:
        """The server of a binding, which may come from a journal and not from `bind`."""
        if model.connection in self._denied:
            message = f"The host's policy denies the connection `{model.connection}`."
            error = ModelError("policy.connection_denied", message)
        else:
            try:
                return await self._server(model.connection, model.model_id, model.context_window)
            except UsageError as cause:
                error = ModelError(cause.code, cause.message)
        error.usage = Usage()
        raise error

    async def _server(self, name: str, model_id: str, window: int | None) -> Server:
        async with self._starting[name, model_id]:
            if not (server := self._servers.get((name, model_id))):
                server = self._servers[name, model_id] = await self._start(name, model_id, window)
                self._cleanup.push_async_callback(server.aclose)
            return server

    async def _start(self, name: str, model_id: str, window: int | None) -> Server:
        if not (connection := self._connections.get(name)):
            raise unknown_connection(name, model_id, self._connections)
        if connection.base_url:
            return Server(connection, read_credentials(name, connection))
        from callsheet.gateway.embedded import serve

        serving = serve(connection, model_id, window, self._cache_dir)
        return await self._cleanup.enter_async_context(serving)


def unknown_connection(name: str, model_id: str, known: Mapping[str, Connection]) -> UsageError:
    return UsageError(
        "model.connection_unknown",
        f"The model `{model_id}` needs the connection `{name}`, which is not under "
        f"`connections`.{_alternatives(name, known)}",
    )


def _alternatives(name: str, known: Mapping[str, object]) -> str:
    if near := suggest(name, known):
        return f" Did you mean `{near}`?"
    return f" Configured: {', '.join(known)}." if known else ""
