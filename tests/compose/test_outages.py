"""Containers that hang, stop, restart, multiply or change their settings."""

import json
import os
import statistics
import time

import pytest
from stack import (
    API,
    SERVICES,
    acquire,
    compose,
    containers,
    create_pool,
    curl,
    down,
    eventually,
    get,
    inside,
    instant,
    kubectl,
    ready_pods,
    release,
    up,
    warmpod,
)

pytestmark = pytest.mark.usefixtures("stack")

LEASES = f"{API}/pools/example/leases"


def churn():
    """Uses up a pod, and waits for the pool to replace it."""
    release(acquire("example"))
    eventually(lambda: len(ready_pods("example")) >= 3)


def timed_acquires(count):
    """Each call makes a span. With one key, they need only one pod."""
    lease = acquire("example", key="timed")
    report = "%{stderr}%{http_code} %{time_total}\n"
    script = 'curl -s --json \'{"key": "timed"}\' -w "$1" "$2" 2>&1 >/dev/null'
    lines = inside("caller", "sh", "-c", script, "-", report, f"{LEASES}#[1-{count}]")
    release(lease)
    statuses, seconds = zip(*(line.split() for line in lines.splitlines()), strict=True)
    assert statuses == ("200",) * count
    return [float(value) for value in seconds]


@pytest.mark.parametrize(("fault", "cure"), [("pause", "unpause"), ("stop", "start")])
def test_a_hung_or_absent_collector_holds_up_nothing(fault, cure):
    before = statistics.median(timed_acquires(50))
    compose(fault, "jaeger")
    try:
        # More spans than the exporter's queue (256) and the batch that is stuck (64) can hold.
        during = timed_acquires(400)
        churn()
    finally:
        compose(cure, "jaeger")
    median = statistics.median(during)
    print(
        f"median {before * 1000:.2f} ms before, {median * 1000:.2f} ms during; max {max(during)} s"
    )
    # Waiting for an export would cost its 10 s timeout. The figures are only printed.
    assert max(during) < 5

    since = int(time.time() * 1e6)
    search = {"service": "warmpod-cache", "start": since}
    lease = acquire("example", key="traced")

    # Spans are dropped until the collector listens again, so each try makes a new one.
    def a_new_span_arrives():
        acquire("example", key="traced")
        return get("http://jaeger:16686/api/traces", **search)["data"]

    eventually(a_new_span_arrives)
    release(lease)


def test_two_probers_share_the_work():
    eventually(lambda: all(c["Health"] in ("healthy", "") for c in containers()))
    up("--scale", "prober=2")
    assert [c["Health"] for c in containers() if c["Service"] == "prober"] == ["healthy"] * 2

    def both_probe():
        churn()
        answered = 'warmpod_probes_total{job="warmpod-prober", result="answered"}'
        return len(instant(f"increase({answered}[1m]) > 0")) == 2

    eventually(both_probe)
    up("--scale", "prober=1")


def test_a_lease_survives_a_restart_of_the_services_and_their_stores():
    lease = acquire("example", key="survivor")
    compose("restart", "postgres", "nats", *SERVICES)

    again = eventually(lambda: acquire("example", key="survivor"))
    assert (again["id"], again["pod"]) == (lease["id"], lease["pod"])
    assert eventually(lambda: warmpod("renew", lease["id"]))["expiresAt"] > lease["expiresAt"]
    assert curl(lease["address"]) == f"hello from {lease['pod']['name']}\n"
    # It is refused until the caches have checked the restarted database.
    eventually(lambda: release(lease) or True)
    # The key was answered from Postgres. A new grant also needs the other services to be back.
    release(eventually(lambda: acquire("example", key="newcomer")))
    churn()


def test_kubernetes_auth_admits_the_callers_token_and_nobody_else():
    up("--no-deps", "cache", "gateway", env=os.environ | {"WARMPOD_AUTH": "kubernetes"})

    def post(account):
        token = account and kubectl("create", "token", account, "--audience", "warmpod").strip()
        header = f"Authorization: Bearer {token}" if account else ""
        return json.loads(curl("--json", '{"wait": "120s"}', "-H", "@-", LEASES, stdin=header))

    try:
        assert post(None)["error"]["reason"] == "UNAUTHENTICATED"
        assert post("default")["error"]["reason"] == "FORBIDDEN"
        lease = post("caller")
        assert lease["holder"] == "system:serviceaccount:default:caller"

        # Both adapters need their own token for these.
        token = kubectl("create", "token", "caller", "--audience", "warmpod").strip()
        to_pod = ("-H", f"warmpod-lease: {lease['id']}", "-H", "@-", "http://gateway:7080/")
        greeting = f"hello from {lease['pod']['name']}\n"
        eventually(lambda: curl(*to_pod, stdin=f"Authorization: Bearer {token}") == greeting)
        assert curl("-o", "/dev/null", "-w", "%{http_code}", *to_pod) == "401"
        key = f"X-API-KEY: {inside('kubernetes', 'cat', '/credentials/e2b-key')}"
        eventually(lambda: curl("--fail-with-body", "-H", "@-", "http://e2b:7090/v2/sandboxes", stdin=key))
    finally:
        up("--no-deps", "cache", "gateway")
    release(lease)


def test_down_and_up_keeps_pools_and_tells_holders_that_their_pod_restarted():
    create_pool("kept", warm=0)
    lease = acquire("kept")
    down()
    up()

    def told():
        now = get(f"{API}/leases/{lease['id']}")
        assert now["state"] == "ACTIVE"
        assert "RESTARTED" in now["notices"]
        assert now["pod"]["uid"] == lease["pod"]["uid"]
        assert now["address"] != lease["address"]
        return curl(now["address"]) == f"hello from {lease['pod']['name']}\n"

    eventually(told)
    for pool in ("kept", "example"):
        fresh = eventually(lambda pool=pool: acquire(pool, key="fresh"))
        assert curl(fresh["address"]) == f"hello from {fresh['pod']['name']}\n"
