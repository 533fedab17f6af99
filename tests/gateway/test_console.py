"""The console in a browser, against real services. One bus serves all, so each test has its own type."""

from datetime import datetime, timedelta

import pytest
from selenium.webdriver import Keys

from tests.gateway.scenes import MARKUP, fail_all, publish, taught, teams, token_of, tokens
from tests.support.browser import needs_browser
from tests.support.messages import drain, texts
from tests.support.stack import eventually, wait_until

pytestmark = needs_browser


def test_an_empty_bus_says_what_to_do_first(page):
    """It stands first, while the bus is empty."""
    page.open()
    page.shows(
        "Create a subscription", "sembus publish", "Nothing has been published yet", "All services ready"
    )
    for section, advice in {
        "Queues": "No message is waiting",
        "Agents": "sembus cortex register",
        "Votes": "sembus voters add",
        "Subscriptions": "Create the first",
    }.items():
        assert "`" not in page.text()
        page.press(section, "nav")
        page.shows(advice, within="main")


async def test_an_unmatched_ticket_reaches_its_team_and_is_done_for_everyone(page, desk, kind):
    facilities = await desk.subscribe("facilities", kind, semantic_match="building maintenance")
    await publish(desk, kind, MARKUP)
    page.open(f"queues/unmatched?type={kind}")
    page.shows(MARKUP)
    page.press(f"{desk.agent}/facilities", "#entries")
    page.shows("left the queue", "It now waits for facilities")
    assert await texts(desk, facilities) == [MARKUP]
    await desk.settle()  # the acknowledgement leaves only while the event loop runs

    page.open(f"queues/unmatched?type={kind}&show=all")
    page.shows("left the queue", f"{desk.agent}/facilities acked")
    page.press(MARKUP)
    page.shows("assigned", "acked", within="#timeline")
    page.shows(MARKUP, within="#payload")
    assert not page.texts("main img") and page.browser.title.endswith("sembus")


async def test_traffic_shows_who_really_got_it_whatever_is_taught_later(page, desk, kind):
    await teams(desk, kind)
    [receipt] = await publish(desk, kind, "I was charged twice")
    await desk.subscribe("late", kind)
    await desk.teach("billing", receipt, belongs=False)
    await desk.teach("security", receipt)
    for number in range(30):
        await desk.teach("bugs", text=f"error {number} on the page")
    page.open()
    page.shows("I was charged twice", within="#traffic")
    assert page.texts("#traffic .recipients")[0] == f"{desk.agent}/billing waiting"

    page.press("I was charged twice")
    page.press("Explain")
    page.shows(f"{desk.agent}/security would take it", within="#now")
    assert "security" not in page.text("#timeline")


@pytest.mark.slow
async def test_every_queue_entry_can_be_reached_and_read_whole(page, desk, kind):
    await desk.subscribe("bakery", kind, semantic_match="sourdough bread", semantic_threshold=0.9)
    long = "Dear desk, " + "more words " * 100 + "THE END"
    await publish(desk, kind, long, *(f"ticket {number}" for number in range(535)))
    page.open(f"queues/unmatched?type={kind}")
    page.shows("536 entries")
    seen = set()
    for number in range(1, 12):
        page.shows(f"Page {number}")
        seen |= set(wait_until(lambda: set(page.texts("#entries .gist")) - seen))  # noqa: B023
        if number < 11:
            page.press("Next")
    assert len(seen) == 536
    page.press("Dear desk")
    page.shows("THE END", within="#payload")


async def test_dead_letters_are_counted_retried_once_and_in_bulk(page, desk, kind):
    work = await desk.subscribe("work", kind)
    await publish(desk, kind, *(f"job {number}." for number in range(31)))
    await fail_all(desk, "work", 31)
    page.open(f"queues/dead?type={kind}")
    page.shows("31 entries", "job 0.", "job 30.", "OSError: no plumber")
    page.pointer(page.control("Retry", near="job 7.")).click().pause(0.15).click().perform()
    page.shows("30 entries")
    assert page.text("#notice") == "Queued 1 delivery again. Close"
    assert await texts(desk, work) == ["job 7."]

    page.press("Retry all 30")
    page.press("Retry")
    page.shows("Queued 30 deliveries again.", "0 entries")
    assert len(await drain(desk, work)) == 30


