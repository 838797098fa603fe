"""Drives the console in Chromium, by what a user sees.

with open_console(url) as console:
    console.go_to_pool("sandboxes")
    console.wait_for_text("ProbeFailed")
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from chromium import PATIENCE, Browser, chromium

LINK = "[...document.querySelectorAll(`${within} :is(a, button)`)].find(it => it.innerText.split(' / ').pop() === text)"


def card(title: str) -> str:
    """The selector of a part of the page, such as `Pods` or `Conditions`."""
    return f"section[aria-label='{title}']"


class Console:
    def __init__(self, browser: Browser) -> None:
        self.browser = browser

    def text(self, within: str = "body") -> str:
        return str(self.browser.run("return document.querySelector(within)?.innerText ?? ''", within=within))

    def wait_until(self, what: str, expression: str, **values: str) -> Any:
        """Polls an expression in the page until it is truthy, and returns it."""
        give_up = time.monotonic() + PATIENCE
        while not (found := self.browser.run(f"return {expression}", **values)):
            if time.monotonic() > give_up:
                raise AssertionError(f"gave up waiting until {what}; the page says:\n{self.text()}")
            time.sleep(0.1)
        return found

    def wait_for_text(self, text: str, within: str = "body") -> str:
        """Returns all the text of `within`, a selector, once it has this."""
        shown = "[document.querySelector(within)?.innerText].find(all => all?.includes(text))"
        return str(self.wait_until(f"{within} says {text!r}", shown, text=text, within=within))

    def click(self, text: str, within: str = "body") -> None:
        """Waits for the link or the button with this text. A pool's link may have its namespace before that."""
        clicked = f"[{LINK}].some(it => it && (it.click(), true))"
        self.wait_until(f"{within} has a link {text!r}", clicked, text=text, within=within)

    def go_to_pool(self, name: str) -> None:
        """From the list of pools."""
        self.click(name, card("Pools"))
        self.wait_for_text("Ready", card("Conditions"))

    def go_to_pod(self, name: str) -> None:
        """From its pool's page."""
        self.click(name, card("Pods"))
        self.wait_for_text("Requested", card("History"))


@contextmanager
def open_console(url: str) -> Iterator[Console]:
    """`url` is the address that `warmpod console` prints."""
    with chromium() as browser:
        browser.resize(1280, 800)
        browser.open(url)
        yield Console(browser)
