import pytest
import tantivy

from sembus import Artifact
from sembus_retrieval.storage.text import bm25
from tests.support.stack import eventually


@pytest.fixture(autouse=True)
def small_and_quick(monkeypatch):
    monkeypatch.setattr(bm25, "PART_ARTIFACTS", 10)
    monkeypatch.setattr("sembus_retrieval.indexing.words._TIDY_EVERY_SECONDS", 0.05)


def segments(index):
    try:
        return sorted(tantivy.Index.open(str(part)).searcher().num_segments for part in index.glob("words-*"))
    except ValueError:
        return None  # a part is being made or removed


async def test_a_part_that_has_stopped_growing_is_built_again_in_one_piece(own, bus):
    for first in range(0, 14, 2):
        await bus.publish_many(Artifact(type="T", id=n, payload=f"amber {n}") for n in (first, first + 1))
        await bus.settle()
        assert len((await bus.search("amber", "lexical", 100)).hits) == first + 2

    await eventually(lambda: segments(own.data_dir / "retrieval" / "index") == [1, 2])
    hits = (await bus.search("amber", "lexical", 100)).hits
    assert sorted(int(hit.artifact.id) for hit in hits) == list(range(14))
