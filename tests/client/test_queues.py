async def test_entries_that_lie_far_apart_are_discarded_and_no_others(bus, kind):
    await bus.subscribe("picky", kind, where={"n": -1})
    await bus.publish_many([{"n": n} for n in range(400)], type=kind)
    await bus.settle()
    entries = await bus.queue("unmatched", agent=bus.agent, limit=400)
    chosen = [entries[at] for at in (399, 0, 2, 200)]

    assert await bus.discard("unmatched", chosen) == 4
    assert await bus.discard("unmatched", chosen) == 0
    left = await bus.queue("unmatched", agent=bus.agent, limit=400)
    assert left == [entry for entry in entries if entry not in chosen]
