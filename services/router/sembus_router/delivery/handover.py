"""Passing unfinished deliveries to another subscription: after a deadline, or when theirs ends."""

from collections.abc import Sequence
from typing import NamedTuple

from sembus_core.log import LogReader, Published
from sembus_core.nats import Outgoing
from sembus_core.protocol.artifacts import StoredArtifact, ref_of
from sembus_core.protocol.deliveries import DeliveryRecord
from sembus_router.delivery.delivering import Deliverer, Match
from sembus_router.delivery.outbox import AnyRecord, Outbox, revisions_in
from sembus_router.history.rows import Ended, EndState, Row, Via
from sembus_router.history.store import History
from sembus_router.subscriptions.state import Key, Subscription, SubscriptionState


class Leaving(NamedTuple):
    record: AnyRecord
    sequence: int  # as the history knows its copy


class Handover:
    def __init__(
        self, log: LogReader, state: SubscriptionState, outbox: Outbox, history: History, deliverer: Deliverer
    ) -> None:
        self._log = log
        self._state = state
        self._outbox = outbox
        self._history = history
        self._deliverer = deliverer

    async def pass_on(
        self, source: Subscription, leaving: Sequence[Leaving], to: Key | None, why: str, via: Via
    ) -> list[bool]:
        """Give each to that subscription, or else to the dead queue. The caller then removes the copies.

        Returns:
            For each, whether the subscription got it.
        """
        target = self._state.members.get(to) if to else None
        name = to and (to[1] if to[0] == source.agent else "/".join(to))
        named = [each for one in leaving if target for each in _named_by(one.record)]
        found = await self._log.artifacts(named) if named else {}
        matches: list[Match] = []
        dead: list[Outgoing] = []
        rows: list[Row] = []
        moved: list[bool] = []
        for record, sequence in leaving:
            artifacts = [record.artifact] if isinstance(record, DeliveryRecord) else []
            artifacts += [found[revision] for revision in _named_by(record) if revision in found]
            obstacle = _obstacle(target, artifacts)
            state: EndState
            if target and not obstacle:
                entries = [
                    Published(each.revision, ref_of(each.producer, each.id), each) for each in artifacts
                ]
                matches += [Match(each, target, via=via, source=source.id) for each in entries]
                state = "rerouted"
                detail = f"{why}, so it went to {name}"
            else:
                state = "dead"
                detail = f"{why}, and {name} {obstacle}" if to else why
                dead.append(self._outbox.dead(source.agent, record, detail, sequence))
            rows += [Ended(each, source.id, sequence, state, detail) for each in revisions_in(record)]
            moved.append(state == "rerouted")
        await self._outbox.store(dead)
        await self._deliverer.deliver(matches)
        await self._history.write(rows)
        return moved


def _named_by(record: AnyRecord) -> list[int]:
    """The revisions that it does not carry itself."""
    return [] if isinstance(record, DeliveryRecord) else record.members


def _obstacle(target: Subscription | None, artifacts: list[StoredArtifact]) -> str | None:
    if target is None:
        return "no longer exists"
    if not artifacts:
        return "came too late"
    if not all(each.is_visible_to(target.agent) for each in artifacts):
        return "may not see it"
    return None