async def test_dead_letters_of_an_ended_subscription_can_be_discarded(page, desk, kind):
    await desk.subscribe("work", kind)
    await publish(desk, kind, "one", "two", "three")
    await fail_all(desk, "work", 3)
    await desk.unsubscribe("work")
    page.open(f"queues/dead?type={kind}")
    page.shows("3 entries")
    page.pointer(page.browser.find_element("css selector", "td input")).click().perform()
    page.press("Discard 1 selected")
    page.press("Discard")
    page.press("Discard all 2")
    page.press("Discard")
    page.shows("Discarded 2 entries.", "0 entries")
    assert [entry for entry in await desk.queue("dead", limit=1000) if entry.agent == desk.agent] == []


async def test_a_chosen_team_stays_chosen_while_a_new_row_arrives(page, desk, kind):
    subscriptions = await teams(desk, kind)
    await publish(desk, kind, "A recipe for lasagne?")
    page.open(f"queues/unmatched?type={kind}")
    page.press("Other", near="lasagne")
    page.press(f"{desk.agent}/shipping")
    await publish(desk, kind, "Happy birthday to the founder")
    page.shows("Show 1 new")
    page.keys(Keys.ENTER)
    page.shows("It now waits for shipping")
    assert await texts(desk, subscriptions["shipping"]) == ["A recipe for lasagne?"]
    assert await taught(desk) == {"shipping": 1}


async def test_a_double_click_publishes_once_and_an_error_removes_the_old_verdict(page, desk, kind):
    billing = await desk.subscribe("billing", kind, semantic_match="refund")
    page.open()
    page.type("Message", "refund me", within="#try")
    page.type("Type", kind, Keys.ENTER)
    page.shows(f"{desk.agent}/billing would take it", within="#try")
    page.type("Type", "not a type", Keys.ENTER)
    page.shows("is not a valid type", within="#try")
    assert "take it" not in page.text("#try")

    page.type("Type", kind)
    page.pointer(page.control("Publish", "#try")).double_click().pause(0.3).click().perform()
    page.shows("Published as")
    assert await texts(desk, billing) == ["refund me"]


async def test_a_score_just_under_the_threshold_is_drawn_as_under(page, desk, kind):
    await desk.subscribe("billing", kind, semantic_match="refund")
    [receipt] = await publish(desk, kind, "I would like my money back")
    [verdict] = await desk.explain(receipt)
    await desk.update("billing", semantic_threshold=verdict.score + 0.0004)
    page.open(f"subscriptions/{desk.agent}/billing")
    page.shows("take 0 of the latest 1", within="#scores")
    assert [len(page.texts(f"#scores rect.{side}")) for side in ("under", "over")] == [2, 0]
    score, threshold = map(float, page.text("#scores .score").split("<"))
    assert score < threshold


async def test_search_says_when_nothing_matches_and_a_hit_leads_to_its_message(page, desk, kind):
    await desk.subscribe("shipping", kind)
    [receipt] = await publish(desk, kind, "The parcel never came to our house")
    page.open(f"artifacts?type={kind}")
    page.type("Search", "quantum chromodynamics", Keys.ENTER)
    page.shows("No real match")
    assert "parcel" not in page.text("#hits")

    page.type("Search", "parcel", Keys.ENTER)
    page.shows(receipt.id, f"{desk.agent}/shipping", "Similarity", within="#hits")
    assert page.texts("#hits mark") == ["parcel"] and page.texts("#hits time")
    page.press("The parcel")
    page.shows("Published by", within="#timeline")
    assert page.browser.current_url.endswith(f"/#/artifacts/{desk.agent}/{receipt.id}")


async def test_subscriptions_of_one_name_show_their_owners(page, desk, kind):
    await desk.subscribe("cards", kind)
    await desk.acting_as("other").subscribe("cards", kind)
    page.open(f"subscriptions?find={kind}")
    page.shows(f"cards {desk.agent}", "cards other", within="#subscriptions")


