"""Putting SIGTERM off until running handlers have finished."""

import asyncio
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_CLEAN_UP_SECONDS = 5.0  # the time that a program has to end by itself once `run` has returned

# A process may run several buses, and has one signal handler.
_deferring: set[object] = set()
_waiting: set[asyncio.Future[None]] = set()
_received = threading.Event()


@contextmanager
def deferring_sigterm() -> Iterator[None]:
    """Only in the main thread, and not in a program that handles the signal itself."""
    free = signal.getsignal(signal.SIGTERM) in (signal.SIG_DFL, _on_signal)
    if not free or threading.current_thread() is not threading.main_thread():
        yield
        return
    token = object()
    _deferring.add(token)
    if not _received.is_set():
        signal.signal(signal.SIGTERM, _on_signal)
    try:
        yield
    finally:
        _deferring.remove(token)
        if not _deferring and signal.getsignal(signal.SIGTERM) is _on_signal:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if not _deferring and _received.is_set():
            # The program may go on, as when `run` is a background task, but it was told to end.
            timer = threading.Timer(_CLEAN_UP_SECONDS, os.kill, (os.getpid(), signal.SIGTERM))
            timer.daemon = True
            timer.start()


@contextmanager
def sigterm() -> Iterator[asyncio.Future[None]]:
    """A future that is done once SIGTERM has come."""
    future = asyncio.get_running_loop().create_future()
    _waiting.add(future)
    try:
        with deferring_sigterm():
            yield future
    finally:
        _waiting.remove(future)


def _on_signal(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # so a second one ends the process at once
    _received.set()
    for future in list(_waiting):
        future.get_loop().call_soon_threadsafe(future.cancel)
