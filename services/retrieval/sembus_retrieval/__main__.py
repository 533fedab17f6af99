"""Wires the retrieval service."""

import sys

import faiss
import prometheus_client

from sembus_core.protocol.progress import RETRIEVAL_PROGRESS
from sembus_core.protocol.search import CONTEXT, DOCUMENTS, INDEX_STATUS, REINDEX, SEARCH
from sembus_retrieval.api.search import Index
from sembus_retrieval.cortex import wire_cortex
from sembus_retrieval.indexing.indexer import Upkeep
from sembus_retrieval.indexing.worker import Custody
from sembus_service import Service, run_service

_ARTIFACTS = prometheus_client.Gauge("sembus_index_artifacts", "Artifacts that can be found")
_FAILED = prometheus_client.Gauge("sembus_index_failed", "Artifacts that the embedder failed on")
_VECTOR_LAG = prometheus_client.Gauge("sembus_index_vector_lag_records", "Records read but not yet embedded")


async def wire(service: Service) -> None:
    faiss.omp_set_num_threads(1)
    # A search gives up the interpreter at every NumPy call, and would wait 5 ms each time to get it back.
    sys.setswitchinterval(0.0002)
    journal = await service.journal()
    custody = Custody()
    journal.give_way = custody.give_way
    index = Index(service.link, journal, custody)
    embeds = service.settings.embedder != "none"
    service.spawn("indexing", Upkeep(service.link, journal, custody, service.folder / "index", embeds).run)
    service.require(lambda: custody.unready)
    service.lag = lambda: max(journal.known_end - custody.position, 0)
    _ARTIFACTS.set_function(lambda: corpus.catalog.count if (corpus := custody.corpus) else 0)
    _FAILED.set_function(lambda: len(corpus.main.failures) if (corpus := custody.corpus) else 0)
    _VECTOR_LAG.set_function(lambda: custody.position - custody.embedded if embeds else 0)

    service.handle(SEARCH, index.search, concurrency=8)
    service.handle(CONTEXT, index.context)
    service.handle(DOCUMENTS, index.documents)
    service.handle(INDEX_STATUS, index.status)
    service.handle(REINDEX, index.reindex)
    service.handle(RETRIEVAL_PROGRESS, index.progress)
    wire_cortex(service, journal, index)


if __name__ == "__main__":
    run_service("retrieval", wire)
