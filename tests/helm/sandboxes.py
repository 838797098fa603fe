"""Agent pools in a release: called directly, through the gateway, through the E2B adapter, and as previews."""

import json
import secrets
from pathlib import Path
from urllib.parse import urlsplit

from commands import HERE, REPO, attempt, expect, get, kubectl, names, output, settled
from report import check

# The template that E2B's SDK asks for by default.
POOL = "base"
PREVIEWS = "https://previews.test:7081"
E2B_DOMAIN = "sandboxes.test:7090"


def new_key():
    return f"e2b_{secrets.token_hex(20)}"


def e2b_values(bed, release, namespace, key):
    """Makes the Secret that the values name. The certificate is left to the chart."""
    keys = {"keys": [{"key": key, "namespace": namespace, "owner": "team"}]}
    bed.secret(release.namespace, "e2b-keys", {"keys.yaml": json.dumps(keys)})
    named = {"keysSecret": "e2b-keys", "domain": E2B_DOMAIN}
    return {"enabled": True, "replicas": 1, "shutdownDelaySeconds": 0, **named}


def expect_command(client, lease, *settings):
    said = kubectl(*client.inside("env", *settings, "warmpod", "-n", client.namespace, "exec", lease["id"], "--", "hostname"))
    expect(said.strip(), lease["pod"]["name"])


def expect_page(url, address, ca, page):
    """Fetches as a browser would, with no token, were the URL's host to resolve to this address."""
    target = urlsplit(url)
    fetch = ("curl", "-sS", "-m", "60", "--cacert", ca, "--resolve", f"{target.netloc}:{address}", url)

    def answers():
        done = attempt(*fetch)
        expect(done.stdout + done.stderr, page)

    settled(answers, seconds=60)


def check_agent_policy(release, namespace, dialling):
    # The local cluster does not enforce the policy, so ask which pods it admits.
    with check("an agent pool's NetworkPolicy admits every part of the release that dials an agent"):
        (rule,) = get("networkpolicy", "-n", namespace, f"{POOL}-warmpod-agent")["spec"]["ingress"]
        (peer,) = rule["from"]
        expect(peer["namespaceSelector"], {"matchLabels": {"kubernetes.io/metadata.name": release.namespace}})
        expect({"cache", "prober", "evictor", *dialling} - release.selected(peer["podSelector"]), set())

    with check("no NetworkPolicy of the chart limits where those parts may dial"):
        policies = [each["spec"] for each in get("networkpolicies", "-n", release.namespace)["items"]]
        limited = [release.selected(each["podSelector"]) for each in policies if "Egress" in each["policyTypes"]]
        expect(set().union(*limited), {"postgres", "nats"})


def check_previews(release, client, ca):
    gateway = f"https://{release.host_of('gateway')}:7080"

    with check("a holder runs a command through the gateway, and its preview opens with the generated certificate"):
        lease = client.warmpod("acquire", POOL, "--wait", "120s")
        expect_command(client, lease, f"WARMPOD_GATEWAY_URL={gateway}")
        serve = "hostname >/tmp/index.html && httpd -p 127.0.0.1:3000 -h /tmp"
        kubectl("-n", client.namespace, "exec", lease["pod"]["name"], "-c", "sandbox", "--", "sh", "-c", serve)
        asked = json.dumps({"port": 3000, "ttl": "10m"})
        status, body = client.call("POST", f"{gateway}/.warmpod/previews", f"warmpod-lease: {lease['id']}", body=asked)
        assert status in (200, 201), body
        expect_page(json.loads(body)["url"], release.address("gateway"), ca, f"{lease['pod']['name']}\n")


def check_e2b(bed, release, namespace, key, ca):
    python = Path(output(REPO / "tests/e2b/env", "2.68.0").strip()) / "bin/python"

    with check("E2B's SDK runs a command through a port-forward, as the chart's notes say, and its port's host opens"):
        url = f"https://localhost:{release.forward(bed, 'e2b', 7090)}"
        env = {"E2B_API_URL": url, "E2B_SANDBOX_URL": url, "E2B_API_KEY": key, "SSL_CERT_FILE": str(ca)}
        seen = json.loads(output(python, "-B", HERE / "use_e2b.py", env=env))
        pods = [name.removeprefix("pod/") for name in names("pods", "-n", namespace, "-l", f"warmpod.dev/pool={POOL}")]
        assert seen["said"] in [f"hello from {pod} as 65532\n" for pod in pods], seen["said"]
        expect_page(f"https://{seen['host']}/", release.address("e2b"), ca, "a page")

    with check("the E2B adapter refuses a key that its Secret does not list"):

        def status(tried):
            flags = ("-sS", "-m", "60", "--cacert", ca, "-o", "/dev/null", "-w", "%{http_code}", "-H", "@-")
            # A port-forward ends when one of its connections is reset, as the SDK's may be at its exit.
            flags += ("--connect-to", f"::{release.address('e2b')}:7090")
            return output("curl", *flags, f"{url}/v2/sandboxes", stdin=f"X-API-KEY: {tried}")

        expect((status(key), status(new_key())), ("200", "401"))


def check_sandboxes(bed, release, client, key):
    ca = bed.folder / "generated-ca.crt"
    ca.write_text(release.authority())
    bed.await_pool(client.namespace, POOL)
    check_agent_policy(release, client.namespace, ("gateway", "e2b"))
    check_previews(release, client, ca)
    check_e2b(bed, release, client.namespace, key, ca)
