"""Tell Temporal that a stored run needs a worker. Only a host that is configured so loads this.

A workflow is named for the run and the number of its handover. So telling Temporal twice does no
harm, and an approval never meets the workflow that is just ending with the run's wait.
"""

import asyncio
from datetime import timedelta
from pathlib import Path

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client, TLSConfig
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.service import RPCError

from callsheet.core.errors import CallsheetError, UsageError
from callsheet.core.secrets import read_key, scrub, spellings
from callsheet.host.temporal_settings import TemporalSettings, TlsFiles

WORKFLOW = "CallsheetRun"

_CONNECT_SECONDS = 10
_CALL_SECONDS = 3


class Dispatcher:
    def __init__(self, settings: TemporalSettings, home: Path) -> None:
        self.settings = settings
        self._home = home
        variable = settings.api_key_env
        self._key = read_key(variable, "Temporal needs a key", "cluster") if variable else None
        self._client: Client | None = None

    async def connect(self) -> Client:
        """Only the first success is waited for: after it, the client reconnects by itself."""
        if self._client is None:
            settings, tls = self.settings, self._tls()
            try:
                async with asyncio.timeout(_CONNECT_SECONDS):
                    client = await Client.connect(
                        settings.address, namespace=settings.namespace, api_key=self._key, tls=tls
                    )
                    await _find_namespace(client)
            except (RPCError, RuntimeError, TimeoutError, ValueError) as error:
                raise self._unreachable(error) from None
            self._client = client
        return self._client

    async def check(self) -> None:
        try:
            await _find_namespace(await self.connect())
        except RPCError as error:
            raise self._unreachable(error) from None

    async def dispatch(self, run_id: str, handover: int) -> None:
        client, settings = await self.connect(), self.settings
        try:
            async with asyncio.timeout(_CALL_SECONDS):
                await client.start_workflow(
                    WORKFLOW,
                    args=[run_id, settings.heartbeat_seconds],
                    id=f"{run_id}/{handover}",
                    task_queue=settings.task_queue,
                    id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
                    task_timeout=timedelta(seconds=min(settings.heartbeat_seconds, 10)),
                    rpc_timeout=timedelta(seconds=_CALL_SECONDS),
                )
        except (RPCError, TimeoutError) as error:
            raise self._unreachable(error) from None

    def _tls(self) -> bool | TLSConfig | None:
        if not isinstance(files := self.settings.tls, TlsFiles):
            return files
        return TLSConfig(
            server_root_ca_cert=self._read(files.ca),
            domain=files.server_name,
            client_cert=self._read(files.cert),
            client_private_key=self._read(files.key),
        )

    def _read(self, name: str | None) -> bytes | None:
        try:
            return None if name is None else (self._home / Path(name).expanduser()).read_bytes()
        except OSError as error:
            # The setting is not quoted: a key may have been pasted in place of its path.
            message = f"A file that `temporal.tls` names cannot be read: {error.strerror}."
            raise UsageError("config.invalid", message, fixer="host") from None

    def _unreachable(self, error: Exception) -> CallsheetError:
        cause = scrub(str(error) or "it did not answer in time", spellings(self._key, []))
        message = f"Temporal at {self.settings.address} cannot be used: {cause}"
        return UsageError("cluster.unreachable", message, fixer="host", retryable=True)


async def _find_namespace(client: Client) -> None:
    asked = DescribeNamespaceRequest(namespace=client.namespace)
    await client.workflow_service.describe_namespace(asked)
