"""examples/sandbox: its pool, its server and its script."""

import base64
import http.client
import json
import runpy
import shutil
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import httpx
import pytest
from bed import PATIENCE, ROOT, apply, kubectl, setting, token_of, until, without_settings
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from relay import Relay

import warmpod

SCRIPT = ROOT / "examples/sandbox/run.py"


@pytest.fixture
def port_of_a_free_server():
    example = runpy.run_path(str(ROOT / "examples/sandbox/server.py"))
    with example["Server"](("", 0), example["Handler"]) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server.socket.getsockname()[1]
        server.shutdown()


@pytest.mark.parametrize("host", ["127.0.0.1", "[::1]"])
def test_only_a_hook_that_was_signed_for_this_pod_claims_it(port_of_a_free_server, host, monkeypatch):
    key, body = Ed25519PrivateKey.generate(), b'{"token": "mine"}'

    def post(path, content, headers):
        url = f"http://{host}:{port_of_a_free_server}{path}"
        return httpx.post(url, content=content, headers=headers, timeout=PATIENCE, trust_env=False).status_code

    def signed(signer):
        return {"warmpod-lease-id": "a", "warmpod-signature": base64.b64encode(signer.sign(b"a\n" + body)).decode()}

    def execute():
        return post("/execute", b'{"command": "true"}', {"X-Sandbox-Token": "mine"})

    assert post("/lease", body, signed(key)) == 403
    monkeypatch.setenv("WARMPOD_HOOK_PUBLIC_KEY", base64.b64encode(key.public_key().public_bytes_raw()).decode())
    for content, headers in [
        (body, {}),
        (body, signed(Ed25519PrivateKey.generate())),
        (body, signed(key) | {"warmpod-lease-id": "b"}),
        (body, signed(key) | {"warmpod-signature": b"\xff!"}),
        (b'{"token": "yours"}', signed(key)),
    ]:
        assert (post("/lease", content, headers), execute()) == (403, 401)
    assert (post("/lease", body, signed(key)), execute()) == (200, 200)
    assert post("/lease", body, signed(key)) == 409


def test_the_server_names_its_limit_to_a_client_that_reads_only_after_it_has_sent_all(port_of_a_free_server):
    with closing(http.client.HTTPConnection("127.0.0.1", port_of_a_free_server, timeout=PATIENCE)) as connection:
        connection.request("POST", "/execute", bytes(32 << 20))
        reply = connection.getresponse()
        assert reply.status == 413 and b"limit of 1048576 bytes" in reply.read()


def test_the_script_names_the_limit_that_its_code_is_over(client):
    with pytest.raises(SystemExit, match="413.*limit of 1048576 bytes"):
        runpy.run_path(str(SCRIPT))["run"]("#" * (16 << 20), user="ada")


def test_a_stranger_neither_claims_nor_spoils_a_free_sandbox(client, example_pool):
    def free():
        return [pod for pod in client.pods(example_pool) if pod.state == "READY" and not pod.lease]

    pods = until("the pool is warm", lambda: len(pods := free()) == 2 and pods)
    for pod in pods:
        with httpx.Client(base_url=f"http://{pod.ip}:8888", timeout=PATIENCE, trust_env=False) as stranger:
            assert stranger.post("/lease", json={"token": "guess"}).status_code == 403
            reply = stranger.post("/execute", json={"command": "true"}, headers={"X-Sandbox-Token": "guess"})
            assert reply.status_code == 401
    with client.lease(example_pool, payload={"token": "secret-6"}, wait=PATIENCE) as held:
        assert held.name in [pod.name for pod in pods]


