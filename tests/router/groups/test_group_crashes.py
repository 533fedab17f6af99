"""Threads, and messages that wait for a judge, outlast the router and its folder."""

from sembus import Artifact, Choice
from tests.support.messages import take
from tests.support.stack import Stack
from tests.support.tickets import EXAMPLES, FEE, PARCEL

TORN, YES = "I was charged for a late delivery", "yes, the second one"


async def first_copies(subscription, count):
    """After a crash an acknowledged delivery may come again."""
    found = {}
    while len(found) < count:
        [delivery] = await take(subscription, 1)
        found[delivery.id] = delivery.artifact.thread, delivery.artifact.payload["text"]
    return list(found.values())


async def test_another_router_goes_on_with_threads_holds_and_judged_messages(tmp_path):
    with Stack(tmp_path, ("router", "embedder"), sync_seconds=120) as stack:
        async with stack.bus() as bus:

            async def say(*turns):
                await bus.publish_many(
                    [Artifact(type="Chat", payload=text, thread=name) for name, text in turns]
                )

            desk = {
                name: await bus.subscribe(name, "Chat", examples=examples, group="desk")
                for name, examples in EXAMPLES.items()
            }
            referee = await bus.subscribe("referee", Choice)
            await bus.configure_group("desk", judge="referee", judge_share=1, judge_timeout=300)
            await say(("stays", FEE), ("held", FEE), ("judged", TORN), ("judged", YES))
            held = [each for each in await take(desk["billing"], 2) if each.artifact.thread == "held"]
            [question] = await take(referee, 1)
            stack.kill("router")
            await held[0].reply("Which order?", hold=True)
            await question.reply("access")
            await say(("stays", YES), ("held", PARCEL), ("judged", "thanks"))
            stack.add_replica("router")

            assert await first_copies(desk["access"], 3) == [
                ("judged", each) for each in (TORN, YES, "thanks")
            ]
            assert set(await first_copies(desk["billing"], 2)) == {("stays", YES), ("held", PARCEL)}
            assert await bus.peek("shipping") == []
