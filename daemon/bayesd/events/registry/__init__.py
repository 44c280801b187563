"""Avro, Protobuf and JSON Schema from a Schema Registry, turned into plain JSON. Needs the `registry` extra."""