def test_the_server_obeys_only_its_holder_and_keeps_its_limits(client, example_pool):
    payload = {"token": "secret-4", "env": {"GREETING": "héllo"}}
    with client.lease(example_pool, payload=payload, wait=PATIENCE) as pod:

        def execute(command, **more):
            return pod.http.post("/execute", json={"command": command, **more}, headers={"X-Sandbox-Token": "secret-4"})

        for headers in ({}, {"X-Sandbox-Token": "guess"}):
            assert pod.http.post("/execute", json={"command": "true"}, headers=headers).status_code == 401
        assert pod.http.post("/lease", json={"token": "guess"}).status_code == 403
        assert pod.http.get("/healthz").headers["warmpod-pod-uid"] == pod.lease.pod.uid

        result = execute("cat; echo $GREETING; id -u >&2; sleep 600 & exit 3", stdin="in\n").json()
        assert (result["stdout"], result["stderr"], result["exit_code"]) == ("in\nhéllo\n", "65532\n", 3)
        assert execute("touch file && ! touch /app/file && ! ls /var/run/secrets").json()["exit_code"] == 0
        assert execute("sleep 600", timeout_seconds=0.2).json()["timed_out"]
        flood = execute("yes").json()
        assert flood["truncated"] and len(flood["stdout"]) == 1024 * 1024
        assert [execute(*bad).status_code for bad in ([None], ["a\0"])] == [400, 400]
        assert execute("true", timeout_seconds=1e9).status_code == 400


def test_the_script_runs_outside_through_the_gateway_with_the_examples_rights(client):
    environment = without_settings(
        WARMPOD_URL=client.url,
        WARMPOD_GATEWAY_URL=setting("GATEWAY_URL"),
        WARMPOD_NAMESPACE=client.namespace,
        WARMPOD_TOKEN=token_of("sandbox-caller"),
    )
    command = [sys.executable, SCRIPT, "print(6 * 7); raise SystemExit(5)"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=2 * PATIENCE)
    assert (done.stdout, done.stderr, done.returncode) == ("42\n", "", 5)
    with warmpod.Client(token=environment["WARMPOD_TOKEN"]) as caller, pytest.raises(warmpod.Forbidden):
        caller.acquire("shared")


@pytest.fixture
def the_charts_service(certificate):
    """warmpod.warmpod.svc:7070, with TLS, leading to this stack."""
    host = json.loads(kubectl("get", "endpointslice", "kubernetes", "-o", "json", namespace="default"))
    (address,) = host["endpoints"][0]["addresses"]
    with Relay(address, certificate) as relay:
        metadata = {"name": "warmpod", "labels": {"kubernetes.io/service-name": "warmpod"}}
        target = {"addressType": "IPv4", "endpoints": [{"addresses": [address]}], "ports": [{"port": relay.port}]}
        apply(
            {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "warmpod"}},
            {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {"ports": [{"port": 7070}]}},
            {"apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "metadata": metadata, **target},
            namespace="warmpod",
        )
        yield
        kubectl("delete", "service,endpointslice", "warmpod", "--ignore-not-found", namespace="warmpod")


def test_the_script_finds_everything_by_itself_in_a_pod(client, the_charts_service, certificate, tmp_path):
    shutil.copy(SCRIPT, tmp_path)
    folders = {
        "script": tmp_path,
        "client": Path(warmpod.__file__).parents[1],
        "httpx": Path(httpx.__file__).parents[1],
    }
    sources = [{"serviceAccountToken": {"audience": "warmpod", "path": "token"}}, {"configMap": {"name": "ca"}}]
    container = {
        "name": "caller",
        "image": setting("SANDBOX_IMAGE"),
        # A fresh Service takes a moment to work.
        "command": [
            "sh",
            "-c",
            "until nc warmpod.warmpod.svc 7070 </dev/null; do sleep 1; done 2>&-; python3 /script/*",
        ],
        "env": [{"name": "PYTHONPATH", "value": "/client:/httpx"}],
        "volumeMounts": [{"name": name, "mountPath": f"/{name}", "readOnly": True} for name in folders]
        + [{"name": "warmpod", "mountPath": "/var/run/warmpod"}],
    }
    spec = {
        "serviceAccountName": "sandbox-caller",
        "restartPolicy": "Never",
        "containers": [container],
        "volumes": [{"name": name, "hostPath": {"path": str(path)}} for name, path in folders.items()]
        + [{"name": "warmpod", "projected": {"sources": sources}}],
    }
    kubectl("create", "configmap", "ca", f"--from-file=ca.crt={certificate[0]}")
    apply({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "caller"}, "spec": spec})
    ended = "jsonpath={.status.containerStatuses[0].state.terminated.exitCode}"
    status = until("the script ends", lambda: kubectl("get", "pod", "caller", "-o", ended))
    log = kubectl("logs", "caller")
    assert status == "0" and log.startswith("hello ada, from code-sandboxes-"), log
