"""The dashboard and the alert rules, against the Prometheus that scrapes the stack."""

import json
import math
import re
import time

import pytest
import yaml
from stack import (
    ADAPTERS,
    REPO,
    SERVICES,
    acquire,
    create_pool,
    eventually,
    instant,
    kubectl,
    prometheus,
    ready_pods,
    release,
    try_acquire,
)

DASHBOARD = json.loads((REPO / "deploy/dashboards/warmpod.json").read_text())
PANELS = {panel["title"]: panel for panel in DASHBOARD["panels"] if panel["type"] != "row"}
RULES = yaml.safe_load((REPO / "deploy/dashboards/alerts.yml").read_text())["groups"][0]["rules"]
# As Grafana fills them in, for a 5 s scrape interval and "All".
VARIABLES = {"$__rate_interval": "20s", "$__range": "30m", "$namespace": ".*", "$pool": ".*"}


def interpolate(expression):
    return re.sub(r"\$\w+", lambda name: VARIABLES[name[0]], expression)


@pytest.fixture(scope="module")
def plot(stack, evicted_pod):
    """Provokes all that the dashboard shows. Gives each line's peak for a target, by its legend."""

    def peaks(target):
        query = interpolate(target["expr"])
        lines = {}
        result = prometheus("query_range", query=query, start=stack, end=time.time(), step=5)
        for series in result["result"]:
            legend = target["legendFormat"].replace("{{", "{").replace("}}", "}")
            values = [float(value) for _, value in series["values"]]
            if finite := [value for value in values if math.isfinite(value)]:
                lines[legend.format_map(series["metric"])] = max(finite)
        return lines

    def shows(title, line):
        return peaks(PANELS[title]["targets"][0]).get(line, 0) > 0

    def a_scrape_sees_a_caller_wait():
        assert try_acquire("single", wait="3s")["error"]["reason"] == "POOL_AT_MAX"
        waiting = shows("Waiting callers by pool", "default/single")
        return waiting and shows("Pods by state", "leased") and shows("Refusals", "POOL_AT_MAX")

    eventually(lambda: ready_pods("example"))
    release(acquire("example"))

    create_pool("single", warm=0, max=1)
    held = acquire("single")
    assert try_acquire("single", wait="0s")["error"]["reason"] == "POOL_AT_MAX"
    eventually(a_scrape_sees_a_caller_wait)
    release(held)

    # Naming the node skips the scheduler, so it is the kubelet that says no.
    container = {"name": "huge", "image": "warmpod.local/busybox:1"}
    container["resources"] = {"requests": {"cpu": "10000"}}
    pod = {"nodeName": "kubernetes", "containers": [container]}
    create_pool("huge", pod, warm=1, probe={"tcpSocket": {"port": 8080}})
    eventually(lambda: instant("warmpod_pod_rejections_total > 0"))
    kubectl("delete", "warmpool", "single", "huge", "--wait=false")
    return peaks


def test_prometheus_scrapes_every_service(stack):
    jobs = {f"warmpod-{service}" for service in SERVICES + ADAPTERS}
    eventually(lambda: {series["metric"]["job"] for series in instant("up == 1")} == jobs)


@pytest.mark.parametrize("title", PANELS)
def test_every_query_of_the_panel_returns_data(plot, title):
    assert PANELS[title]["targets"]
    for target in PANELS[title]["targets"]:
        eventually(lambda target=target: plot(target))


@pytest.mark.parametrize(
    ("title", "line"),
    [
        ("Acquires", "warm"),
        ("Acquires", "cold"),
        ("Refusals", "POOL_AT_MAX"),
        ("Leases ended", "RELEASED"),
        ("Pods by state", "leased"),
        ("Waiting callers by pool", "default/single"),
        ("Wait by pool, p95", "default/example"),
        ("Free pods by pool", "default/example"),
        ("Pod time by state", "free"),
        ("Pod time by state", "leased"),
        ("Kubelet rejections a minute", "OutOfcpu"),
        ("Evictions a minute", "NotAnswering"),
        ("Probes", "failed"),
        ("Pod creates", "created"),
    ],
)
def test_the_dashboard_shows_what_was_provoked(plot, title, line):
    def check():
        lines = plot(PANELS[title]["targets"][0])
        assert lines.get(line, 0) > 0, lines
        return True

    eventually(check)


def test_prometheus_accepts_the_queries_of_the_adapters_dashboard(stack):
    """Not every adapter runs here. tests/helm checks that they serve these metrics."""
    panels = json.loads((REPO / "deploy/dashboards/adapters.json").read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel.get("targets", [])]
    assert {prometheus("query", query=interpolate(query))["resultType"] for query in queries} == {"vector"}


def test_the_dashboards_variables_offer_the_example_pool(plot):
    offered = {}
    for variable in DASHBOARD["templating"]["list"]:
        if variable["type"] == "query":
            selector, label = re.fullmatch(
                r"label_values\((.*), (\w+)\)", variable["query"]
            ).groups()
            match = {"match[]": interpolate(selector)}
            offered[variable["name"]] = prometheus(f"label/{label}/values", **match)
    assert offered["namespace"] == ["default"]
    assert "example" in offered["pool"]


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule["alert"])
def test_the_alert_evaluates_and_selects_series_that_exist(plot, rule):
    def loaded():
        [group] = prometheus("rules")["groups"]
        return {loaded["name"]: loaded["health"] for loaded in group["rules"]}

    eventually(lambda: loaded()[rule["alert"]] == "ok")
    selectors = re.findall(r"\b(?:warmpod_\w+|up)\b(?:\{.*?\})?", rule["expr"])
    assert selectors
    for selector in selectors:
        eventually(lambda selector=selector: instant(selector))


def test_a_working_stack_fires_no_critical_alert(plot):
    assert not instant('ALERTS{alertstate="firing", severity="critical"}')
