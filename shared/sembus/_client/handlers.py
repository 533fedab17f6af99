"""Handlers: functions that a subscription calls."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar, Unpack

from sembus._client.arguments import arguments_of
from sembus._client.conditions import Changes, Conditions, Kinds, model_of, spec_of
from sembus._client.publishing import Publisher
from sembus._client.session import Session
from sembus._client.subscribing import Subscriptions
from sembus._client.subscription import Subscription, describe
from sembus._client.termination import sigterm
from sembus._client.worker import WITHOUT_ROOM, Handler, Worker
from sembus_core.errors import InvalidInput, StoreFull
from sembus_core.protocol.durations import DurationLike, seconds
from sembus_core.protocol.names import check_name
from sembus_core.protocol.subscriptions import SubscriptionSpec

Function = TypeVar("Function", bound=Callable[..., Any])

# Handlers are kept alive, so this only decides how soon another worker takes over after a crash.
_ACK_WAIT = 10.0

logger = logging.getLogger("sembus")


@dataclass(frozen=True)
class _Definition:
    """A handler as its decorator gave it. Without a `spec` it serves a subscription that exists."""

    handler: Handler
    spec: SubscriptionSpec | None = None
    types: Kinds = None
    where: Callable[[Any], Any] | None = None
    retries: Changes | None = None


class Handlers:
    def __init__(self, session: Session, publisher: Publisher, subscriptions: Subscriptions) -> None:
        self._session = session
        self._publisher = publisher
        self._subscriptions = subscriptions
        self._defined: dict[str, _Definition] = {}
        self._workers: dict[str, Worker] = {}
        self._changed: asyncio.Future[None] | None = None  # wakes `run`, and is None without one

    def consumes(
        self,
        type: Kinds = None,
        *,
        name: str | None = None,
        concurrency: int = 1,
        inherit_visibility: bool = True,
        **conditions: Unpack[Conditions],
    ) -> Callable[[Function], Function]:
        """Declare a subscription, by default with the function's name, and make the function its handler.

        What it returns is published, or is the answer if it got a question. A generator's texts are streamed
        to the asker. If it raises, it is called again after `backoff`, up to `max_attempts` times in all.

        Args:
            type: A type's name, a pydantic model or a list of them; by default every type.
            name: The subscription's.
            concurrency: How many deliveries it handles at once, in this process.
            inherit_visibility: Whether what it publishes is only for those who may see its input.
            **conditions: As for `subscribe`.

        Returns:
            The decorator, which leaves the function as it is. `run` then serves it.

        Raises:
            InvalidInput: A condition is wrong, or the function's parameters do not fit the subscription.
        """
        if conditions.get("ack_wait") is None:
            conditions["ack_wait"] = _ACK_WAIT
        where = conditions.get("where")
        test = where if callable(where) else None
        _check_concurrency(concurrency)

        def register(function: Function) -> Function:
            spec = spec_of(name or function.__name__, type, conditions)
            arguments_of(function, spec, type)  # a misfit is refused now
            handler = Handler(function, concurrency, inherit_visibility)
            self._define(spec.name, _Definition(handler, spec, type, test))
            return function

        return register

    def handles(
        self,
        name: str,
        *,
        concurrency: int = 1,
        max_attempts: int | None = None,
        backoff: DurationLike | None = None,
        inherit_visibility: bool = True,
    ) -> Callable[[Function], Function]:
        """Make a function the handler of a subscription that exists, and declare nothing.

        Args:
            name: The subscription's.
            concurrency: How many deliveries it handles at once, in this process.
            max_attempts: If given, the subscription is updated with it.
            backoff: If given, the subscription is updated with it.
            inherit_visibility: Whether what it publishes is only for those who may see its input.

        Returns:
            The decorator, which leaves the function as it is. `run` then serves it.

        Raises:
            InvalidInput: The name or an option is wrong.
        """
        if not isinstance(name, str):
            raise InvalidInput('`handles` takes the name of a subscription, as in @bus.handles("billing")')
        check_name(name)
        _check_concurrency(concurrency)
        retries: Changes = {}
        if max_attempts is not None:
            retries["max_attempts"] = max_attempts
        if backoff is not None:
            retries["backoff"] = backoff
        SubscriptionSpec.checked(name=name, **retries)  # a mistake is refused now

        def register(function: Function) -> Function:
            handler = Handler(function, concurrency, inherit_visibility)
            self._define(name, _Definition(handler, retries=retries))
            return function

        return register

    async def run(self, *, idle: DurationLike | None = None, grace: DurationLike = 20) -> None:
        """Declare the handlers' subscriptions, and serve them until this is cancelled or the bus is closed.

        Args:
            idle: Return after this long with nothing to do.
            grace: On SIGTERM it takes no more deliveries, and gives running handlers this long to finish.

        Raises:
            InvalidInput: There is no handler, or `run` is running already.
            NotFound: A subscription that `handles` names does not exist, or has ended.
        """
        if not self._defined or self._changed:
            raise InvalidInput("`run` is called once at a time, after `@bus.consumes` has added a handler")
        patience = None if idle is None else seconds(idle)
        grace = seconds(grace)
        with sigterm() as terminated:
            try:
                while not terminated.done():
                    if self._changed is None or self._changed.done():
                        self._changed = asyncio.get_running_loop().create_future()
                        await self._start_when_there_is_room(grace, terminated)
                        if not self._workers:
                            return None
                    quiet = min(worker.idle_for for worker in self._workers.values())
                    if patience is not None and quiet >= patience:
                        return None
                    taking = [worker.taking for worker in self._workers.values()]
                    await asyncio.wait(
                        [terminated, self._changed, *taking],
                        timeout=None if patience is None else patience - quiet,
                        return_when=asyncio.FIRST_COMPLETED,
                    )
                    for task in filter(asyncio.Task.done, taking):
                        return None if task.cancelled() else task.result()
                await self.stop(grace)
            finally:
                self._changed = None
                await self.stop()

    async def stop(self, grace: float = 0) -> None:
        workers = self._workers
        self._workers = {}
        await asyncio.gather(*(worker.stop(grace) for worker in workers.values()))

    def _define(self, name: str, new: _Definition) -> None:
        old = self._defined.get(name)
        if old and _identity(old) != _identity(new):
            logger.warning(
                "the handler %s is replaced by a different one; to keep both, name them apart", name
            )
        self._defined[name] = new
        self._subscriptions.declare_later(name, new.spec)
        if self._changed:
            self._changed.get_loop().call_soon_threadsafe(self._changed.cancel)

    async def _start_when_there_is_room(self, grace: float, terminated: asyncio.Future[Any]) -> None:
        while not terminated.done():
            try:
                await self._start_workers(grace)
                return
            except StoreFull as error:
                logger.warning("the handlers wait for room: %s", error)
                await asyncio.wait([terminated], timeout=WITHOUT_ROOM)

    async def _start_workers(self, grace: float) -> None:
        """For the handlers that are new, or were defined again."""
        defined = dict(self._defined)
        await self._subscriptions.declare_now()
        for name, each in defined.items():
            worker = self._workers.get(name)
            if worker and worker.handler is each.handler:
                continue
            if each.retries:
                await self._subscriptions.update(name, **each.retries)
            spec = each.spec or (await describe(self._session, name)).spec
            arguments = arguments_of(each.handler.function, spec, each.types)
            if worker:
                await worker.stop(grace)
            subscription = Subscription(self._session, spec, each.where, model_of(each.types))
            self._workers[name] = Worker(self._publisher, each.handler, arguments, subscription)


def _check_concurrency(concurrency: int) -> None:
    if concurrency < 1:
        raise InvalidInput("concurrency must be at least 1")


def _identity(definition: _Definition) -> object:
    """What stays the same when a notebook's cell is edited and run again."""
    return getattr(
        definition.handler.function, "__qualname__", None
    ), definition.spec and definition.spec.type
