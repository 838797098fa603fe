"""What users get: docker-compose.yml alone, with no override and no variable set."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
import yaml
from stack import ADAPTERS, REPO, SERVICES, compose, documented, eventually, run

RULES = REPO / "deploy/dashboards/alerts.yml"
RULE_TESTS = Path(__file__).with_name("alerts_test.yml")


@pytest.fixture(scope="module")
def config():
    env = {name: os.environ[name] for name in ("PATH", "DOCKER_CONFIG", "DOCKER_HOST")}
    return json.loads(compose("--env-file", os.devnull, "config", "--format", "json", env=env))


@pytest.fixture(scope="module")
def services(config):
    return config["services"]


def mounted(service, target):
    return [Path(v["source"]) for v in service["volumes"] if v["target"].startswith(target)]


def test_ports_are_published_on_loopback_only(services):
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}
    assert {int(port["published"]) for port in ports} == {3000, 4318, 7070, 7080, 7081, 7090, 7443, 9090, 16686}


def test_only_the_forwarder_and_the_node_are_on_a_network_that_neighbours_could_reach(config):
    services = config["services"]
    exposed = {name for name, network in config["networks"].items() if not network.get("internal")}
    assert {name for name in services if exposed & set(services[name].get("networks", []))} == {
        "forwarder",
        "kubernetes",
    }
    assert [name for name in services if "ports" in services[name]] == ["forwarder"]
    forwarded = {int(target.split(":")[1]) for target in services["forwarder"]["command"]}
    assert forwarded == {port["target"] for port in services["forwarder"]["ports"]}


def test_every_service_that_keeps_running_has_a_health_check(services):
    others = {"kubernetes", "postgres", "nats", "jaeger", "prometheus", "grafana", "forwarder"}
    checked = {name for name in services if services[name].get("healthcheck", {}).get("test")}
    assert checked == {*SERVICES, *ADAPTERS, *others} == set(services) - {"agent"}


def test_the_adapters_are_told_nothing_of_the_stores(services):
    for adapter in ADAPTERS:
        assert not {"DATABASE_URL", "NATS_URL"} & set(services[adapter]["environment"])


def test_the_default_images_are_the_official_ones(services):
    pulled = {s["image"].split(":")[0] for s in services.values() if "pull_policy" not in s}
    assert pulled == {
        "postgres",
        "nats",
        "jaegertracing/jaeger",
        "prom/prometheus",
        "grafana/grafana",
    }


def test_state_is_in_named_volumes_and_the_checkout_is_only_read(services):
    for service in services.values():
        for volume in service.get("volumes", []):
            assert volume["source"]
            if volume["type"] == "bind":
                assert volume["read_only"]
                assert Path(volume["source"]).exists()


def test_only_the_node_is_privileged_and_it_shares_no_network_with_the_stores(services):
    assert [name for name in services if services[name].get("privileged")] == ["kubernetes"]
    for store in ("postgres", "nats"):
        assert not set(services[store]["networks"]) & set(services["kubernetes"]["networks"])


def test_grafana_is_pointed_at_the_dashboard_and_the_data_sources(services):
    grafana = services["grafana"]
    [provider] = mounted(grafana, "/etc/grafana/provisioning/dashboards/")
    folder = yaml.safe_load(provider.read_text())["providers"][0]["options"]["path"]
    home = grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]
    dashboard = [REPO / "deploy/dashboards/warmpod.json"]
    assert mounted(grafana, home) == dashboard
    assert set(mounted(grafana, folder)) == set((REPO / "deploy/dashboards").glob("*.json"))

    [sources] = mounted(grafana, "/etc/grafana/provisioning/datasources/")
    urls = {s["type"]: s["url"] for s in yaml.safe_load(sources.read_text())["datasources"]}
    assert urls == {"prometheus": "http://prometheus:9090", "jaeger": "http://jaeger:16686"}
    assert {url.removeprefix("http://") for url in urls.values()} < set(services["forwarder"]["command"])


def test_the_build_context_has_all_that_cargo_reads_and_no_build_output():
    recipe = f"FROM {os.environ['NATS_IMAGE']}\nCOPY . /src\nWORKDIR /src"
    legacy_builder = os.environ | {"DOCKER_BUILDKIT": "0"}
    image = run("docker", "build", "-q", "-f", "-", ".", stdin=recipe, env=legacy_builder).strip()
    try:
        listing = run("docker", "run", "--rm", "--network=none", image, "find", "-type", "f")
    finally:
        run("docker", "image", "rm", image)
    context = {Path(line) for line in listing.splitlines()}

    patterns = ("*.rs", "*Cargo.toml", "Cargo.lock", "*.proto", "*.sql", "shared/console/files")
    sources = {Path(line) for line in run("git", "ls-files", *patterns).splitlines()}
    included = {
        (REPO / source.parent / name).resolve().relative_to(REPO)
        for source in sources
        for name in re.findall(r'include_(?:str|bytes)!\("(.*?)"', (REPO / source).read_text())
    }
    assert Path("cli/src/main.rs") in sources
    assert (sources | included) - context == set()
    assert Path("agent/.cargo/config.toml") in context
    assert not {part for path in context for part in path.parts[:2]} & {"target", ".git"}


@pytest.fixture
def registry(tmp_path):
    """The address of an image registry of the test's own."""
    settings, log = tmp_path / "registry.yml", tmp_path / "registry.log"
    storage = {"filesystem": {"rootdirectory": str(tmp_path / "images")}}
    settings.write_text(yaml.safe_dump({"version": 0.1, "storage": storage, "http": {"addr": "127.0.0.1:0"}}))
    with log.open("w") as file, subprocess.Popen(["docker-registry", "serve", settings], stdout=file, stderr=file) as server:
        try:
            yield eventually(lambda: re.search(r"listening on (127\.0\.0\.1:\d+)", log.read_text()))[1]
        finally:
            server.kill()


