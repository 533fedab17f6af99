import itertools
import random
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from sembus import ConsensusLevel, InvalidInput
from sembus_consensus.state import ConsensusState
from sembus_core.protocol.consensus import RegisterRequest
from sembus_core.protocol.consensus_records import (
    AnnouncedRecord,
    ExpiryRecord,
    ProposalRecord,
    Question,
    VoteRecord,
    VoterRecord,
)

START = datetime(2030, 1, 1, tzinfo=UTC)


def opened(weights, level, **fields):
    state = ConsensusState()
    for agent, weight in weights.items():
        state.apply(VoterRecord(agent=agent, weight=weight), START)
    request = Question(id="p", kind="test", level=level, timeout=60)
    state.apply(ProposalRecord(proposer="a", request=request, secret="s", **fields), START)
    return state


def vote(state, voter, approve, after=1, **fields):
    state.apply(VoteRecord(id="p", voter=voter, approve=approve, **fields), START + timedelta(seconds=after))
    return state.proposals["p"].view()


@pytest.mark.parametrize("weight", [1, 0.1])
def test_two_of_three_is_a_qualified_majority(weight):
    state = opened(dict.fromkeys("abc", weight), "qualified_majority")
    statuses = [vote(state, *cast).status for cast in zip("abc", [True, False, True], strict=True)]
    assert statuses == ["open", "open", "accepted"]


def test_a_tie_in_decimals_is_a_tie():
    state = opened({"a": 0.1, "b": 0.2, "c": 0.3}, "simple_majority")
    vote(state, "a", True)
    assert vote(state, "b", True).status == "open"
    assert vote(state, "c", False).status == "rejected"


def passes(level, yes, total, coherence_percent):
    """The levels again, in whole numbers."""
    return {
        "simple_majority": 2 * yes > total,
        "qualified_majority": 3 * yes >= 2 * total,
        "unanimous": yes == total,
        "weighted_vote": 2 * yes > total,
        "adaptive_threshold": 400 * yes > (300 - coherence_percent) * total,
    }[level]


def brute_force(level, weights, coherence_percent, votes):
    """The outcome is settled once every way in which the others could vote gives the same one."""
    others = [voter for voter in weights if voter not in votes]
    outcomes = set()
    for rest in itertools.product([True, False], repeat=len(others)):
        everyone = votes | dict(zip(others, rest, strict=True))
        yes = sum(weights[voter] for voter, approve in everyone.items() if approve)
        outcomes.add(passes(level, yes, sum(weights.values()), coherence_percent))
    return "open" if len(outcomes) == 2 else "accepted" if True in outcomes else "rejected"


@pytest.mark.parametrize("level", ConsensusLevel)
def test_the_tally_agrees_with_brute_force_after_every_vote(level):
    rng = random.Random(level.value)
    endings = set()
    for _ in range(300):
        tenths = {f"v{n}": rng.choice([1, 1, 2, 3, 7, 10, 25]) for n in range(rng.randint(1, 6))}
        influences = {voter: rng.choice([1, 5, 10, 30]) for voter in tenths if rng.random() < 0.7}
        percent = rng.choice([0, 20, 60, 100, rng.randint(0, 100)])
        state = opened(
            {voter: weight / 10 for voter, weight in tenths.items()},
            level,
            influences={voter: influence / 10 for voter, influence in influences.items()},
            coherence=Decimal(percent) / 100,
        )
        weights = {
            v: w * (influences.get(v, 10) if level == "weighted_vote" else 1) for v, w in tenths.items()
        }
        counted, expected = {}, "open"
        for _ in range(2 * len(weights)):
            voter, approve = rng.choice([*weights, "outsider"]), rng.random() < 0.7
            if expected == "open" and voter in weights:
                counted.setdefault(voter, approve)
                expected = brute_force(level, weights, percent, counted)
            proposal = vote(state, voter, approve)
            assert (proposal.status, proposal.votes) == (expected, counted)
            assert proposal.ratio == sum(weights[v] for v in counted if counted[v]) / sum(weights.values())
        endings.add(expected)
    assert endings == {"open", "accepted", "rejected"}


def test_the_pool_is_frozen_when_the_proposal_is_made():
    state = opened({"a": 1, "b": 1}, "simple_majority")
    for agent, weight in [("a", 9), ("b", None), ("c", 9)]:
        state.apply(VoterRecord(agent=agent, weight=weight), START)
    assert vote(state, "c", True).votes == {}
    assert vote(state, "a", True).status == "open"
    assert vote(state, "b", True).status == "accepted"


def test_a_vote_is_timely_by_the_time_of_its_record():
    state = opened(dict.fromkeys("abc", 1), "simple_majority")
    assert vote(state, "a", True, after=60).votes == {"a": True}
    late = vote(state, "b", True, after=60.001)
    assert (late.status, late.votes, late.decided_at) == ("expired", {"a": True}, late.deadline)


def test_a_replica_whose_clock_runs_fast_cannot_expire_a_proposal():
    state = opened({"a": 1}, "unanimous")
    state.apply(ExpiryRecord(id="p"), START + timedelta(seconds=59))
    assert vote(state, "a", True, after=59.5).status == "accepted"
    state.apply(ExpiryRecord(id="p"), START + timedelta(seconds=61))
    assert state.proposals["p"].view().status == "accepted"


def test_a_record_with_its_own_time_overrides_the_streams():
    state = opened({"a": 1}, "unanimous")
    assert vote(state, "a", True, after=1e6, at=START).status == "accepted"
    assert state.importing


def test_a_decision_is_owed_until_it_is_announced():
    state = opened({"a": 1}, "unanimous")
    vote(state, "a", True)
    state.apply(AnnouncedRecord(id="p", final=False), START)
    assert "p" in state.unannounced
    state.apply(AnnouncedRecord(id="p", final=True), START)
    assert not state.unannounced


def test_a_proposal_that_finds_no_voters_is_void():
    assert opened({}, "unanimous").proposals == {}


@pytest.mark.parametrize(
    "weight", [0, -1, float("nan"), float("inf"), "x", "", "1e999999999", True, None, [1]]
)
def test_a_weight_must_be_positive_and_finite(weight):
    with pytest.raises(InvalidInput, match="positive and finite"):
        RegisterRequest.checked(agent="a", weight=weight)


def test_a_proposal_is_void_if_a_named_voter_has_left_before_it():
    assert opened({"a": 1}, "unanimous", version=2, voters=["a", "b"]).proposals == {}
