"""Frames from Confluent's own serializers, and a stand-in for the registry's REST API."""

import json
import threading
import uuid
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from tests.support.generated import events, expected_statistics
from tests.support.service import error_headers

DECIMAL = {"type": "bytes", "logicalType": "decimal", "precision": 12, "scale": 2}
FIELDS = {"id": "string", "text": "string", "amount": ["null", DECIMAL], "country": "string", "verified": "boolean"}
FIELDS |= {"tags": {"type": "array", "items": "string"}, "label": "string"}
AVRO = {"type": "record", "name": "Event", "fields": [{"name": name, "type": kind} for name, kind in FIELDS.items()]}


class Registry(BaseHTTPRequestHandler):
    def do_POST(self):
        schema = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        schema |= {"id": len(self.server.schemas) + 1, "guid": str(uuid.uuid4())}
        self.server.schemas |= {str(schema["id"]): schema, schema["guid"]: schema}
        self.answer(200, schema)

    def do_GET(self):
        schema = self.server.schemas.get(self.path.partition("?")[0].rpartition("/")[2])
        if self.server.down:
            self.answer(404, {"message": "a proxy's page"})
        else:
            self.answer(*((200, schema) if schema else (404, {"error_code": 40403, "message": "Schema not found"})))

    def answer(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


@pytest.fixture
def registry():
    with ThreadingHTTPServer(("127.0.0.1", 0), Registry) as server:
        server.schemas, server.down, server.url = {}, False, f"http://127.0.0.1:{server.server_port}"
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


@pytest.mark.real_kafka
def test_check_tries_the_registry_before_there_is_any_event(service, registry):
    service = service(schema_registry={"url": registry.url})
    assert b"reached the schema registry" in service.command("check", "--connect").stdout
    registry.down = True
    assert "the schema registry at" in service.command("check", "--connect", fails=True).stderr
