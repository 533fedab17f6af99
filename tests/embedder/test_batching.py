import asyncio

import numpy as np
import pytest

from sembus.errors import InvalidInput, Overloaded
from sembus_embedder import batching
from tests.support.stack import eventually


async def test_a_text_reaches_the_model_once_whether_cached_repeated_or_in_flight(provider, hosted):
    async with hosted() as host:
        first, second = await asyncio.gather(host.vectors("a", "b", "a"), host.vectors("b", "c"))
        again = await host.vectors("c", "a")
    assert sorted(provider.inputs) == ["a", "b", "c"]
    np.testing.assert_allclose([*first, *second, *again], [provider.vector(t) for t in "ababcca"], atol=1e-6)


async def test_the_cache_drops_the_text_least_recently_used(provider, hosted):
    async with hosted(embedding_cache_size=2) as host:
        for text in "abacab":
            await host.vectors(text)
    assert provider.inputs == list("abcb")


async def test_requests_in_flight_merge_even_without_a_cache(provider, hosted):
    async with hosted(embedding_cache_size=0) as host:
        await asyncio.gather(host.vectors("a"), host.vectors("a"))
        await host.vectors("a")
    assert provider.inputs == ["a", "a"]


async def test_many_callers_share_one_batch(provider, hosted):
    async with hosted() as host:
        await asyncio.gather(*(host.vectors(f"text {number}", agent=f"a{number}") for number in range(20)))
    assert len(provider.requests[-1]["input"]) == len(provider.inputs) == 20


async def test_a_query_is_answered_while_bulk_work_is_stuck_and_concurrency_stays_bounded(provider, hosted):
    provider.open.clear()
    async with hosted(embedding_concurrency=3, embedding_batch_size=2) as host:
        bulk = asyncio.create_task(host.vectors(*(f"slow {number}" for number in range(20))))
        await eventually(lambda: len(provider.waiting) == 2)
        await host.vectors("a question", priority="query")
        assert len(provider.waiting) == 2
        provider.open.set()
        assert len(await bulk) == 20


async def test_searches_take_no_call_from_bulk_work(provider, hosted):
    provider.open.clear()
    async with hosted(embedding_concurrency=4, embedding_batch_size=1) as host:
        await host.vectors("a question", priority="query")
        bulk = asyncio.create_task(host.vectors(*(f"slow {number}" for number in range(10))))
        await eventually(lambda: len(provider.waiting) >= 3)
        await host.vectors("another question", priority="query")
        assert len(provider.waiting) == 3
        provider.open.set()
        assert len(await bulk) == 10


async def test_a_caller_who_gives_up_does_not_fail_another_who_shares_the_text(provider, hosted):
    provider.open.clear()
    async with hosted() as host:
        quitter, stayer = (asyncio.create_task(host.vectors("slow")) for _ in range(2))
        await eventually(lambda: provider.waiting)
        quitter.cancel()
        provider.open.set()
        np.testing.assert_allclose(await stayer, [provider.vector("slow")], atol=1e-6)


async def test_a_refused_text_fails_only_the_request_that_holds_it(provider, hosted):
    async with hosted() as host:
        asked = host.vectors("a", "forbidden text"), host.vectors("b", "c")
        refused, served = await asyncio.gather(*asked, return_exceptions=True)
        assert isinstance(refused, InvalidInput)
        assert "forbidden text" not in str(refused)
        assert len(served) == 2
        assert host.problem is None


async def test_a_full_backlog_refuses_bulk_work_but_no_query(provider, hosted, monkeypatch):
    monkeypatch.setattr(batching, "MAX_WAITING", 5)
    provider.open.clear()
    async with hosted(embedding_concurrency=2, embedding_batch_size=1) as host:
        bulk = asyncio.create_task(host.vectors(*(f"slow {number}" for number in range(10))))
        await eventually(lambda: provider.waiting)
        with pytest.raises(Overloaded):
            await host.vectors("more", "and more")
        other = asyncio.create_task(host.vectors("another", "agent's", agent="other"))
        assert len(await host.vectors("more", priority="query")) == 1
        provider.open.set()
        await bulk
        assert len(await other) == 2


@pytest.mark.parametrize("priority", ["query", "bulk"])
async def test_a_short_text_passes_another_agents_flood_whatever_that_calls_itself(
    provider, hosted, priority
):
    provider.open.clear()
    async with hosted(embedding_concurrency=3, embedding_batch_size=2) as host:
        batches = [[f"slow {number} {part}" for part in range(3)] for number in range(30)]
        flood = asyncio.gather(*(host.vectors(*texts, priority=priority, agent="flood") for texts in batches))
        await eventually(lambda: provider.waiting)
        assert len(await host.vectors("a short text", agent="calm")) == 1
        provider.open.set()
        await flood
