"""The two traces that docs/telemetry.md describes, as Jaeger returns them."""

import json
import secrets

import pytest
from stack import (
    API,
    SERVICES,
    compose,
    create_pool,
    curl,
    eventually,
    get,
    kubectl,
    release,
    warmpod,
)

pytestmark = pytest.mark.usefixtures("stack")


class Trace:
    def __init__(self, trace_id):
        [trace] = get(f"http://jaeger:16686/api/traces/{trace_id}")["data"]
        self.spans = sorted(trace["spans"], key=lambda span: span["startTime"])
        for span in self.spans:
            service = trace["processes"][span["processID"]]["serviceName"]
            span["label"] = f"{service}: {span['operationName']}"
            span["parent"] = next((ref["spanID"] for ref in span["references"]), None)
            span["tags"] = {tag["key"]: tag["value"] for tag in span["tags"]}

    def children(self, parent):
        return [span for span in self.spans if span["parent"] == parent]

    def descent(self, labels, parent=None):
        """Spans with these labels, each below the one before, in a trace whose root has arrived."""
        for span in self.children(parent):
            found = [span] if span["label"] == labels[0] else []
            if found and len(labels) == 1:
                return found
            if rest := self.descent(labels[len(found) :], span["spanID"]):
                return found + rest
        return []

    def tree(self, parent=None, depth=0):
        return "".join(
            f"{'  ' * depth}{span['label']} ({span['duration'] / 1000:.1f} ms)\n"
            + self.tree(span["spanID"], depth + 1)
            for span in self.children(parent)
        )


def follow(trace_id, *labels):
    def check():
        trace = Trace(trace_id)
        spans = trace.descent(labels)
        assert spans, trace.tree() or [span["label"] for span in trace.spans]
        print(trace.tree())
        return spans

    return eventually(check)


def trace_of(pod, event_type):
    def traces():
        events = warmpod("why", pod)["events"]
        return [event["traceId"] for event in events if event["type"] == event_type]

    return eventually(traces)[-1]


def log(service):
    lines = compose("logs", "--no-log-prefix", service).splitlines()
    return [json.loads(line) for line in lines]


def services_that_logged(trace_id):
    return {
        service
        for service in SERVICES
        if any(
            trace_id in (line.get("trace_id"), line.get("span", {}).get("trace_id"))
            for line in log(service)
        )
    }


@pytest.fixture(scope="module")
def cold_pod(stack):
    create_pool("cold", warm=0)
    lease = warmpod("acquire", "cold", "--wait", "120s")
    yield lease["pod"]["name"]
    release(lease)
    kubectl("delete", "warmpool", "cold", "--wait=false")


def test_one_trace_follows_a_cold_acquire_over_both_otlp_protocols(cold_pod):
    call = (trace_of(cold_pod, "Leased"), "warmpod-cli: warmpod acquire", "warmpod-cache: acquire")
    applied = "warmpod-cache: apply fact"
    made = follow(*call, "warmpod-provisioner: create pod", "warmpod-watcher: report pod", applied)
    probed = follow(*call, "warmpod-prober: probe pod", applied)
    assert {span["tags"]["pod"] for span in made[1:] + probed[1:]} == {cold_pod}
    assert {span["tags"]["otlp.protocol"] for span in made} == {"grpc", "http/protobuf"}


def test_one_trace_follows_an_eviction_from_suspicion_to_deletion(evicted_pod):
    spans = follow(
        trace_of(evicted_pod, "Suspected"),
        "warmpod-prober: probe pod",
        "warmpod-cache: apply fact",
        "warmpod-evictor: judge pod",
        "warmpod-cache: apply fact",
        "warmpod-evictor: delete pod",
    )
    assert {span["tags"]["pod"] for span in spans} == {evicted_pod}


def test_an_acquire_joins_the_trace_of_its_traceparent_header():
    trace_id, parent = secrets.token_hex(16), secrets.token_hex(8)
    header = f"traceparent: 00-{trace_id}-{parent}-01"
    wish = '{"wait": "120s"}'
    release(json.loads(curl("-H", header, "--json", wish, f"{API}/pools/example/leases")))
    [span] = eventually(lambda: Trace(trace_id).children(parent))
    assert span["label"] == "warmpod-cache: acquire"


def test_every_log_line_is_json_with_a_time_a_level_and_a_message():
    for service in SERVICES:
        lines = log(service)
        assert lines
        assert all({"timestamp", "level", "message"} <= set(line) for line in lines)


def test_log_lines_carry_the_trace_id(cold_pod, evicted_pod):
    acquire, eviction = trace_of(cold_pod, "Leased"), trace_of(evicted_pod, "Suspected")
    eventually(lambda: services_that_logged(acquire) >= {"cache", "provisioner"})
    eventually(lambda: services_that_logged(eviction) >= {"cache", "evictor", "prober"})
