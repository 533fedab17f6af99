"""Deciding together."""

import asyncio
import builtins
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from sembus._client.handling import current_delivery
from sembus._client.session import Session
from sembus_core.errors import InvalidInput, Unavailable
from sembus_core.limits import MAX_REQUESTS_IN_FLIGHT
from sembus_core.protocol import consensus as wire
from sembus_core.protocol.base import Empty
from sembus_core.protocol.consensus import ConsensusLevel, Proposal, Status, Voter
from sembus_core.protocol.durations import DurationLike, seconds

_POLL = 2.0
_PAUSE = 0.2


class Consensus:
    def __init__(self, session: Session) -> None:
        self._session = session
        # Waiting has turns of its own, or it would hold up the very votes that it waits for.
        self._waiting = asyncio.Semaphore(MAX_REQUESTS_IN_FLIGHT * 3 // 8)

    async def register(self, agent: str, weight: float | Decimal | str = 1.0) -> bool:
        """Make an agent a voter on later proposals, or change its weight. False if nothing changed."""
        request = wire.RegisterRequest.checked(agent=agent, weight=weight)
        return (await self._session.call(wire.REGISTER_VOTER, request)).changed

    async def remove(self, agent: str) -> bool:
        """Leave a voter out of later proposals. False if it was none."""
        request = wire.UnregisterRequest.checked(agent=agent)
        return (await self._session.call(wire.UNREGISTER_VOTER, request)).changed

    async def voters(self) -> builtins.list[Voter]:
        """The registered voters, with their weights."""
        return (await self._session.call(wire.VOTERS, Empty())).voters

    async def propose(
        self,
        kind: str,
        rationale: str = "",
        proposed_state: Any = None,
        level: ConsensusLevel | str = ConsensusLevel.QUALIFIED_MAJORITY,
        timeout: DurationLike = 300,
        *,
        id: str | None = None,
        voters: Sequence[str] | None = None,
    ) -> Proposal:
        """Put a question to the registered voters, or to those of them that `voters` names.

        With an `id`, proposing it again returns the first.
        """
        fields: dict[str, Any] = {"voters": voters} | ({} if id is None else {"id": id})
        if delivery := current_delivery.get():
            cause = delivery.artifact
            fields |= {"correlation_id": cause.correlation_id, "depth": cause.depth + 1}
        # An embedding is a common thing to propose.
        state = proposed_state.tolist() if hasattr(proposed_state, "tolist") else proposed_state
        request = wire.ProposeRequest.checked(
            kind=kind,
            rationale=rationale,
            proposed_state=state,
            level=level,
            timeout=seconds(timeout),
            **fields,
        )
        return self._noted(await self._session.call(wire.PROPOSE, request))

    async def vote(self, id: str, approve: bool, reason: str | None = None) -> bool:
        """Vote as this agent. True if the tally holds this vote; False if it is late, or a change of mind."""
        reply = await self._session.call(
            wire.VOTE, wire.VoteRequest.checked(id=id, approve=approve, reason=reason)
        )
        self._session.wrote(reply.position)
        return reply.counted

    async def get(self, id: str) -> Proposal:
        """A proposal as it stands now."""
        return self._noted(await self._session.call(wire.GET_PROPOSAL, wire.GetRequest.checked(id=id)))

    async def wait(self, id: str, timeout: float | None = None) -> Proposal:
        """The proposal once its status is final. Outlasts a restart; raises TimeoutError after `timeout`."""
        request = wire.GetRequest.checked(id=id, wait=_POLL)
        connection = self._session.connection
        reason = "it is still open"
        try:
            async with asyncio.timeout(timeout):
                while True:
                    try:
                        async with self._waiting:
                            proposal = self._noted(await connection.call(wire.GET_PROPOSAL, request))
                    except Unavailable as error:
                        if connection.nc.is_closed:
                            raise
                        reason = str(error)
                        await asyncio.sleep(_PAUSE)
                        continue
                    if proposal.status != "open":
                        return proposal
                    reason = "it is still open"
        except TimeoutError:
            raise TimeoutError(f"proposal {id} has no outcome after {timeout:g} s: {reason}") from None

    async def list(self, status: Status | None = None, limit: int | None = None) -> builtins.list[Proposal]:
        """Proposals, newest first; by default all of them."""
        if limit is not None and limit < 1:
            raise InvalidInput(f"the limit is {limit}; give 1 or more, or none")
        found: builtins.list[Proposal] = []
        while True:
            wanted = wire.MAX_LISTED if limit is None else min(wire.MAX_LISTED, limit - len(found))
            request = wire.ListRequest.checked(
                status=status, limit=wanted, before=found[-1].id if found else None
            )
            page = (await self._session.call(wire.PROPOSALS, request)).proposals
            found += page
            if len(page) < wanted or len(found) == limit:
                return found

    def _noted(self, found: wire.Found) -> Proposal:
        self._session.wrote(found.position)
        return found.proposal
