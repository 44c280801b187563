import base64
import io
from collections.abc import Callable, Iterator
from typing import Any

import confluent_kafka.schema_registry.protobuf  # noqa: F401  It loads the files that the registry takes as built in.
from confluent_kafka.schema_registry import Schema
from confluent_kafka.schema_registry.serde import SchemaId
from google.protobuf import descriptor_pool, json_format, message_factory
from google.protobuf.descriptor_pb2 import DescriptorProto, FileDescriptorProto

UNSET_ENDING = "UNSPECIFIED"  # of an enum's first value, by Protobuf's style guide


def protobuf_reader(schema: Schema, referred: list[tuple[str, Schema]]) -> Callable[[bytes, bytes], Any]:
    """The schemas are serialized descriptors. `referred` has what each imports before it, by name."""
    pool, files = descriptor_pool.DescriptorPool(), []
    for name, each in [*referred, ("bayesd_message.proto", schema)]:
        files.append(file := FileDescriptorProto.FromString(base64.b64decode(each.schema_str or "", validate=True)))
        file.name = name
        _add(pool, file)
    unset = {name for each in files for name in _unset_values(each)}

    def read(header: bytes, body: bytes) -> Any:
        """The frame ends with the places of the message type in its file. So does a header with the id."""
        frame, schema_id = io.BytesIO(header or b"\0\0\0\0\0" + body), SchemaId("PROTOBUF")
        schema_id.from_bytes(frame)
        names, kinds = [file.package] * bool(file.package), file.message_type
        for place in schema_id.message_indexes or [0]:
            names, kinds = [*names, kinds[place].name], kinds[place].nested_type
        kind = message_factory.GetMessageClass(pool.FindMessageTypeByName(".".join(names)))
        message = kind.FromString(body if header else frame.read())
        options: dict[str, Any] = {"preserving_proto_field_name": True, "always_print_fields_with_no_presence": True}
        document = json_format.MessageToDict(message, descriptor_pool=pool, **options)
        return _without(document, unset) if unset else document

    return read


def _add(pool: Any, file: FileDescriptorProto) -> None:
    for name in file.dependency:
        try:
            pool.FindFileByName(name)
        except KeyError:
            _add(pool, FileDescriptorProto.FromString(descriptor_pool.Default().FindFileByName(name).serialized_pb))
    pool.Add(file)


def _unset_values(scope: FileDescriptorProto | DescriptorProto) -> Iterator[str]:
    yield from (enum.value[0].name for enum in scope.enum_type if enum.value[0].name.endswith(UNSET_ENDING))
    for inner in scope.message_type if isinstance(scope, FileDescriptorProto) else scope.nested_type:
        yield from _unset_values(inner)


def _without(document: Any, unset: set[str]) -> Any:
    """Or else an enum label that was never set would be learned as a class."""
    if isinstance(document, dict):
        return {key: _without(each, unset) for key, each in document.items()}
    return None if isinstance(document, str) and document in unset else document
