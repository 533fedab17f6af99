"""Wires the retrieval service."""

import sys
from functools import partial

import prometheus_client

from sembus_core.protocol.progress import RETRIEVAL_PROGRESS
from sembus_core.protocol.reading import CANDIDATES
from sembus_core.protocol.search import CONTEXT, DOCUMENTS, INDEX_STATUS, REINDEX, SEARCH
from sembus_retrieval import memory
from sembus_retrieval.api.freshness import Freshness
from sembus_retrieval.api.search import SearchApi
from sembus_retrieval.api.status import StatusApi
from sembus_retrieval.cortex import wire_cortex
from sembus_retrieval.indexing.compression import compress
from sembus_retrieval.indexing.embedding_jobs import EmbeddingJobs
from sembus_retrieval.indexing.eraser import erase
from sembus_retrieval.indexing.indexer import Indexer, Loop
from sembus_retrieval.indexing.searchable import RuleFollower
from sembus_retrieval.indexing.words import WordWriter
from sembus_retrieval.indexing.worker import IndexWorker
from sembus_retrieval.snapshots.buckets import Buckets
from sembus_retrieval.snapshots.keeper import SnapshotKeeper
from sembus_retrieval.snapshots.restore import INDEX, restore
from sembus_service import Service, run_service

_ARTIFACTS = prometheus_client.Gauge("sembus_index_artifacts", "Artifacts that can be found")
_FAILED = prometheus_client.Gauge("sembus_index_failed", "Artifacts that the embedder failed on")
_VECTOR_LAG = prometheus_client.Gauge("sembus_index_vector_lag_records", "Records read but not yet embedded")


async def wire(service: Service) -> None:
    await service.attempt("restoring a snapshot", partial(restore, service.connection, service.folder))
    log = await service.log()
    worker = IndexWorker()
    words = WordWriter(worker)
    progress = worker.progress
    log.expects_urgent_work = worker.searched_lately
    log.give_way = worker.give_way
    upkeep: list[Loop] = [
        words.run,
        words.keep_tidy,
        worker.keep_releasing_memory,
        partial(erase, worker, words),
        partial(compress, worker, words),
        RuleFollower(log, worker, words).run,
        SnapshotKeeper(Buckets(service.connection, log.epoch), log, worker, words, service.folder).run,
    ]
    embeds = service.settings.embedder != "none"
    if embeds:
        jobs = EmbeddingJobs(service.connection, worker)
        upkeep += [jobs.run, jobs.retry]
    service.spawn("indexing", Indexer(log, worker, words, service.folder / INDEX, upkeep).run)
    service.require(lambda: progress.unready)
    service.lag = lambda: log.progress.lag_of(progress.value)
    _ARTIFACTS.set_function(lambda: progress.artifacts)
    _FAILED.set_function(lambda: progress.failed)
    _VECTOR_LAG.set_function(lambda: progress.value - progress.embedded if embeds else 0)

    fresh = Freshness(service.connection, log, worker)
    search = SearchApi(worker, words, fresh)
    status = StatusApi(service.settings, log, worker, words, fresh)
    service.handle(SEARCH, search.search, concurrency=8, when_ready=True, only_reads=True)
    service.handle(CONTEXT, search.context, when_ready=True, only_reads=True)
    service.handle(CANDIDATES, search.candidates, when_ready=True, only_reads=True)
    service.handle(DOCUMENTS, status.documents, when_ready=True)
    service.handle(INDEX_STATUS, status.status, when_ready=True)
    service.handle(REINDEX, status.reindex, when_ready=True)
    service.handle(RETRIEVAL_PROGRESS, status.progress, when_ready=True)
    wire_cortex(service, log, search)


if __name__ == "__main__":
    memory.use_one_heap()
    # A search gives up the interpreter at every NumPy call, and would wait 5 ms each time to get it back.
    sys.setswitchinterval(0.0002)
    run_service("retrieval", wire)
