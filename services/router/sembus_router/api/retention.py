"""Requests that bound the log: retention rules, and forgetting."""

from sembus_core.log import LogReader, expiry
from sembus_core.nats import Connection
from sembus_core.protocol import retention as wire
from sembus_core.protocol.base import Empty
from sembus_router.api.forgetting import ForgetApi
from sembus_service import Service


class RetentionApi:
    def __init__(self, connection: Connection, log: LogReader) -> None:
        self._connection = connection
        self._log = log

    def serve(self, service: Service) -> None:
        service.handle(wire.RETAIN, self.retain, concurrency=1)
        service.handle(wire.RETENTION, self.retention)
        ForgetApi(self._connection, self._log).serve(service)

    async def retain(self, request: wire.RetainRequest, agent: str) -> wire.RetentionRule:
        self._connection.settings.require_operator(agent, "change what the bus keeps")
        change = wire.RuleChange(version=1, **request.model_dump(exclude_unset=True))
        await self._log.append(wire.TOPIC, agent, change)
        rules = (rule for rule in expiry.rules(self._log.revisions) if rule.type == request.type)
        return next(rules, wire.RetentionRule(type=request.type))

    async def retention(self, _request: Empty, _agent: str) -> wire.RetentionRules:
        await self._log.catch_up()
        return wire.RetentionRules(rules=expiry.rules(self._log.revisions))
