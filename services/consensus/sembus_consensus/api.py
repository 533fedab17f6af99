"""Answering requests, and closing the proposals whose time is up."""

import asyncio
import itertools
import secrets
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import structlog

from sembus_consensus.publisher import Announcer
from sembus_consensus.record_log import Minutes
from sembus_consensus.state import Ballot
from sembus_core.errors import Forbidden, InvalidInput, NotFound, StoreFull, TooLarge, Unavailable
from sembus_core.nats import Link
from sembus_core.protocol import consensus as wire
from sembus_core.protocol.base import Empty
from sembus_core.protocol.consensus import ConsensusLevel
from sembus_core.protocol.cortex import STATE, StateRequest

_SWEEP = 0.25
_SWEEP_BATCH = 64
# The replica that took a request announces its result; the others step in only after this long.
_HEAD_START = timedelta(seconds=2)

log = structlog.get_logger()


class Chair:
    def __init__(self, link: Link, minutes: Minutes) -> None:
        self._link = link
        self._minutes = minutes
        self._history = minutes.history
        self._announcer = Announcer(link, minutes)

    async def register(self, request: wire.RegisterRequest, caller: str) -> wire.Changed:
        return await self._set_voter(request.agent, request.weight, caller)

    async def unregister(self, request: wire.UnregisterRequest, caller: str) -> wire.Changed:
        return await self._set_voter(request.agent, None, caller)

    async def voters(self, _request: Empty, _caller: str) -> wire.Voters:
        await self._minutes.catch_up()
        voters = sorted(self._history.voters.items())
        return wire.Voters(voters=[wire.Voter(agent=agent, weight=weight) for agent, weight in voters])

    async def propose(self, request: wire.ProposeRequest, caller: str) -> wire.Found:
        await self._minutes.catch_up()
        if request.id not in self._history.ballots and self._history.voters:
            record = await self._with_cortex(
                wire.ProposalRecord(proposer=caller, request=request, secret=secrets.token_hex(16))
            )
            if self._history.voters:
                self._announcer.check(self._history.draft(record, datetime.now(UTC)))
                await self._minutes.append(record)
        ballot = self._history.ballots.get(request.id)
        if ballot is None:
            raise InvalidInput("there are no voters; register one first, as with `sembus voters add NAME`")
        if (ballot.record.proposer, _question(ballot.record.request)) != (caller, _question(request)):
            raise InvalidInput(f"another proposal has the id {request.id!r}; choose another, or none")
        if not ballot.is_open:
            return await self._found(ballot)
        proposal = ballot.view()
        await self._announce_if_possible(ballot)
        return wire.Found(proposal=proposal, position=self._announcer.position)

    async def vote(self, request: wire.VoteRequest, caller: str) -> wire.Counted:
        # A replica that lags can only think a vote is awaited when it is not, and then the fold ignores it.
        ballot = await self._ballot(request.id)
        if caller not in ballot.tally.pool.weights:
            raise Forbidden(
                f"agent {caller!r} was not a voter when proposal {ballot.id} was made; "
                "register it for later proposals"
            )
        if ballot.tally.awaits(caller):
            await self._minutes.append(wire.VoteRecord(id=ballot.id, voter=caller, approve=request.approve))
        if not ballot.is_open:
            await self._announce_if_possible(ballot)
        counted = ballot.tally.votes.get(caller) == request.approve
        return wire.Counted(counted=counted, position=self._announcer.position)

    async def get(self, request: wire.GetRequest, _caller: str) -> wire.Found:
        ballot = await self._ballot(request.id)
        if request.wait:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._minutes.ended(ballot.id), request.wait)
        if ballot.is_open:
            await self._minutes.catch_up()
            await self._expire([ballot])
        return await self._found(ballot)

    async def proposals(self, request: wire.ListRequest, _caller: str) -> wire.Proposals:
        await self._minutes.catch_up()
        if not self._history.importing:
            await self._expire(list(self._history.open.values()))
        ballots = self._history.in_order
        end = len(ballots) if request.before is None else (await self._ballot(request.before)).number
        newest_first = (ballots[number] for number in reversed(range(end)))
        wanted = (ballot for ballot in newest_first if request.status in (None, ballot.tally.status))
        page = [(ballot, ballot.view()) for ballot in itertools.islice(wanted, request.limit)]
        for ballot, proposal in page:
            if proposal.status != "open":
                await self._announcer.announce(ballot)
        return wire.Proposals(proposals=[proposal for _, proposal in page])

    async def sweep(self) -> None:
        """Finish what nobody asks about: deadlines, and artifacts that a dead replica still owed."""
        history = self._history
        await self._minutes.catch_up()
        while True:
            await asyncio.sleep(_SWEEP)
            if history.importing:
                continue
            expired = await self._expire(list(history.open.values()))
            overdue = datetime.now(UTC) - _HEAD_START
            owing = expired + [
                history.ballots[id] for id, since in history.unannounced.items() if since < overdue
            ]
            for start in range(0, len(owing), _SWEEP_BATCH):
                await asyncio.gather(*map(self._announcer.announce, owing[start : start + _SWEEP_BATCH]))

    async def _set_voter(self, agent: str, weight: str | None, caller: str) -> wire.Changed:
        if not self._link.settings.is_operator(caller):
            raise Forbidden(f"agent {caller!r} may not change the voters; ask an operator")
        await self._minutes.catch_up()
        voters = self._history.voters
        before = voters.get(agent)
        if weight and not before and len(voters) >= wire.MAX_VOTERS:
            raise TooLarge(f"a bus has at most {wire.MAX_VOTERS:,} voters; remove one first")
        changed = Decimal(before or 0) != Decimal(weight or 0)
        if changed:
            await self._minutes.append(wire.VoterRecord(agent=agent, weight=weight))
        return wire.Changed(changed=changed)

    async def _with_cortex(self, record: wire.ProposalRecord) -> wire.ProposalRecord:
        """Write into the record what its level needs from the cortex, so that the fold never has to ask."""
        level = record.request.level
        if level not in (ConsensusLevel.WEIGHTED_VOTE, ConsensusLevel.ADAPTIVE_THRESHOLD):
            return record
        try:
            state = await self._link.call(STATE, StateRequest())
        except Unavailable as error:
            raise Unavailable(f"the level {level} needs the cortex, but {error}") from None
        if level is ConsensusLevel.WEIGHTED_VOTE:
            influences = {name: repr(agent.global_influence) for name, agent in state.agents.items()}
            return record.model_copy(update={"influences": influences})
        # Rounded, so that a team of one mind has a bar of exactly a half.
        coherence = Decimal(f"{min(max(state.global_coherence, 0.0), 1.0):.9f}")
        return record.model_copy(update={"coherence": coherence})

    async def _ballot(self, id: str) -> Ballot:
        if id not in self._history.ballots:
            await self._minutes.catch_up()
        if id not in self._history.ballots:
            raise NotFound(f"there is no proposal {id[:80]!r}; `sembus proposals` lists them")
        return self._history.ballots[id]

    async def _found(self, ballot: Ballot) -> wire.Found:
        if not ballot.is_open:
            await self._announcer.announce(ballot)
        return wire.Found(proposal=ballot.view(), position=self._announcer.position)

    async def _expire(self, ballots: list[Ballot]) -> list[Ballot]:
        """This clock only says when to ask. The stream's time on the record decides."""
        now = datetime.now(UTC)
        due = [ballot for ballot in ballots if ballot.is_open and ballot.deadline < now]
        if due:
            await self._minutes.append(*(wire.ExpiryRecord(id=ballot.id) for ballot in due))
        return due

    async def _announce_if_possible(self, ballot: Ballot) -> None:
        """The caller's record is stored, so its request has succeeded whatever becomes of this."""
        try:
            await self._announcer.announce(ballot)
        except (Unavailable, StoreFull) as error:
            log.warning("announcement_postponed", proposal=ballot.id, code=error.code)


def _question(request: wire.ProposeRequest) -> tuple[object, ...]:
    return request.kind, request.rationale, request.proposed_state, request.level
