"""A judge is asked when the group is unsure."""

import math
import random
import statistics

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sembus import Choice
from sembus_router.matching.judge_budget import JudgeBudget
from tests.support.messages import drain, own_entries, take, texts
from tests.support.stack import eventually
from tests.support.tickets import EXAMPLES, FEE

TORN = "I was charged for a late delivery"
CLEAR = EXAMPLES["shipping"][0]


@pytest.fixture
async def referee(bus, kind, desk):
    referee = await bus.subscribe("referee", Choice)
    await bus.configure_group(kind, judge="referee", judge_share=1, judge_timeout=60)
    return referee


async def asked(referee):
    [delivery] = await take(referee, 1)
    return delivery, Choice.model_validate(delivery.artifact.payload)


async def test_its_answer_routes_and_teaches_and_others_do_not_wait(bus, kind, desk, referee):
    torn, _ = await bus.publish_many([TORN, CLEAR], type=kind)
    assert [each.artifact.payload["text"] for each in await take(desk["shipping"], 1)] == [CLEAR]
    delivery, choice = await asked(referee)
    assert choice.text == TORN
    assert {each.subscription: each.examples for each in choice.candidates} == EXAMPLES
    assert (await bus.trace(torn)).status == "routing"
    await delivery.reply("access")
    assert await texts(bus, desk["access"]) == [TORN]
    assert ["judge" in each.reason for each in (await bus.trace(torn)).deliveries] == [True]
    await bus.publish(TORN, type=kind)
    assert (await texts(bus, desk["access"]), await drain(bus, referee)) == ([TORN], [])
    assert [(each.text, each.by_model) for each in await bus.taught("access")] == [(TORN, True)]


async def test_a_persons_correction_stands_against_a_later_answer(bus, kind, desk, referee):
    await bus.publish(TORN, type=kind)
    delivery, _ = await asked(referee)
    await bus.teach("shipping", text=TORN)
    await delivery.reply("access")
    assert await texts(bus, desk["access"]) == [TORN]
    await bus.publish(TORN, type=kind)
    assert await texts(bus, desk["shipping"]) == [TORN]


async def test_an_assignment_meanwhile_stands(bus, kind, desk, referee):
    receipt = await bus.publish(TORN, type=kind)
    delivery, _ = await asked(referee)
    await bus.assign("shipping", receipt, teach=False)
    await delivery.reply("access")
    assert [await texts(bus, each) for each in desk.values()] == [[], [], [TORN]]


@given(st.lists(st.lists(st.floats(0, 1), max_size=30), max_size=30), st.floats(0, 1))
def test_the_judge_is_never_asked_about_more_than_its_share(batches, share):
    budget, seen, chosen = JudgeBudget(), 0, 0
    for doubts in batches:
        positions = budget.choose(doubts, share)
        seen, chosen = seen + len(doubts), chosen + len(positions)
        assert chosen <= math.ceil(share * seen) and all(doubts[each] for each in positions)


def test_one_at_a_time_the_share_goes_to_the_most_doubtful():
    budget, draw = JudgeBudget(), random.Random(0)
    chosen = [doubt for doubt in (draw.random() for _ in range(2_000)) if budget.choose([doubt], 0.2)]
    assert len(chosen) > 380 and statistics.fmean(chosen) > 0.87


async def test_a_handlers_none_means_nobody(bus, kind, desk):
    @bus.consumes(Choice)
    async def referee(choice: Choice):
        return None

    await bus.configure_group(kind, judge="referee", judge_share=1, judge_timeout=60)
    await bus.publish(TORN, type=kind)
    await eventually(lambda: bus.peek("referee"))
    await bus.run(idle=0.2)
    assert [each.reason for each in await own_entries(bus, "unmatched")] == ["the group's judge chose nobody"]
    assert [await drain(bus, each) for each in desk.values()] == [[], [], []]


async def test_the_groups_choice_stands_after_silence_or_a_strange_answer(bus, kind, desk, referee):
    [own] = [each.subscription for each in await bus.explain(TORN) if each.matched and each.group == kind]
    await bus.publish(TORN, type=kind)
    await (await asked(referee))[0].reply("referee")
    await bus.configure_group(kind, judge_timeout=0.2)
    await bus.publish(TORN, type=kind)
    assert await texts(bus, desk[own]) == [TORN, TORN]
    assert (await bus.peek("referee"), await bus.taught(own)) == ([], [])


async def test_only_the_judge_can_answer(stack, bus, kind, desk, referee, unique):
    await bus.publish(TORN, type=kind)
    delivery, _ = await asked(referee)
    async with stack.bus(unique("stranger")) as stranger:
        await stranger.publish("billing", type="Answer", reply_to=delivery.artifact)
    await delivery.reply("access")
    assert await texts(bus, desk["access"]) == [TORN]


async def test_a_threads_later_messages_wait_behind_it(bus, kind, desk, referee):
    await bus.publish_many([TORN, "yes"], type=kind, thread="t")
    delivery, _ = await asked(referee)
    await bus.publish("thanks", type=kind, thread="t")
    await bus.publish(FEE, type=kind, thread="other")
    await take(desk["billing"], 1)
    await delivery.reply("access")
    assert await texts(bus, desk["access"]) == [TORN, "yes", "thanks"]


async def test_it_is_not_asked_about_what_it_may_not_see(stack, bus, kind, desk, unique):
    async with stack.bus(unique("judge")) as judge:
        referee = await judge.subscribe("referee", Choice)
        await bus.configure_group(kind, judge=f"{judge.agent}/referee", judge_share=1, judge_timeout=60)
        await bus.publish(TORN, type=kind, visible_to=[])
        assert await drain(judge, referee) == []


async def test_forget_erases_the_question(bus, kind, desk, referee):
    receipt = await bus.publish(TORN, type=kind)
    await eventually(lambda: bus.peek("referee"))
    await bus.forget(receipt)

    async def is_gone():
        return not await bus.peek("referee")

    await eventually(is_gone)
    assert [await drain(bus, each) for each in desk.values()] == [[], [], []]
