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
    """Proposals and votes, as `bus.consensus`."""

    def __init__(self, session: Session) -> None:
        self._session = session
        # Waiting has turns of its own, or it would hold up the very votes that it waits for.
        self._waiting = asyncio.Semaphore(MAX_REQUESTS_IN_FLIGHT * 3 // 8)

    async def register(self, agent: str, weight: float | Decimal | str = 1.0) -> bool:
        """Make an agent a voter on later proposals, or change its weight.

        Args:
            agent: The voter.
            weight: How much its vote counts.

        Returns:
            False if nothing changed.

        Raises:
            Forbidden: The caller is no operator.
        """
        request = wire.RegisterRequest.checked(agent=agent, weight=weight)
        return (await self._session.call(wire.REGISTER_VOTER, request)).changed

    async def remove(self, agent: str) -> bool:
        """Leave a voter out of later proposals.

        Args:
            agent: The voter.

        Returns:
            False if it was no voter.

        Raises:
            Forbidden: The caller is no operator.
        """
        request = wire.UnregisterRequest.checked(agent=agent)
        return (await self._session.call(wire.UNREGISTER_VOTER, request)).changed

    async def voters(self) -> builtins.list[Voter]:
        """List the registered voters.

        Returns:
            Each with its weight.

        Raises:
            Unavailable: The consensus service does not answer.
        """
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
        """Put a proposal to the voters.

        Args:
            kind: A short name for what is proposed, such as "upgrade".
            rationale: Why, in words that voters can subscribe to by meaning.
            proposed_state: Any JSON value, or an array, that the voters should see.
            level: The share of the weight that must say yes; by default two thirds.
            timeout: After how long it expires.
            id: With one, proposing it again returns the first proposal.
            voters: Only these of the registered voters.

        Returns:
            The proposal, whose `id` the voters need.

        Raises:
            Unavailable: The level needs the cortex, which is down.
        """
        fields: dict[str, Any] = {"voters": voters} | ({} if id is None else {"id": id})
        delivery = current_delivery.get()
        if delivery:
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
        """Vote as this agent. Repeating a vote is harmless.

        Args:
            id: The proposal's.
            approve: Yes or no.
            reason: Why. Every agent can read it.

        Returns:
            True if the tally holds this vote; False if it is late, or a change of mind.

        Raises:
            NotFound: There is no such proposal.
            Forbidden: This agent is not among the proposal's voters.
        """
        reply = await self._session.call(
            wire.VOTE, wire.VoteRequest.checked(id=id, approve=approve, reason=reason)
        )
        self._session.wrote(reply.position)
        return reply.counted

    async def get(self, id: str) -> Proposal:
        """Read a proposal.

        Args:
            id: The proposal's.

        Returns:
            The proposal with its votes and `status`, as it stands now.

        Raises:
            NotFound: There is no such proposal.
        """
        return self._noted(await self._session.call(wire.GET_PROPOSAL, wire.GetRequest.checked(id=id)))

    async def wait(self, id: str, timeout: float | None = None) -> Proposal:
        """Wait for a proposal's outcome, also across a restart of the service.

        Args:
            id: The proposal's.
            timeout: The most seconds to wait; by default until it is decided or expires.

        Returns:
            The proposal, whose `status` is "accepted", "rejected" or "expired".

        Raises:
            NotFound: There is no such proposal.
            TimeoutError: It has no outcome after `timeout`.
        """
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
        """List proposals.

        Args:
            status: Only those with this status.
            limit: How many; by default all.

        Returns:
            The proposals, newest first.

        Raises:
            InvalidInput: `limit` is under 1.
        """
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
