"""The console shows what was recorded, and says truly what each action did."""

import re
import shlex
import time
from datetime import date, timedelta

import pytest
from selenium.webdriver import Keys

from sembus_core.protocol.reviews import ANSWER_REVIEW
from tests.gateway.scenes import fail_all, publish, sign_in, taught, teams, tokens
from tests.support.browser import needs_browser
from tests.support.messages import drain, take, texts
from tests.support.stack import wait_until

pytestmark = [needs_browser, pytest.mark.slow]


@pytest.fixture(scope="module")
def guarded(own_stack):
    """The address of a gateway that asks for tokens, and takes neither agent for an operator."""
    return own_stack.http_url(own_stack.add_replica("gateway", env=tokens("ann", "bob")))


def send_to(page, team):
    page.press("Send to a team")
    page.press(team)
    page.press("Send")
    wait_until(lambda: not page.texts("dialog[open]"))


async def test_review_keeps_look_alikes_open_and_shows_who_has_each_and_who_answered(page, desk, kind):
    await teams(desk, kind)
    await publish(desk, kind, *(f"A recipe for lasagne, for {count} people?" for count in (2, 3, 4)))
    page.open(f"review?group={kind}-desk")
    page.shows("lasagne", within=".case")
    answered, team = page.text(".case"), page.texts("#case li button")[0].split()[-1]
    page.keys("1")
    page.shows(f"local gave it to {team}", within="#answers")

    # The group would now take the others too, but nobody has them.
    page.open(f"review?group={kind}-desk")
    page.shows("2 open", "lasagne", "Who has it now nobody", "prediction", "would take it", within="#case")
    assert page.text(".case") != answered
    page.shows(answered, f"local gave it to {team}", "the bus chose nobody", within="#answers")
    page.press("Undo", "#answers")
    page.shows("Taken back. No member has it.", "3 open")
    assert await taught(desk) == {}


async def test_an_answer_that_another_reviewer_gave_first_stands(page, desk, kind):
    await teams(desk, kind)
    [receipt] = await publish(desk, kind, "A recipe for lasagne?")
    page.open(f"review?group={kind}-desk")
    page.shows("lasagne", within=".case")
    case = {
        "artifact": {"producer": desk.agent, "id": receipt.id},
        "group": f"{kind}-desk",
        "belongs_to": None,
    }
    await desk._session.connection.call(ANSWER_REVIEW, ANSWER_REVIEW.request(**case))
    page.keys("1")
    page.shows(f"not taken: {desk.agent} has answered", f"{desk.agent} gave it to nobody", "No case waits")
    page.shows("unmatched queue still holds")


async def test_after_nobody_a_text_of_that_kind_goes_to_no_other_team(page, desk, kind):
    for name, examples in {"cards": ["my card is lost"], "keys": ["my keys are lost"]}.items():
        await desk.subscribe(name, kind, examples=examples, group=kind, semantic_threshold=0.3)
    await publish(desk, kind, "my dog is lost")
    page.open(f"review?group={kind}&sample=yes")
    page.shows("my dog is lost", "waiting", within="#case")
    page.keys("n")
    page.shows("local gave it to nobody", within="#answers")
    [later] = await publish(desk, kind, "my dog is lost!")
    assert (await desk.trace(later)).deliveries == []


async def test_sending_a_ticket_back_keeps_its_trace_drops_the_wrong_teaching_and_is_undone(page, desk, kind):
    await teams(desk, kind)
    [receipt] = await publish(desk, kind, "I was charged twice")
    page.open(f"artifacts/{desk.agent}/{receipt.id}")
    send_to(page, f"{desk.agent}/shipping")
    page.shows("shipping waiting", within="#timeline")
    send_to(page, f"{desk.agent}/billing")
    page.shows("shipping rerouted", "billing waiting", "billing rerouted", within="#timeline")
    assert not any(each.belongs for each in await desk.taught("shipping"))
    page.shows(f"local gave it to {desk.agent}/billing", within="#corrections")

    page.press("Undo", "#notice")
    page.shows("Taken back. It now waits for billing.")
    assert await taught(desk) == {}


