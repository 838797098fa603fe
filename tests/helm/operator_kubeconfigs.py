"""A user who is no admin runs a command in a sandbox, with each kind of kubeconfig that clusters hand out."""

import base64
import json
import os
import socket
import subprocess
from pathlib import Path

from commands import attempt, eventually, expect, expect_in, get, kubectl, output, settled
from report import check

USER, GROUP, ACCOUNT = "analyst", "analysts", "reports"
PLUGIN_API = "client.authentication.k8s.io/v1"


def check_kubeconfigs(bed, laptop, pool):
    certificate, key = client_certificate(bed.folder)
    signed = {"client-certificate-data": encoded(certificate), "client-key-data": encoded(key)}
    issued, issued_key = client_certificate(bed.folder, "-addext", "extendedKeyUsage=clientAuth")
    token = let_in(bed)
    account = f"system:serviceaccount:default:{ACCOUNT}"
    # The laptop has no route to this address, so only a proxy leads there.
    behind = {"server": f"https://{get('service', 'kubernetes')['spec']['clusterIP']}", "proxy-url": start_proxy(bed)}

    for kind, user, credentials, cluster in (
        ("a client certificate", USER, signed, {}),
        ("a plugin that gives a token", account, plugin(laptop, "token", token=token), {}),
        (
            "a plugin that gives a certificate",
            USER,
            plugin(laptop, "certificate", clientCertificateData=issued, clientKeyData=issued_key),
            {},
        ),
        ("a client certificate and a `proxy-url`", USER, signed, behind),
    ):
        with check(f"a kubeconfig with {kind} leads to a command in a sandbox, under that user's name"):
            write_kubeconfig(laptop, credentials, cluster)
            expect_sandbox(laptop, pool, user)


def expect_sandbox(laptop, pool, user):
    command = "warmpod --kubeconfig kind.json"
    # The bindings are new, and take a moment to hold.
    pod = settled(lambda: laptop.run(f"{command} run {pool} --wait 2m -- warmpod exec -- hostname")).strip()
    lease = laptop.json(f"warmpod leases --all --holder {user}")["leases"][-1]
    expect(lease["pod"]["name"], pod)
    expect_in("FORBIDDEN", laptop.refusal(f"{command} pools -A"))


def encoded(text):
    return base64.b64encode(text.encode()).decode()


def client_certificate(folder, *extensions):
    """By the usual recipe. Without extensions, OpenSSL before 3.2 makes one of version 1."""
    state, key = Path(os.environ["CLUSTER_STATE"]), folder / "user.key"
    subject = ("-subj", f"/CN={USER}/O={GROUP}", *extensions)
    request = output("openssl", "req", "-newkey", "rsa:2048", "-nodes", "-keyout", key, *subject)
    signer = ("-CA", state / "users-ca.crt", "-CAkey", state / "users-ca.key", "-copy_extensions", "copy")
    return output("openssl", "x509", "-req", *signer, stdin=request), key.read_text()


def let_in(bed):
    """Binds the group and a new account as docs/access.md does. Returns the account's token."""
    subjects = (f"--group={GROUP}", f"--serviceaccount=default:{ACCOUNT}")
    for kind, name, *more in (
        ("serviceaccount", ACCOUNT),
        ("clusterrolebinding", f"{GROUP}-warmpod", "--clusterrole=warmpod-login", *subjects),
        ("rolebinding", GROUP, "--clusterrole=warmpod-caller", *subjects),
    ):
        kubectl("create", kind, name, *more)
        bed.afterwards.callback(attempt, "kubectl", "delete", kind, name)
    return kubectl("create", "token", ACCOUNT).strip()


def plugin(laptop, name, **status):
    answer = laptop.home / f"{name}.json"
    answer.write_text(json.dumps({"apiVersion": PLUGIN_API, "kind": "ExecCredential", "status": status}))
    return {"exec": {"apiVersion": PLUGIN_API, "command": "cat", "args": [str(answer)], "interactiveMode": "Never"}}


def start_proxy(bed):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    settings = bed.folder / "tinyproxy.conf"
    settings.write_text(f"Listen 127.0.0.1\nPort {port}\n")
    proxy = bed.afterwards.enter_context(subprocess.Popen(["tinyproxy", "-d", "-c", settings], stdout=subprocess.DEVNULL))
    bed.afterwards.callback(proxy.kill)
    eventually("the proxy", lambda: output("ss", "-Hltn", f"sport = {port}"))
    return f"http://127.0.0.1:{port}"


def write_kubeconfig(laptop, credentials, cluster):
    kubeconfig = {
        **laptop.admin,
        "clusters": [{"name": "it", "cluster": {**laptop.admin["clusters"][0]["cluster"], **cluster}}],
        "users": [{"name": "it", "user": credentials}],
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "current-context": "it",
    }
    (laptop.folder / "kind.json").write_text(json.dumps(kubeconfig))
