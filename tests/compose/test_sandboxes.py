"""The agent pool, the E2B adapter and previews, as docs/compose.md presents them."""

import os
import re
from pathlib import Path

import pytest
from stack import (
    REPO,
    acquire,
    address_of,
    curl,
    documented,
    eventually,
    inside,
    kubectl,
    ready_pods,
    release,
    run,
    up,
)

pytestmark = pytest.mark.usefixtures("stack")

MANUAL = (REPO / "docs/compose.md").read_text()


def published(*arguments, stdin=""):
    """From the caller, the forwarder's ports are what the published ones lead to."""
    return curl("--connect-to", f"::{address_of('forwarder', 'pods')}:", *arguments, stdin=stdin)


def e2b_key():
    [command] = re.findall(r"E2B_API_KEY=\$\((.*)\)", MANUAL)
    return run(*command.split()).strip()


def run_with_sdk(script):
    """Runs this machine's Python in the caller's network."""
    python = Path(run(str(REPO / "tests/e2b/env"), "2.68.0").strip()) / "bin/python"
    caller = run("docker", "inspect", "--format={{.State.Pid}}", "warmpod-test-caller-1").strip()
    url = f"http://{address_of('forwarder', 'pods')}:7090"
    env = {"PATH": os.environ["PATH"], "E2B_API_URL": url, "E2B_SANDBOX_URL": url, "E2B_API_KEY": e2b_key()}
    return run("nsenter", "--target", caller, "--net", str(python), "-", stdin=script, env=env)


def test_the_documented_script_runs_a_command_and_serves_a_page_through_e2bs_sdk():
    eventually(lambda: ready_pods("base"))
    [script] = re.findall(r"```python\n(.*?)```", MANUAL, re.S)
    answer, url = run_with_sdk(script).split()
    assert answer == "42"
    assert re.fullmatch(r"http://[-\w]+\.localhost:7090", url)
    eventually(lambda: published(url) == "<h1>Hello</h1>")


def test_the_e2b_key_is_random_and_no_other_is_taken():
    def status(key):
        outcome = ("-o", "/dev/null", "-w", "%{http_code}")
        return published(*outcome, "-H", "@-", "localhost:7090/v2/sandboxes", stdin=f"X-API-KEY: {key}")

    key = e2b_key()
    assert re.fullmatch("e2b_[0-9a-f]{40}", key)
    assert (status(key), status("e2b_" + "0" * 40), status("")) == ("200", "401", "401")


def test_the_documented_calls_run_a_command_and_make_a_preview():
    lease = acquire("base")

    def for_lease(start):
        return [word.replace("$lease", lease["id"]) for word in documented(start)]

    assert run(*for_lease("docker compose exec cache warmpod exec")) == f"{lease['pod']['name']}\n"
    serve = "hostname >/tmp/index.html && httpd -p 127.0.0.1:3000 -h /tmp"
    kubectl("exec", lease["pod"]["name"], "-c", "sandbox", "--", "sh", "-c", serve)
    url = run(*for_lease("docker compose exec -e WARMPOD_GATEWAY_URL")).strip()
    assert re.fullmatch(r"http://[-\w]+\.localhost:7081/", url)
    assert published(url) == f"{lease['pod']['name']}\n"
    release(lease)


def test_a_sandbox_reaches_dns_and_no_other_part_of_the_stack():
    sandbox, plain = acquire("base"), acquire("example")
    api = f"{address_of('cache', 'pods')} 7070"
    targets = [api, f"{address_of('gateway', 'pods')} 7080", plain["address"].replace(":", " ")]

    def reaches(lease, target):
        script = f"if nc -w 20 {target} -e true; then echo yes; fi"
        return kubectl("exec", lease["pod"]["name"], "--", "sh", "-c", script) == "yes\n"

    assert reaches(plain, api)
    assert [target for target in targets if reaches(sandbox, target)] == []
    name = "kubernetes.default.svc.cluster.local"
    assert "10.96.0.1" in kubectl("exec", sandbox["pod"]["name"], "--", "nslookup", "-type=a", name)
    release(sandbox)
    release(plain)


def test_the_next_up_gives_the_running_node_the_agent_again():
    def images():
        return inside("kubernetes", "ctr", "--namespace=k8s.io", "images", "list", "--quiet").split()

    inside("kubernetes", "ctr", "--namespace=k8s.io", "images", "remove", "warmpod.local/agent:1")
    assert "warmpod.local/agent:1" not in images()
    up("kubernetes")
    eventually(lambda: "warmpod.local/agent:1" in images())
