import pytest

from sembus import Forbidden, InvalidInput, NotFound


async def test_an_update_replaces_the_content_and_keeps_the_rest(stack, bus, unique):
    await bus.notes.update("db", "It is on port 5432", 0.9, {"files": ["db.py"]}, private=True, team="core")
    receipt = await bus.notes.update("db", "It is on port 5433")
    [hit] = (await bus.notes.search("port")).hits
    assert (hit.artifact.revision, hit.artifact.confidence) == (receipt.revision, 0.9)
    assert hit.artifact.payload == {
        "content": "It is on port 5433",
        "confidence": 0.9,
        "breadcrumbs": {"files": ["db.py"]},
        "private": True,
        "team": "core",
    }
    async with stack.bus(unique()) as other:
        with pytest.raises(NotFound):
            await other.get(receipt)
        with pytest.raises(Forbidden, match="supersedes"):
            await other.notes.update(receipt, "Mine now")
    await bus.notes.update(hit, "It is on port 5433", private=False)
    assert (await bus.get("db")).visible_to is None


async def test_an_update_does_not_replace_what_is_no_note(bus, kind):
    await bus.publish("A ticket", type=kind, id="t")
    with pytest.raises(InvalidInput, match=kind):
        await bus.notes.update("t", "A note")


async def test_a_correction_names_what_it_supersedes_also_after_an_update(stack, bus, unique):
    async with stack.bus(unique()) as other:
        await other.notes.write("The limit is 20")
        [hit] = (await other.notes.search("limit")).hits
    receipt = await bus.notes.write("The limit is 40", supersedes=hit)
    note = await bus.get(await bus.notes.update(receipt, "The limit is 50"))
    assert [(name.producer, name.id) for name in note.supersedes] == [(other.agent, hit.artifact.id)]
    assert "supersedes" not in note.payload
    with pytest.raises(InvalidInput, match="supersedes"):
        await bus.notes.write("Text", supersedes={"note": 1})
