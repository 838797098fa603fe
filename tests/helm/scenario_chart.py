"""What can be said of the chart without installing it."""

import json
import re
import shutil

from commands import CHART, WARMPOD, expect, expect_in, kubectl, output, refusal
from report import check

TEMPLATE = ("helm", "template", "warmpod", CHART)
IMAGE = "--set=image.repository=example.test/warmpod"
E2B = "e2b.enabled=true,e2b.keysSecret=keys"


def objects(template, *flags):
    manifests = output(*TEMPLATE, IMAGE, f"--show-only=templates/{template}", *flags)
    stream = kubectl("create", "--dry-run=client", "-o", "json", "-f", "-", stdin=manifests)
    return json.loads(output("jq", "--slurp", ".", stdin=stream))


def rendered(template, *flags):
    return {item["metadata"]["name"]: item for item in objects(template, *flags)}


def check_adapters(bed):
    everything = "--set=gateway.enabled=true,functionRunner.enabled=true,sandboxClaims.enabled=true," + E2B
    traces = "warmpod-gateway|warmpod-e2b|warmpod-function-runner|warmpod-sandbox-claims|agents.x-k8s.io"

    with check("no adapter but the gateway is installed unless it is asked for, and none with older values"):
        older = shutil.copytree(CHART, bed.folder / "older")
        sections = r"(?m)^(agent|gateway|e2b|functionRunner|sandboxClaims):\n(  .*\n)+"
        values, removed = re.subn(sections, "", (CHART / "values.yaml").read_text())
        expect(removed, 5)
        (older / "values.yaml").write_text(values)
        for chart, installed in ((CHART, {"warmpod-gateway"}), (older, set())):
            expect(set(re.findall(traces, output("helm", "template", "warmpod", chart, IMAGE))), installed)
        expect_in("replicas", refusal("helm", "template", "warmpod", older, IMAGE, "--set=gateway.enabled=true"))

    with check("agent-sandbox's definitions come only when asked for, and outlast an uninstall"):
        expect(list(rendered("crd.yaml", everything)), ["warmpools.warmpod.dev"])
        definitions = rendered("crd.yaml", everything, "--set=sandboxClaims.installCRDs=true").values()
        expect([each["metadata"]["annotations"]["helm.sh/resource-policy"] for each in definitions], ["keep"] * 5)

    with check("with every namespace served, the runner has rights in one, and none on Secrets without credentials"):
        grants = objects("service-rights.yaml", everything)
        (role,) = (each for each in grants if "rules" in each and each["metadata"]["name"] == "warmpod-function-runner")
        expect((role["kind"], role["metadata"]["namespace"]), ("Role", "porch-fn-system"))
        assert not any("secrets" in rule["resources"] for rule in role["rules"])

    with check("adapters' values that cannot work, or would open a door, are refused by name"):
        for setting, name in {
            'namespaces=["a"]': "functionRunner.podNamespace",
            'namespaces=["porch-fn-system"],gateway.defaultNamespace="a"': "gateway.defaultNamespace",
            'functionRunner.podNamespace="default"': "release's namespace",
            "functionRunner.callers=[]": "callers",
            'functionRunner.allowedImagePrefixes=[""]': "allowedImagePrefixes",
            'gateway.auth="off"': "auth",
            'gateway.previews.url="previews.test"': "url",
            'gateway.previews.url="http://previews.test",gateway.previews.tls.secretName="a"': "previews.tls.secretName",
            'e2b.domain="https://sandboxes.test"': "domain",
            "sandboxClaims.installCrds=true": "installCrds",
        }.items():
            expect_in(name, refusal(*TEMPLATE, IMAGE, everything, f"--set-json={setting}"))
        expect_in("e2b.keysSecret", refusal(*TEMPLATE, IMAGE, "--set=e2b.enabled=true"))

    with check("common settings and extra flags reach an adapter"):
        tracing = {"name": "OTEL_EXPORTER_OTLP_ENDPOINT", "value": "http://collector:4318"}
        flags = (f"--set-json=env={json.dumps([tracing])}", "--set=gateway.extraArgs={--timeout=5m},gateway.auth=none")
        (deployment,) = (each for each in objects("gateway.yaml", everything, *flags) if each["kind"] == "Deployment")
        pod = deployment["spec"]["template"]["spec"]
        expect(pod["containers"][0]["args"], ["serve", "gateway", "--timeout=5m"])
        expect_in(tracing, pod["containers"][0]["env"])
        expect(pod["automountServiceAccountToken"], False)


def environment(template, name, *flags):
    deployments = (each for each in objects(template, *flags) if each["kind"] == "Deployment")
    (deployment,) = (each for each in deployments if each["metadata"]["name"] == name)
    return {entry["name"]: entry.get("value") for entry in deployment["spec"]["template"]["spec"]["containers"][0]["env"]}


