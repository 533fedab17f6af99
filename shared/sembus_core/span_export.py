"""Exporting the spans of a service or of `attach`, where OpenTelemetry's own variables ask for that."""

import logging
import os
from importlib.metadata import entry_points

_ENDPOINTS = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
_PROTOCOLS = ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL")

logger = logging.getLogger("sembus")


def configure_spans(service: str) -> None:
    names = _exporter_names()
    if not names or os.environ.get("OTEL_SDK_DISABLED", "").lower() == "true":
        return
    exporters = entry_points(group="opentelemetry_traces_exporter")
    missing = set(names) - exporters.names
    if missing:
        # The variables may be set for a whole cluster, and must not keep the bus from starting.
        logger.warning("no spans are exported, as the exporter %s is not installed", min(missing))
        return
    from opentelemetry import trace
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    name = os.environ.get("OTEL_SERVICE_NAME") or f"sembus-{service}"
    provider = TracerProvider(resource=Resource.create({"service.name": name}))
    for each in names:
        provider.add_span_processor(BatchSpanProcessor(exporters[each].load()()))
    trace.set_tracer_provider(provider)


def _exporter_names() -> list[str]:
    """As the SDK's entry points name them."""
    default = "otlp" if any(map(os.environ.get, _ENDPOINTS)) else "none"
    wanted = (os.environ.get("OTEL_TRACES_EXPORTER") or default).replace(",", " ").split()
    protocol = next(filter(None, map(os.environ.get, _PROTOCOLS)), "http/protobuf")
    otlp = "otlp_proto_grpc" if protocol == "grpc" else "otlp_proto_http"
    return [otlp if name == "otlp" else name for name in wanted if name != "none"]
