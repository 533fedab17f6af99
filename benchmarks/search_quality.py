"""The three search modes on documents, short texts and conversations, through the running services.

Each data set gives a list of corpora, and each corpus is searched on a bus of its own.
"""

import asyncio
import random
from pathlib import Path
from statistics import mean

from benchmarks.common import hardware, options, pool_texts, print_table, read_jsonl
from benchmarks.load import running
from benchmarks.relevance import judged_queries, ndcg, recall

MODES = ("lexical", "semantic", "hybrid")
SPEAKERS = ("Mira", "Tomas", "Ines", "Kofi")


def collection(data, name):
    return [(read_jsonl(data / name / "corpus.jsonl"), judged_queries(data / name))]


def intents(data, name):
    """Ten short texts for each intent. A test row should find those of its own."""
    rows = read_jsonl(data / name / "train_10.jsonl")
    asked = [row for row in read_jsonl(data / name / "test.jsonl") if row["label"] != "oos"]
    queries = [
        (query["text"], {f"d{n}": 1 for n, row in enumerate(rows) if row["label"] == query["label"]})
        for query in random.Random(0).sample(asked, 500)
    ]
    return [([{"id": f"d{n}", "text": row["text"]} for n, row in enumerate(rows)], queries)]


def remarks(data, _name):
    """Synthetic remarks of four people among 500 turns of pool-sgd, and model-labelled questions on them."""
    rows = read_jsonl(Path(__file__).with_name("search_notes.jsonl"))
    texts = [row["note"] for row in rows]
    texts += [f"{SPEAKERS[n % 4]}: {text}" for n, text in enumerate(pool_texts(data)[:500])]
    queries = [(row["question"], {f"d{n}": 1}) for n, row in enumerate(rows) if row["question"]]
    return [([{"id": f"d{n}", "text": text} for n, text in enumerate(texts)], queries)]


def issues(data, name):
    """Every second test row's title should find its own body, which is given without the title."""
    rows = [row for row in read_jsonl(data / name / "test.jsonl")[::2] if row["body"].strip()]
    queries = [(row["title"], {f"d{n}": 1}) for n, row in enumerate(rows)]
    return [([{"id": f"d{n}", "text": row["body"]} for n, row in enumerate(rows)], queries)]


def conversations(data, name):
    """A question should find the turns of its own conversation that are the evidence for its answer."""
    turns = read_jsonl(data / name / "corpus.jsonl")
    questions = read_jsonl(data / name / "queries.jsonl")
    corpora = []
    for talk in sorted({turn["talk"] for turn in turns}):
        documents = [{"id": turn["id"], "text": turn["text"]} for turn in turns if turn["talk"] == talk]
        asked = [question for question in questions if question["talk"] == talk]
        queries = [(question["text"], dict.fromkeys(question["evidence"], 1)) for question in asked]
        corpora.append((documents, queries))
    return corpora


SETS = {
    "locomo": (conversations, recall),
    "remarks": (remarks, ndcg),
    "banking77": (intents, ndcg),
    "clinc150": (intents, ndcg),
    "cranfield": (collection, ndcg),
    "scifact": (collection, ndcg),
    "nlbse24": (issues, ndcg),
}


async def scores_of(documents, queries, measure):
    """For each query, its score in each mode."""
    with running(("router", "embedder", "retrieval")) as stack:
        async with stack.bus() as bus:
            await bus.ingest(documents)

            async def score(text, grades, mode):
                result = await bus.search(text, mode, 10)
                return measure([hit.artifact.id for hit in result.hits], grades)

            return [[await score(text, grades, mode) for mode in MODES] for text, grades in queries]


def evaluate(data, name):
    load, measure = SETS[name]
    corpora = load(data, name)
    scores = []
    for documents, queries in corpora:
        scores += asyncio.run(scores_of(documents, queries, measure))
    means = [f"{mean(of_mode):.4f}" for of_mode in zip(*scores, strict=True)]
    print(name, *means, flush=True)
    texts = sum(len(documents) for documents, _ in corpora)
    return [name, texts, len(scores), f"{measure.__name__}@10", *means]


def main():
    parser = options(__doc__)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    given = parser.parse_args()
    print(hardware(), flush=True)
    rows = [evaluate(given.data, name) for name in given.sets]
    print_table("Search with the default settings", ["Data", "Texts", "Queries", "Measure", *MODES], rows)


if __name__ == "__main__":
    main()
