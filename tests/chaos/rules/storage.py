"""What is stored can be read, and what was replaced, forgotten or expired cannot."""

from collections import defaultdict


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
        if last and id not in history.forgets and not last.expires:
            for name, view in history.views.items():
                if possible.isdisjoint(view):
                    yield f"{id} (revision {last.revision}) is not in {name}"


def stale_in_views(history):
    """Nothing comes back that was forgotten or replaced, or that has expired."""
    for id, _, possible, tried in _by_id(history):
        allowed = set() if history.forgets.get(id) or tried[0].expires else possible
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
