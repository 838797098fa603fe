"""Faults that an operator must be able to mend from what warmpod says, and from nothing else."""

import json
import re
import sys

from commands import REPO, expect, expect_in, kubectl, settled
from report import check

sys.path.append(str(REPO / "tests/browser"))
from console import card, open_console

POOL = "web"


def check_broken_pool(bed, laptop):
    namespace = bed.namespace("helm-web")
    bed.pool(namespace, POOL, probe={"httpGet": {"port": 8081, "path": "/healthz"}, "timeoutSeconds": 5})
    describe = f"warmpod -n {namespace} describe pool {POOL}"

    def trouble():
        described = laptop.run(describe)
        found = re.search(r"^ *! Degraded=True +(\w+).*\n +(.*connection refused.*)", described, re.M | re.I)
        assert found, described
        return found.groups()

    with laptop.serving(f"warmpod -n {namespace} console") as line, open_console(line.split()[-1]) as page:
        with check("`describe` gives the evidence of a wrong probe port, and the field to change"):
            reason, message = settled(trouble)
            expect_in("8081", message)
            field = re.search(r"spec(\.\w+)+", message)[0]
            expect(field, "spec.probe.httpGet.port")

        with check("the console shows the same in a browser"):
            page.wait_for_text(reason, card("Pools"))
            page.go_to_pool(POOL)
            shown = page.wait_for_text(field, card("Conditions"))
            expect([part for part in (reason, "8081") if part not in shown], [])

        with check("the pool fills once that field has the port that `describe` gives, and the console follows"):
            port = int(re.search(r"declares\D*(\d+)", message)[1])
            patch = json.dumps([{"op": "replace", "path": "/" + field.replace(".", "/"), "value": port}])
            laptop.run(f"kubectl -n {namespace} patch warmpool {POOL} --type=json -p '{patch}'")
            bed.await_pool(namespace, POOL)
            settled(lambda: expect(re.findall(r"(?m)^ *! .*", laptop.run(describe)), []))
            page.wait_for_text("Warm", card("Conditions"))
            settled(lambda: expect(re.findall(reason, page.text(card("Conditions"))), []))
    kubectl("-n", namespace, "delete", "warmpool", POOL, "--wait=false")


def check_doctor(laptop):
    with check("`doctor` names a service that was scaled to nothing, and passes after the command that it advises"):
        laptop.run("kubectl -n warmpod scale deployment warmpod-provisioner --replicas=0")

        def advice():
            said = laptop.refusal("warmpod doctor")
            found = re.search(r"^FAIL .*warmpod-provisioner.*\n.*?(kubectl .*)", said, re.M)
            assert found, said
            return found[1]

        laptop.run(settled(advice))
        settled(lambda: laptop.run("warmpod doctor"))
