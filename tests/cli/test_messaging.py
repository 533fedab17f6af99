"""Publishing, subscribing and receiving, through the real command and a real bus."""

import json
import signal
import subprocess

import pytest

from tests.support.cli import COMMAND, environment
from tests.support.messages import own_entries
from tests.support.stack import eventually


async def received(bus, subscription):
    await bus.settle()
    deliveries = await subscription.fetch(5000, timeout=0.2)
    for delivery in deliveries:
        await delivery.ack()
    return [delivery.artifact for delivery in deliveries]


async def test_rows_reach_the_subscription_that_they_mean(run, bus, kind, tmp_path):
    file = tmp_path / "tickets.csv"
    file.write_text(
        "ID;Message;total\n007;I was charged twice, please refund me;250,5\n"
        "008;The app crashes on start;900\n009;Please refund this charge;3\n"
    )
    where = '{"total": {"$gt": 100}}'
    run("subscribe", "billing", "--type", kind, "--match", "refund of a wrong charge", "--where", where)
    published = run("publish", file, "--type", kind, "--id", "id", "--text", "message", "--json")
    assert published.records == [{"type": kind, "published": 3, "bad": 0}]
    run("settle")
    (delivery,) = run("--json", "tail", "billing", "--idle", "0.2").records
    assert delivery["artifact"]["id"] == "007" and delivery["artifact"]["payload"]["total"] == 250.5
    assert delivery["passage"]["text"] == "I was charged twice, please refund me" and delivery["score"] >= 0.4
    first = (await own_entries(bus, "unmatched"))[0]
    unmatched = run("tail", "unmatched", "--after", first.sequence - 1, "--idle", "0").out
    assert "The app crashes on start" in unmatched and "near billing" in unmatched


async def test_bad_rows_cost_only_themselves_and_a_second_run_adds_no_duplicate(run, bus, kind, tmp_path):
    subscription = await bus.subscribe("all", kind)
    rows = [json.dumps({"id": n, "text": "hello"}) for n in range(6)]
    broken = [rows[0], "{oops", json.dumps({"id": 2, "text": "x" * 2_000_000}), '{"id": null}', *rows[4:]]
    file = tmp_path / "rows.jsonl"
    file.write_text("\n".join(broken))
    ran = run("publish", file, "--type", kind, "--id", "id", status=1)
    assert sorted(line.split(": ")[2] for line in ran.err.splitlines()) == ["line 2", "line 3", "line 4"]
    assert [artifact.id for artifact in await received(bus, subscription)] == ["0", "4", "5"]

    file.write_text("\n".join([*rows[:5], json.dumps({"id": 5, "text": "changed"})]))
    run("publish", file, "--type", kind, "--id", "id")
    assert [artifact.id for artifact in await received(bus, subscription)] == ["1", "2", "3", "5"]


async def test_the_envelope_comes_from_options_and_a_column(run, bus, kind):
    subscription = await bus.subscribe("all", kind)
    flags = "--tag a --tag b --confidence 0 --correlation-id c --visible-to boss --created-at at --text note"
    table = "at,note\n2020-01-02T03:00+01:00,\n1/2/2020,old\n"
    ran = run("publish", "-", "--type", kind, *flags.split(), stdin=table, status=1)
    assert "line 3: '1/2/2020' is not an ISO 8601 time" in ran.err and "no text to match" in ran.err
    (artifact,) = await received(bus, subscription)
    assert (artifact.tags, artifact.confidence, artifact.correlation_id) == (["a", "b"], 0, "c")
    assert (artifact.visible_to, artifact.text_fields) == (["boss"], ["note"])
    assert artifact.created_at.isoformat() == "2020-01-02T02:00:00+00:00"


async def test_an_open_pipe_is_published_as_it_arrives_and_ctrl_c_is_quiet(stack, bus, kind):
    subscription = await bus.subscribe("all", kind)
    with subprocess.Popen(
        [*COMMAND, "publish", "-", "--type", kind],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=environment(SEMBUS_URL=stack.url),
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    ) as process:
        for text in ("first line", "second line"):
            process.stdin.write(f"{text}\n".encode())
            process.stdin.flush()
            (delivery,) = await subscription.fetch(timeout=60)
            assert delivery.artifact.payload == {"text": text}
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130 and process.stderr.read() == b""


