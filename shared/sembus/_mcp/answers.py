"""What the tools answer: enough to cite and to go on, and small enough for a model's context."""

from typing import Any

from sembus_core.protocol.artifacts import StoredArtifact
from sembus_core.protocol.passages import Passage
from sembus_core.protocol.search import Hit, SearchResult

Answer = dict[str, Any]

PAGE = 8_000  # characters of each text, where one artifact is shown
BRIEF = 300  # characters of each text in a payload, where many artifacts are shown
_ITEMS = 20  # and items of each list or object
_SHOWN = {"type", "producer", "id", "created_at", "confidence", "supersedes"}


def described(artifact: StoredArtifact, start: int = 0, length: int = BRIEF) -> Answer:
    """Long texts are given from `start`, and `cut` says how long each shortened part is in full."""
    cut: dict[str, int] = {}
    items = _ITEMS if length <= BRIEF else None

    def fitted(value: Any, path: str) -> Any:
        if isinstance(value, str) and len(value) > (BRIEF if start else length):
            cut[path] = len(value)
            return value[start : start + length]
        if path and items and isinstance(value, list | dict) and len(value) > items:
            cut[path] = len(value)
        if isinstance(value, dict):
            pairs = list(value.items())[: items if path else None]
            return {key: fitted(item, f"{path}.{key}" if path else key) for key, item in pairs}
        if isinstance(value, list):
            return [fitted(item, f"{path}.{index}") for index, item in enumerate(value[:items])]
        return value

    answer = artifact.model_dump(mode="json", include=_SHOWN) | {"payload": fitted(artifact.payload, "")}
    return answer | {"cut": cut} if cut else answer


def found(result: SearchResult) -> Answer:
    answer = {"hits": list(map(_hit, result.hits)), "degraded": result.degraded, "no_match": result.no_match}
    if result.no_match:
        answer["warning"] = "No hit is a real match: the bus probably holds nothing on this."
    return answer


def _hit(hit: Hit) -> Answer:
    return {
        "text": hit.passage.text,
        "score": hit.score,
        "similarity": hit.similarity,
        "passages": list(map(_cited, hit.passages or [hit.passage])),
        **hit.model_dump(include={"superseded_by"}, exclude_none=True),
        **described(hit.artifact),
    }


def _cited(passage: Passage) -> Answer:
    cited = passage.model_dump(include={"text", "heading", "lines", "page"}, exclude_none=True)
    return cited | (passage.spans[-1].model_dump() if passage.spans else {})
