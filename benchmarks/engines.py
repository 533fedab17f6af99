"""The tuned engine against sentence-transformers at full precision: scores, decisions, accuracy and nDCG."""

import asyncio
import time

import numpy as np

from benchmarks.common import hardware, options, print_table, read_jsonl
from benchmarks.encoding import encode, open_model
from benchmarks.relevance import judged_queries, ndcg

ENGINES = ("sentence-transformers", "ctranslate2")
THRESHOLD = 0.4


async def routing(engine, folder):
    """Scores of test rows against label names, and two accuracies: by name and by centroid of 10 examples."""
    rows = [row for row in read_jsonl(folder / "test.jsonl") if row["label"] != "oos"]
    examples = [row for row in read_jsonl(folder / "train_10.jsonl") if row["label"] != "oos"]
    labels = sorted({row["label"] for row in rows})
    truth = np.array([labels.index(row["label"]) for row in rows])
    started = time.perf_counter()
    vectors = await encode(engine, [row["text"] for row in rows])
    rate = len(rows) / (time.perf_counter() - started)
    scores = np.clip(vectors @ (await encode(engine, [name.replace("_", " ") for name in labels])).T, 0, 1)

    taught = await encode(engine, [row["text"] for row in examples])
    centroids = np.stack([taught[[row["label"] == name for row in examples]].mean(0) for name in labels])
    closeness = vectors @ centroids.T / np.linalg.norm(centroids, axis=1)
    quality = {
        "accuracy, best label name": np.mean(scores.argmax(1) == truth),
        "accuracy, nearest centroid": np.mean(closeness.argmax(1) == truth),
    }
    return scores, quality, rate


async def retrieval(engine, folder):
    documents, queries = read_jsonl(folder / "corpus.jsonl"), judged_queries(folder)
    corpus = await encode(engine, [f"{row.get('title', '')} {row['text']}" for row in documents])
    scores = await encode(engine, [text for text, _ in queries]) @ corpus.T
    rankings = ([documents[number]["id"] for number in np.argsort(-row)[:10]] for row in scores)
    return np.mean([ndcg(ranking, grades) for ranking, (_, grades) in zip(rankings, queries, strict=True)])


async def main():
    parser = options(__doc__)
    parser.add_argument("--corpora", nargs="*", default=["cranfield", "scifact"], help="for nDCG@10")
    given = parser.parse_args()
    print(hardware(), flush=True)
    engines = [await open_model(name) for name in ENGINES]

    agreement, quality = [], []
    for name in ("banking77", "clinc150"):
        (exact, expected, slow), (tuned, got, fast) = [await routing(e, given.data / name) for e in engines]
        errors = np.abs(tuned - exact)
        differing = (tuned >= THRESHOLD) != (exact >= THRESHOLD)
        farthest = float(np.abs(exact[differing] - THRESHOLD).max(initial=0))
        figures = [float(errors.mean()), float(errors.max()), int(differing.sum()), farthest]
        agreement.append([name, errors.size, *figures, slow, fast])
        quality += [(f"{name}: {measure}", expected[measure], got[measure]) for measure in expected]
    header = ["Data", "Pairs", "Mean error", "Largest", "Decisions that differ", "Farthest from 0.4"]
    print_table("Scores against label names", [*header, "fp32 texts/s", "int8 texts/s"], agreement)

    for name in given.corpora:
        quality.append(
            (f"{name}: nDCG@10", *[await retrieval(engine, given.data / name) for engine in engines])
        )
    rows = [[name, f"{exact:.4f}", f"{tuned:.4f}", f"{tuned - exact:+.4f}"] for name, exact, tuned in quality]
    print_table("Quality", ["Measure", "fp32", "int8", "Difference"], rows)


if __name__ == "__main__":
    asyncio.run(main())