async def test_tail_shows_controls_as_escapes_and_takes_only_what_it_prints(run, bus, kind):
    subscription = await bus.subscribe("all", kind)
    await bus.publish_many(["\x1b[2J[red]first", "second"], type=kind)
    await bus.settle()
    assert r"\x1b[2J[red]first" in run("tail", "all", "--limit", "1").out
    assert [artifact.payload["text"] for artifact in await received(bus, subscription)] == ["second"]


async def test_retry_sends_the_dead_back(run, bus, kind):
    subscription = await bus.subscribe("all", kind)
    await bus.publish("fragile", type=kind)
    (delivery,) = await subscription.fetch(timeout=60)
    await delivery.fail(KeyError("boom"), final=True)
    await eventually(lambda: own_entries(bus, "dead"))
    assert "KeyError: 'boom'" in run("tail", "dead", "--idle", "0").out
    assert run("retry", "all", "--json").records == [{"retried": 1}]
    (again,) = await subscription.fetch(timeout=60)
    assert again.id == delivery.id


async def test_every_option_of_subscribe_reaches_the_router(run, bus, kind):
    flags = (
        f"--type {kind} --from web --tag eu --where team=a --match refund --exclude spam --field subject "
        "--threshold 0 --example yes --counter-example no --start beginning --on-degraded deliver "
        "--ack-wait 5 --self-trigger"
    )
    run("subscribe", "all", *flags.split(), "--match", '{"query": "card", "threshold": 0.7, "field": "body"}')
    (info,) = await bus.subscriptions()
    assert info.spec.model_dump(exclude_defaults=True) == {
        "name": "all",
        "type": [kind],
        "from_agents": ["web"],
        "tags": ["eu"],
        "where": {"team": "a"},
        "semantic_match": [
            {"query": "refund", "field": "subject"},
            {"query": "card", "threshold": 0.7, "field": "body"},
        ],
        "semantic_exclude": [{"query": "spam", "field": "subject"}],
        "semantic_threshold": 0,
        "examples": ["yes"],
        "counter_examples": ["no"],
        "start": "beginning",
        "on_degraded": "deliver",
        "ack_wait": 5,
        "self_trigger": True,
    }
    assert '"card" in body at 0.7, not "spam"' in run("subscriptions").out
    run("unsubscribe", "all")
    assert "all" in run("tail", "all", status=1).err


async def test_apply_changes_nothing_unless_the_whole_file_is_valid(run, stack, bus, kind, unique):
    group, guest = unique("group"), unique("guest")
    good = f"""
admit:
  {group}: [{guest}]
subscriptions:
  - {{name: billing, type: {kind}, group: {group}, examples: [I was charged twice, Refund my order]}}
  - {{name: bugs, type: {kind}, group: {group}, semantic_match: the app crashes}}
"""
    (line,) = run("apply", "-", stdin=good + "  - {name: x, semantic_mach: y}", status=1).err.splitlines()
    assert "subscription 'x'" in line and "did you mean 'semantic_match'" in line
    assert await bus.subscriptions() == []

    assert run("apply", "-", stdin=good).out == "Applied 2 subscriptions and 1 admission.\n"
    assert sorted(info.name for info in await bus.subscriptions()) == ["billing", "bugs"]
    async with stack.bus(guest) as other:
        await other.subscribe("admitted", kind, group=group, semantic_match="late parcel")


async def test_embed_and_similarity_agree_with_the_client(run, bus):
    first, second = (
        record["vector"] for record in run("embed", "lost card", "stolen card", "--json").records
    )
    assert first == pytest.approx((await bus.embed("lost card")).tolist(), abs=1e-6)
    cosine = sum(a * b for a, b in zip(first, second, strict=True))
    assert float(run("similarity", "lost card", "stolen card").out) == pytest.approx(cosine, abs=1e-3)
