"""Uses each area of the released client. It must go on working as it is. The texts are synthetic."""

import asyncio
import sys

import sembus


async def main(agent, kind):
    async with sembus.Bus(agent=agent) as bus:
        billing = await bus.subscribe("billing", kind, examples=["I was charged twice"], group=agent)
        await bus.subscribe("shipping", kind, semantic_match="a lost parcel", group=agent)

        @bus.consumes(kind, where={"n": 1}, max_attempts=1)
        async def failing(payload: dict):
            raise ValueError("no")

        receipt = await bus.publish({"text": "You charged my card twice", "n": 1}, type=kind, tags=["t"])
        stray = await bus.publish("How long should lasagne bake?", type=kind)
        await bus.settle(timeout=120)
        [delivery] = await billing.fetch(10, timeout=60)
        assert (delivery.artifact.id, delivery.artifact.tags) == (receipt.id, ["t"]) and delivery.score > 0.5
        await delivery.feedback(True)
        await delivery.ack()
        await bus.run(idle=0.5)

        async def queued(name):
            found, after = [], 0
            while page := await bus.queue(name, after=after):
                found, after = found + page, page[-1].sequence
            return [entry.artifact.id for entry in found if entry.agent == agent]

        assert await queued("dead") == [receipt.id] and await queued("unmatched") == [stray.id]
        assert await bus.retry("failing") == 1
        listed = {each.name: each for each in await bus.subscriptions(all_agents=True) if each.agent == agent}
        assert (listed["billing"].taught, listed["billing"].spec.group) == (1, agent)
        assert len(await (await bus.subscription("failing")).fetch(timeout=60)) == 1
        assert (await bus.explain(receipt))[0].matched
        assert (await bus.backtest(kind, semantic_match="double charge")).matched == 1

        assert (await bus.search("charged", type=kind)).hits[0].artifact.id == receipt.id
        assert [each.id for each in await bus.context("double charge", type=kind)] == [receipt.id]
        assert not (await bus.ingest([{"id": "faq", "text": "A refund takes five days."}])).failed
        note = await bus.notes.write("The port is 5433")
        assert (await bus.notes.search("port")).hits[0].artifact.id == note.id
        await bus.forget(receipt)
        assert (await bus.search("charged", "lexical", type=kind)).hits == []
        assert (await bus.index_status()).artifacts and await bus.similarity("a cat", "a cat") > 0.99

        await bus.consensus.register(agent)
        proposal = await bus.consensus.propose("policy", "refund at once")
        await bus.consensus.remove(agent)
        assert await bus.consensus.vote(proposal.id, True)
        assert (await bus.consensus.get(proposal.id)).votes == {agent: True}
        assert agent not in (await bus.cortex.state()).agents
        for name in listed:
            await bus.unsubscribe(name)
    print(sembus.__file__)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
