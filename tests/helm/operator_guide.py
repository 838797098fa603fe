"""docs/operating.md, block by block, with what each one must bring about."""

import re
from functools import partial

from commands import REPO, eventually, expect, expect_in, get, kubectl, names, output, settled
from manual import Page
from operator_members import check_member_with_rights, check_member_without_login, check_member_without_rights
from release import SERVICES
from report import check

POOL, TEAM = "code-sandboxes", "team-a"
IN_TEAM = f"warmpod -n {TEAM}"


def follow_guide(laptop, release):
    guide = Page("docs/operating.md")
    check_first_look(guide, laptop)
    check_sizes(guide, laptop)
    # The rest uses the team's pool, and this one's pods would only slow it down.
    kubectl("-n", "default", "delete", "warmpool", POOL, "--wait=false")
    check_teams(guide, laptop)
    check_node_upgrade(guide, laptop)
    kept = check_backups(guide, laptop)
    check_upgrade(guide, laptop, release, kept)
    check_alerts(guide, laptop, release)
    with check("every command in the guide has been run, also those that its sentences name"):
        guide.expect_all_taken()
        expect([mention for mention in guide.mentions() if not guide.has_run(mention)], [])


def pool_of(laptop, namespace):
    return laptop.json(f"warmpod -n {namespace} get pool {POOL}")


def hold(laptop, key):
    return settled(lambda: laptop.json(f"{IN_TEAM} acquire {POOL} --key {key} --ttl 1h --wait 1m"))


def expect_usable(laptop, lease):
    expect(laptop.run(f"{IN_TEAM} exec {lease['id']} -- hostname").strip(), lease["pod"]["name"])


def check_first_look(guide, laptop):
    with check("`doctor` passes, and reaches a sandbox"):
        said = settled(partial(laptop.run, guide.next("warmpod doctor")))
        assert re.search(r"(?m)^ok +sandbox ", said) and re.search(rf"(?m)^default +{POOL} ", said), said
        expect_in("Conditions:", said)

    with check("`console` prints an address that serves the page"), laptop.serving(guide.next("warmpod console")) as line:
        expect_in("<html", output("curl", "-fsS", "-K", "-", stdin=f'url = "{line.split()[-1]}"'))


def check_sizes(guide, laptop):
    with check("`top` counts the leases so far, and `simulate` replays them"):
        block = guide.next("warmpod top")
        leases = len(laptop.run(f"warmpod leases {POOL} --all -o name").split())

        def counted():
            said = laptop.run(block)
            header, row = (line.split() for line in said.splitlines()[:2])
            # A call that was repeated before its pool had a pod may count on each replica.
            assert sum(int(row[header.index(column)]) for column in ("HITS", "MISSES")) >= leases > 0, said
            expect_in("the smallest fixed size", said)

        settled(counted)

    with check("`kubectl scale` sets the pool's `warm`"):
        laptop.run(guide.next("kubectl scale"))
        settled(lambda: expect(pool_of(laptop, "default")["warm"], 3))

    with check("the pool sizes itself once it has `autoWarm`"):
        laptop.run(guide.next("autoWarm"))
        settled(lambda: expect_in("AutoWarm", [each["type"] for each in pool_of(laptop, "default")["conditions"]]))
        expect(pool_of(laptop, "default")["max"], 8)


def check_teams(guide, laptop):
    with check("a team's pool fills, and its quota counts the pods"):
        laptop.run(guide.next("create namespace"))
        settled(lambda: expect(pool_of(laptop, TEAM).get("ready"), 5))
        settled(lambda: expect(get("-n", TEAM, "quota", "pods")["status"]["used"], {"pods": "5"}))

    check_member_without_login(laptop, TEAM, POOL)
    laptop.run(guide.next("--clusterrole=warmpod-login"))
    check_member_without_rights(laptop, TEAM, POOL)
    laptop.run(guide.next("--clusterrole=warmpod-caller"))
    check_member_with_rights(laptop, TEAM, POOL)

    with check("a job holds a lease of low priority, in a pool that has a reserve and a limit for each caller"):
        laptop.run(guide.next("maxPerCaller"))
        expect(laptop.json(f"{IN_TEAM} get lease nightly")["state"], "ACTIVE")
        settled(lambda: expect(pool_of(laptop, TEAM).get("reserve"), 2))
        expect_in("maxPerCaller", laptop.run(f"{IN_TEAM} describe pool {POOL}"))
    # Each later task replaces the pool's free pods.
    kubectl("-n", TEAM, "patch", "warmpool", POOL, "--type=merge", "-p", '{"spec": {"warm": 2, "reserve": 0, "max": 6}}')


