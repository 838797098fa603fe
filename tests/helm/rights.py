"""Compares what the API server lets each service's account do with what the docs promise."""

import json

from commands import expect, kubectl, settled

ON_POOLS = {
    "watcher": {"warmpod.dev/warmpools": "list watch", "/pods": "list watch"},
    "cache": {"/pods": "get list"},
    "evictor": {"/pods": "get delete"},
    "provisioner": {
        "/pods": "list create patch",
        "/services": "list create patch delete",
        "/events": "create list",
        "policy/poddisruptionbudgets": "create patch delete",
        "networking.k8s.io/networkpolicies": "get create patch delete",
        "warmpod.dev/warmpools/status": "patch",
    },
    "gateway": {"warmpod.dev/warmpools/leases": "create list connect"},
    "e2b": {"warmpod.dev/warmpools/leases": "create list"},
    "function-runner": {
        "warmpod.dev/warmpools": "get list create update delete",
        "warmpod.dev/warmpools/leases": "create list",
        "/podtemplates": "get",
        "/secrets": "create update",
        "config.porch.kpt.dev/functionconfigs": "list patch",
        "config.porch.kpt.dev/functionconfigs/status": "patch",
    },
    "sandbox-claims": {
        "warmpod.dev/warmpools": "get list watch create update delete",
        "warmpod.dev/warmpools/leases": "create",
        "/pods": "get list watch create patch delete",
        "/services": "get list watch create patch delete",
        "/persistentvolumeclaims": "get list watch create patch",
        "/events": "create",
        "networking.k8s.io/networkpolicies": "get list watch create update delete",
        "agents.x-k8s.io/sandboxes": "get list watch create patch delete",
        "agents.x-k8s.io/sandboxes/status": "patch",
        "agents.x-k8s.io/sandboxes/finalizers": "update",
        "extensions.agents.x-k8s.io/sandboxclaims/finalizers": "update",
        "policy/poddisruptionbudgets": "list watch",
        "extensions.agents.x-k8s.io/sandboxtemplates": "get list watch",
        "extensions.agents.x-k8s.io/sandboxwarmpools": "get list watch",
        "extensions.agents.x-k8s.io/sandboxwarmpools/status": "patch",
        "extensions.agents.x-k8s.io/sandboxclaims": "get list watch patch delete",
        "extensions.agents.x-k8s.io/sandboxclaims/status": "patch",
    },
}
REVIEWS = {
    "authentication.k8s.io/tokenreviews": "create",
    "authorization.k8s.io/subjectaccessreviews": "create",
    "certificates.k8s.io/certificatesigningrequests": "get",
}
EVERYWHERE = {
    "watcher": {"/nodes": "list watch"},
    "cache": REVIEWS,
    "provisioner": {"warmpod.dev/warmpools": "get patch", "/namespaces": "get"},
    "gateway": REVIEWS,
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


def expect_rights(release, namespace, services, serves_pools):
    everyone = rights_of(release.namespace, "default", namespace)
    for service in services:
        promised = EVERYWHERE.get(service, {}) | (ON_POOLS.get(service, {}) if serves_pools else {})
        wanted = {(resource, verb) for resource, verbs in promised.items() for verb in verbs.split()}

        def compare(service=service, wanted=wanted):
            found = rights_of(release.namespace, f"{release.prefix}-{service}", namespace) - everyone
            expect((service, found), (service, wanted))

        settled(compare)
