"""Wire the gateway."""

from sembus._local.ports import is_loopback
from sembus._runtime import Service, run_service

from .access import Policy
from .app import application
from .settings import GatewaySettings


async def wire(service: Service) -> None:
    settings, tokens = service.settings, GatewaySettings.load().http_tokens
    # Where NATS asks for passwords, the gateway must be no way around them.
    trusting = not tokens and settings.operators is None and is_loopback(settings.http_host)
    service.http.mount("/", application(service.link, Policy(tokens, trusting)))


if __name__ == "__main__":
    run_service("gateway", wire)