def check_node_upgrade(guide, laptop):
    job = laptop.json(f"{IN_TEAM} get lease nightly")
    pod = job["pod"]["name"]
    node = get("-n", TEAM, "pod", pod)["spec"]["nodeName"]

    with check("a cordoned node's held pod is listed, is kept from eviction, and its holder is told"):
        expect_in(pod, laptop.run(re.sub(r"(?m)^NODE=.*", f"NODE={node}", guide.next("kubectl cordon"))))
        evict = f"kubectl drain {node} --pod-selector=warmpod.dev/lease={job['id']} --delete-emptydir-data"
        settled(lambda: expect_in("disruption budget", laptop.refusal(f"{evict} --dry-run=server --timeout=1s")))
        settled(lambda: expect_in("DRAINING", str(laptop.json(f"{IN_TEAM} get lease nightly").get("notices"))))
        expect_usable(laptop, job)

    with check("the operator ends that lease by its key"):
        expect_in(pod, laptop.run(guide.next("release nightly")))
        expect(laptop.json(f"{IN_TEAM} get lease {job['id']}")["state"], "RELEASED")

    with check("the drain empties the node, and the pool serves from the other"):
        laptop.run(guide.next("kubectl drain"))
        expect(names("pods", "-A", f"--field-selector=spec.nodeName={node}"), [])
        kubectl("-n", "warmpod", "wait", "pods", "--for=condition=Ready", "--timeout=180s", "-l", "!job-name")
        settled(lambda: laptop.run(f"{IN_TEAM} run {POOL} -- warmpod exec -- true"))

    with check("the node takes pods again"):
        laptop.run(guide.next("kubectl uncordon"))
        expect(get("node", node)["spec"].get("unschedulable"), None)


def check_backups(guide, laptop):
    earlier = hold(laptop, "before-the-backup")
    laptop.run(guide.next("pg_dump"))
    later = hold(laptop, "after-the-backup")

    with check("after a restore, the backup's lease lives on, a later one is unknown, and no old pod is granted"):
        old = names("pods", "-n", TEAM)
        laptop.run(guide.next("pg_restore"))
        settled(lambda: expect_usable(laptop, earlier))
        settled(lambda: expect_in("LEASE_NOT_FOUND", laptop.refusal(f"{IN_TEAM} renew {later['id']}")))
        fresh = hold(laptop, "after-the-restore")
        assert f"pod/{fresh['pod']['name']}" not in old
        expect_usable(laptop, fresh)
    return earlier


def check_upgrade(guide, laptop, release, held):
    with check("an upgrade gives every part the new image, and keeps a held sandbox"):
        block = guide.next("helm upgrade")
        expect_in("Server Version: ", laptop.run(block))
        version = re.search(r"(?m)^VERSION=(.*)", block)[1]

        def tags():
            pods = [pod for pod in release.pods(*SERVICES, "gateway") if "deletionTimestamp" not in pod["metadata"]]
            return {pod["spec"]["containers"][0]["image"].rpartition(":")[2] for pod in pods}

        eventually("the old pods to be told to stop", lambda: tags() == {version})
        expect_usable(laptop, held)


def check_alerts(guide, laptop, release):
    with check("the guide has a row for each alert, and calls the same ones critical as their rules do"):
        rules = re.findall(r"alert: (\w+).*?severity: (\w+)", (REPO / "deploy/dashboards/alerts.yml").read_text(), re.S)
        rows = re.findall(r"(?m)^\| `(Warmpod\w+)` (?:\((critical)\) )?\|", guide.text)
        expect(sorted((name, severity or "warning") for name, severity in rows), sorted(rules))

    with check("the commands for an alert about warmpod show each cache's log"):
        said = settled(partial(laptop.run, guide.next("kubectl -n warmpod logs")))
        caches = {pod["metadata"]["name"] for pod in release.pods("cache")}
        expect(caches - set(re.findall(r"\[pod/(.*?)/", said)), set())

    with check("the commands for an alert about a pool show its leases and its events"):
        said = laptop.run(guide.next("why $POD"))
        expect_in(laptop.run(f"{IN_TEAM} leases --key before-the-backup -o name").strip(), said)
        expect_in("Requested", said)
