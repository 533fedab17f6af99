"""Review works from the record, and its answers are recorded and can be taken back."""

import asyncio

import pytest

from sembus import Conflict, Forbidden, InvalidInput, NotFound
from tests.support.messages import own_entries, texts
from tests.support.stack import Stack
from tests.support.tickets import EXAMPLES, SOUP

CLOSE = "the delivery fee is wrong"
SOUPS = [SOUP, "a recipe for tomato soup", "how do I cook onion soup"]


async def cases_of(bus, *args, **options):
    await bus.settle()
    return {case.artifact.payload["text"]: case for case in await bus.review(*args, **options)}


async def holders_of(bus, receipt):
    trace = await bus.trace(receipt)
    return [each.subscription for each in trace.deliveries if each.state == "waiting"]


async def takers_of(bus, text):
    return [verdict.subscription for verdict in await bus.explain(text) if verdict.matched]


async def test_look_alikes_stay_listed_while_they_lie_unmatched(bus, kind, desk):
    await bus.publish_many([*SOUPS, EXAMPLES["billing"][0]], type=kind)
    cases = await cases_of(bus)
    assert {text: case.reason for text, case in cases.items()} == dict.fromkeys(SOUPS, "unmatched")
    await bus.answer_review(cases[SOUP], "shipping")
    left = await cases_of(bus)
    assert left.keys() == set(SOUPS[1:])
    assert all(case.holders == [] and case.choices[0].matched for case in left.values())
    assert await texts(bus, desk["shipping"]) == [SOUP]


async def test_a_case_says_who_has_it_and_not_who_would_get_it(bus, kind, desk):
    await bus.subscribe("people", kind + "Other")
    await bus.configure_group(kind, fallback="people")
    close, _ = await bus.publish_many([CLOSE, SOUP], type=kind)
    [holder] = await holders_of(bus, close)
    [other] = {"billing", "shipping"} - {holder}
    await bus.teach(other, text=CLOSE)
    cases = await cases_of(bus, kind)
    assert [(each.name, each.state) for each in cases[CLOSE].holders] == [(holder, "waiting")]
    assert (cases[CLOSE].reason, cases[CLOSE].choices[0].subscription) == ("doubtful", other)
    assert (cases[SOUP].reason, cases[SOUP].holders[0].name) == ("fallback", "people")
    await bus.answer_review(cases[SOUP], "access")
    assert await holders_of(bus, cases[SOUP].artifact) == ["access"]
    assert [each.name for each in (await bus.undo_review(cases[SOUP])).holders] == ["people"]


async def test_an_answer_is_recorded_once_and_nobody_is_asked_again(stack, bus, kind, desk, unique):
    await bus.publish(SOUP, type=kind)
    case = (await cases_of(bus))[SOUP]
    async with stack.bus(unique("lead")) as other:
        answers = [bus.answer_review(case, None), other.answer_review(case, None)]
        outcomes = await asyncio.gather(*answers, return_exceptions=True)
        [refusal] = [each for each in outcomes if isinstance(each, Conflict)]
        assert await other.review(kind) == []
    [record] = await bus.reviews(kind)
    assert record.reviewer in str(refusal) and record.belongs_to is None and not record.moved


async def test_taking_an_answer_back_undoes_its_move_and_its_teaching(bus, kind, desk):
    receipt = await bus.publish(CLOSE, type=kind)
    [holder] = await holders_of(bus, receipt)
    answer = await bus.answer_review((await cases_of(bus))[CLOSE], "access")
    assert [each.name for each in answer.went_to] == [holder]
    assert await holders_of(bus, receipt) == await takers_of(bus, CLOSE) == ["access"]
    await bus.undo_review(answer)
    assert await holders_of(bus, receipt) == await takers_of(bus, CLOSE) == [holder]
    assert [await bus.taught(name) for name in desk] == [[], [], []]
    assert (await cases_of(bus)).keys() == {CLOSE} and await bus.reviews() == []
    with pytest.raises(NotFound):
        await bus.undo_review(answer)


async def test_a_second_answer_replaces_the_one_that_its_reviewer_saw(bus, kind, desk):
    receipt = await bus.publish(CLOSE, type=kind)
    [holder] = await holders_of(bus, receipt)
    [other] = {"billing", "shipping"} - {holder}
    first = await bus.answer_review(receipt, "access", group=kind)
    second = await bus.answer_review(first, other)
    assert await holders_of(bus, receipt) == [other] and await bus.taught("access") == []
    for stale in (bus.answer_review(first, None), bus.undo_review(first)):
        with pytest.raises(Conflict):
            await stale
    assert [each.name for each in (await bus.undo_review(second)).holders] == [holder]


async def test_an_unmatched_message_returns_to_its_queue_and_its_twin_keeps_teaching(bus, kind, desk):
    first, second = await bus.publish_many([SOUP, SOUP], type=kind)
    for receipt in (first, second):
        await bus.answer_review(receipt, "access", group=kind)
    await bus.undo_review(first, group=kind)
    assert await holders_of(bus, first) == [] and await takers_of(bus, SOUP) == ["access"]
    entries = {each.artifact.revision: each.resolved for each in await own_entries(bus, "unmatched")}
    assert entries == {first.revision: False, second.revision: True}
    assert (await cases_of(bus))[SOUP].artifact.revision == first.revision


