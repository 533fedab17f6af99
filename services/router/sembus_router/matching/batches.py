"""Cut the log's pages into batches that are matched together."""

from collections.abc import Iterable, Iterator

from sembus_core.log.entries import Published
from sembus_router.matching.candidate import Candidate, read
from sembus_router.matching.plan import Plan

_ARTIFACTS = 256
_CHARACTERS = 100_000
_WINNERS = 4096  # they are written to the checkpoint

Batch = list[tuple[Published, Candidate]]


def batches(plan: Plan, entries: Iterable[Published]) -> Iterator[Batch]:
    """The artifacts of a subscribed type, read. Reading goes no further than the batch that is asked for."""
    if not plan.rules:
        return
    groups = sum(trained.group is not None for trained in plan.trained_groups)
    size = min(_ARTIFACTS, max(1, _WINNERS // max(groups, 1)))
    batch: Batch = []
    characters = 0
    for entry in entries:
        candidate = read(plan, entry.artifact)
        if candidate.refusals:
            batch.append((entry, candidate))
            characters += candidate.characters()
            if len(batch) == size or characters >= _CHARACTERS:
                yield batch
                batch, characters = [], 0
    if batch:
        yield batch