@pytest.mark.slow
async def test_agents_are_all_listed_and_no_two_marks_overlap(page, desk):
    names = ["ann", "bob", "cyd", "dan", "eve"]
    for name in names:
        await desk.cortex.register(name)
    page.open("agents")
    page.shows(*(f"{name} no input yet" for name in names), within="#agents")
    for name in names:
        await desk.acting_as(name).cortex.observe("baking bread" if name == "eve" else "fixing the login")
    page.open("agents")
    page.shows("ann, bob, cyd, dan eve", within="#map figcaption")
    first, second = (mark.rect for mark in page.browser.find_elements("css selector", "#map circle"))
    assert abs(first["x"] - second["x"]) > first["width"] or abs(first["y"] - second["y"]) > first["height"]


async def test_votes_stand_still_are_confirmed_and_show_their_outcome(page, desk):
    for name in ("local", "v1", "v2", "v3", "v4"):
        await desk.consensus.register(name)
    wanted = await desk.consensus.propose("buy", "a machine", level="simple_majority", timeout=3 * 86400)
    page.open("votes")
    yes = page.control("Yes", near="a machine")
    page.pointer(yes).perform()
    place = yes.rect
    other = await desk.consensus.propose("sell", "the building")
    for name, approve in {"v1": True, "v2": False, "v3": False}.items():
        await desk.acting_as(name).consensus.vote(wanted.id, approve)
    page.shows("Show 1 new", "1 yes, 2 no, of 5", "✓v1", "✗v2", "✗v3", "·v4", within="#votes")
    assert yes.rect == place
    assert f"{(datetime.now() + timedelta(days=3)).day}," in page.text("#votes summary")

    page.pointer(yes).double_click().perform()
    page.shows("Vote Yes?", "a machine", within="dialog")
    assert "local" not in (await desk.consensus.get(wanted.id)).votes
    page.press("Vote Yes")
    page.shows("Your Yes is counted")
    await desk.acting_as("v4").consensus.vote(wanted.id, True)
    page.shows("accepted 3 yes, 2 no", within="#votes")
    assert (await desk.consensus.get(other.id)).votes == {}


async def test_a_subscription_is_created_previewed_changed_paused_and_ended(page, desk, kind):
    await publish(desk, kind, "I want a refund", "The parcel is lost")
    page.open("subscribe")
    for label, text in {"Name": "team", "Owner": desk.agent, "Types": kind, "About": "refund"}.items():
        page.type(label, text)
    page.press("Save")
    page.shows("refund", within="#declaration")
    await desk.update("team", ack_wait=77, semantic_exclude={"query": "spam", "threshold": 0.9})

    page.press("Edit")
    page.type("About", "lost parcel")
    page.press("Preview")
    page.shows("gain 1 Message Went to The parcel is lost", "Would go to I want", within="#preview")
    assert (await desk.subscriptions())[0].spec.semantic_match[0].query == "refund"
    page.press("Save")
    page.press("Pause")
    page.shows("paused", "Resume")
    [info] = await desk.subscriptions()
    assert (info.paused, info.spec.semantic_match[0].query) == (True, "lost parcel")
    assert (info.spec.ack_wait, info.spec.semantic_exclude[0].threshold) == (77, 0.9)

    page.open("subscribe")
    page.type("Owner", desk.agent)
    page.type("Name", "team")
    page.press("Save")
    page.shows("There is already a subscription")
    page.open(f"subscriptions/{desk.agent}/team")
    page.press("End")
    page.press("End it")
    page.shows("Ended team")
    assert await desk.subscriptions() == []


async def test_review_goes_by_keyboard_and_an_answer_is_undone_with_what_it_taught(page, desk, kind):
    subscriptions = await teams(desk, kind)
    await publish(desk, kind, "A recipe for lasagne?")
    page.open(f"review?group={kind}-desk")
    page.shows("lasagne", "Who has it now nobody", within="#case")
    first, second = (label.split("/")[1] for label in page.texts("#case li button")[:2])
    page.keys("1")
    page.shows(f"local gave it to {desk.agent}/{first}", within="#answers")
    page.keys("u")
    page.shows("lasagne", within=".case")
    page.shows("Nobody has answered yet")
    page.press("2", "#case")
    page.shows(f"local gave it to {desk.agent}/{second}", "No case waits")
    assert await texts(desk, subscriptions[second]) == ["A recipe for lasagne?"]
    assert await drain(desk, subscriptions[first]) == []
    assert await taught(desk) == {second: 1}


