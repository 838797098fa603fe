"""One Helm release of the chart."""

import base64
import json
import os
import re
import subprocess
from hashlib import sha256

import images
from commands import CHART, eventually, get, kubectl, names, output
from servers import accepts

SERVICES = ("watcher", "prober", "cache", "evictor", "provisioner")
ADAPTERS = ("gateway", "function-runner", "sandbox-claims", "e2b")
STAND_INS = (
    f"--set=image.repository={images.REPOSITORY}",
    f"--set=postgres.image={images.POSTGRES},nats.image={images.NATS}",
)
# For the scenarios that are not about upgrades: fewer pods, which stop at once.
SMALL = {service: {"replicas": 1} for service in SERVICES} | {
    "cache": {"replicas": 1, "shutdownDelaySeconds": 0},
    "gateway": {"enabled": False},
}


class Release:
    def __init__(self, bed, name, namespace):
        self.name, self.namespace = name, namespace
        self.prefix = name if "warmpod" in name else f"{name}-warmpod"
        self.host = f"{self.prefix}.{namespace}.svc"
        self.selector = f"app.kubernetes.io/instance={name}"
        bed.releases.append(self)

    def helm(self, verb, *flags, values=None, chart=CHART, tag=images.NEW_TAG):
        where = (self.name, chart, "-n", self.namespace)
        settings = (*STAND_INS, f"--set=image.tag={tag}", "-f", "-")
        return output("helm", verb, *where, *settings, *flags, stdin=json.dumps(values or {}))

    def deploy(self, verb, *flags, **options):
        self.helm(verb, "--wait", "--timeout=5m", *flags, **options)

    def uninstall(self):
        output("helm", "uninstall", self.name, "-n", self.namespace)
        eventually("the release's pods to end", lambda: not names("pods", "-n", self.namespace, "-l", self.selector))

    def pods(self, *components):
        among = f"app.kubernetes.io/component in ({','.join(components)})"
        return get("pods", "-n", self.namespace, "-l", f"{self.selector},{among}")["items"]

    def selected(self, selector):
        """The components whose pods a label selector picks, in the release's namespace."""
        terms = [f"{key}={value}" for key, value in selector.get("matchLabels", {}).items()]
        for term in selector.get("matchExpressions", []):
            terms.append(f"{term['key']} {term['operator'].lower()} ({','.join(term['values'])})")
        pods = get("pods", "-n", self.namespace, "-l", ",".join(terms))["items"]
        return {pod["metadata"]["labels"]["app.kubernetes.io/component"] for pod in pods}

    def host_of(self, component):
        return f"{self.prefix}-{component}.{self.namespace}.svc"

    def secret(self, name):
        data = get("-n", self.namespace, "secret", f"{self.prefix}-{name}")["data"]
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    def secrets(self):
        """A digest of each Secret but Helm's own, which a failure can show."""
        items = get("-n", self.namespace, "secrets", "-l", "owner!=helm")["items"]
        return {each["metadata"]["name"]: sha256(json.dumps(each["data"]).encode()).hexdigest() for each in items}

    def authority(self):
        return kubectl("-n", self.namespace, "get", "configmap", f"{self.prefix}-ca", "-o", r"jsonpath={.data.ca\.crt}")

    def sync_hooks(self, values=None):
        """Runs the hooks from `helm template`, as Argo CD does. Returns whether they passed, and the first one's log."""
        manifests = self.helm("template", "--show-only=templates/hooks.yaml", values=values)
        jobs = ("jobs", "-n", self.namespace, "-l", self.selector)

        def outcomes():
            found = [job["status"] for job in get(*jobs)["items"]]
            return all(status.get("succeeded") or status.get("failed") for status in found) and found

        kubectl("apply", "-f", "-", stdin=manifests)
        try:
            passed = all(status.get("succeeded") for status in eventually("the hooks to end", outcomes))
            return passed, kubectl("logs", "-n", self.namespace, f"job/{self.prefix}-prepare")
        finally:
            kubectl("delete", "--cascade=foreground", "-f", "-", stdin=manifests)

    def address(self, server):
        """The address of a server's Service, once this host's kube-proxy leads it to the server."""
        spec = get("-n", self.namespace, "service", f"{self.prefix}-{server}")["spec"]
        eventually(f"a route to {server}", lambda: accepts(spec["clusterIP"], spec["ports"][0]["port"]))
        return spec["clusterIP"]

    def forward(self, bed, component, port):
        """Runs `kubectl port-forward` to a Service until the scenario ends, and returns the local port."""
        service = f"service/{self.prefix}" + ("" if component == "cache" else f"-{component}")
        log = bed.folder / f"port-forward-{component}.log"
        with log.open("w") as file:
            command = ["kubectl", "-n", self.namespace, "port-forward", service, f":{port}"]
            forward = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=file, stderr=file)
        bed.afterwards.enter_context(forward)
        bed.afterwards.callback(forward.kill)
        return eventually("the port", lambda: re.search(r"127\.0\.0\.1:(\d+) ", log.read_text()))[1]

    def allow(self, client, role):
        """Binds one of the chart's roles to the client, in the client's own namespace, and waits until it holds."""
        account = f"--serviceaccount={client.namespace}:{client.name}"
        bound = f"--clusterrole={self.prefix}-{role}"
        kubectl("-n", client.namespace, "create", "rolebinding", f"{client.name}-{role}", bound, account)
        rule = get("clusterrole", f"{self.prefix}-{role}")["rules"][0]
        resource, _, subresource = rule["resources"][0].partition("/")
        action = {"group": "warmpod.dev", "resource": resource, "subresource": subresource, "verb": rule["verbs"][-1]}
        spec = {"user": client.user, "resourceAttributes": {"namespace": client.namespace, **action}}
        review = json.dumps({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": spec})
        ask = ("create", "--validate=false", "-o", "jsonpath={.status.allowed}", "-f", "-")
        eventually("the binding to take effect", lambda: kubectl(*ask, stdin=review) == "true")

    def crash(self, server):
        """Kills the server's container outright, and waits until the kubelet has it ready again."""
        (pod,) = self.pods(server)
        before = pod["status"]["containerStatuses"][0]
        runtime = f"{os.environ['CLUSTER_STATE']}/{pod['spec']['nodeName']}/containerd.sock"
        container = before["containerID"].removeprefix("containerd://")
        output("ctr", "-a", runtime, "-n", "k8s.io", "tasks", "kill", "--signal=SIGKILL", container)

        def is_back():
            now = self.pods(server)[0]["status"]["containerStatuses"][0]
            return now["ready"] and now["restartCount"] > before["restartCount"]

        eventually(f"{server} to come back", is_back)

    def sql(self, statement):
        pod = f"{self.prefix}-postgres-0"
        return kubectl("-n", self.namespace, "exec", pod, "--", "psql", "-d", "warmpod", "-Atc", statement).strip()
