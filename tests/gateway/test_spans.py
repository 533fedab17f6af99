"""One trace across processes. The services export theirs over OTLP, and the worker's stay in memory."""

import asyncio
import subprocess
import sys
from types import SimpleNamespace

import httpx
import pytest
from opentelemetry import trace
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

from sembus import Delivery
from tests.support.agents import serving
from tests.support.stack import Stack, eventually, free_port

TRACE_ID = "4bf92f3577b34da6a3ce929d0e0e4736"
CALLER_SPAN = "00f067aa0ba902b7"


@pytest.fixture
def in_memory(monkeypatch):
    """The API's own setter works only once in a process."""
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    return exporter


def summary(span):
    parent = f"{span.parent.span_id:016x}" if span.parent else None
    return SimpleNamespace(
        name=span.name, id=f"{span.context.span_id:016x}", parent=parent, whole=span.to_json()
    )


async def test_one_trace_leads_from_an_http_publish_through_a_retry_to_the_answer(tmp_path, in_memory):
    port, exported = free_port(), []

    async def collect(request):
        for resource in ExportTraceServiceRequest.FromString(await request.body()).resource_spans:
            for span in (each for scope in resource.scope_spans for each in scope.spans):
                ids = {"id": span.span_id.hex(), "parent": span.parent_span_id.hex()}
                if span.trace_id.hex() == TRACE_ID:
                    exported.append(SimpleNamespace(name=span.name, whole=str(span), **ids))
        return Response()

    env = {
        "SEMBUS_EMBEDDER": "none",
        "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{port}",
        "OTEL_BSP_SCHEDULE_DELAY": "50",
        "no_proxy": "*",
    }
    with Stack(tmp_path, ("gateway", "router"), env) as stack:
        collector = Starlette(routes=[Route("/v1/traces", collect, methods=["POST"])])
        async with (
            serving(collector, port),
            stack.bus("worker") as bus,
            httpx.AsyncClient(trust_env=False) as http,
        ):

            @bus.consumes("Question", backoff=0)
            async def billing(question: dict, delivery: Delivery):
                if delivery.attempt == 1:
                    raise TimeoutError(question["text"])
                return f"about your {question['text']}"

            await bus.publish({}, type="Start")
            running = asyncio.create_task(bus.run())
            headers = {"traceparent": f"00-{TRACE_ID}-{CALLER_SPAN}-01"}
            question = {"type": "Question", "payload": "secret refund"}
            answer = await http.post(f"{stack.http_url()}/v1/ask", json=question, headers=headers)
            assert TRACE_ID in answer.json()["traceparent"]

            def spans():
                own = [
                    each
                    for each in in_memory.get_finished_spans()
                    if each.context.trace_id == int(TRACE_ID, 16)
                ]
                return [*exported, *map(summary, own)]

            def ancestors(span):
                parent = next((each for each in spans() if each.id == span.parent), None)
                return [parent.name, *ancestors(parent)] if parent else [span.parent]

            await eventually(lambda: sum(each.name.endswith(("Question", "Answer")) for each in spans()) == 5)
            await eventually(lambda: all(ancestors(each)[-1] == CALLER_SPAN for each in spans()))
            running.cancel()

    below_publish = [each for each in spans() if ancestors(each)[0] == "publish Question"]
    assert [each.name for each in below_publish] == ["route Question", "process Question", "process Question"]
    _, first, second = below_publish
    assert '"error.type": "TimeoutError"' in first.whole and "error.type" not in second.whole
    assert [each.parent for each in spans() if each.name == "publish Answer"] == [second.id]
    assert not any("secret" in each.whole for each in spans())


def test_a_program_without_a_provider_imports_nothing_for_it_and_a_gateway_no_sdk():
    program = (
        "import sys; from sembus import Bus; assert 'opentelemetry' not in sys.modules;"
        "import sembus_gateway.__main__; assert not {'a2a', 'mcp', 'opentelemetry.sdk'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
