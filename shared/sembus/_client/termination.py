"""Putting SIGTERM off until running handlers have finished."""

import asyncio
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_CLEAN_UP = 5.0  # seconds that a program has to end by itself once `run` has returned

_listeners: list[Callable[[], object]] = []  # a process may run several buses


@contextmanager
def sigterm() -> Iterator[asyncio.Future[None]]:
    """A future that SIGTERM completes. A program that handles the signal itself keeps it."""
    loop = asyncio.get_running_loop()
    received: asyncio.Future[None] = loop.create_future()
    free = signal.getsignal(signal.SIGTERM) in (signal.SIG_DFL, _on_signal)
    if not free or threading.current_thread() is not threading.main_thread():
        yield received
        return

    def listener() -> None:
        loop.call_soon_threadsafe(received.set_result, None)

    _listeners.append(listener)
    signal.signal(signal.SIGTERM, _on_signal)
    try:
        yield received
    finally:
        _listeners.remove(listener)
        if not _listeners and signal.getsignal(signal.SIGTERM) is _on_signal:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if not _listeners and received.done():
            # The program may go on, as when `run` is a background task, but it was told to end.
            timer = threading.Timer(_CLEAN_UP, os.kill, (os.getpid(), signal.SIGTERM))
            timer.daemon = True
            timer.start()


def _on_signal(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # so a second one ends the process at once
    for listener in _listeners:
        listener()
