"""The requests that wait for routing, and the figures on how far it has come."""

from prometheus_client import Gauge

from sembus_core.protocol.progress import Progress, ProgressRequest, ShareStatus
from sembus_router.parts import Pipeline
from sembus_router.subscriptions.shares import SHARES

_WAITING = Gauge("sembus_waiting_for_embedder", "1 while subscriptions wait for the embedder")
_HELD = Gauge("sembus_share_held", "1 for each share that this router routes", ["share"])
_LAG = Gauge("sembus_share_lag_records", "Records of the log that a share has yet to route", ["share"])


class ProgressApi:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._lease = pipeline.lease
        _WAITING.set_function(lambda: any(share.waiting for share in self._lease.checkpoint.shares))
        for number in range(SHARES):
            self._measure(number)

    async def progress(self, request: ProgressRequest, _caller: str) -> Progress:
        progress = self._pipeline.progress
        position = await self._pipeline.log.end() if request.position is None else request.position
        await progress.until(lambda: not progress.lagging(position), request.wait)
        return Progress(position=position, lagging=progress.lagging(position))

    async def reading(self, request: ProgressRequest, _caller: str) -> Progress:
        log = self._pipeline.log
        position = await log.end() if request.position is None else request.position
        read = await log.progress.until(lambda: log.position >= position, request.wait)
        return Progress(position=position, lagging=None if read else f"read {log.position} of {position}")

    def lag(self) -> int:
        return self._pipeline.log.progress.lag_of(self._lease.checkpoint.routed)

    def shares(self) -> list[ShareStatus]:
        sizes = self._pipeline.state.shares.sizes
        return [
            ShareStatus(
                share=number, router=share.holder, subscriptions=sizes[number], lag=self._lag_of(number)
            )
            for number, share in enumerate(self._lease.checkpoint.shares)
        ]

    def _lag_of(self, number: int) -> int:
        return self._pipeline.log.progress.lag_of(self._lease.checkpoint.shares[number].routed())

    def _measure(self, number: int) -> None:
        _HELD.labels(number).set_function(lambda: number in self._lease.held)
        _LAG.labels(number).set_function(lambda: self._lag_of(number))
