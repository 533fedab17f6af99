"""What every service shares: connection, requests, health, logging and shutdown."""

from sembus_service.runner import run_service
from sembus_service.service import Service

__all__ = ["Service", "run_service"]
