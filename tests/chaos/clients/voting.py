"""Proposals whose votes race with their deadlines."""

import asyncio

from tests.chaos.clients.workload import ACK_WAIT
from tests.chaos.history import Ballot

VOTERS = ("vera", "vic", "viv")


class Voting:
    agents = (*VOTERS, "team")

    def __init__(self, workload):
        self._work = workload

    async def declare(self):
        buses = self._work.buses
        for voter in VOTERS:
            await buses[voter].consensus.register(voter)
        return [
            self._hear_decisions(await buses["team"].subscribe("outcomes", "Decision", ack_wait=ACK_WAIT))
        ]

    def writers(self):
        return [self._propose()]

    async def _hear_decisions(self, subscription):
        async for delivery in self._work.deliveries(subscription):
            payload = delivery.artifact.payload
            self._work.history.decisions.add((payload["id"], payload["status"], delivery.id))
            with self._work.trying():
                await delivery.ack()

    async def _propose(self):
        rng = self._work.rng("votes")
        async with asyncio.TaskGroup() as proposals:
            while await self._work.pause(1):
                # Some abstain and some are late, so that deadlines race with votes.
                votes = {
                    voter: (rng.random() < 0.6, rng.uniform(0, 4)) for voter in VOTERS if rng.random() < 0.85
                }
                proposals.create_task(self._vote_on(votes, timeout=rng.uniform(1, 6)))

    async def _vote_on(self, votes, timeout):
        async def vote(voter, choice, delay):
            consensus = self._work.buses[voter].consensus
            await asyncio.sleep(delay)
            with self._work.trying():
                if await consensus.vote(proposal.id, choice):
                    ballot.counted[voter] = choice
                if (status := (await consensus.get(proposal.id)).status) != "open":
                    ballot.final_statuses.add(str(status))

        with self._work.trying():
            proposal = await self._work.buses[VOTERS[0]].consensus.propose(
                "motion", rationale="a synthetic motion", level="qualified_majority", timeout=timeout
            )
            ballot = self._work.history.ballots[proposal.id] = Ballot()
            await asyncio.gather(*(vote(voter, *how) for voter, how in votes.items()))
