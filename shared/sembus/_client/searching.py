"""Finding what was published, and putting documents where they can be found."""

import inspect
import json
import logging
import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import islice
from typing import Any, TypeAlias

from pydantic import BaseModel

from sembus._client.handling import current_delivery
from sembus._client.models import wire_filter, wire_path
from sembus._client.publishing import Publisher
from sembus._client.session import Session
from sembus_core.embedder_client import embed
from sembus_core.errors import InvalidInput, TooLarge, Unavailable
from sembus_core.limits import MAX_BATCH_DOCUMENTS
from sembus_core.protocol.artifacts import Artifact, ArtifactName, StoredArtifact, digest
from sembus_core.protocol.base import type_name
from sembus_core.protocol.embedding import THRESHOLD
from sembus_core.protocol.search import (
    CONTEXT,
    DOCUMENTS,
    INDEX_STATUS,
    MAX_CONTEXT_PAGE,
    MAX_DOCUMENTS_PER_REQUEST,
    REINDEX,
    SEARCH,
    ContextRequest,
    DocumentsRequest,
    DocumentState,
    Fresh,
    IndexStatus,
    IngestedDocument,
    IngestReport,
    Profile,
    ReindexRequest,
    SearchRequest,
    SearchResult,
)

Types: TypeAlias = str | type[BaseModel] | Sequence[str | type[BaseModel]]
ProfileLike: TypeAlias = str | Mapping[str, float | None] | Profile

_INGEST_POLL_SECONDS = 0.5
_THRESHOLD_SECONDS = 10

logger = logging.getLogger("sembus")


