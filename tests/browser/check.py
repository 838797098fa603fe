"""usage: check.py ONE TWO [ONE TWO]...

Checks in Chromium that two sandboxes' pages work, and are kept apart. ONE and TWO are URLs under `localhost`, of
`server.py PORT one` in one sandbox and of `server.py PORT two` in another.
"""

import json
import sys
from urllib.parse import urlsplit

from chromium import Browser, chromium
from expect import expect

# How the agent's tokens, Kubernetes' tokens and E2B's keys start.
TOKEN_MARKS = ["wpa_", "eyJ", "e2b_"]
FRAME = """
    const frame = Object.assign(document.createElement('iframe'), {src: url});
    await new Promise(loaded => { frame.onload = loaded; document.body.append(frame) });
    try { return frame.contentWindow.document.title } catch (error) { return error.name }
"""
SOCKET = """
    const socket = new WebSocket(url.replace('http', 'ws') + 'socket');
    socket.onopen = () => socket.send('hello');
    return new Promise(done => { socket.onmessage = event => done(event.data); socket.onerror = () => done('refused') });
"""
FETCH = "try { return await (await fetch(url, {credentials: 'include'})).text() } catch (error) { return error.name }"


def host_of(url: str) -> str:
    return urlsplit(url).hostname or ""


def domain_of(url: str) -> str:
    return host_of(url).partition(".")[2]


def check_that_it_works(browser: Browser, url: str, name: str) -> None:
    browser.open(url)
    shown = """return [document.title, getComputedStyle(document.querySelector('h1')).color,
        document.body.dataset.script, document.images[0].naturalWidth]"""
    expect("a page loads with its style, script and image", browser.run(shown), [name, "rgb(1, 2, 3)", "ran", 7])
    expect("a WebSocket echoes", browser.run(SOCKET, url=url), "hello")
    events = "const it = new EventSource('/events'); return new Promise(done => it.onmessage = e => done(e.data))"
    expect("events stream", browser.run(events), "tick")
    upload = (
        "const it = await fetch('/', {method: 'POST', body: new Uint8Array(1e6)}); return [it.status, await it.text()]"
    )
    expect("a POST passes the server's check of its origin", browser.run(upload), [200, "1000000"])


def check_cookies_and_storage(browser: Browser, one: str, two: str) -> None:
    browser.open(f"{one}login?{domain_of(one)}")
    expect("a redirect to the server's own address comes back", browser.run("return location.href"), one)
    browser.run("localStorage.note = sessionStorage.note = 'one'; document.cookie = 'note=one'")
    # A script can widen its own cookie to any domain but a public suffix, and no proxy can stop it.
    if domain_of(one) == "localhost":
        browser.run("document.cookie = 'wide=one; Domain=localhost'")
    state = "return [document.cookie, localStorage.length, sessionStorage.length]"

    browser.open(two)
    expect("another sandbox has none of its cookies or storage", browser.run(state), ["", 0, 0])
    browser.run("await fetch('/logout')")
    browser.open(one)
    expect("and cannot clear them", browser.run(state), ["session=one; note=one", 1, 1])


def check_pages(browser: Browser, one: str, two: str) -> None:
    browser.open(one)
    expect("a page reads its own frame", browser.run(FRAME, url=one), "one")
    expect("it cannot read another sandbox's", browser.run(FRAME, url=two), "SecurityError")
    expect("or fetch it", browser.run(FETCH, url=two), "TypeError")
    widen = "try { document.domain = domain } catch {} return document.domain"
    expect("or widen its origin", browser.run(widen, domain=domain_of(one)), host_of(one))


def check_what_the_servers_saw(browser: Browser, one: str, two: str) -> None:
    seen = {}
    for url in (one, two):
        browser.open(url)
        seen[url] = json.loads(browser.run(FETCH, url="/seen"))
    expect("no server saw a token", [mark for mark in TOKEN_MARKS if mark in json.dumps(seen)], [])
    expect("or another's cookie", [it["cookie"] for it in seen[two] if "cookie" in it], [])
    framed = [it.get("referer") for it in seen[two] if it.get("sec-fetch-dest") == "iframe"]
    expect("or another's URL as a referrer", set(framed), {None})
    expect("a server can still refuse another origin's socket", browser.run(SOCKET, url=one), "refused")


def main(urls: list[str]) -> None:
    if not urls or len(urls) % 2:
        sys.exit(__doc__)
    urls = [url.rstrip("/") + "/" for url in urls]
    with chromium() as browser:
        for one, two in zip(urls[::2], urls[1::2], strict=True):
            check_that_it_works(browser, one, "one")
            check_that_it_works(browser, two, "two")
            check_cookies_and_storage(browser, one, two)
            check_pages(browser, one, two)
            check_what_the_servers_saw(browser, one, two)


if __name__ == "__main__":
    main(sys.argv[1:])
