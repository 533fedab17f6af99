"""Which artifacts may pass a filter, in the order of the log. The router lists and counts from these."""

import numpy as np

from sembus_core.filters import Filter
from sembus_core.protocol.reading import Candidates, CandidatesRequest
from sembus_retrieval.arrays import Ints
from sembus_retrieval.filtering import encode, planner
from sembus_retrieval.storage.index import Index


def candidates(index: Index, where: Filter, request: CandidatesRequest) -> Candidates:
    """One turn of the index's thread. `where` is the request's filter with its types."""
    columns = index.columns
    sure, maybe = planner.bounds(where.tree, columns)
    rows = np.flatnonzero(maybe & columns.live)
    positions = columns.values(encode.POSITION)[rows]
    revisions = columns.revisions[rows]
    first = _first_beyond(positions, revisions, request)
    places = zip(positions[first].tolist(), revisions[first].tolist(), strict=True)
    passes = dict(zip(places, sure[rows[first]].tolist(), strict=True))
    unindexed = index.searchable.incomplete
    return Candidates(
        passing=[place for place, surely in passes.items() if surely],
        undecided=[place for place, surely in passes.items() if not surely],
        position=index.position,
        unindexed=sorted(unindexed if request.type is None else unindexed.intersection(request.type)),
    )


def _first_beyond(positions: Ints, revisions: Ints, request: CandidatesRequest) -> Ints:
    """The numbers of the first places beyond the request's start."""
    position, revision = request.start
    wanted = positions <= request.until
    if request.backwards:
        position = -position
        revision = -revision
        positions = -positions
        revisions = -revisions
    wanted &= (positions > position) | ((positions == position) & (revisions > revision))
    if np.count_nonzero(wanted) > request.limit:  # so that only few are sorted
        wanted &= positions <= np.partition(positions[wanted], request.limit)[request.limit]
    numbers = np.flatnonzero(wanted)
    first: Ints = numbers[np.lexsort((revisions[numbers], positions[numbers]))[: request.limit]]
    return first
