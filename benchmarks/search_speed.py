"""Search with all of pool-sgd stored and the real model, idle and during a bulk load."""

import asyncio
import json
import time
from itertools import islice

import uvloop

from benchmarks.common import hardware, options, pool_texts, print_table, read_jsonl
from benchmarks.load import running
from benchmarks.searching import VARIANTS, resident_mb, timed
from sembus_retrieval.storage.vectors.ann import COMPRESS_FROM
from tests.support.stack import eventually

MODES = ("lexical", "semantic", "hybrid")
QUERIES = 200


async def during_a_load(stack, reader, queries, texts):
    """Idle just before, since a shared machine's speed drifts."""
    idle = await timed(reader, islice(queries, QUERIES), "hybrid")
    before = (await reader.index_status()).artifacts

    async def begun():
        return (await reader.index_status()).artifacts > before

    # From another process, or the searches would queue behind the publisher's own work.
    file = stack.data_dir / "load.jsonl"
    file.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    loading = asyncio.create_task(asyncio.to_thread(stack.cli, "publish", file, "--type", "Text"))
    await eventually(begun)
    busy = await timed(reader, islice(queries, QUERIES), "hybrid")
    (await loading).check_returncode()
    assert (await reader.index_status()).pending, "the load ended before the searches did"
    await reader.settle(timeout=3600)
    return [*idle, *busy, busy[1] / idle[1]]


async def main():
    parser = options(__doc__)
    parser.add_argument("--texts", type=int, help=f"store only so many; at least {COMPRESS_FROM:,}")
    parser.add_argument("--load", type=int, default=30_000, help="texts in each bulk load")
    given = parser.parse_args()
    if given.texts is not None and given.texts < COMPRESS_FROM:
        parser.error(f"--texts must be at least {COMPRESS_FROM:,}, from where the index is compressed")
    print(hardware(), flush=True)
    texts = pool_texts(given.data)[: given.texts]
    # Each query is used once, so that its vector is never in the cache.
    queries = iter(row["text"] for row in read_jsonl(given.data / "clinc150" / "train.jsonl")[::-3])
    with running(("router", "embedder", "retrieval")) as stack:
        async with stack.bus() as bus, stack.bus("reader") as reader:
            started = time.perf_counter()
            await bus.publish_many([{"text": t, "bucket": n % 100} for n, t in enumerate(texts)], type="Text")
            await bus.settle(timeout=3600)
            seconds = time.perf_counter() - started

            async def compressed():
                return (await bus.index_status()).compressed

            await eventually(compressed, 300, 1)
            rows = [
                [mode, name, *await timed(reader, islice(queries, QUERIES), mode, **variant)]
                for mode in MODES
                for name, variant in VARIANTS.items()
            ]
            memory = resident_mb(stack, "retrieval")
            loads = []
            for run in range(given.repeats):
                more = [f"{text} Thanks, {run}." for text in texts[: given.load]]
                loads.append(await during_a_load(stack, reader, queries, more))
    print_table(f"Search in {len(texts):,} texts, ms", ["Mode", "Variant", "p50", "p95"], rows)
    print(f"\nIndexed in {seconds:.0f} s; the retrieval service holds {memory:,.0f} MB.")
    header = ["Idle p50", "p95", "During a bulk load, p50", "p95", "Times the idle p95"]
    print_table("Hybrid search, ms", header, loads)


if __name__ == "__main__":
    uvloop.run(main())
