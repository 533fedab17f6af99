"""What the clients of a chaos run saw, and the rules that it must obey. No I/O."""

from collections import defaultdict
from dataclasses import dataclass, field

GROUP = "group"


@dataclass
class Publish:
    """One attempt. Without a revision it was not acknowledged, and may or may not be stored."""

    serial: int
    id: str
    text: str
    must_reach: set[str]  # subscriptions, or GROUP
    may_reach: set[str] = field(default_factory=set)
    batch: int | None = None
    revision: int | None = None
    started: float = 0.0
    ended: float = 0.0


@dataclass(frozen=True)
class Received:
    subscription: str
    serial: int
    delivery_id: str
    time: float = 0.0
    in_group: bool = False


@dataclass(frozen=True)
class Lookup:
    """A search for one id by the client that wrote it, after its last write was acknowledged."""

    id: str
    expected: int | None  # the serial, or None once forgotten
    found: int | None


@dataclass
class Ballot:
    """One acknowledged proposal."""

    counted: dict[str, bool] = field(default_factory=dict)  # votes that the bus said it counted
    final_statuses: set[str] = field(default_factory=set)
    recorded: dict[str, bool] = field(default_factory=dict)  # the votes that it shows at the end


@dataclass
class History:
    publishes: dict[int, Publish] = field(default_factory=dict)
    forgets: dict[str, bool] = field(default_factory=dict)  # by id: whether it was acknowledged
    received: list[Received] = field(default_factory=list)
    lookups: list[Lookup] = field(default_factory=list)
    ballots: dict[str, Ballot] = field(default_factory=dict)
    decisions: set[tuple[str, str, str]] = field(default_factory=set)  # proposal, status, delivery id
    incidents: list[str] = field(default_factory=list)  # crashes and errors that no fault explains

    # Read once all is quiet.
    unmatched: set[int] = field(default_factory=set)
    views: dict[str, set[int]] = field(default_factory=dict)  # the serials in each index, and in a replay
    still_on_disk: set[str] = field(default_factory=set)  # forgotten ids
    out_of_reach: int = 0  # copies in a cluster's replication logs, or on a server that missed the erasure

    def acknowledged(self):
        return [publish for publish in self.publishes.values() if publish.revision is not None]


def violations(history):
    """For each rule that was broken, what broke it."""
    rules = (
        undelivered,
        misdelivered,
        unstable_delivery_ids,
        second_winners,
        missing_from_views,
        stale_in_views,
        partial_batches,
        wrong_lookups,
        wrong_outcomes,
        leftovers,
    )
    return {rule.__name__: found for rule in rules if (found := list(rule(history)))}


def undelivered(history):
    """Every acknowledged publish reaches each subscription that it matches, unless it was forgotten."""
    reached = {(GROUP if got.in_group else got.subscription, got.serial) for got in history.received}
    reached |= {(GROUP, serial) for serial in history.unmatched}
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
    """A repeat carries the same id, and no other delivery does."""
    ids, meanings = defaultdict(set), defaultdict(set)
    for got in history.received:
        ids[got.subscription, got.serial].add(got.delivery_id)
        meanings[got.delivery_id].add((got.subscription, got.serial))
    yield from (f"{key} came as {sorted(seen)}" for key, seen in ids.items() if len(seen) > 1)
    yield from (f"{key} stands for {sorted(seen)}" for key, seen in meanings.items() if len(seen) > 1)


def second_winners(history):
    winners = defaultdict(set)
    for got in history.received:
        if got.in_group:
            winners[got.serial].add(got.subscription)
    for serial in history.unmatched:
        winners[serial].add("unmatched")
    yield from (f"number {serial} went to {sorted(won)}" for serial, won in winners.items() if len(won) > 1)


def _by_id(history):
    """For each id: its last acknowledged publish, and the attempts that might be current instead."""
    attempts = defaultdict(list)
    for publish in history.publishes.values():
        attempts[publish.id].append(publish)
    for id, tried in attempts.items():
        last = max((p for p in tried if p.revision is not None), key=lambda p: p.revision, default=None)
        yield id, last, {p.serial for p in tried if p is last or p.revision is None}, tried


def missing_from_views(history):
    for id, last, possible, _ in _by_id(history):
        if last and id not in history.forgets:
            for name, view in history.views.items():
                if possible.isdisjoint(view):
                    yield f"{id} (revision {last.revision}) is not in {name}"


def stale_in_views(history):
    """Neither what was forgotten nor what was replaced comes back."""
    for id, _, possible, tried in _by_id(history):
        allowed = set() if history.forgets.get(id) else possible
        for name, view in history.views.items():
            shown = {publish.serial for publish in tried if publish.serial in view}
            if shown - allowed or len(shown) > 1:
                yield f"{name} shows {id} as number {sorted(shown)}"


def partial_batches(history):
    """An ingested batch is there whole or not at all, also when its commit was never acknowledged."""
    batches = defaultdict(set)
    for publish in history.publishes.values():
        if publish.batch is not None:
            batches[publish.batch].add(publish.serial)
    for batch, serials in batches.items():
        for name, view in history.views.items():
            if 0 < len(serials & view) < len(serials):
                yield f"{name} has {len(serials & view)} of the {len(serials)} documents of batch {batch}"


def wrong_lookups(history):
    for lookup in history.lookups:
        if lookup.found != lookup.expected:
            yield f"a search for {lookup.id} found number {lookup.found}, not {lookup.expected}"


def wrong_outcomes(history):
    """A proposal has one final status, announced by one Decision, and keeps every vote that it counted."""
    announced = defaultdict(list)
    for proposal, status, _ in history.decisions:
        announced[proposal].append(status)
    for proposal, statuses in announced.items():
        if len(statuses) > 1:
            yield f"{proposal} has the decisions {statuses}"
    for proposal, ballot in history.ballots.items():
        if len(ballot.final_statuses) != 1 or set(announced.get(proposal, ())) != ballot.final_statuses:
            yield f"{proposal} ended as {sorted(ballot.final_statuses)}, announced {announced.get(proposal)}"
        if not ballot.counted.items() <= ballot.recorded.items():
            yield f"{proposal} counted {ballot.counted} but shows {ballot.recorded}"


def leftovers(history):
    yield from history.incidents
    yield from (f"the text of {id} is still on disk" for id in sorted(history.still_on_disk))


def figures(history):
    acknowledged = history.acknowledged()
    first = {}
    for got in history.received:
        first.setdefault((got.subscription, got.serial), got.time)
    delays = (
        time - publish.ended
        for (_, serial), time in first.items()
        if (publish := history.publishes.get(serial)) and publish.revision is not None
    )
    return {
        "acknowledged publishes": len(acknowledged),
        "unacknowledged publishes": len(history.publishes) - len(acknowledged),
        "deliveries": len(first),
        "repeats": len(history.received) - len(first),
        "forgotten": sum(history.forgets.values()),
        "copies out of forget's reach": history.out_of_reach,
        "searches": len(history.lookups),
        "proposals": len(history.ballots),
        "longest publish, s": round(
            max((p.ended - p.started for p in history.publishes.values()), default=0), 1
        ),
        "longest wait for a delivery, s": round(max(delays, default=0), 1),
    }
