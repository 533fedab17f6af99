"""What the records add up to. It reads no clock, so every replica arrives at the same outcomes."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from fractions import Fraction

from sembus_consensus.tally import Pool, Tally
from sembus_core.protocol import consensus_records as stored
from sembus_core.protocol.consensus import ConsensusLevel, Proposal


@dataclass(slots=True)
class ProposalState:
    """A proposal and all that has happened to it."""

    record: stored.ProposalRecord
    number: int
    tally: Tally
    created_at: datetime
    deadline: datetime
    decided_at: datetime | None = None
    reasons: dict[str, str] = field(default_factory=dict)
    announced: int = 0  # how many of its two artifacts the log is known to hold

    @property
    def id(self) -> str:
        return self.record.request.id

    @property
    def is_open(self) -> bool:
        return self.tally.status == "open"

    @property
    def due(self) -> int:
        """How many of its two artifacts the log should hold."""
        return 1 if self.is_open else 2

    def view(self) -> Proposal:
        request = self.record.request
        tally = self.tally
        return Proposal(
            id=request.id,
            kind=request.kind,
            rationale=request.rationale,
            proposed_state=request.proposed_state,
            proposer=self.record.proposer,
            level=ConsensusLevel(request.level),
            status=tally.status,
            ratio=float(tally.ratio),
            threshold=float(tally.bar),
            votes=tally.votes,
            reasons=self.reasons,
            pool=tally.pool.written,
            created_at=self.created_at,
            deadline=self.deadline,
            decided_at=self.decided_at,
        )


class ConsensusState:
    def __init__(self) -> None:
        self.voters: dict[str, str] = {}
        self.proposals: dict[str, ProposalState] = {}
        self.in_order: list[ProposalState] = []
        self.open: dict[str, ProposalState] = {}
        # Each proposal with an artifact yet to publish, and since when.
        self.unannounced: dict[str, datetime] = {}
        self.withheld: set[str | None] = set()  # see `withhold`
        self.importing = False  # whether the last record came from an import, which brings its own times
        self._pool: Pool | None = None  # of all the voters, which proposals share until those change

    def apply(self, record: stored.AnyRecord, stored_at: datetime) -> None:
        """Take in the next record. One that comes too late, or repeats another, changes nothing."""
        if None in self.withheld:
            return
        time = record.at or stored_at
        self.importing = record.at is not None
        if isinstance(record, stored.VoterRecord):
            self._pool = None
            if record.weight is None:
                self.voters.pop(record.agent, None)
            else:
                self.voters[record.agent] = str(record.weight)
        elif isinstance(record, stored.ProposalRecord):
            id = record.request.id
            if self.has_pool(record) and id not in self.proposals and id not in self.withheld:
                proposal = self.draft(record, time)
                self.proposals[id] = proposal
                self.open[id] = proposal
                self.in_order.append(proposal)
                self.unannounced[id] = time
        elif isinstance(record, stored.VoteRecord | stored.ExpiryRecord) and record.id in self.open:
            self._count(self.open[record.id], record, time)
        elif isinstance(record, stored.AnnouncedRecord) and record.id in self.proposals:
            proposal = self.proposals[record.id]
            proposal.announced = max(proposal.announced, 2 if record.final else 1)
            if proposal.announced >= proposal.due:
                self.unannounced.pop(proposal.id, None)

    def withhold(self, id: str | None) -> None:
        """Give no outcome for a proposal that a newer record names, or for any if it names none."""
        self.withheld.add(id)
        ids = list(self.proposals) if id is None else [id]
        for each in ids:
            for table in (self.proposals, self.open, self.unannounced):
                table.pop(each, None)

    def has_pool(self, record: stored.ProposalRecord) -> bool:
        """Without one the proposal is void: fewer voters than were named must not decide it."""
        return bool(self.voters) and self.voters.keys() >= set(record.voters or ())

    def draft(self, record: stored.ProposalRecord, time: datetime) -> ProposalState:
        """The proposal that a record would open now."""
        level = ConsensusLevel(record.request.level)
        voters = {name: self.voters[name] for name in record.voters} if record.voters else self.voters
        if level is ConsensusLevel.WEIGHTED_VOTE:
            pool = Pool(voters, record.influences)
        elif record.voters:
            pool = Pool(voters)
        else:
            self._pool = self._pool or Pool(self.voters)
            pool = self._pool
        tally = Tally(pool, level, Fraction(record.coherence))
        deadline = time + timedelta(seconds=record.request.timeout)
        return ProposalState(record, len(self.in_order), tally, created_at=time, deadline=deadline)

    def _count(
        self, proposal: ProposalState, record: stored.VoteRecord | stored.ExpiryRecord, time: datetime
    ) -> None:
        if time > proposal.deadline:
            proposal.tally.status = "expired"
        elif isinstance(record, stored.VoteRecord):
            if record.reason and proposal.tally.awaits(record.voter):
                proposal.reasons[record.voter] = record.reason
            proposal.tally.cast(record.voter, record.approve)
        if not proposal.is_open:
            proposal.decided_at = min(time, proposal.deadline)
            del self.open[proposal.id]
            self.unannounced.setdefault(proposal.id, time)
