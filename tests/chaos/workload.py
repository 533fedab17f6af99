"""The clients of a chaos run. They use only the public client, and write down all that they see."""

import asyncio
import itertools
import random
import time
from contextlib import suppress

from sembus import Artifact, Unavailable
from tests.chaos.history import GROUP, Ballot, Lookup, Publish, Received

# Synthetic. Every text holds WORD, by which the index is listed at the end.
WORD = "request"
TOPICS = {
    "billing": [
        "I was charged twice",
        "my invoice is wrong",
        "please refund the fee",
        "the bill is too high",
    ],
    "access": ["I cannot log in", "reset my password", "my account is locked", "the login code never came"],
    "shipping": ["where is my parcel", "the box came damaged", "delivery is late", "change my address"],
}
STRAYS = ["the bill for my parcel", "locked out after a refund", "what a sunny day", "a recipe for soup"]
SENTENCES = [*itertools.chain(*TOPICS.values()), *STRAYS]
TEXTS = [f"{WORD} {number}: {sentence}" for number in range(20) for sentence in SENTENCES]
QUERY, THRESHOLD, MARGIN = "payment problem", 0.3, 0.02
BUCKET = 80  # serials that one search can list
ACK_WAIT = 5
PUBLISHERS = ("ada", "ben", "cy")
VOTERS = ("vera", "vic", "viv")
MEAN_BATCH = 20


def secret_of(id):
    return f"secret{id.replace('-', 'x')}end"


