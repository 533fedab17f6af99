import pytest

from tests.support.messages import texts
from tests.support.parity import MARGIN, Parity
from tests.support.stack import Stack


async def test_deliveries_equal_what_the_embedder_gives_directly(bus, kind):
    queries = ["lost card", "exchange rate", "failed transfer"]
    messages = ["I lost my card", "what is the rate for euros", "my transfer failed", "my card failed"]
    subscriptions = [await bus.subscribe(f"s{n}", kind, semantic_match=q) for n, q in enumerate(queries)]
    await bus.publish_many(messages, type=kind)
    for query, subscription in zip(queries, subscriptions, strict=True):
        expected = [text for text in messages if await bus.similarity(text, query) >= 0.4]
        assert await texts(bus, subscription) == expected != []


@pytest.mark.slow
async def test_at_full_precision_deliveries_equal_what_the_model_gives_directly(shared_data, tmp_path):
    parity = Parity((shared_data / "data" / "banking77" / "test.jsonl").read_text().splitlines()[::20])
    with Stack(
        tmp_path, ("router", "embedder", "retrieval"), {"SEMBUS_ENGINE": "sentence-transformers"}
    ) as stack:
        delivered, _ = await parity.route(stack)
    assert delivered.sum() > len(parity.texts) and parity.differences(delivered).max(initial=0) <= MARGIN