async def test_a_correction_warns_of_a_worker_that_holds_the_ticket_and_stops_it(page, desk, kind):
    subscriptions = await teams(desk, kind)
    [receipt] = await publish(desk, kind, "I was charged twice")
    [held] = await subscriptions["billing"].fetch(1)
    page.open(f"artifacts/{desk.agent}/{receipt.id}")
    page.press("Send to a team")
    page.shows("A worker of billing has begun on it", within="dialog")
    page.press(f"{desk.agent}/security")
    page.press("Send")
    page.shows("It now waits for security")
    await held.ack()
    assert await texts(desk, subscriptions["security"]) == ["I was charged twice"]
    await desk.settle()
    page.shows("billing rerouted", "security acked", within="#timeline")
    assert await drain(desk, subscriptions["billing"]) == []


async def test_only_teams_that_can_have_a_ticket_are_offered(page, desk, kind):
    await desk.subscribe("ended", kind, semantic_match="pasta", semantic_threshold=0.99)
    await desk.subscribe("retyped", kind, semantic_match="cooking", semantic_threshold=0.99)
    await desk.subscribe("able", kind, semantic_match="football", semantic_threshold=0.99)
    await desk.acting_as("outsider").subscribe("blind", kind, semantic_match="lasagne")
    await desk.publish("A recipe for lasagne?", type=kind, visible_to=["local"])
    await desk.settle()
    await desk.unsubscribe("ended")
    await desk.update("retyped", type=f"{kind}-other")
    page.open(f"queues/unmatched?type={kind}")
    page.shows("lasagne", "Other", within="#entries")
    assert page.texts("#entries td button") == [f"{desk.agent}/able", "Other…"]
    page.press("Other")
    page.shows(f"{desk.agent}/able", within="dialog")
    assert not re.search("ended|retyped|blind", page.text("dialog"))


async def test_ending_a_subscription_asks_who_gets_its_tickets(page, desk, kind):
    subscriptions = await teams(desk, kind)
    await publish(desk, kind, *(f"I want a refund for order {number}" for number in range(1042)))
    page.open(f"subscriptions/{desk.agent}/billing")
    page.press("End")
    page.shows("Who gets its 1,042 unfinished deliveries?")
    page.press(f"{desk.agent}/bugs")
    page.press("End it")
    page.shows("Ended billing. Queued 1,042 deliveries for bugs.")
    assert len(await drain(desk, subscriptions["bugs"])) == 1042


async def test_what_an_ended_subscription_left_dead_can_be_sent_to_another(page, desk, kind):
    subscriptions = await teams(desk, kind)
    await publish(desk, kind, "I want a refund")
    page.open(f"subscriptions/{desk.agent}/billing")
    page.press("End")
    page.press("The dead queue")
    page.press("End it")
    page.shows("Put 1 delivery in the dead queue")
    page.open(f"queues/dead?type={kind}")
    page.press("Send to", near="refund")
    assert "Retry" not in page.texts("#entries td button")
    page.press(f"{desk.agent}/bugs")
    page.press("Send")
    page.shows("It now waits for bugs", "0 entries")
    assert await texts(desk, subscriptions["bugs"]) == ["I want a refund"]


async def test_a_draft_survives_navigation_and_a_reload(page, desk, kind):
    await teams(desk, kind)
    page.open(f"subscriptions/{desk.agent}/bugs/edit")
    page.type("Examples", "the menu is blank")
    page.press("Health", "nav")
    page.shows("Services")
    page.browser.back()
    assert page.control("Examples").get_property("value") == "the menu is blank"
    page.browser.refresh()
    page.shows("This is your unsaved draft")
    page.press("Discard it")
    wait_until(lambda: "the app crashes" in page.control("Examples").get_property("value"))


