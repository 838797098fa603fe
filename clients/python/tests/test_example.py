"""examples/sandbox, and the lines that open the README."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from bed import PATIENCE, ROOT, apply, kubectl, output_of, setting, token_of, until, without_settings
from relay import Relay

import warmpod

SCRIPT = ROOT / "examples/sandbox/run.py"


@pytest.mark.parametrize("page", ["README.md", "clients/python/README.md"])
def test_a_readmes_first_lines_of_python_work(client, page):
    snippet = re.search("```python\n(.*?)```", (ROOT / page).read_text(), re.S)[1]
    assert output_of(snippet)[0] == "42"


def test_a_sandbox_is_restricted_and_has_a_folder_to_work_in(client, example_pool):
    with client.lease(example_pool, wait=PATIENCE) as pod:
        pod.files.write("a", "b")
        assert pod.run("id -u; pwd; cat /work/a; touch /tmp/a", check=True).stdout == "65532\n/work\nb"
        assert pod.run("touch /a || ls /var/run/secrets").exit_code != 0
        with pytest.raises(warmpod.PermissionDenied, match="/root/a"):
            pod.files.read("/root/a")
        spec = json.loads(kubectl("get", "pod", pod.name, "-o", "json"))["spec"]
    policy = json.loads(kubectl("get", "networkpolicy", f"{example_pool}-warmpod-agent", "-o", "json"))["spec"]
    assert "Egress" in policy["policyTypes"] and not policy.get("egress")
    callers = {"podSelector": {"matchLabels": {"app.kubernetes.io/name": "sandbox-caller"}}}
    assert any(callers in rule["from"] for rule in policy["ingress"])

    def admit():
        manifest = json.dumps({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "copy"}, "spec": spec})
        command = ["kubectl", "--namespace", client.namespace, "create", "--dry-run=server", "-f", "-"]
        return subprocess.run(command, input=manifest, capture_output=True, text=True, check=True).stderr

    kubectl("label", "namespace", client.namespace, "pod-security.kubernetes.io/warn=restricted")
    spec["hostIPC"] = True
    until("the standard is applied", lambda: "PodSecurity" in admit())
    del spec["hostIPC"]
    assert admit() == ""
    kubectl("label", "namespace", client.namespace, "pod-security.kubernetes.io/warn-")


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
