"""An assignment whose router dies halfway."""

import pytest

from sembus_core.protocol.artifacts import ArtifactName
from sembus_core.protocol.history import AssignRequest
from sembus_router.api.assign import AssignApi
from sembus_router.api.trace import TraceApi


@pytest.mark.parametrize("stored", [True, False])
async def test_the_trace_shows_a_stored_copy_and_a_second_try_leaves_one(router, monkeypatch, stored):
    pipeline, store = router.pipeline, router.pipeline.outbox.store
    await router.subscribe("all")
    await router.subscribe("picky", where={"n": 2})
    receipt = await router.publish("one", 1)
    await router.gets("all", [1])
    request = AssignRequest(name="picky", artifact=ArtifactName(producer="a", id=receipt.id), teach=False)

    async def dying(messages):
        if messages and messages[0].subject == pipeline.consumers.address(("a", "picky"))[1]:
            await store(messages if stored else [])
            raise ConnectionAbortedError
        return await store(messages)

    async def takers():
        [trace] = await TraceApi(pipeline).of([await pipeline.log.artifact(receipt.revision)], "a")
        return [each.subscription for each in trace.deliveries]

    with monkeypatch.context() as patch, pytest.raises(ConnectionAbortedError):
        patch.setattr(pipeline.outbox, "store", dying)
        await AssignApi(pipeline, None).assign(request, "a")
    assert await takers() == ["all", "picky"][: 1 + stored]
    assert (await AssignApi(pipeline, None).assign(request, "a")).delivered is not stored
    assert await takers() == ["all", "picky"]
    assert await router.got("picky") == [1]