def test_the_readmes_commands_build_the_image_without_buildkit_and_push_it(registry):
    """The Rust image is a stand-in, whose cargo puts the prebuilt binaries where the real one would."""
    folder = "case $PWD in /src) to=target/release;; /src/agent) to=target/triple/release/examples;; esac"
    cargo = f"#!/bin/sh\\n{folder}\\nmkdir -p $to && cp /prebuilt/* $to\\n"
    recipe = f"""FROM {os.environ["NATS_IMAGE"]}
        LABEL warmpod.test=rust
        COPY --from=warmpod.test/binary /warmpod /warmpod-agent /prebuilt/
        RUN printf '{cargo}' >/bin/cargo && chmod +x /bin/cargo"""
    legacy_builder = os.environ | {"DOCKER_BUILDKIT": "0"}
    build = ("docker", "build", "-q", "--network=none")
    images = [run(*build, "-", stdin=recipe, env=legacy_builder).strip()]
    try:
        offline = ("--network=none", f"--build-arg=RUST_IMAGE={images[0]}", "--build-arg=RUNTIME_IMAGE")
        commands = [documented(start, "README.md") for start in ("docker build", "docker push")]
        make, push = ([word.replace("$IMAGE", f"{registry}/warmpod") for word in words] for words in commands)
        run(*make, *offline, env=legacy_builder)
        images.append(push[-1])
        run(*push)
        chart = yaml.safe_load((REPO / "deploy/helm/warmpod/Chart.yaml").read_text())
        tags = run("curl", "-fsS", "--noproxy", "*", f"http://{registry}/v2/warmpod/tags/list")
        assert json.loads(tags)["tags"] == [chart["appVersion"]]
        assert run("docker", "run", "--rm", "--network=none", images[1], "--version").startswith("warmpod ")
        as_init_container = ("--user=4242", "--read-only", "--cap-drop=ALL", "--tmpfs=/to:mode=1777")
        agent = ("--entrypoint=/usr/local/bin/warmpod-agent", images[1], "install", "/to")
        run("docker", "run", "--rm", "--network=none", *as_init_container, *agent)
    finally:
        # The compiling stage is an image of its own, on top of the stand-in.
        stages = run("docker", "images", "-q", "--filter=dangling=true", "--filter=label=warmpod.test=rust")
        run("docker", "image", "rm", "--force", *images[1:], *(stages.split() or images[:1]))


def test_the_alert_rules_pass_their_promtool_tests():
    assert "SUCCESS" in run("promtool", "test", "rules", str(RULE_TESTS))


def test_every_alert_is_documented_and_seen_both_quiet_and_firing():
    alerts = {rule["alert"] for rule in yaml.safe_load(RULES.read_text())["groups"][0]["rules"]}
    tests = yaml.safe_load(RULE_TESTS.read_text())["tests"]
    cases = [case for test in tests for case in test["alert_rule_test"]]
    assert {case["alertname"] for case in cases if case.get("exp_alerts")} == alerts
    assert {case["alertname"] for case in cases if not case.get("exp_alerts")} == alerts
    manual = (REPO / "docs/operating.md").read_text()
    assert {alert for alert in alerts if f"`{alert}`" in manual} == alerts
