import pytest
from hypothesis import given
from hypothesis import strategies as st

from sembus_core.text import text_of
from sembus_router.matching.excerpts import WINDOW, Excerpt, as_example, boilerplate_of
from tests.support.tickets import quoted_requests

ASK = "I cannot log in to my account."


def start(text, boilerplate=frozenset()):
    return Excerpt(text).start(boilerplate).text


def test_a_request_above_a_quoted_thread_is_read_as_it_is_alone():
    for _, request, mail in quoted_requests():
        assert start(mail) == start(request)
        assert Excerpt(mail).words.ids.tolist() == Excerpt(request).words.ids.tolist()


@pytest.mark.parametrize(
    "text",
    [
        f"On Monday, Support wrote:\n> your invoice is due\n> please pay\n\n{ASK}",
        f"{ASK}\n\nAm 3. März schrieb Support:\n> Ihre Rechnung",
        f"{ASK}\n-- \nInvoices and refunds department",
        f"{ASK}\nlog4j:WARN No appenders could be found\n2025-03-03 09:12:01 invoice failed",
        f"{ASK}\n\tat org.example.Invoice.total(Invoice.java:12)\n```\nrefund()\n```",
        f"<!-- Describe your\nbilling problem -->\n### What happened?\n{ASK}\n**Invoice**\n_No response_",
    ],
)
def test_what_the_writer_did_not_write_is_left_out(text):
    assert start(text) == ASK


@pytest.mark.parametrize(
    "text",
    [
        "FYI\n\n-----Original Message-----\nFrom: A\nTo: B\n\nthe invoice is wrong",
        "failed\n2025-03-03 09:12:01 ERROR the invoice is wrong",
        "ERROR the invoice is wrong\nand it has been so for a week",
        "Thanks,\nbut the invoice is wrong",
    ],
)
def test_nothing_is_left_out_where_it_is_the_message(text):
    assert "the invoice is wrong" in start(text)


def test_the_subject_of_a_reply_counts_only_where_the_reply_says_little():
    def mail(body):
        payload = {"subject": "Re: invoice", "body": f"{body}\n\nOn Monday, Support wrote:\n> pay it"}
        return start(as_example(text_of(payload)))

    assert mail(f"{ASK} Please help.") == f"{ASK} Please help."
    assert mail("Any news on this?") == "Re: invoice Any news on this?"


def test_a_field_that_is_one_line_of_a_log_is_the_message():
    payload = {"source": "the payments service in the north", "line": "ERROR the disk is full"}
    assert start(as_example(text_of(payload))) == text_of(payload).joined


def test_sentences_that_several_members_share_are_boilerplate():
    def form(ask, number):
        return f"Thank you for using form {number}. Fill in every box. {ask}"

    sides = [[form(ASK, 1), form(ASK, 2), form(ASK, 3)], [form("Refund me.", 4)]]
    boilerplate = boilerplate_of([Excerpt(text) for text in side] for side in map(padded, sides))
    assert start(padded([form(ASK, 99)])[0], boilerplate) == ASK


def padded(texts):
    return [f"{text}\nThis form is read on working days." for text in texts]


def test_only_the_start_of_a_huge_text_is_read():
    excerpt = Excerpt("word " * 200_000)
    assert len(excerpt.written) == WINDOW
    assert excerpt.start(frozenset()) == (" ".join(["word"] * 96), [(0, 479)], False)


PIECES = [
    "a b c d",
    ".",
    " ",
    "\n",
    "\r\n",
    "\t",
    "> ",
    "On x wrote:",
    "```",
    "<!--",
    "-->",
    "--",
    "From: ",
    "退",
]


@given(st.lists(st.sampled_from(PIECES), max_size=60).map("".join).filter(str.strip))
def test_the_start_is_made_of_stretches_of_the_text(text):
    found = Excerpt(text).start(frozenset())
    assert found.text.strip() and found.runs
    assert " ".join(text[first:last] for first, last in found.runs).split() == found.text.split()
