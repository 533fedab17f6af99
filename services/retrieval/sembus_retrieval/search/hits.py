"""Makes hits of what a search found: their passages, and whether any is a real match.

This needs no index, so that a long text need not keep the index's thread from other searches.
"""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from sembus_core.protocol.artifacts import ArtifactName, StoredArtifact
from sembus_core.protocol.passages import Passage
from sembus_core.protocol.search import Hit, Stale, Terms
from sembus_retrieval.arrays import Floats
from sembus_retrieval.filtering import encode
from sembus_retrieval.search import ranking
from sembus_retrieval.search.candidates import Ranked, Search
from sembus_retrieval.storage.text import tokenizer
from sembus_retrieval.storage.text.passages import Chunk, Passages, text_in


class Found(NamedTuple):
    ranked: Ranked
    body: bytes
    passages: Passages | None  # None if they are not stored, as for a field
    cosines: Floats | None

    @property
    def chunks(self) -> list[Chunk]:
        return self.passages.chunks if self.passages else []


@dataclass(frozen=True)
class Answer:
    wanted: Search
    path: str | None = None
    found: list[Found] = field(default_factory=list)
    rarity: dict[str, float] = field(default_factory=dict)  # of the query's words
    stale: list[Stale] = field(default_factory=list)
    degraded: bool = False

    @property
    def size(self) -> int:
        return sum(len(each.body) for each in self.found)

    def artifacts(self) -> list[StoredArtifact]:
        return [StoredArtifact.decode(each.body) for each in self.found]

    def hits(self, count: int = 1) -> list[Hit]:
        """Each cites its best `count` passages."""
        artifacts = dict(zip([each.ranked.row for each in self.found], self.artifacts(), strict=True))
        found = [
            each._replace(passages=each.passages or Passages.of(artifacts[each.ranked.row], self.path))
            for each in self.found
        ]
        first = found[: ranking.REORDERED]
        rest = found[ranking.REORDERED :]
        if not self._reorders(first):
            first = []
            rest = found
        scored = [*self._reordered(first), *((each, self._scores([each])[0]) for each in rest)]
        return [self._hit(each, artifacts, scores, count) for each, scores in scored[: self.wanted.count]]

    def no_match(self, hits: list[Hit], floor: float, threshold: float) -> bool:
        """`floor` and `threshold` are the model's cosines for a possible match and for a likely one."""

        def matches(hit: Hit) -> bool:
            closeness = (
                None if hit.similarity is None else (hit.similarity - floor) / max(threshold - floor, 0.01)
            )
            if closeness is not None and closeness >= 1:
                return True
            title = hit.artifact.payload.get("title") if hit.artifact.type == "Document" else None
            cited = f"{str(title or '')[:200]} {hit.passage.heading or ''} {hit.passage.text}"
            words = self.rarity.keys() & tokenizer.terms_of(cited)
            return ranking.is_match(
                closeness, sum(map(self.rarity.__getitem__, words)) / (sum(self.rarity.values()) or 1)
            )

        return not any(each.ranked.lift == ranking.ID_LIFT for each in self.found) and not any(
            map(matches, hits)
        )

    def _reorders(self, first: list[Found]) -> bool:
        """Only in plain hybrid ranking, and not where a code, an id or a correction has set the order."""
        if self.wanted.profile or self.wanted.vector is None or not self.rarity or len(first) < 2:
            return False
        if any(
            each.ranked.lift or each.ranked.corrected_by is not None or each.ranked.corrects for each in first
        ):
            return False
        return any(len(each.chunks) >= ranking.MANY_PASSAGES for each in first)

    def _reordered(self, found: list[Found]) -> list[tuple[Found, Floats]]:
        """The scores keep their places, so that they still fall from each hit to the next."""
        scores = self._scores(found) if found else []
        weight = ranking.PASSAGE_WEIGHT
        best = [
            weight * s.max(initial=0) + (1 - weight) * f.ranked.score
            for f, s in zip(found, scores, strict=True)
        ]
        order = sorted(range(len(found)), key=lambda number: -best[number])
        return [
            (found[n]._replace(ranked=found[n].ranked._replace(score=place.ranked.score)), scores[n])
            for n, place in zip(order, found, strict=True)
        ]

    def _scores(self, found: list[Found]) -> list[Floats]:
        """Those of the passages of each, which compare with one another."""
        sizes = [len(each.chunks) for each in found]
        if sum(sizes) <= 1:
            return [np.ones(size) for size in sizes]
        texts = (text for each in found if each.passages for text in each.passages.texts())
        words = [Counter(tokenizer.terms_of(text) if self.rarity else ()) for text in texts]
        cosines = [
            each.cosines if each.cosines is not None and len(each.cosines) == size else np.full(size, np.nan)
            for each, size in zip(found, sizes, strict=True)
        ]
        scores = ranking.passage_scores(words, sorted(self.rarity), np.concatenate(cosines))
        return np.split(scores, np.cumsum(sizes)[:-1])

    def _hit(self, found: Found, artifacts: dict[int, StoredArtifact], scores: Floats, count: int) -> Hit:
        ranked = found.ranked
        artifact = artifacts[found.ranked.row]
        terms = None
        passages = [Passage(text="", spans=[])]  # One without text is found by its id, or as a correction.
        if found.passages and len(scores):
            text = text_in(artifact, self.path)
            best = np.argsort(-scores, kind="stable")[:count]
            passages = [found.passages.cite(artifact, text, number) for number in best.tolist()]
        profile = self.wanted.profile
        if profile:
            created_at = np.array([encode.number(artifact.created_at)])
            recency = float(ranking.recency(created_at, self.wanted.now, profile.half_life)[0])
            terms = Terms(
                relevance=ranked.relevance, confidence=artifact.confidence, recency=recency, profile=profile
            )
        correction = None if ranked.corrected_by is None else artifacts[ranked.corrected_by]
        return Hit(
            artifact=artifact,
            score=ranked.score,
            passage=passages[0],
            passages=passages,
            highlights=tokenizer.highlights(passages[0].text, self.rarity) if self.rarity else [],
            similarity=ranked.similarity,
            bm25=ranked.bm25,
            semantic_rank=ranked.semantic_rank,
            lexical_rank=ranked.lexical_rank,
            terms=terms,
            superseded_by=ArtifactName(producer=correction.producer, id=correction.id)
            if correction
            else None,
        )
