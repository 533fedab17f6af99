"""The rows of the table. Each prepares one call, and says how many results that call must give."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from benchmarks.features.interfaces import HITS, NEWEST, STORED_TYPE
from benchmarks.features.worker import question
from sembus import Artifact

STORED = 1000  # short texts on the bus, at the usual size
SENTENCES = 20  # in a document


class Scene:
    """The bus that the rows meet, and texts of which none is used twice."""

    def __init__(self, bus, texts):
        self.bus = bus
        self.texts = iter(texts)
        self.numbers = itertools.count()
        self.stored = 0

    async def declare(self):
        await self.bus.subscribe("remarks", STORED_TYPE, where={"number": 0})
        await self.bus.subscribe("jobs", "Job")
        await self.bus.subscribe(
            "requests", "Request", semantic_match="a customer's request", semantic_threshold=0
        )
        await self.bus.consensus.register(self.bus.agent)

    async def fill(self, count):
        await self.bus.publish_many(
            Artifact(type=STORED_TYPE, id=f"r{number}", payload={"text": next(self.texts), "number": number})
            for number in range(self.stored, count)
        )
        self.stored = count
        await self.bus.settle(600)

    def readings(self, count):
        return [{"value": next(self.numbers)} for _ in range(count)]

    def some_texts(self, count):
        return list(itertools.islice(self.texts, count))


async def publish(scene, interface, _):
    return partial(interface.publish, "Reading", *scene.readings(1)), 1


async def publish_many(scene, interface, size):
    return partial(interface.publish_many, "Reading", scene.readings(size)), size


async def receive(scene, interface, size):
    await scene.bus.publish_many(scene.readings(size), type="Job")
    return partial(interface.receive, "jobs", size), size


async def route(scene, interface, size):
    payloads = [{"text": text} for text in scene.some_texts(size)]

    async def call():
        await interface.publish_many("Request", payloads)
        return await interface.receive("requests", size)

    return call, size


async def ask(scene, interface, _):
    return partial(interface.ask, question(1, next(scene.texts))), 1


async def stream(scene, interface, size):
    return partial(interface.stream, question(size, next(scene.texts))), size


async def search(scene, interface, _):
    return partial(interface.search, next(scene.texts)), HITS


async def list_all(scene, interface, _):
    return interface.list_all, scene.stored


async def list_newest(scene, interface, _):
    return partial(interface.list_newest, {"number": {"$lt": NEWEST}}), NEWEST


async def count(scene, interface, _):
    return partial(interface.count, {"number": next(scene.numbers) % scene.stored}), 1


async def trace(scene, interface, _):
    return partial(interface.trace, "r0"), 1


async def ingest(scene, interface, size):
    texts = [" ".join(scene.some_texts(SENTENCES)) for _ in range(size)]
    return partial(
        interface.ingest, [{"id": f"d{next(scene.numbers)}", "text": text} for text in texts]
    ), size


async def forget(scene, interface, _):
    receipt = await scene.bus.publish(next(scene.texts), type="Mistake")
    return partial(interface.forget, receipt.id), 1


async def vote(scene, interface, _):
    proposal = await scene.bus.consensus.propose("release")
    return partial(interface.vote, proposal.id), 1


@dataclass(frozen=True)
class Row:
    feature: str
    work: str
    prepare: Callable
    size: int | None = None  # of the usual result; None if only the bus around the call grows
    calls: int = 1  # that are timed, except through the shell
    erasure_seconds: float = 0  # for which the services go on working, though the bus has settled
    needs: str | None = None  # the interface's method, where it is not named as `prepare` is

    def is_offered_by(self, interface):
        return hasattr(interface, self.needs or self.prepare.__name__)


# The rows that read come first, while the bus holds little besides the stored texts.
ROWS = [
    Row("search", "one hybrid query", search, calls=30),
    Row("list", f"all {STORED:,}", list_all, STORED, calls=2),
    Row("list", f"{NEWEST} by a filter", list_newest, calls=30),
    Row("count", "one by a filter", count, calls=50),
    Row("trace", "one", trace, calls=50),
    Row("ask", "one, by meaning", ask, calls=20),
    Row("stream", "100 parts", stream, 100, calls=3),
    Row("vote", "one", vote, calls=30),
    Row("publish", "one", publish, calls=100),
    Row("publish", "1,000 at once", publish_many, 1000),
    Row("route", "fetch and acknowledge 1,000", receive, 1000),
    Row("route", "100 texts by meaning, end to end", route, 100, needs="receive"),
    Row("ingest", "10 documents", ingest, 10),
    Row("forget", "one, and its erasure", forget, calls=30, erasure_seconds=3),
]
