"""Cut the log's pages into batches that are matched together."""

from collections.abc import Iterable, Iterator

from sembus_core.fairness import BATCH_CHARACTERS, LARGEST_BATCH_ARTIFACTS, LONG_TEXT_CHARACTERS
from sembus_core.log.entries import Published
from sembus_router.matching.candidate import Candidate, read
from sembus_router.matching.plan import Plan

Batch = list[tuple[Published, Candidate]]


def batches(plan: Plan, entries: Iterable[Published]) -> Iterator[Batch]:
    """The artifacts of a subscribed type, read. Reading goes no further than the batch that is asked for."""
    if not plan.rules:
        return
    batch: Batch = []
    characters = 0
    for entry in entries:
        candidate = read(plan, entry.artifact)
        if candidate.refusals:
            own = candidate.characters()
            if own > LONG_TEXT_CHARACTERS and batch:
                yield batch
                batch = []
                characters = 0
            batch.append((entry, candidate))
            characters += own
            if len(batch) == LARGEST_BATCH_ARTIFACTS or characters >= BATCH_CHARACTERS:
                yield batch
                batch = []
                characters = 0
    if batch:
        yield batch