async def test_of_two_edits_neither_is_lost(page, desk, kind):
    await desk.subscribe("bugs", kind, examples=["the app crashes"])
    page.open(f"subscriptions/{desk.agent}/bugs/edit")
    page.type("Examples", "the app crashes\nthe menu is blank")
    await desk.update("bugs", examples=["the app crashes", "a button is dead"])
    page.press("Save")
    page.shows("somebody else has changed the same fields", "a button is dead")
    assert (await desk.subscriptions())[0].spec.examples == ["the app crashes", "a button is dead"]
    page.press("Put my edit on top")
    page.press("Save")
    page.shows("Saved bugs")
    [info] = await desk.subscriptions()
    assert info.spec.examples == ["the app crashes", "a button is dead", "the menu is blank"]


async def test_a_preview_says_where_lost_tickets_would_go(page, desk, kind):
    for name, examples in {"all": ["I want a refund", "my parcel is lost"], "money": ["money back"]}.items():
        await desk.subscribe(name, kind, examples=examples, group=kind, semantic_threshold=0.4)
    await publish(desk, kind, "I want a refund", "my parcel is lost")
    page.open(f"subscriptions/{desk.agent}/all/edit")
    page.type("Examples", "the weather in spring")
    page.press("Preview")
    page.shows("It would lose 2", within="#preview")
    page.shows(f"1 to {desk.agent}/money", "1 to no member of the group", "prediction", within="#preview")


async def test_messages_are_found_by_team_state_and_date(page, desk, kind):
    subscriptions = await teams(desk, kind)
    await publish(
        desk, kind, "I want a refund", "a wrong charge", "where is my parcel", "A recipe for lasagne?"
    )
    await take(subscriptions["billing"], 1)
    await desk.publish(
        "the app crashed last week", type=kind, created_at=f"{date.today() - timedelta(7)}T12:00Z"
    )
    await desk.settle()
    yesterday = date.today() - timedelta(1)
    for query, expected in {
        "team=billing": ["a wrong charge", "I want a refund"],
        f"team={desk.agent}/billing&state=acked": ["I want a refund"],
        "state=unmatched": ["A recipe for lasagne?"],
        f"until={yesterday}": ["the app crashed last week"],
        f"from={yesterday}&state=waiting": ["where is my parcel", "a wrong charge"],
        "q=refund+or+parcel&team=shipping": ["where is my parcel"],
    }.items():
        page.open(f"artifacts?type={kind}&{query}")
        page.shows(*expected)
        wait_until(lambda: page.texts("main .gist") == expected, timeout=10)  # noqa: B023
    page.open(f"artifacts?type={kind}")
    page.type("Went to", "bugs", Keys.ENTER)
    wait_until(lambda: page.texts("main .gist") == ["the app crashed last week"])


async def test_the_evidence_names_no_filler_word(page, desk, kind):
    await teams(desk, kind)
    [receipt] = await publish(desk, kind, "where is my new parcel, it is late")
    page.open(f"artifacts/{desk.agent}/{receipt.id}")
    page.shows("Like:", within="#timeline")
    [words] = [line.removeprefix("Words: ") for line in page.texts("#timeline .meta") if "Words:" in line]
    assert all("parcel" in phrase for phrase in words.split(", ")), words


async def test_an_error_is_a_sentence_that_names_the_field(page, desk, kind):
    await desk.subscribe("billing", kind, semantic_match="refund")
    page.open(f"subscriptions/{desk.agent}/billing/edit")
    for typed, told in {
        "7": "Threshold must be less than or equal to 1.",
        "high": "Threshold must be a number.",
    }.items():
        page.type("Threshold", typed, Keys.ENTER)
        assert wait_until(lambda: page.text(".problem")) == told
    page.open("artifacts")
    page.type("Where", "{'a': 1}", Keys.ENTER)
    page.shows("Where must be JSON, with straight double quotes")
    page.type("Where", '{"a": {"$gtt": 1}}', Keys.ENTER)
    page.shows("Where: ", "$gtt", within=".problem")


