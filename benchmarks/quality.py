"""`sembus eval` against the live group, the quality report's clusters and interval, and its speed."""

import asyncio
import itertools
import json
import random
import tempfile
import time
from collections import Counter
from pathlib import Path

from benchmarks.common import hardware, options, print_table, read_jsonl
from benchmarks.teaching import NOBODY, Trial, examples_of, rows_of
from sembus import Artifact
from sembus._files.labelled import names_for
from sembus_core.protocol.progress import ROUTER_PROGRESS, ProgressRequest
from sembus_router.history.rows import Delivered
from sembus_router.quality.accuracy import Checked, accuracy_of
from sembus_router.quality.routings import Scope
from sembus_router.quality.tables import Tables
from tests.support.stack import Stack

LEFT_OUT = 5
SAMPLE_SIZES = (30, 100, 300)
SEEDS = 100
LARGE_BUS = 100_000


async def routed(trial, receipts):
    progress = ProgressRequest(position=receipts[-1].revision, wait=5)
    while (await trial.bus._session.call(ROUTER_PROGRESS, progress)).lagging:
        pass


async def deliveries(trial, receipts):
    """By revision, and not yet acknowledged."""
    await routed(trial, receipts)
    found = {}

    async def drain(name, pending):
        while pending:
            fetched = await trial.subscriptions[name].fetch(min(pending, 500), timeout=60)
            found.update((each.artifact.revision, (name, each)) for each in fetched)
            pending -= len(fetched)

    await asyncio.gather(*(drain(each.name, each.pending) for each in await trial.bus.subscriptions()))
    return found


async def live(trial, rows):
    """Who gets each row, and the seconds from publishing to routed. Each turn is answered before the next."""
    turns = Counter()
    waves = {}
    for position, row in enumerate(rows):
        thread = row.get("thread")
        waves.setdefault(turns[thread] if thread else 0, []).append(position)
        turns[thread] += 1
    takers, seconds = {}, 0
    for wave in waves.values():
        drafts = [
            Artifact(type=trial.name, payload={"text": rows[at]["text"]}, thread=rows[at].get("thread"))
            for at in wave
        ]
        started = time.perf_counter()
        receipts = await trial.bus.publish_many(drafts)
        await routed(trial, receipts)
        seconds += time.perf_counter() - started
        found = await deliveries(trial, receipts)
        handled = {at: found[r.revision] for at, r in zip(wave, receipts, strict=True) if r.revision in found}
        takers |= {at: name for at, (name, _) in handled.items()}
        await asyncio.gather(*(finish(each, rows[at].get("reply")) for at, (_, each) in handled.items()))
    return [takers.get(position) for position in range(len(rows))], seconds


async def finish(delivery, reply):
    if reply:
        await delivery.reply(reply)
    await delivery.ack()


def members_and_rows(data, dataset):
    if dataset == "metatool":
        agents = read_jsonl(data / "metatool" / "agents.jsonl")
        names = names_for([each["label"] for each in agents])
        members = {names[each["label"]]: {"description": each["description"]} for each in agents}
        rows = read_jsonl(data / "metatool" / "test.jsonl")
        return members, [{"text": each["text"], "label": names[each["label"]]} for each in rows]
    examples = examples_of(rows_of(data, dataset, "train_10" if dataset == "banking77" else "test-examples"))
    members = {name: {"examples": own} for name, own in examples.items()}
    if dataset == "banking77":
        return members, [{"text": text, "label": label} for text, label in rows_of(data, dataset, "test")]
    dialogues = read_jsonl(data / "dialogues" / "test.jsonl")
    return members, [turn | {"thread": f"t{n}"} for n, each in enumerate(dialogues) for turn in each["turns"]]


async def forget_vectors(stack, trial):
    """So that neither side gains from the other. The fit is made again, outside the timing."""
    stack.restart("embedder", "router")
    await trial.bus.explain("hello")


async def evaluation(stack, args):
    table = []
    for dataset in args.datasets:
        members, rows = members_and_rows(args.data, dataset)
        file = stack.data_dir / f"{dataset}.jsonl"
        file.write_text("".join(json.dumps(row) + "\n" for row in rows))
        async with Trial(stack) as trial:
            for name, conditions in members.items():
                await trial.subscribe(name, **conditions)
            await forget_vectors(stack, trial)
            started = time.perf_counter()
            ran = stack.cli("eval", str(file), "--group", trial.name, "--json", agent=trial.name, timeout=600)
            seconds = time.perf_counter() - started
            report = json.loads(ran.stdout)
            await forget_vectors(stack, trial)
            takers, live_seconds = await live(trial, rows)
        accuracy = sum(got == row["label"] for got, row in zip(takers, rows, strict=True)) / len(rows)
        rates = len(rows) / seconds, len(rows) / live_seconds
        accuracies = f"{report['accuracy']:.4f}", f"{accuracy:.4f}"
        table.append([dataset, len(rows), len(report["left_out"]), *accuracies, *rates])
    header = ["Data", "Rows", "Left out", "Accuracy: eval", "live", "Rows a second: eval", "live"]
    print_table("`sembus eval`, with the command's start, against the live group", header, table)


