"""Answering requests."""

import itertools
import secrets
from datetime import UTC, datetime
from decimal import Decimal

import structlog

from sembus_consensus.deadlines import expire
from sembus_consensus.publisher import Publisher
from sembus_consensus.record_log import RecordLog
from sembus_consensus.state import ProposalState
from sembus_core.errors import Forbidden, InvalidInput, NotFound, StoreFull, TooLarge, Unavailable
from sembus_core.nats import Connection
from sembus_core.protocol import consensus as wire
from sembus_core.protocol.base import Empty
from sembus_core.protocol.consensus import ConsensusLevel
from sembus_core.protocol.consensus_records import ProposalRecord, Question, VoteRecord, VoterRecord
from sembus_core.protocol.cortex import STATE, StateRequest

_NAMES_IN_AN_ERROR = 5

logger = structlog.get_logger()


class ConsensusApi:
    def __init__(self, connection: Connection, records: RecordLog, publisher: Publisher) -> None:
        self._connection = connection
        self._records = records
        self._state = records.state
        self._publisher = publisher

    async def register(self, request: wire.RegisterRequest, caller: str) -> wire.Changed:
        return await self._set_voter(request.agent, request.weight, caller)

    async def unregister(self, request: wire.UnregisterRequest, caller: str) -> wire.Changed:
        return await self._set_voter(request.agent, None, caller)

    async def voters(self, _request: Empty, _caller: str) -> wire.Voters:
        await self._records.catch_up()
        voters = sorted(self._state.voters.items())
        return wire.Voters(voters=[wire.Voter(agent=agent, weight=weight) for agent, weight in voters])

    async def propose(self, request: wire.ProposeRequest, caller: str) -> wire.Found:
        await self._records.catch_up(request.id)
        record = ProposalRecord(
            version=2 if request.voters else 1,
            proposer=caller,
            request=Question.model_validate(request.model_dump()),
            voters=sorted(set(request.voters)) if request.voters else None,
            secret=secrets.token_hex(16),
        )
        if request.id not in self._state.proposals and self._state.has_pool(record):
            record = await self._with_cortex(record)
            if self._state.has_pool(record):  # a voter may have left while the cortex was asked
                self._publisher.check(self._state.draft(record, datetime.now(UTC)))
                await self._records.append(record)
        self._records.refuse_withheld(request.id)
        proposal = self._state.proposals.get(request.id)
        if proposal is None:
            unregistered = sorted(set(record.voters or ()) - self._state.voters.keys())
            missing = ", ".join(unregistered[:_NAMES_IN_AN_ERROR])
            cause = f"not registered as voters: {missing}" if missing else "there are no voters"
            raise InvalidInput(f"{cause}; register each first, as with `sembus voters add NAME`")
        if _asked(proposal.record) != _asked(record):
            raise InvalidInput(f"another proposal has the id {request.id!r}; choose another, or none")
        if not proposal.is_open:
            return await self._found(proposal)
        view = proposal.view()
        await self._announce_if_possible(proposal)
        return wire.Found(proposal=view, position=self._publisher.position)

    async def vote(self, request: wire.VoteRequest, caller: str) -> wire.Counted:
        # A replica that lags can only think a vote is awaited when it is not, and then the fold ignores it.
        proposal = await self._proposal(request.id)
        if caller not in proposal.tally.pool.weights:
            remedy = "name it in `voters` of" if proposal.record.voters else "register it for"
            raise Forbidden(
                f"agent {caller!r} was not a voter when proposal {proposal.id} was made; "
                f"{remedy} later proposals"
            )
        if proposal.tally.awaits(caller):
            vote = VoteRecord(id=proposal.id, voter=caller, approve=request.approve, reason=request.reason)
            await self._records.append(vote)
        if not proposal.is_open:
            await self._announce_if_possible(proposal)
        self._records.refuse_withheld(proposal.id)
        counted = proposal.tally.votes.get(caller) == request.approve
        return wire.Counted(counted=counted, position=self._publisher.position)

    async def get(self, request: wire.GetRequest, _caller: str) -> wire.Found:
        proposal = await self._proposal(request.id)
        await self._records.position.until(lambda: proposal.id not in self._state.open, request.wait)
        if proposal.is_open:
            await self._records.catch_up()
            await expire(self._records, [proposal])
        return await self._found(proposal)

    async def proposals(self, request: wire.ListRequest, _caller: str) -> wire.Proposals:
        await self._records.catch_up()
        if not self._state.importing:
            await expire(self._records, self._state.open.values())
        proposals = self._state.in_order
        end = len(proposals)
        if request.before is not None:
            end = (await self._proposal(request.before)).number
        newest_first = (proposals[number] for number in reversed(range(end)))
        known = (proposal for proposal in newest_first if proposal.id in self._state.proposals)
        wanted = (proposal for proposal in known if request.status in (None, proposal.tally.status))
        page = [(proposal, proposal.view()) for proposal in itertools.islice(wanted, request.limit)]
        for proposal, view in page:
            if view.status != "open":
                await self._publisher.announce(proposal)
        return wire.Proposals(proposals=[view for _, view in page])

    async def _set_voter(self, agent: str, weight: str | None, caller: str) -> wire.Changed:
        self._connection.settings.require_operator(caller, "change the voters")
        await self._records.catch_up()
        voters = self._state.voters
        before = voters.get(agent)
        if weight and not before and len(voters) >= wire.MAX_VOTERS:
            raise TooLarge(f"a bus has at most {wire.MAX_VOTERS:,} voters; remove one first")
        changed = Decimal(before or 0) != Decimal(weight or 0)
        if changed:
            await self._records.append(VoterRecord.checked(agent=agent, weight=weight))
        return wire.Changed(changed=changed)

    async def _with_cortex(self, record: ProposalRecord) -> ProposalRecord:
        """Write into the record what its level needs from the cortex, so that the fold never has to ask."""
        level = ConsensusLevel(record.request.level)
        if level not in (ConsensusLevel.WEIGHTED_VOTE, ConsensusLevel.ADAPTIVE_THRESHOLD):
            return record
        try:
            state = await self._connection.call(STATE, StateRequest())
        except Unavailable as error:
            raise Unavailable(f"the level {level} needs the cortex, but {error}") from None
        if level is ConsensusLevel.WEIGHTED_VOTE:
            influences = {name: Decimal(repr(agent.global_influence)) for name, agent in state.agents.items()}
            return record.model_copy(update={"influences": influences})
        # Rounded, so that a team of one mind has a bar of exactly a half.
        clamped = min(max(state.global_coherence, 0.0), 1.0)
        coherence = Decimal(f"{clamped:.9f}")
        return record.model_copy(update={"coherence": coherence})

    async def _proposal(self, id: str) -> ProposalState:
        if id not in self._state.proposals:
            await self._records.catch_up(id)
        if id not in self._state.proposals:
            raise NotFound(f"there is no proposal {id[:80]!r}; `sembus proposals` lists them")
        return self._state.proposals[id]

    async def _found(self, proposal: ProposalState) -> wire.Found:
        self._records.refuse_withheld(proposal.id)
        if not proposal.is_open:
            await self._publisher.announce(proposal)
        return wire.Found(proposal=proposal.view(), position=self._publisher.position)

    async def _announce_if_possible(self, proposal: ProposalState) -> None:
        """The caller's record is stored, so its request has succeeded whatever becomes of this."""
        try:
            await self._publisher.announce(proposal)
        except (Unavailable, StoreFull) as error:
            logger.warning("announcement_postponed", proposal=proposal.id, code=error.code)


def _asked(record: ProposalRecord) -> tuple[object, ...]:
    asked = record.request
    return record.proposer, record.voters, asked.kind, asked.rationale, asked.proposed_state, asked.level
