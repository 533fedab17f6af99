"""The async client for code that is not async: one loop in a thread, and proxies that wait for it."""

import asyncio
import functools
import inspect
import logging
import os
import selectors
import sys
import threading
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from typing import Any

from sembus._client.delivery import Delivery
from sembus._client.handling import current_delivery
from sembus_core.errors import InvalidInput, SembusError
from sembus_core.read_ahead import in_batches

Call = Callable[[], Awaitable[Any]]
Guard = Callable[[Any], object]  # runs ahead of each call, with the object that is called

_GATHER_SECONDS = 0.002
# A forked child shares its parent's epoll, and could take the parent's sockets out of it.
_SELECTOR = getattr(selectors, "PollSelector", selectors.SelectSelector)

logger = logging.getLogger("sembus")


class Runner:
    """The loop that all the SyncBuses of a process share."""

    def __init__(self) -> None:
        self._loop = asyncio.SelectorEventLoop(_SELECTOR())
        self._thread = threading.Thread(target=self._serve, name="sembus", daemon=True)
        self._calls: set[Future[Any]] = set()
        self._exit: BaseException | None = None
        self._queued: deque[Call] = deque()
        self._gathering = False
        self._sending = asyncio.Lock()
        self._thread.start()

    @property
    def is_current(self) -> bool:
        return threading.current_thread() is self._thread

    def wait(self, call: Call) -> Any:
        if self.is_current:
            raise InvalidInput(
                "a SyncBus cannot be called from its own `async` handler or `where`; use a `def` handler"
            )
        future = asyncio.run_coroutine_threadsafe(self._after_queued(call), self._loop)
        self._calls.add(future)
        try:
            return future.result()
        except CancelledError as error:
            raise (self._exit or error) from None
        finally:
            self._calls.discard(future)
            future.cancel()  # after Ctrl-C

    def queue(self, call: Call) -> None:
        """Run a call soon, and before any later one. Many then cost one turn of the other thread."""
        self._queued.append(call)
        if not self._gathering:
            self._gathering = True
            asyncio.run_coroutine_threadsafe(self._gather(), self._loop)

    async def _gather(self) -> None:
        await asyncio.sleep(_GATHER_SECONDS)
        self._gathering = False
        await self._run_queued()

    async def _run_queued(self) -> None:
        async with self._sending:
            while self._queued:
                try:
                    await self._queued.popleft()()
                except SembusError as error:
                    logger.warning("an acknowledgement was not sent, so its delivery comes again: %s", error)

    async def _after_queued(self, call: Call) -> Any:
        await self._run_queued()
        return await call()

    def _serve(self) -> None:
        while True:
            try:
                self._loop.run_forever()
            except (SystemExit, KeyboardInterrupt) as error:  # from a handler; it is meant for the program
                self._exit = error
                for future in list(self._calls):
                    future.cancel()


# By process, because a forked child has none of its parent's threads.
_runners: dict[int, Runner] = {}
_starting: dict[int, threading.Lock] = {}


def runner() -> Runner:
    process = os.getpid()
    if process not in _runners:
        with _starting.setdefault(process, threading.Lock()):
            if process not in _runners:
                _runners[process] = Runner()
    return _runners[process]


@functools.cache
def has_async_calls(kind: type) -> bool:
    """Whether it is one of the client's classes that need a proxy."""
    is_ours = kind.__module__.startswith(f"{__package__}.")
    return is_ours and any(map(inspect.iscoroutinefunction, vars(kind).values()))


def blocking(value: Any, guard: Guard) -> Any:
    """The value, with whatever is async about it made to wait."""
    kind: type = type(value)
    if has_async_calls(kind):
        return DeliveryProxy(value, guard) if kind is Delivery else Proxy(value, guard)
    if kind is list:
        return [blocking(item, guard) for item in value]
    if hasattr(kind, "__aiter__"):
        return _iterate(value, guard)
    return value


def _iterate(source: AsyncIterable[Any], guard: Guard) -> Iterator[Any]:
    guard(source)
    batches = _batches_of(source)
    own = runner()
    try:
        while True:
            batch = own.wait(lambda: anext(batches, None))
            if batch is None:
                return
            yield from blocking(batch, guard)
    finally:
        # Leaving a stream early is what cancels its question.
        if own is runner() and not sys.is_finalizing():
            close = functools.partial(_close, batches)
            if own.is_current:  # the garbage collector can run in any thread
                own.queue(close)
            else:
                own.wait(close)


def _batches_of(source: AsyncIterable[Any]) -> AsyncGenerator[list[Any]]:
    """A batch costs one turn of the other thread. A subscription is not read ahead, as others share it."""
    if isinstance(source, AsyncGenerator):
        return in_batches(source)
    return ([item] async for item in source)


async def _close(items: AsyncGenerator[Any]) -> None:
    with suppress(RuntimeError):  # after Ctrl-C it is still running, and closes by being cancelled
        await items.aclose()


class Proxy:
    def __init__(self, target: Any, guard: Guard) -> None:
        self._target = target
        self._guard = guard

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        value = getattr(self._target, name)
        if not inspect.ismethod(value):
            return blocking(value, self._guard)

        @functools.wraps(value)
        def call(*args: Any, **kwargs: Any) -> Any:
            if not inspect.iscoroutinefunction(value):
                return blocking(value(*args, **kwargs), self._guard)
            self._guard(self._target)
            return blocking(runner().wait(lambda: value(*args, **kwargs)), self._guard)

        return call

    def __iter__(self) -> Iterator[Any]:
        return _iterate(self._target, self._guard)

    def __dir__(self) -> list[str]:
        return dir(self._target)

    def __repr__(self) -> str:
        return repr(self._target)


class DeliveryProxy(Proxy):
    def ack(self) -> None:
        """It is handled. Like the async call, this does not wait for the server."""
        self._guard(self._target)
        if self._target._session.opened is None or current_delivery.get():
            runner().wait(self._target.ack)  # to raise, or so that the handler's worker knows of it
        else:
            runner().queue(self._target.ack)
