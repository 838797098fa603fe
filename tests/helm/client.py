"""A pod that calls the API with its own projected token, as a user's workload does."""

import json

import images
from bed import restricted_pod
from commands import attempt, create, eventually, expect, kubectl

TOKEN = "/var/run/warmpod/token"
API_SERVER_TOKEN = "/var/run/secrets/kubernetes.io/serviceaccount/token"
CA = "/var/run/warmpod/ca.crt"


class Client:
    def __init__(self, namespace, name, url, ca=None):
        """`ca` names a ConfigMap with ca.crt, in the client's namespace."""
        self.namespace, self.name, self.url = namespace, name, url
        self.user = f"system:serviceaccount:{namespace}:{name}"
        sources = [{"serviceAccountToken": {"audience": "warmpod", "path": "token"}}]
        env = {"WARMPOD_URL": url, "WARMPOD_TOKEN_FILE": TOKEN}
        if ca:
            sources.append({"configMap": {"name": ca}})
            env |= {"WARMPOD_CA_FILE": CA, "CURL_CA_BUNDLE": CA}
        container = {
            "name": "client",
            "image": images.CLIENT,
            "command": ["sleep", "3600"],
            "env": [{"name": key, "value": value} for key, value in env.items()],
            "volumeMounts": [{"name": "warmpod", "mountPath": "/var/run/warmpod"}],
        }
        volumes = [{"name": "warmpod", "projected": {"sources": sources}}]
        spec = restricted_pod(container, serviceAccountName=name, volumes=volumes)
        metadata = {"name": name, "namespace": namespace}
        create(
            {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata},
            {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec},
        )

    def await_api(self, url=None):
        """Waits for the pod, and for its node to route to the Service."""
        dial = self.inside("curl", "-sm", "10", url or self.url)
        kubectl("-n", self.namespace, "wait", "--for=condition=Ready", "--timeout=180s", f"pod/{self.name}")
        eventually("the API", lambda: attempt("kubectl", *dial).returncode == 0)

    def inside(self, *command):
        """kubectl's arguments for running a command in the pod."""
        return ("-n", self.namespace, "exec", "-i", self.name, "--", *command)

    def command(self, *words):
        return self.inside("warmpod", "-n", self.namespace, "-o", "json", *words)

    def warmpod(self, *words):
        return json.loads(kubectl(*self.command(*words)))

    def insist(self, *words):
        """Repeats a command until it is answered, for when warmpod is coming back from an outage."""
        return json.loads(eventually(f"warmpod {words[0]}", lambda: attempt("kubectl", *self.command(*words)).stdout))

    def call(self, method, url, *headers, token=TOKEN, body=None):
        """The status and body of one HTTP call. The status is 0 when nothing answers."""
        bearer = f'-H "Authorization: Bearer $(cat {token})"' if token else ""
        script = f'curl -s -m 120 -w "%{{http_code}}" {bearer} "$@"'
        flags = [word for header in headers for word in ("-H", header)] + (["--json", body] if body else [])
        said = attempt("kubectl", *self.inside("sh", "-c", script, "-", "-X", method, *flags, url)).stdout
        return int(said[-3:]), said[:-3].strip()

    def status(self, method, path, token=TOKEN):
        """The status of one call of the lease API, under /v1/namespaces/."""
        return self.call(method, f"{self.url}/v1/namespaces/{path}", token=token)[0]

    def lease(self, pool):
        """Acquires a pod, and makes sure that this very pod answers at the lease's address."""
        lease = self.warmpod("acquire", pool, "--wait", "120s")
        self.reach(lease)
        return lease

    def reach(self, lease):
        greeting = kubectl(*self.inside("curl", "-fsS", "-m", "30", f"http://{lease['address']}/"))
        expect(greeting.strip(), f"hello from {lease['pod']['name']}")
