"""The clusters of what fits no member. What was read and embedded once is kept for the next report."""

import asyncio
from collections import Counter
from typing import NamedTuple

import numpy as np
from cachetools import TTLCache

from sembus_core.protocol.artifacts import StoredArtifact, ref_of
from sembus_core.protocol.quality import MAX_CLUSTERED, MAX_CLUSTERED_AMONG, Cluster, Sample
from sembus_router.learning.training_set import Matrix
from sembus_router.learning.training_texts import common_field
from sembus_router.matching.excerpts import Excerpt, as_example, text_in
from sembus_router.parts import Pipeline
from sembus_router.quality.clusters import clusters_of, telling_words, words_in
from sembus_router.quality.holders import member_named, members_in
from sembus_router.quality.ledger import Ledger
from sembus_router.quality.routings import Scope
from sembus_router.quality.tables import Misfit

_EXAMPLES = 5
_FEWEST_REFUSED = 2  # in a cluster
_FEWEST_TAKEN = 8  # distinct texts, in a cluster that has fewer refused ones
_SHOWN_CHARS = 500
_KEPT_REPORTS = 8
_KEPT_SECONDS = 3_600


class _Text(NamedTuple):
    ref: str
    sample: Sample
    words: frozenset[str]
    vector: Matrix


class _Read(NamedTuple):
    texts: dict[int, _Text | None]  # by revision; None for what cannot be clustered
    clusters: list[list[int]]  # of revisions


def sample_of(artifact: StoredArtifact, text: str) -> Sample:
    return Sample(
        producer=artifact.producer, id=artifact.id, revision=artifact.revision, text=text[:_SHOWN_CHARS]
    )


class Misfits:
    def __init__(self, pipeline: Pipeline, ledger: Ledger) -> None:
        self._pipeline = pipeline
        self._ledger = ledger
        self._kept: TTLCache[object, _Read] = TTLCache(_KEPT_REPORTS, _KEPT_SECONDS)

    async def clusters(
        self, scope: Scope, since_ms: int, caller: str, limit: int
    ) -> tuple[list[Cluster], int]:
        """The largest clusters among what the caller may see, and how many texts were read."""
        listed = await self._ledger.ask(
            lambda tables: tables.misfits(scope, since_ms, MAX_CLUSTERED_AMONG, MAX_CLUSTERED)
        )
        misfits = {each.revision: each for each in listed}
        read = await self._read(scope, misfits, caller)
        texts = {revision: text for revision, text in read.texts.items() if text}
        common = Counter(word for text in texts.values() for word in text.words)
        clusters: list[Cluster] = []
        for revisions in read.clusters:
            refused = sum(misfits[each].is_refused for each in revisions)
            distinct = {texts[each].sample.text: texts[each].sample for each in revisions}
            if refused < _FEWEST_REFUSED and len(distinct) < _FEWEST_TAKEN:
                continue
            [(member, _)] = Counter(misfits[each].nearest for each in revisions).most_common(1)
            cluster = Cluster(
                size=len(revisions),
                refused=refused,
                words=telling_words([texts[each].words for each in revisions], common, len(texts)),
                nearest=member_named(self._pipeline.state, member),
                examples=list(distinct.values())[:_EXAMPLES],
                revisions=revisions,
            )
            clusters.append(cluster)
            if len(clusters) == limit:
                break
        return clusters, len(texts)

    async def _read(self, scope: Scope, misfits: dict[int, Misfit], caller: str) -> _Read:
        revisions = sorted(misfits)
        embeddings = self._pipeline.engine.vectors
        log = self._pipeline.log
        model = embeddings.model or (await embeddings.embed([], "bulk", caller)).model
        field = common_field(members_in(self._pipeline.state, scope))
        key = scope, caller, model, field
        earlier = self._kept.get(key, _Read({}, []))
        texts: dict[int, _Text | None] = {}
        for revision in revisions:
            text = earlier.texts.get(revision)
            # What was forgotten or replaced since must not be shown.
            if revision in earlier.texts and (text is None or log.current(text.ref) == revision):
                texts[revision] = text
        texts |= await self._embed([each for each in revisions if each not in texts], field, caller)
        wanted = {revision: texts[revision] for revision in revisions}
        usable = {revision: text.vector for revision, text in wanted.items() if text}
        clusters = earlier.clusters
        if usable.keys() != {revision for revision, text in earlier.texts.items() if text}:
            order = list(usable)
            scores = np.array([misfits[each].score for each in order], np.float32)
            found = await asyncio.to_thread(
                clusters_of, np.array([*usable.values()]), scores, model.threshold
            )
            clusters = [[order[position] for position in cluster] for cluster in found]
        self._kept[key] = _Read(texts, clusters)
        return _Read(texts, clusters)

    async def _embed(self, revisions: list[int], field: str | None, caller: str) -> dict[int, _Text | None]:
        found = await self._ledger.artifacts(revisions, caller)
        starts = await asyncio.to_thread(lambda: {at: _start_of(each, field) for at, each in found.items()})
        embedded = await self._pipeline.engine.vectors.embed([*filter(None, starts.values())], "bulk", caller)
        texts: dict[int, _Text | None] = dict.fromkeys(revisions)
        for revision, start in starts.items():
            artifact = found[revision]
            vector = embedded.rows.get(start)
            if vector is not None and vector.any():
                ref = ref_of(artifact.producer, artifact.id)
                texts[revision] = _Text(ref, sample_of(artifact, start), words_in(start), vector)
        return texts


def _start_of(artifact: StoredArtifact, field: str | None) -> str:
    """As a group reads it: without quoted mail and signatures."""
    return Excerpt(as_example(text_in(artifact, field))).start(frozenset()).text.strip()
