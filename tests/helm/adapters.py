"""Turns the adapters on in a release, and uses each of them. sandboxes.py does so for the E2B adapter."""

import base64
import json
import re

import images
from bed import await_resource, restricted_pod
from commands import REPO, attempt, create, eventually, expect, expect_in, get, kubectl, names, settled
from registry import Registry
from release import ADAPTERS
from report import check
from sandboxes import PREVIEWS

PROTO = REPO / "services/function-runner/proto/evaluator.proto"
DASHBOARD = REPO / "deploy/dashboards/adapters.json"
FUNCTION = "finish:v1"
RESOURCES = "apiVersion: config.kubernetes.io/v1\nkind: ResourceList\nitems: [{metadata: {name: draft}}]\n"
SANDBOX_API = "extensions.agents.x-k8s.io/v1beta1"


def adapter_values(bed, release, authority, pod_namespace):
    """Makes the Secrets and the registry that the values name."""
    registry = Registry(bed, authority)
    name, tag = FUNCTION.split(":")
    registry.push(f"functions/{name}", tag, "/bin/sed", "s/draft/final/")
    access = {".dockerconfigjson": registry.docker_config, "ca.crt": authority.certificate}
    bed.secret(release.namespace, "registry", access)
    bed.secret(release.namespace, "gateway-tls", authority.issue(release.host_of("gateway")))
    small = {"enabled": True, "replicas": 1}
    gateway = {"shutdownDelaySeconds": 0, "defaultPool": "shared", "tls": {"secretName": "gateway-tls"}}
    gateway["previews"] = {"url": PREVIEWS}
    runner = {
        "shutdownDelaySeconds": 0,
        "podNamespace": pod_namespace,
        # The test's image has no system CAs. These stand in, and do not vouch for the registry.
        "env": [{"name": "SSL_CERT_FILE", "value": "/var/run/secrets/kubernetes.io/serviceaccount/ca.crt"}],
        "defaultImagePrefix": f"{registry.name}/functions",
        "podCacheConfig": f"{registry.name}/functions/{FUNCTION}: 30m\n",
        "binariesConfig": "functions:\n- {function: unused, images: ['unused:latest', 'unused:v1.0.0']}\n",
        "registry": {"credentialsSecretName": "registry", "caSecretName": "registry"},
    }
    claims = {"installCRDs": True, "dnsServers": ["127.0.0.1"]}
    return {"gateway": small | gateway, "functionRunner": small | runner, "sandboxClaims": small | claims}


def check_adapter_pods(release, client):
    def served():
        urls = [f"{pod['status']['podIP']}:9090/metrics" for pod in release.pods(*ADAPTERS)]
        return set(re.findall(r"(?m)^warmpod_\w+", kubectl(*client.inside("curl", "-fsS", "-m", "60", *urls))))

    with check("the adapters serve every metric that their dashboard shows"):
        shown = set(re.findall(r"warmpod_\w+", DASHBOARD.read_text()))
        assert shown
        settled(lambda: expect(shown - served(), set()))

    with check("each adapter has its own account, and no credentials of PostgreSQL or NATS"):
        for adapter in ADAPTERS:
            (pod,) = release.pods(adapter)
            expect(pod["spec"]["serviceAccountName"], f"{release.prefix}-{adapter}")
            for server in ("postgres", "nats"):
                assert server not in json.dumps(pod["spec"]).lower(), f"the {adapter} knows of {server}"

    with check("each adapter has a disruption budget, and a policy admits only Porch to the runner's API"):

        def covered(adapter):
            budget = get("poddisruptionbudget", "-n", release.namespace, f"{release.prefix}-{adapter}")
            return budget["status"]["expectedPods"]

        settled(lambda: expect([covered(adapter) for adapter in ADAPTERS], [1] * len(ADAPTERS)))
        policy = get("networkpolicy", "-n", release.namespace, f"{release.prefix}-function-runner")["spec"]
        expect(release.selected(policy["podSelector"]), {"function-runner"})
        porch = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "porch-system"}}}
        admitted = [(port["port"], rule.get("from")) for rule in policy["ingress"] for port in rule["ports"]]
        expect(admitted, [(9445, [porch]), (9090, None)])


