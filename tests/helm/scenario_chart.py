"""What can be said of the chart without installing it."""

import json

from commands import CHART, WARMPOD, expect, expect_in, kubectl, output, refusal
from report import check

TEMPLATE = ("helm", "template", "warmpod", CHART)
IMAGE = "--set=image.repository=example.test/warmpod"


def rendered(template, *flags):
    manifests = output(*TEMPLATE, IMAGE, f"--show-only=templates/{template}", *flags)
    stream = kubectl("create", "--dry-run=client", "-o", "json", "-f", "-", stdin=manifests)
    return {item["metadata"]["name"]: item for item in json.loads(output("jq", "--slurp", ".", stdin=stream))}


def run(_bed):
    with check("the chart passes helm lint"):
        output("helm", "lint", "--strict", CHART, IMAGE)

    with check("the chart's CRD is the one that `warmpod crd` prints"):
        copy = CHART / "files/warmpool.yaml"
        assert copy.read_text() == output(WARMPOD, "crd"), f"run: warmpod crd > {copy}"

    with check("the chart's appVersion is the binary's version"):
        version = output(WARMPOD, "--version").split()[-1]
        expect_in(f"appVersion: {version}\n", (CHART / "Chart.yaml").read_text())

    with check("an install without an image says what to do"):
        expect_in("build the image with the Dockerfile", refusal(*TEMPLATE))

    with check("the schema refuses typos and bad values, by name"):
        for setting, name in {
            "namespace={a}": "namespace",
            "cache.replica=3": "replica",
            "postgres.tls.secret=x": "secret",
            "evictor.resources.limit.cpu=1": "limit",
            "api.auth=off": "auth",
            "cache.retention=soon": "retention",
        }.items():
            said = refusal(*TEMPLATE, IMAGE, f"--set={setting}")
            expect_in("schema", said)
            expect_in(name, said)

    with check("common and per-service settings reach the pods"):
        values = {
            "env": [{"name": "OTEL_TRACES_SAMPLER", "value": "always_on"}],
            "prober": {"env": [{"name": "RUST_LOG", "value": "debug"}], "resources": {"limits": {"memory": "1Gi"}}},
            "nodeSelector": {"role": "system"},
            "imagePullSecrets": [{"name": "registry"}],
            "podLabels": {"team": "platform"},
            "nats": {"external": {"secretName": "bus", "credsKey": "user.creds", "streamReplicas": 3}},
        }
        flags = [f"--set-json={key}={json.dumps(value)}" for key, value in values.items()]
        pod = rendered("deployments.yaml", *flags)["warmpod-prober"]["spec"]["template"]
        (container,) = pod["spec"]["containers"]
        env = {entry["name"]: entry.get("value") for entry in container["env"]}
        expect((env["OTEL_TRACES_SAMPLER"], env["RUST_LOG"], env["NATS_REPLICAS"]), ("always_on", "debug", "3"))
        expect(env["NATS_CREDS_FILE"], container["volumeMounts"][0]["mountPath"] + "/user.creds")
        expect(container["resources"]["limits"], {"memory": "1Gi"})
        expect(pod["spec"]["nodeSelector"], values["nodeSelector"])
        expect(pod["spec"]["imagePullSecrets"], values["imagePullSecrets"])
        expect(pod["metadata"]["labels"]["team"], "platform")
