"""W3C trace context. What is malformed is discarded, as the standard asks, and never refused."""

import re

_PARENT = re.compile(r"(?!ff)[0-9a-f]{2}-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}(-[!-~]*)?")
_STATE = re.compile(r"[ -~\t]*")
_STATE_CHARS = 512


def trace_context(traceparent: str | None, tracestate: str | None) -> dict[str, str]:
    """The valid ones of the two, by name. A long state loses its last, which are its oldest, entries."""
    parent = _PARENT.fullmatch((traceparent or "").strip())
    if not parent or (parent[1] is not None and parent[0].startswith("00")):
        return {}
    state = (tracestate or "").strip()
    if len(state) > _STATE_CHARS:
        state = state[: _STATE_CHARS + 1].rpartition(",")[0]
    return {"traceparent": parent[0]} | ({"tracestate": state} if state and _STATE.fullmatch(state) else {})
