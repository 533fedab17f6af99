"""A trace as a tree, with the artifacts before and after it."""

from collections.abc import Sequence

from sembus import Bus
from sembus._cli import output
from sembus._cli.output import Node
from sembus_core.errors import NotFound
from sembus_core.protocol.artifacts import Receipt
from sembus_core.protocol.history import Trace, TracedDelivery

_GIST = 60
_STATUSES = {"unmatched": "unmatched: no subscription took this {type}", "routing": "still being routed"}


class Chain:
    def __init__(self, bus: Bus, limit: int = 50) -> None:
        self._bus = bus
        self._left = limit  # a batch has up to a thousand causes, and each may have as many
        self._seen: set[int] = set()

    async def around(self, trace: Trace) -> Node:
        self._seen.add(trace.artifact.revision)
        node = await self._node("", trace, forward=True)
        node.children[:0] = await self._linked(trace.artifact.caused_by, forward=False)
        return node

    async def _node(self, relation: str, trace: Trace, forward: bool) -> Node:
        artifact = trace.artifact
        gist = output.gist(trace.artifact)
        text = gist if len(gist) <= _GIST else gist[: _GIST - 1] + "…"
        node = Node(f"{relation}{artifact.type} {output.cell(artifact.id)} by {artifact.producer}: {text}")
        if not forward:
            node.children = await self._linked(artifact.caused_by, forward)
            return node
        if trace.status != "routed":
            due = f" until {output.cell(artifact.deliver_at)} UTC" if trace.status == "delayed" else ""
            status = _STATUSES.get(trace.status, trace.status).format(type=artifact.type)
            node.children.append(Node(status + due))
        if not trace.complete:
            node.children.append(Node("its history is gone or was never kept, so this may be incomplete"))
        node.children += map(_delivery, trace.deliveries)
        node.children += [
            Node(f"near {miss.agent}/{miss.subscription}: {miss.reason}")
            for miss in trace.near_misses
            if not any(
                (each.agent, each.subscription) == (miss.agent, miss.subscription)
                for each in trace.deliveries
            )
        ]
        node.children += await self._linked(trace.caused, forward)
        return node

    async def _linked(self, receipts: Sequence[Receipt], forward: bool) -> list[Node]:
        relation = "led to " if forward else "caused by "
        nodes: list[Node] = []
        for position, receipt in enumerate(receipts):
            name = f"{relation}{output.cell(receipt.id)} by {receipt.producer}"
            if not self._left:
                more = output.count(len(receipts) - position, "more artifact")
                return [*nodes, Node(f"{relation}{more}; raise --limit to see them")]
            if receipt.revision in self._seen:
                nodes.append(Node(f"{name}, which is shown elsewhere"))
                continue
            self._seen.add(receipt.revision)
            self._left -= 1
            try:
                nodes.append(await self._node(relation, await self._trace(receipt), forward))
            except NotFound:
                nodes.append(Node(f"{name}, which is gone or hidden"))
        return nodes

    async def _trace(self, receipt: Receipt) -> Trace:
        try:
            return await self._bus.trace(receipt)
        except NotFound:  # that revision has expired, or an import has renumbered it
            return await self._bus.trace(receipt.id, producer=receipt.producer)


def _delivery(delivery: TracedDelivery) -> Node:
    facts: list[str] = [delivery.state]
    if delivery.attempts > 1:
        facts.append(f"in attempt {delivery.attempts}")
    if delivery.finished_at and delivery.delivered_at:
        facts.append(f"after {(delivery.finished_at - delivery.delivered_at).total_seconds():,.2f} s")
    if delivery.waits_for:
        facts.append(f"for {', '.join(delivery.waits_for)}")
    elif delivery.detail:
        facts.append(f"({delivery.detail})")
    return Node(f"to {delivery.agent}/{delivery.subscription}: {' '.join(facts)}", [Node(delivery.reason)])
