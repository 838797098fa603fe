"""usage: measure_console.py URL NAMESPACE POOL PODS

Prints what the console's page of a pool of PODS pods costs, for `tests/bench/console.rs`. It reads WARMPOD_TOKEN.
"""

import os
import sys
from statistics import median

from chromium import Browser, chromium

LOADS = 7
WATCHED_SECONDS = 20
# It runs before the page's own scripts, and notes the frame in which every part has its data.
NOTE_THE_LOAD = """
    window.loaded = new Promise(done => new MutationObserver(() => {
        if (document.querySelector('.plots') && !document.querySelector('[aria-busy]')) {
            requestAnimationFrame(() => done(performance.now()));
        }
    }).observe(document, {childList: true, subtree: true, attributes: true}));
"""
BYTES = """
    const all = ['navigation', 'resource'].flatMap(type => performance.getEntriesByType(type));
    const bytes = (isData) => all.filter(it => it.name.includes('/v1/') === isData).map(it => it.transferSize);
    return [false, true].map(isData => bytes(isData).reduce((a, b) => a + b, 0));
"""
WATCH = """
    performance.clearResourceTimings();
    await new Promise(done => setTimeout(done, seconds * 1000));
    return performance.getEntriesByType('resource').map(it => [it.name, it.duration, it.transferSize]);
"""


def figure(what: str, value: str) -> None:
    print(f"  {what:<52}{value:>10}")


def busy_seconds(browser: Browser) -> float:
    metrics = browser.devtools("Performance.getMetrics")["metrics"]
    return float(next(metric["value"] for metric in metrics if metric["name"] == "TaskDuration"))


def measure_loads(browser: Browser, url: str) -> None:
    times = []
    for _ in range(LOADS):
        browser.open("about:blank")
        browser.devtools("Network.clearBrowserCache")
        browser.open(url)
        times.append(browser.run("return loaded"))
    figure(f"load with an empty cache, median of {LOADS}", f"{median(times):.0f} ms")
    figure("the slowest of those", f"{max(times):.0f} ms")
    for what, size in zip(("the console's files", "data for a load"), browser.run(BYTES), strict=True):
        figure(what, f"{size / 1000:.0f} kB")
    figure("elements on the page", str(browser.run("return document.querySelectorAll('*').length")))


def measure_refreshes(browser: Browser, pool: str) -> None:
    browser.devtools("Performance.enable", timeDomain="threadTicks")
    before = busy_seconds(browser)
    calls = browser.run(WATCH, seconds=str(WATCHED_SECONDS))
    busy = busy_seconds(browser) - before
    # The call that counts the pods is the only one that grows with them.
    counts = [took for name, took, _ in calls if name.endswith(f"/pools/{pool}")]
    lists = [took for name, took, _ in calls if "pageSize" in name]
    figure(f"refreshes in {WATCHED_SECONDS} s", str(len(counts)))
    figure("the call that counts the pods, median", f"{median(counts):.0f} ms")
    figure("a page of a list, median", f"{median(lists):.0f} ms")
    figure("data for a refresh", f"{sum(size for _, _, size in calls) / len(counts) / 1000:.0f} kB")
    figure("the page's CPU time for a refresh", f"{busy / len(counts) * 1000:.0f} ms")


def main(url: str, namespace: str, pool: str, pods: str) -> None:
    with chromium() as browser:
        browser.resize(1280, 800)
        browser.devtools("Page.addScriptToEvaluateOnNewDocument", source=NOTE_THE_LOAD)
        measure_loads(browser, f"{url}/console/?namespace={namespace}&pool={pool}#token={os.environ['WARMPOD_TOKEN']}")
        if f"{int(pods):,} pods of" not in browser.run("return document.body.innerText"):
            sys.exit(f"the page does not count {pods} pods")
        measure_refreshes(browser, pool)


if __name__ == "__main__":
    if len(sys.argv) != 5:
        sys.exit(__doc__)
    main(*sys.argv[1:])
