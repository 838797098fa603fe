import os
import time
from pathlib import Path

import pytest
from stack import (
    ADAPTERS,
    SERVICES,
    compose,
    create_pool,
    documented,
    eventually,
    instant,
    kubectl,
    ready_pods,
    run,
    warmpod,
)

# What a kubelet and kube-proxy change on a machine that they take for their own.
HOST_SETTINGS = [
    "/proc/sys/vm/overcommit_memory",
    "/proc/sys/vm/panic_on_oom",
    "/proc/sys/kernel/panic",
    "/proc/sys/kernel/panic_on_oops",
    "/proc/sys/kernel/keys/root_maxkeys",
    "/proc/sys/net/netfilter/nf_conntrack_max",
    "/proc/sys/net/ipv4/conf/all/route_localnet",
    "/sys/module/nf_conntrack/parameters/hashsize",
]


def pytest_configure():
    if os.environ.get("COMPOSE_PROJECT_NAME") != "warmpod-test":
        raise pytest.UsageError("use tests/compose/run, which sets up the stand-ins and networks")


@pytest.fixture(scope="session")
def host_settings():
    return {path: Path(path).read_text() for path in HOST_SETTINGS if Path(path).exists()}


@pytest.fixture(scope="session")
def stack(request, host_settings):
    """Starts the stack, and gives the time at which it did. `run` takes it down."""
    started = time.time()
    try:
        run(*documented("docker compose up", "README.md"))
        eventually(lambda: ready_pods("example"))
        # A rate needs a scrape from before what it counts.
        eventually(lambda: len(instant("up == 1")) == len(SERVICES + ADAPTERS))
    except AssertionError as error:
        pytest.fail(f"{error}\n{compose('logs', '--tail', '30')}")
    yield started
    if request.session.testsfailed:
        print(compose("logs", "--tail", "30"))


@pytest.fixture(scope="session")
def evicted_pod(stack):
    """The name of a pod that began to fail its probe, and has been evicted for it."""
    probe = {"httpGet": {"port": 8080}, "periodSeconds": 1, "timeoutSeconds": 5}
    create_pool("sickly", warm=1, probe=probe, suspectGrace="2s")
    pod = eventually(lambda: ready_pods("sickly"))[0]["name"]
    # The dashboard counts a reason's first appearance by looking a minute back.
    eventually(lambda: instant('up{job="warmpod-cache"} offset 1m == 1'))
    kubectl("exec", pod, "--", "rm", "/tmp/index.html")
    eventually(lambda: any(event["type"] == "Gone" for event in warmpod("why", pod)["events"]))
    kubectl("delete", "warmpool", "sickly", "--wait=false")
    return pod