async def clusters(stack, args):
    """A topic is found if most of one of the ten largest clusters is of that topic."""
    examples = examples_of(rows_of(args.data, "clinc150", "train_10"))
    rows = rows_of(args.data, "clinc150", args.split)
    parts = [[row for row in rows if (row[1] == NOBODY) == is_stranger] for is_stranger in (False, True)]
    table = []
    for seed in range(args.repeats):
        missing = random.Random(f"{args.split}{seed}").sample(sorted(examples), LEFT_OUT)
        labels, found = {}, []
        async with Trial(stack) as trial:
            await trial.declare({name: own for name, own in examples.items() if name not in missing})
            for part in parts:
                receipts = await trial.bus.publish_many([text for text, _ in part], type=trial.name)
                labels |= {each.revision: label for each, (_, label) in zip(receipts, part, strict=True)}
                await routed(trial, receipts)
                report = await trial.bus.quality(trial.name)
                found.append(len({topic_of(each, labels) for each in report.clusters} & set(missing)))
        table.append([", ".join(missing), *found])
    header = ["Left out", "Found", "With the rows that are out of scope"]
    print_table(f"CLINC150 without {LEFT_OUT} members", header, table)


def topic_of(cluster, labels):
    [(label, count)] = Counter(labels[each] for each in cluster.revisions).most_common(1)
    return label if 2 * count > cluster.size else None


async def interval(stack, args):
    """The data set's labels stand in for a reviewer. Each seed is another bus's order of sampling."""
    rows = rows_of(args.data, "banking77", "test")
    async with Trial(stack) as trial:
        await trial.declare(examples_of(rows_of(args.data, "banking77", "train_5")))
        receipts, found = await trial.route(rows)
        labels = {receipt.revision: label for receipt, (_, label) in zip(receipts, rows, strict=True)}
        right = {r.revision: set(got) == {labels[r.revision]} for r, got in zip(receipts, found, strict=True)}
        for sample in (False, True):  # the hard cases first, as a team would
            for case in await trial.bus.review(trial.name, sample=sample, limit=100):
                await trial.bus.answer_review(
                    case, labels[case.artifact.revision], deliver=False, teach=False
                )
        reported = (await trial.bus.quality(trial.name, clusters=False)).accuracy
    truth = sum(right.values()) / len(right)
    held = Counter()
    for seed in range(SEEDS):
        tables = Tables(str(seed))
        tables.add_rows([(10**6, Delivered(each, 1, 1, "match")) for each in right], lambda id: "desk")
        for size in SAMPLE_SIZES:
            drawn, _ = tables.sample(Scope("desk"), size)
            accuracy = accuracy_of(Checked(each, 0, 0, True, right[each]) for each, _ in drawn)
            held[size] += accuracy.low <= truth <= accuracy.high
    print(f"\nThe true accuracy is {truth:.3f}. After 100 hard cases and a sample of 100: {reported}")
    print_table(f"Of {SEEDS} seeded samples", ["Reviewed", "The interval holds the truth"], held.items())


async def speed(stack, args):
    texts = [text for text, _ in rows_of(args.data, "clinc150", "test")]
    async with Trial(stack) as trial:
        bus = trial.bus
        await trial.declare(dict(list(examples_of(rows_of(args.data, "clinc150", "train_10")).items())[::3]))
        stream = itertools.cycle(texts)
        for _ in range(LARGE_BUS // 5_000):
            await routed(trial, await bus.publish_many(itertools.islice(stream, 5_000), type=trial.name))
        calls = {
            "`quality` without clusters": lambda: bus.quality(trial.name, clusters=False),
            "`quality`": lambda: bus.quality(trial.name),
            "`review`": lambda: bus.review(trial.name, limit=10),
            "`review` of the sample": lambda: bus.review(trial.name, sample=True, limit=10),
        }
        table = []
        for name, call in calls.items():
            first, again = await timed(call), await timed(call)
            await routed(trial, await bus.publish_many(itertools.islice(stream, 100), type=trial.name))
            table.append([name, first, again, await timed(call)])
    print_table(f"Seconds, with {LARGE_BUS:,} artifacts", ["Call", "First", "Again", "After 100 more"], table)


async def timed(call):
    started = time.perf_counter()
    await call()
    return time.perf_counter() - started


PARTS = {part.__name__: part for part in (evaluation, clusters, interval, speed)}


def main():
    parser = options(__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of: {', '.join(PARTS)}")
    parser.add_argument("--datasets", nargs="+", default=["banking77", "metatool", "dialogues"])
    parser.add_argument("--split", choices=["val", "test"], default="test", help="for the clusters")
    args = parser.parse_args()
    print(hardware())
    for name in sorted(args.parts or PARTS, key=list(PARTS).index):
        with tempfile.TemporaryDirectory() as folder, Stack(Path(folder), ["router", "embedder"]) as stack:
            asyncio.run(PARTS[name](stack, args))


if __name__ == "__main__":
    main()
