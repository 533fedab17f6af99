"""Order in a thread, streamed answers, cancelling and declining."""

import asyncio
import random
import threading

import pytest

from sembus import Artifact, NoAnswer, NoMatch, SyncBus, TooLarge
from tests.client.running import running
from tests.support.stack import eventually


async def states(bus, artifact):
    return [(each.subscription, each.state) for each in (await bus.trace(artifact)).deliveries]


async def becomes(bus, artifact, expected):
    async def has():
        return await states(bus, artifact) == expected

    await eventually(has)


async def test_a_thread_is_handled_in_order_by_any_number_of_workers(bus, kind):
    seen, busy, chance = {}, set(), random.Random(1)

    @bus.consumes(kind, concurrency=8, backoff=0, max_attempts=50)
    async def work(message: dict, delivery):
        thread = delivery.artifact.thread
        assert thread not in busy
        busy.add(thread)
        await asyncio.sleep(chance.random() / 100)
        busy.remove(thread)
        if chance.random() < 0.1:
            raise ConnectionError
        seen.setdefault(thread, []).append(message["n"])

    turns = [Artifact(type=kind, payload={"n": n}, thread=f"t{t}") for n in range(10) for t in range(6)]
    await bus.publish_many(turns)
    async with running(bus):
        await eventually(lambda: sum(map(len, seen.values())) == 60)
    assert seen == {f"t{t}": list(range(10)) for t in range(6)}


async def test_other_threads_go_on_while_one_waits(bus, kind):
    desk = await bus.subscribe("desk", kind)
    waiting = await bus.publish_many([f"turn {n}" for n in range(300)], type=kind, thread="long")
    await bus.publish("hello", type=kind, thread="short")
    await bus.publish("no thread", type=kind)
    await bus.settle()
    first, *others = await desk.fetch(500, timeout=30)
    assert [each.artifact.payload["text"] for each in others] == ["hello", "no thread"]
    [held] = (await bus.trace(waiting[1])).deliveries
    assert (held.state, held.detail) == ("waiting", "it waits for its turn in its thread")
    await bus.cancel(waiting[1])
    await bus.forget(waiting[2])
    await bus.settle()
    await first.ack()
    [fourth] = await desk.fetch(500, timeout=30)
    assert fourth.artifact.payload["text"] == "turn 3"


async def test_a_threads_name_has_a_limit(bus, kind):
    with pytest.raises(TooLarge):
        await bus.publish("hello", type=kind, thread="x" * 257)


async def test_a_generator_streams_and_its_sum_is_the_stored_answer(bus, kind):
    go_on = asyncio.Event()

    @bus.consumes(kind)
    async def writer(question: dict):
        yield "Once "
        await go_on.wait()
        for word in ("upon ", "a ", "time"):
            yield word

    parts = []
    async with running(bus):
        async for part in bus.stream("Tell a story", type=kind):
            parts.append(part)
            go_on.set()
    assert [each.text for each in parts] == ["Once ", "upon ", "a ", "time", ""]
    assert {(each.subscription, each.attempt) for each in parts} == {("writer", 1)}
    assert parts[-1].answer.payload == {"text": "Once upon a time"}
    [again] = [each async for each in bus.follow(parts[-1].answer.reply_to)]
    assert again.text == "Once upon a time"


async def test_the_parts_of_the_next_attempt_say_so(bus, kind):
    heard = asyncio.Event()

    @bus.consumes(kind, backoff=0)
    async def writer(question: dict, delivery):
        yield f"try {delivery.attempt}"
        await heard.wait()
        if delivery.attempt == 1:
            raise ConnectionError

    parts = []
    async with running(bus):
        async for part in bus.stream("go", type=kind):
            parts.append((part.attempt, part.text))
            heard.set()
    assert parts == [(1, "try 1"), (2, "try 2"), (2, "")]


async def test_a_handler_that_only_returns_can_be_streamed_and_a_fetching_worker_can_send(bus, kind, unique):
    @bus.consumes(kind)
    async def plain(question: dict):
        return "whole"

    async with running(bus):
        assert [each.text async for each in bus.stream("go", type=kind)] == ["whole"]

    fetching = await bus.subscribe("fetching", other := unique("Query"))

    async def work():
        [delivery] = await fetching.fetch(timeout=30)
        await delivery.send("by ")
        await delivery.send("hand")
        await delivery.reply(hold=True)

    working = asyncio.create_task(work())
    parts = [each async for each in bus.stream("go", type=other)]
    await working
    assert [each.text for each in parts] == ["by ", "hand", ""]
    assert parts[-1].answer.hold


def test_a_def_generator_streams_to_a_sync_bus_and_sees_a_cancellation(stack, unique, kind):
    stopped = threading.Event()
    with SyncBus(stack.url, agent=unique("agent")) as bus:

        @bus.consumes(kind)
        def writer(question: dict, delivery):
            try:
                while not stopped.wait(0.01):
                    yield "more "
            finally:
                assert delivery.cancelled
                stopped.set()

        threading.Thread(target=bus.run, daemon=True).start()
        for part in bus.stream("go", type=kind):
            assert part.text == "more "
            break
        assert stopped.wait(30)


