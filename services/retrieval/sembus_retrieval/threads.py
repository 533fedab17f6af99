"""Lets one search of a large index use several cores. FAISS and tantivy release the GIL while they search."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

T = TypeVar("T")

_MOST_HELPERS = 4
# The caller works too. More threads than cores would only contend for the GIL.
_HELPERS = ThreadPoolExecutor(min(max((os.cpu_count() or 1) - 1, 1), _MOST_HELPERS), "searching")


def together(actions: Sequence[Callable[[], T]]) -> list[T]:
    """The result of each action. The caller runs the first, and any that no helper has begun by then."""
    futures = [_HELPERS.submit(action) for action in actions[1:]]
    try:
        results = [action() for action in actions[:1]]
        pending = list(zip(futures, actions[1:], strict=True))
        own = {future: action() for future, action in reversed(pending) if future.cancel()}
        return results + [own[future] if future in own else future.result() for future in futures]
    finally:
        wait([future for future in futures if not future.cancel()])  # none may outlive its turn at the index
