"""What every service shares: connection, requests, health, logging and shutdown."""

from sembus._runtime.running import run_service
from sembus._runtime.service import Service

__all__ = ["Service", "run_service"]
