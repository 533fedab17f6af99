"""The report on a group, and the figures behind it."""

import random
from datetime import UTC, datetime

import pytest

from sembus import InvalidInput, NotFound
from sembus_router.history.rows import Delivered, Ended, Missed, Picked
from sembus_router.matching.scored import Scored
from sembus_router.quality.accuracy import Checked, accuracy_of, wilson
from sembus_router.quality.routings import Scope
from sembus_router.quality.tables import DAY_MS, Tables
from tests.support.tickets import EXAMPLES, traffic

SOUPS = ["a recipe for onion soup", "a recipe for tomato soup", "a good recipe for pea soup"]
WEATHER = ["will it rain in Paris tomorrow", "will it rain in Rome on Sunday"]


async def test_the_report_counts_what_the_history_records(bus, kind, desk, run):
    tickets = ["I was charged twice", "where is my parcel", "I cannot log in", "my invoice is wrong", "x" * 9]
    receipts = await bus.publish_many([*tickets[:4], *SOUPS, *WEATHER], type=kind)
    await bus.publish(tickets[4], type=kind, to="access")
    await bus.assign("access", receipts[0], teach=False)
    [parcel] = await desk["shipping"].fetch(1, timeout=30)
    await parcel.decline("not mine")
    await bus.settle()
    report = await bus.quality(kind)
    [day] = report.days
    assert (day.day, day.traffic) == (datetime.now(UTC).date(), 10)
    assert (day.refused, day.declined, day.judged, day.corrected) == (0.5, 0.1, 0, 0.1)
    assert report.accuracy is None
    confusion = report.confusions[-1]
    assert (confusion.went_to.name, confusion.belongs_to.name) == ("billing", "access")
    assert [each.text for each in confusion.examples] == [tickets[0]]
    assert [{each.text for each in cluster.examples} for cluster in report.clusters] == [{*SOUPS}, {*WEATHER}]
    assert {"soup", "recipe"} <= set(report.clusters[0].words)
    shown = run("quality").out
    assert "50.0%" in shown and "went to billing and belonged to access" in shown and "--sample" in shown

    await bus.forget(receipts[4])
    await bus.assign("access", receipts[7], teach=False)
    assert [{each.text for each in c.examples} for c in (await bus.quality(kind)).clusters] == [{*SOUPS[1:]}]
    with pytest.raises(NotFound):
        await bus.quality(kind + "x")


async def test_a_topic_that_a_neighbour_takes_shows_as_a_cluster(bus, kind, desk):
    ways = ["how do I {}", "I want to {}", "please {}", "can you {}", "I need to {} today"]
    closing = [way.format(wish) for way in ways for wish in ("delete my account", "close my account")]
    await bus.publish_many([*closing, *(text for own in EXAMPLES.values() for text in own)], type=kind)
    await bus.settle()
    [cluster] = (await bus.quality(kind)).clusters
    assert (cluster.size, cluster.nearest.name) == (10, "access") and cluster.refused < 5


async def test_accuracy_comes_from_the_random_sample_alone(bus, kind, desk):
    labels = {text: team for team, text in traffic()}
    await bus.publish_many([*labels, SOUPS[0]], type=kind)
    await bus.settle()
    [hard] = await bus.review(kind, limit=1)
    await bus.answer_review(hard, None, teach=False, deliver=False)
    assert (await bus.quality(kind)).accuracy is None
    await bus.undo_review(hard)
    sample = await bus.review(kind, sample=True, limit=10)
    assert [each.artifact for each in await bus.review(kind, sample=True, limit=10)] == [
        each.artifact for each in sample
    ]
    for position, case in enumerate(sample):
        went_to = case.holders[0].name if case.holders else None
        wrong = "billing" if went_to == "access" else "access"
        assert not (await bus.answer_review(case, went_to if position < 8 else wrong, teach=False)).moved
    assert (await bus.quality(kind)).accuracy == wilson(8, 10)
    with pytest.raises(InvalidInput, match="group"):
        await bus.review(sample=True)


def test_the_interval_is_wilsons():
    found = wilson(81, 263)  # Newcombe's first example, in Statistics in Medicine 17 (1998)
    assert (round(found.low, 4), round(found.high, 4)) == (0.2553, 0.3662)
    assert wilson(5, 5).high == 1 and wilson(0, 5).low == 0


def test_reviewing_the_hard_cases_first_does_not_flatter_the_estimate():
    rng = random.Random(1)
    stream = [(revision, rng.getrandbits(50), rng.random() < 0.8) for revision in range(5_000)]
    hard = {revision for revision, _, is_right in stream if not is_right and rng.random() < 0.7}
    drawn = sorted((each for each in stream if each[0] not in hard), key=lambda each: each[1])[:400]
    checked = [
        Checked(revision, draw, 6_000, False, right) for revision, draw, right in stream if revision in hard
    ]
    checked += [Checked(revision, draw, 7_000, True, right) for revision, draw, right in drawn]
    found = accuracy_of(checked)
    assert found.low < 0.8 < found.high < sum(right for *_, right in drawn) / len(drawn)


def test_rows_that_come_twice_or_late_count_once_and_on_their_own_day():
    sure, far = Scored("examples", 0.9, 0.4, 0.99), Scored("examples", 0.1, 0.4, 0.5)
    first_day = [
        Delivered(1, 7, 1, "match", sure),
        Missed(1, 8, far),
        Missed(2, 7, far),
        Picked(3, -1, "waits"),
    ]
    next_day = [Picked(3, -1, "judged", 8), Delivered(3, 8, 1, "match", far), Ended(1, 7, 1, "declined", "")]
    tables = Tables("salt")
    for day, rows in ((1, first_day), (1, first_day), (2, next_day)):
        tables.add_rows([(day * DAY_MS * 10**6, row) for row in rows], lambda id: "desk")
    assert tables.days(Scope("desk"), 0) == [(1, 2, 1, 1, 0), (2, 1, 0, 0, 1)]
    assert [revision for revision, _ in tables.open_cases([Scope("desk")], 10)] == [1, 2]
    tables.drop_before(2 * DAY_MS)
    assert [each.day for each in tables.days(Scope("desk"), 0)] == [2]
