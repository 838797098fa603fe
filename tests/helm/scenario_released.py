"""An upgrade from the released chart, whose callers use plain text, and the switch to TLS after it."""

import shutil
import subprocess

import images
import sandboxes
from client import Client
from commands import CHART, REPO, attempt, eventually, expect, expect_in, get, kubectl, names, output
from links import check_servers_tls, expect_no_plain_text
from logins import Laptop, expect_sandbox
from release import SERVICES, SMALL, Release
from report import check

RELEASED = "ff8ed5d282381d8c7ffd1c84d3399dcd7870a161"
POOL = "example"
# One replica of each, and the default delay before a cache stops.
VALUES = SMALL | {"cache": {"replicas": 1}, "gateway": {"enabled": True, "replicas": 1}}


def released_chart(bed):
    archive = bed.folder / "released.tar"
    output("git", "-C", REPO, "archive", "-o", archive, RELEASED, "deploy/helm")
    output("tar", "-xf", archive, "-C", bed.folder)
    chart = bed.folder / "deploy/helm/warmpod"
    # Its image holds today's binary, which needs today's rights.
    shutil.copytree(CHART / "files/rights", chart / "files/rights", dirs_exist_ok=True)
    return chart


def run(bed):
    release = Release(bed, "warmpod", bed.namespace("helm-released"))
    team = bed.namespace("helm-holder")
    for server in ("postgres", "nats"):
        bed.volume(release.namespace, f"data-warmpod-{server}-0")
    client = Client(team, "app", f"http://{release.host}:7070")
    release.deploy("install", chart=released_chart(bed), tag=images.OLD_TAG, values=VALUES)
    release.allow(client, "caller")
    bed.pool(team, POOL)
    bed.pool(release.namespace, POOL, warm=0)
    bed.await_pool(team, POOL)
    client.await_api()
    held = client.lease(POOL)

    check_refusals(release, client, held)
    check_upgrade(bed, release, client, held)
    check_servers_tls(release, release.authority())
    check_switch(bed, release, client, held)
    with check("PostgreSQL's password, which the released chart kept in Helm's manifest, can be replaced"):
        before = release.secrets()["warmpod-postgres"]
        kubectl("-n", release.namespace, "delete", "secret", "warmpod-postgres")
        release.helm("upgrade", "--reset-then-reuse-values")
        assert release.secrets()["warmpod-postgres"] != before


def check_refusals(release, client, held):
    with check("under `helm template`, which cannot see the plain text, the hook refuses to switch to TLS unasked"):
        passed, log = release.sync_hooks(VALUES)
        assert not passed
        expect_in("set api.tls.enabled=false", log)

    with check("applied with the rest of the chart, it refuses too: the old cache stays, and the servers can start"):
        cache = release.helm("template", "--show-only=templates/deployments.yaml", values=VALUES)
        kubectl("apply", "-l", "app.kubernetes.io/component=cache", "-f", "-", stdin=cache)
        assert not release.sync_hooks(VALUES)[0]
        made = {name for name in release.secrets() if name.endswith("-generated-tls")}
        expect(made, {"warmpod-postgres-generated-tls", "warmpod-nats-generated-tls"})
        expect(client.insist("renew", held["id"])["pod"], held["pod"])
        kubectl("-n", release.namespace, "rollout", "undo", "deployment/warmpod-cache")
        await_rollout(release, "cache")

    with check("an upgrade that would stop serving a pool in the release's namespace is refused, and changes nothing"):
        eventually("the finalizer", lambda: get("-n", release.namespace, "warmpool", POOL)["metadata"].get("finalizers"))
        before = names("replicasets,secrets", "-n", release.namespace, "-l", "owner!=helm")
        try:
            release.helm("upgrade", values=VALUES)
        except AssertionError as refused:
            expect_in("set serveReleaseNamespace=true", str(refused))
        else:
            raise AssertionError("the upgrade went through")
        expect(names("replicasets,secrets", "-n", release.namespace, "-l", "owner!=helm"), before)
    kubectl("-n", release.namespace, "delete", "warmpool", POOL, "--timeout=180s")


