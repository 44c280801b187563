"""Reads Protobuf messages into the form that JSON events have, given their schemas from a registry."""

import base64
import io
from collections.abc import Callable, Mapping
from typing import Any

import confluent_kafka.schema_registry.protobuf  # noqa: F401  It loads the files that the registry takes as built in.
from confluent_kafka.schema_registry import Schema
from confluent_kafka.schema_registry.serde import SchemaId
from google.protobuf import descriptor_pool, json_format, message_factory
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message import DecodeError, Message

from bayesd.errors import Misfit
from bayesd.events.registry.protoc import compile_texts

UNSET_NAMES = {"UNSPECIFIED", "UNKNOWN", "UNSET", "UNDEFINED"}  # the last word of an enum's zero value
NO_HEADER = b"\0\0\0\0\0"


def protobuf_reader(
    schema: Schema, referred: list[tuple[str, Schema]], are_serialized: bool
) -> Callable[[bytes, bytes, str | None], Any]:
    """The schemas are texts, or serialized descriptors. `referred` has what each imports before it, by name."""
    written = {name: each.schema_str or "" for name, each in [*referred, ("bayesd_message.proto", schema)]}
    if are_serialized:
        files = [FileDescriptorProto.FromString(base64.b64decode(each, validate=True)) for each in written.values()]
    else:
        files = compile_texts(written)
    pool = descriptor_pool.DescriptorPool()
    for name, file in zip(written, files):
        file.name = name
        _add(pool, file)

    def read(header: bytes, body: bytes, optional_label: str | None) -> Any:
        """The frame ends with the places of the message type in its file. So does a header with the id."""
        frame = io.BytesIO(header or NO_HEADER + body)
        schema_id = SchemaId("PROTOBUF")
        schema_id.from_bytes(frame)
        kind = pool.FindMessageTypeByName(_type_name(file, schema_id.message_indexes or [0]))
        if optional_label:
            _check_can_be_missing(kind, optional_label)
        message = message_factory.GetMessageClass(kind).FromString(body if header else frame.read())
        document = _as_json(message, pool)
        _clear_unset_enums(document, kind)
        return document

    return read


def _as_json(message: Any, pool: Any) -> Any:
    """What has no JSON form, such as an Any of an unknown type, spoils only its own field."""
    options: dict[str, Any] = {"preserving_proto_field_name": True, "always_print_fields_with_no_presence": True}
    try:
        return json_format.MessageToDict(message, descriptor_pool=pool, **options)
    except (json_format.Error, TypeError, ValueError, DecodeError):
        if message.DESCRIPTOR.full_name.startswith("google.protobuf."):
            return {"unreadable": message.DESCRIPTOR.name}  # a feature that reads it refuses the event
    inner = {}
    for field, value in message.ListFields():
        if not field.message_type:
            continue
        if isinstance(value, Message):
            inner[field.name] = _as_json(value, pool)
        elif not isinstance(value, Mapping):
            inner[field.name] = [_as_json(item, pool) for item in value]
        elif field.message_type.fields_by_name["value"].message_type:
            inner[field.name] = {str(key): _as_json(value[key], pool) for key in value}
    for name in inner:
        message.ClearField(name)
    return json_format.MessageToDict(message, descriptor_pool=pool, **options) | inner


def _add(pool: Any, file: FileDescriptorProto) -> None:
    for name in file.dependency:
        try:
            pool.FindFileByName(name)
        except KeyError:
            _add(pool, FileDescriptorProto.FromString(descriptor_pool.Default().FindFileByName(name).serialized_pb))
    pool.Add(file)


def _type_name(file: FileDescriptorProto, places: list[int]) -> str:
    names = [file.package] if file.package else []
    kinds = file.message_type
    for place in places:
        names.append(kinds[place].name)
        kinds = kinds[place].nested_type
    return ".".join(names)


def _unset_name(field: Any) -> str | None:
    """The name of an enum's zero value, if it says that the field wasn't set."""
    if not field.enum_type:
        return None
    name: str = field.enum_type.values[0].name
    return name if name.rpartition("_")[2].upper() in UNSET_NAMES else None


def _clear_unset_enums(document: Any, kind: Any) -> None:
    """Or else an enum label that was never set would be learned as a class."""
    if not isinstance(document, dict):
        return
    for name, value in document.items():
        field = kind.fields_by_name.get(name)
        if field and field.message_type:
            _clear_unset_enums(value, field.message_type)
        elif field and value == _unset_name(field):
            document[name] = None


def _check_can_be_missing(kind: Any, path: str) -> None:
    """A plain field that wasn't set reads as 0 or false, which would teach the model from every unlabeled event."""
    field = kind.fields_by_name.get(path)
    if field and not (field.has_presence or field.type == field.TYPE_STRING or _unset_name(field)):
        raise Misfit(
            f"the Protobuf field {field.full_name} has a value even when it isn't set, so it can't be the label on "
            "a topic with unlabeled events. Declare it as optional",
            "schema_registry",
        )
