"""Turns messages that a schema registry's serializer framed into JSON."""

import ssl
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any, NamedTuple

import msgspec
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.error import SchemaRegistryError

from bayesd.config.schema import SchemaRegistry
from bayesd.errors import Misfit, Unavailable, UserError, printable
from bayesd.events.documents import MAX_EVENT_BYTES
from bayesd.events.fields import primary_key
from bayesd.events.messages import Headers, Messages
from bayesd.events.registry.avro import avro_reader
from bayesd.events.registry.protobuf import protobuf_reader
from bayesd.features.values import Misfits

VALUE_HEADER, KEY_HEADER = "__value_schema_id", "__key_schema_id"
LARGEST_ID = 2**31 - 1
MOST_REFERENCES = 1000
MOST_UNKNOWN_KEYS = 10  # schemas of a batch's keys; past these, they are binary keys that only look framed
# A subject, version or schema. A bare 404 could be a proxy's, with the registry down.
NOT_FOUND = (40401, 40402, 40403)
FORBIDDEN = 403

Read = Callable[[bytes, bytes, str | None], Any]


class Withheld(Misfit):
    """The registry has no such schema, or won't show it. Redpanda answers 403 to both, and Karapace 40403."""

    def __init__(self, what: str, is_sure: bool) -> None:
        super().__init__(f"the registry has no {what}" + ", or won't show it" * (not is_sure), "schema_registry")
        self.is_sure = is_sure


class Frame(NamedTuple):
    schema_id: int | str
    header: bytes  # if that is where the id is
    body: bytes
    optional_label: str | None = None  # the label's field, if the event may have none


