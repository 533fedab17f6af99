"""Wires the consensus service."""

import prometheus_client

from sembus_consensus.api import ConsensusApi
from sembus_consensus.deadlines import sweep
from sembus_consensus.publisher import Publisher
from sembus_consensus.record_log import RecordLog
from sembus_core.limits import MAX_REQUESTS_IN_FLIGHT
from sembus_core.protocol import consensus as endpoints
from sembus_service import Service, run_service

_OPEN = prometheus_client.Gauge("sembus_open_proposals", "Proposals that await votes")


async def wire(service: Service) -> None:
    records = RecordLog(service.connection, service.unreadable)
    await service.attempt("opening the records", records.open)
    service.lag = lambda: records.position.lag_of(records.position.value)
    _OPEN.set_function(lambda: len(records.state.open))
    service.spawn("reading the records", records.follow)
    # Until then, requests go to the replicas that can answer them.
    await service.attempt("catching up", lambda: records.position.reach(records.position.end))

    publisher = Publisher(service.connection, records)
    api = ConsensusApi(service.connection, records, publisher)
    service.spawn("closing proposals", lambda: sweep(records, publisher))
    service.handle(endpoints.REGISTER_VOTER, api.register)
    service.handle(endpoints.UNREGISTER_VOTER, api.unregister)
    service.handle(endpoints.VOTERS, api.voters)
    service.handle(endpoints.PROPOSE, api.propose)
    service.handle(endpoints.VOTE, api.vote)
    service.handle(endpoints.GET_PROPOSAL, api.get, concurrency=MAX_REQUESTS_IN_FLIGHT)
    service.handle(endpoints.PROPOSALS, api.proposals)


if __name__ == "__main__":
    run_service("consensus", wire)
