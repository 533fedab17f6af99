"""How well taught subscriptions route BANKING77 and CLINC150, through the running services."""

import asyncio
import itertools
import random
import re
import statistics
import tempfile
import time
from collections import defaultdict

from benchmarks.common import hardware, options, pool_texts, print_table, read_jsonl
from benchmarks.peers import run_peer
from sembus import Artifact
from sembus_core.protocol.progress import ROUTER_PROGRESS, ProgressRequest
from tests.support.stack import Stack

NOBODY = "oos"
SPLITS = [("banking77", "train_10"), ("clinc150", "train_10"), ("banking77", "train")]
_NUMBERS = itertools.count(1)


def rows_of(data, dataset, split):
    rows = read_jsonl(data / dataset / f"{split}.jsonl")
    return [(row["text"], re.sub(r"\W", "", row["label"])) for row in rows]


def examples_of(rows):
    examples = defaultdict(list)
    for text, label in rows:
        examples[label].append(text)
    return {label: texts for label, texts in sorted(examples.items()) if label != NOBODY}


def words(label):
    return label.replace("_", " ")


class Trial:
    """An agent and an artifact type of its own, whose subscriptions end with it."""

    def __init__(self, stack):
        self.name = f"trial{next(_NUMBERS)}"
        self.bus = stack.bus(self.name)
        self.subscriptions = {}

    async def __aenter__(self):
        await self.bus.connect()
        return self

    async def __aexit__(self, *_):
        for name in self.subscriptions:
            await self.bus.unsubscribe(name)
        await self.bus.close()

    async def declare(self, examples, *, group=True, named=True, prefix=""):
        for label, texts in examples.items():
            query = words(label) if named else None
            name = self.name + prefix if group else None
            await self.subscribe(prefix + label, semantic_match=query, examples=texts, group=name)

    async def subscribe(self, name, **conditions):
        """By default a member of the trial's group."""
        conditions.setdefault("group", self.name)
        self.subscriptions[name] = await self.bus.subscribe(name, self.name, ack_wait=3600, **conditions)

    async def route(self, rows):
        """The receipts, and for each row its deliveries by subscription."""
        receipts = await self.bus.publish_many([text for text, _ in rows], type=self.name)
        progress = ProgressRequest(position=receipts[-1].revision, wait=5)
        while (await self.bus._session.call(ROUTER_PROGRESS, progress)).lagging:
            pass  # `settle` would also wait for an index, which these runs do without
        routed = {receipt.id: {} for receipt in receipts}

        async def drain(name, pending):
            while pending:
                for delivery in await self.subscriptions[name].fetch(min(pending, 500), timeout=60):
                    routed.get(delivery.artifact.id, {})[name] = delivery
                    await delivery.ack()
                    pending -= 1

        await asyncio.gather(*(drain(info.name, info.pending) for info in await self.bus.subscriptions()))
        return receipts, list(routed.values())

    async def correct(self, text, label):
        """The seconds from teaching a text to its corrected delivery."""
        started = time.perf_counter()
        await self.bus.teach(label, text=text)
        await self.bus.publish(text, type=self.name)
        (delivery,) = await self.subscriptions[label].fetch(1, timeout=60)
        seconds = time.perf_counter() - started
        await delivery.ack()
        return seconds

    async def decide(self, rows):
        return [set(deliveries) for deliveries in (await self.route(rows))[1]]


def accuracy(rows, decisions):
    """Of the rows that belong to somebody; a refusal counts as wrong."""
    pairs = zip(rows, decisions, strict=True)
    return statistics.fmean(names == {label} for (_, label), names in pairs if label != NOBODY)


def refused(rows, decisions):
    strangers = [not names for (_, label), names in zip(rows, decisions, strict=True) if label == NOBODY]
    return statistics.fmean(strangers) if strangers else ""


async def groups(stack, args):
    table = []
    for (dataset, split), named in [
        *((pair, True) for pair in SPLITS),
        *((pair, False) for pair in SPLITS[:2]),
    ]:
        test = rows_of(args.data, dataset, "test")
        async with Trial(stack) as trial:
            await trial.declare(examples_of(rows_of(args.data, dataset, split)), named=named)
            decisions = await trial.decide(test)
        given = "name and examples" if named else "examples"
        table.append([dataset, split, given, accuracy(test, decisions), refused(test, decisions)])
    print_table("One group", ["Data", "Rows", "Given", "Accuracy", "Out of scope refused"], table)


async def peer(stack, args):
    runs, tests = [], []
    for dataset, split in SPLITS:
        tests.append([row for row in rows_of(args.data, dataset, "test") if row[1] != NOBODY])
        examples = examples_of(rows_of(args.data, dataset, split))
        routes = {label: [words(label), *texts] for label, texts in examples.items()}
        runs.append({"routes": routes, "texts": [text for text, _ in tests[-1]]})
    results = await asyncio.to_thread(run_peer, "teaching_semantic_router", runs=runs)
    table = [
        [*pair, accuracy(test, [{name} for name in names])]
        for pair, test, names in zip(SPLITS, tests, results, strict=True)
    ]
    print_table("semantic-router, never refusing", ["Data", "Rows", "Accuracy"], table)


