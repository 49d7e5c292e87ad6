"""The ways in which the same sentences can reach the stage, and the servers that they need."""

import io
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import fastavro
from support.cluster import Cluster, free_ports
from support.registry import HTTP, apicurio
from support.servers import Certificates

from .workload import Workload

# What makes the values, and the stage's options.
Variant = tuple[Callable[[Workload], Iterable[str | bytes]], Mapping[str, object]]

AVRO: dict[str, Any] = {
    "type": "record",
    "name": "Sentence",
    "fields": [
        {"name": "id", "type": "long"},
        {"name": "tokens", "type": {"type": "array", "items": "string"}},
    ],
}
JSON = {"$schema": "http://json-schema.org/draft-07/schema#", "type": "object"}


def prefix(registry: str, kind: str, schema: Mapping[str, object]) -> bytes:
    request = {"schemaType": kind, "schema": json.dumps(schema)}
    number: int = HTTP.post(f"{registry}/subjects/{kind}/versions", json=request).json()["id"]
    return b"\0" + number.to_bytes(4)


def as_avro(registry: str, workload: Workload) -> Iterator[bytes]:
    start, schema = prefix(registry, "AVRO", AVRO), fastavro.parse_schema(AVRO)
    for number, tokens in enumerate(workload.tokens):
        body = io.BytesIO()
        fastavro.schemaless_writer(body, schema, {"id": number, "tokens": tokens})
        yield start + body.getvalue()


def as_json_schema(registry: str, workload: Workload) -> Iterator[bytes]:
    start = prefix(registry, "JSON", JSON)
    return (start + record.encode() for record in workload.records())


def plain(model: str) -> Variant:
    return Workload.records, {"model.name": model}


@contextmanager
def platform(folder: Path, model: str) -> Iterator[tuple[Cluster, dict[str, Variant]]]:
    """One broker, with a second listener for TLS, and a Schema Registry."""
    certificates, port = Certificates(folder), free_ports(3)
    plaintext, controller, tls = (f"127.0.0.1:{port + index}" for index in range(3))
    settings = (
        f"listeners=PLAINTEXT://{plaintext},CONTROLLER://{controller},SSL://{tls}\n"
        "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SSL:SSL\n"
        f"ssl.keystore.type=PEM\nssl.keystore.location={certificates.server}"
    )
    over_tls = {
        "kafka.brokers": tls,
        "kafka.properties.security.protocol": "SSL",
        "kafka.properties.ssl.ca.location": certificates.ca,
    }
    with (
        Cluster.started(folder, 1, port, {"KAFKA_EXTRA_PROPERTIES": settings}) as cluster,
        apicurio() as registry,
    ):
        named, framed = (
            {"model.name": model},
            {"model.name": model, "schema_registry.url": registry},
        )
        variants: dict[str, Variant] = {
            "tokens": plain(model),
            "tokens, exactly once": (Workload.records, named | {"kafka.delivery": "exactly-once"}),
            "tokens, TLS": (Workload.records, named | over_tls),
            "tokens, Avro": (partial(as_avro, registry), framed),
            "tokens, JSON Schema": (partial(as_json_schema, registry), framed),
            "raw text": (partial(Workload.records, field="text"), named),
        }
        yield cluster, variants
