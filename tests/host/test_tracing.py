import asyncio
import json
import os
import subprocess
import sys
import threading
from collections import Counter

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes
from opentelemetry.trace import NoOpTracerProvider

import callsheet
from callsheet.core import limits
from tests.engine.test_steering import HYBRID, update
from tests.host.plans import REPLY, asked, refusal
from tests.support.collector import Collector, attributes
from tests.support.model import COMMIT, FINISH, Answer, Held, Status, call, write

NESTED = """
nodes:
  - {id: draft, prompt: Draft.}
  - id: finish
    nodes: [{id: say, prompt: Reply., writeTo: output/main.md, approvalRequired: %s}]
"""
WHOLE = """
invoke_workflow scene
  invoke_agent draft
    chat scripted
  group finish
    invoke_agent say
      chat scripted
  tool (commit)
    execute_tool workspace.commit
""".strip().splitlines()


@pytest.fixture(autouse=True)
def collector(monkeypatch):
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        monkeypatch.delenv(name)
    with Collector() as collector:
        for name, value in collector.variables.items():
            monkeypatch.setenv(name, value)
        yield collector


def traced(stage, provider=None):
    config = stage.model.config() | {"traces": provider is None}
    return callsheet.Host(stage.home, config=config, tracer_provider=provider)


async def play(stage, spec, *replies, provider=None, **options):
    stage.model.says(*replies)
    async with traced(stage, provider) as host:
        return await stage.watch(host, await host.start(stage.compile(spec), **options))


def tree(spans):
    """It holds that they are one trace, with each span once and none astray."""

    def below(parent, indent):
        for span in sorted(spans, key=lambda span: span.start_time_unix_nano):
            if span.parent_span_id == parent:
                code = attributes(span).get("error.type")
                assert (span.status.code == span.status.STATUS_CODE_ERROR) == bool(code)
                yield f"{indent}{span.name}" + (f" !{code}" if code else "")
                yield from below(span.span_id, indent + "  ")

    lines = list(below(b"", ""))
    assert len(lines) == len(spans) == len({span.span_id for span in spans})
    assert len({span.trace_id for span in spans}) == 1
    return lines


def providing(exporter):
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    return provider


