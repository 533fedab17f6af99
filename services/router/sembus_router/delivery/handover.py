"""Passing unfinished deliveries to another subscription: after a deadline, or when theirs ends."""

from typing import NamedTuple

from sembus_core.log import LogReader, Published
from sembus_core.protocol.artifacts import ref_of
from sembus_router.delivery.delivering import Deliverer, Match
from sembus_router.delivery.gates import Gates
from sembus_router.delivery.lives import Copy, Lives
from sembus_router.delivery.outbox import revisions_in, since_ns
from sembus_router.delivery.outcomes import Outcomes
from sembus_router.history.rows import Via
from sembus_router.subscriptions.state import Key, Subscription, SubscriptionState


class Place(NamedTuple):
    """Where an unfinished delivery is stored."""

    since_ns: int
    sequence: int
    is_held: bool


class Handover:
    def __init__(
        self,
        log: LogReader,
        state: SubscriptionState,
        outcomes: Outcomes,
        gates: Gates,
        lives: Lives,
        deliverer: Deliverer,
    ) -> None:
        self._gates = gates
        self._log = log
        self._state = state
        self._outcomes = outcomes
        self._lives = lives
        self._deliverer = deliverer

    async def unfinished(self, subscription: Subscription) -> list[Place]:
        """Oldest first. Some may be released or finished by now, which `Lives.copy` tells."""
        # The held ones first: one that is released meanwhile is then among the others.
        held = self._gates.held(subscription)
        places = [Place(since_ns(each), each.sequence, True) async for page in held for each in page]
        async for copies in self._outcomes.copies(subscription):
            places += [
                Place(since_ns(each.message), each.message.sequence, False)
                for each in copies
                if not each.is_in_doubt
            ]
        return sorted(places)

    async def move(self, copy: Copy, to: Key | None, why: str, via: Via) -> bool:
        """Give it to that subscription, or else to the dead queue. Return whether the subscription got it."""
        if to is None:
            await self._lives.bury(copy, why, why)
            return False
        source = copy.subscription
        name = to[1] if to[0] == source.agent else "/".join(to)
        target = self._state.members.get(to)
        found = await self._log.artifacts(revisions_in(copy.record))
        artifacts = [found[revision] for revision in revisions_in(copy.record) if revision in found]
        if target is None:
            obstacle = "no longer exists"
        elif not artifacts:
            obstacle = "came too late"
        elif not all(each.is_visible_to(target.agent) for each in artifacts):
            obstacle = "may not see it"
        else:
            entries = [Published(each.revision, ref_of(each.producer, each.id), each) for each in artifacts]
            await self._deliverer.deliver(
                [Match(each, target, via=via, source=source.id) for each in entries]
            )
            await self._lives.end(copy, "reroute", f"{why}, so it went to {name}")
            return True
        reason = f"{why}, and {name} {obstacle}"
        await self._lives.bury(copy, reason, reason)
        return False
