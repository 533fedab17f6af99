"""Running one handler on its deliveries: typed arguments, keep-alive, outputs and retries."""

import asyncio
import inspect
import logging
import time
import typing
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ValidationError

from sembus._client.delivery import Delivery
from sembus._client.handling import current_delivery
from sembus._client.publishing import Publisher, as_artifact
from sembus._client.subscription import Subscription, as_model
from sembus_core.errors import InvalidInput, Unavailable
from sembus_core.protocol.artifacts import Artifact, digest
from sembus_core.protocol.base import describe
from sembus_core.protocol.subscriptions import SubscriptionSpec

Argument = Callable[[Delivery], Any]

logger = logging.getLogger("sembus")


@dataclass(frozen=True)
class Handler:
    function: Callable[..., Any]
    arguments: list[Argument]
    spec: SubscriptionSpec
    where: Callable[[Any], Any] | None
    model: type[BaseModel] | None
    concurrency: int
    max_attempts: int
    backoff: float


def arguments_of(function: Callable[..., Any], model: type[BaseModel] | None) -> list[Argument]:
    """How to fill each required parameter: by its annotation, else the first as subscribed."""
    required = [
        each for each in inspect.signature(function).parameters.values() if each.default is each.empty
    ]
    if not 1 <= len(required) <= 2:
        raise InvalidInput("a handler takes the artifact, and optionally the Delivery after it")
    try:
        hints = typing.get_type_hints(function)
    except (NameError, TypeError):  # a class local to a function, named in a string
        hints = {}
    wanted = [hints.get(each.name, each.annotation) for each in required]
    return [_argument(wanted[0], model), *[lambda delivery: delivery for _ in wanted[1:]]]


def _argument(annotation: Any, model: type[BaseModel] | None) -> Argument:
    kind = typing.get_origin(annotation) or annotation
    if kind is Delivery:
        return lambda delivery: delivery
    if kind is dict:
        return lambda delivery: delivery.artifact.payload
    chosen = kind if isinstance(kind, type) and issubclass(kind, BaseModel) else model
    if chosen is None or issubclass(chosen, Artifact):
        return lambda delivery: delivery.artifact
    return lambda delivery: as_model(chosen, delivery)


def outputs_of(result: Any, delivery_id: str) -> list[Artifact]:
    """What a handler returned. A repeated delivery gives the same ids and keys, so it adds nothing."""
    items = result if isinstance(result, list | tuple) else [result]
    keys = [digest(f"{delivery_id}.{position}") for position in range(len(items))]
    return [
        as_artifact(item, id=key, idempotency_key=key)
        for item, key in zip(items, keys, strict=True)
        if item is not None
    ]


class Worker:
    def __init__(self, publisher: Publisher, handler: Handler, subscription: Subscription) -> None:
        self._publisher = publisher
        self._handler = handler
        self._subscription = subscription
        self._running: dict[asyncio.Task[None], Delivery] = {}
        self._last_busy = time.monotonic()

    @property
    def idle_for(self) -> float:
        return 0 if self._running else time.monotonic() - self._last_busy

    async def run(self) -> None:
        keeping = asyncio.create_task(self._keep_alive())
        try:
            while True:
                # Taking no more than can start at once leaves the rest to other workers.
                if free := self._handler.concurrency - len(self._running):
                    for delivery in await self._subscription._pull(free, 5):
                        task = asyncio.create_task(self._handle(delivery))
                        self._running[task] = delivery
                        task.add_done_callback(self._done)
                else:
                    await asyncio.wait(self._running, return_when=asyncio.FIRST_COMPLETED)
        finally:
            tasks = [keeping, *self._running]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            await self._subscription.close()

    def _done(self, task: asyncio.Task[None]) -> None:
        del self._running[task]
        self._last_busy = time.monotonic()
        if not task.cancelled() and (error := task.exception()):
            logger.warning(
                "%s could not report a result, so it comes again: %s", self._subscription.name, error
            )

    async def _keep_alive(self) -> None:
        while True:
            await asyncio.sleep(self._handler.spec.ack_wait / 4)
            with suppress(Unavailable):
                for delivery in list(self._running.values()):
                    await delivery.keep_alive()

    async def _handle(self, delivery: Delivery) -> None:
        handler = self._handler
        current_delivery.set(delivery)
        try:
            arguments = [argument(delivery) for argument in handler.arguments]
        except ValidationError as error:  # no later attempt would fit either
            misfit = InvalidInput(f"the payload is no {error.title}: {describe(error)}")
            await delivery._fail(misfit, 1, 0)
            return
        try:
            if await self._subscription._accepts(delivery):
                result = await _call(handler.function, arguments)
                if outputs := outputs_of(result, delivery.id):
                    await self._publisher.store(outputs)
        except Exception as error:
            logger.exception("the handler %s failed, in attempt %d", handler.spec.name, delivery.attempt)
            await delivery._fail(error, handler.max_attempts, handler.backoff)
            return
        if delivery._sequence in self._subscription._unanswered:  # the handler may have answered itself
            await delivery.ack()


async def _call(function: Callable[..., Any], arguments: list[Any]) -> Any:
    if inspect.iscoroutinefunction(function):
        return await function(*arguments)
    # A blocking handler must not stop the keep-alive, nor the other handlers.
    result = await asyncio.to_thread(function, *arguments)
    return await result if inspect.isawaitable(result) else result