class Search:
    def __init__(self, session: Session, publisher: Publisher) -> None:
        self.session = session
        self._publisher = publisher
        self._model_threshold, self._threshold_at = THRESHOLD, -math.inf
        self._searched = 0  # where the log ended at the first search; later ones must not fall behind

    async def search(
        self,
        query: str,
        mode: str = "hybrid",
        top_k: int = 5,
        *,
        type: Types | None = None,
        where: Mapping[str, Any] | None = None,
        field: str | None = None,
        profile: ProfileLike | None = None,
        min_similarity: float | None = None,
        now: datetime | str | None = None,
        passages: int = 1,
    ) -> SearchResult:
        """Find the best artifacts for a query, among those that this agent may see.

        Args:
            query: Plain text, never query syntax.
            mode: "semantic" goes by meaning, "lexical" by word, and "hybrid" by both.
            top_k: How many hits.
            type: A type's name, a model or a list of them; by default every type.
            where: A filter, which is applied before ranking.
            field: Match only the text at this path of the payload.
            profile: Rank by confidence and age too: "recent", "quality", "balanced", "similarity", or a dict
                of w_s, w_c, w_r and half_life.
            min_similarity: The lowest cosine that counts for meaning; 0.3 with the default model.
            now: The time from which a profile measures age.
            passages: How many passages each hit cites.

        Returns:
            The `hits`, best first. `no_match` says that none is a real match, and `degraded` that the answer
            rests on words alone.

        Raises:
            InvalidInput: The query is blank, or the filter is wrong.
            Unavailable: The retrieval service does not answer, or is catching up.
        """
        if callable(where):
            raise InvalidInput("search takes a filter as `where`, not a function; `context` takes either")
        request = SearchRequest.checked(
            query=query,
            mode=mode,
            top_k=top_k,
            type=_type_names(type),
            where=wire_filter(type, where),
            field=_wire_field(type, field),
            profile=profile,
            min_similarity=min_similarity,
            now=now,
            passages=passages,
            after=self._after(),
            settled=self.session.settled,
        )
        result = await self.session.call(SEARCH, request)
        self._searched = max(self._searched, result.position)
        return result

    async def context(
        self,
        query: str,
        threshold: float | None = None,
        limit: int = 10,
        *,
        field: str | None = None,
        type: Types | None = None,
        where: Mapping[str, Any] | Callable[[StoredArtifact], Any] | None = None,
    ) -> list[StoredArtifact]:
        """Find similar artifacts for a handler's prompt, without those that it has in hand.

        Args:
            query: Plain text.
            threshold: The lowest similarity; by default the model's, which is 0.4 for the default model.
            limit: How many artifacts.
            field: Match only the text at this path of the payload.
            type: A type's name, a model or a list of them; by default every type.
            where: A filter, or a function that runs here on each artifact.

        Returns:
            The artifacts, best first. None of them while meaning is unavailable.

        Raises:
            Unavailable: The retrieval service does not answer, or is catching up.
        """
        if not isinstance(limit, int) or limit < 1:
            raise InvalidInput("limit must be a whole number, 1 or more")
        threshold = await self._threshold() if threshold is None else threshold
        delivery = current_delivery.get()
        in_hand = delivery.artifacts if delivery else []
        seen = {(artifact.producer, artifact.id) for artifact in in_hand}
        # A handler sees all that came before its own artifacts, whoever published it.
        past = max((artifact.revision - 1 for artifact in in_hand), default=0)
        found: list[StoredArtifact] = []
        skip, count = 0, min(limit + 1, MAX_CONTEXT_PAGE)
        while True:
            after = self._after()
            request = ContextRequest.checked(
                query=query,
                type=_type_names(type),
                where=None if callable(where) else wire_filter(type, where),
                field=_wire_field(type, field),
                min_similarity=threshold,
                skip=skip,
                count=count,
                after=after and max(after, past),
                settled=max(self.session.settled, past),
            )
            page = await self.session.call(CONTEXT, request)
            self._searched = max(self._searched, page.position)
            if page.degraded and not skip:
                logger.warning("context is incomplete: vectors are missing; see `sembus index-status`")
            for artifact in page.artifacts:
                # New artifacts can shift the pages, so that one comes twice.
                name = (artifact.producer, artifact.id)
                if name not in seen and await _passes(artifact, where):
                    found.append(artifact)
                    if len(found) == limit:
                        return found
                seen.add(name)
            if len(page.artifacts) < count:
                return found
            skip, count = skip + count, min(max(count * 4, 100), MAX_CONTEXT_PAGE)

    async def ingest(
        self,
        documents: Iterable[Mapping[str, Any] | Artifact],
        *,
        progress: Callable[[int], None] | None = None,
    ) -> IngestReport:
        """Publish documents as one batch, which takes effect whole or not at all, and wait for their vectors.

        Args:
            documents: `Artifact`s, or dicts with a `text` and optionally an `id`, `title`, `tags` and
                `visible_to`. One that the bus already has, unchanged, is skipped.
            progress: Is called with how many more are done.

        Returns:
            Each document's outcome. `failed` lists those that are stored but have no vectors.

        Raises:
            InvalidInput: A document has no text, or two have one id. Nothing is stored.
            TooLarge: The batch is past its limit.
        """
        if isinstance(documents, str | Mapping | BaseModel):
            raise InvalidInput('ingest takes a list of documents, as in [{"id": "faq", "text": "..."}]')
        given = list(islice(documents, MAX_BATCH_DOCUMENTS + 1))
        if len(given) > MAX_BATCH_DOCUMENTS:
            raise TooLarge(f"a batch has at most {MAX_BATCH_DOCUMENTS:,} documents; split it")
        artifacts = [as_document(document, number) for number, document in enumerate(given, 1)]
        ids = [artifact.id or "" for artifact in artifacts]
        _refuse_repeats(ids)
        before: list[DocumentState | None] = [None] * len(ids)
        # Asking only saves sending: the log is the judge of repeats, and takes the batch in any case.
        with suppress(Unavailable):
            before = await self._states(ids, after=None, wait=0)
        revisions = {
            id: state.revision
            for id, artifact, state in zip(ids, artifacts, before, strict=True)
            if state and state.idempotency_key == artifact.idempotency_key
        }
        unchanged = set(revisions)
        replaced = {id for id, state in zip(ids, before, strict=True) if state} - unchanged
        receipts = await self._publisher.store_batch(
            [artifact for artifact in artifacts if artifact.id not in unchanged]
        )
        revisions |= {receipt.id: receipt.revision for receipt in receipts}
        outcomes = await self._outcomes(ids, progress or (lambda _: None))
        return IngestReport(
            documents=[
                IngestedDocument(
                    id=id,
                    revision=revisions[id],
                    unchanged=id in unchanged,
                    replaced=id in replaced,
                    chunks=chunks,
                    error=error,
                )
                for id, (chunks, error) in zip(ids, outcomes, strict=True)
            ]
        )

    async def reindex(
        self, id: Artifact | ArtifactName | str | None = None, *, producer: str | None = None
    ) -> IndexStatus:
        """Have the vectors of one artifact, or of all, computed again. This returns once that has begun.

        Args:
            id: The artifact, its receipt or its id; by default every artifact.
            producer: Whose id it is; by default this agent's.

        Returns:
            The state of the index.

        Raises:
            NotFound: There is no such artifact.
            Forbidden: It is more than one of the caller's own, and the caller is no operator.
        """
        if id is None and producer is not None:
            raise InvalidInput("a producer goes with an id; give both, or neither to reindex everything")
        name = {} if id is None else self.session.name_of(id, producer).model_dump(include={"id", "producer"})
        status = await self.session.call(REINDEX, ReindexRequest(**name))
        self.session.wrote(status.position)
        return status

    async def index_status(self) -> IndexStatus:
        """Say how much of what has been published so far is indexed.

        Returns:
            The counts, the model, and what has no vectors.

        Raises:
            Unavailable: The retrieval service does not answer.
        """
        return await self.session.call(INDEX_STATUS, Fresh())

    async def _threshold(self) -> float:
        if time.monotonic() - self._threshold_at > _THRESHOLD_SECONDS:
            with suppress(Unavailable):
                async with self.session.turns:
                    self._model_threshold = (await embed(self.session.connection, [])).threshold
            self._threshold_at = time.monotonic()
        return self._model_threshold

    def _after(self) -> int | None:
        """None asks for the log's end, so that a new client sees all that was published before it came."""
        return max(self.session.written, self.session.settled, self._searched) or None

    async def unknown(self, ids: Sequence[str]) -> list[str]:
        """Those of the ids that this agent has no artifact for, as far as the retrieval service can say."""
        with suppress(Unavailable):
            states = await self._states(ids, after=None, wait=0)
            return [id for id, state in zip(ids, states, strict=True) if state is None]
        return []

    async def _states(self, ids: Sequence[str], after: int | None, wait: float) -> list[DocumentState | None]:
        states: list[DocumentState | None] = []
        for start in range(0, len(ids), MAX_DOCUMENTS_PER_REQUEST):
            digests = [digest(id) for id in ids[start : start + MAX_DOCUMENTS_PER_REQUEST]]
            request = DocumentsRequest(digests=digests, after=after, wait=wait)
            states += (await self.session.call(DOCUMENTS, request)).documents
        return states

    async def _outcomes(
        self, ids: Sequence[str], progress: Callable[[int], None]
    ) -> list[tuple[int | None, str | None]]:
        """The number of passages of each document, and why it has no vectors."""
        outcomes: list[tuple[int | None, str | None]] = []
        while len(outcomes) < len(ids):
            # Vectors come in the order of the log, so only the next few hundred are worth asking about.
            try:
                states = await self._states(ids[len(outcomes) :][:500], self._after(), _INGEST_POLL_SECONDS)
            except Unavailable as error:
                return outcomes + [(None, f"stored, but not yet indexed: {error}")] * (
                    len(ids) - len(outcomes)
                )
            done = next((n for n, state in enumerate(states) if state and state.pending), len(states))
            outcomes += [(s.chunks, s.error) if s else (None, "it was forgotten") for s in states[:done]]
            progress(done)
        return outcomes