@pytest.mark.parametrize("how", ["cancel", "leave", "time out", "cancel the call"])
async def test_an_asker_that_leaves_stops_the_handler(bus, kind, how):
    started, stopped = asyncio.Future(), asyncio.Event()

    @bus.consumes(kind)
    async def writer(question: dict, delivery):
        started.set_result(delivery.artifact)
        try:
            yield "thinking"
            await asyncio.Event().wait()
        finally:
            stopped.set()

    async with running(bus):
        if how == "leave":
            async for _ in bus.stream("go", type=kind):
                break
        elif how == "time out":
            with pytest.raises(NoAnswer, match="is cancelled"):
                await bus.ask("go", type=kind, timeout=2)
        else:
            asking = asyncio.create_task(bus.ask("go", type=kind))
            question = await started
            if how == "cancel":
                assert (await bus.cancel(question)).withdrawn == ["writer"]
                with pytest.raises(NoAnswer, match="it was cancelled"):
                    await asking
            asking.cancel()
        await stopped.wait()
        await becomes(bus, await started, [("writer", "cancelled")])
    assert not await bus.queue("dead", agent=bus.agent)
    assert not await bus.peek("writer")


async def test_a_question_with_an_id_outlasts_its_timeout_and_a_fetching_worker_hears_of_a_cancel(bus, kind):
    desk = await bus.subscribe("desk", kind)
    with pytest.raises(NoAnswer, match="ask again"):
        await bus.ask("go", type=kind, id="q", timeout=0)
    [delivery] = await desk.fetch(timeout=30)
    assert not delivery.cancelled
    await bus.cancel("q")
    await eventually(lambda: delivery.cancelled)


async def test_only_who_got_a_question_can_answer_it(bus, kind, unique):
    desk = await bus.subscribe("desk", kind)
    asking = asyncio.create_task(bus.ask("What is the account number?", type=kind))
    [delivery] = await desk.fetch(timeout=30)
    await bus.acting_as(unique("stranger")).publish("Mine", type="Answer", reply_to=delivery.artifact)
    await delivery.reply("Ours")
    assert (await asking).payload == {"text": "Ours"}


async def test_ask_all_gives_every_takers_answer(bus, kind):
    for name in ("one", "two"):
        bus.consumes(kind, name=name)(lambda question, delivery: delivery.subscription)
    async with running(bus):
        answers = await bus.ask_all("Who is there?", type=kind)
    assert sorted(each.payload["text"] for each in answers) == ["one", "two"]


async def test_a_listener_that_nobody_serves_does_not_hide_no_match(bus, kind):
    await bus.subscribe("billing", kind, semantic_match="invoices and refunds")
    await bus.subscribe("audit", kind)
    with pytest.raises(NoMatch):
        await bus.ask("Which trees grow in the yard?", type=kind, timeout=60)


async def test_a_declined_message_goes_on_with_its_thread_and_then_is_unmatched(bus, kind, unique):
    group = unique("desk")
    refunds = await bus.subscribe(
        "refunds", kind, group=group, examples=["refund my payment", "I want a refund"]
    )
    billing = await bus.subscribe(
        "billing", kind, group=group, examples=["refund a wrong charge", "my invoice"]
    )
    people = await bus.subscribe("people", kind, tags=["never"])
    await bus.configure_group(group, fallback="people")
    asking = asyncio.create_task(bus.ask("I want a refund of my payment", type=kind, thread="t", timeout=60))
    for subscription, next in ((refunds, "billing"), (billing, "people"), (people, None)):
        [delivery] = await subscription.fetch(timeout=30)
        assert (await delivery.decline(f"not for {subscription.name}")).to == next
    with pytest.raises(NoMatch, match="declined"):
        await asking
    trace = await bus.trace(delivery.artifact)
    assert [(each.via, each.state) for each in trace.deliveries] == [
        ("match", "declined"),
        ("decline", "declined"),
        ("fallback", "declined"),
    ]
    assert trace.deliveries[0].detail == "not for refunds; it went on to billing"
    assert len(await bus.queue("unmatched", agent=bus.agent)) == 1


async def test_a_handler_reads_the_thread_so_far(bus, kind):
    @bus.consumes(kind)
    async def echo(message: dict, delivery):
        return " / ".join(each.payload["text"] for each in await delivery.history()) or "nothing"

    async with running(bus):
        answers = [(await bus.ask(text, type=kind, thread="t")).payload["text"] for text in ("one", "two")]
    assert answers == ["nothing", "one / nothing"]
    assert len(await bus.thread("t")) == 4


async def test_many_open_questions_do_not_hold_up_another(bus, kind, unique):
    await bus.subscribe("slow", slow := unique("Slow"))
    bus.consumes(kind, name="quick")(lambda question: "at once")
    async with running(bus):
        waiting = [asyncio.create_task(bus.ask("?", type=slow, id=str(n), timeout=600)) for n in range(400)]
        assert (await bus.ask("?", type=kind)).payload == {"text": "at once"}
        assert not any(each.done() for each in waiting)
        await bus.unsubscribe("slow")
        ends = await asyncio.gather(*waiting, return_exceptions=True)
    assert all(isinstance(each, NoAnswer | NoMatch) for each in ends)


async def test_a_timeout_says_where_the_question_is(bus, kind):
    await bus.subscribe("unserved", kind)
    with pytest.raises(NoAnswer, match="it waits for a worker of unserved"):
        await bus.ask("Is anybody there?", type=kind, timeout=3)
