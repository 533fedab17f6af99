import httpx
import pytest


@pytest.fixture
def http(stack, unique):
    headers = {"Sembus-Agent": unique("agent")}
    with httpx.Client(
        base_url=f"{stack.http_url()}/v1", headers=headers, timeout=60, trust_env=False
    ) as client:
        yield client
