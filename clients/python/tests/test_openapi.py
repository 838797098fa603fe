"""shared/api/openapi.yaml, against the server, its source and this client."""

import dataclasses
import json
import re

import httpx
import jsonschema
import openapi_spec_validator
import pytest
import yaml
from bed import PATIENCE, ROOT, setting, token_of

import warmpod

TEXT = (ROOT / "shared/api/openapi.yaml").read_text()
SPEC = yaml.safe_load(TEXT)
SCHEMAS = SPEC["components"]["schemas"]
BASE = "/v1/namespaces/{namespace}"
OPERATIONS = {
    operation["operationId"]: (method, path, operation)
    for path, item in SPEC["paths"].items()
    for method, operation in item.items()
    if method != "parameters"
}
STATUSES = {name: int(status) for name, status in re.findall(r"\| ([A-Z_]+) \| (\d+) \|", TEXT)}


def strict(node):
    """With references filled in, and closed to what clients must tolerate: unlisted fields and values."""
    if isinstance(node, list):
        return [strict(item) for item in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        _, _, section, name = node["$ref"].split("/")
        node = SPEC["components"][section][name] | {key: value for key, value in node.items() if key != "$ref"}
    node = {key.replace("x-extensible-", ""): strict(value) for key, value in node.items()}
    return {"additionalProperties": False, **node} if "properties" in node else node


def validate(value, schema):
    jsonschema.validate(value, schema, format_checker=jsonschema.Draft202012Validator.FORMAT_CHECKER)


class Checked:
    """Calls the server by the description, and checks each reply against it."""

    def __init__(self, http):
        self.http, self.answered = http, set()

    def __call__(self, name, expected=200, body=None, query=None, token=None, verb=None, **names):
        method, path, operation = OPERATIONS[name]
        operation = strict(operation)
        if expected == 200:
            assert set(query or ()) <= {parameter["name"] for parameter in operation.get("parameters", ())}
            if body:
                validate(body, operation["requestBody"]["content"]["application/json"]["schema"])
        token = setting("WARMPOD_TOKEN") if token is None else token
        url = path.format(namespace=setting("WARMPOD_NAMESPACE"), **names)
        headers = {"authorization": f"Bearer {token}"} if token else {}
        reply = self.http.request(verb or method, url, json=body, params=query, headers=headers)
        assert reply.status_code == STATUSES.get(expected, expected), reply.text

        described = operation["responses"].get(str(reply.status_code))
        if not described:
            described = operation["responses"]["default"]
            assert str(reply.status_code) in described["description"]
        assert ("retry-after" in reply.headers) == (reply.status_code in (429, 503))
        content = described["content"][reply.headers["content-type"].split(";")[0]]
        if expected == 200:
            self.answered.add(name)
        if "schema" not in content:
            return reply.text
        values = [json.loads(line) for line in reply.content.splitlines()]
        for value in values:
            validate(value, content["schema"])
        assert expected == 200 or values[0]["error"]["reason"] == expected
        return values[-1]


@pytest.fixture
def call(client):
    with httpx.Client(base_url=client.url, timeout=2 * PATIENCE, trust_env=False) as http:
        yield Checked(http)


def test_it_is_valid():
    openapi_spec_validator.validate(SPEC, cls=openapi_spec_validator.OpenAPIV31SpecValidator)


def test_it_has_the_servers_routes():
    source = (ROOT / "services/cache/src/api/http.rs").read_text()
    served = {
        (method, path if path.startswith("/v1/") else BASE + path)
        for path, handlers in re.findall(r'\(\s*"(/[^"]*)",\s*((?:get|post|put|patch|delete)\(.*)', source)
        for method in re.findall(r"\b(get|post|put|patch|delete)\(", handlers)
    }
    assert served == {(method, path) for method, path, _ in OPERATIONS.values()}


def test_it_has_the_servers_reasons_and_the_client_has_a_class_for_each():
    source = (ROOT / "shared/api/src/error.rs").read_text()
    reasons = {name: int(status) for name, status in re.findall(r'= "([A-Z_]+)", \w+, (\d+);', source)}
    exported = [getattr(warmpod, name) for name in warmpod.__all__]
    kinds = [kind for kind in exported if isinstance(kind, type) and issubclass(kind, Exception)]
    assert {kind.reason for kind in kinds if not issubclass(kind, warmpod.AgentError)} == set(reasons)
    del reasons["UNREACHABLE"], reasons["UNKNOWN"]
    assert STATUSES == reasons
    assert sorted(SCHEMAS["Reason"]["x-extensible-enum"]) == sorted(reasons)


@pytest.mark.parametrize("name", ["Lease", "LeasedPod", "Pool", "Condition", "Pod", "Event", "Usage"])
def test_the_client_has_every_field(name):
    described = {re.sub("([A-Z])", r"_\1", field).lower() for field in SCHEMAS[name]["properties"]}
    assert {field.name for field in dataclasses.fields(getattr(warmpod, name))} == described


def test_it_and_the_client_have_the_protocols_enum_values():
    source = (ROOT / "shared/api/proto/warmpod/v1/leases.proto").read_text()
    values = [re.findall(r"(\w+) = \d", body) for body in re.findall(r"enum \w+ \{(.*?)\}", source, re.S)]
    priorities, *enums = ([name for name in names if not name.endswith("_UNSPECIFIED")] for names in values)
    assert SCHEMAS["Priority"]["enum"] == list(warmpod.Priority) == priorities
    lease, pod = SCHEMAS["Lease"]["properties"], SCHEMAS["Pod"]["properties"]
    assert [item["x-extensible-enum"] for item in (lease["state"], lease["notices"]["items"], pod["state"])] == enums
    assert [list(kind) for kind in (warmpod.LeaseState, warmpod.Notice, warmpod.PodState)] == enums


def test_every_operation_answers_as_described(call, example_pool):
    metadata = {"sandbox.example.com/a": "b"}
    fields = {"key": "described", "wait": PATIENCE, "ttl": "5m", "labels": metadata, "annotations": metadata}
    lease = call(
        "acquire", body=fields | {"waitForMetadata": True, "payload": {"env": {"A": "secret-5"}}}, pool=example_pool
    )
    assert call("acquire", body={"key": "described", "payloadBase64": "e30="}, pool=example_pool)["id"] == lease["id"]
    names = {"id": lease["id"], "pool": example_pool, "pod": lease["pod"]["name"]}
    assert call("renew", body={"ttl": 90.5}, **names)["ttl"] == "90.500s"
    call("getLease", **names)
    batch = call("acquireMany", body={"count": 2, "min": 1, "key": "a", "priority": "LOW", "wait": 9}, pool="shared")
    ids = [lease["id"] for lease in batch["leases"]]
    for name, fields in (("renewMany", {"ttl": "5m"}), ("releaseMany", {"discard": False})):
        results = call(name, body={"ids": [*ids, "nothing"], **fields})["results"]
        assert [result["id"] for result in results if "lease" in result] == ids
        assert results[-1]["error"]["reason"] == "LEASE_NOT_FOUND"
    for name, (_, path, operation) in OPERATIONS.items():
        if name.startswith("list"):
            values = {"pageSize": 1, "pageToken": "", "all": True, "withoutUsage": False}
            values |= {"key": "described", "holder": lease["holder"], "idPrefix": lease["id"][:8]}
            values |= {"labelSelector": "!nothing" if name == "listPools" else "sandbox.example.com/a=b"}
            values |= {"state": "leased", "node": lease["pod"]["node"], "name": names["pod"], "newestFirst": True}
            query = {parameter["name"]: values[parameter["name"]] for parameter in strict(operation["parameters"])}
            while not (items := (page := call(name, query=query, **names))[path.rpartition("/")[2]]):
                query["pageToken"] = page["nextPageToken"]
                assert query["pageToken"]
            assert len(items) == 1
            assert call(name, **names)
    call("report", body={"message": "slow"}, **names)
    assert call("getPool", **names)["nodes"]
    assert call("getUsage", query={"window": "10m"}, **names)["step"] == "10s"
    assert call("getStatus")["user"] == lease["holder"]
    assert "endedAt" in call("release", query={"discard": True}, **names)
    assert call("watch", **names)["state"] == "RELEASED"
    for name in ("renew", "report"):
        call(name, "LEASE_ENDED", **names)
    assert call("describe", token="") == TEXT
    assert call.answered == set(OPERATIONS)


def test_every_operation_refuses_as_described(call):
    stranger, names = token_of("default"), {"id": "nothing", "pool": "nothing", "pod": "nothing"}
    for name, (_, path, operation) in OPERATIONS.items():
        body = {"acquireMany": {"count": 1}, "renewMany": {"ids": ["a"]}, "releaseMany": {"ids": ["a"]}}.get(name)
        call(name, "METHOD_NOT_ALLOWED", verb="PUT", **names)
        if operation.get("security") != []:
            call(name, "UNAUTHENTICATED", body=body, token="", **names)
        for part, reason in {"{id}": "LEASE_NOT_FOUND", "{pool}": "POOL_NOT_FOUND", "{pod}": "POD_NOT_FOUND"}.items():
            if part in path:
                call(name, reason, body=body, **names)
        if "requestBody" in operation:
            error = call(name, "INVALID_ARGUMENT", body={"colour": 1}, **names)["error"]
            described = strict(operation)["requestBody"]["content"]["application/json"]["schema"]["properties"]
            # The server reads both kinds of acquire alike, and then refuses a batch's fields in a single one.
            refused = {"colour", "count", "min"} if name == "acquire" else {"colour"}
            assert set(re.findall(r"`([a-zA-Z0-9]+)`", error["message"])) == {*refused, *described}
            for field in refused:
                call(name, "INVALID_ARGUMENT", body={field: 1}, **names)
    call("listPools", "FORBIDDEN", token=stranger)
    call("acquire", "POOL_AT_MAX", body={"wait": 0}, pool="full")
    call("acquireMany", "POOL_AT_MAX", body={"count": 1}, pool="full")
    call("acquireMany", "CALLER_AT_MAX", body={"count": 3}, pool="fair")
    call("acquire", "REQUEST_TOO_LARGE", body={"key": "k" * 256 * 1024}, pool="full")
    call("acquire", "HOOK_FAILED", body={"wait": PATIENCE}, pool="deaf")
