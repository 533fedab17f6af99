"""What a command needs to talk to a bus."""

import functools
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, ParamSpec

if TYPE_CHECKING:
    from sembus import Bus

_P = ParamSpec("_P")


def asynchronous(command: Callable[_P, Coroutine[Any, Any, None]]) -> Callable[_P, None]:
    """Lets an `async def` be a command. It goes under `@app.command()`."""

    @functools.wraps(command)
    def run(*args: _P.args, **kwargs: _P.kwargs) -> None:
        import asyncio

        from sembus_core.protocol.base import Message

        # Building every message's validator would take a fifth of a command's time, and it uses few.
        Message.model_config["defer_build"] = True
        asyncio.run(command(*args, **kwargs))

    return run


def connect() -> "Bus":
    """The bus that the common options and SEMBUS_* variables name, for `async with`."""
    from sembus import Bus

    return Bus()
