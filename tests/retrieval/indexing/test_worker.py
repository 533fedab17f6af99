import asyncio

from sembus_retrieval.indexing import worker as module
from sembus_retrieval.indexing.worker import Custody


async def test_bulk_work_waits_for_a_running_search_and_then_keeps_its_turns_short(monkeypatch):
    monkeypatch.setattr(module, "_GIVE_WAY", 60)
    monkeypatch.setattr(module, "_SEARCH_EXPECTED", 60)
    custody = Custody()
    with custody.urgent():
        bulk = asyncio.create_task(custody.give_way())
        await custody.on(custody.thread, lambda: None)
        assert not bulk.done()
    assert await bulk is True


async def test_searches_without_end_do_not_stop_bulk_work():
    custody = Custody()
    with custody.urgent():
        assert await custody.give_way() is True


async def test_with_no_searches_bulk_work_takes_full_turns():
    assert await Custody().give_way() is False
