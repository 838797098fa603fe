"""Checks the console in Chromium. `tests/scenarios/console.rs` runs it.

The first line of input describes the installation. To have it changed, this prints `please ACTION`, and reads a line.
"""

import json
import sys
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from chromium import ENTER, ESCAPE, LEFT, TAB, chromium
from console import Console, card
from expect import expect

CONTRAST = (Path(__file__).parent / "contrast.js").read_text()
FOCUSED = "const it = document.activeElement; return it.ariaLabel ?? it.innerText"
# For longer than the console rests between two refreshes.
CALLS_IN_A_WHILE = """
    const [calls, real] = [[], fetch];
    window.fetch = (...call) => (calls.push(String(call[0])), real(...call));
    await new Promise(done => setTimeout(done, 3000));
    window.fetch = real;
    return calls;
"""


@dataclass
class Bed:
    url: str
    namespace: str
    # Tokens. The owner has every right in the namespace, the auditor may list everywhere, and the guest one pool.
    owner: str
    auditor: str
    guest: str
    # It is in an image's name, a condition, a key and an annotation, and later in a report.
    markup: str
    leased_pod: str
    free_pod: str
    agent_token: str


def please(action: str) -> None:
    print(f"please {action}", flush=True)
    sys.stdin.readline()


def tab_to(console: Console, name: str) -> None:
    for _ in range(80):
        console.browser.press(TAB)
        if console.browser.run(FOCUSED).startswith(name):
            ring = console.browser.run("return getComputedStyle(document.activeElement).outlineStyle")
            return expect(f"Tab reaches {name}, and shows it", ring, "solid")
    sys.exit(f"not so: Tab reaches {name}")


def check_looks(console: Console, page: str) -> None:
    browser = console.browser
    for scheme in ("dark", "light"):
        browser.prefer(scheme)
        seen = browser.run(CONTRAST)
        found = [seen["background"] < 0.1, seen["count"] > 5, seen["faint"]]
        expect(f"{page} is legible in {scheme}", found, [scheme == "dark", True, []])
    browser.resize(360, 800)
    overflow = "const it = document.documentElement; return Math.max(0, it.scrollWidth - it.clientWidth)"
    expect(f"{page} fits a narrow window", browser.run(overflow), 0)
    browser.resize(1280, 800)


def check_markup(console: Console, bed: Bed, *places: str) -> None:
    for place in places:
        console.wait_for_text(bed.markup, place)
    made = "return [document.querySelectorAll('main :is(img, script)').length, window.ran ?? false]"
    expect(f"markup stays text in {', '.join(places)}", console.browser.run(made), [0, False])
    page = console.browser.run("return document.documentElement.outerHTML")
    expect("no token is on the page", [token in page for token in (bed.agent_token, bed.owner)], [False, False])


def check_signing_in(console: Console, bed: Bed) -> None:
    browser = console.browser
    browser.open(bed.url)
    console.wait_for_text("warmpod console")
    expect("the root leads to the console", browser.run("return location.pathname"), "/console/")
    check_looks(console, "the sign-in")
    browser.press(f"nonsense{ENTER}")
    console.wait_for_text("That token was not accepted")
    browser.devtools("Input.insertText", text=bed.auditor)
    browser.press(ENTER)
    console.wait_for_text("Pools in all namespaces")
    console.wait_for_text(f"{bed.namespace} / sandboxes", card("Pools"))
    console.click("Sign out")
    expect("signing out forgets the token", browser.run("return sessionStorage.length"), 0)


def check_rights(console: Console, bed: Bed) -> None:
    console.browser.open(f"{bed.url}/console/#token={bed.guest}")
    console.wait_for_text(f"lacks the verb `list` on warmpools/leases in namespace {bed.namespace}")
    console.browser.run("document.querySelector('main input').focus()")
    console.browser.press(f"{bed.namespace}{TAB}sandboxes{ENTER}")
    console.go_to_pod(bed.free_pod)
    console.wait_for_text("UID", card("Pod"))
    expect("a guest sees a pod of the one pool", console.text("h1"), bed.free_pod)
    console.browser.open(f"{bed.url}/console/?namespace={bed.namespace}&pool=zz-broken")
    console.wait_for_text("You may not see this")
    expect("and nothing of another pool", bed.markup in console.text(), False)


