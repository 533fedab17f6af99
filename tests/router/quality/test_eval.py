"""`sembus eval` and `sembus calibrate` give the live group's figures."""

import json

import pytest

from sembus._cli.scoring import Labels
from sembus.errors import InvalidInput
from sembus_core.protocol.evaluation import Evaluated
from tests.support.messages import drain
from tests.support.tickets import EXAMPLES, FEE, PARCEL, SOUP, traffic

HARD = [("access", "the delivery fee is wrong"), ("billing", SOUP), ("shipping", "the code for my locker")]
ROWS = [*traffic()[::3], *HARD]


def jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def labelled(rows):
    return jsonl({"text": text, "label": label} for label, text in rows)


async def takers(bus, desk):
    """Who got each artifact so far, in the order of publishing."""
    got = {each.artifact.revision: name for name in desk for each in await drain(bus, desk[name])}
    return lambda receipts: [got.get(each.revision) for each in receipts]


async def test_eval_and_calibrate_give_the_live_groups_accuracy(bus, kind, desk, run):
    [report] = run("eval", "-", "--group", kind, "--json", stdin=labelled(ROWS)).records
    [calibrated] = run("calibrate", "-", "--json", stdin=labelled(ROWS)).records
    assert (await takers(bus, desk))([]) == [] and await bus.count(type=kind) == 0
    receipts = await bus.publish_many([text for _, text in ROWS], type=kind)
    live = (await takers(bus, desk))(receipts)
    accuracy = sum(got == label for got, (label, _) in zip(live, ROWS, strict=True)) / len(ROWS)
    assert report["accuracy"] == calibrated["accuracy"] == accuracy < 1
    assert report["refused"] == live.count(None) > 0
    refused = {"label": "billing", "routed_to": None, "count": 1, "examples": [{"line": 20, "text": SOUP}]}
    assert refused in report["confusions"]


async def test_calibrate_counts_the_declared_examples(bus, kind, desk, run):
    rows = [("billing", FEE), ("access", "I cannot sign in"), ("shipping", PARCEL)]
    assert run("calibrate", "-", "--json", stdin=labelled(rows)).records[0]["accuracy"] == 1


async def test_calibrate_adds_its_rows_to_the_declared_examples(bus, kind, desk, run):
    rows = labelled([*traffic()[::3], ("none", SOUP)])
    run("calibrate", "-", "--apply", "--none", "none", stdin=rows)
    specs = {each.name: each.spec for each in await bus.subscriptions()}
    assert specs["access"].examples[:4] == EXAMPLES["access"] and len(specs["access"].examples) == 10
    assert [text for spec in specs.values() for text in spec.counter_examples] == [SOUP]
    # A row is never tested against itself, so a wrong label shows even once it is an example.
    run("calibrate", "-", "--apply", stdin=labelled([("access", "my parcel is late"), *traffic()[::3]]))
    again = run(
        "calibrate", "-", "--json", stdin=labelled([("access", "my parcel is late"), *traffic()[::3]])
    )
    assert [each["routed_to"] for each in again.records[0]["misroutes"] if each["line"] == 1] == ["shipping"]


async def test_conversations_are_routed_as_the_live_group_routes_them(bus, kind, desk, run):
    turns = [
        ("a", "billing", "why is there an extra charge on my bill"),
        ("b", "access", "I cannot sign in"),
        ("a", "billing", "yes, the second one"),
        ("b", "access", "ok, thanks"),
        ("a", "shipping", "and where is my parcel, it is late"),
    ]
    table = "Thread;Label;Text\r\n" + "".join(";".join(turn) + "\r\n" for turn in turns)
    assert run("eval", "-", "--group", kind, "--json", stdin=table).records[0]["accuracy"] == 1
    receipts = [await bus.publish(text, type=kind, thread=thread) for thread, _, text in turns]
    assert (await takers(bus, desk))(receipts) == [label for _, label, _ in turns]
    alone = labelled((label, text) for _, label, text in turns)
    assert run("eval", "-", "--group", kind, "--json", stdin=alone).records[0]["accuracy"] < 1


async def test_a_row_with_several_requests_has_several_labels(bus, kind, desk, run):
    text = "I was charged twice for my order. Also, my parcel has still not arrived."
    row = jsonl([{"text": text, "label": ["billing", "shipping"]}])
    assert run("eval", "-", "--group", kind, "--json", stdin=row).records[0]["accuracy"] == 0
    await bus.configure_group(kind, winners=2)
    assert run("eval", "-", "--group", kind, "--json", stdin=row).records[0]["accuracy"] == 1


async def test_routes_are_tried_without_being_applied_and_a_worse_file_fails(bus, kind, run, tmp_path):
    rows, routes = tmp_path / "rows.jsonl", tmp_path / "routes.yaml"
    rows.write_text(labelled([*traffic()[::3], ("access", "i cannot  LOG in")]))
    members = [{"name": name, "type": kind, "group": kind, "examples": own} for name, own in EXAMPLES.items()]
    routes.write_text(json.dumps(members))
    gate = "eval", rows, "--group", kind, "--routes", routes, "--min-accuracy", "0.9"
    passed = run(*gate)
    assert "18 rows: accuracy" in passed.out and "examples of the group: line 19" in passed.err
    assert await bus.subscriptions() == []
    run("apply", routes)
    routes.write_text(json.dumps([members[0] | {"examples": [SOUP]}]))
    assert "below --min-accuracy 0.9" in run(*gate, status=1).err
    assert "unknown member 'access'" in run(*gate, "--prune", status=1).err
    routes.write_text(json.dumps([{"name": "billing", "type": kind, "group": kind}]))  # keeps its examples
    assert run(*gate).out == passed.out


async def test_rows_are_read_as_publish_reads_them(bus, kind, desk, run):
    await bus.update("billing", where={"amount": {"$gt": 10}})
    table = (
        "body,amount,label\nthe charge on my card is wrong,12.5,billing\nthe invoice is too high,3,billing\n"
    )
    [report] = run("eval", "-", "--group", kind, "--text", "body", "--json", stdin=table).records
    assert report["accuracy"] == 0.5
    for stdin, message in (
        ("text,label\nhello,biling\n", "line 2: unknown member 'biling'; did you mean 'billing'"),
        ("text,team\nhello,billing\n", "label"),
        ("text,label\n", "no rows"),
        ("text,label\nI cannot log in,access\n", "every row is also an example"),
    ):
        assert message in run("eval", "-", "--group", kind, stdin=stdin, status=1).err
    assert "has no member" in run("eval", "-", "--group", "absent", stdin=table, status=1).err
    assert "--type" in run("eval", "-", "--group", kind, "--type", "Other", stdin=table).err


def test_a_label_names_a_member_however_it_is_spelt():
    members = ["card_arrival", "PDF_URL", "a/twin", "b/twin"]
    group = Evaluated(members=members, types=None, fallback="boss/people", judge=None, outcomes=[])
    labels = Labels(group, "OOS")
    assert labels.members(["Card arrival", "PDF&URL", "a/twin"]) == {"card_arrival", "PDF_URL", "a/twin"}
    assert labels.members(["oos"]) == labels.members(["people"]) == set()
    with pytest.raises(InvalidInput, match="several members"):
        labels.members(["twin"])
