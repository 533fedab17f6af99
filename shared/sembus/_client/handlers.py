"""Handlers: functions that a subscription calls."""

import asyncio
from collections.abc import Callable
from typing import Any, TypeVar, Unpack

from sembus._client.publishing import Publisher
from sembus._client.session import Session
from sembus._client.subscribing import Conditions, Kinds, Subscriptions, model_of, spec_of
from sembus._client.subscription import BACKOFF, MAX_ATTEMPTS, Subscription
from sembus._client.worker import Handler, Worker, arguments_of
from sembus_core.errors import InvalidInput

Function = TypeVar("Function", bound=Callable[..., Any])

# Handlers are kept alive, so this only decides how soon another worker takes over after a crash.
_ACK_WAIT = 10.0


class Handlers:
    def __init__(self, session: Session, publisher: Publisher, subscriptions: Subscriptions) -> None:
        self._session = session
        self._publisher = publisher
        self._subscriptions = subscriptions
        self._by_name: dict[str, Handler] = {}
        self._workers: list[asyncio.Task[None]] = []

    def consumes(
        self,
        type: Kinds = None,
        *,
        name: str | None = None,
        concurrency: int = 1,
        max_attempts: int = MAX_ATTEMPTS,
        backoff: float = BACKOFF,
        **conditions: Unpack[Conditions],
    ) -> Callable[[Function], Function]:
        """Make a function the handler of a subscription, which by default has the function's name.

        What it returns is published. If it raises, it is called again after `backoff` seconds, doubled
        each time, and after `max_attempts` the delivery goes to the dead queue.
        """
        if concurrency < 1 or max_attempts < 1 or not backoff >= 0:
            raise InvalidInput("concurrency and max_attempts must be at least 1, and backoff at least 0")
        if conditions.get("ack_wait") is None:
            conditions["ack_wait"] = _ACK_WAIT
        test = where if callable(where := conditions.get("where")) else None
        model = model_of(type)

        def register(function: Function) -> Function:
            spec = spec_of(name or function.__name__, type, conditions)
            if spec.name in self._by_name:
                raise InvalidInput(f"there is a handler named {spec.name!r} already; give this one a `name`")
            self._by_name[spec.name] = Handler(
                function, arguments_of(function, model), spec, test, model, concurrency, max_attempts, backoff
            )
            self._subscriptions.declare_later(spec)
            return function

        return register

    async def run(self, *, idle: float | None = None) -> None:
        """Declare the handlers' subscriptions and serve them.

        It ends when it is cancelled, when the bus is closed, or after `idle` seconds with nothing to do.
        """
        if not self._by_name or self._workers:
            raise InvalidInput("`run` is called once at a time, after `@bus.consumes` has added a handler")
        await self._subscriptions.declare_now()
        workers = [
            Worker(self._publisher, each, Subscription(self._session, each.spec, each.where, each.model))
            for each in self._by_name.values()
        ]
        tasks = self._workers = [asyncio.create_task(worker.run()) for worker in workers]
        try:
            while idle is None or (quiet := min(worker.idle_for for worker in workers)) < idle:
                timeout = None if idle is None else idle - quiet
                ended, _ = await asyncio.wait(tasks, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
                for task in ended:
                    return None if task.cancelled() else task.result()
        finally:
            await self.stop()

    async def stop(self) -> None:
        tasks, self._workers = self._workers, []
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
