import numpy as np
import pytest

from sembus_retrieval.filtering.columns import Columns
from sembus_retrieval.storage.vectors.ann import Compressed
from sembus_retrieval.storage.vectors.file import Origin
from sembus_retrieval.storage.vectors.index import VectorIndex

DIMENSION, ORIGIN = 16, Origin(0, 0)


def unit(count, seed=0):
    raw = np.random.default_rng(seed).normal(size=(count, DIMENSION))
    return (raw / np.linalg.norm(raw, axis=1, keepdims=True)).astype(np.float32)


def admit_all(rows):
    return np.ones(len(rows), bool)


@pytest.fixture
def filled(tmp_path):
    """An index in which row n owns the vectors 2n and 2n + 1."""

    def fill(rows):
        columns, vectors = Columns(), unit(2 * rows)
        columns.extend(range(1, rows + 1), range(101, rows + 101), [bytes(16)] * rows)
        index = VectorIndex(tmp_path / "v", DIMENSION, columns)
        index.put(np.arange(rows), np.full(rows, 2), vectors, ORIGIN)
        return index, columns, vectors

    return fill


@pytest.mark.parametrize(("every", "compressed"), [(1, False), (1, True), (4, False)])
def test_the_nearest_rows_are_those_of_brute_force_by_their_best_passage(filled, every, compressed):
    index, _, vectors = filled(3_200)
    if compressed:
        halves, alive, discards = index.snapshot()
        index.use_codes(Compressed.build(halves, alive, lambda: False), discards)
    mask = np.arange(3_200) % every == 0
    for query in unit(5, seed=1):
        cosines = np.where(mask, (vectors @ query).reshape(-1, 2).max(axis=1), -1)
        found = index.nearest(query, mask, admit_all, 100, 0.3)
        assert found.cosines[:10] == pytest.approx(np.sort(cosines)[::-1][:10], abs=0.001)
        assert mask[found.rows].all() and found.cosines.min() >= 0.3


def test_a_dropped_row_is_no_hit_and_its_vectors_leave_the_file(filled):
    index, _, vectors = filled(3)
    stored = vectors[2].astype("<f2").tobytes()
    assert stored in index.file.path.read_bytes()
    index.drop(1)
    assert sorted(index.nearest(vectors[2], None, admit_all, 10, 0).rows) == [0, 2]
    assert stored not in index.file.path.read_bytes()


def test_a_replaced_row_is_outdated_until_its_successor_has_vectors(filled):
    index, columns, vectors = filled(1)
    columns.extend([2], [200], [bytes(16)])
    index.grow()
    index.drop(0, successor=1)
    assert index.outdated_matches(vectors[0], 0.99) == {1: 101}
    index.put(np.array([1]), np.array([1]), unit(1, seed=2), ORIGIN)
    assert index.outdated_matches(vectors[0], 0.99) == {} and index.size == 1


def test_after_a_crash_only_rows_with_all_their_vectors_intact_keep_them(filled, tmp_path):
    index, columns, _ = filled(4)
    index.close()
    data = bytearray(index.file.path.read_bytes())
    data[30] ^= 1
    index.file.path.write_bytes(data[:-5])
    columns.retire(np.array([1]))
    again = VectorIndex(tmp_path / "v", DIMENSION, columns)
    assert again.embedded()[0].tolist() == [2] and again.size == 2
