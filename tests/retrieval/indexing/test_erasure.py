"""What is forgotten leaves the disk, and snapshots."""

import shutil

import pytest
import tantivy

from sembus import Artifact
from sembus_retrieval.storage.text import bm25
from tests.support.messages import files_holding, files_under
from tests.support.stack import eventually


@pytest.fixture(autouse=True)
def small_and_quick(monkeypatch):
    monkeypatch.setattr(bm25, "PART_ARTIFACTS", 20)
    monkeypatch.setattr("sembus_retrieval.storage.artifacts._BLOCK", 1)
    for name in ("_SHORTEST_PAUSE_SECONDS", "_LONGEST_PAUSE_SECONDS"):
        monkeypatch.setattr(f"sembus_retrieval.indexing.eraser.{name}", 0.01)
    for name in ("_LOOK_EVERY_SECONDS", "_SHORTEST_PAUSE_SECONDS", "EXPIRED_FOR_SECONDS"):
        monkeypatch.setattr(f"sembus_retrieval.snapshots.keeper.{name}", 0.05)
    monkeypatch.setattr("sembus_retrieval.snapshots.keeper._SHARE_OF_TIME", 1)
    monkeypatch.setenv("SEMBUS_SNAPSHOT_EVERY", "50")


def holds(folder, word):
    for file in files_under(folder):
        try:
            if word.encode() in file.read_bytes():
                return True
        except FileNotFoundError:
            return True  # Look again.
    return False


def copies_of_word(index, word):
    """tantivy counts deleted documents too."""
    return sum(
        tantivy.Index.open(str(part)).searcher().doc_freq("text", word) for part in index.glob("words-*")
    )


async def fill(bus, first, end):
    await bus.publish_many(Artifact(type="T", id=f"n{n}", payload=f"amber {n}") for n in range(first, end))
    await bus.settle()


async def snapshots(bus, own):
    names = await bus._session.connection.jetstream.stream_names("$O.*.M.>")
    return [name for name in names if own.namespace in name]


async def test_only_the_parts_that_held_a_revision_are_built_again(own, bus, capfd):
    index = own.data_dir / "retrieval" / "index"
    for first in (0, 45):  # Among others, or tantivy would drop the whole segment with it.
        texts = {f"n{n}": f"amber {n}" for n in range(first, first + 45)}
        await bus.ingest(
            [{"id": id, "text": text} for id, text in ({"secret": f"birch {first}"} | texts).items()]
        )
    await bus.settle()
    before = set(index.glob("words-*"))
    assert len(before) == 5 and copies_of_word(index, "birch") == 2
    await bus.forget("secret")
    await eventually(lambda: "parts=" in capfd.readouterr().err)
    assert copies_of_word(index, "birch") == 0 and not holds(index, "birch")
    assert len(before & set(index.glob("words-*"))) == 3
    for _ in range(2):
        hits = (await bus.search("amber", "lexical", 100)).hits
        assert sorted(hit.artifact.id for hit in hits) == sorted(f"n{n}" for n in range(90))
        assert [hit.bm25 for hit in hits] == pytest.approx([hits[0].bm25] * 90, rel=0.05)
        own.stop("retrieval")
        own.start("retrieval")


async def test_a_new_replica_embeds_only_what_came_after_the_snapshot(own, bus, provider, capfd):
    await fill(bus, 0, 60)
    await eventually(lambda: "snapshot_taken" in capfd.readouterr().err)
    own.stop("retrieval", "embedder")
    shutil.rmtree(own.data_dir / "retrieval")
    await bus.publish("birch", type="T", id="n0")
    provider.requests.clear()
    own.start("embedder", "retrieval")
    await bus.settle()
    assert [text for text in provider.inputs if text.startswith(("amber", "birch"))] == ["birch"]
    assert (await bus.index_status()).vectors == 60
    assert len((await bus.search("amber", "lexical", 100)).hits) == 59
    assert (await bus.search("amber 7", "semantic", 1)).hits[0].artifact.id == "n7"


async def test_forgetting_reaches_snapshots(own, server, bus, unique):
    secret = unique("secret")
    await bus.publish(secret, type="T", id="secret")
    await fill(bus, 0, 60)
    await eventually(
        lambda: any(f"OBJ_{own.namespace}" in str(each) for each in files_holding(server.data_dir, secret))
    )
    before = await snapshots(bus, own)
    await bus.forget("secret")

    async def replaced():
        now = await snapshots(bus, own)
        return now and not set(now) & set(before)

    await eventually(replaced)
    await eventually(lambda: not holds(server.data_dir, secret) and not holds(own.data_dir, secret))


async def test_a_damaged_snapshot_is_passed_over(own, bus, capfd):
    await fill(bus, 0, 60)
    await eventually(lambda: "snapshot_taken" in capfd.readouterr().err)
    own.stop("retrieval")
    shutil.rmtree(own.data_dir / "retrieval")
    for name in await snapshots(bus, own):
        await bus._session.connection.jetstream.request(f"STREAM.MSG.DELETE.{name}", {"seq": 2})
    own.start("retrieval")
    assert len((await bus.search("amber", "lexical", 100)).hits) == 60


@pytest.mark.parametrize("away", [False, True])
async def test_what_expires_leaves_search_the_disk_and_snapshots(own, server, bus, unique, capfd, away):
    secret = unique("secret")
    await bus.publish(secret, type="Log", id="old")
    await fill(bus, 0, 60)
    await eventually(lambda: "snapshot_taken" in capfd.readouterr().err)
    if away:
        own.stop("retrieval")
    await bus.retain("Log", max_age=1)

    async def expired():
        return not await bus.count(type="Log")

    await eventually(expired)
    if away:
        own.start("retrieval")
    assert (await bus.index_status()).artifacts == 60
    assert (await bus.search(secret, "lexical")).hits == []
    await eventually(lambda: not holds(own.data_dir, secret) and not holds(server.data_dir, secret))