def _wire_field(types: Types | None, field: str | None) -> str | None:
    return wire_path(types, field) if isinstance(field, str) else field


def _type_names(types: Any) -> Any:
    if isinstance(types, list | tuple | set | frozenset):
        return [_type_names(each) for each in types]
    return type_name(types)


async def _passes(artifact: StoredArtifact, where: object) -> bool:
    answer = where(artifact) if callable(where) else True
    return bool(await answer if inspect.isawaitable(answer) else answer)


def as_document(document: Mapping[str, Any] | Artifact, number: int) -> Artifact:
    """The artifact, with an id and with a key that derives from its content."""
    try:
        artifact = document if isinstance(document, Artifact) else _from_fields(document)
        content = artifact.model_dump_json(exclude={"producer", "revision"})
    except ValueError as error:
        kind = type(error) if isinstance(error, InvalidInput) else InvalidInput
        raise kind(f"document {number}: {error}") from None
    key = digest(json.dumps(json.loads(content), sort_keys=True))
    return artifact.model_copy(
        update={"id": artifact.id or key, "idempotency_key": artifact.idempotency_key or key}
    )


def _from_fields(document: Mapping[str, Any]) -> Artifact:
    if not isinstance(document, Mapping) or not isinstance(document.get("text"), str):
        raise InvalidInput('it has no text; give a dict such as {"id": "faq", "text": "..."}')
    envelope = {
        name: document[name] for name in ("id", "tags", "visible_to") if document.get(name) is not None
    }
    return Artifact.checked(
        type="Document", payload=dict(document), text_fields=["title", "text"], **envelope
    )


def _refuse_repeats(ids: Sequence[str]) -> None:
    first: dict[str, int] = {}
    for number, id in enumerate(ids, 1):
        if first.setdefault(id, number) != number:
            raise InvalidInput(
                f"documents {first[id]} and {number} have the same id {id[:80]!r}; make them differ"
            )
