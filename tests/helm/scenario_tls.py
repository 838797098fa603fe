"""A release that is limited to listed namespaces, with the adapters, and with its own certificates on every link inside it."""

import sandboxes
from adapters import adapter_values, check_adapter_pods, check_function_runner, check_gateway, check_sandbox_claims
from bed import CRD
from certificates import Authority
from client import Client
from commands import WARMPOD, eventually, expect, get, kubectl, names, output
from links import check_servers_tls, expect_no_plain_text
from logins import check_own_certificates
from release import ADAPTERS, SERVICES, SMALL, Release
from report import check
from rights import expect_rights

POOL = "example"


def run(bed):
    release = Release(bed, "secure", bed.namespace("helm-secure"))
    first, second, unlisted = (bed.namespace(f"helm-{name}") for name in ("first", "second", "unlisted"))
    functions = bed.namespace("helm-functions", standard="baseline")
    authority = Authority(bed.folder)
    hosts = {server: release.host_of(server) for server in ("postgres", "nats")}
    values = SMALL | {"namespaces": [first, second, functions]} | adapter_values(bed, release, authority, functions)
    key = sandboxes.new_key()
    values["e2b"] = sandboxes.e2b_values(bed, release, first, key)
    for part, host in {"api": release.host, **hosts}.items():
        bed.secret(release.namespace, f"{part}-tls", authority.issue(host))
        values[part] = {"tls": {"secretName": f"{part}-tls"}}
    for server in hosts:
        values[server]["persistence"] = {"enabled": False}
    client = Client(first, "app", f"https://{release.host}:7070", bed.authority(first, authority.certificate))

    kubectl("apply", "-f", "-", stdin=output(WARMPOD, "crd"))
    release.deploy("install", "--take-ownership", values=values)
    with check("an install takes over a CRD that kubectl applied"):
        expect(get(CRD)["metadata"]["annotations"]["meta.helm.sh/release-name"], release.name)
    release.allow(client, "caller")
    for namespace in (unlisted, first, second):
        bed.pool(namespace, POOL)
    bed.agent_pool(first, sandboxes.POOL, warm=2)

    with check("rights on pods and pools hold in the listed namespaces, the runner's in one, and nowhere else"):
        for namespace in (first, functions, unlisted, release.namespace):
            served = namespace in values["namespaces"]
            expect_rights(release, namespace, (*SERVICES, "gateway", "sandbox-claims", "e2b"), serves_pools=served)
            expect_rights(release, namespace, ["function-runner"], serves_pools=namespace == functions)

    with check("pools fill in the listed namespaces; an older one elsewhere is left alone"):
        bed.await_pool(first, POOL)
        bed.await_pool(second, POOL)
        expect(names("pods", "-n", unlisted), [])
        assert "finalizers" not in get("-n", unlisted, "warmpool", POOL)["metadata"]

    with check("the API grants over TLS, with gRPC and HTTP"):
        client.await_api()
        lease = client.lease(POOL)
        expect(client.status("GET", f"{first}/leases/{lease['id']}"), 200)

    check_gateway(bed, release, client, lease, second)
    sandboxes.check_sandboxes(bed, release, client, key)
    check_own_certificates(bed, first, sandboxes.POOL, authority.certificate)
    check_sandbox_claims(release, client)
    check_function_runner(release, functions)
    check_adapter_pods(release, client)

    with check("the API serves no plain text"):
        expect_no_plain_text(client, f"http://{release.host}:7070/")

    check_servers_tls(release, authority.certificate)

    with check("no service or adapter is given another's private key"):
        keys = {
            (pod["spec"]["containers"][0]["name"], volume["secret"]["secretName"], item["key"])
            for pod in release.pods(*SERVICES, *ADAPTERS)
            for volume in pod["spec"]["volumes"]
            if "secret" in volume
            for item in volume["secret"]["items"]
            if not item["key"].endswith(".crt")
        }
        own = {("cache", "api-tls", "tls.key"), ("gateway", "gateway-tls", "tls.key")}
        own |= {("gateway", f"{release.prefix}-previews-generated-tls", "tls.key")}
        own |= {("e2b", f"{release.prefix}-e2b-generated-tls", "tls.key"), ("e2b", "e2b-keys", "keys.yaml")}
        expect(keys, own | {("function-runner", "registry", ".dockerconfigjson")})

    with check("after an uninstall, a pool in a listed namespace can be deleted, and goes with its pods"):
        release.uninstall()
        assert names("pods", "-n", second)
        kubectl("-n", second, "delete", "warmpool", POOL, "--wait=false")
        eventually("the pool and its pods to go", lambda: not names("warmpools,pods", "-n", second))
