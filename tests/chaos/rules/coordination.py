"""Joins, batches, deadlines, delays, schedules and questions.

That each member arrives, in one delivery that never changes, is up to the rules of routing.
"""

from collections import defaultdict
from itertools import pairwise

from tests.chaos.history import BATCH_SIZE, BATCHED, DEADLINE, ESCALATED, JOINED, TICK, URGENT, WITHIN

SLACK = 0.05  # between the server's clock and ours
ACK_TRAVEL = 1.0


def _formed(history, subscription):
    """Each join or batch, as its members' publishes and whether it is partial."""
    formed = {(got.members, got.partial) for got in history.received if got.subscription == subscription}
    return [([history.publishes[serial] for serial in members], partial) for members, partial in formed]


def wrong_joins(history):
    """The workload gives a key to one Left, and to one Right at most."""
    by_key = defaultdict(list)
    for publish in history.acknowledged():
        if JOINED in publish.must_reach:
            by_key[publish.key].append(publish)
    for members, partial in _formed(history, JOINED):
        serials, pair = [member.serial for member in members], by_key[members[0].key]
        whole = [member.type for member in members] == ["Left", "Right"]
        if len({member.key for member in members}) > 1 or not (len(members) == 1 if partial else whole):
            yield f"numbers {serials} came as a {'partial' if partial else 'whole'} join"
        elif partial and len(pair) == 2 and _span(pair) < WITHIN - SLACK:
            yield f"number {serials[0]} came alone, though its partner was stored in time"


def _span(publishes):
    return max(each.ended for each in publishes) - min(each.started for each in publishes)


def wrong_batches(history):
    for members, _ in _formed(history, BATCHED):
        revisions = [member.revision for member in members if member.revision is not None]
        if (
            len(members) > BATCH_SIZE
            or len({m.key for m in members}) > 1
            or revisions != sorted(set(revisions))
        ):
            yield f"numbers {[member.serial for member in members]} came as a batch"


def wrong_escalations(history):
    """Whatever is not acknowledged by its deadline is escalated, and nothing else is, or sooner."""
    arrivals = history.arrivals()
    for publish in history.acknowledged():
        if URGENT not in publish.may_reach:
            continue
        due, came = publish.started + DEADLINE, arrivals[publish.serial]
        acked = min((got.time for got in came[URGENT] if got.acked), default=None)
        if not came[ESCALATED]:
            if acked is None:
                yield f"{publish.id} was neither acknowledged nor escalated"
        elif came[ESCALATED][0].time < due - SLACK:
            yield f"{publish.id} was escalated {due - came[ESCALATED][0].time:.2f} s early"
        elif acked is not None and acked < due - ACK_TRAVEL and not history.outages_between(acked, due):
            yield f"{publish.id} was escalated, though acknowledged {due - acked:.2f} s before its deadline"


def early_deliveries(history):
    for got in history.received:
        publish = history.publishes.get(got.serial)
        if publish and publish.delay and (early := publish.started + publish.delay - got.time) > SLACK:
            yield f"{publish.id} came {early:.2f} s early"


def wrong_ticks(history):
    """Each tick is one artifact, which arrives. Some may be left out, after downtime."""
    ticks = sorted(set(history.ticks), key=lambda tick: tick.due)
    for earlier, later in pairwise(ticks):
        if later.due - earlier.due < TICK - SLACK or later.id == earlier.id:
            yield f"one tick came as {earlier} and as {later}"
    for id, revision in history.stored_ticks ^ {(tick.id, tick.revision) for tick in ticks}:
        yield f"tick {id} (revision {revision}) is not both stored and delivered"


def wrong_answers(history):
    """However often it is asked, a question has one outcome, and the bus holds that answer alone."""
    for id, question in history.questions.items():
        expected = set(question.stored) if question.answerable else {"NoMatch"}
        if question.outcomes != expected or len(question.stored) != question.answerable:
            yield f"{id} got {sorted(question.outcomes)}, and has the stored answers {question.stored}"
