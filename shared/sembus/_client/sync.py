"""The client for code that is not async."""

import asyncio
import atexit
import functools
import inspect
import os
import threading
from collections.abc import AsyncIterable, Awaitable, Callable, Iterator
from concurrent.futures import CancelledError, Future
from typing import Any, Self

from sembus._client.bus import Bus
from sembus._client.termination import deferring_sigterm
from sembus_core.errors import InvalidInput

_END = object()
_starting = threading.Lock()
_calls: set[Future[Any]] = set()
_exits: list[BaseException] = []


@functools.cache
def _loop_of(process: int) -> tuple[asyncio.AbstractEventLoop, threading.Thread]:
    """By process, because a forked child has none of its parent's threads."""
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=_serve, args=(loop,), name="sembus", daemon=True)
    thread.start()
    return loop, thread


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    while True:
        try:
            loop.run_forever()
        except (SystemExit, KeyboardInterrupt) as error:  # from a handler; it is meant for the program
            _exits.append(error)
            for future in list(_calls):
                future.cancel()


def _wait(start: Callable[[], Awaitable[Any]]) -> Any:
    async def call() -> Any:
        return await start()

    with _starting:
        loop, thread = _loop_of(os.getpid())
    if threading.current_thread() is thread:
        raise InvalidInput(
            "a SyncBus cannot be called from its own `async` handler or `where`; use a `def` handler"
        )
    future = asyncio.run_coroutine_threadsafe(call(), loop)
    _calls.add(future)
    try:
        return future.result()
    except CancelledError as error:
        raise (_exits[-1] if _exits else error) from None
    finally:
        _calls.discard(future)
        future.cancel()  # after Ctrl-C


def _iterate(source: AsyncIterable[Any], before: Callable[[], object]) -> Iterator[Any]:
    before()
    items = aiter(source)
    while (item := _wait(lambda: anext(items, _END))) is not _END:
        yield _blocking(item, before)


def _blocking(value: Any, before: Callable[[], object]) -> Any:
    """The value, with whatever is async about it made to wait. `before` runs ahead of each call."""
    if type(value).__module__.startswith(f"{__package__}.") and any(
        map(inspect.iscoroutinefunction, vars(type(value)).values())
    ):
        return _Proxy(value, before)
    if isinstance(value, AsyncIterable):
        return _iterate(value, before)
    if type(value) is list:
        return [_blocking(item, before) for item in value]
    if not inspect.ismethod(value):
        return value

    @functools.wraps(value)
    def call(*args: Any, **kwargs: Any) -> Any:
        if not inspect.iscoroutinefunction(value):
            return _blocking(value(*args, **kwargs), before)
        before()
        return _blocking(_wait(lambda: value(*args, **kwargs)), before)

    return call


class _Proxy:
    def __init__(self, target: Any, before: Callable[[], object]) -> None:
        self._target = target
        self._before = before

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return _blocking(getattr(self._target, name), self._before)

    def __iter__(self) -> Iterator[Any]:
        return _iterate(self._target, self._before)

    def __dir__(self) -> list[str]:
        return dir(self._target)

    def __repr__(self) -> str:
        return repr(self._target)


class SyncBus(_Proxy):
    """`Bus` without `await`, for scripts, notebooks and `def` handlers. It takes the same arguments.

    Every call of `Bus`, and of what those return, waits for its result, and `for` takes the place of
    `async for`. It connects at the first call, and may be shared by threads.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(Bus(*args, **kwargs), self._open)
        self._opening = threading.Lock()
        self._opened = False

    def __enter__(self) -> Self:
        return self.connect()

    def __exit__(self, *_: object) -> None:
        self.close()

    def connect(self) -> Self:
        """Connect now, or raise Unavailable."""
        with self._opening:
            _wait(self._target.connect)
            self._opened = True
            atexit.register(self.close)
        return self

    def close(self) -> None:
        """Stop the handlers, hand back unacknowledged deliveries, and disconnect."""
        atexit.unregister(self.close)
        _wait(self._target.close)

    def consumes(self, *args: Any, **kwargs: Any) -> Callable[[Any], Any]:
        """As `Bus.consumes`. A `def` handler gets a delivery whose calls need no `await`."""
        return functools.partial(self._register, self._target.consumes(*args, **kwargs))

    def handles(self, *args: Any, **kwargs: Any) -> Callable[[Any], Any]:
        """As `Bus.handles`, in the same way."""
        return functools.partial(self._register, self._target.handles(*args, **kwargs))

    def run(self, **options: Any) -> None:
        """As `Bus.run`."""
        self._open()
        with deferring_sigterm():  # only this thread may be the main one
            _wait(lambda: self._target.run(**options))

    def _open(self) -> None:
        if not self._opened:
            self.connect()

    def _register(self, register: Callable[[Any], Any], function: Callable[..., Any]) -> Any:
        @functools.wraps(function)
        def handler(*arguments: Any) -> Any:
            return function(*(_blocking(each, self._before) for each in arguments))

        register(function if inspect.iscoroutinefunction(function) else handler)
        return function
