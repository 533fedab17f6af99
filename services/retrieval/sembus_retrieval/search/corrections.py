"""Puts a superseded artifact directly below its correction."""

from collections.abc import Callable, Iterator

import numpy as np

from sembus_retrieval.arrays import Ints, Mask
from sembus_retrieval.filtering import encode
from sembus_retrieval.filtering.columns import Columns


def corrections(
    columns: Columns, rows: Ints, shown: Callable[[Ints], Mask], inherited: list[tuple[int, int]]
) -> dict[int, int]:
    """The newest correction that may be shown of each row, and of those corrections in turn.

    A revision that is newer than its correction stands again, so there are no circles. `inherited` has
    further rows of a correction and its target, between which an artifact was forgotten.
    """
    correcting, targets = columns.cells(encode.SUPERSEDES)
    if inherited:
        heirs, corrected = np.array(inherited).T
        correcting = np.append(correcting, heirs)
        targets = np.append(targets, _names(columns, corrected))
    found: dict[int, int] = {}
    while len(rows) and len(targets):
        names = _names(columns, rows)
        row_of = dict(zip(names.tolist(), rows.tolist(), strict=True))
        cells = np.flatnonzero(np.isin(targets, names))
        cells = cells[shown(correcting[cells])]
        for correction, name in zip(correcting[cells].tolist(), targets[cells].tolist(), strict=True):
            row = row_of[name]
            if columns.revisions[correction] > columns.revisions[found.get(row, row)]:
                found[row] = correction
        rows = np.array(sorted({found[row] for row in row_of.values() if row in found} - found.keys()), int)
    return found


def _names(columns: Columns, rows: Ints) -> Ints:
    return encode.names(columns.values(encode.PRODUCER)[rows], columns.values(encode.ID)[rows])


def corrected_order(rows: list[int], corrected_by: dict[int, int]) -> Iterator[tuple[int, int]]:
    """Each row and correction, with the place in `rows` of the best of those that it stays with."""
    below: dict[int, list[int]] = {}
    tops: dict[int, int] = {}
    seen: set[int] = set()
    for place, row in enumerate(rows):
        while row not in seen:
            seen.add(row)
            if row in corrected_by:
                below.setdefault(corrected_by[row], []).append(row)
                row = corrected_by[row]
            else:
                tops[row] = place
    for top, place in tops.items():
        rest = [top]
        while rest:
            row = rest.pop()
            yield row, place
            rest += reversed(below.get(row, ()))
