"""Retrieval at 10,000, 100,000 and a million synthetic artifacts, against LanceDB on the same ones."""

import asyncio
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import uvloop

from benchmarks.common import hardware, options, pool_texts, print_table
from benchmarks.encoding import encode, open_model
from benchmarks.load import running
from benchmarks.peers import run_peer
from benchmarks.scale.synthetic import Mixer, provider
from benchmarks.searching import VARIANTS, own_mb, resident_mb, timed
from sembus import Artifact
from sembus_retrieval.search.candidates import Search
from sembus_retrieval.search.query import Scope, search
from sembus_retrieval.storage.index import Index
from tests.support.stack import eventually

SOURCES, QUERIES, STEP = 50_000, 200, 5_000
MODES = ("semantic", "hybrid")


async def grow(bus, mixer, start, end):
    started = time.perf_counter()
    for first in range(start, end, STEP):
        await bus.publish_many(
            Artifact(type="Text", id=str(n), payload={"text": mixer.text(n), "bucket": n % 100})
            for n in range(first, min(first + STEP, end))
        )
        if first // STEP % 10 == 9:
            await bus.settle(timeout=3600)
    await bus.settle(timeout=3600)
    return (end - start) / (time.perf_counter() - started)


async def at_size(stack, bus, mixer, queries, size):
    await eventually(lambda: is_idle(stack), 600, 0.1)
    times = [
        [size, mode, name, *await timed(bus, queries, mode, **v)]
        for mode in MODES
        for name, v in VARIANTS.items()
    ]
    results = [await bus.search(query, "semantic", 10, min_similarity=0) for query in queries]
    found = [[int(hit.artifact.id) for hit in result.hits] for result in results]
    recall = mixer.recall(np.stack([mixer.known[query] for query in queries]), found, size)
    memory = [own_mb(stack, "retrieval"), resident_mb(stack, "retrieval")]
    started = time.perf_counter()
    stack.restart("retrieval")
    await bus.search(queries[0])
    return times, [recall, *memory, time.perf_counter() - started]


async def erasing(stack, bus, size):
    """Seconds until the retrieval service has taken one artifact off its disk."""
    before, started = stack.logs("retrieval").count('"erased"'), time.perf_counter()
    await bus.forget(str(size // 2))
    await eventually(lambda: stack.logs("retrieval").count('"erased"') > before, 600, 0.1)
    return time.perf_counter() - started


def is_idle(stack):
    """The index may still be compressing itself."""
    return psutil.Process(stack.pid("retrieval")).cpu_percent(interval=3) < 10


def index_alone(folder, epoch, mixer, queries):
    """The median for each mode with no bus around the index, hits and passages included."""
    index, medians = Index(folder, epoch, 2**62), []
    for mode in MODES * 2:  # the first round fills the caches, as LanceDB's does
        seconds = []
        for query in queries:
            wanted = Search(query if mode == "hybrid" else None, mixer.known[query], 0.3, 10)
            started = time.perf_counter()
            search(index, Scope("local"), wanted, index.models.current).hits()
            seconds.append(time.perf_counter() - started)
        medians.append(float(np.median(seconds)) * 1000)
    index.close()
    return medians[len(MODES) :]


def lancedb(mixer, queries, size):
    vectors = np.stack([mixer.known[query] for query in queries])
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "arrays"), vectors=mixer.vectors, queries=vectors)
        Path(folder, "texts.json").write_text(json.dumps(mixer.texts))
        runs = run_peer("search_lancedb", folder=folder, size=size, queries=queries)
    rows = [[*run["ms"], mixer.recall(vectors, run["found"], size), run["setting"]] for run in runs]
    # Its quickest setting that has the recall asked for, or else its most exact.
    return min((row for row in rows if row[2] >= 0.97), default=max(rows, key=lambda row: row[2]))


async def compare(stack, bus, mixer, queries, size, recall):
    connection = bus._session.connection
    epoch = (await connection.jetstream.state(connection.streams.log)).epoch
    stack.stop("retrieval")
    own = await asyncio.to_thread(index_alone, stack.data_dir / "retrieval" / "index", epoch, mixer, queries)
    theirs = await asyncio.to_thread(lancedb, mixer, queries, size)
    print_table(
        f"The index alone at {size:,}, median ms",
        ["", *MODES, "Recall@10", "Setting"],
        [["sembus", *own, recall, "default"], ["LanceDB", *theirs]],
    )
    stack.start("retrieval")


async def main():
    parser = options(__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[10_000, 100_000, 1_000_000])
    parser.add_argument(
        "--peer-at", type=int, default=1_000_000, help="the size at which LanceDB is compared"
    )
    given = parser.parse_args()
    print(hardware(), flush=True)
    texts = pool_texts(given.data)[: SOURCES + QUERIES]
    vectors = await encode(await open_model(), texts)
    mixer, queries = Mixer(texts[:SOURCES], vectors[:SOURCES], given.sizes[-1]), texts[SOURCES:]
    mixer.known = dict(zip(queries, vectors[SOURCES:], strict=True))
    times, growth = [], []
    with provider(mixer) as url:
        env = {
            "SEMBUS_EMBEDDING_URL": url,
            "SEMBUS_EMBEDDING_MODEL": "mixed",
            "SEMBUS_EMBEDDING_BATCH_SIZE": 512,
        }
        with running(("router", "embedder", "retrieval"), **env) as stack:
            async with stack.bus() as bus:
                for start, size in zip([0, *given.sizes], given.sizes, strict=False):
                    rate = await grow(bus, mixer, start, size)
                    its_times, figures = await at_size(stack, bus, mixer, queries, size)
                    times += its_times
                    print(size, rate, figures, flush=True)
                    if size == given.peer_at:
                        await compare(stack, bus, mixer, queries, size, recall=figures[0])
                    erased = await erasing(stack, bus, size)
                    growth.append([size, rate, *figures, erased, resident_mb(stack, "router")])
    header = ["Artifacts", "Indexed a second", "Recall@10", "Retrieval's own, MB", "With mapped files"]
    header += ["Restart, s", "Erasing, s", "Router, MB"]
    print_table("Growth", header, growth)
    print_table("Through the bus, ms", ["Artifacts", "Mode", "Variant", "p50", "p95"], times)


if __name__ == "__main__":
    uvloop.run(main())
