from tests.support.parity import MARGIN, Parity
from tests.support.stack import Stack


async def test_at_full_precision_deliveries_equal_what_the_model_gives_directly(shared_data, tmp_path):
    parity = Parity((shared_data / "data" / "banking77" / "test.jsonl").read_text().splitlines()[::20])
    with Stack(
        tmp_path, ("router", "embedder", "retrieval"), {"SEMBUS_ENGINE": "sentence-transformers"}
    ) as stack:
        delivered, _ = await parity.route(stack)
    assert delivered.sum() > len(parity.texts) and parity.differences(delivered).max(initial=0) <= MARGIN