async def test_nobody_does_not_send_the_next_such_text_to_another_team(bus, kind, desk):
    receipt = await bus.publish(CLOSE, type=kind)
    await bus.answer_review((await cases_of(bus))[CLOSE], None)
    assert await takers_of(bus, CLOSE) == await takers_of(bus, "the delivery fee is wrong again") == []
    assert await takers_of(bus, "my parcel is late") == ["shipping"]
    assert await holders_of(bus, receipt) == []
    assert "nobody's" in (await own_entries(bus, "unmatched"))[0].reason


async def test_sending_a_message_back_undoes_the_wrong_teaching(bus, kind, desk):
    receipt = await bus.publish("where is my package", type=kind)
    await bus.assign("billing", receipt)
    await bus.assign("shipping", receipt)
    assert await bus.taught("billing") == [] and await holders_of(bus, receipt) == ["shipping"]


async def test_what_was_assigned_replaced_or_forgotten_is_no_case(bus, kind, desk):
    assigned, forgotten = await bus.publish_many(SOUPS[:2], type=kind)
    await bus.publish(SOUPS[2], type=kind, id="edited")
    assert len(await cases_of(bus)) == 3
    await bus.answer_review(forgotten, None, group=kind)
    await bus.assign("access", assigned, teach=False)
    await bus.forget(forgotten)
    await bus.publish(EXAMPLES["billing"][0], type=kind, id="edited")
    assert await cases_of(bus) == {} and await bus.reviews() == []


async def test_subscriptions_in_no_group_and_older_messages_are_reviewed_too(bus, kind):
    await bus.publish("a recipe for pancakes", type=kind)
    food = await bus.subscribe("food", kind, semantic_match="dinner in a restaurant")
    await bus.publish(SOUP, type=kind)
    cases = await cases_of(bus)
    assert sorted(case.reason for case in cases.values()) == ["unmatched", "unrouted"]
    for case in cases.values():
        await bus.answer_review(case, "food")
    assert await cases_of(bus) == {} and len(await texts(bus, food)) == 2
    await bus.subscribe("member", kind, examples=["a bill"], group=kind)
    with pytest.raises(InvalidInput, match="outside any group"):
        await bus.answer_review(await bus.publish("x", type=kind), "member")


async def test_the_command_answers_takes_back_and_lists(bus, kind, desk, run):
    receipts = await bus.publish_many(SOUPS[:2], type=kind)
    await bus.settle()
    asked = run("review", kind, stdin="nuoacess\noaccess\nq")
    assert "Unmatched; nobody has it." in asked.out and "Learnt from 1 answer." in asked.out
    assert "no subscription 'acess'" in asked.err
    [record] = run("reviews", "--json").records
    assert record["belongs_to"]["name"] == "access" and record["artifact"]["id"] in [r.id for r in receipts]
    assert "nobody has it" in run("undo-review", record["artifact"]["id"]).out
    assert "nobody has answered" in run("undo-review", record["artifact"]["id"], status=1).err


async def test_answers_outlast_a_restart_and_stay_with_those_who_may_see_them(tmp_path):
    with Stack(tmp_path, ["router", "embedder", "retrieval"], {"SEMBUS_OPERATORS": "boss"}) as stack:
        async with stack.bus("desk") as desk, stack.bus("boss") as boss, stack.bus("shop") as shop:
            for name, examples in EXAMPLES.items():
                await desk.subscribe(name, "T", examples=examples, group="g")
            await desk.admit("g", "mate")
            await shop.publish_many(SOUPS, type="T", visible_to=["desk"])
            await desk.answer_review((await cases_of(desk))[SOUP], None)
            stack.restart("router")
            assert (await cases_of(desk)).keys() == set(SOUPS[1:]) and len(await desk.reviews()) == 1
            assert (await desk.quality("g")).clusters[0].size == 3
            for insider in (boss, desk.acting_as("mate")):
                report = await insider.quality("g")
                assert report.total.traffic == 3 and report.clusters == []
                assert await insider.review("g") == await insider.reviews("g") == []
            for call in (shop.review, shop.reviews, shop.quality):
                with pytest.raises(Forbidden):
                    await call("g")
            routes = "- {name: mine}\n- {name: theirs, agent: desk}"
            assert "operator" in stack.cli("apply", "-", input=routes, agent="shop").stderr
            assert await shop.subscriptions() == []


async def test_answers_come_along_in_an_export(tmp_path):
    file = str(tmp_path / "bus.jsonl")
    with Stack(tmp_path / "old", ["router"], {"SEMBUS_EMBEDDER": "none"}) as old:
        async with old.bus("desk") as bus:
            await bus.publish("first", type="T", id="a")
            await bus.subscribe("all", "T")
            await bus.forget("a")
            await bus.answer_review(await bus.publish(SOUP, type="T", id="b"), "all", teach=False)
        assert old.cli("export", file).returncode == 0
    with Stack(tmp_path / "new", ["router"], {"SEMBUS_EMBEDDER": "none"}) as new:
        assert new.cli("import", file).returncode == 0
        async with new.bus("desk") as bus:
            with pytest.raises(Conflict, match="desk has answered"):
                await bus.answer_review("b", None, teach=False)
