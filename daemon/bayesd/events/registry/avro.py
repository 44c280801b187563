"""Reads Avro messages into the form that JSON events have, given their schemas from a registry."""

import io
from collections.abc import Callable
from typing import Any

import fastavro
import msgspec
from confluent_kafka.schema_registry import Schema
from fastavro.read import LOGICAL_READERS

from bayesd.events.decimals import CONNECT_DECIMAL
from bayesd.features.values import scaled


def _decimal(data: bytes, schema: Any, _: Any) -> int | float:
    """fastavro's own refuses a precision that Java ignores, and rounds to one that is too small."""
    return scaled(data, schema["scale"])


LOGICAL_READERS["bytes-scaled"] = LOGICAL_READERS["fixed-scaled"] = _decimal


def avro_reader(schema: Schema, referred: list[tuple[str, Schema]]) -> Callable[[bytes, bytes, str | None], Any]:
    """`referred` has what each schema needs before it."""
    named: dict[str, Any] = {}
    for _, each in referred:
        fastavro.parse_schema(_lenient(msgspec.json.decode(each.schema_str or "")), named)
    # Only a record carries the named types along, and the top may be a union of them.
    field = {"name": "value", "type": _lenient(msgspec.json.decode(schema.schema_str or ""))}
    parsed = fastavro.parse_schema({"type": "record", "name": "bayesd_message", "fields": [field]}, named)

    def read(_header: bytes, body: bytes, _optional_label: str | None) -> Any:
        message: Any = fastavro.schemaless_reader(io.BytesIO(body), parsed, None)
        return message["value"]

    return read


def _lenient(schema: Any) -> Any:
    """Without what fastavro refuses and Java passes over. Reading needs no defaults, and a UUID is just a string."""
    if not isinstance(schema, dict):
        return list(map(_lenient, schema)) if isinstance(schema, list) else schema
    logical = schema.get("logicalType")
    plain = {key: each for key, each in schema.items() if key not in ("default", "logicalType", "precision", "scale")}
    plain |= {key: _lenient(schema[key]) for key in ("type", "fields", "items", "values") if key in schema}
    if logical == "decimal" or schema.get("connect.name") == CONNECT_DECIMAL:
        scale = str(schema.get("scale", schema.get("connect.parameters", {}).get("scale", 0)))
        return plain | {"logicalType": "scaled", "scale": int(scale)} if scale.removeprefix("-").isdecimal() else plain
    return plain | {"logicalType": logical} if isinstance(logical, str) and logical != "uuid" else plain
