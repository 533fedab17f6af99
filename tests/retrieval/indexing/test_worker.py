import asyncio

from sembus_retrieval.indexing import worker as module
from sembus_retrieval.indexing.worker import IndexWorker


async def test_bulk_work_waits_for_a_running_search_and_then_keeps_its_turns_short(monkeypatch):
    monkeypatch.setattr(module, "_GIVE_WAY_SECONDS", 60)
    monkeypatch.setattr(module, "_SEARCH_EXPECTED_SECONDS", 60)
    worker = IndexWorker()
    with worker.urgent():
        bulk = asyncio.create_task(worker.give_way())
        await worker.aside(lambda: None)
        assert not bulk.done()
    assert await bulk is True


async def test_searches_without_end_do_not_stop_bulk_work():
    worker = IndexWorker()
    with worker.urgent():
        assert await worker.give_way() is True


async def test_with_no_searches_bulk_work_takes_full_turns():
    assert await IndexWorker().give_way() is False
