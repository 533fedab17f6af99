"""Requests that bound the log: retention rules, and forgetting in bulk."""

from collections import Counter

from sembus_core.errors import InvalidInput
from sembus_core.log import LogReader, expiry
from sembus_core.log.listing import Listing
from sembus_core.nats import Connection, Outgoing
from sembus_core.protocol import retention as wire
from sembus_core.protocol.artifacts import digest
from sembus_core.protocol.base import Empty
from sembus_service import Service


class RetentionApi:
    def __init__(self, connection: Connection, log: LogReader) -> None:
        self._connection = connection
        self._log = log

    def serve(self, service: Service) -> None:
        service.handle(wire.RETAIN, self.retain, concurrency=1)
        service.handle(wire.RETENTION, self.retention)
        service.handle(wire.FORGET_MANY, self.forget_many, concurrency=1)

    async def retain(self, request: wire.RetainRequest, agent: str) -> wire.RetentionRule:
        self._connection.settings.require_operator(agent, "change what the bus keeps")
        change = wire.RuleChange(version=1, **request.model_dump(exclude_unset=True))
        await self._log.append(wire.TOPIC, agent, change)
        rules = (rule for rule in expiry.rules(self._log.revisions) if rule.type == request.type)
        return next(rules, wire.RetentionRule(type=request.type))

    async def retention(self, _request: Empty, _agent: str) -> wire.RetentionRules:
        await self._log.catch_up()
        return wire.RetentionRules(rules=expiry.rules(self._log.revisions))

    async def forget_many(self, request: wire.ForgetRequest, agent: str) -> wire.ForgetReport:
        connection, log = self._connection, self._log
        operator = connection.settings.is_operator(agent)
        if request.producer not in (None, agent):
            connection.settings.require_operator(agent, "forget another agent's artifacts")
        producer = request.producer if operator else agent
        position = await log.catch_up()
        if request.confirm is not None:
            if request.confirm > position:
                raise InvalidInput(
                    "`confirm` is not the position of an earlier reply; count again without it"
                )
            position = request.confirm
        counts: Counter[str] = Counter()
        async for window in Listing(log, request, None if operator else agent, position).windows():
            # One that was replaced since the count is not what the caller agreed to.
            found = [
                a for row, a in window.found if a.revision == row.sequence and producer in (None, a.producer)
            ]
            counts.update(artifact.producer for artifact in found)
            if request.confirm is not None:
                stream, subjects = connection.streams.log, connection.subjects
                await connection.store_many(
                    [
                        Outgoing(stream, subjects.forget(each.producer), digest(each.id).encode())
                        for each in found
                    ]
                )
        return wire.ForgetReport(count=counts.total(), producers=dict(counts), position=position)
