"""Running one handler on its deliveries: keep-alive, outputs and retries."""

import asyncio
import contextvars
import inspect
import itertools
import logging
import time
from collections.abc import AsyncGenerator, Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from pydantic import ValidationError

from sembus._client.arguments import Argument
from sembus._client.delivery import Delivery
from sembus._client.handling import current_delivery
from sembus._client.outputs import outputs_of
from sembus._client.publishing import Publisher
from sembus._client.retrying import RetryAfter
from sembus._client.sending import flushed
from sembus._client.subscription import Subscription
from sembus_core import spans
from sembus_core.errors import InvalidInput, StoreFull, Unavailable
from sembus_core.protocol.artifacts import Artifact
from sembus_core.protocol.base import describe
from sembus_core.waiting import wait_until_set

WITHOUT_ROOM = 2.0  # seconds between tries

_PULL_SECONDS = 5
_KEEP_ALIVES_PER_ACK_WAIT = 4

_END = object()

logger = logging.getLogger("sembus")


@dataclass(frozen=True)
class Handler:
    function: Callable[..., Any]
    concurrency: int
    inherits_visibility: bool


class Worker:
    def __init__(
        self, publisher: Publisher, handler: Handler, arguments: list[Argument], subscription: Subscription
    ) -> None:
        self._publisher = publisher
        self.handler = handler
        self._arguments = arguments
        self._subscription = subscription
        # Threads of its own, so that a blocking handler stops neither the keep-alive nor other handlers.
        self._threads = ThreadPoolExecutor(handler.concurrency, f"sembus-{subscription.name}")
        self._running: dict[asyncio.Task[None], Delivery] = {}
        self._last_busy = time.monotonic()
        self._stopping = False
        self.taking = asyncio.create_task(self._take())
        self._keeping = asyncio.create_task(self._keep_alive())

    @property
    def idle_for(self) -> float:
        return 0 if self._running else time.monotonic() - self._last_busy

    async def stop(self, grace: float = 0) -> None:
        """Take no more, let running handlers go on for `grace` seconds, and hand back the rest."""
        self.taking.cancel()
        try:
            if grace and self._running:
                await self._subscription._receiver.stop_pulling()
                await asyncio.wait(self._running, timeout=grace)
        finally:
            self._stopping = True
            # A handler may itself close the bus.
            tasks = {self.taking, self._keeping, *self._running} - {asyncio.current_task()}
            for task in filter(None, tasks):
                task.cancel()
            await asyncio.gather(*filter(None, tasks), return_exceptions=True)
            self._threads.shutdown(wait=False)
            await self._subscription.close()

    async def _take(self) -> None:
        while True:
            # Taking no more than can start at once leaves the rest to other workers.
            free = self.handler.concurrency - len(self._running)
            if free:
                for delivery in await self._subscription._pull(free, _PULL_SECONDS):
                    task = asyncio.create_task(self._handle(delivery))
                    self._running[task] = delivery
                    task.add_done_callback(self._done)
            else:
                await asyncio.wait(self._running, return_when=asyncio.FIRST_COMPLETED)

    def _done(self, task: asyncio.Task[None]) -> None:
        del self._running[task]
        self._last_busy = time.monotonic()
        error = None if task.cancelled() else task.exception()
        if isinstance(error, Exception):
            name = self._subscription.name
            logger.warning("%s could not report a result, so it comes again: %s", name, error)

    async def _keep_alive(self) -> None:
        changed = self._subscription._ack_wait_changed
        while True:
            await wait_until_set(changed, self._subscription.spec.ack_wait / _KEEP_ALIVES_PER_ACK_WAIT)
            changed.clear()
            with suppress(Unavailable):
                for delivery in list(self._running.values()):
                    if not delivery._answered:
                        await delivery.keep_alive()

    async def _handle(self, delivery: Delivery) -> None:
        agent = delivery._session.agent
        with spans.processing(delivery.artifacts, agent, delivery.subscription, delivery.attempt):
            await self._attempt(delivery)

    async def _attempt(self, delivery: Delivery) -> None:
        current_delivery.set(delivery)
        delivery._inherits_visibility = self.handler.inherits_visibility
        try:
            arguments = [argument(delivery) for argument in self._arguments]
        except Exception as error:  # noqa: BLE001 - the user's validators; no later attempt would fit either
            if isinstance(error, ValidationError):
                error = InvalidInput(f"the payload is no {error.title}: {describe(error)}")
            await delivery.fail(error, final=True)
            return
        is_final = False
        try:
            if await self._subscription._accepts(delivery):
                result = await self._call(arguments, delivery)
                is_final = True  # what is wrong with the result is a mistake in the code
                outputs = [] if delivery.cancelled else outputs_of(result, delivery)
                is_final = False
                if outputs:
                    await flushed(delivery._last_sent)
                    await self._store(outputs)
        except RetryAfter as later:
            await delivery.nak(later.seconds)
        except StoreFull as error:  # from the handler's own call, and no fault of this delivery
            logger.warning("the handler %s waits for room: %s", delivery.subscription, error)
            await delivery.nak(WITHOUT_ROOM)
        except BaseException as error:
            if self._stopping or isinstance(error, KeyboardInterrupt | GeneratorExit):
                raise
            if not delivery.cancelled:
                logger.exception(
                    "the handler %s failed, in attempt %d", delivery.subscription, delivery.attempt
                )
                await delivery.fail(error, final=is_final)
            if isinstance(error, SystemExit):
                raise
        else:
            if not delivery._answered:  # the handler may have answered itself
                await delivery.ack()

    async def _store(self, outputs: list[Artifact]) -> None:
        """Finished work waits for room, and is not done again."""
        for tries in itertools.count():
            try:
                await self._publisher.store(outputs)
                return
            except StoreFull as error:
                if not tries:
                    logger.warning("the outputs of %s wait for room: %s", self._subscription.name, error)
            await asyncio.sleep(WITHOUT_ROOM)

    async def _call(self, arguments: list[Any], delivery: Delivery) -> Any:
        """What the handler returns. A generator's texts are streamed, and its other items returned."""
        function = self.handler.function
        context = contextvars.copy_context()
        if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
            result = function(*arguments)
        else:
            result = await self._in_thread(context, _blocking, function, arguments)
        if inspect.isgenerator(result):
            return await _streamed(self._items_of(result, context), delivery)
        if not (inspect.isasyncgen(result) or inspect.isawaitable(result)):
            return result
        # Only what runs on the event loop can be stopped. A thread has to look at `delivery.cancelled`.
        task = asyncio.current_task()
        delivery._on_cancel = task.cancel if task else None
        try:
            return await (_streamed(result, delivery) if inspect.isasyncgen(result) else result)
        finally:
            delivery._on_cancel = None

    async def _items_of(
        self, items: Generator[Any, Any, Any], context: contextvars.Context
    ) -> AsyncGenerator[Any]:
        try:
            while True:
                item = await self._in_thread(context, next, items, _END)
                if item is _END:
                    return
                yield item
        finally:
            if not self._stopping:
                await self._in_thread(context, items.close)

    async def _in_thread(self, context: contextvars.Context, function: Callable[..., Any], *args: Any) -> Any:
        call = partial(context.run, function, *args)
        return await asyncio.get_running_loop().run_in_executor(self._threads, call)


async def _streamed(items: AsyncGenerator[Any, Any], delivery: Delivery) -> list[Any]:
    others = []
    async with aclosing(items):
        async for item in items:
            if delivery.cancelled:
                break
            if isinstance(item, str):
                await delivery.send(item)
            else:
                others.append(item)
    return others


def _blocking(function: Callable[..., Any], arguments: list[Any]) -> Any:
    try:
        return function(*arguments)
    except StopIteration as error:  # a future cannot carry it, and would never complete
        raise RuntimeError("the handler raised StopIteration") from error
