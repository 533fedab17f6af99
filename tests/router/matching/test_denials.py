import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sembus_router.matching.denials import without_denials
from tests.support.messages import texts
from tests.support.tickets import EXAMPLES


@pytest.mark.parametrize(
    "text",
    [
        "not about billing, I cannot log in",
        "not about billing I cannot log in",
        "This isn\u2019t about billing, invoices or refunds. I cannot log in",
        "I cannot log in (nothing to do with billing)",
        "I cannot log in, not billing",
        "It's not a billing issue - I cannot log in",
        "Forget the billing, I cannot log in",
        "Billing is fine. I cannot log in",
        "I don't need help with billing but I cannot log in",
        'I cannot log in. I am not asking "billing, how does it work?"',
        "No se trata de billing, I cannot log in",
    ],
)
def test_a_denied_topic_is_left_out_and_the_request_stays_in_its_place(text):
    read = without_denials(text)
    assert "billing" not in read.lower() and "refunds" not in read
    assert read.index("I cannot log in") == text.index("I cannot log in")


@pytest.mark.parametrize(
    "text",
    [
        "I cannot log in",
        "I can't get into the app with the passcode.",
        "I have not had a reply about my refund, please check the status",
        "I no longer want this account, what should I do?",
        "I don't have a PIN at this point.",
        "my card did not arrive, please help me",
        "My card is not working, what should I do?",
        "Not able to pay, the app is broken",
        "This is not my transaction, please look into that",
        "I don't know about this charge, can you explain",
        "I don't want my account anymore, please close the account",
        "I don't want a refund",
        "Forget my password, how can I get a new one",
        "I got euros instead of dollars at the machine",
        "My card works fine, but the machine declines it",
        "There is no connection to the server, please check",
    ],
)
def test_a_complaint_with_a_negation_is_a_request(text):
    assert without_denials(text) == text


@given(st.lists(st.sampled_from(["not about", "is fine", "İ", "forget", ",", ".", '"', "or", "x", "\n"])))
def test_a_denial_is_only_overwritten(words):
    text = " ".join(words)
    assert all(read in (given, " ") for read, given in zip(without_denials(text), text, strict=True))


@pytest.mark.parametrize("unit", ["not about ", ", aaaa", "this is not a ", "no "])
def test_time_grows_no_faster_than_the_text(unit):
    started = time.process_time()
    without_denials("not about x" + unit * 5_000)
    assert time.process_time() - started < 5


async def test_a_denied_topic_attracts_neither_a_member_nor_a_query(bus, kind):
    desk = {
        name: await bus.subscribe(name, kind, examples=each, group=kind) for name, each in EXAMPLES.items()
    }
    refunds = await bus.subscribe("refunds", kind, semantic_match="refunds")
    denying = ["This is not about a refund of a fee on my invoice, where is my box?", "This is not a refund"]
    await bus.publish_many([*denying, "My refund did not arrive"], type=kind)
    assert await texts(bus, refunds) == ["My refund did not arrive"]
    assert denying[0] in await texts(bus, desk["shipping"])
    assert not set(denying) & set(await texts(bus, desk["billing"]))


async def test_a_negated_counter_example_does_not_undo_a_text_of_the_examples_kind(bus, kind):
    examples = ["please give me my money back", "I would like a refund for my order"]
    refunds = await bus.subscribe(
        "refunds", kind, examples=examples, counter_examples=["I do not want a refund"]
    )
    await bus.publish_many(["I want a refund", "I really do not want a refund"], type=kind)
    assert await texts(bus, refunds) == ["I want a refund"]


async def test_a_tickets_other_fields_move_no_score(bus, kind):
    await bus.subscribe("refunds", kind, semantic_match="refunds")
    await bus.subscribe("billing", kind, examples=EXAMPLES["billing"])
    labels = {"ref": "T-4821", "email": "ann@example.com", "plan": "Gold", "at": "2026-05-03T10:15:00Z"}
    plain, ticket = [
        await bus.explain(await bus.publish(payload, type=kind))
        for payload in ("I was charged twice", {**labels, "complaint": "I was charged twice"})
    ]
    assert len(plain) == 2 and [each.score for each in ticket] == [each.score for each in plain]
