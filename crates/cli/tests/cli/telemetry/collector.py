"""Takes OTLP over HTTP, and prints its port and then each export as a line of JSON.

With arguments it speaks TLS with that certificate and key, and wants the same of its clients.
"""

import gzip
import json
import ssl
import sys
from collections.abc import Iterable, Iterator
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import accumulate

from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import (
    ExportMetricsServiceRequest,
    ExportMetricsServiceResponse,
)
from opentelemetry.proto.common.v1.common_pb2 import KeyValue
from opentelemetry.proto.metrics.v1.metrics_pb2 import AGGREGATION_TEMPORALITY_DELTA, Metric

PROTOBUF = "application/x-protobuf"
PARTIAL = ExportMetricsServiceResponse(
    partial_success={"rejected_data_points": 7, "error_message": "too\nold \x1b[31m"}
)
# By the first part of the path.
ANSWERS = {
    "refuse": (401, PROTOBUF, b""),
    "partial": (200, PROTOBUF, PARTIAL.SerializeToString()),
    # A google.rpc.Status, with the code 3 and a message.
    "status": (400, PROTOBUF, b"\x08\x03\x12\x09bad label"),
    "text": (400, "text/plain", b"no tenant\n" + b"x" * 5000),
}


def plain(attributes: Iterable[KeyValue]) -> dict[str, str]:
    return {it.key: str(getattr(it.value, it.value.WhichOneof("value"))) for it in attributes}


def samples(metric: Metric) -> Iterator[dict]:
    """The metric's points, as Prometheus would hold them."""
    sort = metric.WhichOneof("data")
    for point in getattr(metric, sort).data_points:
        if sort == "histogram":
            assert not point.HasField("min") and not point.HasField("max")
            bounds = zip(
                [*point.explicit_bounds, "+Inf"], accumulate(point.bucket_counts), strict=True
            )
            parts = [("_bucket", {"le": str(bound)}, count) for bound, count in bounds]
            parts += [("_sum", {}, point.sum), ("_count", {}, point.count)]
        else:
            parts = [("", {}, point.as_double)]
        for suffix, more, value in parts:
            labels = {"__name__": metric.name + suffix, **plain(point.attributes), **more}
            yield {"metric": labels, "value": [point.time_unix_nano, repr(value)]}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.headers["Content-Encoding"] == "gzip":
            body = gzip.decompress(body)
        [whole] = ExportMetricsServiceRequest.FromString(body).resource_metrics
        metrics = [metric for scope in whole.scope_metrics for metric in scope.metrics]
        export = {
            "path": self.path,
            "headers": {name.lower(): value for name, value in self.headers.items()},
            "resource": plain(whole.resource.attributes),
            "units": {metric.name: metric.unit for metric in metrics},
            "delta": any(
                it.sum.aggregation_temporality == AGGREGATION_TEMPORALITY_DELTA for it in metrics
            ),
            "samples": [sample for metric in metrics for sample in samples(metric)],
        }
        print(json.dumps(export), flush=True)
        status, sort, answer = ANSWERS.get(self.path.split("/")[1], (200, PROTOBUF, b""))
        self.send_response(status)
        self.send_header("Content-Type", sort)
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)


server = HTTPServer(("127.0.0.1", 0), Handler)
if sys.argv[1:]:
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=sys.argv[1])
    tls.verify_flags = ssl.VERIFY_DEFAULT
    tls.load_cert_chain(*sys.argv[1:])
    tls.verify_mode = ssl.CERT_REQUIRED
    server.socket = tls.wrap_socket(server.socket, server_side=True)
print(server.server_port, flush=True)
server.serve_forever()
