"""Wires the consensus service."""

import prometheus_client

from sembus_consensus.api import Chair
from sembus_consensus.record_log import Minutes
from sembus_core.limits import MAX_REQUESTS_IN_FLIGHT
from sembus_core.protocol import consensus as endpoints
from sembus_service import Service, run_service

_OPEN = prometheus_client.Gauge("sembus_open_proposals", "Proposals that await votes")


async def wire(service: Service) -> None:
    minutes = Minutes(service.link)
    await service.attempt("opening the records", minutes.open)
    service.lag = lambda: max(minutes.known_end - minutes.position, 0)
    _OPEN.set_function(lambda: len(minutes.history.open))
    service.spawn("reading the records", minutes.follow)
    # Until then, requests go to the replicas that can answer them.
    await service.attempt("catching up", minutes.catch_up)

    chair = Chair(service.link, minutes)
    service.spawn("closing proposals", chair.sweep)
    service.handle(endpoints.REGISTER_VOTER, chair.register)
    service.handle(endpoints.UNREGISTER_VOTER, chair.unregister)
    service.handle(endpoints.VOTERS, chair.voters)
    service.handle(endpoints.PROPOSE, chair.propose)
    service.handle(endpoints.VOTE, chair.vote)
    service.handle(endpoints.GET_PROPOSAL, chair.get, concurrency=MAX_REQUESTS_IN_FLIGHT)
    service.handle(endpoints.PROPOSALS, chair.proposals)


if __name__ == "__main__":
    run_service("consensus", wire)
