"""Each group as an A2A agent. The gateway remembers no task: all are read from the bus."""

import os

# The SDK's own tracing wraps each of its methods, and would record errors that hold users' text.
os.environ.setdefault("OTEL_INSTRUMENTATION_A2A_SDK_ENABLED", "false")
