"""`sembus attach`: a worker that passes deliveries on over HTTP. Nothing else in the bus calls out."""

import os

# The SDK's own tracing wraps each of its methods, and would record errors that hold users' text.
os.environ.setdefault("OTEL_INSTRUMENTATION_A2A_SDK_ENABLED", "false")
