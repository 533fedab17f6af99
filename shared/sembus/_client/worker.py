"""Running one handler on its deliveries: keep-alive, outputs and retries."""

import asyncio
import contextvars
import inspect
import itertools
import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ValidationError

from sembus._client.arguments import Argument
from sembus._client.delivery import ANSWER_TYPE, Delivery, as_answer
from sembus._client.drafts import as_artifact
from sembus._client.handling import current_delivery
from sembus._client.publishing import Publisher
from sembus._client.subscription import Subscription
from sembus_core.errors import InvalidInput, StoreFull, Unavailable
from sembus_core.protocol.artifacts import Artifact, digest
from sembus_core.protocol.base import describe
from sembus_core.protocol.groups import CHOICE_TYPE

WITHOUT_ROOM = 2.0  # seconds between tries

logger = logging.getLogger("sembus")


@dataclass(frozen=True)
class Handler:
    function: Callable[..., Any]
    concurrency: int
    max_attempts: int
    backoff: float
    visibility: bool


def outputs_of(result: Any, delivery: Delivery) -> list[Artifact]:
    """What a handler returned. A repeated delivery gives the same ids and keys, so it adds nothing."""
    outputs, question = [], delivery._question
    if result is None and question and delivery.artifact.type == CHOICE_TYPE and not delivery._replies:
        result = ""  # a judge's None means nobody, which is not the same as silence
    for position, item in enumerate(result if isinstance(result, list | tuple) else [result]):
        if item is None:
            continue
        if question and isinstance(item, dict | str):
            item = Artifact.checked(type=ANSWER_TYPE, payload=item)
        elif question:
            item = as_answer(item)
        if not isinstance(item, BaseModel):
            raise InvalidInput(
                f"the handler returned a {type(item).__name__}, which has no type; return a pydantic model, "
                "an Artifact(type=..., payload=...), or None"
            )
        key = digest(f"{delivery.id}.{position}")
        keyed = isinstance(item, Artifact) and item.idempotency_key is not None  # then its id is the key's
        outputs.append(as_artifact(item, id=None if keyed else key, idempotency_key=key, reply_to=question))
    return outputs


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
                await self._subscription._stop_pulling()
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
            if free := self.handler.concurrency - len(self._running):
                for delivery in await self._subscription._pull(free, 5):
                    task = asyncio.create_task(self._handle(delivery))
                    self._running[task] = delivery
                    task.add_done_callback(self._done)
            else:
                await asyncio.wait(self._running, return_when=asyncio.FIRST_COMPLETED)

    def _done(self, task: asyncio.Task[None]) -> None:
        del self._running[task]
        self._last_busy = time.monotonic()
        if not task.cancelled() and isinstance(error := task.exception(), Exception):
            name = self._subscription.name
            logger.warning("%s could not report a result, so it comes again: %s", name, error)

    async def _keep_alive(self) -> None:
        while True:
            await asyncio.sleep(self._subscription.spec.ack_wait / 4)
            with suppress(Unavailable):
                for delivery in list(self._running.values()):
                    if not delivery._answered:
                        await delivery.keep_alive()

    async def _handle(self, delivery: Delivery) -> None:
        handler = self.handler
        current_delivery.set(delivery)
        delivery._visibility = handler.visibility
        if delivery.attempt > handler.max_attempts and await delivery._give_up():
            return None
        try:
            arguments = [argument(delivery) for argument in self._arguments]
        except Exception as error:  # noqa: BLE001 - the user's validators; no later attempt would fit either
            if isinstance(error, ValidationError):
                error = InvalidInput(f"the payload is no {error.title}: {describe(error)}")
            return await delivery._fail(error, 1, 0)
        attempts = handler.max_attempts
        try:
            if await self._subscription._accepts(delivery):
                result = await self._call(arguments)
                attempts = 1  # what is wrong with the result is a mistake in the code
                outputs = outputs_of(result, delivery)
                attempts = handler.max_attempts
                if outputs:
                    await self._store(outputs)
        except StoreFull as error:  # from the handler's own call, and no fault of this delivery
            logger.warning("the handler %s waits for room: %s", delivery.subscription, error)
            await delivery.nak(WITHOUT_ROOM)
        except BaseException as error:
            if self._stopping or isinstance(error, KeyboardInterrupt | GeneratorExit):
                raise
            logger.exception("the handler %s failed, in attempt %d", delivery.subscription, delivery.attempt)
            await delivery._fail(error, attempts, handler.backoff)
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

    async def _call(self, arguments: list[Any]) -> Any:
        function = self.handler.function
        if inspect.iscoroutinefunction(function):
            return await function(*arguments)
        loop, context = asyncio.get_running_loop(), contextvars.copy_context()
        result = await loop.run_in_executor(self._threads, context.run, _blocking, function, arguments)
        return await result if inspect.isawaitable(result) else result


def _blocking(function: Callable[..., Any], arguments: list[Any]) -> Any:
    try:
        return function(*arguments)
    except StopIteration as error:  # a future cannot carry it, and would never complete
        raise RuntimeError("the handler raised StopIteration") from error