async def lone(stack, args):
    table = []
    for dataset in ("banking77", "clinc150"):
        test = rows_of(args.data, dataset, "test")
        async with Trial(stack) as trial:
            examples = examples_of(rows_of(args.data, dataset, "train_10"))
            await trial.declare(examples, group=False, named=False)
            decisions = await trial.decide(test)
        right = sum(label in names for (_, label), names in zip(test, decisions, strict=True))
        delivered, wanted = sum(map(len, decisions)), sum(label != NOBODY for _, label in test)
        table.append([dataset, right / delivered, right / wanted, 2 * right / (delivered + wanted)])
    print_table("No group, train_10", ["Data", "Precision", "Recall", "Micro F1"], table)


async def small_groups(stack, args):
    examples = examples_of(rows_of(args.data, "clinc150", "train_10"))
    test, draw = rows_of(args.data, "clinc150", "test"), random.Random(0)
    drawn = {f"g{size}x{n}-": draw.sample(list(examples), size) for size in (2, 3, 5) for n in range(10)}
    async with Trial(stack) as trial:
        for prefix, labels in drawn.items():
            await trial.declare({label: examples[label] for label in labels}, prefix=prefix)
        decisions = await trial.decide(test)
    figures = defaultdict(list)
    for prefix, labels in drawn.items():
        own = [
            {name.removeprefix(prefix) for name in names if name.startswith(prefix)} for names in decisions
        ]
        pairs = list(zip(test, own, strict=True))
        rows, chosen = zip(*(pair for pair in pairs if pair[0][1] in (*labels, NOBODY)), strict=True)
        others = statistics.fmean(not names for (_, label), names in pairs if label not in (*labels, NOBODY))
        figures[len(labels)].append((accuracy(rows, chosen), refused(rows, chosen), others))
    print_table(
        "Small groups from CLINC150, mean of 10 draws",
        ["Members", "Accuracy", "Out of scope refused", "Other intents refused"],
        [[size, *map(statistics.fmean, zip(*rows, strict=True))] for size, rows in figures.items()],
    )


async def corrections(stack, args):
    """Training rows arrive 50 at a time, and only the mistakes are corrected."""
    train, test = rows_of(args.data, "banking77", "train"), rows_of(args.data, "banking77", "test")
    stream = random.Random(0).sample(train, 1000)
    async with Trial(stack) as trial:
        await trial.declare(dict.fromkeys(examples_of(train)))
        table, corrected = [[0, 0, accuracy(test, await trial.decide(test))]], 0
        for seen in range(50, len(stream) + 1, 50):
            rows = stream[seen - 50 : seen]
            for (_, label), receipt, deliveries in zip(rows, *await trial.route(rows), strict=True):
                if label not in deliveries:
                    for delivery in deliveries.values():
                        await delivery.feedback(correct=False)
                    await trial.bus.teach(label, receipt)
                    corrected += 1
            if seen in (100, 250, 500, 1000):
                table.append([seen, corrected, accuracy(test, await trial.decide(test))])
    print_table("BANKING77 from names alone", ["Rows seen", "Corrections", "Test accuracy"], table)


async def durability(stack, args):
    test = rows_of(args.data, "clinc150", "test")[::5]
    async with Trial(stack) as trial:
        await trial.declare(examples_of(rows_of(args.data, "clinc150", "train_10")))
        mistakes = [
            row
            for row, names in zip(test, await trial.decide(test), strict=True)
            if row[1] not in (*names, NOBODY)
        ]
        seconds = [await trial.correct(*row) for row in mistakes[: args.repeats]]
        before = await trial.decide(test)
        await trial.bus.close()
        await asyncio.to_thread(stack.restart)
        await trial.bus.connect()
        trial.subscriptions = {name: await trial.bus.subscription(name) for name in trial.subscriptions}
        changed = sum(old != new for old, new in zip(before, await trial.decide(test), strict=True))
    print_table(
        "A group of 150",
        ["Seconds from teaching to the corrected delivery", "Slowest", "Rows", "Changed by a restart"],
        [[statistics.median(seconds), max(seconds), len(test), changed]],
    )


async def replay(stack, args):
    texts, ids = pool_texts(args.data)[:5000], defaultdict(set)
    async with Trial(stack) as trial:
        artifacts = [Artifact(type=trial.name, id=str(n), payload=text) for n, text in enumerate(texts)]
        await trial.bus.publish_many(artifacts[:2000])
        subscribing = asyncio.create_task(trial.bus.subscribe("late", trial.name, start="beginning"))
        for start in range(2000, len(artifacts), 50):
            await trial.bus.publish_many(artifacts[start : start + 50])
        trial.subscriptions["late"] = late = await subscribing
        while deliveries := await late.fetch(500, timeout=10):
            for delivery in deliveries:
                ids[delivery.artifact.id].add(delivery.id)
                await delivery.ack()
    print_table(
        "Replay while publishing",
        ["Published", "Delivered", "With a second delivery id"],
        [[len(texts), len(ids), sum(len(found) > 1 for found in ids.values())]],
    )


PARTS = {part.__name__: part for part in (groups, lone, small_groups, corrections, durability, replay, peer)}


def main():
    parser = options(__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    args = parser.parse_args()
    print(hardware())
    with (
        tempfile.TemporaryDirectory() as folder,
        Stack(folder, services=("router", "embedder")) as stack,
    ):
        for name in args.only:
            asyncio.run(PARTS[name](stack, args))


if __name__ == "__main__":
    main()