def check_gateway(bed, release, client, lease, other_namespace):
    url = f"https://{release.host_of('gateway')}:7080/"

    with check("the gateway takes a call over TLS to its default pool, and one to the caller's lease"):
        bed.pool(client.namespace, "shared", sharing={"slots": 4})
        bed.await_pool(client.namespace, "shared")
        client.await_api(url)
        (pod,) = names("pods", "-n", client.namespace, "-l", "warmpod.dev/pool=shared")
        expect(client.call("GET", url), (200, f"hello from {pod.removeprefix('pod/')}"))
        expect(client.call("GET", url, f"warmpod-lease: {lease['id']}"), (200, f"hello from {lease['pod']['name']}"))

    with check("the gateway refuses a call with no token, and one to a pool that the caller may not use"):
        expect(client.call("GET", url, token=None)[0], 401)
        expect(client.call("GET", url, f"warmpod-namespace: {other_namespace}")[0], 403)


def check_function_runner(release, pod_namespace):
    def evaluate(image):
        request = {"image": image, "resourceList": base64.b64encode(RESOURCES.encode()).decode()}
        schema = ("-import-path", PROTO.parent, "-proto", PROTO.name)
        method = (f"{release.address('function-runner')}:9445", "evaluator.FunctionEvaluator/EvaluateFunction")
        flags = ("-plaintext", "-connect-timeout", "60", "-max-time", "240", "-d", json.dumps(request))
        return attempt("grpcurl", *flags, *schema, *method)

    with check("the runner starts the function that its settings name, from a private registry, and evaluates it"):
        eventually("a pod for the function", lambda: names("pods", "-n", pod_namespace))
        done = evaluate(FUNCTION)
        assert done.returncode == 0, done.stderr
        result = base64.b64decode(json.loads(done.stdout)["resourceList"]).decode()
        expect(result, RESOURCES.replace("draft", "final"))

    with check("the runner refuses an image outside the default prefix"):
        expect_in("PermissionDenied", evaluate(images.EXAMPLE).stderr)


def check_sandbox_claims(release, client):
    namespace = client.namespace

    def resource(kind, spec):
        return {"apiVersion": SANDBOX_API, "kind": kind, "metadata": {"name": "box", "namespace": namespace}, "spec": spec}

    def ready_sandbox():
        status = get("-n", namespace, "sandboxclaim", "box").get("status", {})
        assert ("Ready", "True") in [(each["type"], each["status"]) for each in status.get("conditions", [])], status
        return status["sandbox"]

    with check("a SandboxClaim becomes Ready with a pod that answers, and takes it along when deleted"):
        for plural in ("sandboxtemplates", "sandboxwarmpools", "sandboxclaims"):
            await_resource(plural)
        probe = {"httpGet": {"port": 8080, "path": "/healthz"}, "periodSeconds": 1, "timeoutSeconds": 10}
        container = {"name": "server", "image": images.EXAMPLE, "readinessProbe": probe}
        create(
            resource("SandboxTemplate", {"podTemplate": {"spec": restricted_pod(container)}}),
            resource("SandboxWarmPool", {"replicas": 1, "sandboxTemplateRef": {"name": "box"}}),
            resource("SandboxClaim", {"warmPoolRef": {"name": "box"}}),
        )
        sandbox = settled(ready_sandbox)
        client.reach({"address": f"{sandbox['podIPs'][0]}:8080", "pod": sandbox})
        kubectl("-n", namespace, "delete", "sandboxclaim", "box", "--wait=false")
        eventually("the claim's pod to go", lambda: not names("-n", namespace, "pod", sandbox["name"]))

    with check("a template's NetworkPolicy admits this release's probes"):
        not_of_pools = ("networkpolicies", "-n", namespace, "-l", "!warmpod.dev/pool")
        (policy,) = eventually("the policy", lambda: get(*not_of_pools)["items"])
        ours = {"matchLabels": {"kubernetes.io/metadata.name": release.namespace}}
        peers = [peer for rule in policy["spec"]["ingress"] for peer in rule["from"]]
        admitted = [release.selected(peer["podSelector"]) for peer in peers if peer.get("namespaceSelector") == ours]
        expect(set().union(*admitted), {"cache", "prober", "evictor"})
