"""Each artifact reaches those that it should, in order, under one id."""

from collections import Counter, defaultdict
from itertools import pairwise

from tests.chaos.history import ESCALATED, FRAGILE, GROUP, MAX_ATTEMPTS, URGENT


def undelivered(history):
    """Every acknowledged publish reaches each subscription that it matches, unless it was forgotten."""
    # What a plain subscriber has only handed back must come again.
    kept = [
        got for got in history.received if got.acked or got.in_group or got.subscription in (FRAGILE, URGENT)
    ]
    reached = {(GROUP if got.in_group else got.subscription, got.serial) for got in kept}
    reached |= {(GROUP, serial) for serial in history.unmatched}
    reached |= set(history.dead)
    for publish in history.acknowledged():
        if publish.id not in history.forgets:
            for subscription in sorted(publish.must_reach):
                if (subscription, publish.serial) not in reached:
                    yield f"{publish.id} (revision {publish.revision}) never reached {subscription}"


def misdelivered(history):
    for got in history.received:
        publish = history.publishes.get(got.serial)
        target = GROUP if got.in_group else got.subscription
        if publish is None or target not in publish.must_reach | publish.may_reach:
            yield f"{got.subscription} got number {got.serial}, which does not match it"


def unstable_delivery_ids(history):
    """A repeat carries the same id and members, and no other delivery does."""
    ids, meanings = defaultdict(set), defaultdict(set)
    for got in history.received:
        ids[got.subscription, got.serial].add(got.delivery_id)
        meanings[got.delivery_id].add((got.subscription, got.members or (got.serial,)))
    yield from (f"{key} came as {sorted(seen)}" for key, seen in ids.items() if len(seen) > 1)
    yield from (f"{key} stands for {sorted(seen)}" for key, seen in meanings.items() if len(seen) > 1)


def out_of_order(history):
    """A subscription's stream holds live deliveries in the log's order. A repeat may come later."""
    streams = defaultdict(dict)
    for got in sorted(history.received, key=lambda got: got.place):
        publish = history.publishes.get(got.serial)
        # An ingested document takes its place at the commit, and the others here when they are due.
        if not publish or publish.batch is not None or publish.delay or got.members:
            continue
        if got.subscription != ESCALATED and (got.serial, got.subscription) not in history.assignments:
            streams[got.subscription].setdefault(got.revision, got.place)
    for subscription, places in streams.items():
        for earlier, later in pairwise(places):
            if earlier > later:
                yield f"{subscription} has revision {earlier} at {places[earlier]}, before {later}"


def second_winners(history):
    winners = defaultdict(set)
    for got in history.received:
        if got.in_group and (got.serial, got.subscription) not in history.assignments:
            winners[got.serial].add(got.subscription)
    for serial in history.unmatched:
        winners[serial].add("unmatched")
    yield from (f"number {serial} went to {sorted(won)}" for serial, won in winners.items() if len(won) > 1)


def unfinished_assignments(history):
    arrivals = history.arrivals()
    for (serial, target), acknowledged in history.assignments.items():
        if acknowledged and target not in arrivals[serial]:
            yield f"number {serial} was assigned to {target}, and never came"
        if acknowledged and history.unmatched.get(serial) is False:
            yield f"number {serial} was assigned to {target}, and is still unresolved"


def endless_attempts(history):
    """What kills its worker ends in `dead`, once. No other subscription has reason to give up."""
    arrivals, dead = history.arrivals(), Counter(history.dead)
    for publish in history.acknowledged():
        if publish.fatal:
            runs, entries = arrivals[publish.serial][FRAGILE], dead[FRAGILE, publish.serial]
            # A server that is killed may forget an attempt.
            forgotten = history.outages_between(publish.started, runs[-1].time) if runs else 0
            if len(runs) > MAX_ATTEMPTS + forgotten or not entries:
                yield f"{publish.id} killed {len(runs)} workers, and has {entries} dead entries"
    for (subscription, serial), count in dead.items():
        if count > 1 or subscription != FRAGILE:
            yield f"number {serial} has {count} dead entries for {subscription}"
