"""How well threads stay and move, and what they cost, through the running services."""

import asyncio
import itertools
import statistics
import tempfile
import time
from functools import partial

import psutil

from benchmarks.common import hardware, options, pool_texts, print_table, read_jsonl
from benchmarks.peers import run_peer
from benchmarks.teaching import Trial, examples_of
from sembus import Artifact
from sembus_core.protocol.progress import ROUTER_PROGRESS, ProgressRequest
from tests.support.stack import Stack

# Model-written, from the names of the topics.
DESCRIPTIONS = {
    "Alarm": "Shows your alarms and sets new ones.",
    "Banks": "Checks account balances and transfers money to other people.",
    "Buses": "Finds intercity buses and sells bus tickets.",
    "Calendar": "Shows your schedule and free times, and adds events to your calendar.",
    "Events": "Finds concerts, games and other events, and sells tickets for them.",
    "Flights": "Searches for one-way and round-trip flights, and books them.",
    "Homes": "Finds apartments to rent, and schedules visits to a property.",
    "Hotels": "Finds hotels and houses to stay in, and reserves rooms.",
    "Media": "Finds films to watch online, rents them and plays them.",
    "Movies": "Finds movies showing in theaters, show times and cinema tickets.",
    "Music": "Looks up songs and albums, and plays music on a speaker.",
    "RentalCars": "Finds and reserves rental cars.",
    "Restaurants": "Finds restaurants and reserves a table.",
    "RideSharing": "Books a taxi or cab ride to a destination.",
    "Services": "Finds a hair salon, dentist, doctor or therapist, and books an appointment.",
    "Travel": "Finds tourist attractions and places to visit.",
    "Weather": "Gives the weather forecast for a city and a date.",
}
LIVE_THREADS = 100_000
ROUND = 5_000  # messages that are timed at once


def load(data, part):
    """Each agent's examples, and the conversations."""
    rows = read_jsonl(data / "dialogues" / f"{part}-examples.jsonl")
    conversations = [row["turns"] for row in read_jsonl(data / "dialogues" / f"{part}.jsonl")]
    return examples_of((row["text"], row["label"]) for row in rows), conversations


def accuracies(conversations, takers):
    """Of all turns, and of those that change the topic. A refusal counts as wrong."""
    right, changes = [], []
    for turns, names in zip(conversations, takers, strict=True):
        hits = [name == turn["label"] for turn, name in zip(turns, names, strict=True)]
        right += hits
        pairs = zip(itertools.pairwise(turns), hits[1:], strict=True)
        changes += [hit for (before, turn), hit in pairs if turn["label"] != before["label"]]
    return statistics.fmean(right), statistics.fmean(changes)


async def converse(trial, conversations, *, threads, answers):
    """All conversations take a turn at once. Whoever gets a message answers with the data set's reply."""
    takers = [[] for _ in conversations]
    for number in range(max(map(len, conversations))):
        going = [index for index, turns in enumerate(conversations) if number < len(turns)]
        messages = [
            Artifact(
                type=trial.name,
                payload=conversations[index][number]["text"],
                thread=f"c{index}" if threads else None,
            )
            for index in going
        ]
        _, routed = await trial.route([(message, None) for message in messages])
        replies = []
        for index, deliveries in zip(going, routed, strict=True):
            takers[index].append(next(iter(deliveries), None))
            if answers:
                replies += [each.reply(conversations[index][number]["reply"]) for each in deliveries.values()]
        await asyncio.gather(*replies)
    return takers


async def accuracy(stack, args, *, described=False, threads=True, answers=True):
    examples, conversations = load(args.data, args.part)
    async with Trial(stack) as trial:
        for label, texts in examples.items():
            known = {"description": DESCRIPTIONS[label]} if described else {"examples": texts}
            trial.subscriptions[label] = await trial.bus.subscribe(
                label, trial.name, group=trial.name, **known
            )
        takers = await converse(trial, conversations, threads=threads, answers=answers)
    row = ["a description" if described else "10 examples", str(threads), str(answers)]
    header = ["Each agent has", "Threads", "Answers", "Turns", "Topic changes"]
    print_table("sembus", header, [[*row, *accuracies(conversations, takers)]])


async def peer(stack, args):
    examples, conversations = load(args.data, args.part)
    run = {"routes": examples, "texts": [turn["text"] for turns in conversations for turn in turns]}
    [names] = await asyncio.to_thread(run_peer, "teaching_semantic_router", runs=[run])
    chosen = iter(names)
    takers = [[next(chosen) for _ in turns] for turns in conversations]
    print_table(
        "semantic-router, never refusing", ["Turns", "Topic changes"], [accuracies(conversations, takers)]
    )


async def routed(bus, messages):
    """The seconds until they are routed."""
    started = time.perf_counter()
    receipts = await bus.publish_many(messages)
    progress = ProgressRequest(position=receipts[-1].revision, wait=5)
    while (await bus._session.call(ROUTER_PROGRESS, progress)).lagging:
        pass
    return time.perf_counter() - started


async def scale(stack, args):
    """Open the threads, and then time new texts in rounds, with and without a thread in turn."""
    examples, _ = load(args.data, args.part)
    openers, texts = itertools.cycle(itertools.chain(*examples.values())), iter(pool_texts(args.data))
    processes = {name: psutil.Process(stack.pid(name)) for name in stack.processes} | {
        "client": psutil.Process()
    }

    def cpu_seconds():
        return sum(sum(process.cpu_times()[:2]) for process in processes.values())

    def messages(source, threads):
        return [Artifact(type=trial.name, payload=next(source), thread=thread) for thread in threads]

    async with Trial(stack) as trial:
        await trial.declare(examples, named=False)
        for _ in range(5):  # until the caches that every artifact passes through are full
            await routed(trial.bus, messages(openers, [None] * ROUND))
        memory = processes["router"].memory_info().rss
        for first in range(0, LIVE_THREADS, ROUND):
            await routed(trial.bus, messages(openers, map(str, range(first, first + ROUND))))
        grown = (processes["router"].memory_info().rss - memory) / 1e6
        seconds, cpu = {False: [], True: []}, {False: [], True: []}
        for number, threaded in itertools.product(range(args.repeats), (False, True)):
            names = map(str, range(number, LIVE_THREADS, LIVE_THREADS // ROUND))
            before = cpu_seconds()
            seconds[threaded].append(
                await routed(trial.bus, messages(texts, names if threaded else [None] * ROUND))
            )
            cpu[threaded].append(cpu_seconds() - before)
    table = [
        [
            threaded,
            ROUND / statistics.median(seconds[threaded]),
            statistics.median(cpu[threaded]) / ROUND * 1e6,
        ]
        for threaded in seconds
    ]
    title = f"{LIVE_THREADS:,} live threads grew the router by {grown:.0f} MB"
    print_table(title, ["In a thread", "Messages a second", "CPU of all processes, µs"], table)


PARTS = {
    "examples": accuracy,
    "unanswered": partial(accuracy, answers=False),
    "descriptions": partial(accuracy, described=True),
    "unthreaded": partial(accuracy, threads=False, answers=False),
    "peer": peer,
    "scale": scale,
}


def main():
    parser = options(__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--part", choices=("val", "test"), default="test", help="of the dialogues")
    args = parser.parse_args()
    print(hardware())
    for name in args.only:
        with tempfile.TemporaryDirectory() as folder, Stack(folder, ("router", "embedder")) as stack:
            asyncio.run(PARTS[name](stack, args))


if __name__ == "__main__":
    main()
