import shutil

import pytest
from selenium.webdriver import Keys

from tests.support.browser import chromium
from tests.support.messages import take
from tests.support.stack import Stack, eventually

pytestmark = pytest.mark.skipif(not shutil.which("chromedriver"), reason="chromedriver is not installed")

MARKUP = "<img src=x onerror=\"document.title='hacked'\"> the espresso machine leaks"


class Page:
    def __init__(self, browser):
        self.browser = browser

    async def shows(self, id, text):
        script = "return document.getElementById(arguments[0]).innerText"
        await eventually(lambda: text in self.browser.execute_script(script, id))

    def type(self, selector, *keys):
        field = self.browser.find_element("css selector", selector)
        field.clear()
        field.send_keys(*keys)

    async def press(self, id, label):
        """By keyboard. A redraw in between hands the focus on."""
        script = """const found = [...document.querySelectorAll(`#${arguments[0]} button`)]
                        .find((button) => button.textContent === arguments[1]);
                    found?.focus(); return Boolean(found);"""
        await eventually(lambda: self.browser.execute_script(script, id, label))
        self.browser.switch_to.active_element.send_keys(Keys.ENTER)


async def test_a_message_is_found_unmatched_taught_and_then_delivered(tmp_path):
    with Stack(tmp_path) as stack, chromium() as browser:
        async with stack.bus("office") as bus, stack.bus("local") as local:
            facilities = await bus.subscribe("facilities", "Ticket", semantic_match="building maintenance")
            page = Page(browser)
            browser.get(stack.http_url())
            await page.shows("health", "embedder lag")
            page.type("#try [name=text]", MARKUP)
            page.type("#try [name=type]", "Ticket", Keys.TAB, Keys.TAB, Keys.ENTER)
            await page.shows("verdicts", "under the threshold")
            await page.shows("unmatched", MARKUP)
            await page.press("unmatched", "facilities")
            await page.shows("subscriptions", "1 taught")
            page.type("#try [name=text]", "the espresso machine leaks again")
            await page.press("try", "Publish")
            await page.shows("traffic", "facilities 0.")
            [delivery] = await facilities.fetch(1, timeout=60)
            assert delivery.passage.text == "the espresso machine leaks again"

            await delivery._fail(OSError("no plumber"), 1, 0)
            await page.shows("dead", "no plumber")
            await page.press("dead", "Retry")
            assert (await take(facilities, 1))[0].id == delivery.id

            page.type("#search input", "espresso", Keys.ENTER)
            await page.shows("hits", "lexical")
            assert browser.find_element("css selector", "#hits mark").text == "espresso"

            await bus.cortex.register("office")
            await bus.cortex.observe("fixing things")
            await page.shows("agents", "office")
            await local.consensus.register("local")
            proposal = await bus.consensus.propose("buy", "a new machine")
            await page.press("votes", "Yes")
            assert (await bus.consensus.wait(proposal.id, 60)).status == "accepted"
        assert browser.title == "sembus" and not browser.find_elements("css selector", "main img")
        assert browser.get_log("browser") == []
