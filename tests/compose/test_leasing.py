"""The stack as docs/compose.md presents it."""

import json
import os
import re
import shlex
from pathlib import Path

import pytest
from stack import (
    API,
    REPO,
    SERVICES,
    acquire,
    compose,
    containers,
    create_pool,
    curl,
    eventually,
    get,
    inside,
    kubectl,
    ready_pods,
    release,
    run,
)

pytestmark = pytest.mark.usefixtures("stack")


def documented(start):
    [line] = re.findall(f"^{re.escape(start)}.*", (REPO / "docs/compose.md").read_text(), re.M)
    return shlex.split(line, comments=True)


def test_every_container_becomes_healthy_and_the_example_pool_fills():
    health = {c["Service"]: c["Health"] for c in containers() if c["Service"] != "caller"}
    others = ("kubernetes", "postgres", "nats", "jaeger", "prometheus")
    assert health == dict.fromkeys(SERVICES + others, "healthy")
    eventually(lambda: len(ready_pods("example")) == 3)
    eventually(lambda: kubectl("get", "wp", "example", "-o", "jsonpath={.status.ready}") == "3")


def test_one_documented_call_leases_a_pod_and_the_next_reaches_it():
    # In the cache's network namespace, localhost:7070 is what the published port leads to.
    network = f"--network=container:{compose('ps', '--quiet', 'cache').strip()}"
    program, *arguments = documented("curl -X POST localhost")
    image = os.environ["KUBERNETES_IMAGE"]
    lease = json.loads(
        run("docker", "run", "--rm", network, "--entrypoint", program, image, *arguments)
    )

    *reach, _sample_address = documented("docker compose exec kubernetes curl")
    assert run(*reach, lease["address"]) == f"hello from {lease['pod']['name']}\n"
    release(lease)


def test_a_container_on_the_pods_network_reaches_a_pod_directly():
    lease = acquire("example")
    assert curl(lease["address"]) == f"hello from {lease['pod']['name']}\n"
    release(lease)


def test_pods_have_cluster_dns_and_services():
    client, server = acquire("example"), acquire("example")
    kubectl("label", "pod", server["pod"]["name"], "app=web")
    kubectl("create", "service", "clusterip", "web", "--tcp=8080")
    fetch = ("exec", client["pod"]["name"], "--", "timeout", "5", "wget", "-qO-", "http://web:8080")
    eventually(lambda: kubectl(*fetch) == f"hello from {server['pod']['name']}\n")
    kubectl("delete", "service", "web")
    release(client)
    release(server)


def test_a_pool_runs_an_image_that_the_user_has_loaded():
    image = "warmpod.test/example"
    load = f"docker save {image} | docker compose exec -T kubernetes load-image"
    run("bash", "-o", "pipefail", "-c", load)
    container = {"name": "server", "image": image, "imagePullPolicy": "Never"}
    create_pool("own", {"containers": [container]}, warm=0, probe={"grpc": {"port": 8080}})
    lease = acquire("own")
    assert curl(lease["address"]).strip() == f"hello from {lease['pod']['name']}"
    release(lease)
    kubectl("delete", "warmpool", "own")
    eventually(lambda: "own" not in [pool["name"] for pool in get(f"{API}/pools")["pools"]])


def test_the_image_runs_warmpod_as_65532():
    image = os.environ["WARMPOD_IMAGE"]
    crd = run("docker", "run", "--rm", "--network=none", image, "crd")
    assert crd == (REPO / "shared/crd/warmpool.yaml").read_text()
    cache = compose("ps", "--quiet", "cache").strip()
    processes = run("docker", "top", cache, "-o", "pid,uid,comm").splitlines()[1:]
    assert ["65532", "warmpod"] in [line.split()[1:] for line in processes]


def test_the_node_leaves_the_hosts_settings_and_cgroups_alone(host_settings):
    assert host_settings == {path: Path(path).read_text() for path in host_settings}
    pattern = ("find", "/sys/fs/cgroup", "-maxdepth", "2", "-name", "kubepods")
    assert inside("kubernetes", *pattern)
    assert not run(*pattern)
