"""The cortex: a view of what the registered agents are working on, folded from the log."""

from sembus_core.log import LogReader
from sembus_core.protocol import cortex as wire
from sembus_retrieval.api.search import SearchApi
from sembus_retrieval.cortex.api import CortexApi
from sembus_retrieval.cortex.follower import CortexFollower
from sembus_retrieval.cortex.packets import PacketApi
from sembus_service import Service


def wire_cortex(service: Service, log: LogReader, index: SearchApi) -> None:
    follower = CortexFollower(service.connection, log, service.unreadable)
    service.spawn("following the cortex", follower.run)
    requests = CortexApi(service.settings, follower, index)
    packets = PacketApi(service.connection)
    service.handle(wire.CONFIGURE, requests.configure)
    service.handle(wire.SETTINGS, requests.settings)
    service.handle(wire.REGISTER, requests.register)
    service.handle(wire.REMOVE, requests.remove)
    service.handle(wire.INFLUENCE, requests.influence)
    service.handle(wire.OBSERVE, requests.observe, concurrency=1)
    service.handle(wire.APPLY, requests.apply, concurrency=1)
    service.handle(wire.STATE, requests.state, concurrency=4)
    service.handle(wire.FEEDBACK, requests.feedback, concurrency=4)
    service.handle(wire.CONTEXT, requests.context, concurrency=4, when_ready=True)
    service.handle(wire.WHO_KNOWS, requests.who_knows, concurrency=4, when_ready=True)
    service.handle(wire.FIT, requests.fit, concurrency=1)
    service.handle(wire.LOAD, requests.load)
    service.handle(wire.PROJECTIONS, requests.projections)
    service.handle(wire.SEND, packets.send)
    service.handle(wire.RECEIVE, packets.receive)
    service.handle(wire.ACK, packets.acknowledge)