def check_the_token(console: Console, bed: Bed) -> None:
    browser = console.browser
    browser.open(f"{bed.url}/console/#token={bed.owner}&namespace={bed.namespace}")
    console.wait_for_text(f"Pools in {bed.namespace}")
    history = [entry["url"] for entry in browser.devtools("Page.getNavigationHistory")["entries"]]
    expect("the address has only the namespace", history[-1], f"{bed.url}/console/?namespace={bed.namespace}")
    expect("the tab's history has no token", [url for url in history if "token" in url], [])
    stores = "return [Object.values(sessionStorage), localStorage.length, await indexedDB.databases()]"
    expect("only sessionStorage has the token", browser.run(stores) == [[bed.owner], 0, []], True)
    expect("there is no cookie", browser.devtools("Storage.getCookies")["cookies"], [])
    expect("all namespaces are not offered", browser.run("return document.querySelector('[href$=\"=-\"]')"), None)
    markup = "try { document.body.innerHTML = '<b>' } catch (error) { return error.name }"
    expect("the browser refuses to make markup of a string", browser.run(markup), "TypeError")


def check_the_pools(console: Console, bed: Bed) -> None:
    check_markup(console, bed, card("Pools"))
    names = "return [...document.querySelectorAll('td .name')].map(it => it.innerText)"
    expect("the pool in trouble is first", console.browser.run(names), ["zz-broken", "sandboxes"])
    check_looks(console, "the list of pools")
    tab_to(console, "Filter")
    console.browser.press("sand")
    expect("the filter narrows the list", console.browser.run(names), ["sandboxes"])
    tab_to(console, "sandboxes")
    console.browser.press(ENTER)


def check_a_pool(console: Console, bed: Bed) -> None:
    browser = console.browser
    check_markup(console, bed, card("Leases"))
    console.wait_for_text(bed.free_pod, card("Pods"))
    console.wait_for_text("node-", card("Nodes"))
    console.wait_for_text("Nobody is waiting", card("Queue"))
    console.wait_until("there are three plots", "document.querySelectorAll('.plot:has(path.line)').length === 3")
    expect("a new page starts at its heading", browser.run(FOCUSED), "sandboxes")
    check_looks(console, "a pool")

    tab_to(console, "6h")
    browser.press(ENTER)
    expect("a window has an address", browser.run("return location.search.endsWith('&window=6h')"), True)
    console.wait_until("its plots have come", "!document.querySelector('[aria-busy]')")
    tab_to(console, "Hit rate over time: 100%")
    browser.press(LEFT)
    console.wait_until("an arrow key picks a point", "document.querySelectorAll('.cursor').length === 3")
    browser.press(ESCAPE)
    console.click("Table")
    console.wait_for_text("100%", "table[aria-label=Usage]")
    console.click("Leased 1", card("Pods"))
    pods = f'document.querySelector("{card("Pods")}").innerText'
    console.wait_until("only the leased pod is listed", f"!{pods}.includes(free)", free=bed.free_pod)
    browser.back()
    console.wait_for_text(bed.free_pod, card("Pods"))


def check_live_changes(console: Console, bed: Bed) -> None:
    browser = console.browser
    tab_to(console, "Find a lease")
    browser.press("half")
    please("take the last pod, and queue for another")
    console.wait_for_text("low priority", card("Queue"))
    console.wait_for_text("AtMax", ".title")
    expect(
        "an update leaves the focus and the typing alone", browser.run("return document.activeElement.value"), "half"
    )

    select = "const it = document.querySelector(within); it.scrollIntoView(); getSelection().selectAllChildren(it)"
    browser.run(select, within=f"{card('Leases')} td code")
    state = "return [String(getSelection()), scrollY]"
    selected, scrolled = browser.run(state)
    please("leave the queue")
    console.wait_for_text("Nobody is waiting", card("Queue"))
    selected_now, scrolled_now = browser.run(state)
    expect("it leaves a selected ID alone", [len(selected), selected_now], [36, selected])
    # The browser makes up for the queue's change in height.
    expect("and the scroll", [scrolled > 400, abs(scrolled_now - scrolled) < 100], [True, True])

    with browser.minimized():
        console.wait_until("the tab is hidden", "document.hidden")
        expect("a hidden tab calls nothing", browser.run(CALLS_IN_A_WHILE), [])