class Workload:
    def __init__(self, buses, history, seed):
        self.buses = buses
        self.history = history
        self.stopping = asyncio.Event()
        self.acknowledged = 0
        self.spared = set()  # ids that are not to be forgotten
        self._seed = seed
        self._serials = itertools.count()
        self._scores = {}

    async def declare(self):
        """Subscribe, and return the loops that receive."""
        worker, team = self.buses["worker"], self.buses["team"]
        query, *vectors = await worker.embed_batch([QUERY, *TEXTS])
        self._scores = {text: float(vector @ query) for text, vector in zip(TEXTS, vectors, strict=True)}
        conditions = {
            "all": {},
            "thirds": {"where": {"third": 0}},
            "any-meaning": {"semantic_match": QUERY, "semantic_threshold": 0},
            "payments": {"semantic_match": QUERY, "semantic_threshold": THRESHOLD},
            "degradable": {"semantic_match": QUERY, "semantic_threshold": 0, "on_degraded": "deliver"},
        }
        loops = [
            self.receive(await worker.subscribe(name, ["Job", "Document"], ack_wait=ACK_WAIT, **wanted))
            for name, wanted in conditions.items()
        ]
        loops.append(self.receive(await worker.subscription("all")))  # two workers share this one
        for name, examples in TOPICS.items():
            member = await team.subscribe(name, "Case", group="desk", examples=examples, ack_wait=ACK_WAIT)
            loops.append(self.receive(member, in_group=True))
        loops.append(self._hear_decisions(await team.subscribe("outcomes", "Decision", ack_wait=ACK_WAIT)))
        for voter in VOTERS:
            await self.buses[voter].consensus.register(voter)
        return loops

    def writers(self, rate):
        """The loops that act, until `stopping` is set."""
        return [
            *(self._publisher(agent, rate / len(PUBLISHERS)) for agent in PUBLISHERS),
            self._ingester(),
            self._teacher(),
            self._parliament(),
        ]

    async def receive(self, subscription, in_group=False):
        while True:
            with suppress(Unavailable):
                for delivery in await subscription.fetch(200, timeout=2):
                    serial = delivery.artifact.payload["serial"]
                    got = Received(subscription.name, serial, delivery.id, time.monotonic(), in_group)
                    self.history.received.append(got)
                    await delivery.ack()

    async def _hear_decisions(self, subscription):
        while True:
            with suppress(Unavailable):
                for delivery in await subscription.fetch(50, timeout=2):
                    payload = delivery.artifact.payload
                    self.history.decisions.add((payload["id"], payload["status"], delivery.id))
                    await delivery.ack()

    def _draft(self, rng, type, id=None, batch=None):
        serial = next(self._serials)
        text = rng.choice(TEXTS)
        publish = Publish(serial, id or f"id-{serial}", text, {GROUP}, batch=batch, started=time.monotonic())
        if type != "Case":
            publish.must_reach = {"all", "any-meaning", "degradable"} | (
                {"thirds"} if serial % 3 == 0 else set()
            )
            if self._scores[text] > THRESHOLD - MARGIN:
                sure = self._scores[text] > THRESHOLD + MARGIN
                (publish.must_reach if sure else publish.may_reach).add("payments")
        payload = {
            "text": text,
            "serial": serial,
            "third": serial % 3,
            "bucket": serial // BUCKET,
            "note": secret_of(publish.id),
        }
        self.history.publishes[serial] = publish
        return publish, Artifact(type=type, id=publish.id, payload=payload, text_fields=["text"])

    def _note(self, publishes, revisions):
        for publish, revision in itertools.zip_longest(publishes, revisions):
            publish.revision, publish.ended = revision, time.monotonic()
        self.acknowledged += len(revisions)

    async def _publisher(self, agent, rate):
        """Publishes, replaces and forgets, and searches for its own writes."""
        rng = random.Random(f"{self._seed}-{agent}")
        bus = self.buses[agent]
        settled = []  # ids whose every write was acknowledged, and which no search is looking at
        lookups = set()
        due = time.monotonic()
        while await self._pause(due - time.monotonic()):
            ids = [None] * rng.randint(1, 2 * MEAN_BATCH - 1)
            if len(settled) > 10:
                ids[0] = settled.pop(rng.randrange(len(settled)))
            due = max(due, time.monotonic() - 5) + len(ids) / rate
            drafts = [self._draft(rng, "Case" if rng.random() < 0.2 else "Job", id) for id in ids]
            publishes, artifacts = zip(*drafts, strict=True)
            receipts = []
            with suppress(Unavailable):
                receipts = await bus.publish_many(artifacts)
            self._note(publishes, [receipt.revision for receipt in receipts])
            if not receipts:
                continue
            settled += [publish.id for publish in publishes[1:]]
            checks = [(publishes[0].id, publishes[0].serial)]
            if settled and rng.random() < 0.15:
                id = settled.pop(rng.randrange(len(settled)))
                if id in self.spared:
                    continue
                self.history.forgets[id] = False
                with suppress(Unavailable):
                    await bus.forget(id)
                    self.history.forgets[id] = True
                    checks.append((id, None))
            lookups = {task for task in lookups if not task.done() or task.result()}
            if len(lookups) < 8:
                lookups |= {asyncio.create_task(self._look_up(bus, *check)) for check in checks}
        await asyncio.gather(*lookups)

    async def _look_up(self, bus, id, expected):
        with suppress(Unavailable):
            hits = (await bus.search(WORD, where={"@id": id}, min_similarity=0)).hits
            self.history.lookups.append(
                Lookup(id, expected, hits[0].artifact.payload["serial"] if hits else None)
            )

    async def _ingester(self):
        rng = random.Random(f"{self._seed}-ingest")
        for batch in itertools.count():
            if not await self._pause(2):
                return
            publishes, artifacts = zip(
                *(self._draft(rng, "Document", batch=batch) for _ in range(8)), strict=True
            )
            documents = []
            with suppress(Unavailable):
                documents = (await self.buses["librarian"].ingest(artifacts)).documents
            self._note(publishes, [document.revision for document in documents])
            for publish in publishes:
                publish.started = publish.ended  # ingest also waits for vectors, which is no stall of the log

    async def _teacher(self):
        """Keeps moving the group's borders, so that deciding a case twice would give two winners."""
        rng = random.Random(f"{self._seed}-teach")
        while await self._pause(2):
            text = f"{WORD} {rng.randrange(20)}: {rng.choice(STRAYS[:2])}"
            with suppress(Unavailable):
                await self.buses["team"].teach(rng.choice(list(TOPICS)), text=text)

    async def _parliament(self):
        rng = random.Random(f"{self._seed}-votes")
        async with asyncio.TaskGroup() as sittings:
            while await self._pause(1):
                # Some abstain and some are late, so that deadlines race with votes.
                votes = {
                    voter: (rng.random() < 0.6, rng.uniform(0, 4)) for voter in VOTERS if rng.random() < 0.85
                }
                sittings.create_task(self._sitting(votes, timeout=rng.uniform(1, 6)))

    async def _sitting(self, votes, timeout):
        async def vote(voter, choice, delay):
            consensus = self.buses[voter].consensus
            await asyncio.sleep(delay)
            with suppress(Unavailable):
                if await consensus.vote(proposal.id, choice):
                    ballot.counted[voter] = choice
                if (status := (await consensus.get(proposal.id)).status) != "open":
                    ballot.final_statuses.add(str(status))

        try:
            proposal = await self.buses[VOTERS[0]].consensus.propose(
                "motion", rationale="a synthetic motion", level="qualified_majority", timeout=timeout
            )
        except Unavailable:
            return
        ballot = self.history.ballots[proposal.id] = Ballot()
        await asyncio.gather(*(vote(voter, *how) for voter, how in votes.items()))

    async def _pause(self, seconds):
        """False once the run is to stop."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self.stopping.wait(), max(seconds, 0.001))
        return not self.stopping.is_set()