class Registry:
    def __init__(self, settings: SchemaRegistry, optional_labels: dict[str, str], time_fields: frozenset[str]) -> None:
        """`optional_labels` has the label's field, by topic, for topics that hold unlabeled events too."""
        self._optional_labels = optional_labels
        options: dict[str, Any] = {"url": settings.url, "timeout": 5, "max.retries": 0}
        if settings.login:
            options["basic.auth.user.info"] = f"{settings.login.username}:{settings.login.secret()}"
        if settings.ca_file:
            options["ssl.ca.location"] = str(settings.ca_file)
        self._url = settings.url
        self._has_login = bool(settings.login)
        self._time_fields = time_fields
        self._readable_topics: set[str] = set()  # those of which the registry has shown some schema
        # A client caches a schema in the first form that it was asked for.
        self._clients = {form: SchemaRegistryClient(options) for form in (None, "serialized")}
        for client in self._clients.values():
            # As for Kafka, in transport/tls.py. The client has no setting for this.
            context: Any = client._rest_client.verify
            context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        self._reader = lru_cache(maxsize=1000)(self._fetch_reader)

    def values(self, messages: Messages, misfits: Misfits) -> list[bytes | None]:
        values = messages.values()
        topics = messages.topics()
        unknown: dict[int | str, Misfit] = {}
        for row, frame in _frames(values, messages, VALUE_HEADER):
            try:
                values[row] = self._read(frame._replace(optional_label=self._optional_labels.get(topics[row])), unknown)
                self._readable_topics.add(topics[row])
            except Misfit as misfit:
                misfits[row] = misfit
                values[row] = None
        for row, refusal in misfits.items():
            if isinstance(refusal, Withheld) and not refusal.is_sure:
                self._check_permission(topics[row], refusal)
        return values

    def keys(self, messages: Messages) -> list[bytes | None]:
        """As text. One that its schema can't read stays as it is."""
        keys = messages.keys()
        unknown = dict[int | str, Misfit]()
        for row, frame in _frames(keys, messages, KEY_HEADER):
            with suppress(Misfit, msgspec.DecodeError):
                if frame.schema_id and len(unknown) < MOST_UNKNOWN_KEYS:
                    columns = key if (key := self._read(frame, unknown)).startswith(b"{") else b'{"key":%b}' % key
                    keys[row] = (primary_key(columns) or "").encode()
        return keys

    def check_reachable(self) -> None:
        """ "No such schema" is an answer, and needs no permission on any subject. Nor does their list."""
        try:
            self._fetch_reader(LARGEST_ID)
        except Withheld as refusal:
            if not refusal.is_sure:
                self._list_subjects()

    def _list_subjects(self) -> None:
        try:
            self._ask("subjects", self._clients[None].get_subjects)
        except Withheld:
            raise Unavailable(f"the schema registry at {self._url} refuses this login") from None

    def _check_permission(self, topic: str, refusal: Withheld) -> None:
        """A missing permission mustn't drain a topic into dead letters, so there must be a schema that is shown."""
        if topic in self._readable_topics:
            return
        try:
            self._ask("subject", lambda: self._clients[None].get_latest_version(f"{topic}-value"))
        except Withheld:
            raise Unavailable(
                f"the schema registry at {self._url} shows no schema of {topic}: {refusal}. Let "
                "schema_registry.login read its subject, or go past the event with `bayesd seek`"
            ) from None
        self._readable_topics.add(topic)

    def _read(self, frame: Frame, unknown: dict[int | str, Misfit]) -> bytes:
        """An unknown schema is asked for once a batch, and never remembered: it may be new."""
        if frame.schema_id not in unknown:
            try:
                reader = self._reader(frame.schema_id)
            except Misfit as misfit:
                unknown[frame.schema_id] = misfit
            else:
                return reader(frame)
        raise unknown[frame.schema_id]

    def _fetch_reader(self, schema_id: int | str) -> Callable[[Frame], bytes]:
        if isinstance(schema_id, int) and schema_id > LARGEST_ID:  # the registry would answer like a proxy
            raise _misfit(f"the registry has no schema {schema_id}")
        schema = self._schema(schema_id, None)
        if schema.schema_type == "JSON":
            return lambda frame: frame.body
        kind = (schema.schema_type or "AVRO").title()
        try:
            read = self._protobuf_reader(schema_id, schema) if kind == "Protobuf" else self._avro_reader(schema)
        except Unavailable:
            raise
        except Exception as error:  # the libraries raise whatever the schema leads them to
            raise UserError(
                printable(f"the {kind} schema {schema_id} can't be read: {error}. ")
                + "Its events stay in their topic. To go on without them, use `bayesd seek`."
            ) from None

        def as_json(frame: Frame) -> bytes:
            try:
                return msgspec.json.encode(read(frame.header, frame.body, frame.optional_label))
            except Misfit:
                raise
            except Exception:  # and whatever damaged bytes do
                raise _misfit(f"doesn't match {kind} schema {schema_id}") from None

        return as_json

    def _avro_reader(self, schema: Schema) -> Read:
        if schema.schema_type not in (None, "AVRO"):
            raise ValueError("only Avro, Protobuf and JSON are read")
        return avro_reader(schema, list(self._referred(schema, None, set())), self._time_fields)

    def _protobuf_reader(self, schema_id: int | str, schema: Schema) -> Read:
        """From its text. Some registries print text that protoc refuses, but can give it compiled."""
        referred = list(self._referred(schema, None, set()))
        try:
            return protobuf_reader(schema, referred, are_serialized=False)
        except ValueError as error:
            compiled = self._schema(schema_id, "serialized")
            referred = list(self._referred(compiled, "serialized", set()))
            try:
                return protobuf_reader(compiled, referred, are_serialized=True)
            except Exception:
                raise error from None

    def _schema(self, schema_id: int | str, form: str | None) -> Schema:
        client = self._clients[form]
        fetch: Any = client.get_schema if isinstance(schema_id, int) else client.get_schema_by_guid
        schema: Schema = self._ask(f"schema {schema_id}", lambda: fetch(schema_id, fmt=form))
        return schema

    def _referred(self, schema: Schema, form: str | None, seen: set[Any]) -> Iterator[tuple[str, Schema]]:
        """Each comes after those that it refers to. One that has been deleted softly still holds."""
        for each in schema.references or []:
            if each.name not in seen and len(seen) < MOST_REFERENCES:
                seen.add(each.name)
                fetch = partial(self._clients[form].get_version, str(each.subject), int(each.version or 0), True, form)
                referred = self._ask(f"version {each.version} of {each.subject}", fetch).schema
                yield from self._referred(referred, form, seen)
                yield str(each.name), referred

    def _ask(self, what: str, request: Callable[[], Any]) -> Any:
        try:
            return request()
        except Exception as error:  # the client lets its HTTP library's errors through
            if isinstance(error, SchemaRegistryError) and error.error_code in NOT_FOUND:
                raise Withheld(what, is_sure=not self._has_login) from None
            if isinstance(error, SchemaRegistryError) and error.http_status_code == FORBIDDEN:
                raise Withheld(what, is_sure=False) from None
            raise Unavailable(f"the schema registry at {self._url} gave no schema: {error}") from None


def _misfit(cause: str) -> Misfit:
    return Misfit(cause, "schema_registry")


def _frames(parts: list[bytes | None], messages: Messages, header_name: str) -> Iterator[tuple[int, Frame]]:
    """Of the values or keys that have a schema."""
    for row, (part, headers) in enumerate(zip(parts, messages.headers())):
        if part is not None and len(part) <= MAX_EVENT_BYTES and (frame := _frame(part, headers, header_name)):
            yield row, frame


def _frame(part: bytes, headers: Headers | None, header_name: str) -> Frame | None:
    header = dict(headers or ()).get(header_name) or b""
    if header[:1] == b"\1" and len(header) >= 17:
        return Frame(str(uuid.UUID(bytes=header[1:17])), header, part)
    return Frame(int.from_bytes(part[1:5]), b"", part[5:]) if part[:1] == b"\0" and len(part) >= 5 else None