async def test_a_run_is_a_trace_in_the_conventions(stage, collector, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-team=bards")
    played = await play(stage, NESTED % "false", Answer("One.", usage=(70, 7)), "Two.", chat="c")
    assert tree(collector.spans) == WHOLE
    path, headers, _ = collector.posts[0]
    assert (path, headers["x-team"]) == ("/v1/traces", "bards")
    assert attributes(collector.batches[0].resource)["service.name"] == "callsheet"

    chat, root = collector.spans[0], collector.spans[-1]
    assert chat.kind == chat.SPAN_KIND_CLIENT
    expected = {
        "callsheet.run.id": played.run_id,
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "scripted",
        "gen_ai.usage.input_tokens": 70,
        "gen_ai.usage.output_tokens": 7,
    }
    assert expected.items() <= attributes(chat).items()
    times = (root.start_time_unix_nano / 1e9, root.end_time_unix_nano / 1e9)
    assert times == pytest.approx((played.events[0].time, played.events[-1].time), abs=1e-5, rel=0)
    used = {key for span in collector.spans for key in attributes(span) if "gen_ai" in key}
    assert used <= {name for name in vars(gen_ai_attributes).values() if isinstance(name, str)}


async def test_no_text_of_a_run_is_in_its_spans(stage, model, collector):
    replies = [call("SECRET_tool"), write("SECRET", "SECRET/a.md"), write("SECRET"), COMMIT]
    refused = Status(400, "SECRET")
    await play(stage, "default-writer", *replies, refused, chat="SECRET", message="SECRET")
    lines = [line.strip() for line in tree(collector.spans)]
    assert "execute_tool (by-model) !tool.unknown" in lines
    assert attributes(collector.spans[-1])["callsheet.status"] == "partial_success"

    edit = update({"id": "secret", "prompt": "SECRET"}, {"id": "draft"})
    await play(stage, HYBRID, "SECRET", edit + FINISH, "SECRET", "SECRET", {"n": 1})
    assert {"invoke_agent (by-model)", "invoke_agent draft"} < {s.name for s in collector.spans}
    assert not any(b"secret" in body.lower() for *_, body in collector.posts)


async def test_a_run_that_waits_and_moves_is_one_trace(stage, model, collector):
    waiting = await play(stage, NESTED % "true", "One.", "Two.")
    assert [span.name for span in collector.spans] == ["chat scripted", "invoke_agent draft"]
    async with traced(stage) as host:
        await (await host.approve(waiting.run_id)).result()
    assert tree(collector.spans) == WHOLE


async def test_the_next_process_reports_a_call_that_was_cut_off(stage, model, collector):
    model.says(held := Held(), "Done.")
    async with traced(stage) as host:
        run = await host.start(stage.compile(REPLY))
        await asked(held)
        await host.suspend(0)
    async with traced(stage) as host:
        await (await host.resume(run.id)).result()
    assert tree(collector.spans)[2:4] == [
        "    chat scripted !model.interrupted",
        "    chat scripted",
    ]


async def test_a_cancel_ends_what_was_under_way(stage, collector):
    guarded = "{extends: default-writer, tools: {requireApproval: [workspace.write_file]}}"
    node = "{id: say, prompt: Hi., expectedArtifacts: [output/main.md]}"
    waiting = await play(stage, f"profileId: {guarded}\nnodes: [{node}]", write())
    async with traced(stage) as host:
        await host.cancel(waiting.run_id)
    assert tree(collector.spans)[-1] == "    execute_tool workspace.write_file"
    endings = [attributes(span)["callsheet.status"] for span in collector.spans[1:]]
    assert endings == ["stopped", "stopped", "cancelled"]


@pytest.mark.parametrize("is_fork", [False, True])
async def test_offspring_report_only_their_own_work(stage, model, collector, is_fork):
    failed = await play(stage, NESTED % "false", "One.", Status(400), "Two.")
    parent = collector.spans[-1]
    assert tree(collector.spans)[0].startswith("invoke_workflow scene !model.")
    collector.posts.clear()
    async with traced(stage) as host:
        run = await (host.fork(failed.run_id, "say") if is_fork else host.resume(failed.run_id))
    spans = collector.spans
    assert tree(spans) == [WHOLE[0], *WHOLE[3:]]
    assert {attributes(span)["callsheet.run.id"] for span in spans} == {run.id}
    assert min(span.start_time_unix_nano for span in spans) >= parent.end_time_unix_nano
    (link,) = spans[-1].links
    assert (link.trace_id, link.span_id) == (parent.trace_id, parent.span_id)
    assert spans[-1].trace_id != parent.trace_id


async def test_a_sampler_keeps_or_drops_a_run_whole(stage, model, collector, monkeypatch):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", "parentbased_traceidratio")
    monkeypatch.setenv("OTEL_TRACES_SAMPLER_ARG", "0.5")
    plan = stage.compile(
        "nodes: [{id: a, tool: workspace.write_file, args: {path: output/main.md, content: A}}]"
    )
    async with traced(stage) as host:
        await asyncio.gather(*(host.start(plan) for _ in range(30)))
    sizes = Counter(span.trace_id for span in collector.spans)
    assert 0 < len(sizes) < 30
    assert set(sizes.values()) == {5}


async def test_a_programs_provider_is_used_and_left_as_it_was(stage, collector):
    provider = providing(exporter := InMemorySpanExporter())
    await play(stage, "default-writer", write(), COMMIT, FINISH, provider=provider)
    *_, root = ours = exporter.get_finished_spans()
    assert (len(ours), collector.posts) == (8, [])
    scope = root.instrumentation_scope
    provider.get_tracer(scope.name, scope.version, scope.schema_url).start_span("later").end()
    assert exporter.get_finished_spans()[-1].context.trace_id != root.context.trace_id


async def test_a_collector_that_hangs_holds_nothing_up(stage, collector, monkeypatch, caplog):
    monkeypatch.setattr(limits, "SPAN_FLUSH_SECONDS", 0.05)
    monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "1")
    collector.answers.clear()
    assert (await play(stage, REPLY, "Done.")).status == "completed"
    assert (collector.posts, "did not take" in caplog.text) == ([], True)
    collector.answers.set()
    for thread in threading.enumerate():
        if thread.name == "callsheet-traces":
            thread.join()


async def test_a_provider_that_blocks_costs_spans_and_no_run(stage, monkeypatch, caplog):
    monkeypatch.setattr(limits, "QUEUED_SPANS", 2)
    freed, exporter = threading.Event(), InMemorySpanExporter()
    exporter.export = lambda spans: freed.wait(30)
    stage.model.says("Done.")
    async with traced(stage, providing(exporter)) as host:
        played = await stage.watch(host, await host.start(stage.compile(REPLY)))
        freed.set()
    assert (played.status, caplog.text.count("being dropped")) == ("completed", 1)


@pytest.mark.parametrize(
    ("name", "value"), [("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"), ("OTEL_BSP_MAX_QUEUE_SIZE", "-1")]
)
async def test_a_bad_variable_is_refused_before_a_run_begins(stage, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    async with traced(stage) as host:
        assert (await refusal(host.start(stage.compile(REPLY)))).code == "config.invalid"
        assert await host.runs() == []
        assert (await refusal(host.health())).code == "config.invalid"


async def test_a_provider_must_be_the_sdks_and_the_extra_installed(stage, monkeypatch):
    assert "sdk" in (await refusal(play(stage, REPLY, provider=NoOpTracerProvider()))).message
    monkeypatch.setitem(sys.modules, "opentelemetry.exporter.otlp.proto.http.trace_exporter", None)
    assert ".[cluster]" in (await refusal(play(stage, REPLY))).message


def test_off_imports_nothing(stage, model):
    model.says("Done.")
    program = (
        "import callsheet, json, sys\n"
        "print(callsheet.run(sys.argv[1], config=json.loads(sys.argv[2])).reply)\n"
        "print([name for name in sys.modules if 'opentelemetry' in name or 'host.spans' in name])"
    )
    command = [sys.executable, "-c", program, stage.file(REPLY), json.dumps(model.config())]
    assert subprocess.check_output(command, text=True).split() == ["Done.", "[]"]
