"""Confluent's own serializers write the inputs and read the outputs."""

import base64
import json
from decimal import Decimal

import pytest
from confluent_kafka.schema_registry import (
    Schema,
    SchemaReference,
    SchemaRegistryClient,
    header_schema_id_serializer,
)
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from support.pipeline import DELIVERIES, faultless
from support.product import NESTED, annotate, hyperspan, wait_for
from support.registry import HTTP, Gateway, apicurio
from support.servers import http_server

TEXT = {"name": "text", "type": ["null", "string"], "default": None}
TOKENS = {"name": "tokens", "type": ["null", {"type": "array", "items": "string"}], "default": None}
ID = {"name": "id", "type": "long"}
CLOSED = {
    "title": "Sentence",
    "type": "object",
    "properties": {"id": {"type": "integer"}, "text": {"type": "string"}},
    "additionalProperties": False,
}
REFERRING = {
    "$schema": "http://json-schema.org/draft-07/schema#",
    "$ref": "#/definitions/sentence",
    "definitions": {"sentence": CLOSED},
}
SECRET = "correct-horse"


def avro(*fields, name="Sentence", references=None):
    record = {"type": "record", "name": name, "namespace": "test", "fields": fields}
    return Schema(json.dumps(record), "AVRO", references or [])


@pytest.fixture(scope="module")
def url(java):
    with apicurio() as url:
        yield url


class Topics:
    """A pipeline whose values have schemas."""

    def __init__(self, pipeline, url, options=None):
        self.stage = pipeline(1, {"schema_registry.url": url} | (options or {}))
        self.client = SchemaRegistryClient({"url": url})

    def write(self, schema, *records, settings=None):
        settings = {"subject.name.strategy.type": "TOPIC"} | (settings or {})
        if "subject.name.strategy" in settings:
            del settings["subject.name.strategy.type"]
        if schema.schema_type == "AVRO":
            serialize = AvroSerializer(self.client, schema, conf=settings)
        else:
            serialize = JSONSerializer(schema, self.client, conf=settings)
        messages = []
        for record in records:
            context = SerializationContext(self.stage.input, MessageField.VALUE, [])
            value = serialize(record, context)
            messages.append({"key": "k", "value": value, "headers": context.headers})
        self.stage.write(messages)
        return messages

    def outputs(self, kind="AVRO"):
        settings = {"subject.name.strategy.type": "TOPIC"}
        if kind == "AVRO":
            read = AvroDeserializer(self.client, conf=settings)
        else:
            read = JSONDeserializer(None, schema_registry_client=self.client, conf=settings)
        return [
            read(m.value(), SerializationContext(m.topic(), MessageField.VALUE, m.headers()))
            for m in self.stage.cluster.read(self.stage.output)
        ]

    def reasons(self):
        letters = self.stage.cluster.read(self.stage.dead)
        return [
            dict(m.headers())["__connect.errors.exception.class.name"].decode() for m in letters
        ]


def without_nulls(value):
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    return list(map(without_nulls, value)) if isinstance(value, list) else value


@pytest.mark.parametrize("delivery", DELIVERIES)
def test_avro_gives_what_json_gives_while_its_schema_evolves(pipeline, url, delivery):
    topics = Topics(pipeline, url, {"kafka.delivery": delivery})
    records = [{"id": 2**62, "text": f"😀 {NESTED}"}, {"id": 2, "tokens": NESTED.split()}]
    topics.write(avro(ID, TEXT), records[0])
    topics.write(avro(ID, TOKENS, TEXT), records[1])
    topics.write(avro(ID, TEXT), records[0], None)
    topics.stage.run_to_end()
    expected = annotate([*records, records[0]])
    assert all(output["annotation"]["mentions"] for output in expected)
    assert without_nulls(topics.outputs()) == [*expected, None]


def test_references_logical_types_and_nested_text_are_kept(pipeline, url):
    topics = Topics(pipeline, url, {"input.text_field": "/body/parts/1"})
    body = avro({"name": "parts", "type": {"type": "array", "items": "string"}}, name="Body")
    topics.client.register_schema("body", body)
    money = {"type": "bytes", "logicalType": "decimal", "precision": 30, "scale": 2}
    schema = avro(
        {"name": "body", "type": "test.Body"},
        {"name": "spare", "type": "test.Body"},
        {"name": "price", "type": money},
        references=[SchemaReference("test.Body", "body", 1)],
    )
    record = {"body": {"parts": ["", NESTED]}, "spare": {"parts": []}, "price": Decimal("1.10")}
    [message] = topics.write(schema, record)
    topics.stage.run_to_end()
    [output] = topics.outputs()
    assert without_nulls(output) == record | {
        "annotation": annotate([{"text": NESTED}])[0]["annotation"]
    }
    [written] = topics.stage.cluster.read(topics.stage.output)
    assert written.value()[5:].startswith(message["value"][5:])


