"""Every page of the console on a busy bus: wide and narrow, light and dark, and under axe.

CONSOLE_PICTURES=FOLDER keeps a picture of each. docs/dashboard.png is the wide, light overview.
"""

import asyncio
import base64
import csv
import os
import shutil
import subprocess
from importlib.resources import files
from pathlib import Path

import pytest

from sembus import Artifact, Batch, Join
from tests.gateway.scenes import MARKUP, RECIPES, TEAMS, fail_all, publish
from tests.support.browser import needs_browser
from tests.support.messages import take
from tests.support.stack import wait_until

pytestmark = [needs_browser, pytest.mark.slow]

AXE = """axe.run().then(({violations}) => arguments[0](violations
    .filter(({impact}) => ["serious", "critical"].includes(impact))
    .map(({id, nodes}) => `${id}: ${nodes[0].html.slice(0, 200)}`)))"""
DOES = {
    "billing": "Refunds, invoices and charges.",
    "security": "Break-ins, leaked keys and suspicious logins.",
    "shipping": "Parcels, couriers and addresses.",
    "bugs": "Crashes and errors in the app.",
}
# Each page's address, what to press or type there, and what it shows at the end.
PAGES = {
    "overview": (
        "",
        [("Message", "You billed me twice for one parcel"), ("Type", "Ticket"), "Explain"],
        "would take it",
    ),
    "messages": ("artifacts", [], "Next"),
    "search": ("artifacts?q=package+never+arrived", [], "helpdesk/shipping"),
    "artifact": ("artifacts/helpdesk/T-1", ["Explain"], "Refund issued"),
    "odd-artifact": ("artifacts/helpdesk/a%2Fb%20%3F%23%25", [], "9007199254740993"),
    "send": ("artifacts/helpdesk/T-1", ["Send to a team"], "Teach it too"),
    "subscriptions": ("subscriptions", [], "open join"),
    "subscription": ("subscriptions/helpdesk/billing", [], "it would take"),
    "editor": ("subscriptions/helpdesk/bugs/edit", [("Examples", "a parcel"), "Preview"], "would lose"),
    "new": ("subscribe", ["Filters, time limits"], "Escalate to"),
    "groups": ("groups", [], "4 members"),
    "group": ("groups/desk", ["Day by day", "Edit"], "New member"),
    "cluster": ("groups/desk", ["New member"], "first worker"),
    "learning": ("groups/desk", ["Learn"], "Outcome"),
    "conversations": ("conversations", [], "customer-17"),
    "thread": ("conversations/local/customer-17", [], "thread moved"),
    "found": ("artifacts?team=billing&state=waiting&from=2020-01-01", [], "helpdesk/billing waiting"),
    "end": ("subscriptions/helpdesk/billing", ["End"], "The dead queue"),
    "unmatched": ("queues/unmatched", [], "Other"),
    "dead": ("queues/dead", [], "courier"),
    "rejected": ("queues/rejected", [], "open"),
    "review": ("review", ["s Skip"], "Nobody"),
    "schedules": ("schedules", [], "Europe/Berlin"),
    "agents": ("agents", [("Subject", "refunds"), "Ask"], "Its closest message"),
    "votes": ("votes", ["By helpdesk"], "Too costly"),
    "health": ("health", [], "Passages"),
}


async def converse(bus, teams):
    for text, name, answer in (
        ("I want a refund for my order", "billing", "Which order is it?"),
        ("the second one", "billing", "It is refunded."),
        ("And where is my parcel?", "shipping", "It comes on Friday."),
    ):
        receipt = await bus.acting_as("local").publish(
            text, type="Ticket", thread="customer-17", question=True
        )
        await bus.settle(120)
        for delivery in await teams[name].fetch(10):
            if delivery.artifact.id == receipt.id:
                await delivery.reply(answer)
            await delivery.ack()


