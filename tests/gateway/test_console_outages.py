"""The console while parts of the bus fail, behind a proxy with TLS, and on a cluster."""

import asyncio
import time

import pytest
from selenium.webdriver import Keys

from tests.gateway.scenes import publish, sign_in, tokens, working
from tests.gateway.test_proxy import NGINX, proxied
from tests.support.browser import Page, needs_browser
from tests.support.stack import Stack, wait_until

pytestmark = [needs_browser, pytest.mark.slow]


def test_the_overview_warns_of_a_service_that_is_out(page, own_stack):
    page.open()
    page.shows("All services ready")
    own_stack.stop("router")
    try:
        page.shows("Not ready: router", "wait to be routed", within="main")
    finally:
        own_stack.start("router")
    wait_until(lambda: not page.texts("#outage"))


@pytest.mark.parametrize(("stop", "start"), [("kill", "start"), ("pause", "resume")])
def test_without_nats_the_overview_names_it_and_blames_no_service(page, own_stack, stop, start):
    page.open()
    page.shows("All services ready")
    getattr(own_stack, stop)("nats")
    try:
        page.shows("NATS is not available", within="main")
        page.open("health")
        page.shows("NATS not ready", within="#services")
        assert "router" not in page.text("#services, #health")
    finally:
        getattr(own_stack, start)("nats")
    page.shows("All services ready")


def test_with_two_routers_health_holds_steady_while_one_hangs(page, own_stack):
    second = own_stack.add_replica("router")
    page.open("health")
    page.shows("All services ready")
    own_stack.pause(second)
    try:
        seen, end = set(), time.monotonic() + 25
        while time.monotonic() < end:  # only time can show that nothing changes
            seen.add(page.text("#health"))
            time.sleep(0.2)
        assert seen == {"All services ready"}
        assert page.texts("#services b").count("router") == 1
        own_stack.resume(second)
        wait_until(lambda: page.texts("#services b").count("router") == 2)
    finally:
        own_stack.resume(second)
        own_stack.stop(second)


@pytest.mark.skipif(not NGINX, reason="needs nginx")
async def test_behind_a_proxy_with_tls_one_signs_in_and_an_answer_streams(
    page, own_stack, desk, kind, tmp_path
):
    go_on = asyncio.Event()
    await desk.subscribe("billing", kind, examples=["I want a refund"], group=kind)

    @desk.handles("billing")
    async def billing(artifact):
        yield "One moment."
        await go_on.wait()
        yield " Refunded."

    page.browser.execute_cdp_cmd("Security.setIgnoreCertificateErrors", {"ignore": True})
    own_stack.restart("gateway", env=tokens("ann"))
    try:
        with proxied(own_stack, tmp_path, {}) as http:
            origin = f"https://127.0.0.1:{http.base_url.port}"
            sign_in(page, origin, "ann", f"conversations/ann/first?group={kind}")
            async with working(desk):
                page.type("Message", "I want a refund", Keys.ENTER, within="#composer")
                await asyncio.to_thread(page.shows, "writing", "One moment.", within="#streaming")
                go_on.set()
                await asyncio.to_thread(page.shows, "One moment. Refunded.", "billing acked")
            own_stack.stop("gateway")
            page.shows("The gateway does not answer", within="#stale")  # and not nginx's page
    finally:
        own_stack.restart("gateway", env={"SEMBUS_HTTP_TOKENS": ""})


async def test_on_a_cluster_it_works_without_one_server_and_names_nats_without_two(browser, tmp_path):
    with Stack(tmp_path, env={"SEMBUS_EMBEDDER": "none"}, servers=3) as stack:
        async with stack.bus("desk") as bus:
            await bus.subscribe("urgent", "Ticket", where={"urgent": True})
            await publish(bus, "Ticket", "the lift is stuck")
        page = Page(browser, stack.http_url())
        page.open("queues/unmatched")
        page.shows("the lift is stuck")
        stack.kill("nats-2")

        def is_sent():
            """Until the servers have new leaders it may fail, and says so."""
            page.open("queues/unmatched?show=all")
            page.shows("the lift is stuck")
            if "left the queue" in page.text():
                return True
            page.press("desk/urgent", "#entries")
            return wait_until(lambda: page.text("#notice"), timeout=90).startswith("It now waits")

        wait_until(is_sent, timeout=180)
        page.open()
        page.shows("desk/urgent waiting", "All services ready")
        stack.kill("nats-3")
        page.shows("NATS is not available", within="main")
        page.browser.get("about:blank")
