"""Turns a batch of messages into columns of events, and dead letters for those that can't be read."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from bayesd.config.schema import Config
from bayesd.errors import Misfit
from bayesd.events.columns import ColumnReader
from bayesd.events.decimals import with_plain_decimals
from bayesd.events.documents import Unframer, dig
from bayesd.events.events import Events
from bayesd.events.fields import (
    arrival_times,
    is_outside_value,
    keys_of,
    outside_values,
    primary_key,
    read_ids,
    read_labels,
    read_tenants,
    read_times,
    read_weights,
)
from bayesd.events.messages import Messages, Reject, rejects
from bayesd.features.examples import SOLE_TENANT
from bayesd.features.values import Misfits
from bayesd.numeric.arrays import Floats, objects
from bayesd.numeric.coded import Coded

CLOCK_SKEW = 60
UNAVAILABLE = "__debezium_unavailable_value"  # stands for a large column that an update didn't change


class Decoded(NamedTuple):
    events: Events
    rejects: list[Reject]
    tombstones: int


class EventDecoder:
    """Reads only the fields that the config names. An event with any misfit is rejected whole."""

    def __init__(self, config: Config, unframer: Unframer | None = None, from_kafka: bool = False) -> None:
        """Away from Kafka, a field that is named like a key or a header stands in for it."""
        self._config = config
        self._unframer = unframer
        self._paths = config.feature_paths()
        self._training = set(config.plan().training)
        half_life = config.model.half_life
        self._needs_timestamps = bool(config.labels or (half_life and half_life.unit == "seconds"))
        self._newest_time = 0.0
        fields = config.fields
        wanted = [fields.id, fields.tenant, fields.label, fields.weight, fields.time]
        wanted += [*self._paths.values(), *config.output.include]
        self._wanted = [path for path in wanted if path and not (from_kafka and is_outside_value(path))]
        self._outside = [path for path in wanted if path and is_outside_value(path)]
        # An event needs neither a label nor, unless it is to be joined or its path was chosen, an id.
        optional = {fields.label, *([] if config.labels and not fields.are_changes else ["id"])}
        self._expected = {*self._wanted, *self._outside} - optional
        paths = [fields.root] if fields.root else self._wanted
        keys = [key for path in paths for key in dict.fromkeys((path, path.partition(".")[0]))]
        kinds: dict[str, str | None] = dict.fromkeys(keys)
        read_as = {path: config.features[name].kind for name, path in self._paths.items()}
        read_as |= {path: "category" for path in (fields.label, fields.tenant) if path}
        for path, kind in read_as.items():
            if not fields.root and "." not in path and not is_outside_value(path) and keys.count(path) == 1:
                kinds[path] = kind
        self._reader = ColumnReader(kinds, msgspec.UNSET if fields.root else None)

    def decode(self, messages: Messages, now: float) -> Decoded:
        misfits: Misfits = {}
        values = self._unframer.values(messages, misfits) if self._unframer else messages.values()
        values = with_plain_decimals(values) if self._config.fields.root else values
        top, skipped = self._reader.read(values, misfits)
        raw = self._follow_paths(top, skipped, misfits)
        for path in self._outside:
            sent = outside_values(messages, path, self._unframer)
            raw[path] = [each or own for each, own in zip(sent, raw[path])] if path in raw else sent
        unchanged = self._take_out_placeholders(values, raw)

        def read(path: str, reader: Any) -> Any:
            found: Misfits = {}
            column = reader(raw[path], found)
            for row in found.keys() - skipped:
                misfits.setdefault(row, Misfit(f"{path}: {found[row]}", found[row].reason))
            return column

        fields = self._config.fields
        arrived = arrival_times(messages, now) if self._needs_timestamps else np.full(len(messages), now)
        tenants = read(fields.tenant, read_tenants) if fields.tenant else Coded.all(SOLE_TENANT, len(messages))
        events = Events(
            np.arange(len(messages)),
            read(fields.id, read_ids),
            tenants,
            read(fields.label, read_labels),
            read(fields.weight, read_weights) if fields.weight else np.ones(len(messages)),
            arrived,
            arrived,
            {name: read(path, self._config.features[name].read) for name, path in self._paths.items()},
            {path: objects(raw[path]) for path in self._config.output.include},
            unchanged,
            {path for path in self._expected if _is_absent(raw[path])},
        )
        if fields.time:
            events.times = self._believable(read(fields.time, read_times), messages, now)
        if not all(events.ids):
            keys = keys_of(messages, self._unframer) if fields.are_changes else [None] * len(messages)
            for row in (~events.ids.astype(bool)).nonzero()[0].tolist():
                events.ids[row] = (keys[row] and primary_key(keys[row])) or messages[row].origin
        if not events.labeled.all() and not self._training.isdisjoint(topics := messages.topics()):
            for row in (~events.labeled).nonzero()[0].tolist():
                if topics[row] in self._training and row not in skipped:
                    misfits.setdefault(row, Misfit(f"{fields.label}: a training event needs one", "missing_field"))
        if not skipped and not misfits:
            return Decoded(events, [], 0)
        valid = np.ones(len(messages), bool)
        valid[[*skipped, *misfits]] = False
        return Decoded(events.take(valid.nonzero()[0]), rejects(messages, misfits), len(skipped - misfits.keys()))

    def _take_out_placeholders(self, values: list[bytes | None], raw: dict[str, Any]) -> dict[int, list[str]]:
        """They are read as missing. Returns the features that had one, by row."""
        unchanged: dict[int, list[str]] = {}
        if UNAVAILABLE.encode() in b"".join(filter(None, values)):
            paths = self._paths.values()
            sent = {path: raw[path] if isinstance(raw[path], list) else raw[path].tolist() for path in paths}
            for name, path in self._paths.items():
                rows = {row for row, value in enumerate(sent[path]) if value in (UNAVAILABLE, [UNAVAILABLE])}
                raw[path] = [None if row in rows else value for row, value in enumerate(sent[path])]
                for row in rows:
                    unchanged.setdefault(row, []).append(name)
        return unchanged

    def _believable(self, times: Floats, messages: Messages, now: float) -> Floats:
        """A missing or impossible time mustn't age the model, as the present would in an old backlog.

        The Kafka timestamp stands in for it, or in a file the newest time so far.
        """
        usable = (times >= 0) & (times <= now + CLOCK_SKEW)
        times = np.minimum(times, now)
        self._newest_time = float(times.max(initial=self._newest_time, where=usable))
        if usable.all():
            return times
        stamps = np.array(messages.timestamps()) / 1000
        return np.where(usable, times, np.where(stamps < 0, self._newest_time, np.minimum(stamps, now)))

    def _follow_paths(self, top: dict[str, Any], skipped: set[int], misfits: Misfits) -> dict[str, Sequence[Any]]:
        if not (root := self._config.fields.root):
            return {path: _follow(top, path, None) for path in self._wanted}
        bodies = _follow(top, root, msgspec.UNSET)
        for row, body in enumerate(bodies):
            if body is None:  # a change event for a deleted row
                skipped.add(row)
            elif not isinstance(body, dict) and row not in skipped:
                misfits[row] = Misfit(f"{root}: expected an object at fields.root", "missing_field")
        return {path: [dig(body, path) for body in bodies] for path in self._wanted}


def _is_absent(column: Any) -> bool:
    if isinstance(column, np.ndarray):
        return bool(np.isnan(column).all())
    return all(value is None for value in (column.distinct if isinstance(column, Coded) else column))


def _follow(top: dict[str, Sequence[Any]], path: str, absent: object) -> Sequence[Any]:
    head, dot, rest = path.partition(".")
    if not dot:
        return top[path]
    return [dig(parent, rest, absent) if flat is absent else flat for flat, parent in zip(top[path], top[head])]
