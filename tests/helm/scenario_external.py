"""A release that uses a PostgreSQL, a NATS and a CRD which someone else installed."""

import secrets
from urllib.parse import quote

from certificates import Authority
from client import Client
from commands import WARMPOD, attempt, eventually, expect, expect_in, kubectl, names, output
from release import SMALL, Release
from report import check

POOL = "example"


def start_servers(bed, authority):
    """The chart's own servers, applied with kubectl in another namespace. Returns them and their URLs."""
    servers = Release(bed, "outside", bed.namespace("helm-outside"))
    values, urls = {}, {}
    # Each password holds what its server's configuration would trip over, were it not quoted.
    for server, start, url in (
        ("postgres", "it's $@", "postgres://warmpod:{}@{}:5432/warmpod"),
        ("nats", "12k3 $@", "tls://warmpod:{}@{}:4222"),
    ):
        host, password = servers.host_of(server), start + secrets.token_hex(8)
        bed.secret(servers.namespace, server, {"password": password, **authority.issue(host)})
        values[server] = {"passwordSecretName": server, "tls": {"secretName": server}, "persistence": {"enabled": False}}
        urls[server] = url.format(quote(password, safe=""), host)
    with check("hooks from `helm template` make the Secrets once, and a certificate again for a new host"):
        assert servers.sync_hooks(values)[0]
        before = servers.secrets()
        assert servers.sync_hooks(values | {"api": {"tls": {"extraHosts": ["api.example.test"]}}})[0]
        changed = {name for name, digest in servers.secrets().items() if digest != before[name]}
        expect(changed, {f"{servers.prefix}-api-generated-tls"})
        certificate = servers.secret("api-generated-tls")["tls.crt"]
        expect_in("DNS:api.example.test", output("openssl", "x509", "-noout", "-text", stdin=certificate))
        assert {f"{servers.prefix}-ca", f"{servers.prefix}-nats-users"} <= set(before)
    templates = [f"--show-only=templates/{server}.yaml" for server in values]
    kubectl("apply", "-f", "-", stdin=servers.helm("template", *templates, values=values))
    return servers, urls


def run(bed):
    authority = Authority(bed.folder)
    servers, urls = start_servers(bed, authority)
    release = Release(bed, "warmpod", bed.namespace("helm-external"))
    team = bed.namespace("helm-tenant")
    client = Client(team, "app", f"http://{release.host}:7070")
    values = SMALL | {"crd": {"install": False}, "api": {"auth": "none", "tls": {"enabled": False}}}
    for server, url in urls.items():
        bed.secret(release.namespace, server, {"url": url, "ca.crt": authority.certificate})
        values[server] = {"external": {"secretName": server}, "tls": {"secretName": server}}
    kubectl("apply", "-f", "-", stdin=output(WARMPOD, "crd"))
    release.deploy("install", values=values)
    bed.pool(team, POOL)

    with check("with external servers, the release brings none of its own"):
        expect(names("statefulsets,secrets,networkpolicies", "-n", release.namespace, "-l", release.selector), [])

    with check("a lease is granted, and stored in the external PostgreSQL"):
        bed.await_pool(team, POOL)
        client.await_api()
        lease = client.lease(POOL)
        expect_in(lease["id"], servers.sql("select id from leases"))

    with check("with api.auth=none, a call needs no token"):
        expect(client.status("GET", f"{team}/pools", token=None), 200)

    with check("the services refuse servers whose certificates come from another authority"):
        (bed.folder / "other").mkdir()
        bed.secret(release.namespace, "other", {"ca.crt": Authority(bed.folder / "other").certificate})
        for server, service in (("postgres", "cache"), ("nats", "watcher")):
            release.helm("upgrade", values=values | {server: values[server] | {"tls": {"secretName": "other"}}})
            eventually(f"the {service} to refuse {server}", lambda service=service: complains(release, service))


def complains(release, service):
    for pod in release.pods(service):
        if pod["status"]["phase"] == "Running" and not pod["status"]["containerStatuses"][0]["ready"]:
            log = attempt("kubectl", "logs", "-n", release.namespace, pod["metadata"]["name"]).stdout
            if "certificate" in log:
                return True
    return False
