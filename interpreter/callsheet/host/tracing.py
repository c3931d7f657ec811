"""Hand the spans of the runs that this process drives to OpenTelemetry. Only tracing loads this.

The SDK is called from a thread of its own, behind a bounded queue: a program's provider may well
export each span as it ends, and a run must not wait for that.
"""

import asyncio
import logging
import os
import threading
from collections.abc import AsyncIterator, Mapping
from copy import copy
from hashlib import sha256
from importlib.metadata import version
from queue import SimpleQueue

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.trace import Tracer, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import Decision

from callsheet.core import limits
from callsheet.core.errors import UsageError
from callsheet.core.events import Event
from callsheet.engine.journal import Journal
from callsheet.gateway import Connection
from callsheet.host.views.spans import ROOT, Span, Spans

_SCHEMA = "https://opentelemetry.io/schemas/1.41.0"
_PROTOCOL = "http/protobuf"

_log = logging.getLogger(__name__)


class Tracing:
    """With no `provider`, it makes one from the OTEL_* variables. A given one stays open."""

    def __init__(self, provider: trace.TracerProvider | None) -> None:
        self._owned = None
        if provider is None:
            provider = self._owned = _provider_from_variables()
        if not isinstance(provider, TracerProvider):
            message = "`tracer_provider` must be an `opentelemetry.sdk.trace.TracerProvider`."
            raise UsageError("call.invalid_option", message, fixer="host")
        self._tracer = provider.get_tracer("callsheet", version("callsheet"), _SCHEMA)
        self._queue: SimpleQueue[Span | None] = SimpleQueue()
        self._followers: set[asyncio.Task[None]] = set()
        self._has_dropped = False
        self._sender = threading.Thread(target=self._send, name="callsheet-traces", daemon=True)
        self._sender.start()

    def follow(self, journal: Journal, connections: Mapping[str, Connection]) -> None:
        """What the journal holds already was for an earlier process, or a parent, to report."""
        events = journal.subscribe(0, deltas=False)
        task = asyncio.create_task(self._fold(events, journal.durable_seq, Spans(connections)))
        self._followers.add(task)
        task.add_done_callback(self._followers.discard)

    async def aclose(self) -> None:
        if self._followers:
            await asyncio.wait(self._followers, timeout=limits.SPAN_FLUSH_SECONDS)
        self._queue.put(None)
        await asyncio.to_thread(self._sender.join, limits.SPAN_FLUSH_SECONDS)
        if self._sender.is_alive():
            _log.warning("The collector did not take the last spans in time.")

    async def _fold(self, events: AsyncIterator[Event], reported: int, spans: Spans) -> None:
        async for event in events:
            for span in spans.add(event):
                if event.seq > reported:
                    self._offer(span)

    def _offer(self, span: Span) -> None:
        if self._queue.qsize() < limits.QUEUED_SPANS:
            self._queue.put(span)
        elif not self._has_dropped:
            self._has_dropped = True
            _log.warning("Spans are being dropped: the tracer provider does not keep up.")

    def _send(self) -> None:
        while span := self._queue.get():
            try:
                # With OTEL_SDK_DISABLED it is a tracer that does nothing.
                if isinstance(self._tracer, Tracer):
                    _record(self._tracer, span)
            except Exception:
                _log.exception("The tracer provider failed on a span of %s.", span.run_id)
        if self._owned:
            self._owned.shutdown()


class _Ids(IdGenerator):
    """Hashed, since a sampler needs all of an id's bits to be random, and a UUID's are not."""

    def __init__(self, run_id: str, seq: int) -> None:
        self._run_id, self._seq = run_id, seq

    def generate_trace_id(self) -> int:
        return int.from_bytes(sha256(self._run_id.encode()).digest()[:16])

    def generate_span_id(self) -> int:
        return int.from_bytes(sha256(f"{self._run_id}:{self._seq}".encode()).digest()[:8])


def _record(shared: Tracer, span: Span) -> None:
    # The API has no way to choose a span's id, and the provider's own generator must stay.
    tracer = copy(shared)
    tracer.id_generator = _Ids(span.run_id, span.seq)
    context = Context()
    if span.parent is not None:
        parent = trace.NonRecordingSpan(_reference(tracer, span.run_id, span.parent))
        context = trace.set_span_in_context(parent, context)
    links = [trace.Link(_reference(tracer, span.forked_from, ROOT))] if span.forked_from else []
    kind = trace.SpanKind.CLIENT if span.is_remote_call else trace.SpanKind.INTERNAL
    made = tracer.start_span(span.name, context, kind, span.attributes, links, _nanos(span.start))
    if "error.type" in span.attributes:
        made.set_status(trace.StatusCode.ERROR)
    made.end(_nanos(span.end))


def _reference(tracer: Tracer, run_id: str, seq: int) -> trace.SpanContext:
    """A root is recorded last, so the sampler is asked now what it will say of the trace."""
    ids = _Ids(run_id, seq)
    trace_id = ids.generate_trace_id()
    verdict = tracer.sampler.should_sample(Context(), trace_id, "invoke_workflow")
    is_sampled = verdict.decision is Decision.RECORD_AND_SAMPLE
    flags = trace.TraceFlags(trace.TraceFlags.SAMPLED if is_sampled else trace.TraceFlags.DEFAULT)
    return trace.SpanContext(trace_id, ids.generate_span_id(), is_remote=False, trace_flags=flags)


def _nanos(seconds: float) -> int:
    return round(seconds * 1e6) * 1000


def _provider_from_variables() -> TracerProvider:
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

    names = ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL")
    if (name := next(filter(os.environ.get, names), None)) and os.environ[name] != _PROTOCOL:
        message = f"Traces go out as `{_PROTOCOL}`, and {name} asks for something else."
        raise UsageError("config.invalid", message, fixer="host")
    try:
        resource = Resource.create()
        if str(resource.attributes[SERVICE_NAME]).startswith("unknown_service"):
            resource = resource.merge(Resource({SERVICE_NAME: "callsheet"}))
        # Its exit handler would wait half a minute for a dead collector.
        provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    except ValueError as error:
        message = f"An OTEL_* variable is not valid: {error}"
        raise UsageError("config.invalid", message, fixer="host") from None
    return provider
