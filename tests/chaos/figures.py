"""How much a chaos run did."""

from tests.chaos.history import ESCALATED, PARKED


def waits(history):
    """For each delivery of a job: the seconds that it took, when they began, and its subscription."""
    first = _first_arrivals(history)
    return [
        (time - publish.ended, publish.ended, subscription)
        for (subscription, serial), time in first.items()
        if (publish := history.publishes.get(serial))
        and publish.revision is not None
        and publish.type == "Job"
        and subscription != PARKED
    ]


def _first_arrivals(history):
    first = {}
    for got in history.received:
        first.setdefault((got.subscription, got.serial), got.time)
    return first


def figures(history):
    acknowledged, first = history.acknowledged(), _first_arrivals(history)
    return {
        "acknowledged publishes": len(acknowledged),
        "unacknowledged publishes": len(history.publishes) - len(acknowledged),
        "deliveries": len(first),
        "repeats": len(history.received) - len(first),
        "forgotten": sum(history.forgets.values()),
        "left by an interrupted erasure": history.interrupted,
        "traces compared": len(history.traces) + len(history.outcomes_traced),
        "assigned or rerouted": len(history.assignments),
        "expired": sum(publish.expires for publish in acknowledged),
        "joins and batches": len({got.delivery_id for got in history.received if got.members}),
        "escalated": sum(subscription == ESCALATED for subscription, _ in first),
        "delayed": sum(publish.delay > 0 for publish in acknowledged),
        "ticks": len({tick.id for tick in history.ticks}),
        "questions": len(history.questions),
        "dead": len(history.dead),
        "searches": len(history.lookups),
        "proposals": len(history.ballots),
        "longest publish, s": round(
            max((p.ended - p.started for p in history.publishes.values()), default=0), 1
        ),
        "longest wait for a delivery, s": round(max((each[0] for each in waits(history)), default=0), 1),
    }