def check_a_pod(console: Console, bed: Bed) -> None:
    console.go_to_pod(bed.leased_pod)
    please("report the pod")
    check_markup(console, bed, card("History"), card("Lease"))
    column = "return [...document.querySelectorAll('td .state')].map(it => it.innerText)"
    steps = [step for step in console.browser.run(column) if step in ("Requested", "Ready", "Leased", "Suspected")]
    expect("its history is in order", steps, ["Requested", "Ready", "Leased", "Suspected"])
    check_looks(console, "a pod")


def check_paging(console: Console) -> None:
    """The report has made the pool's events more than a page."""
    console.click("sandboxes", "nav")
    console.wait_for_text("Suspected", card("Events"))
    console.click("Earlier", card("Events"))
    console.wait_until("the next page has come", "!document.querySelector('[aria-busy]')")
    events = console.text(card("Events"))
    expect("the next page has the earlier events", ["sandboxes-" in events, "Suspected" in events], [True, False])


def check_a_broken_pool(console: Console, bed: Bed) -> None:
    console.browser.open(f"{bed.url}/console/?namespace={bed.namespace}&pool=zz-broken")
    check_markup(console, bed, ".notice", card("Conditions"), card("Settings"))
    check_looks(console, "a broken pool")


def check_an_outage(console: Console, bed: Bed) -> None:
    please("stop the cache")
    console.wait_for_text("Stale since", card("Conditions"))
    console.wait_for_text("Not up to date", "[role=alert]")
    expect("stale data stays", bed.markup in console.text(card("Settings")), True)
    please("start the cache with --auth none")
    console.wait_until("the console has recovered", "!document.querySelector('.stale, [role=alert] .bad')")

    console.browser.run("sessionStorage.clear()")
    console.browser.open(f"{bed.url}/console/?namespace=empty")
    console.wait_for_text("No pools here yet")
    expect("--auth none needs no sign-in", "Sign" in console.text(), False)

    console.browser.open(f"{bed.url}/console/#token=soon-refused&namespace={bed.namespace}")
    console.wait_for_text("sandboxes", card("Pools"))
    please("stop the cache")
    please("start the cache")
    console.wait_for_text("Your sign-in has expired")
    expect("a refused token is forgotten", console.browser.run("return sessionStorage.length"), 0)


def check_the_logs(console: Console, bed: Bed) -> None:
    requests = [event["request"] for event in console.browser.network_events("requestWillBeSent")]
    requests = [request for request in requests if urlsplit(request["url"]).scheme not in ("data", "chrome")]
    calls = {(request["method"], urlsplit(request["url"]).netloc) for request in requests}
    expect("it only reads, and only from its own origin", calls, {("GET", urlsplit(bed.url).netloc)})
    expect("no address has a token", any(bed.owner in request["url"] for request in requests), False)
    # Chromium logs each refused call, and these checks cause some. One of them also tries to make markup.
    errors = [error for error in console.browser.errors() if not ("/v1/" in error and "Failed to load" in error)]
    expect("nothing else was logged as an error", ["TrustedHTML" in error or error for error in errors], [True])


def main() -> None:
    bed = Bed(**json.loads(sys.stdin.readline()))
    with chromium(log_network=True) as browser:
        browser.resize(1280, 800)
        console = Console(browser)
        check_signing_in(console, bed)
        check_rights(console, bed)
        check_the_token(console, bed)
        check_the_pools(console, bed)
        check_a_pool(console, bed)
        check_live_changes(console, bed)
        check_a_pod(console, bed)
        check_paging(console)
        check_a_broken_pool(console, bed)
        check_an_outage(console, bed)
        check_the_logs(console, bed)


if __name__ == "__main__":
    main()
