"""A group's page, and conversations with it."""

import asyncio

import pytest
from selenium.webdriver import Keys

from tests.gateway.scenes import MARKUP, RECIPES, publish, taught, teams, working
from tests.support.browser import needs_browser
from tests.support.messages import take, texts
from tests.support.stack import eventually

pytestmark = [needs_browser, pytest.mark.slow]


async def shows(page, *texts, within="#thread"):
    """As `page.shows`, while this process's handlers go on."""
    await asyncio.to_thread(page.shows, *texts, within=within)


async def test_a_groups_page_shows_its_members_its_record_and_what_it_confuses(page, desk, kind):
    await teams(desk, kind)
    await desk.update("billing", description="Refunds and invoices.")
    charged, *_ = await publish(desk, kind, "I was charged twice", "where is my parcel", *RECIPES[:2])
    await desk.assign("security", charged)
    page.open(f"groups/{kind}-desk")
    page.shows("billing Refunds and invoices.", within="#members")
    page.shows("4 messages", "50.0% refused", "25.0% corrected", "accuracy is not known", within="#quality")
    page.shows(f"{desk.agent}/billing {desk.agent}/security 1 “I was charged twice”", within="#confusions")

    page.press("Review a random sample")
    page.press("n Nobody")
    page.shows("sample", within="#answers")
    page.browser.back()
    page.shows("95% interval", "sample of 1", within="#quality")


async def test_settings_keep_a_draft_and_do_not_overwrite_anothers(page, desk, kind):
    await teams(desk, kind)
    group = f"{kind}-desk"
    page.open(f"groups/{group}")
    page.press("Edit", "#settings")
    page.type("Winners", "2")
    await desk.configure_group(group, winners=3, thread_idle=600)
    page.browser.refresh()
    page.press("Save")
    page.shows("somebody else has changed", "Winners 1 3")
    page.press("Put my edit on top")
    page.press("Save")
    page.shows("Winners 2", "Thread idle 10 min", within="#settings")
    page.press("Edit", "#settings")
    page.type("Fallback", "nobody-has-this", Keys.ENTER)
    page.shows("There is no subscription 'nobody-has-this'", within="#settings")


async def test_a_cluster_becomes_a_member_that_gets_its_messages(page, desk, kind):
    await teams(desk, kind)
    await publish(desk, kind, *RECIPES)
    page.open(f"groups/{kind}-desk")
    page.shows("8 messages", "prediction", within="#clusters")
    page.press("New member")
    page.type("Name", "kitchen", Keys.ENTER)
    page.shows("Created kitchen. Queued 8 messages for kitchen.", "5 subscriptions")
    await publish(desk, kind, "A recipe for soup?")
    assert sorted(await texts(desk, await desk.subscription("kitchen"))) == sorted(
        [*RECIPES, "A recipe for soup?"]
    )


async def test_a_cluster_goes_to_a_member_except_what_is_handled_already(page, desk, kind):
    subscriptions = await teams(desk, kind)
    people = await desk.subscribe("people", kind)
    await desk.configure_group(f"{kind}-desk", fallback="people")
    await publish(desk, kind, *RECIPES)
    await take(people, 1)
    await desk.settle()
    page.open(f"groups/{kind}-desk")
    page.press("Give to")
    page.press(f"{desk.agent}/bugs")
    page.press("Give")
    page.shows("Queued 7 messages for bugs. 1 stayed")
    assert sorted(await texts(desk, subscriptions["bugs"])) == sorted(RECIPES[1:])
    assert await texts(desk, people) == []
    assert await taught(desk) == {"bugs": 5}


async def test_an_answer_streams_and_each_turn_says_who_had_it_and_can_be_corrected(page, desk, kind):
    await teams(desk, kind)
    go_on = asyncio.Event()

    @desk.handles("billing")
    async def billing(artifact):
        yield MARKUP
        await go_on.wait()
        yield " Refunded."

    @desk.handles("shipping")
    async def shipping(artifact):
        yield "It comes on Friday."

    async with working(desk):
        page.open(f"groups/{kind}-desk")
        page.press("Talk to it")
        page.type("Message", "I want a refund", Keys.ENTER, within="#composer")
        await shows(page, "billing", "writing", MARKUP, within="#streaming")
        assert "Refunded" not in page.text("#thread") and not page.texts("main img")
        go_on.set()
        await shows(page, "Refunded.", "billing acked")
        for text, reason in {
            "yes, that one": "thread stayed",
            "where is my parcel": "moved here from billing",
        }.items():
            await asyncio.to_thread(page.control, "Send", "#composer")
            page.type("Message", text, Keys.ENTER, within="#composer")
            await shows(page, reason)
        await shows(page, "It comes on Friday.", "shipping acked")
    page.type("Message", "half a thought", within="#composer")

    page.press("Conversations", "nav")
    page.press("chat-", near="It comes on Friday.")
    assert page.control("Message", "#composer").get_property("value") == "half a thought"
    assert len(page.texts(".turns > li")) == 6
    page.press("Correct", near="where is my parcel")
    page.shows("shipping has finished it already", within="dialog")
    page.press(f"{desk.agent}/bugs")
    page.press("Send")
    page.shows("bugs waiting", within="#thread")


async def test_stop_cancels_the_worker_and_a_message_that_nobody_takes_says_so(page, desk, kind):
    await teams(desk, kind)
    cancelled = []

    @desk.handles("billing")
    async def billing(artifact):
        yield "Let me see"
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.append(True)

    async with working(desk):
        page.open(f"conversations/local/{kind}?group={kind}-desk")
        page.type("Message", "A recipe for lasagne?", Keys.ENTER, within="#composer")
        await shows(page, "unmatched")
        await eventually(lambda: page.text("#composer .problem"))
        page.type("Message", "I want a refund", Keys.ENTER, within="#composer")
        await shows(page, "Let me see")
        page.press("Stop")
        await eventually(lambda: cancelled)
        await shows(page, "Stopped. It was taken back from billing.", "billing cancelled", within="body")
