"""nDCG@10 of the three search modes on documents and on short texts, through the running services."""

import asyncio
import random
from pathlib import Path

from benchmarks.common import hardware, options, pool_texts, print_table, read_jsonl
from benchmarks.load import running
from benchmarks.relevance import judged_queries, ndcg

MODES = ("lexical", "semantic", "hybrid")
SPEAKERS = ("Mira", "Tomas", "Ines", "Kofi")


def collection(data, name):
    return read_jsonl(data / name / "corpus.jsonl"), judged_queries(data / name)


def intents(data, name):
    """Ten short texts for each intent. A test row should find those of its own."""
    rows = read_jsonl(data / name / "train_10.jsonl")
    asked = [row for row in read_jsonl(data / name / "test.jsonl") if row["label"] != "oos"]
    queries = [
        (query["text"], {f"d{n}": 1 for n, row in enumerate(rows) if row["label"] == query["label"]})
        for query in random.Random(0).sample(asked, 500)
    ]
    return [{"id": f"d{n}", "text": row["text"]} for n, row in enumerate(rows)], queries


def conversation(data, _name):
    """Synthetic remarks of four people among 500 turns of pool-sgd, and model-labelled questions on them."""
    rows = read_jsonl(Path(__file__).with_name("search_notes.jsonl"))
    texts = [row["note"] for row in rows]
    texts += [f"{SPEAKERS[n % 4]}: {text}" for n, text in enumerate(pool_texts(data)[:500])]
    queries = [(row["question"], {f"d{n}": 1}) for n, row in enumerate(rows) if row["question"]]
    return [{"id": f"d{n}", "text": text} for n, text in enumerate(texts)], queries


def issues(data, name):
    """Every second test row's title should find its own body, which is given without the title."""
    rows = [row for row in read_jsonl(data / name / "test.jsonl")[::2] if row["body"].strip()]
    queries = [(row["title"], {f"d{n}": 1}) for n, row in enumerate(rows)]
    return [{"id": f"d{n}", "text": row["body"]} for n, row in enumerate(rows)], queries


SETS = {
    "conversation": conversation,
    "banking77": intents,
    "clinc150": intents,
    "cranfield": collection,
    "scifact": collection,
    "nlbse24": issues,
}


async def evaluate(name, documents, queries):
    with running(("router", "embedder", "retrieval")) as stack:
        async with stack.bus() as bus:
            await bus.ingest(documents)
            scores = []
            for mode in MODES:
                results = []
                for text, grades in queries:
                    hits = (await bus.search(text, mode, 10)).hits
                    results.append(ndcg([hit.artifact.id for hit in hits], grades))
                scores.append(f"{sum(results) / len(results):.4f}")
    print(name, *scores, flush=True)
    return [name, len(documents), len(queries), *scores]


def main():
    parser = options(__doc__)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    given = parser.parse_args()
    print(hardware(), flush=True)
    rows = [asyncio.run(evaluate(name, *SETS[name](given.data, name))) for name in given.sets]
    print_table("nDCG@10 with the default settings", ["Data", "Texts", "Queries", *MODES], rows)


if __name__ == "__main__":
    main()
