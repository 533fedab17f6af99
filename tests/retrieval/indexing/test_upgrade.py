"""An index that the first release wrote is searched while it is brought up to date."""

from tests.support.released import released_env
from tests.support.stack import Stack, eventually

HANDBOOK = "# Handbook\n\n## Leave\n\nTwenty days.\n\nParking\n---\nLevel two."


async def test_search_goes_on_and_only_changed_passages_are_embedded(own, bus, provider, tmp_path):
    env = released_env(tmp_path / "released") | {"SEMBUS_URL": own.url, "SEMBUS_NAMESPACE": own.namespace}
    own.stop("retrieval")
    with Stack(tmp_path / "old", ("retrieval",), env) as old:
        await bus.publish_many(["host 10.0.1.2 is down today", "10.0.2.1"], type="T")
        await bus.ingest([{"id": "handbook", "title": "Handbook", "text": HANDBOOK}])
        await bus.settle()
        assert (await bus.index_status()).vectors == 3
        old.stop("retrieval")

    own.stop("embedder")  # It has the texts in its cache.
    provider.requests.clear()
    own.start("embedder", "retrieval", data_dir=old.data_dir)
    assert (await bus.search("10.0.2.1", "semantic", min_similarity=0.99)).hits

    async def upgraded():
        cited = (await bus.search("twenty", "lexical")).hits[0].passage
        first = (await bus.search("10.0.1.2", "lexical")).hits[0].passage
        return cited.heading == "Handbook > Leave" and first.text.startswith("host")

    await eventually(upgraded)
    await bus.settle()
    assert (await bus.index_status()).vectors == 4
    assert not any("is down" in text for text in provider.inputs)
