"""A release that is limited to listed namespaces, with the adapters, and with TLS on every link."""

from adapters import adapter_values, check_adapter_pods, check_function_runner, check_gateway, check_sandbox_claims
from bed import CRD
from certificates import Authority
from client import Client
from commands import WARMPOD, attempt, eventually, expect, expect_in, get, kubectl, names, output
from release import ADAPTERS, SERVICES, SMALL, Release
from report import check
from rights import expect_rights
from servers import nats_says, postgres_says

POOL = "example"
CURL_TIMEOUT = 28


def run(bed):
    release = Release(bed, "secure", bed.namespace("helm-secure"))
    first, second, unlisted = (bed.namespace(f"helm-{name}") for name in ("first", "second", "unlisted"))
    functions = bed.namespace("helm-functions", standard="baseline")
    authority = Authority(bed.folder)
    hosts = {server: release.host_of(server) for server in ("postgres", "nats")}
    values = SMALL | {"namespaces": [first, second, functions]} | adapter_values(bed, release, authority, functions)
    for part, host in {"api": release.host, **hosts}.items():
        bed.secret(release.namespace, f"{part}-tls", authority.issue(host))
        values[part] = {"tls": {"secretName": f"{part}-tls"}}
    for server in hosts:
        values[server]["persistence"] = {"enabled": False}
    bed.secret(first, "ca", {"ca.crt": authority.certificate})
    client = Client(first, "app", f"https://{release.host}:7070", ca_secret="ca")

    kubectl("apply", "-f", "-", stdin=output(WARMPOD, "crd"))
    release.deploy("install", "--take-ownership", values=values)
    with check("an install takes over a CRD that kubectl applied"):
        expect(get(CRD)["metadata"]["annotations"]["meta.helm.sh/release-name"], release.name)
    release.allow(client, "caller")
    for namespace in (unlisted, first, second):
        bed.pool(namespace, POOL)

    with check("rights on pods and pools hold in the listed namespaces, the runner's in one, and nowhere else"):
        for namespace in (first, functions, unlisted, release.namespace):
            served = namespace in values["namespaces"]
            expect_rights(release, namespace, (*SERVICES, "gateway", "sandbox-claims"), serves_pools=served)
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
    check_sandbox_claims(release, client)
    check_function_runner(release, functions)
    check_adapter_pods(release, client)

    with check("the API serves no plain text"):
        outcome = ("-o", "/dev/null", "-w", "%{num_connects} connection, status %{http_code}")
        done = attempt("kubectl", *client.inside("curl", "-s", "-m", "60", *outcome, f"http://{release.host}:7070/"))
        expect(done.stdout, "1 connection, status 000")
        assert done.returncode != CURL_TIMEOUT

    with check("every connection to PostgreSQL is encrypted, and a plain one is refused"):
        ours = "select bool_and(ssl) from pg_stat_ssl join pg_stat_activity using (pid) where usename = 'warmpod'"
        expect(release.sql(ours), "t")
        said = postgres_says(release.address("postgres"), release.password("postgres"), sslmode="disable")
        expect_in("no encryption", said)

    with check("NATS takes its password only over TLS, and still wants it there"):
        address, password = release.address("nats"), release.password("nats")
        tls = {"ca": authority.certificate, "host": hosts["nats"]}
        expect(nats_says(address, password, **tls), "PONG")
        expect_in("Authorization Violation", nats_says(address, **tls))
        assert nats_says(address, password) != "PONG"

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
        expect(keys, own | {("function-runner", "registry", ".dockerconfigjson")})

    with check("after an uninstall, a pool whose finalizer is removed by hand goes with its pods"):
        release.uninstall()
        assert names("pods", "-n", second)
        bed.drop_finalizers(second)
        eventually("the pool and its pods to go", lambda: not names("warmpools,pods", "-n", second))
