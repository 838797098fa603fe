"""The life of a release with the default values: install, use, upgrade, uninstall."""

import json
import re
import shutil

import images
from bed import CRD
from client import API_SERVER_TOKEN, Client
from commands import CHART, WARMPOD, attempt, eventually, expect, expect_in, get, kubectl, names, output, settled
from links import check_nats_users, check_servers_tls, expect_no_plain_text
from load import load
from logins import check_logins
from release import SERVICES, SMALL, Release
from report import check, note
from rights import expect_rights
from servers import postgres_says

POOL = "example"
SERVERS = ("postgres", "nats")


def run(bed):
    release = Release(bed, "warmpod", bed.namespace("helm-system"))
    team, other = bed.namespace("helm-team"), bed.namespace("helm-other")
    for server in SERVERS:
        bed.volume(release.namespace, f"data-warmpod-{server}-0")
    url = f"https://{release.host}:7070"

    release.deploy("install", chart=older_chart(bed), tag=images.OLD_TAG)
    client, stranger = (Client(each, "app", url, bed.authority(each, release.authority())) for each in (team, other))
    bed.pool(release.namespace, POOL)
    release.allow(client, "caller")
    release.allow(stranger, "manager")
    bed.pool(team, POOL, warm=2)
    check_pods(release)
    with check("each service's account has exactly its listed rights"):
        expect_rights(release, team, (*SERVICES, "gateway"), serves_pools=True)

    bed.await_pool(team, POOL)
    client.await_api()
    stranger.await_api()
    held = client.lease(POOL)
    with check("a pool in the release's namespace is not served, though it is older than one that is"):
        expect(names("pods", "-n", release.namespace, "-l", "warmpod.dev/pool"), [])
        assert "finalizers" not in get("-n", release.namespace, "warmpool", POOL)["metadata"]
    with check("the API serves no plain text"):
        expect_no_plain_text(client, f"http://{release.host}:7070/")
    check_callers(release, client, stranger, held)
    check_port_forward(bed, release, client)
    expect_revoked = check_logins(bed, release, team)
    check_upgrade(bed, release, client, held)
    with check("a revoked login is refused"):
        expect_revoked()
    check_nats_users(release)
    check_servers(release)
    check_servers_tls(release, release.authority())
    check_crash(release, client, held)
    check_uninstall(release, client, held)


def older_chart(bed):
    """The chart as an earlier version might have been: its CRD lacks the short name."""
    chart = shutil.copytree(CHART, bed.folder / "older")
    for file, pattern, replacement in (
        ("files/warmpool.yaml", r"(?m)^ +shortNames:.*\n", ""),
        ("Chart.yaml", r"(?m)^(version|appVersion): .*", r"\1: 0.0.1"),
    ):
        text, changes = re.subn(pattern, replacement, (chart / file).read_text())
        assert changes
        (chart / file).write_text(text)
    return chart


def check_pods(release):
    with check("every pod is admitted as 'restricted', and is read-only, with a probe and requests"):
        pods = release.pods(*SERVICES, *SERVERS, "gateway")
        expect(len(pods), 14)
        for pod in pods:
            (container,) = pod["spec"]["containers"]
            assert container["securityContext"]["readOnlyRootFilesystem"]
            assert container["readinessProbe"]
            expect(set(container["resources"]["requests"]), {"cpu", "memory"})
            expect(pod["status"]["containerStatuses"][0]["restartCount"], 0)

    with check("each service has its own account, and holds only the credentials that it needs"):
        for service in SERVICES:
            spec = release.pods(service)[0]["spec"]
            expect(spec["serviceAccountName"], f"warmpod-{service}")
            expect(spec["automountServiceAccountToken"], service != "prober")
            expect("PGPASSWORD" in [entry["name"] for entry in spec["containers"][0]["env"]], service != "watcher")

    with check("disruption budgets let one replica of each service go"):

        def budgets():
            items = get("poddisruptionbudgets", "-n", release.namespace)["items"]
            return [(item["status"]["expectedPods"], item["status"]["disruptionsAllowed"]) for item in items]

        eventually("the budgets", lambda: budgets() == [(2, 1)] * len([*SERVICES, "gateway"]))


