"""Requests that cross-validate labelled rows."""

import asyncio

import numpy as np

from sembus_core.errors import InvalidInput, TooLarge, Unavailable
from sembus_core.protocol.calibration import MAX_LABELS, CalibrateRequest, Calibration, LabelFigures, Misroute
from sembus_router.engine.embeddings import MIXED_MODELS, Embeddings
from sembus_router.learning import Rows, validation
from sembus_router.learning.training_set import Matrix
from sembus_router.learning.training_texts import TrainingTexts
from sembus_router.learning.validation import NOBODY, Labelled, Routed
from sembus_router.matching.fitted_group import GroupTexts, matrix_of


class CalibrateApi:
    def __init__(self, vectors: Embeddings) -> None:
        self._vectors = vectors

    async def calibrate(self, request: CalibrateRequest, caller: str) -> Calibration:
        rows = request.rows
        names = sorted({row.label for row in rows if row.label is not None})
        if not names:
            raise InvalidInput("no row has a label; name the column that holds them with --label")
        if len(names) > MAX_LABELS:
            raise TooLarge(
                f"there are {len(names):,} labels and the limit is {MAX_LABELS:,}; give it a sample"
            )
        texts = await asyncio.to_thread(GroupTexts, _by_label(request, names))
        queries = await self._vectors.embed(texts.queries, "bulk", caller, "query")
        embedded = await self._vectors.embed(list(texts.starts.values()), "bulk", caller)
        model, starts = embedded.model, embedded.rows
        if queries.model != model:
            raise Unavailable(MIXED_MODELS)

        def rows_of(given: list[str], embedded: list[str], vectors: dict[str, Matrix]) -> Rows:
            words = [texts.excerpts[text].words for text in given]
            return Rows(matrix_of(embedded, vectors, model.dimension), words)

        def report() -> Calibration:
            places, asked = {name: place for place, name in enumerate(names)}, request.queries
            data = Labelled(
                rows=rows_of([row.text for row in rows], [texts.starts[row.text] for row in rows], starts),
                labels=np.array([NOBODY if row.label is None else places[row.label] for row in rows]),
                queries=[rows_of(asked.get(name, []), asked.get(name, []), queries.rows) for name in names],
                competing=request.competing,
                related=model.threshold,
            )
            return _report(data, names, min(request.folds, len(rows)), request.limit)

        return await asyncio.to_thread(report)


def _by_label(request: CalibrateRequest, names: list[str]) -> list[TrainingTexts]:
    texts: dict[str | None, list[str]] = {name: [] for name in (*names, None)}
    for row in request.rows:
        texts[row.label].append(row.text)
    return [
        TrainingTexts(tuple(request.queries.get(name or "", ())), tuple(own), ())
        for name, own in texts.items()
    ]


def _report(data: Labelled, names: list[str], folds: int, limit: int) -> Calibration:
    routed = validation.cross_validate(data, folds)
    counters = validation.counter_examples(data, np.arange(len(data.labels)))
    thresholds = validation.thresholds(data, counters)
    wanted = data.labels[:, None] == np.arange(len(names))
    right, given, due = ((mask).sum(axis=0) for mask in (routed.delivered & wanted, routed.delivered, wanted))
    wrong = np.flatnonzero((routed.delivered != wanted).any(axis=1)).tolist()
    misroutes = [_misroute(row, data, routed, names) for row in wrong]
    misroutes.sort(key=lambda each: (each.routed_to is None, -(each.probability or each.score)))
    return Calibration(
        rows=len(data.labels),
        folds=folds,
        accuracy=1 - len(wrong) / len(data.labels),
        precision=right.sum() / given.sum() if given.any() else None,
        recall=right.sum() / due.sum(),
        labels=[
            LabelFigures(
                label=name,
                rows=int(due[place]),
                precision=right[place] / given[place] if given[place] else None,
                recall=right[place] / due[place],
                threshold=thresholds[place],
                counter_examples=counters[place].tolist(),
            )
            for place, name in enumerate(names)
        ],
        misroutes=misroutes[:limit],
    )


def _misroute(row: int, data: Labelled, routed: Routed, names: list[str]) -> Misroute:
    takers = [place for place in np.flatnonzero(routed.delivered[row]).tolist() if place != data.labels[row]]
    place = max(takers, key=lambda place: routed.score[row, place]) if takers else int(data.labels[row])
    return Misroute(
        row=row,
        routed_to=names[place] if takers else None,
        score=float(routed.score[row, place]),
        probability=float(routed.probability[row, place]) if data.competing else None,
    )
