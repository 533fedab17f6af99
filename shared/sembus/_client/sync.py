"""The client for code that is not async. Its types are in sync.pyi."""

import atexit
import functools
import inspect
import os
import threading
from collections.abc import Callable, Iterator
from typing import Any, Self
from weakref import WeakSet

from sembus._client.blocking import Proxy, blocking, runner
from sembus._client.bus import Bus
from sembus._client.termination import deferring_sigterm
from sembus_core.errors import InvalidInput

_buses: "WeakSet[SyncBus]" = WeakSet()


class SyncBus(Proxy):
    """`Bus` without `await`, for scripts, notebooks and `def` handlers. It takes the same arguments.

    Every call of `Bus`, and of what those return, waits for its result, and `for` takes the place of
    `async for`. It connects at the first call, and anew in a forked child. Threads may share it.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(Bus(*args, **kwargs), self._prepare)
        self._opening = threading.Lock()
        self._opened = False
        self._parents: list[object] = []
        _buses.add(self)

    def __enter__(self) -> Self:
        return self.connect()

    def __exit__(self, *_: object) -> None:
        self.close()

    def connect(self) -> Self:
        """Connect now, and not at the first call.

        Returns:
            This bus.

        Raises:
            Unavailable: No server answers.
        """
        with self._opening:
            runner().wait(self._target.connect)
            self._opened = True
            atexit.register(self.close)
        return self

    def close(self) -> None:
        """Stop the handlers, hand back unacknowledged deliveries, and disconnect."""
        atexit.unregister(self.close)
        if self._opened:
            runner().wait(self._target.close)

    def consumes(self, *args: Any, **kwargs: Any) -> Callable[[Any], Any]:
        """As `Bus.consumes`. A `def` handler gets a delivery whose calls need no `await`."""
        return functools.partial(self._register, self._target.consumes(*args, **kwargs))

    def handles(self, *args: Any, **kwargs: Any) -> Callable[[Any], Any]:
        """As `Bus.handles`, in the same way."""
        return functools.partial(self._register, self._target.handles(*args, **kwargs))

    def run(self, **options: Any) -> None:
        """As `Bus.run`."""
        self._prepare(self._target)
        with deferring_sigterm():  # only this thread may be the main one
            runner().wait(lambda: self._target.run(**options))

    def _prepare(self, called: object) -> None:
        if any(called is each for each in self._parents):
            raise InvalidInput(
                f"{called!r} was receiving before the fork; get it again with `bus.subscription`"
            )
        if not self._opened:
            self.connect()

    def _after_fork(self) -> None:
        self._opening = threading.Lock()
        self._opened = False
        # Kept, because collecting a connection would close it, and the parent still uses it.
        self._parents += self._target._session.leave_to_parent()

    def _register(self, register: Callable[[Any], Any], function: Callable[..., Any]) -> Any:
        @functools.wraps(function)
        def handler(*arguments: Any) -> Any:
            return function(*(blocking(each, self._guard) for each in arguments))

        @functools.wraps(function)
        def generator(*arguments: Any) -> Iterator[Any]:
            return (yield from handler(*arguments))

        if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
            register(function)
        else:
            register(generator if inspect.isgeneratorfunction(function) else handler)
        return function


def _after_fork() -> None:
    for bus in _buses:
        bus._after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
