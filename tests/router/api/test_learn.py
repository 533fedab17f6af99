"""Long texts, `learn` and `review`, through the shared bus."""

import asyncio
import importlib.util
import json
from pathlib import Path

import httpx
import pytest

from sembus import InvalidInput, NotFound
from sembus._client.reviewing import cases
from tests.support.cli import sembus
from tests.support.messages import drain, texts
from tests.support.stack import Stack, eventually
from tests.support.tickets import EXAMPLES, FEE, PARCEL, SOUP, quoted_requests, traffic

PROBE = "the card was charged but I cannot sign in"


async def declare(bus, kind, **options):
    return {
        name: await bus.subscribe(name, kind, examples=each, group=kind, **options)
        for name, each in EXAMPLES.items()
    }


async def odds(bus):
    return {verdict.subscription: verdict.probability for verdict in await bus.explain(PROBE)}


async def test_requests_above_a_quoted_thread_go_to_their_own_team(bus, kind):
    desk = await declare(bus, kind)
    await bus.publish_many([mail for _, _, mail in quoted_requests()], type=kind)
    found = {
        each.artifact.payload["text"]: (name, each) for name in desk for each in await drain(bus, desk[name])
    }
    for team, request, mail in quoted_requests():
        assert (found[mail][0], found[mail][1].passage.text) == (team, request)


async def test_examples_read_one_field_and_say_so_where_it_is_missing(bus, kind):
    desk = await declare(bus, kind, examples_field="title")
    ticket = await bus.publish({"body": f"{FEE}. " * 9, "title": PARCEL}, type=kind)
    untitled = await bus.publish({"body": FEE}, type=kind)
    assert [each.artifact.id for each in await drain(bus, desk["shipping"])] == [ticket.id]
    assert all("'title'" in each.reason and each.check == "no_text" for each in await bus.explain(untitled))
    with pytest.raises(InvalidInput, match="'title'"):
        await bus.teach("billing", untitled)
    await bus.teach("access", ticket)
    assert [each.text for each in await bus.taught("access")] == [PARCEL]


async def test_explain_and_trace_name_the_same_words_and_examples(bus, kind):
    await declare(bus, kind)
    receipt = await bus.publish("Good morning, please refund this fee", type=kind)
    await bus.settle()
    evidence = (await bus.explain(receipt))[0].evidence
    assert "refund" in " ".join(evidence.words) and evidence.examples[0] == "please refund the fee"
    assert (await bus.trace(receipt)).deliveries[0].evidence == evidence


async def test_learning_holds_until_it_is_undone_or_its_artifacts_are_gone(stack, bus, kind, unique):
    await declare(bus, kind)
    receipts = await bus.publish_many([text for _, text in traffic()], type=kind)
    async with stack.bus(unique()) as other:
        await other.publish("my secret invoice is wrong", type=kind, visible_to=[])
    unlearned, report = await odds(bus), await bus.learn(kind)
    assert report.adopted and report.rows == 54 and 0 < report.used <= 54 and report.after >= report.before
    learned = await odds(bus)
    assert learned != unlearned
    await bus.unlearn(kind)
    assert await odds(bus) == unlearned
    assert "Adopted" in sembus("learn", kind, url=stack.url, agent=bus.agent).out
    assert await odds(bus) == learned
    for receipt in receipts[:27]:
        await bus.forget(receipt)
    assert await odds(bus) not in (learned, unlearned)
    for receipt in receipts[27:]:
        await bus.publish("replaced", type=kind, id=receipt.id, visible_to=[])
    assert await odds(bus) == unlearned


async def test_learn_says_why_it_cannot_and_the_old_fit_serves_on(bus, kind):
    with pytest.raises(NotFound, match="no group"):
        await bus.learn(kind)
    await bus.subscribe("billing", kind, examples=EXAMPLES["billing"], group=kind)
    with pytest.raises(InvalidInput, match="one member"):
        await bus.learn(kind)
    await declare(bus, kind)
    with pytest.raises(InvalidInput, match="no traffic"):
        await bus.learn(kind)
    await bus.publish_many([SOUP, "the moons of Jupiter", "a sonnet about autumn"], type=kind)
    before, report = await odds(bus), await bus.learn(kind)
    assert (report.adopted, report.rows, report.used) == (False, 3, 0) and "close enough" in report.reason
    assert await odds(bus) == before


@pytest.mark.slow
async def test_learning_holds_across_restarts_replicas_and_a_teacher_that_fails(tmp_path):
    with Stack(tmp_path, ("router", "embedder")) as stack:
        async with stack.bus() as bus:
            await declare(bus, "T")
            await bus.publish_many([text for _, text in traffic()], type="T")
            await bus.learn("T")
            learned = await odds(bus)
            stack.add_replica("router")
            stack.restart("router", "embedder", env={"SEMBUS_TEACHER_MODEL": str(tmp_path / "absent")})
            with pytest.raises(Exception, match="absent"):
                await bus.learn("T")
            assert [await odds(bus) for _ in range(8)] == [learned] * 8
            stack.restart("embedder", env={"SEMBUS_TEACHER_MODEL": "sentence-transformers/all-MiniLM-L6-v2"})
            report = await bus.learn("T")
            assert report.adopted and report.teacher.endswith("MiniLM-L6-v2")


async def test_review_asks_first_about_a_close_call_and_assigns_the_answer(bus, kind):
    desk = await declare(bus, kind)
    close = "the delivery fee is wrong"
    await bus.publish_many([EXAMPLES["billing"][0], SOUP, close, close], type=kind)
    holder = {text: name for name in desk for text in await texts(bus, desk[name])}[close]
    other = ({"billing", "shipping"} - {holder}).pop()
    asked = []
    async for case in cases(bus, 2):
        asked.append(case.text)
        await case.answer(other if case.text == close else None)
    assert asked == [close, SOUP]
    assert await texts(bus, desk[other]) == [close]
    assert (await bus.explain(close))[0].subscription == other


async def test_the_example_pays_a_chat_model_only_for_what_the_bus_does_not_know(bus, kind, monkeypatch):
    spec = importlib.util.spec_from_file_location(
        "example", Path(__file__).parents[3] / "examples/ask_a_model.py"
    )
    spec.loader.exec_module(example := importlib.util.module_from_spec(spec))
    monkeypatch.setenv("CHAT_MODEL", "mock")
    asked = []

    def answer(request):
        assert request.url.path == "/v1/chat/completions"
        asked.append(json.loads(json.loads(request.content)["messages"][1]["content"])["text"])
        return httpx.Response(
            200, json={"choices": [{"message": {"content": "Shipping." if "pallet" in asked[-1] else "42"}}]}
        )

    desk = await declare(bus, kind)
    pallets = ["A forklift is needed to unload the pallet", "We need a forklift for unloading that pallet"]
    await bus.publish_many([FEE, *pallets, SOUP], type=kind)
    await bus.settle()
    async with httpx.AsyncClient(
        base_url="http://127.0.0.1/v1", transport=httpx.MockTransport(answer)
    ) as chat:
        serving = asyncio.create_task(example.serve_unmatched(bus, chat, kind))
        await eventually(lambda: SOUP in asked or serving.done())
        serving.cancel()
    assert asked == [pallets[0], SOUP]
    assert await texts(bus, desk["shipping"]) == pallets
