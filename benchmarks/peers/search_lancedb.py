"""LanceDB in its own process, with IVF_SQ and its full-text index, under a few search settings."""

import json
import time
from pathlib import Path

import lancedb
import numpy as np
import pyarrow as pa

from benchmarks.peers import serve
from benchmarks.scale.synthetic import Mixer

SETTINGS = [(20, None), (20, 2), (50, 2), (100, 2), (200, 4)]  # probes, and the factor of hits rescored


def _rows(mixer, numbers):
    vectors = mixer.mixed(numbers).astype(np.float32)
    column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
    return pa.table({"id": numbers, "text": [mixer.text(n) for n in numbers], "vector": column})


def _timed(searches, probes, refine):
    seconds, found = [], []
    for search in searches:
        started = time.perf_counter()
        query = search().distance_type("cosine").nprobes(probes).limit(10).select(["id", "text"])
        hits = (query.refine_factor(refine) if refine else query).to_arrow()
        seconds.append(time.perf_counter() - started)
        found.append(hits["id"].to_pylist())
    return float(np.median(seconds)) * 1000, found


def measure(folder, size, queries):
    arrays = np.load(Path(folder, "arrays.npz"))
    mixer = Mixer(json.loads(Path(folder, "texts.json").read_text()), arrays["vectors"], size)
    first, *rest = np.array_split(np.arange(size), max(1, size // 100_000))
    table = lancedb.connect(Path(folder, "db")).create_table("texts", _rows(mixer, first))
    for numbers in rest:
        table.add(_rows(mixer, numbers))
    table.create_index(metric="cosine", index_type="IVF_SQ")
    table.create_fts_index("text")
    pairs = list(zip(queries, arrays["queries"], strict=True))
    semantic = [lambda v=v: table.search(v) for _, v in pairs]
    hybrid = [lambda t=t, v=v: table.search(query_type="hybrid").vector(v).text(t) for t, v in pairs]
    _timed(semantic + hybrid, *SETTINGS[2])  # fills its caches
    runs = []
    for probes, refine in SETTINGS:
        (by_vector, found), (by_both, _) = (_timed(each, probes, refine) for each in (semantic, hybrid))
        runs.append(
            {"setting": f"{probes} probes, refine {refine}", "ms": [by_vector, by_both], "found": found}
        )
    return runs


if __name__ == "__main__":
    serve(measure)
