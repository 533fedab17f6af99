"""Publishers that also replace, forget and search, and subscriptions of every kind of match."""

import asyncio
import itertools
import time

from tests.chaos.clients.workload import ACK_WAIT, WORD
from tests.chaos.history import GROUP, Lookup

# Synthetic.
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
PUBLISHERS = ("ada", "ben", "cy")
MEAN_BATCH = 20


class Routing:
    agents = (*PUBLISHERS, "worker", "team", "librarian")

    def __init__(self, workload, rate):
        self._work = workload
        self._rate = rate
        self._scores = {}

    async def declare(self):
        work = self._work
        worker, team = work.buses["worker"], work.buses["team"]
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
            work.receive(await worker.subscribe(name, ["Job", "Document"], ack_wait=ACK_WAIT, **wanted))
            for name, wanted in conditions.items()
        ]
        loops.append(work.receive(await worker.subscription("all")))  # two workers share this one
        for name, examples in TOPICS.items():
            member = await team.subscribe(name, "Case", group="desk", examples=examples, ack_wait=ACK_WAIT)
            loops.append(work.receive(member, in_group=True))
        return loops

    def writers(self):
        return [*map(self._publisher, PUBLISHERS), self._ingester(), self._teacher()]

    def _draft(self, rng, type, id=None, batch=None):
        text = rng.choice(TEXTS)
        publish, artifact = self._work.draft(type, {GROUP}, id=id, text=text, batch=batch)
        if type != "Case":
            publish.must_reach = {"all", "any-meaning", "degradable"}
            if artifact.payload["third"] == 0:
                publish.must_reach.add("thirds")
            if self._scores[text] > THRESHOLD - MARGIN:
                sure = self._scores[text] > THRESHOLD + MARGIN
                (publish.must_reach if sure else publish.may_reach).add("payments")
        return publish, artifact

    async def _publisher(self, agent):
        work = self._work
        rng, bus = work.rng(agent), work.buses[agent]
        settled = []  # ids whose every write was acknowledged, and which no search is looking at
        lookups = set()
        due = time.monotonic()
        while await work.pause(due - time.monotonic()):
            ids = [None] * rng.randint(1, 2 * MEAN_BATCH - 1)
            if len(settled) > 10:
                ids[0] = settled.pop(rng.randrange(len(settled)))
            due = max(due, time.monotonic() - 5) + len(ids) * len(PUBLISHERS) / self._rate
            drafts = [self._draft(rng, "Case" if rng.random() < 0.2 else "Job", id) for id in ids]
            if not await work.publish(bus, *drafts):
                continue
            (first, _), *others = drafts
            settled += [publish.id for publish, _ in others]
            checks = [(first.id, first.serial)]
            if settled and rng.random() < 0.15:
                id = settled.pop(rng.randrange(len(settled)))
                if id not in work.spared and await work.forget(bus, id):
                    checks.append((id, None))
            lookups = {task for task in lookups if not task.done() or task.result()}
            if len(lookups) < 8:
                lookups |= {asyncio.create_task(self._look_up(bus, *check)) for check in checks}
        await asyncio.gather(*lookups)

    async def _look_up(self, bus, id, expected):
        with self._work.trying():
            hits = (await bus.search(WORD, where={"@id": id}, min_similarity=0)).hits
            found = hits[0].artifact.payload["serial"] if hits else None
            self._work.history.lookups.append(Lookup(id, expected, found))

    async def _ingester(self):
        work = self._work
        rng = work.rng("ingest")
        for batch in itertools.count():
            if not await work.pause(2):
                return
            drafts = [self._draft(rng, "Document", batch=batch) for _ in range(8)]
            publishes, artifacts = zip(*drafts, strict=True)
            documents = []
            with work.trying():
                documents = (await work.buses["librarian"].ingest(artifacts)).documents
            work.note(publishes, [document.revision for document in documents])
            for publish in publishes:
                publish.started = publish.ended  # ingest also waits for vectors, which is no stall of the log

    async def _teacher(self):
        """Keeps moving the group's borders, so that deciding a case twice would give two winners."""
        work = self._work
        rng = work.rng("teach")
        while await work.pause(2):
            text = f"{WORD} {rng.randrange(20)}: {rng.choice(STRAYS[:2])}"
            with work.trying():
                await work.buses["team"].teach(rng.choice(list(TOPICS)), text=text)