async def make_busy(stack):
    lines = files("sembus._demo").joinpath("tickets.csv").read_text(encoding="utf-8").splitlines()
    async with stack.bus("helpdesk") as bus:
        teams = {
            name: await bus.subscribe(
                name, "Ticket", examples=TEAMS[name], description=DOES[name], group="desk"
            )
            for name in TEAMS
        }
        await bus.subscribe("merge", ["Refund", "Receipt"], join=Join(by="ticket", within=3600))
        await bus.subscribe("digest", "Refund", batch=Batch(size=20, wait=3600))
        await bus.schedule(
            "nightly", {"job": "sweep"}, type="Tick", cron="0 3 * * *", timezone="Europe/Berlin"
        )
        await bus.retain("Tick", max_age=30 * 86400)
        for name in (*TEAMS, "local", "helpdesk"):
            await bus.consensus.register(name)
            await bus.cortex.register(name)
        for name, examples in TEAMS.items():
            await bus.acting_as(name).cortex.observe(examples[0])
        for kind, rationale in {
            "hiring": "Add a night shift",
            "policy": "Refund crushed parcels at once",
        }.items():
            proposal = await bus.consensus.propose(kind, rationale, timeout=3 * 86400)
            await bus.acting_as("shipping").consensus.vote(proposal.id, True)
            for name in ("billing", "bugs")[: 1 + (kind == "hiring")]:
                await bus.acting_as(name).consensus.vote(proposal.id, False, reason="Too costly")
        odd = {"text": MARKUP, "word": "x" * 500, "order": 9007199254740993, "lines": [{"sku": 1}]}
        await bus.publish(odd, type="Ticket", id="a/b ?#%")
        await bus._session.connection.nc.request("sembus.publish.sensor.Report", b"\xff not text")
        await bus.publish("I was charged", type="Ticket", id="T-1")
        first = await bus.publish(
            "I was charged twice after the app froze", type="Ticket", id="T-1", tags=["web"]
        )
        await bus.publish({"text": "Refund issued", "ticket": "T-1"}, type="Refund", caused_by=first)
        await converse(bus, teams)
        await publish(bus, "Ticket", *RECIPES)
        await bus.publish("The driver went to the wrong address", type="Ticket", id="T-2")
        await bus.settle(120)
        await bus.assign("billing", first)
        await fail_all(bus, "shipping", 1, "the courier's API did not answer")
        tickets = reversed(list(csv.DictReader(lines[1:])))
        await bus.publish_many(Artifact(type="Ticket", id=f"W-{t['id']}", payload=t["text"]) for t in tickets)
        await bus.settle(120)
        await bus.teach("billing", text="Why is there a fee on my statement?")
        await bus.assign("security", await bus.publish("A page shows a login error", type="Ticket"))
        for name in ("security", "bugs"):
            [info] = [info for info in await bus.subscriptions() if info.name == name]
            await take(teams[name], info.pending)


@pytest.fixture(scope="module", autouse=True)
def busy(own_stack):
    asyncio.run(make_busy(own_stack))


@pytest.fixture(scope="module")
def axe(tmp_path_factory):
    if not shutil.which("npm"):
        pytest.skip("axe-core comes through npm, and Node.js is not installed")
    folder = tmp_path_factory.mktemp("axe")
    command = ["npm", "install", "--no-audit", "--no-fund", "--prefix", folder, "axe-core@4"]
    subprocess.run(command, check=True, capture_output=True)
    return (folder / "node_modules" / "axe-core" / "axe.min.js").read_text()


def keep_picture(page, name, width):
    if folder := os.environ.get("CONSOLE_PICTURES"):
        page.run("scrollTo(0, 0)")
        height = min(page.run("return document.documentElement.scrollHeight"), 2400)
        options = {
            "captureBeyondViewport": True,
            "clip": {"x": 0, "y": 0, "width": width, "height": height, "scale": 1},
        }
        picture = page.browser.execute_cdp_cmd("Page.captureScreenshot", options)
        Path(folder, f"{name}.png").write_bytes(base64.b64decode(picture["data"]))


@pytest.mark.parametrize("name", PAGES)
def test_a_page_works_by_keyboard_fits_and_has_no_serious_finding(page, axe, name):
    address, steps, text = PAGES[name]
    page.open(address)
    for step in steps:
        page.press(step, "main") if isinstance(step, str) else page.type(*step, within="main")
    page.shows(text, within="main")
    wait_until(lambda: "Loading" not in page.text())
    assert page.texts(".problem[role=alert]") == [] and not page.texts("main img")
    page.run(axe)
    for width, scheme in ((1440, "light"), (400, "dark"), (1440, "dark"), (400, "light")):
        page.resize(width, scheme=scheme)
        keep_picture(page, f"{name}-{width}-{scheme}", width)
        assert page.run("return document.body.scrollWidth - document.body.clientWidth") == 0
        assert page.browser.execute_async_script(AXE) == [], (width, scheme)