def check_servers(release):
    with check("PostgreSQL lets in only its one user, with the generated password"):
        address = release.address("postgres")
        expect(postgres_says(address, release.secret("postgres")["password"]), "welcome")
        expect_in("no password supplied", postgres_says(address))
        expect_in("password authentication failed", postgres_says(address, "wrong"))
        expect_in("no pg_hba.conf entry", postgres_says(address, user="postgres"))
        expect(release.sql("select rolsuper from pg_roles where rolname = 'warmpod'"), "f")

    # The local cluster does not enforce these policies, so ask which pods they select.
    with check("the NetworkPolicies select each server, and admit exactly the services that use it"):
        for server, port, users in (("postgres", 5432, set(SERVICES) - {"watcher"}), ("nats", 4222, set(SERVICES))):
            policy = get("networkpolicy", "-n", release.namespace, f"warmpod-{server}")["spec"]
            (rule,) = policy["ingress"]
            expect(release.selected(policy["podSelector"]), {server})
            expect(rule["ports"], [{"port": port, "protocol": "TCP"}])
            assert all(set(peer) == {"podSelector"} for peer in rule["from"])
            expect(set().union(*(release.selected(peer["podSelector"]) for peer in rule["from"])), users)


def check_callers(release, client, stranger, held):
    leases = f"{client.namespace}/pools/{POOL}/leases"
    with check("a pod leases with its own projected token, and reaches the leased pod"):
        expect((held["state"], held["holder"]), ("ACTIVE", client.user))

    with check("a call with no token, or with the pod's API server token, is refused"):
        expect(client.status("POST", leases, token=None), 401)
        expect(client.status("POST", leases, token=API_SERVER_TOKEN), 401)

    with check("a manager of another namespace can neither acquire, list nor release"):
        expect(stranger.status("GET", f"{stranger.namespace}/pools"), 200)
        expect(stranger.status("POST", leases), 403)
        expect(stranger.status("GET", leases), 403)
        expect(stranger.status("DELETE", f"{client.namespace}/leases/{held['id']}"), 403)

    with check("a caller cannot list pods; a viewer sees others' leases, and cannot acquire"):
        viewer = Client(client.namespace, "viewer", client.url, "warmpod-ca")
        release.allow(viewer, "viewer")
        viewer.await_api()
        expect(client.status("GET", f"{client.namespace}/pools/{POOL}/pods"), 403)
        expect_in(held["id"], json.dumps(viewer.warmpod("leases", POOL)))
        expect(viewer.status("POST", leases), 403)

    with check("a pool editor can scale a pool"):
        release.allow(client, "pool-editor")
        kubectl("-n", client.namespace, f"--as={client.user}", "scale", "warmpool", POOL, "--replicas=3")
        expect(get("-n", client.namespace, "warmpool", POOL)["spec"]["warm"], 3)


def check_port_forward(bed, release, client):
    with check("a laptop leases with `kubectl create token` and `kubectl port-forward`"):
        port = release.forward(bed, "cache", 7070)
        token = kubectl("-n", client.namespace, "create", "token", "app", "--audience=warmpod").strip()
        ca = bed.folder / "ca.crt"
        ca.write_text(release.authority())
        env = {"WARMPOD_URL": f"https://localhost:{port}", "WARMPOD_TOKEN": token, "WARMPOD_CA_FILE": str(ca)}
        warmpod = (WARMPOD, "-n", client.namespace, "-o", "json")
        lease = json.loads(output(*warmpod, "acquire", POOL, "--wait", "120s", env=env))
        client.reach(lease)
        expect(json.loads(output(*warmpod, "release", lease["id"], env=env))["state"], "RELEASED")