def test_an_avro_field_is_overwritten_only_on_request(pipeline, url):
    topics = Topics(pipeline, url)
    schema = avro(TEXT, {"name": "annotation", "type": "string"}, ID)
    topics.write(schema, {"text": NESTED, "annotation": "old", "id": 7})
    topics.stage.run_to_end()
    assert topics.reasons() == ["already-annotated"]
    topics.stage.run_to_end({"output.overwrite": True, "kafka.group": topics.stage.group + "2"})
    assert without_nulls(topics.outputs()) == annotate([{"text": NESTED, "id": 7}])


@pytest.mark.parametrize("schema", [CLOSED, REFERRING])
def test_outputs_are_valid_under_a_closed_json_schema(pipeline, url, schema):
    topics, record = Topics(pipeline, url), {"id": 1, "text": NESTED}
    topics.write(Schema(json.dumps(schema), "JSON"), record)
    topics.stage.run_to_end()
    assert topics.outputs("JSON") == annotate([record])


@pytest.mark.parametrize("schema", [avro(TEXT), Schema(json.dumps(CLOSED), "JSON")])
def test_an_id_in_a_header_stays_in_a_header(pipeline, url, schema):
    with http_server(Gateway(url)) as gateway:
        topics = Topics(pipeline, gateway)
        in_header = {"schema.id.serializer": header_schema_id_serializer}
        [message] = topics.write(schema, {"text": NESTED}, settings=in_header)
        topics.stage.run_to_end()
        assert without_nulls(topics.outputs(schema.schema_type)) == annotate([{"text": NESTED}])
    [output] = topics.stage.cluster.read(topics.stage.output)
    [header] = [value for name, value in output.headers() if name == "__value_schema_id"]
    assert len(header) == 17 and header != dict(message["headers"])["__value_schema_id"]


def test_a_new_schema_may_arrive_before_an_old_one_that_could_not_follow_it(pipeline, url):
    topics = Topics(pipeline, url)
    old, new = avro(ID, TEXT), avro(TEXT)
    topics.client.register_schema(f"{topics.stage.input}-value", old)
    HTTP.put(f"{url}/config", json={"compatibility": "BACKWARD"}).raise_for_status()
    try:
        topics.write(new, {"text": "new"})
        topics.write(old, {"id": 1, "text": "old"})
        topics.stage.run_to_end()
        assert [output["text"] for output in topics.outputs()] == ["new", "old"]
        # The registry does enforce the order.
        topics.client.register_schema(f"{topics.stage.dead}-value", new)
        with pytest.raises(Exception, match="409"):
            topics.client.register_schema(f"{topics.stage.dead}-value", old)
    finally:
        HTTP.put(f"{url}/config", json={"compatibility": "NONE"})


def test_subjects_can_be_named_after_records(pipeline, url):
    topics = Topics(pipeline, url, {"schema_registry.subject_strategy": "topic-record"})
    topics.write(avro(TEXT, name="Headline"), {"text": NESTED})
    topics.stage.run_to_end()
    assert f"{topics.stage.output}-test.Headline" in topics.client.get_subjects()


def test_bad_values_and_schemas_give_dead_letters(pipeline, url):
    topics = Topics(pipeline, url)
    [good] = topics.write(avro(TEXT), {"text": SECRET})
    cut, padded = good["value"][:-1], good["value"] + b"\0"
    topics.stage.write([b'{"text": "a"}', b"", b"\0\0\x7f\0\0a", cut, padded])
    topics.write(avro(ID), {"id": 1})
    topics.write(avro({"name": "text", "type": "long"}), {"text": 1})
    tree = avro(TEXT, {"name": "next", "type": ["null", "test.Sentence"]})
    topics.write(tree, {"text": "a", "next": None})
    log = topics.stage.run_to_end()
    assert topics.reasons() == [
        *["no-schema-id"] * 2,
        "unknown-schema",
        *["invalid-avro"] * 2,
        *["wrong-shape"] * 2,
        "unsupported-schema",
    ]
    assert len(topics.outputs()) == 1 and SECRET not in log