async def test_an_agent_is_not_told_that_a_ticket_of_another_went_to_nobody(page, desk, guarded, kind):
    await desk.acting_as("bob").subscribe("billing", kind)
    [receipt] = await publish(desk, kind, "I was charged twice")
    sign_in(page, guarded, "ann", f"artifacts?type={kind}")
    page.shows("I was charged twice")
    assert page.texts("#traffic td")[1] == "another agent"
    page.open(f"artifacts/{desk.agent}/{receipt.id}", guarded)
    page.shows("It went to another agent", within="#timeline")
    page.open(f"artifacts?type={kind}&team=billing", guarded)
    page.shows("No message passes")


async def test_an_agent_is_offered_its_group_mates_and_nobody_elses_teams(page, desk, guarded, kind):
    ann, bob = desk.acting_as("ann"), desk.acting_as("bob")
    await ann.subscribe("billing", kind, examples=["a refund"], group=kind)
    await ann.admit(kind, "bob")
    await bob.subscribe("parcels", kind, examples=["a parcel"], group=kind)
    await bob.subscribe("private", kind, semantic_match="lasagne", semantic_threshold=0.99)
    await publish(ann, kind, "A recipe for lasagne?")
    sign_in(page, guarded, "ann", f"queues/unmatched?type={kind}")
    page.press("bob/parcels", "#entries")
    assert "private" not in page.text("#entries")
    page.shows("It now waits for parcels")


@pytest.mark.parametrize("service", ["router", "consensus"])
async def test_an_action_that_was_cancelled_while_its_service_hung_never_happens(
    page, own_stack, desk, kind, service
):
    await desk.subscribe("work", kind)
    await publish(desk, kind, "one")
    await fail_all(desk, "work", 1)
    await desk.consensus.register("local")
    await desk.consensus.register("other")
    proposal = await desk.consensus.propose("buy", kind, timeout=3600)
    address, button, near, verb = {
        "router": (f"queues/dead?type={kind}", "Discard all", None, "Discard"),
        "consensus": ("votes", "Yes", kind, "Vote Yes"),
    }[service]
    page.open(address)
    page.press(button, near=near)
    own_stack.pause(service)
    try:
        page.press(verb)
        page.shows("did not answer", within="dialog")
        told = page.text("dialog")
        page.press(verb)
        page.press("Cancel")
        wait_until(lambda: not page.texts("dialog[open]"))
        time.sleep(1)  # for the hang-up to reach NATS; nothing shows that
    finally:
        own_stack.resume(service)
    await desk.settle()
    assert (await desk.consensus.get(proposal.id)).votes == {}
    assert [
        entry.subscription for entry in await desk.queue("dead", limit=1000) if entry.agent == desk.agent
    ] == ["work"]
    assert "It is not known whether this happened" in told
    page.shows("Cancelled before the bus had answered")
    page.press(button, near=near)
    page.press(verb)
    page.shows({"router": "Discarded 1 entry", "consensus": "Your Yes is counted"}[service])


async def test_what_is_only_queued_again_is_not_called_done(page, desk, kind):
    await desk.subscribe("work", kind)
    await publish(desk, kind, "one")
    await fail_all(desk, "work", 1)
    page.open(f"queues/dead?type={kind}")
    page.press("Retry", near="one")
    page.shows("0 entries")
    wait_until(lambda: page.text("#entries .state") != "open")
    assert "done" not in page.text("#entries")
    page.shows(f"{desk.agent}/work waiting", within="#entries")


async def test_every_command_that_a_page_names_exists(page, own_stack, desk):
    for voter in await desk.consensus.voters():
        await desk.consensus.remove(voter.agent)
    commands = set()
    for address in ("votes?status=expired", "agents", "schedules", "health"):
        page.open(address)
        wait_until(lambda: page.texts("main code") and "Loading" not in page.text())
        commands |= set(page.texts("main code"))
    assert len(commands) == 5
    for command in commands:
        done = own_stack.cli(*shlex.split(command)[1:], "--help")
        assert done.returncode == 0, command
