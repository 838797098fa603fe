"""Compares what the API server lets each service's account do with what the docs promise."""

import json

from commands import expect, kubectl, settled
from release import SERVICES

ON_POOLS = {
    "watcher": {"warmpod.dev/warmpools": "list watch", "/pods": "list watch"},
    "evictor": {"/pods": "get delete"},
    "provisioner": {
        "/pods": "create patch",
        "/services": "list create patch delete",
        "/events": "create",
        "warmpod.dev/warmpools": "get patch",
        "warmpod.dev/warmpools/status": "patch",
    },
}
EVERYWHERE = {
    "watcher": {"/nodes": "list watch"},
    "cache": {"authentication.k8s.io/tokenreviews": "create", "authorization.k8s.io/subjectaccessreviews": "create"},
}


def rights_of(account_namespace, account, namespace):
    review = {"apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectRulesReview", "spec": {"namespace": namespace}}
    user = f"--as=system:serviceaccount:{account_namespace}:{account}"
    answer = kubectl("create", user, "--validate=false", "-o", "json", "-f", "-", stdin=json.dumps(review))
    status = json.loads(answer)["status"]
    assert not status["incomplete"]
    return {
        (f"{group}/{resource}", verb)
        for rule in status["resourceRules"]
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for verb in rule["verbs"]
    } | {(url, verb) for rule in status["nonResourceRules"] for url in rule["nonResourceURLs"] for verb in rule["verbs"]}


def expect_rights(release, namespace, serves_pools):
    everyone = rights_of(release.namespace, "default", namespace)
    for service in SERVICES:
        promised = EVERYWHERE.get(service, {}) | (ON_POOLS.get(service, {}) if serves_pools else {})
        wanted = {(resource, verb) for resource, verbs in promised.items() for verb in verbs.split()}

        def compare(service=service, wanted=wanted):
            found = rights_of(release.namespace, f"{release.prefix}-{service}", namespace) - everyone
            expect((service, found), (service, wanted))

        settled(compare)
