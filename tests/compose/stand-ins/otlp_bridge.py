"""Runs a Jaeger that predates OTLP behind OTLP's two ports, as a current Jaeger has them.

Spans are decoded with OpenTelemetry's own protobuf classes and passed on as Zipkin JSON.
Each gets the tag `otlp.protocol`, so that a test can tell how it arrived.
"""

import json
import signal
import subprocess
import threading
import urllib.request
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc as service
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.proto.common.v1.common_pb2 import KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

ZIPKIN = "127.0.0.1:9411"
KINDS = {
    Span.SPAN_KIND_SERVER: "SERVER",
    Span.SPAN_KIND_CLIENT: "CLIENT",
    Span.SPAN_KIND_PRODUCER: "PRODUCER",
    Span.SPAN_KIND_CONSUMER: "CONSUMER",
}


def tags(attributes: Iterable[KeyValue]) -> dict[str, str]:
    return {
        attribute.key: str(value)
        for attribute in attributes
        for _, value in attribute.value.ListFields()
    }


def zipkin_span(span: Span, service_name: str, protocol: str) -> dict[str, object]:
    failed = span.status.code == Status.STATUS_CODE_ERROR
    converted: dict[str, object] = {
        "traceId": span.trace_id.hex(),
        "id": span.span_id.hex(),
        "name": span.name,
        "timestamp": span.start_time_unix_nano // 1000,
        "duration": max(1, (span.end_time_unix_nano - span.start_time_unix_nano) // 1000),
        "localEndpoint": {"serviceName": service_name},
        "tags": tags(span.attributes)
        | {"otlp.protocol": protocol}
        | ({"error": span.status.message or "true"} if failed else {}),
        "annotations": [
            {"timestamp": event.time_unix_nano // 1000, "value": event.name}
            for event in span.events
        ],
    }
    if span.parent_span_id:
        converted["parentId"] = span.parent_span_id.hex()
    if span.kind in KINDS:
        converted["kind"] = KINDS[span.kind]
    return converted


def forward(request: ExportTraceServiceRequest, protocol: str) -> ExportTraceServiceResponse:
    spans = [
        zipkin_span(span, tags(batch.resource.attributes)["service.name"], protocol)
        for batch in request.resource_spans
        for scope in batch.scope_spans
        for span in scope.spans
    ]
    post = urllib.request.Request(
        f"http://{ZIPKIN}/api/v2/spans",
        json.dumps(spans).encode(),
        {"Content-Type": "application/json"},
    )
    urllib.request.urlopen(post, timeout=30).close()
    return ExportTraceServiceResponse()


class GrpcReceiver:
    def Export(
        self, request: ExportTraceServiceRequest, _context: object
    ) -> ExportTraceServiceResponse:
        return forward(request, "grpc")


class HttpReceiver(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if (self.path, self.headers["Content-Type"]) != ("/v1/traces", "application/x-protobuf"):
            self.send_error(HTTPStatus.BAD_REQUEST)
            return
        reply = forward(ExportTraceServiceRequest.FromString(body), "http/protobuf")
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", "application/x-protobuf")
        self.end_headers()
        self.wfile.write(reply.SerializeToString())


def main() -> None:
    grpc_server = grpc.server(ThreadPoolExecutor(4))
    service.add_TraceServiceServicer_to_server(GrpcReceiver(), grpc_server)  # type: ignore[no-untyped-call]
    grpc_server.add_insecure_port("0.0.0.0:4317")
    grpc_server.start()
    http_server = ThreadingHTTPServer(("0.0.0.0", 4318), HttpReceiver)
    threading.Thread(target=http_server.serve_forever, daemon=True).start()

    jaeger = subprocess.Popen(["jaeger-all-in-one", f"--collector.zipkin.host-port={ZIPKIN}"])
    signal.signal(signal.SIGTERM, lambda *_: jaeger.kill())
    jaeger.wait()
    grpc_server.stop(0)


if __name__ == "__main__":
    main()
