"""A small bus with one of everything that is stored. The texts are synthetic.

`python -m tests.formats.sample FOLDER` keeps one as a fixture; do that once for each new format version.
"""

import asyncio
import sys
import tarfile
import tempfile
from pathlib import Path

import pytest

from tests.support.messages import drain
from tests.support.stack import Stack

SERVICES = ("router", "embedder", "retrieval", "consensus")
FOR_A_CENTURY = {"SEMBUS_DELIVERY_MAX_AGE": "36500d"}
TAUGHT = "I was billed for the postage"


async def fill(stack):
    async with stack.bus("ann") as ann, stack.bus("bob") as bob:
        await ann.cortex.configure(feedback_strength=0.5)
        await ann.cortex.register("ann")
        await ann.cortex.set_influence("ann", 2)
        await ann.subscribe("waiting", "Ticket", where={"n": 1})
        await ann.subscribe("billing", "Ticket", examples=["I was charged twice"], group="desk")
        await ann.admit("desk", "bob")
        await bob.subscribe("shipping", "Ticket", semantic_match="parcel", group="desk", start="beginning")
        await ann.publish("first wording", type="Ticket", id="007", created_at="2020-01-02T03:04:05Z")
        await ann.publish({"text": "refund é ✓", "n": 1}, type="Ticket", id="007", tags=["t"], confidence=0)
        await ann.publish(
            "refund in secret", type="Ticket", id="secret", visible_to=[], created_at="2021-01-01"
        )
        await bob.teach("shipping", await ann.publish(TAUGHT, type="Ticket", id="taught"))
        await ann.publish("refund to forget", type="Ticket", id="gone")
        await ann.forget("gone")
        await ann.ingest([{"id": "faq", "title": "Refund", "text": "A refund takes five days."}])
        await ann.cortex.observe("refunds")
        await ann.consensus.register("ann", 0.1)
        await ann.consensus.propose("policy", "refund at once", id="decided")
        await ann.consensus.vote("decided", True)
        await ann.consensus.propose("policy", "refund by post", timeout=3e8, id="open")
        await ann.settle()


async def check(stack, *, deliveries):
    """What `fill` stored is all there, and the bus goes on from it."""
    async with stack.bus("ann") as ann, stack.bus("bob") as bob:
        await ann.settle(timeout=120)
        found = {hit.artifact.id: hit.artifact for hit in (await ann.search("refund", "lexical", 20)).hits}
        assert set(found) == {"007", "secret", "faq", "Proposal-decided", "Decision-decided", "Proposal-open"}
        assert (found["007"].payload, found["007"].tags, found["007"].confidence) == (
            {"text": "refund é ✓", "n": 1},
            ["t"],
            0,
        )
        assert found["secret"].created_at.year == 2021 and (await bob.search("secret", "lexical")).hits == []
        assert [(each.id, each.status) for each in await ann.consensus.list()] == [
            ("open", "open"),
            ("decided", "accepted"),
        ]
        state = (await ann.cortex.state()).agents["ann"]
        assert (state.interaction_count, state.global_influence) == (5, 2)
        assert (await ann.cortex.settings()).feedback_strength == 0.5
        assert len(await drain(ann, await ann.subscription("waiting"))) == deliveries
        shipping = await bob.subscription("shipping")
        await drain(bob, shipping)
        await ann.publish(TAUGHT, type="Ticket")
        assert [each.score for each in await drain(bob, shipping)] == [pytest.approx(1, abs=0.02)]
        assert await ann.consensus.vote("open", True)


def _anonymous(entry):
    return entry.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


if __name__ == "__main__":
    target = Path(sys.argv[1])
    target.mkdir()
    with tempfile.TemporaryDirectory() as folder, Stack(folder, SERVICES, FOR_A_CENTURY) as stack:
        asyncio.run(fill(stack))
        stack.cli("export", target.resolve() / "export.jsonl").check_returncode()
        stack.stop(*SERVICES)
        stack.stop("nats")
        with tarfile.open(target / "data.tar.xz", "w:xz") as archive:
            for name in ("nats", "router", "retrieval"):
                archive.add(Path(folder, name), name, filter=_anonymous)