def await_rollout(release, *components):
    def is_done():
        pods = release.pods(*components)
        return len(pods) == len(components) and not any("deletionTimestamp" in pod["metadata"] for pod in pods)

    eventually("the old pods to end", is_done)


def expect_gateway_call(client, url, lease):
    answer = client.call("GET", url, f"warmpod-namespace: {client.namespace}", f"warmpod-lease: {lease['id']}")
    expect(answer, (200, f"hello from {lease['pod']['name']}"))


def check_upgrade(bed, release, client, held):
    password = release.secrets()["warmpod-postgres"]
    hold = 'echo "$WARMPOD_ADDRESS" >/tmp/held; until [ -e /tmp/stop ]; do sleep 1; done; curl -fsS "$WARMPOD_ADDRESS"'
    command = client.command("run", POOL, "--ttl", "60s", "--wait", "120s", "--", "sh", "-c", hold)
    quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    holder = bed.afterwards.enter_context(subprocess.Popen(["kubectl", *command], text=True, **quiet))
    bed.afterwards.callback(holder.kill)
    eventually("the holder's lease", lambda: attempt("kubectl", *client.inside("cat", "/tmp/held")).stdout)

    release.deploy("upgrade", "--reset-then-reuse-values")
    await_rollout(release, *SERVICES, "gateway")
    bed.agent_pool(client.namespace, sandboxes.POOL)

    with check("after an upgrade, plain-text callers renew, acquire and go through the gateway"):
        expect(client.insist("renew", held["id"])["pod"], held["pod"])
        client.reach(client.insist("acquire", POOL, "--key", "after"))
        client.await_api(f"http://{release.host_of('gateway')}:7080/")
        expect_gateway_call(client, f"http://{release.host_of('gateway')}:7080/", held)

    with check("a command that held a pod through the upgrade still has it"):
        kubectl(*client.inside("touch", "/tmp/stop"))
        said = holder.communicate(timeout=180)[0]
        assert holder.returncode == 0, said
        expect_in("hello from", said)

    with check("after an upgrade that sets no new value, a command runs in an agent pool, directly and by the gateway"):
        bed.await_pool(client.namespace, sandboxes.POOL)
        lease = client.warmpod("acquire", sandboxes.POOL, "--wait", "120s")
        sandboxes.expect_command(client, lease)
        sandboxes.expect_command(client, lease, f"WARMPOD_GATEWAY_URL=http://{release.host_of('gateway')}:7080")

    with check("after that upgrade, a kubeconfig alone reaches a sandbox through the listeners in plain text"):
        expect_sandbox(Laptop(bed, client.namespace), sandboxes.POOL)

    with check("the upgrade keeps PostgreSQL's password, and ends the one that all shared for NATS"):
        expect(release.secrets()["warmpod-postgres"], password)
        expect(names("-n", release.namespace, "secret", "warmpod-nats"), [])


def check_switch(bed, release, client, held):
    with check("tls.enabled=true switches the API and the gateway to TLS, with the lease"):
        ca = bed.authority(client.namespace, release.authority())
        secure = Client(client.namespace, "secure", f"https://{release.host}:7070", ca)
        release.allow(secure, "manager")
        release.deploy("upgrade", "--reset-then-reuse-values", "--set=api.tls.enabled=true,gateway.tls.enabled=true")
        await_rollout(release, "cache", "gateway")
        gateway = f"{release.host_of('gateway')}:7080/"
        secure.await_api()
        secure.await_api(f"https://{gateway}")
        expect(secure.warmpod("renew", held["id"])["pod"], held["pod"])
        expect_gateway_call(secure, f"https://{gateway}", secure.lease(POOL))
        for url in (client.url, f"http://{gateway}"):
            expect_no_plain_text(client, url)
