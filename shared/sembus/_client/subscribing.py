"""Declaring subscriptions, and looking into the built-in queues."""

from contextlib import suppress
from typing import Unpack

from sembus._client.conditions import Conditions, Kinds, model_of, spec_of
from sembus._client.session import Session
from sembus._client.subscription import Subscription, describe
from sembus_core.errors import Unavailable
from sembus_core.protocol.deliveries import QUEUE, RETRY, QueueEntry, QueueName, QueueRequest, RetryRequest
from sembus_core.protocol.subscriptions import (
    SUBSCRIBE,
    SUBSCRIPTIONS,
    UNSUBSCRIBE,
    ListSubscriptions,
    Named,
    SubscriptionInfo,
    SubscriptionSpec,
)

__all__ = ["Conditions", "Kinds", "Subscriptions", "spec_of"]


class Subscriptions:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._undeclared: dict[str, SubscriptionSpec] = {}

    async def subscribe(
        self, name: str, type: Kinds = None, **conditions: Unpack[Conditions]
    ) -> Subscription:
        """Declare a durable subscription, or update it. Whatever is published from now on is matched.

        `type` is a name, a pydantic model or a list of them; by default every type.
        """
        spec = spec_of(name, type, conditions)
        await self._session.call(SUBSCRIBE, spec)
        where = conditions.get("where")
        return Subscription(self._session, spec, where if callable(where) else None, model_of(type))

    async def subscription(self, name: str) -> Subscription:
        """Receive from a subscription that exists, without changing it."""
        return Subscription(self._session, (await describe(self._session, name)).spec)

    async def subscriptions(self, *, all_agents: bool = False) -> list[SubscriptionInfo]:
        """This agent's subscriptions; for an operator, on request, everyone's."""
        request = ListSubscriptions(all_agents=all_agents)
        return (await self._session.call(SUBSCRIPTIONS, request)).subscriptions

    async def unsubscribe(self, name: str) -> None:
        """End a subscription, with what it was taught and the deliveries that it has not handled."""
        await self._session.call(UNSUBSCRIBE, Named.checked(name=name))

    async def queue(self, name: QueueName, *, after: int = 0, limit: int = 100) -> list[QueueEntry]:
        """Entries of `rejected`, `unmatched` or `dead`, oldest first. Reading removes nothing.

        For the next page, pass the last entry's `sequence` as `after`.
        """
        request = QueueRequest.checked(queue=name, after=after, limit=limit)
        return (await self._session.call(QUEUE, request)).entries

    async def retry(
        self, subscription: str | None = None, *, delivery_id: str | None = None, agent: str | None = None
    ) -> int:
        """Send dead deliveries back, by default all of this agent's, and say how many."""
        request = RetryRequest.checked(subscription=subscription, delivery_id=delivery_id, agent=agent)
        return (await self._session.call(RETRY, request)).count

    def declare_later(self, name: str, spec: SubscriptionSpec | None) -> None:
        self._undeclared.pop(name, None)
        if spec:
            self._undeclared[name] = spec

    async def declare_now(self) -> None:
        while self._undeclared:
            spec = next(iter(self._undeclared.values()))
            await self._session.call(SUBSCRIBE, spec)
            if self._undeclared.get(spec.name) is spec:  # `run` and `publish` may both be here
                del self._undeclared[spec.name]

    async def declare_if_possible(self) -> None:
        """A handler gets what its own bus publishes before `run`. Publishing still needs no service."""
        with suppress(Unavailable):
            await self.declare_now()
