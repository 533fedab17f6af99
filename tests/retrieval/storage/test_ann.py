import numpy as np
import pytest

from sembus_retrieval.storage.vectors import ann
from sembus_retrieval.storage.vectors.ann import AnnIndex, Compressed

CODED, ALL = 4000, 4300


@pytest.fixture(scope="module")
def vectors():
    raw = np.random.default_rng(0).normal(size=(ALL, 64))
    return (raw / np.linalg.norm(raw, axis=1, keepdims=True)).astype(np.float16)


@pytest.fixture(scope="module")
def codes(vectors):
    return Compressed.build(vectors[:CODED], np.ones(CODED, bool), lambda: False)


@pytest.mark.parametrize("every", [1, 2, 100])
def test_the_shortlist_holds_the_nearest_allowed_of_coded_and_newer_vectors(vectors, codes, every):
    neighbours = AnnIndex(64, vectors.__getitem__)
    neighbours.use(codes, ALL)
    allowed = np.arange(ALL) % every == 0
    for query in vectors[CODED - 10 : CODED + 10].astype(np.float32):
        slots, _ = neighbours.shortlist(query, 100, allowed, 1 / every)
        nearest = np.argsort(-np.where(allowed, vectors.astype(np.float32) @ query, -1))[:10]
        assert allowed[slots].all() and set(nearest) <= set(slots)


def test_saved_codes_come_back_and_damaged_ones_do_not(codes, tmp_path):
    path = tmp_path / "codes"
    codes.save(path)
    assert Compressed.load(path).index.ntotal == CODED
    path.write_bytes(path.read_bytes()[:-1])
    assert Compressed.load(path) is None


def test_without_codes_many_vectors_stay_in_the_file_and_are_still_found(vectors, monkeypatch):
    monkeypatch.setattr(ann, "_MOST_EXACT", 1000)
    monkeypatch.setattr(ann, "_BLOCK", 700)
    neighbours = AnnIndex(64, vectors.__getitem__)
    neighbours.use(None, CODED)
    neighbours.extend(ALL)
    assert neighbours._exact.ntotal == ALL - CODED
    allowed = np.arange(ALL) % 3 == 0
    for query in vectors[::430].astype(np.float32):
        slots, complete = neighbours.shortlist(query, 10, allowed, 1 / 3)
        nearest = np.argsort(-np.where(allowed, vectors.astype(np.float32) @ query, -1))[:10]
        assert allowed[slots].all() and set(nearest) <= set(slots) and not complete
