"""Lets one search of a large index use several cores. FAISS and tantivy release the GIL while they search."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")

_HELPERS = ThreadPoolExecutor(4, "searching")


@contextmanager
def meanwhile(actions: Sequence[Callable[[], T]]) -> Iterator[list[Future[T]]]:
    """Run the actions beside the block. They end with it, so that none outlives its turn at the index."""
    futures = [_HELPERS.submit(action) for action in actions]
    try:
        yield futures
    finally:
        wait(futures)
