"""Wires the retrieval service."""

import sys

import faiss
import prometheus_client

from sembus_core.protocol.progress import RETRIEVAL_PROGRESS
from sembus_core.protocol.search import CONTEXT, DOCUMENTS, INDEX_STATUS, REINDEX, SEARCH
from sembus_retrieval.api.search import SearchApi
from sembus_retrieval.cortex import wire_cortex
from sembus_retrieval.indexing.indexer import Indexer
from sembus_retrieval.indexing.worker import IndexWorker
from sembus_service import Service, run_service

_ARTIFACTS = prometheus_client.Gauge("sembus_index_artifacts", "Artifacts that can be found")
_FAILED = prometheus_client.Gauge("sembus_index_failed", "Artifacts that the embedder failed on")
_VECTOR_LAG = prometheus_client.Gauge("sembus_index_vector_lag_records", "Records read but not yet embedded")


async def wire(service: Service) -> None:
    faiss.omp_set_num_threads(1)
    # A search gives up the interpreter at every NumPy call, and would wait 5 ms each time to get it back.
    sys.setswitchinterval(0.0002)
    log = await service.log()
    worker = IndexWorker()
    log.give_way = worker.give_way
    api = SearchApi(service.connection, log, worker)
    embeds = service.settings.embedder != "none"
    service.spawn("indexing", Indexer(service.connection, log, worker, service.folder / "index", embeds).run)
    service.require(lambda: worker.unready)
    service.lag = lambda: max(log.progress.end - worker.position, 0)
    _ARTIFACTS.set_function(lambda: index.columns.count if (index := worker.index) else 0)
    _FAILED.set_function(lambda: len(index.main.failures) if (index := worker.index) else 0)
    _VECTOR_LAG.set_function(lambda: worker.position - worker.embedded if embeds else 0)

    service.handle(SEARCH, api.search, concurrency=8)
    service.handle(CONTEXT, api.context)
    service.handle(DOCUMENTS, api.documents)
    service.handle(INDEX_STATUS, api.status)
    service.handle(REINDEX, api.reindex)
    service.handle(RETRIEVAL_PROGRESS, api.progress)
    wire_cortex(service, log, api)


if __name__ == "__main__":
    run_service("retrieval", wire)
