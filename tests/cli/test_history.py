"""Tracing, correcting and changing routes in the shell."""

from functools import partial

import pytest

from sembus._local.ports import free_port
from tests.support.cli import sembus
from tests.support.stack import Stack


async def test_trace_draws_a_corrected_misroute_and_its_chain(run, bus, kind, unique):
    group = unique("desk")
    await bus.subscribe("billing", kind, group=group, examples=["I was charged twice", "I want a refund"])
    await bus.subscribe("access", kind, group=group, examples=["I cannot log in", "reset my password"])
    mail = await bus.publish("a mail", type=kind + "Mail", id="M-1")
    await bus.publish("I want a refund \x1b[2J", type=kind, id="T-1", caused_by=mail)
    run(
        "publish",
        "-",
        "--type",
        kind + "Case",
        "--id",
        "id",
        "--caused-by",
        "T-1",
        stdin="id,text\nC-1,opened\n",
    )
    await bus.settle()
    assert "T-1" in run("peek", "billing").out
    assert run("assign", "access", "T-1").out == (
        "Assigned T-1 to access. Withdrew it from billing. Taught access an example.\n"
    )
    root, *lines = run("trace", "T-1").out.splitlines()
    assert root == rf"{kind} T-1 by {bus.agent}: I want a refund \x1b[2J"
    for expected in (
        f"caused by {kind}Mail M-1",
        "/billing: rerouted",
        "/access: waiting",
        f"led to {kind}Case C-1",
    ):
        assert any(expected in line and line[0] in "├└" for line in lines), lines
    assert f"    └── led to {kind}Case C-1" in run("trace", "M-1").out
    assert "raise --limit" in run("trace", "M-1", "--limit", "0").out
    assert run("trace", "T-1", "--json").records[0]["caused"][0]["id"] == "C-1"
    assert "T-2" in run("trace", "T-2", status=1).err


async def test_subscribing_again_prints_what_went_and_update_keeps_it(run, bus, kind):
    flags = ["--type", kind, "--example", "a wrong invoice", "--examples-field", "title", "--where", "n=a"]
    run("subscribe", "acc", *flags, "--batch-size", "5")
    run("update", "acc", "--ack-wait", "2m", "--batch-wait", "90s", "--clear", "where")
    run("pause", "acc")
    assert "paused, batch of 5 or after 90s" in run("subscriptions").out
    run("resume", "acc")
    [info] = await bus.subscriptions()
    assert info.spec.model_dump(exclude_defaults=True) == {
        "name": "acc",
        "type": [kind],
        "examples": ["a wrong invoice"],
        "examples_field": "title",
        "ack_wait": 120,
        "batch": {"size": 5, "wait": 90},
    }
    assert "did you mean 'where'" in run("update", "acc", "--clear", "wher", status=1).err
    assert "such as 90s" in run("update", "acc", "--ack-wait", "soon", status=2).err
    warning = run("subscribe", "acc", "--ack-wait", "120").err
    run("unsubscribe", "acc")
    assert all(word in warning for word in (kind, "`update`", "`handles`"))
    assert "a wrong invoice" not in warning


async def test_a_queue_is_counted_paged_and_cleared(run, bus, kind):
    await bus.subscribe("none", kind, where={"text": "never"})
    await bus.publish_many(["one", "two", "three"], type=kind)
    await bus.settle()
    own = ["unmatched", "--type", kind]
    assert run("queue", *own, "--count").out == "3\n"
    page = run("queue", *own, "--newest-first", "--limit", "1", "--json")
    [newest] = page.records
    assert newest["artifact"]["payload"] == {"text": "three"} and f"--before {newest['sequence']}" in page.err
    assert run("discard", "unmatched", "--entry", newest["sequence"]).out == "Discarded 1 entry.\n"
    assert run("discard", "unmatched").out == "Discarded 2 entries.\n"
    assert "'unmatched'" in run("queue", "lost", status=1).err


@pytest.fixture
def second(tmp_path):
    with Stack(tmp_path, ["router", "embedder"]) as stack:
        yield stack


async def test_routes_move_to_a_second_bus_as_a_file(run, second, bus, kind, unique):
    group, guest, copy = unique("desk"), unique("guest"), unique("copy")
    await bus.subscribe("leads", kind + "Never")
    await bus.subscribe(
        "billing", kind, group=group, examples=["NO", "1e3", "a refund"], deadline=90, escalate_to="leads"
    )
    await bus.subscribe("access", kind, group=group, examples=["I cannot log in", "reset my password"])
    await bus.admit(group, guest)
    await bus.teach("access", await bus.publish("my badge: \u202edoes not open \n the door", type=kind))
    await bus.teach("billing", text="a refund of my deposit for the badge", belongs=False)
    await bus.schedule(
        "nightly", {"job": "sweep"}, type=kind + "Tick", cron="0 3 * * *", timezone="Europe/Berlin"
    )
    written = run("subscriptions", "--yaml").out
    assert "\u202e" not in written and "deadline: 90s" in written and guest in written
    assert "Nothing would change." in run("apply", "-", "--dry-run", stdin=written).out

    run_there = partial(sembus, url=second.url, agent=copy)
    planned = run_there("apply", "-", "--dry-run", stdin=written).out
    assert (
        "+ subscription billing" in planned
        and "+ 1 teaching for access" in planned
        and "+ schedule" in planned
    )
    for _ in range(2):
        applied = run_there("apply", "-", stdin=written).out
    assert applied == "Applied 3 subscriptions, 2 teachings, 1 admission and 1 schedule.\n"
    assert run_there("subscriptions", "--yaml").out == written
    async with second.bus(copy) as other:
        for text in ("the door does not open", "a refund for my badge", "lasagne"):
            here, there = [
                [(v.subscription, v.matched, v.score) for v in await each.explain(text)]
                for each in (bus, other)
            ]
            assert [each[:2] for each in here] == [each[:2] for each in there]
            assert [each[2] for each in here] == pytest.approx([each[2] for each in there], abs=1e-4)
    edited = written.replace("deadline: 90s", "deadline: 4h").replace("- a refund\n", "- money back\n")
    assert run("apply", "-", "--dry-run", stdin=edited).out.splitlines()[:3] == [
        '~ subscription billing: examples loses "a refund"',
        '~ subscription billing: examples gains "money back"',
        '~ subscription billing: deadline becomes "4h"; it was "90s"',
    ]


async def test_a_file_sets_and_lifts_retention(run, bus, kind):
    run("apply", "-", stdin=f"retention: [{{type: {kind}, max_age: 1d, revisions: 2}}]")
    lifting = f"retention: [{{type: {kind}, max_age: null}}]"
    assert f"retention of {kind}: max_age is dropped" in run("apply", "-", "--dry-run", stdin=lifting).out
    run("apply", "-", stdin=lifting)
    assert [(rule.max_age, rule.revisions) for rule in await bus.retention() if rule.type == kind] == [
        (None, 2)
    ]


def test_a_dry_run_still_checks_a_file_without_a_bus():
    ran = sembus("apply", "-", "--dry-run", stdin="- {name: a}", url=f"nats://127.0.0.1:{free_port()}")
    assert ran.out == "The file is valid, and holds 1 subscription.\n" and "no bus" in ran.err
