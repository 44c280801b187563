"""Avro and JSON Schema values from a Schema Registry, turned into plain JSON. Needs the `registry` extra."""

import io
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

import fastavro
import msgspec
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.error import SchemaRegistryError

from bayesd.config.schema import SchemaRegistry
from bayesd.errors import Misfit, Unavailable
from bayesd.events.documents import MAX_EVENT_BYTES
from bayesd.events.messages import Headers, Messages
from bayesd.model.values import Misfits

GUID_HEADER = "__value_schema_id"
LARGEST_ID = 2**31 - 1
SCHEMA_NOT_FOUND = 40403  # a bare 404 could be a proxy's, with the registry down behind it

_encoder = msgspec.json.Encoder(decimal_format="number")


class Registry:
    def __init__(self, settings: SchemaRegistry) -> None:
        options: dict[str, Any] = {"url": settings.url, "timeout": 5, "max.retries": 0}
        if settings.login:
            options["basic.auth.user.info"] = f"{settings.login.username}:{settings.login.secret()}"
        if settings.ca_file:
            options["ssl.ca.location"] = str(settings.ca_file)
        self._url = settings.url
        self._client = SchemaRegistryClient(options)
        self._reader = lru_cache(maxsize=1000)(self._fetch_reader)

    def unframe(self, messages: Messages, misfits: Misfits) -> list[bytes | None]:
        values = messages.values()
        unknown: dict[int | str, Misfit] = {}  # asked once a batch, and never remembered: it may be new
        for row, (value, headers) in enumerate(zip(values, messages.headers())):
            if value is None or len(value) > MAX_EVENT_BYTES or not (frame := _split(value, headers)):
                continue
            schema_id, body = frame
            try:
                if schema_id in unknown:
                    raise unknown[schema_id]
                try:
                    reader = self._reader(schema_id)
                except Misfit as misfit:
                    unknown[schema_id] = misfit
                    raise
                values[row] = reader(body)
            except Misfit as misfit:
                misfits[row], values[row] = misfit, None
        return values

    def check_reachable(self) -> None:
        with suppress(Misfit):  # "no such schema" is an answer, and needs no permission on any subject
            self._fetch_reader(LARGEST_ID)

    def _fetch_reader(self, schema_id: int | str) -> Callable[[bytes], bytes]:
        if isinstance(schema_id, int) and schema_id > LARGEST_ID:  # the registry would answer like a proxy
            raise _misfit(f"the registry has no schema {schema_id}")
        fetch: Any = self._client.get_schema if isinstance(schema_id, int) else self._client.get_schema_by_guid
        schema: Schema = self._ask(fetch, schema_id)
        if schema.schema_type == "JSON":
            return bytes
        if schema.schema_type not in ("AVRO", None):
            raise _misfit(f"schema {schema_id} is {schema.schema_type}; only Avro and JSON are read")
        parsed = self._parse_avro(schema, {})

        def read(body: bytes) -> bytes:
            try:
                return _encoder.encode(fastavro.schemaless_reader(io.BytesIO(body), parsed, None))
            except Exception:  # fastavro raises whatever the damaged bytes lead it to
                raise _misfit(f"doesn't match Avro schema {schema_id}") from None

        return read

    def _parse_avro(self, schema: Schema, named: dict[str, Any]) -> Any:
        for reference in schema.references or []:
            if reference.name not in named:
                referred = self._ask(self._client.get_version, reference.subject, reference.version)
                self._parse_avro(referred.schema, named)
        try:
            return fastavro.parse_schema(msgspec.json.decode(schema.schema_str or ""), named)
        except (ValueError, fastavro.schema.SchemaParseException) as error:
            raise _misfit(f"its Avro schema can't be read: {error}") from None

    def _ask(self, request: Callable[..., Any], *arguments: object) -> Any:
        try:
            return request(*arguments)
        except Exception as error:  # the client lets its HTTP library's errors through
            if isinstance(error, SchemaRegistryError) and error.error_code == SCHEMA_NOT_FOUND:
                raise _misfit(f"the registry has no schema {arguments[0]}") from None
            raise Unavailable(f"the schema registry at {self._url} gave no schema: {error}") from None


def _misfit(cause: str) -> Misfit:
    return Misfit(cause, "schema_registry")


def _split(value: bytes, headers: Headers | None) -> tuple[int | str, bytes] | None:
    """A value's schema id and body; None if it has no schema."""
    guid = dict(headers or ()).get(GUID_HEADER) or b""
    if guid[:1] == b"\1" and len(guid) >= 17:
        return str(uuid.UUID(bytes=guid[1:17])), value
    return (int.from_bytes(value[1:5]), value[5:]) if value[:1] == b"\0" and len(value) >= 5 else None
