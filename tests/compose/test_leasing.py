"""The stack as the README and docs/compose.md present it."""

import json
import os
import re
from pathlib import Path
from urllib.parse import urljoin

import pytest
from stack import (
    ADAPTERS,
    API,
    REPO,
    SERVICES,
    acquire,
    address_of,
    compose,
    containers,
    create_pool,
    curl,
    documented,
    eventually,
    get,
    inside,
    kubectl,
    ready_pods,
    release,
    run,
)

pytestmark = pytest.mark.usefixtures("stack")


def neighbour(script):
    """Runs a script where a neighbour's packets would arrive: on the network with the way out."""
    options = ("--rm", "--network=warmpod-test_default", "--cap-add=NET_ADMIN", "--entrypoint=sh")
    return run("docker", "run", *options, os.environ["KUBERNETES_IMAGE"], "-c", script)


def test_every_container_becomes_healthy_and_the_example_pool_fills():
    health = {c["Service"]: c["Health"] for c in containers() if c["Service"] not in ("caller", "agent")}
    others = ("kubernetes", "postgres", "nats", "jaeger", "prometheus", "forwarder")
    assert health == dict.fromkeys(SERVICES + ADAPTERS + others, "healthy")
    eventually(lambda: len(ready_pods("example")) == 3)
    eventually(lambda: kubectl("get", "wp", "example", "-o", "jsonpath={.status.ready}") == "3")


@pytest.mark.parametrize("page", ["README.md", "docs/compose.md"])
def test_one_documented_call_leases_a_pod_and_the_next_reaches_it(page):
    # From the caller, the forwarder's port is what the published one leads to.
    _curl, *arguments = documented("curl -X POST localhost", page)
    published = f"localhost:7070:{address_of('forwarder', 'pods')}:7070"
    lease = json.loads(curl("--connect-to", published, *arguments))

    *reach, _sample_address = documented("docker compose exec kubernetes curl", page)
    assert run(*reach, lease["address"]) == f"hello from {lease['pod']['name']}\n"
    release(lease)


def test_the_image_serves_the_console_at_the_documented_address():
    [url] = set(re.findall(r"http://localhost:7070/console/", (REPO / "docs/compose.md").read_text()))
    published = ("--fail-with-body", "--connect-to", f"::{address_of('forwarder', 'pods')}:")
    scripts = re.findall(r'<script[^>]* src="(.*?)"', curl(*published, url))
    assert scripts and all(curl(*published, urljoin(url, script)) for script in scripts)


def test_the_published_ports_answer_the_host_and_nobody_else():
    outcome = "curl -sk -m 30 -o /dev/null -w '%{num_connects} %{http_code},'"
    plain = [f"http://{{}}:{port}" for port in (7070, 7080, 7081, 7090, 16686, 9090)]
    for url in (*plain, "https://{}:7443"):
        from_host = url.format(address_of("forwarder", "pods"))
        assert re.fullmatch("1 [2-5]..,", inside("caller", "sh", "-c", f"{outcome} {from_host}"))
        assert neighbour(f"{outcome} {url.format(address_of('forwarder', 'default'))}; true") == "1 000,"


def test_a_pod_has_a_way_out_and_nobody_comes_in_by_it():
    lease, node = acquire("example"), address_of("kubernetes", "default")
    pod = lease["address"].split(":")[0]
    version = f"curl -sk -m 5 -o /dev/null -w '%{{http_code}} ' https://{node}:7443/version"
    call = f"curl -s -m 5 -o /dev/null -w '%{{http_code}} ' {lease['address']}"
    assert neighbour(f"ip route add {pod} via {node}; {version}; {call}; true") == "200 000 "

    options = ("--rm", "--detach", "--network=warmpod-test_default", "--entrypoint=busybox")
    serve = ("httpd", "-f", "-p", "8080", "-h", "/etc")
    outside = run("docker", "run", *options, os.environ["KUBERNETES_IMAGE"], *serve).strip()
    try:
        address = run("docker", "exec", outside, "hostname", "-i").strip()
        fetch = ("timeout", "5", "wget", "-qO-", f"http://{address}:8080/hostname")
        eventually(lambda: kubectl("exec", lease["pod"]["name"], "--", *fetch).strip() == outside[:12])
    finally:
        run("docker", "rm", "--force", outside)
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