def check_upgrade(bed, release, client, held):
    def server_pods():
        return {pod["metadata"]["uid"] for pod in release.pods(*SERVERS)}

    def images_in_use():
        return {pod["spec"]["containers"][0]["image"] for pod in release.pods(*SERVICES)}

    secrets, servers = release.secrets(), server_pods()

    with check("an upgrade under load replaces every service, and fails no call"):
        with load(bed, client, POOL, held) as calls:
            release.deploy("upgrade")
            eventually("the old pods to end", lambda: images_in_use() == {f"{images.REPOSITORY}:{images.NEW_TAG}"})
        note(f"calls that succeeded: {dict(calls.succeeded())}")
        expect(calls.lines("FAILED "), [])
        expect(len(set(calls.lines("pod "))), calls.succeeded()["acquire"])
        assert calls.succeeded()["renew"] > 0

    with check("the upgrade keeps the passwords, the certificates, the servers' pods and a held lease"):
        expect(release.secrets(), secrets)
        expect(server_pods(), servers)
        expect_still_held(client, held, client.warmpod)

    with check("the upgrade updates the CRD"):
        expect(get(CRD)["spec"]["names"].get("shortNames"), ["wp"])


def expect_still_held(client, held, call):
    lease = call("renew", held["id"])
    expect((lease["state"], lease["pod"]), ("ACTIVE", held["pod"]))
    client.reach(lease)


def check_crash(release, client, held):
    with check("both servers come back from a crash, with the lease"):
        for server in SERVERS:
            release.crash(server)
        expect_still_held(client, held, client.insist)


def check_uninstall(release, client, held):
    def pool_pods():
        return names("pods", "-n", client.namespace, "-l", "warmpod.dev/pool")

    with check("an uninstall with a pool present ends no leased pod, and leaves nothing that would wait for warmpod"):
        eventually("the pool's budget", lambda: names("poddisruptionbudgets", "-n", client.namespace))
        release.uninstall()
        assert "finalizers" not in get("-n", client.namespace, "warmpool", POOL)["metadata"]
        expect(names("poddisruptionbudgets", "-n", client.namespace), [])
        client.reach(held)

    with check("a new install finds the lease on the kept volume, and grants again"):
        release.deploy("install", values=SMALL)
        expect_still_held(client, held, client.insist)
        second = client.insist("acquire", POOL, "--key", "second")
        client.reach(second)
        eventually("the finalizer", lambda: get("-n", client.namespace, "warmpool", POOL)["metadata"].get("finalizers"))

    with check("a deleted pool waits for its leases, and then takes its pods with it"):
        kubectl("-n", client.namespace, "delete", "warmpool", POOL, "--wait=false")
        client.warmpod("release", second["id"])
        eventually("only the held pod to be left", lambda: pool_pods() == [f"pod/{held['pod']['name']}"])
        assert names("warmpools", "-n", client.namespace)
        client.warmpod("release", held["id"])
        eventually("the pool to go", lambda: not names("warmpools", "-n", client.namespace) and not pool_pods())

    with check("an uninstall then leaves only the CRD, the two volume claims and what the hook made"):
        release.uninstall()
        kinds = "all,secrets,configmaps,serviceaccounts,poddisruptionbudgets,networkpolicies,persistentvolumeclaims"
        left = {"serviceaccount/default", "configmap/kube-root-ca.crt"}
        left |= {f"persistentvolumeclaim/data-warmpod-{server}-0" for server in SERVERS}
        left |= {"configmap/warmpod-ca", "secret/warmpod-ca", "secret/warmpod-postgres", "secret/warmpod-nats-users"}
        left |= {f"secret/warmpod-{link}-generated-tls" for link in ("api", "gateway", *SERVERS)}
        settled(lambda: expect(set(names(kinds, "-n", release.namespace)), left))
        expect(names("clusterroles,clusterrolebindings,roles,rolebindings", "-A", "-l", release.selector), [])
        expect(attempt("kubectl", "get", CRD).returncode, 0)
