"""The cortex: a view of what the registered agents are working on, folded from the log."""

from sembus_core.log import Journal
from sembus_core.protocol import cortex as wire
from sembus_retrieval.api.search import Index
from sembus_retrieval.cortex.api import Requests
from sembus_retrieval.cortex.follower import Follower
from sembus_retrieval.cortex.packets import Post
from sembus_service import Service


def wire_cortex(service: Service, journal: Journal, index: Index) -> None:
    follower = Follower(service.link, journal)
    service.spawn("following the cortex", follower.run)
    requests = Requests(service.settings, follower, index)
    post = Post(service.link)
    service.handle(wire.CONFIGURE, requests.configure)
    service.handle(wire.SETTINGS, requests.settings)
    service.handle(wire.REGISTER, requests.register)
    service.handle(wire.REMOVE, requests.remove)
    service.handle(wire.INFLUENCE, requests.influence)
    service.handle(wire.OBSERVE, requests.observe, concurrency=1)
    service.handle(wire.APPLY, requests.apply, concurrency=1)
    service.handle(wire.STATE, requests.state, concurrency=4)
    service.handle(wire.FEEDBACK, requests.feedback, concurrency=4)
    service.handle(wire.CONTEXT, requests.context, concurrency=4)
    service.handle(wire.WHO_KNOWS, requests.who_knows, concurrency=4)
    service.handle(wire.FIT, requests.fit, concurrency=1)
    service.handle(wire.LOAD, requests.load)
    service.handle(wire.PROJECTIONS, requests.projections)
    service.handle(wire.SEND, post.send)
    service.handle(wire.RECEIVE, post.receive)
    service.handle(wire.ACK, post.acknowledge)
