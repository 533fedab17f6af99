"""OpenTelemetry spans for publishing, routing and handling, by the messaging conventions.

No span holds a payload or an error's text. Nothing is imported or recorded until the program has set a
tracer provider.
"""

import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

from sembus_core.protocol.artifacts import Artifact, StoredArtifact

if TYPE_CHECKING:
    from opentelemetry.context import Context
    from opentelemetry.trace import Span

_NOTHING = nullcontext()


def is_on() -> bool:
    # A program that has not imported the API has set no provider.
    trace = sys.modules.get("opentelemetry.trace")
    provider = getattr(trace, "get_tracer_provider", None)  # absent while another thread imports it
    if trace is None or provider is None:
        return False
    return type(provider()) not in (trace.ProxyTracerProvider, trace.NoOpTracerProvider)


def sending(artifacts: Sequence[Artifact], agent: str) -> AbstractContextManager[Sequence[Artifact]]:
    """Around storing artifacts. It gives them back with the context of their span, to be stored so."""
    return _sending(artifacts, agent) if is_on() else nullcontext(artifacts)


def processing(
    artifacts: Sequence[StoredArtifact], agent: str, subscription: str, attempt: int
) -> AbstractContextManager[None]:
    """Around one attempt at a delivery. The handler's own spans and outputs become its children."""
    return _processing(artifacts, agent, subscription, attempt) if is_on() else _NOTHING


def failed(error_type: str) -> None:
    """Mark the current attempt as failed."""
    if is_on():
        from opentelemetry.trace import get_current_span

        _mark_failed(get_current_span(), error_type)


def routed(artifact: StoredArtifact, since_ns: int, outcome: dict[str, Any]) -> None:
    """Record that a traced artifact is routed. The keys of `outcome` become attributes under `sembus.`."""
    if artifact.traceparent and is_on():
        attributes = {f"sembus.{name}": value for name, value in outcome.items() if value is not None}
        parent = _context_of(artifact)
        _start("route", "INTERNAL", [artifact], parent, attributes, start_time=since_ns or None).end()


def outgoing_context(artifact: Artifact) -> dict[str, str]:
    """The W3C headers for a call that is made for an artifact."""
    if not is_on():
        return _carrier_of(artifact)
    from opentelemetry.trace import get_current_span

    return _carrier_for(get_current_span()) or _carrier_of(artifact)


@contextmanager
def _sending(artifacts: Sequence[Artifact], agent: str) -> Iterator[Sequence[Artifact]]:
    by_parent: dict[str | None, list[Artifact]] = {}
    for artifact in artifacts:
        by_parent.setdefault(artifact.traceparent, []).append(artifact)
    with ExitStack() as spans:
        carriers = {}
        for traceparent, batch in by_parent.items():
            attributes = {"messaging.operation.type": "send", "messaging.client.id": agent}
            span = _start("publish", "PRODUCER", batch, _parent_of_publish(batch[0]), attributes)
            spans.enter_context(_ending(span))
            carriers[traceparent] = _carrier_for(span)
        yield [artifact.model_copy(update=carriers[artifact.traceparent]) for artifact in artifacts]


def _parent_of_publish(artifact: Artifact) -> "Context | None":
    """None stands for the current span, which in a handler is nearer than the context that is inherited."""
    from opentelemetry.trace import get_current_span

    given = _context_of(artifact)
    trace_id = get_current_span(given).get_span_context().trace_id
    return None if trace_id in (0, get_current_span().get_span_context().trace_id) else given


@contextmanager
def _processing(
    artifacts: Sequence[StoredArtifact], agent: str, subscription: str, attempt: int
) -> Iterator[None]:
    from opentelemetry.trace import Link, get_current_span, use_span

    attributes = {
        "messaging.operation.type": "process",
        "messaging.client.id": agent,
        "messaging.destination.subscription.name": subscription,
        "sembus.attempt": attempt,
    }
    traced = [each for each in artifacts if each.traceparent]
    links = [Link(get_current_span(_context_of(each)).get_span_context()) for each in traced]
    parent = _context_of((traced or artifacts)[0])
    span = _start("process", "CONSUMER", artifacts, parent, attributes, links=links)
    with _ending(span), use_span(span, record_exception=False, set_status_on_exception=False):
        yield


def _start(
    operation: str,
    kind: str,
    artifacts: Sequence[Artifact],
    parent: "Context | None",
    attributes: dict[str, Any],
    **options: Any,
) -> "Span":
    from opentelemetry.trace import SpanKind, get_tracer

    first = artifacts[0]
    destination = first.type if all(each.type == first.type for each in artifacts) else None
    named: dict[str, Any] = {
        "messaging.system": "sembus",
        "messaging.operation.name": operation,
        "messaging.destination.name": destination,
    }
    if len(artifacts) > 1:
        named["messaging.batch.message_count"] = len(artifacts)
    else:
        named["messaging.message.id"] = first.id
        named["messaging.message.conversation_id"] = first.thread or first.correlation_id
    attributes = {name: value for name, value in named.items() if value is not None} | attributes
    name = f"{operation} {destination}" if destination else operation
    return get_tracer("sembus").start_span(name, parent, SpanKind[kind], attributes, **options)


@contextmanager
def _ending(span: "Span") -> Iterator[None]:
    try:
        yield
    except Exception as error:
        _mark_failed(span, type(error).__name__)
        raise
    finally:
        span.end()


def _mark_failed(span: "Span", error_type: str) -> None:
    from opentelemetry.trace import StatusCode

    span.set_attribute("error.type", error_type)
    span.set_status(StatusCode.ERROR)


def _carrier_of(artifact: Artifact) -> dict[str, str]:
    fields = {"traceparent": artifact.traceparent, "tracestate": artifact.tracestate}
    return {name: value for name, value in fields.items() if value}


def _carrier_for(span: "Span") -> dict[str, str]:
    from opentelemetry.trace import set_span_in_context
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    carrier: dict[str, str] = {}
    TraceContextTextMapPropagator().inject(carrier, set_span_in_context(span))
    return carrier


def _context_of(artifact: Artifact) -> "Context":
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    return TraceContextTextMapPropagator().extract(_carrier_of(artifact))
