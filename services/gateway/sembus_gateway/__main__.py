"""Wire the gateway."""

from sembus import Bus
from sembus_core.settings import is_loopback
from sembus_gateway.access import Policy
from sembus_gateway.app import application
from sembus_gateway.settings import GatewaySettings
from sembus_service import Service, run_service


async def wire(service: Service) -> None:
    settings = service.settings
    tokens = GatewaySettings.load().http_tokens
    # Where NATS asks for passwords, the gateway must be no way around them.
    secured = tokens or settings.auth_file or settings.operators is not None
    policy = Policy(tokens, not secured and is_loopback(settings.http_host), settings.auth_file)
    bus = await service.attempt("connecting", Bus(agent=service.name).connect)
    service.resources.push_async_callback(bus.close)
    service.http.mount("/", application(service.connection, policy, bus))


if __name__ == "__main__":
    run_service("gateway", wire)
