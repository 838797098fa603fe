"""A new operator, who has the package and a kubeconfig: from `helm install` through every task of the guide."""

import json
import re
from unittest.mock import ANY

import images
from commands import CHART, REPO, attempt, expect, expect_in, get, names, output
from laptop import Laptop
from manual import Page
from operator_diagnosis import check_broken_pool, check_doctor
from operator_guide import POOL, TEAM, follow_guide
from operator_kubeconfigs import check_kubeconfigs
from release import Release
from report import check


def run(bed):
    readme, section = Page("README.md"), Page("README.md", "On your cluster")
    laptop = Laptop(bed)
    (laptop.folder / "pool.yaml").write_text(readme.only("yaml"))
    (laptop.folder / "app.py").write_text(readme.only("python"))
    release = prepare_cluster(bed, readme.only("yaml"))

    laptop.run(section.next("docker build"))
    installed = laptop.run(section.next("helm install"))
    with check("the README's commands lead from an empty cluster to a command's output in a sandbox"):
        expect(installed.splitlines()[-1], "42")
        values = json.loads(output("helm", "get", "values", release.name, "-n", release.namespace, "-o", "json"))
        expect(values, {"image": {"repository": ANY}})
        section.expect_all_taken()

    check_laptop(laptop, release)
    check_kubeconfigs(bed, laptop, POOL)
    check_broken_pool(bed, laptop)
    follow_guide(laptop, release)
    check_doctor(laptop)


def prepare_cluster(bed, pool):
    """Gives the cluster what the README takes for granted, which is storage and the public images."""
    bed.adopt("warmpod", TEAM)
    release = Release(bed, "warmpod", "warmpod")
    bed.afterwards.callback(attempt, "kubectl", "delete", "clusterrolebinding", f"{TEAM}-warmpod")
    for node in names("nodes"):
        bed.afterwards.callback(attempt, "kubectl", "uncordon", node)

    values = (CHART / "values.yaml").read_text()
    for server, stand_in in (("postgres", images.POSTGRES), ("nats", images.NATS)):
        bed.volume(release.namespace, f"data-warmpod-{server}-0")
        images.tag(stand_in, "docker.io/library/" + re.search(rf"image: ({server}:\S+)", values)[1])
    output(REPO / "tests/sandbox-image", "docker.io/library/" + re.search(r'image: "(.+?)"', pool)[1])
    return release


def check_laptop(laptop, release):
    with check("the laptop has no variable of warmpod's, and no route to a Service or a pod"):
        expect(re.findall(r"(?m)^(?:WARMPOD_|KUBECONFIG).*", laptop.run("env")), [])
        service = get("-n", release.namespace, "service", "warmpod")["spec"]["clusterIP"]
        for address in (service, release.pods("cache")[0]["status"]["podIP"]):
            dial = f"curl -sk -m 20 -o /dev/null https://{address}:7070/"
            output("sh", "-c", dial)
            expect(laptop.attempt(dial).returncode, 7)

    with check("`kubectl warmpod` runs a command in a sandbox"):
        expect_in(f"{POOL}-", laptop.run(f"kubectl warmpod run {POOL} --wait 5m -- kubectl warmpod exec -- hostname"))

    with check("the README's Python runs with the package's wheel, under `warmpod connect`"):
        python = output(REPO / "tests/python-env").strip() + "/bin/python"
        laptop.run(f'{python} -m pip install --no-deps --no-index --target wheel "$PACKAGE"/*.whl')
        expect(laptop.run(f"PYTHONPATH=wheel warmpod connect -- {python} app.py").strip(), "42")
