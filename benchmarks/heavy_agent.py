"""The heavy agent of the fairness benchmark. A job prepares, yields, and then does the work that is timed."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass

import sembus
from benchmarks.common import pool_texts, read_jsonl

PATTERN = {"body": {"$regex": r"[a-z].{0,60}@corp\.com"}}
LONG = 900_000


def _abstracts(data):
    return read_jsonl(data / "scifact" / "corpus.jsonl")


def _long_text(data):
    """From the end of the corpus, whose start is ingested."""
    text = " ".join(row["text"] for row in _abstracts(data)[:1000:-1])
    return text.encode("ascii", "ignore").decode()[:LONG]


async def _take(subscription, count):
    while count > 0:
        for delivery in await subscription.fetch(256, timeout=60):
            await delivery.ack()
            count -= 1


async def long_text(bus, data):
    text = _long_text(data)
    subscription = await bus.subscribe("long", "Long", semantic_match="a trial", semantic_threshold=0)
    yield
    await bus.publish(text, type="Long")
    await _take(subscription, 1)


def _mail(data):
    """Only its title is to be embedded, so that the pattern is all that costs."""
    return {"title": "mail", "body": _long_text(data) + " x@corp.com"}


async def pattern(bus, data):
    subscription = await bus.subscribe("pattern", "Mail", where=PATTERN)
    mail = _mail(data)
    yield
    await bus.publish(mail, type="Mail", text_fields=["title"])
    await _take(subscription, 1)


async def search(bus, data):
    await bus.publish(_mail(data), type="OldMail", text_fields=["title"])
    yield
    assert (await bus.search("mail", type="OldMail", where=PATTERN)).hits


async def ingest(bus, data):
    abstracts = _abstracts(data)[:1000]
    yield
    await bus.ingest(abstracts)


async def burst(bus, data):
    texts = [f"A remark: {text}" for text in pool_texts(data)[:5000]]
    subscription = await bus.subscribe("burst", "Short", semantic_match="a remark", semantic_threshold=0)
    yield
    await bus.publish_many(texts, type="Short")
    await _take(subscription, len(texts))


async def teach(bus, data):
    rows = read_jsonl(data / "banking77" / "train.jsonl")
    names = {row["label"]: row["label"].strip("?") for row in rows}
    for name in names.values():
        await bus.subscribe(name, "Query", semantic_match=name.replace("_", " "), group="bank")
    yield
    await asyncio.gather(*(bus.teach(names[row["label"]], text=row["text"]) for row in rows[::5][:2000]))
    await bus.publish("My card has not come", type="Query")
    await bus.settle(timeout=600)


@dataclass(frozen=True)
class Job:
    title: str
    steps: Callable


JOBS = {
    "long": Job("Publishes one 900 kB text to its own semantic subscription", long_text),
    "pattern": Job("Sends that through a slow `$regex`", pattern),
    "search": Job("Searches with such a pattern", search),
    "ingest": Job("Ingests 1,000 abstracts", ingest),
    "burst": Job("Publishes 5,000 short texts", burst),
    "teach": Job("Teaches 2,000 examples to its group of 77", teach),
}

_runner = asyncio.Runner()
_prepared = []


def prepare(url, data, name):
    async def until_the_yield():
        bus = await sembus.Bus(url, agent="heavy").connect()
        steps = JOBS[name].steps(bus, data)
        await anext(steps)
        await bus.settle(timeout=600)
        _prepared.append((bus, steps))

    _runner.run(until_the_yield())


def work():
    """Seconds until it has its result, and until all is indexed too."""

    async def the_rest():
        bus, steps = _prepared.pop()
        started = time.perf_counter()
        await anext(steps, None)
        result = time.perf_counter() - started
        await bus.settle(timeout=600)
        settled = time.perf_counter() - started
        await bus.close()
        return result, settled

    return _runner.run(the_rest())