@pytest.mark.slow
async def test_signing_in_names_what_is_wrong_and_a_revoked_agent_leaves_nothing(page, own_stack, kind):
    gateway = own_stack.add_replica("gateway", env=tokens("ann", "bob"))
    async with own_stack.bus("ann") as ann:
        await ann.publish("the merger is on Friday", type=kind, visible_to=[])
    page.open(origin=own_stack.http_url(gateway))
    for token, cause in {
        f"“{token_of('ann')}”": "curly quotes",
        "wrong" * 4: "does not know this token",
    }.items():
        page.type("Token", token, Keys.ENTER)
        page.shows(cause, "Sign in")
    page.browser.refresh()
    page.type("Token", token_of("ann"), Keys.ENTER)
    page.shows("Signed in as ann")
    page.press("Messages", "nav")
    page.type("Search", "merger", Keys.ENTER)
    page.shows("is on Friday")
    page.press("Health", "nav")
    page.browser.back()
    page.shows("is on Friday")

    own_stack.restart(gateway, env=tokens("cyd", "bob"))
    page.shows("no longer accepted")
    page.type("Token", token_of("bob"), Keys.ENTER)
    page.shows("Signed in as bob")
    assert "operator" not in page.text("#identity")
    for step in (page.browser.forward, page.browser.back, page.browser.back, page.browser.forward):
        assert "merger" not in page.browser.page_source + page.browser.current_url
        step()
        page.shows("Overview", within="h1")
    page.press("Sign out")
    page.shows("Sign in to sembus")
    assert page.run("return sessionStorage.length") == 0
    own_stack.kill(gateway)


@pytest.mark.slow
async def test_teachings_admissions_and_schedules_can_be_changed(page, desk, kind):
    await teams(desk, kind)
    await desk.schedule(kind, {}, type=kind, every=86400)
    page.open(f"subscriptions/{desk.agent}/bugs")
    page.press("Teach")
    page.type("Message", "the menu is blank")
    page.press("Teach")
    page.shows("1 taught", "the menu is blank", within="#examples")
    page.press("Unteach")
    page.press("Unteach")
    page.shows("0 taught", within="#examples")

    page.press(f"{kind}-desk")
    page.press("Admit")
    page.type("Agent", "guest", Keys.ENTER)
    page.shows("Admitted")
    await desk.acting_as("guest").subscribe("recipes", kind, examples=["lasagne"], group=f"{kind}-desk")
    page.shows("5 subscriptions")
    page.press("Expel")
    page.type("Agent", "guest", Keys.ENTER)
    page.shows("4 subscriptions")

    page.press("Schedules", "nav")
    page.press("End", near=kind)
    page.press("End it")
    page.shows(f"Ended {kind}")
    assert await desk.schedules() == []


@pytest.mark.slow
def test_a_silent_gateway_is_shown_as_stale(page, own_stack):
    page.open("health")
    wait_until(lambda: len(page.texts("#services .good")) == 6)
    own_stack.pause("gateway")
    try:
        page.shows("Stale", within="#stale", timeout=40)
        assert not page.texts(".dot.good") and "unknown" in page.text("#services")
    finally:
        own_stack.resume("gateway")
    page.shows("All services ready")
    assert page.text("#stale") == ""


@pytest.mark.slow
async def test_without_the_embedder_the_rest_of_the_page_works(page, own_stack, desk, kind):
    await desk.subscribe("billing", kind, semantic_match="refund")
    await publish(desk, kind, "refund me")
    own_stack.stop("embedder")
    try:
        page.open(f"subscriptions?find={kind}")
        page.shows("Not ready: embedder", "about “refund”")
        page.press("billing")
        page.shows("refund me", within="#backlog")
        page.press("refund me", "#backlog")
        page.shows("billing waiting", within="#timeline")
    finally:
        own_stack.start("embedder")
    await eventually(desk.semantic_available)
