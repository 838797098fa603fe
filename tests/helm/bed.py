"""What one scenario adds to the cluster. It leaves the cluster as it found it, after a failure too."""

import json
import os
import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path

import images
import report
from commands import attempt, create, eventually, get, kubectl, names

CRD = "crd/warmpools.warmpod.dev"


class Bed:
    def __enter__(self):
        self.namespaces, self.volumes, self.releases = [], [], []
        self.afterwards = ExitStack()
        self.failures_before = report.counts["failed"]
        self.crd_before = None
        if names(CRD):
            assert not names("warmpools", "-A"), "this test replaces the WarmPool CRD, so no pool may exist"
            self.crd_before = get(CRD)
            kubectl("delete", CRD)
        self.definitions_before = set(names("crd"))
        self.folder = Path(tempfile.mkdtemp(prefix="helm-test.", dir=os.environ["CLUSTER_STATE"]))
        return self

    def __exit__(self, error, *_):
        self.afterwards.close()
        if error or report.counts["failed"] > self.failures_before:
            self.describe()
        for release in self.releases:
            attempt("helm", "uninstall", release.name, "-n", release.namespace, "--no-hooks")
        for namespace in (*self.namespaces, "default"):
            self.drop_finalizers(namespace)
        if self.namespaces:
            kubectl("delete", "namespace", *self.namespaces, "--ignore-not-found", "--timeout=300s")
        if self.volumes:
            kubectl("delete", "persistentvolume", *self.volumes)
        for definition in set(names("crd")) - self.definitions_before:
            kubectl("delete", definition)
        if self.crd_before:
            kept = {key: self.crd_before["metadata"].get(key) for key in ("name", "labels", "annotations")}
            create({**self.crd_before, "metadata": kept})
        shutil.rmtree(self.folder)

    def describe(self):
        for namespace in self.namespaces:
            report.note(attempt("kubectl", "get", "pods", "-n", namespace, "-o", "wide").stdout)
            report.note(attempt("kubectl", "events", "-n", namespace, "--types=Warning").stdout[-3000:])
            ours = ["-l", "app.kubernetes.io/name=warmpod"]
            report.note(attempt("kubectl", "logs", "-n", namespace, *ours, "--prefix", "--tail=8").stdout)

    def namespace(self, name, standard="restricted"):
        """A namespace that admits only pods which meet this Pod Security Standard."""
        labels = {"pod-security.kubernetes.io/enforce": standard}
        create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}})
        self.namespaces.append(name)
        eventually("the default account", lambda: names("-n", name, "serviceaccount/default"))
        return name

    def adopt(self, *namespaces):
        """Namespaces that the scenario's own commands are going to make."""
        assert not names("namespaces", *namespaces), f"this test makes and deletes the namespaces {namespaces}"
        self.namespaces += namespaces

    def volume(self, namespace, claim):
        """Does for one claim what a storage provisioner would. All nodes see this machine's files."""
        name = f"{namespace}-{claim}"
        (self.folder / name).mkdir()
        any_node = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "Exists"}]}
        spec = {
            "capacity": {"storage": "8Gi"},
            "accessModes": ["ReadWriteOnce"],
            "claimRef": {"namespace": namespace, "name": claim},
            "local": {"path": str(self.folder / name)},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [any_node]}},
        }
        create({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec})
        self.volumes.append(name)

    def secret(self, namespace, name, data):
        metadata = {"name": name, "namespace": namespace}
        create({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data})

    def authority(self, namespace, certificate):
        """Gives a namespace's pods a CA, as docs/kubernetes.md does. Returns the ConfigMap's name."""
        metadata = {"name": "warmpod-ca", "namespace": namespace}
        create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"ca.crt": certificate}})
        return metadata["name"]

    def pool(self, namespace, name, warm=1, **more):
        container = {"name": "server", "image": images.EXAMPLE, "ports": [{"containerPort": 8080}]}
        spec = {
            "warm": warm,
            "max": 12,
            "probe": {"httpGet": {"port": 8080, "path": "/healthz"}, "timeoutSeconds": 5},
            "lease": {"ttl": "20m"},
            "template": {"spec": restricted_pod(container)},
            **more,
        }
        self.create_pool(namespace, name, spec)

    def agent_pool(self, namespace, name, warm=1):
        """Its image has no server, and no account for its user."""
        template = {"spec": restricted_pod({"name": "sandbox", "image": images.BUSYBOX})}
        self.create_pool(namespace, name, {"warm": warm, "agent": {}, "lease": {"ttl": "20m"}, "template": template})

    def create_pool(self, namespace, name, spec):
        metadata = {"name": name, "namespace": namespace}
        await_resource("warmpools.warmpod.dev")
        create({"apiVersion": "warmpod.dev/v1", "kind": "WarmPool", "metadata": metadata, "spec": spec})

    def await_pool(self, namespace, name):
        eventually("a ready pod", lambda: get("-n", namespace, "warmpool", name).get("status", {}).get("ready"))

    def drop_finalizers(self, namespace):
        patch = json.dumps({"metadata": {"finalizers": None}})
        for pool in attempt("kubectl", "get", "warmpools", "-n", namespace, "-o", "name").stdout.split():
            attempt("kubectl", "delete", "-n", namespace, pool, "--wait=false")
            attempt("kubectl", "patch", "-n", namespace, pool, "--type=merge", "-p", patch)


def await_resource(name):
    """The API server serves a new resource, and lists it for kubectl, a moment after its definition."""
    eventually(f"{name} to be served", lambda: attempt("kubectl", "get", name).returncode == 0)


def restricted_pod(container, **more):
    confined = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    return {
        "terminationGracePeriodSeconds": 1,
        "securityContext": {"runAsNonRoot": True, "runAsUser": 65532, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [{**container, "securityContext": confined}],
        **more,
    }
