"""Reads Avro messages into the form that JSON events have, given their schemas from a registry."""

import io
from collections.abc import Callable
from functools import partial
from typing import Any

import fastavro
import msgspec
from confluent_kafka.schema_registry import Schema
from fastavro.read import LOGICAL_READERS

from bayesd.errors import Misfit
from bayesd.events.connect import CONNECT_DECIMAL, TIME_UNITS, iso_time
from bayesd.features.values import scaled

TIME_TYPES = [name for name in LOGICAL_READERS if "time" in name or name.endswith("-date")]


def _decimal(data: bytes, schema: Any, _: Any) -> object:
    """fastavro's own refuses a precision that Java ignores, and rounds to one that is too small."""
    try:
        return scaled(data, schema["scale"])
    except Misfit:
        return {"unreadable": "decimal"}  # only a feature that reads it refuses the event


def _time_or_none(read: Callable[..., Any], count: int, schema: Any, reader_schema: Any) -> Any:
    """A database's infinity is no time, and so is missing."""
    try:
        return read(count, schema, reader_schema)
    except (OverflowError, ValueError):
        return None


def _connect_time(count: int, schema: Any, _: Any) -> Any:
    return iso_time(count, TIME_UNITS[schema["connect.name"]])


# Under names of our own, so that other users of fastavro are left as they were.
LOGICAL_READERS["bytes-scaled"] = LOGICAL_READERS["fixed-scaled"] = _decimal
LOGICAL_READERS["int-connect"] = LOGICAL_READERS["long-connect"] = _connect_time
LOGICAL_READERS.update({f"{name}-or-none": partial(_time_or_none, LOGICAL_READERS[name]) for name in TIME_TYPES})


def avro_reader(
    schema: Schema, referred: list[tuple[str, Schema]], time_fields: frozenset[str]
) -> Callable[[bytes, bytes, str | None], Any]:
    """`referred` has what each schema needs before it."""
    named: dict[str, Any] = {}
    for _, each in referred:
        fastavro.parse_schema(_lenient(msgspec.json.decode(each.schema_str or ""), time_fields), named)
    # Only a record carries the named types along, and the top may be a union of them.
    field = {"name": "value", "type": _lenient(msgspec.json.decode(schema.schema_str or ""), time_fields)}
    parsed = fastavro.parse_schema({"type": "record", "name": "bayesd_message", "fields": [field]}, named)

    def read(_header: bytes, body: bytes, _optional_label: str | None) -> Any:
        message: Any = fastavro.schemaless_reader(io.BytesIO(body), parsed, None, handle_unicode_errors="replace")
        return message["value"]

    return read


def _lenient(schema: Any, time_fields: frozenset[str], field: object = None) -> Any:
    """Without what fastavro refuses and Java passes over. Reading needs no defaults, and a UUID is just a string."""
    if not isinstance(schema, dict):
        return [_lenient(each, time_fields, field) for each in schema] if isinstance(schema, list) else schema
    field = schema.get("name", field)
    logical = schema.get("logicalType")
    plain = {key: each for key, each in schema.items() if key not in ("default", "logicalType", "precision", "scale")}
    plain |= {
        key: _lenient(schema[key], time_fields, field) for key in ("type", "fields", "items", "values") if key in schema
    }
    if logical == "decimal" or schema.get("connect.name") == CONNECT_DECIMAL:
        scale = str(schema.get("scale", schema.get("connect.parameters", {}).get("scale", 0)))
        return plain | {"logicalType": "scaled", "scale": int(scale)} if scale.removeprefix("-").isdecimal() else plain
    if f"{schema.get('type')}-{logical}" in TIME_TYPES:
        return plain | {"logicalType": f"{logical}-or-none"}
    if schema.get("connect.name") in TIME_UNITS and field in time_fields:
        return plain | {"logicalType": "connect"}
    return plain | {"logicalType": logical} if isinstance(logical, str) and logical != "uuid" else plain