def test_framed_values_without_a_registry_name_the_option(pipeline):
    stage = pipeline()
    stage.write([b"\0\0\0\0\1\2a"])
    assert "schema_registry.url" in stage.run_to_end()


def test_registration_can_be_left_to_someone_else(pipeline, url):
    topics = Topics(pipeline, url, {"schema_registry.register": False})
    stage = topics.stage
    [message] = topics.write(avro(TEXT), {"text": NESTED})
    assert "hyperspan schema" in hyperspan("check", options=stage.options, succeeds=False).stderr
    assert "register is off" in stage.run_to_end(succeeds=False)
    assert (stage.lag(), topics.reasons()) == (1, [])
    printed = hyperspan("schema", int.from_bytes(message["value"][1:5]), options=stage.options)
    HTTP.post(f"{url}/subjects/{stage.output}-value/versions", json=json.loads(printed.stdout))
    assert b"version 1 of" in hyperspan("check", options=stage.options).stdout
    stage.run_to_end()
    assert len(topics.outputs()) == 1


def test_an_outage_is_waited_out_and_known_schemas_need_no_request(pipeline, url):
    topics, gateway = Topics(pipeline, url), Gateway(url)
    stage = topics.stage
    topics.write(avro(TEXT), *[{"text": NESTED}] * 500)
    with http_server(gateway) as address:
        outages = [lambda: None, lambda: (503, "busy"), lambda: (200, "<html>")]
        gateway.outage = lambda: outages[len(gateway.requests) % 3]()
        stopped = stage.start(options={"schema_registry.url": address})
        stopped.wait_for_log("still trying")
        stopped.stop()
        running = stage.start(options={"schema_registry.url": address})
        wait_for(lambda: running.log.count("still trying") > 3, "retries")
        assert stage.lag() == 500
        gateway.outage = None
        stage.wait_until_done()
        gateway.requests.clear()
        topics.write(avro(TEXT), *[{"text": NESTED}] * 500)
        stage.wait_until_done()
    assert (gateway.requests, topics.reasons(), stage.audit()) == ([], [], faultless(1000))


def test_a_second_url_stands_in_for_the_first(pipeline, url):
    topics = Topics(pipeline, url)
    topics.write(avro(TEXT), {"text": NESTED})
    with http_server(lambda *_: None) as broken:
        topics.stage.run_to_end({"schema_registry.url": f"{broken},{url}"})
    assert len(topics.outputs()) == 1


@pytest.mark.parametrize("key", ["password", "bearer_token"])
def test_credentials_and_mutual_tls(pipeline, url, certificates, tmp_path, key):
    topics = Topics(pipeline, url)
    topics.write(avro(TEXT), {"text": NESTED})
    (tmp_path / "secret").write_text(f"{SECRET}\r\n", encoding="utf-8-sig")
    basic = "Basic " + base64.b64encode(f"user:{SECRET}".encode()).decode()
    gateway = Gateway(url, basic if key == "password" else f"Bearer {SECRET}")
    with http_server(gateway, certificates.server_context(asks_for_certificate=True)) as address:
        options = topics.stage.options | {
            "schema_registry.url": address,
            "schema_registry.ca_file": certificates.ca,
            "schema_registry.certificate_file": certificates.client,
            "telemetry.log_level": "debug",
        }
        options |= {"schema_registry.username": "user"} if key == "password" else {}
        right = options | {f"schema_registry.{key}.file": tmp_path / "secret"}
        wrong = options | {f"schema_registry.{key}": SECRET + "2"}
        untrusted = right | {"schema_registry.ca_file": certificates.stranger}
        for given, cause in ((wrong, "credentials are wrong"), (untrusted, "is not trusted")):
            for command in ("check", "run"):
                log = hyperspan(command, options=given, succeeds=False).stderr
                assert cause in log.splitlines()[-1] and SECRET not in log
        assert SECRET not in topics.stage.run_to_end(right)
    assert (len(topics.outputs()), topics.reasons()) == (1, [])


def test_a_password_in_the_url_is_refused_unseen():
    options = {"schema_registry.url": f"http://user:{SECRET}@127.0.0.1:1"}
    log = hyperspan("schema", 1, options=options, succeeds=False).stderr
    assert "must not hold credentials" in log and SECRET not in log
