"""semantic-router with its in-memory index. It only decides: nothing is stored or delivered."""

import time

from semantic_router import IndexedRouter, Route
from semantic_router.encoders import HuggingFaceEncoder

from benchmarks.peers import serve


def _throughput(encoder, queries, threshold, texts):
    routes = [Route(name=f"route{number}", utterances=[query]) for number, query in enumerate(queries)]
    router = IndexedRouter(encoder, routes, top_k=50, confidence_threshold=threshold)
    router(queries[0])
    started = time.perf_counter()
    matches = sum(len(router(text, limit=None)) for text in texts)
    return {"rate": len(texts) / (time.perf_counter() - started), "deliveries": matches / len(texts)}


def _taught(encoder, routes, texts):
    routes = [Route(name=name, utterances=utterances) for name, utterances in routes.items()]
    router = IndexedRouter(encoder, routes, confidence_threshold=0.0)
    started = time.perf_counter()
    chosen = [[router(text).name] for text in texts]
    return {"routed": time.perf_counter() - started, "chosen": chosen}


def measure(runs=(), taught=()):
    encoder = HuggingFaceEncoder(name="sentence-transformers/all-MiniLM-L6-v2")
    return {
        "runs": [_throughput(encoder, **run) for run in runs],
        "taught": [_taught(encoder, **run) for run in taught],
    }


if __name__ == "__main__":
    serve(measure)
