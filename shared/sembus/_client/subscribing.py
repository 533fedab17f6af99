"""Declaring and changing subscriptions."""

import warnings
from contextlib import suppress
from typing import TypeVar, Unpack

from sembus._client.conditions import (
    Changes,
    Conditions,
    Kinds,
    changes_of,
    dropped_notice,
    model_of,
    spec_of,
    targets_first,
)
from sembus._client.session import Session
from sembus._client.subscription import Subscription, describe
from sembus_core.errors import Unavailable
from sembus_core.protocol import subscriptions as wire
from sembus_core.protocol.base import Endpoint
from sembus_core.protocol.deliveries import PEEK, DeliveryRecord, PeekRequest
from sembus_core.protocol.subscriptions import Named, SubscriptionInfo, SubscriptionSpec

__all__ = ["Conditions", "Kinds", "Subscriptions", "spec_of"]

NamedT = TypeVar("NamedT", bound=Named)


class Subscriptions:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._undeclared: dict[str, SubscriptionSpec] = {}

    async def subscribe(
        self, name: str, type: Kinds = None, **conditions: Unpack[Conditions]
    ) -> Subscription:
        """Declare a durable subscription. Whatever is published from now on is matched.

        Declaring it again replaces its conditions and options, with a warning if that drops a condition. Its
        teachings stay, and so do the `examples` and `counter_examples` that are not given.

        Args:
            name: The subscription's, among this agent's.
            type: A type's name, a pydantic model or a list of them; by default every type.
            description: What it does, in a sentence or a page. That is enough for routing.
            examples: Texts that belong to it. An empty list clears them.
            counter_examples: Texts that do not.
            examples_field: The payload's path that examples and teachings read; by default its prose.
            group: Members of one group compete, and the one that fits best gets the artifact.
            semantic_match: Queries that must all reach their threshold. Each is a text, or a dict of `query`,
                `threshold` and `field`.
            semantic_exclude: Queries of which none may reach its threshold.
            semantic_threshold: The threshold, in place of the default or the fitted one.
            where: A filter that the artifact must pass, or a function that runs in this client.
            from_agents: Its producer must be one of these.
            tags: It must have one of these.
            start: "beginning", or a time, first replays what came before.
            self_trigger: Also match what its own handler publishes.
            on_degraded: While the embedder is down, "wait" (the default), or "deliver" without scoring.
            ack_wait: After how long an unanswered delivery comes again: 30 seconds, or 10 for a handler.
            max_attempts: After so many failures a delivery is dead; by default 5.
            backoff: The wait before a retry, doubled each time; by default half a second.
            rate_limit: How often deliveries are handed out, over all its workers, such as "60/min".
            max_in_flight: How many deliveries all its workers together may hold.
            deadline: The time in which a delivery must be acknowledged.
            escalate_to: The subscription that gets it after the deadline; by default it goes to `dead`.
            join: Deliver one artifact of each type together.
            batch: Deliver several artifacts together.
            if_revision: Declare it only if it is at this revision; 0 means new.

        Returns:
            The subscription, from which to `fetch`.

        Raises:
            InvalidInput: A condition is wrong, or does not go with another.
            Forbidden: The group is another agent's, which has not admitted this one.
            NotFound: `escalate_to` names no subscription.
            Conflict: It is at another revision than `if_revision`.
        """
        spec = spec_of(name, type, conditions)
        if spec.escalate_to in self._undeclared:
            await self.declare_now()
        declared = await self._declare(spec)
        where = conditions.get("where")
        return Subscription(self._session, declared, where if callable(where) else None, model_of(type))

    async def subscription(self, name: str) -> Subscription:
        """Receive from a subscription that exists, without changing it.

        Args:
            name: One of this agent's subscriptions.

        Returns:
            The subscription, from which to `fetch`.

        Raises:
            NotFound: There is none of that name.
        """
        return Subscription(self._session, (await describe(self._session, name)).spec)

    async def subscriptions(self, *, all_agents: bool = False) -> list[SubscriptionInfo]:
        """List this agent's subscriptions.

        Args:
            all_agents: List everyone's; for operators.

        Returns:
            Each with its declaration and its backlog.

        Raises:
            Forbidden: `all_agents` is set, and the caller is no operator.
        """
        request = wire.ListSubscriptions(all_agents=all_agents)
        return (await self._session.call(wire.SUBSCRIPTIONS, request)).subscriptions

    async def update(
        self,
        name: str,
        *,
        owner: str | None = None,
        if_revision: int | None = None,
        **changes: Unpack[Changes],
    ) -> SubscriptionInfo:
        """Change only the conditions and options that are named.

        Args:
            name: The subscription.
            owner: Its agent, for an operator.
            if_revision: Change it only if it is at this revision.
            **changes: As for `subscribe`. None returns one to its default.

        Returns:
            The subscription as it is now.

        Raises:
            NotFound: There is no such subscription.
            Conflict: Its `revision` is not `if_revision`, so somebody has changed it since it was read.
        """
        request = wire.UpdateRequest.checked(
            name=name, owner=owner, if_revision=if_revision, changes=changes_of(changes)
        )
        return await self._change(wire.UPDATE, request)

    async def pause(self, name: str, *, owner: str | None = None) -> SubscriptionInfo:
        """Go on collecting a subscription's deliveries, and hand out none.

        Args:
            name: The subscription.
            owner: Its agent, for an operator.

        Returns:
            The subscription as it is now.

        Raises:
            NotFound: There is no such subscription.
        """
        return await self._change(wire.PAUSE, Named.checked(name=name, owner=owner))

    async def resume(self, name: str, *, owner: str | None = None) -> SubscriptionInfo:
        """Hand out a paused subscription's deliveries again.

        Args:
            name: The subscription.
            owner: Its agent, for an operator.

        Returns:
            The subscription as it is now.

        Raises:
            NotFound: There is no such subscription.
        """
        return await self._change(wire.RESUME, Named.checked(name=name, owner=owner))

    async def peek(self, name: str, limit: int = 100, *, owner: str | None = None) -> list[DeliveryRecord]:
        """Look at a subscription's unfinished deliveries. None is taken or acknowledged.

        Args:
            name: The subscription.
            limit: How many.
            owner: Its agent, for an operator.

        Returns:
            The deliveries, oldest first.

        Raises:
            NotFound: There is no such subscription.
        """
        return (
            await self._session.call(PEEK, PeekRequest.checked(name=name, owner=owner, limit=limit))
        ).deliveries

    async def unsubscribe(
        self, name: str, *, move_to: str | None = None, owner: str | None = None
    ) -> wire.Unsubscribed:
        """End a subscription, with what it was taught.

        Args:
            name: The subscription.
            move_to: The subscription that gets its unfinished deliveries. Without one they go to `dead`.
            owner: Its agent, for an operator.

        Returns:
            How many deliveries were `moved`, and how many are `dead`.

        Raises:
            NotFound: There is no such subscription.
            Forbidden: `move_to` is outside its agent and its group, and the caller is no operator.
        """
        request = wire.UnsubscribeRequest.checked(name=name, owner=owner, move_to=move_to)
        return await self._session.call(wire.UNSUBSCRIBE, request)

    def declare_later(self, name: str, spec: SubscriptionSpec | None) -> None:
        """In place of what waited under that name. None declares nothing."""
        others = {key: each for key, each in self._undeclared.items() if key != name}
        waiting = others | ({name: spec} if spec else {})
        if any(each.escalate_to for each in waiting.values()):
            waiting = {each.name: each for each in targets_first(waiting.values(), self._session.agent)}
        self._undeclared = waiting

    async def declare_now(self) -> None:
        while self._undeclared:
            spec = next(iter(self._undeclared.values()))
            await self._declare(spec)
            if self._undeclared.get(spec.name) is spec:  # `run` and `publish` may both be here
                del self._undeclared[spec.name]

    async def declare_if_possible(self) -> None:
        """A handler gets what its own bus publishes before `run`. Publishing still needs no service."""
        with suppress(Unavailable):
            await self.declare_now()

    async def _declare(self, spec: SubscriptionSpec) -> SubscriptionSpec:
        info = await self._session.call(wire.SUBSCRIBE, spec)
        if info.dropped:
            warnings.warn(dropped_notice(spec.name, info.dropped), stacklevel=4)
        return info.spec

    async def _change(
        self, endpoint: Endpoint[NamedT, SubscriptionInfo], request: NamedT
    ) -> SubscriptionInfo:
        if request.name in self._undeclared:  # or its declaration would come later, and undo the change
            await self.declare_now()
        return await self._session.call(endpoint, request)
