"""Limits on what the bus accepts. Each is far above real use, and stated in docs/limits.md."""

MAX_PAYLOAD_BYTES = 1024 * 1024
MAX_HEADER_BYTES = 16 * 1024
MAX_CAUSED_BY_BYTES = 40 * 1024  # beside the other headers; the server takes 64 KiB in all
MAX_DELAY_SECONDS = 100 * 365 * 86400
MAX_NESTING = 64
MAX_TYPE_LENGTH = 256
MAX_PASSAGES = 20_000
MAX_SPAN_FIELD_CHARS = 512

MAX_BATCH_DOCUMENTS = 100_000
MAX_BATCH_BYTES = 256 * 1024 * 1024

MAX_QUERIES = 32
MAX_EXAMPLES = 5_000
MAX_QUERY_CHARS = 20_000

MAX_CAUSAL_DEPTH = 32
MAX_FETCH = 10_000
MAX_TEXTS_PER_REQUEST = 1_024

# For each agent, on each replica of a service.
MAX_REQUESTS_IN_FLIGHT = 256
