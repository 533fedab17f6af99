"""The deliveries are those that sentence-transformers gives when asked directly."""

import json

import numpy as np

from sembus_router.passages import split
from tests.support.cli import sembus
from tests.support.messages import drain
from tests.support.stack import Stack

THRESHOLD, MARGIN = 0.4, 0.02


async def test_banking77_by_label_names(shared_data, tmp_path):
    from sentence_transformers import SentenceTransformer

    lines = (shared_data / "data" / "banking77" / "test.jsonl").read_text().splitlines()[::10]
    rows = [json.loads(line) for line in lines]
    names = sorted({row["label"].replace("_", " ") for row in rows})
    model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
    passages = [[row["text"][start:end] for start, end in split(row["text"])] for row in rows]
    cosines = model.encode([text for each in passages for text in each]) @ model.encode(names).T
    scores = np.maximum.reduceat(cosines, np.cumsum([0, *map(len, passages)])[:-1])

    delivered = np.zeros(scores.shape, dtype=bool)
    places = {row["text"]: place for place, row in enumerate(rows)}
    with Stack(
        tmp_path, ("router", "embedder", "retrieval"), {"SEMBUS_ENGINE": "sentence-transformers"}
    ) as stack:
        async with stack.bus() as bus:
            subscriptions = [
                await bus.subscribe(f"s{n}", "Ticket", semantic_match=q) for n, q in enumerate(names)
            ]
            sembus(
                "publish", "-", "--type", "Ticket", "--text", "text", stdin="\n".join(lines), url=stack.url
            )
            for column, subscription in enumerate(subscriptions):
                for delivery in await drain(bus, subscription):
                    delivered[places[delivery.artifact.payload["text"]], column] = True
    clear = np.abs(scores - THRESHOLD) > MARGIN
    assert delivered.sum() > len(rows) and (delivered == (scores >= THRESHOLD))[clear].all()
