"""Headless Chromium, and a page driven as a person would: by what it shows, with real keys and clicks."""

import os
import shutil
import time

import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys

from tests.support.stack import wait_until

needs_browser = pytest.mark.skipif(not shutil.which("chromedriver"), reason="chromedriver is not installed")

_FLAGS = (
    *("--headless", "--disable-gpu", "--disable-dev-shm-usage", "--no-first-run"),
    # The browser's own housekeeping must not leave the machine.
    *("--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)
_FIND = """
    const [label, within, near] = arguments;
    const root = document.querySelector("dialog[open]") ?? document.querySelector(within);
    const rows = near ? [...root?.querySelectorAll("tr, li, article") ?? []] : [root];
    return rows.filter((row) => row?.innerText.includes(near ?? ""))
        .flatMap((row) => [...row.querySelectorAll("a, button:not([aria-disabled]), label, summary")])
        .map((node) => node.innerText.trim().startsWith(label) && (node.control ?? node)).find(Boolean);
"""


def chromium():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium") or ""
    for argument in (*_FLAGS, *(["--no-sandbox"] if os.geteuid() == 0 else [])):
        options.add_argument(argument)
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))


class Page:
    def __init__(self, browser, origin):
        self.browser, self.origin = browser, origin
        self.run = browser.execute_script
        self.resize(1440)

    def open(self, address="", origin=None):
        """Load the page anew, as from a shared link."""
        self.browser.get("about:blank")
        self.browser.get(f"{origin or self.origin}/#/{address}")

    def resize(self, width, height=900, scheme="light"):
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
        feature = {"name": "prefers-color-scheme", "value": scheme}
        self.browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": [feature]})

    def texts(self, selector):
        return self.run("return [...document.querySelectorAll(arguments[0])].map(n => n.innerText)", selector)

    def text(self, selector="body"):
        return " ".join(" ".join(self.texts(selector)).split())

    def shows(self, *texts, within="body", timeout=60):
        deadline = time.monotonic() + timeout
        while not all(text in self.text(within) for text in texts):
            assert time.monotonic() < deadline, f"{texts} not in {within} of: {self.text()[:3000]}"
            time.sleep(0.05)

    def control(self, label, within="body", near=None):
        """The link, button or field whose label starts so: in an open dialog, or the row with `near`."""
        return wait_until(lambda: self.run(_FIND, label, within, near))

    def keys(self, *keys):
        ActionChains(self.browser).send_keys(*keys).perform()

    def press(self, label, within="body", near=None):
        """By keyboard."""
        node = self.control(label, within, near)
        self.run("arguments[0].focus()", node)
        self.keys(Keys.SPACE if node.tag_name == "input" else Keys.ENTER)

    def type(self, label, *keys, within="body"):
        self.run("arguments[0].value = ''; arguments[0].focus()", self.control(label, within))
        self.keys(*keys)

    def pointer(self, node):
        return ActionChains(self.browser, duration=0).scroll_to_element(node).move_to_element(node)

    def script_errors(self):
        """What the browser has complained of, beside refused requests."""
        return [each["message"] for each in self.browser.get_log("browser") if each["source"] != "network"]