def check_sandboxes():
    with check("pods get the agent from warmpod's own image, unless another is named"):
        provisioner = ("deployments.yaml", "warmpod-provisioner", "--set=image.tag=v1")
        expect(environment(*provisioner)["WARMPOD_AGENT_IMAGE"], "example.test/warmpod:v1")
        expect(environment(*provisioner, "--set=agent.image=public.test/a:2")["WARMPOD_AGENT_IMAGE"], "public.test/a:2")

    with check("previews have a port only with a URL, and TLS as its scheme says, unless an Ingress ends that"):
        for settings, wanted in {
            "url=": (False, False),
            "url=http://previews.test": (True, False),
            "url=https://previews.test": (True, True),
            "url=https://previews.test,gateway.previews.tls.enabled=false": (True, False),
        }.items():
            manifests = output(*TEMPLATE, IMAGE, f"--set=gateway.enabled=true,gateway.previews.{settings}")
            expect(("targetPort: previews" in manifests, "--preview-tls-cert-file" in manifests), wanted)

    with check("the E2B adapter's callers become a NetworkPolicy on its port"):
        callers = [{"podSelector": {"matchLabels": {"app": "agent"}}}]
        made = objects("e2b.yaml", f"--set={E2B}", f"--set-json=e2b.callers={json.dumps(callers)}")
        (policy,) = (each["spec"] for each in made if each["kind"] == "NetworkPolicy")
        expect(policy["ingress"][0], {"ports": [{"port": 7090}], "from": callers})


def check_closed():
    gateway = "--set=gateway.enabled=true"

    with check("`helm template` renders the same each time, with no Secret and no IPv4 wildcard"):
        manifests = output(*TEMPLATE, IMAGE, gateway)
        assert manifests == output(*TEMPLATE, IMAGE, gateway)
        expect(re.findall(r"(?m)^kind: Secret$|0\.0\.0\.0", manifests), [])

    with check("the chart installs on Kubernetes 1.29 to 1.34"):
        for version in ("1.29.0", "1.34.1-eks-1"):
            output(*TEMPLATE, IMAGE, f"--kube-version={version}")
        expect_in("kubeVersion", refusal(*TEMPLATE, IMAGE, "--kube-version=1.28.9"))

    with check("a new gateway serves TLS, and calls the API over TLS"):
        env = environment("gateway.yaml", "warmpod-gateway", gateway)
        assert env["WARMPOD_TLS_CERT_FILE"] and env["WARMPOD_CA_FILE"] and env["WARMPOD_URL"].startswith("https://")
        expect_in("api.tls.enabled", refusal(*TEMPLATE, IMAGE, "--set=api.tls.enabled=false,api.tls.secretName=a"))

    with check("the login role leads only to listeners that check their callers"):
        for setting, ports in {
            "api.auth=kubernetes": ["https:warmpod:api", "https:warmpod-gateway:gateway"],
            "gateway.auth=none,api.tls.enabled=false": ["http:warmpod:api"],
            "gateway.enabled=false,api.auth=none": None,
        }.items():
            rules = rendered("login-role.yaml", f"--set={setting}")["warmpod-login"]["rules"]
            proxies = [rule["resourceNames"] for rule in rules if rule["resources"] == ["services/proxy"]]
            expect(proxies, [ports] if ports else [])

    with check("the release's namespace is left out, unless it is named"):
        for setting, left_out in {
            "serveReleaseNamespace=false": "own",
            "serveReleaseNamespace=true": None,
            "namespaces={own}": None,
        }.items():
            for template, service in {"deployments.yaml": "watcher", "sandbox-claims.yaml": "sandbox-claims"}.items():
                options = ("--namespace=own", "--set=sandboxClaims.enabled=true", f"--set={setting}")
                expect(environment(template, f"warmpod-{service}", *options).get("WARMPOD_EXCEPT_NAMESPACE"), left_out)


def run(bed):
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
            "nats": {"external": {"secretName": "bus", "credsKey": "{service}.creds", "streamReplicas": 3}},
        }
        flags = [f"--set-json={key}={json.dumps(value)}" for key, value in values.items()]
        pod = rendered("deployments.yaml", *flags)["warmpod-prober"]["spec"]["template"]
        (container,) = pod["spec"]["containers"]
        env = {entry["name"]: entry.get("value") for entry in container["env"]}
        expect((env["OTEL_TRACES_SAMPLER"], env["RUST_LOG"], env["NATS_REPLICAS"]), ("always_on", "debug", "3"))
        expect(env["NATS_CREDS_FILE"], container["volumeMounts"][0]["mountPath"] + "/prober.creds")
        expect(container["resources"]["limits"], {"memory": "1Gi"})
        expect(pod["spec"]["nodeSelector"], values["nodeSelector"])
        expect(pod["spec"]["imagePullSecrets"], values["imagePullSecrets"])
        expect(pod["metadata"]["labels"]["team"], "platform")

    check_closed()
    check_adapters(bed)
    check_sandboxes()
