"""How long one agent's short text waits at the embedder while another agent keeps it busy."""

import asyncio
import secrets
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from benchmarks.common import hardware, options, pool_texts, print_table, read_jsonl
from benchmarks.load import running
from sembus import Bus

PAUSE = 0.2


def embed_apart(url, texts):
    """In a process of its own, so that the calm agent does not share its event loop."""

    async def embed():
        async with Bus(url, "heavy") as bus:
            started = time.perf_counter()
            await bus.embed_batch(texts)
            return time.perf_counter() - started

    return asyncio.run(embed())


async def waits(bus, until):
    """Of texts sent as the router sends them."""
    seconds = []
    while not until(seconds):
        started = time.perf_counter()
        await bus.embed_batch([f"Where is my parcel with the number {secrets.randbelow(10**6)}?"])
        seconds.append(time.perf_counter() - started)
        await asyncio.sleep(PAUSE)
    return np.percentile(seconds, [50, 95]) * 1000


async def main():
    parser = options(__doc__)
    parser.add_argument("--share", type=float, default=1, help="of each load's size")
    given = parser.parse_args()
    abstracts = [row["text"] for row in read_jsonl(given.data / "scifact" / "corpus.jsonl")]
    loads = {
        "One text of 900 kB": [" ".join(abstracts[1000:])[: int(900_000 * given.share)]],
        "1,000 abstracts": abstracts[: int(1000 * given.share)],
        "5,000 short texts": pool_texts(given.data)[: int(5000 * given.share)],
    }
    print(hardware(), flush=True)
    with ProcessPoolExecutor(1) as apart:
        apart.submit(int).result()
        with running(("embedder",)) as stack:
            async with stack.bus("calm") as bus:
                median, calm = await waits(bus, lambda seconds: len(seconds) == 25)
                rows = [["Nothing", "", median, calm, 1.0]]
                for name, texts in loads.items():
                    heavy = apart.submit(embed_apart, stack.url, texts)
                    median, p95 = await waits(bus, lambda _, heavy=heavy: heavy.done())
                    rows.append([name, heavy.result(), median, p95, p95 / calm])
    print_table(
        "A short text beside", ["Other work", "Its seconds", "Median, ms", "p95, ms", "Times calm"], rows
    )


if __name__ == "__main__":
    asyncio.run(main())
