"""Frames from Confluent's own serializers, and a stand-in for the registry's REST API."""

import io
import json
import ssl
import threading
import uuid
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import fastavro
import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pool, message_factory, text_format, timestamp_pb2
from google.protobuf.descriptor_pb2 import FileDescriptorProto

from bayesd.config.schema import SchemaRegistry
from bayesd.events.registry.registry import Registry as Client
from tests.support.generated import events, expected_statistics
from tests.support.service import error_headers

DECIMAL = {"type": "bytes", "logicalType": "decimal", "precision": 12, "scale": 2}
FIELDS = {"id": "string", "text": "string", "amount": ["null", DECIMAL], "country": "string", "verified": "boolean"}
FIELDS |= {"tags": {"type": "array", "items": "string"}, "label": "string"}
AVRO = {"type": "record", "name": "Event", "fields": [{"name": name, "type": kind} for name, kind in FIELDS.items()]}


def register(server, schema, subject):
    schema |= {"id": len(server.schemas) // 2 + 1, "guid": str(uuid.uuid4()), "subject": subject, "version": 1}
    server.subjects[subject] = server.schemas[str(schema["id"])] = server.schemas[schema["guid"]] = schema
    return schema


def avro_frame(server, schema, value, **more):
    """Written with `more`'s "writer" schema, where fastavro couldn't write the one that is registered."""
    body, writer = io.BytesIO(), more.pop("writer", schema)
    fastavro.schemaless_writer(body, writer, value)
    known = server.subjects.get(text := json.dumps(schema)) or register(server, {"schema": text} | more, text)
    return b"\0" + known["id"].to_bytes(4) + body.getvalue()


def record(name, **fields):
    return {"type": "record", "name": name, "fields": [{"name": key, "type": kind} for key, kind in fields.items()]}


class Registry(BaseHTTPRequestHandler):
    def do_POST(self):
        schema = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        subject = unquote(urlsplit(self.path).path.split("/")[2])
        self.answer(200, register(self.server, schema, subject))

    def do_GET(self):
        if self.path.startswith("/subjects") and not urlsplit(self.path).path.strip("/").partition("/")[2]:
            return self.answer(404, {"message": "a proxy's page"}) if self.server.down else self.answer(200, [])
        path, query = unquote(urlsplit(self.path).path).split("/", 2)[2], parse_qs(urlsplit(self.path).query.lower())
        subject = self.server.subjects.get(path.partition("/versions")[0])
        schema = subject if "/versions" in path else self.server.schemas.get(path.rpartition("/")[2])
        if self.server.down:
            self.answer(404, {"message": "a proxy's page"})
        elif self.server.refusal and (not schema or self.server.withholds):
            self.answer(*self.server.refusal)
        elif not schema or (subject and subject.get("deleted") and query.get("deleted") != ["true"]):
            self.answer(404, {"error_code": 40402 if "/versions" in path else 40403, "message": "Not found"})
        elif schema.get("schemaType") == "PROTOBUF" and " " not in schema["schema"] and "format" not in query:
            self.answer(200, schema | {"schema": "message AsNoProtocTakesIt { option map_entry = true; }}"})
        else:
            self.answer(200, schema)
        return None

    def log_message(self, *_):
        pass

    def answer(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


@pytest.fixture
def registry():
    with ThreadingHTTPServer(("127.0.0.1", 0), Registry) as server:
        server.schemas, server.subjects, server.down, server.url = (
            {},
            {},
            False,
            f"http://127.0.0.1:{server.server_port}",
        )
        server.refusal, server.withholds = None, False
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.real_kafka
def test_avro_and_json_schema_events_outlast_an_outage(service, registry):
    service = service(schema_registry={"url": registry.url})
    daemon, client = service.start().ready(), SchemaRegistryClient({"url": registry.url})
    in_header = {"schema.id.serializer": header_schema_id_serializer}
    serializers = [
        AvroSerializer(client, json.dumps(AVRO)),
        AvroSerializer(SchemaRegistryClient({"url": registry.url}), json.dumps(AVRO), conf=in_header),
        JSONSerializer(json.dumps({"title": "Event", "type": "object"}), client),
    ]
    sent, producer, registry.down = events(30), service.producer(), True
    for i, event in enumerate(sent):
        context = SerializationContext(service.topic("events"), MessageField.VALUE, [])
        exact = {"amount": Decimal(str(event["amount"]))} if i % 3 < 2 and event["amount"] else {}
        frame = serializers[i % 3](event | exact, context)
        producer.produce(service.topic("events"), frame, headers=context.headers)
    service.send([b"\0\0\0\0\x63unknown", b"\0\0\0\0\x01\xff"], producer=producer)

    daemon.says("the schema registry at")
    assert not service.read("dead-letters")
    registry.down = False
    daemon.has_learned(30)
    assert service.statistics() == expected_statistics(sent)
    causes = {error_headers(letter)["exception.message"] for letter in service.await_messages("dead-letters", 2)}
    assert causes == {"the registry has no schema 99", "doesn't match Avro schema 1"}


def learn_and_include(service, registry, path, **sections):
    """A service whose predictions show how `path` was read."""
    service = service(schema_registry={"url": registry.url}, output={"include": [path]}, **sections)
    service.start().ready()
    return service


def test_avro_that_java_accepts(service, registry):
    service = learn_and_include(service, registry, "value")
    cents = (-123456).to_bytes(3, signed=True)
    connect = {"connect.name": "org.apache.kafka.connect.data.Decimal", "connect.parameters": {"scale": "2"}}
    cases = [
        ({"type": "string", "logicalType": "uuid"}, "string", "", ""),
        ({"type": "bytes", "logicalType": "decimal", "scale": 2}, "bytes", cents, -1234.56),
        ({"type": "bytes", "logicalType": "decimal", "scale": 2, "precision": 1}, "bytes", cents, -1234.56),
        ({"type": "bytes", "logicalType": "decimal", "scale": -1, "precision": 9}, "bytes", cents, -1234560),
        ({"type": "bytes"} | connect, "bytes", cents, -1234.56),
        ({"type": "long", "logicalType": "decimal"}, "long", 7, 7),
        ({"type": "string", "logicalType": 5}, "string", "a", "a"),
        (["null", {"type": "enum", "name": "E", "symbols": ["A"], "default": "B"}], ["null", "int"], 0, "A"),
    ]
    for number, (kind, written_as, value, _) in enumerate(cases):
        schema = record("Event", id="int", value=kind)
        schema["fields"][0]["default"] = "not a number"
        writer = record("Event", id="int", value=written_as)
        service.send([avro_frame(registry, schema, {"id": number, "value": value}, writer=writer)])
    read = {int(each["id"]): each["event"]["value"] for each in service.predictions(len(cases))}
    assert read == {number: case[3] for number, case in enumerate(cases)}


def test_a_union_of_references_of_which_one_is_softly_deleted(service, registry):
    service = learn_and_include(service, registry, "place.city")
    place = record("a.Place", city="string")
    kinds = {
        "a.Place": place,
        "a.Order": record("a.Order", id="int", place="a.Place"),
        "a.Refund": record("a.Refund", id="int"),
    }
    refer = lambda *names: [{"name": name, "subject": name, "version": 1} for name in names]  # noqa: E731
    for name, schema in kinds.items():
        register(
            registry,
            {"schema": json.dumps(schema), "deleted": True, "references": refer("a.Place") * (name == "a.Order")},
            name,
        )
    more = {
        "writer": [kinds["a.Refund"], record("a.Order", id="int", place=place)],
        "references": refer("a.Refund", "a.Order"),
    }
    values = ("a.Order", {"id": 1, "place": {"city": "Busan"}}), ("a.Refund", {"id": 2})
    service.send([avro_frame(registry, ["a.Refund", "a.Order"], value, **more) for value in values])
    assert {each["id"]: each["event"]["place.city"] for each in service.predictions(2)} == {"1": "Busan", "2": None}
    service.send([avro_frame(registry, ["a.Lost"], 1, writer="int", references=refer("a.Lost"))])
    assert "no version 1 of a.Lost" in service.daemons[0].failure()
    assert not service.read("dead-letters")


@pytest.mark.parametrize("fields", [{"id": "$key"}, {"root": "after"}])
def test_keys_that_are_framed_too(service, registry, fields):
    service = learn_and_include(service, registry, "text", fields=fields, labels={"window": "1h"})
    keys = {
        "k1": avro_frame(registry, "string", "k1"),
        "7": avro_frame(registry, record("Key", order="long"), {"order": 7}),
    }
    for key in keys.values():
        service.send([{"text": "w1", "after": {"text": "w1"}}], key=key)
    assert {each["id"] for each in service.predictions(2)} == keys.keys()
    assert {each.key() for each in service.read("predictions")} == set(keys.values())
    service.send([{"id": name, "label": "ok"} for name in keys], "labels")
    service.daemons[0].has_learned(2)


PLACE = """
    name: "shop/place.proto" package: "shop" syntax: "proto3"
    message_type {name: "Place" field {name: "country_code" number: 1 type: TYPE_STRING}}
"""
ORDERS = """
    name: "orders.proto" package: "shop" syntax: "proto3"
    dependency: ["shop/place.proto", "google/protobuf/timestamp.proto"]
    enum_type {name: "Verdict" value [{name: "VERDICT_UNSPECIFIED" number: 0}, {name: "FRAUD" number: 1}]}
    message_type {name: "First" field {name: "id" number: 1 type: TYPE_STRING}}
    message_type {name: "Outer" nested_type {name: "Order" field [
        {name: "id" number: 1 type: TYPE_INT64},
        {name: "amount" number: 2 type: TYPE_INT64},
        {name: "place" number: 3 type_name: ".shop.Place"},
        {name: "paid" number: 4 type_name: ".google.protobuf.Timestamp"},
        {name: "label" number: 5 type_name: ".shop.Verdict"}]}}
"""


@pytest.mark.parametrize("in_header", [False, True])
def test_protobuf_with_references_and_message_indexes(service, registry, in_header):
    features = {"amount": {"kind": "number"}, "place.country_code": {"kind": "category"}, "paid": {"kind": "time"}}
    service, pool = learn_and_include(service, registry, "amount", features=features), descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(timestamp_pb2.DESCRIPTOR.serialized_pb)
    for text in (PLACE, ORDERS):
        pool.AddSerializedFile(text_format.Parse(text, FileDescriptorProto()).SerializeToString())
    first, order = (
        message_factory.GetMessageClass(pool.FindMessageTypeByName(f"shop.{name}")) for name in ("First", "Outer.Order")
    )
    options = {"schema.id.serializer": header_schema_id_serializer} if in_header else {}
    fraud = order(id=1, amount=2**40, place={"country_code": "KR"}, paid={"seconds": 7200}, label="FRAUD")
    for message in (fraud, order(id=2), first(id="3")):
        serialize = ProtobufSerializer(type(message), SchemaRegistryClient({"url": registry.url}), options)
        context = SerializationContext(service.topic("events"), MessageField.VALUE, [])
        service.send([frame := serialize(message, context)], headers=context.headers)
    service.send([frame + b"\xff"], headers=context.headers)
    assert {each["id"]: each["event"]["amount"] for each in service.predictions(2)} == {"2": "0", "3": None}
    service.daemons[0].has_learned(1)
    learned = service.statistics()
    assert (
        learned["amount", "mean", "FRAUD"],
        learned["place.country_code", "KR", "FRAUD"],
        learned["paid", "02:00", "FRAUD"],
    ) == (2**40, 1, 1)
    assert (
        "doesn't match Protobuf schema"
        in error_headers(*service.await_messages("dead-letters", 1))["exception.message"]
    )


LABELS = """
    name: "labels.proto" syntax: "proto3"
    enum_type {name: "Verdict" value [{name: "UNKNOWN" number: 0}, {name: "FRAUD" number: 1}]}
    enum_type {name: "Kind" value [{name: "UNSPECIFIED" number: 0}]}
    enum_type {name: "Outcome" value [{name: "OK" number: 0}]}
    message_type {name: "Text" field [{name: "amount" number: 1 type: TYPE_DOUBLE},
        {name: "label" number: 2 type: TYPE_STRING}]}
    message_type {name: "Unknown" field {name: "label" number: 2 type_name: ".Verdict"}}
    message_type {name: "Ok" field {name: "label" number: 2 type_name: ".Outcome"}}
    message_type {name: "Flag" field {name: "label" number: 2 type: TYPE_BOOL}}
    message_type {name: "Number" field {name: "label" number: 2 type: TYPE_INT32}}
"""


def test_a_protobuf_label_must_be_able_to_be_missing(service, registry):
    service, pool = learn_and_include(service, registry, "amount"), descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(text_format.Parse(LABELS, FileDescriptorProto()).SerializeToString())
    for name in ("Text", "Unknown", "Ok", "Flag", "Number"):
        kind = message_factory.GetMessageClass(pool.FindMessageTypeByName(name))
        message = kind(amount=1, label="UNSPECIFIED") if name == "Text" else kind()
        serialize = ProtobufSerializer(kind, SchemaRegistryClient({"url": registry.url}))
        service.send([serialize(message, SerializationContext(service.topic("events"), MessageField.VALUE))])
    for refused in service.await_messages("dead-letters", 3):
        assert "Declare it as optional" in error_headers(refused)["exception.message"]
    assert len(service.predictions(1)) == 1
    service.daemons[0].has_learned(1)
    assert service.model().class_weights() == {"UNSPECIFIED": 1}


@pytest.mark.real_kafka
def test_check_tries_the_registry_before_there_is_any_event(service, registry):
    service = service(schema_registry={"url": registry.url})
    assert b"reached the schema registry" in service.command("check", "--connect").stdout
    registry.down = True
    assert "the schema registry at" in service.command("check", "--connect", fails=True).stderr


MONEY_TEXT = 'syntax = "proto3"; package shop; message Money { int64 cents = 1; }'
PAYMENT_TEXT = """
    syntax = "proto3";
    package shop;
    import "shop/money.proto";
    import "google/protobuf/any.proto";
    import "google/protobuf/timestamp.proto";
    import "google/type/date.proto";
    message Payment {
      string id = 1;
      optional bool label = 2;
      map<string, int32> tags = 3;
      Money amount = 4;
      google.protobuf.Any extra = 5;
      google.protobuf.Timestamp never = 6;
      google.type.Date day = 7;
    }
"""


def test_protobuf_from_its_text_with_fields_that_have_no_json_form(service, registry):
    features = {"amount.cents": {"kind": "number"}, "tags": {"kind": "counts"}}
    service = learn_and_include(service, registry, "tags", features=features)
    register(registry, {"schema": MONEY_TEXT, "schemaType": "PROTOBUF"}, "money")
    references = [{"name": "shop/money.proto", "subject": "money", "version": 1}]
    known = register(registry, {"schema": PAYMENT_TEXT, "schemaType": "PROTOBUF", "references": references}, "payment")
    frame = b"\0" + known["id"].to_bytes(4) + b"\0"
    tags_and_amount = b"\x1a\x05\x0a\x01a\x10\x02" + b"\x22\x02\x08\x07"
    unknown_any, far_future = b"\x2a\x07\x0a\x05x/y.Z", b"\x32\x0a\x08" + b"\xff" * 8 + b"\x7f"
    service.send([frame + b"\x0a\x011\x10\x00" + tags_and_amount + unknown_any + far_future])
    service.send([frame + b"\x0a\x012" + tags_and_amount + unknown_any])

    assert [(each["id"], each["event"]) for each in service.predictions(1)] == [("2", {"tags": {"a": 2}})]
    service.daemons[0].has_learned(1)
    assert service.statistics()["amount.cents", "mean", "false"] == 7
    assert not service.read("dead-letters")


def test_a_schema_that_cannot_be_read_stops_the_replica(service, registry):
    service = learn_and_include(service, registry, "amount")
    known = register(registry, {"schema": "message Broken {", "schemaType": "PROTOBUF"}, "broken")
    service.send([b"\0" + known["id"].to_bytes(4) + b"\0"] * 3)
    assert "the Protobuf schema 1 can't be read" in service.daemons[0].failure()
    assert not service.read("dead-letters")


def test_avro_times(service, registry):
    features = {"day": {"kind": "time"}, "due": {"kind": "number"}}
    service = learn_and_include(service, registry, "never", features=features)
    day = {"type": "int", "connect.name": "io.debezium.time.Date"}
    schema = record("Event", day=["null", day], due=day, never={"type": "long", "logicalType": "timestamp-micros"})
    schema["fields"].append({"name": "label", "type": "string"})
    writer = record("Event", day=["null", "int"], due="int", never="long", label="string")
    value = {"day": 20526, "due": 20526, "never": 9223372036825200000, "label": "ok"}
    service.send([avro_frame(registry, schema, value, writer=writer)])
    service.daemons[0].has_learned(1)
    learned = service.statistics()
    assert (learned["day", "Saturday", "ok"], learned["due", "mean", "ok"]) == (1, 20526)


REFUSALS = {"Redpanda": (403, {"error_code": 403, "message": "Forbidden"}), "Karapace": (404, {"error_code": 40403})}


@pytest.mark.parametrize("refusal", REFUSALS.values(), ids=REFUSALS)
def test_a_missing_permission_waits_and_an_unknown_id_is_a_dead_letter(service, registry, refusal):
    registry.refusal, registry.withholds = (refusal[0], {"message": "no"} | refusal[1]), True
    settings = {"url": registry.url, "login": {"username": "u", "password": "p"}}
    service = service(schema_registry=settings)
    daemon = service.start().ready()
    good = avro_frame(registry, record("Event", text="string", label="string"), {"text": "w1", "label": "ok"})
    service.send([b"\0\0\0\0\x63unknown", good], key="k")
    daemon.says("shows no schema of")
    assert not service.read("dead-letters")

    registry.withholds = False
    daemon.has_learned(1)
    assert "no schema 99" in error_headers(*service.await_messages("dead-letters", 1))["exception.message"]
    Client(SchemaRegistry(**settings), {}, frozenset()).check_reachable()


def test_a_prediction_keeps_the_header_of_its_keys_schema(service):
    service = service()
    service.start().ready()
    service.send([{"text": "w1"}], key="k", headers={"__key_schema_id": b"\1" + bytes(16), "__value_schema_id": b"x"})
    service.predictions(1)
    assert [name for name, _ in service.read("predictions")[0].headers()] == ["__key_schema_id"]


def test_the_registry_takes_the_authorities_that_kafka_does(registry, monkeypatch):
    made = []

    def strict_context(*arguments, create=ssl.create_default_context, **options):
        made.append(context := create(*arguments, **options))
        context.verify_flags |= ssl.VERIFY_X509_STRICT  # as from Python 3.13 on
        return context

    monkeypatch.setattr(ssl, "create_default_context", strict_context)
    Client(SchemaRegistry(url=registry.url), {}, frozenset())
    assert made and not any(context.verify_flags & ssl.VERIFY_X509_STRICT for context in made)
