"""nDCG@10 of the three search modes on SciFact and Cranfield, through the running services."""

import asyncio
import time

from benchmarks.common import hardware, options, print_table, read_jsonl
from benchmarks.load import running
from benchmarks.relevance import judged_queries, ndcg

MODES = ("lexical", "semantic", "hybrid")


async def evaluate(folder):
    documents = read_jsonl(folder / "corpus.jsonl")
    with running(("router", "embedder", "retrieval")) as stack:
        async with stack.bus() as bus:
            started = time.perf_counter()
            await bus.ingest(documents)
            seconds = time.perf_counter() - started
            scores = []
            for mode in MODES:
                results = []
                for text, grades in judged_queries(folder):
                    hits = (await bus.search(text, mode, 10)).hits
                    results.append(ndcg([hit.artifact.id for hit in hits], grades))
                scores.append(f"{sum(results) / len(results):.4f}")
    return [folder.name, len(documents), seconds, *scores]


def main():
    given = options(__doc__).parse_args()
    print(hardware(), flush=True)
    rows = [asyncio.run(evaluate(given.data / name)) for name in ("cranfield", "scifact")]
    print_table("nDCG@10 with the default settings", ["Data", "Documents", "Ingest, s", *MODES], rows)


if __name__ == "__main__":
    main()
