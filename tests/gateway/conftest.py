import httpx
import pytest

from tests.support.browser import Page, chromium
from tests.support.stack import Stack


@pytest.fixture
def http(stack, unique):
    headers = {"Sembus-Agent": unique("agent")}
    with httpx.Client(
        base_url=f"{stack.http_url()}/v1", headers=headers, timeout=60, trust_env=False
    ) as client:
        yield client


@pytest.fixture
def post(http):
    def post(path, **body):
        response = http.post(f"/{path}", json=body)
        assert response.status_code == 200, response.text
        return response.json()

    return post


@pytest.fixture(scope="module")
def own_stack(tmp_path_factory):
    """A bus for one file's tests. It starts empty, and they may pause and stop its parts."""
    with Stack(tmp_path_factory.mktemp("console")) as stack:
        yield stack


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(own_stack, browser):
    page = Page(browser, own_stack.http_url())
    yield page
    page.run("try { sessionStorage.clear() } catch {}")
    browser.get("about:blank")
    assert page.script_errors() == []


@pytest.fixture
async def desk(own_stack, unique):
    """An agent on the console's bus."""
    async with own_stack.bus(unique("desk")) as bus:
        yield bus
