"""Turns a batch of messages into columns of events, and dead letters for those that can't be read."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import msgspec
import numpy as np

from bayesd.config.schema import Config
from bayesd.errors import Misfit
from bayesd.events.bundled import Unbundled
from bayesd.events.cells import CellReader
from bayesd.events.connect import with_plain_values
from bayesd.events.documents import Unframer, dig, opened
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
from bayesd.features.reading import FeatureReader
from bayesd.features.values import Misfits
from bayesd.numeric.arrays import Floats, Objects, counting, filled, objects, ones
from bayesd.numeric.coded import Coded

Column = TypeVar("Column")

CELLS_AT_ONCE, EVENTS_AT_ONCE = 25_000, 800  # so that a stretch's Python objects are freed while in the CPU's cache
CLOCK_SKEW = 60
UNAVAILABLE = "__debezium_unavailable_value"  # stands for a large column that an update didn't change
UNAVAILABLE_BYTES = UNAVAILABLE.encode()


class Decoded(NamedTuple):
    events: Events
    rejects: list[Reject]
    tombstones: int


class EventDecoder:
    """Reads only the fields that the config names. An event with any misfit is rejected whole."""

    def __init__(self, config: Config, unframer: Unframer | None = None, from_kafka: bool = False) -> None:
        """Away from Kafka, a field that is named like a key or a header stands in for it."""
        self._fields = fields = config.fields
        self._time_fields = config.time_fields()
        self._read_times = partial(read_times, time_format=fields.time_format)
        self._included = config.output.include
        self._unframer = unframer
        self._from_kafka = from_kafka
        self._training = set(config.plan().training)
        half_life = config.model.half_life
        self._needs_timestamps = bool(config.labels or (half_life and half_life.unit == "seconds"))
        self._newest_time = 0.0

        feature_paths = config.feature_paths()
        wanted = [fields.id, fields.tenant, fields.time, *feature_paths.values(), fields.weight, fields.label]
        paths = list(dict.fromkeys(filter(None, wanted + self._included)))
        self._columns = {path: column for column, path in enumerate(paths)}
        self._feature_columns = {name: self._columns[path] for name, path in feature_paths.items()}
        self._features = FeatureReader(config.features, self._feature_columns)
        self._outside = list(filter(is_outside_value, paths))
        # An event needs neither a label nor, unless it is to be joined or its path was chosen, an id.
        optional = {fields.label, *([] if config.labels and not fields.are_changes else ["id"])}
        self._expected = [(path, column) for path, column in self._columns.items() if path not in optional]
        self._expected_columns = np.array([column for _, column in self._expected], np.int64)

        # A dotted path is looked for as one key, and then inside the key that it begins with.
        outer = [fields.root] if fields.root else paths
        self._keys = list(dict.fromkeys([*outer, *(path.partition(".")[0] for path in outer)]))
        self._nested = [path for path in paths if "." in path]
        numbers = [path for name, path in feature_paths.items() if config.features[name].has_plain_type]
        readings = [*wanted, *self._included]
        are_own_keys = all("." not in path and not is_outside_value(path) for path in numbers)
        self._types_numbers = not fields.root and are_own_keys and len(readings) - readings.count(None) == len(paths)
        self._stretch = min(CELLS_AT_ONCE // len(paths) + 1, EVENTS_AT_ONCE)
        absent = msgspec.UNSET if fields.root else None
        self._reader = CellReader(self._keys, set(numbers) if self._types_numbers else (), absent)

    def decode(self, messages: Messages, now: float) -> Decoded:
        count = len(messages)
        if count <= self._stretch:
            return self._decode_stretch(messages, now)
        starts = range(0, count, self._stretch)
        parts = [self._decode_stretch(messages.part(start, start + self._stretch), now) for start in starts]
        events = Events.concatenate([part.events for part in parts], starts)
        bad = [reject for part in parts for reject in part.rejects]
        return Decoded(events, bad, sum(part.tombstones for part in parts))

    def _decode_stretch(self, messages: Messages, now: float) -> Decoded:
        misfits: Misfits = {}
        fields = self._fields
        values = self._unframer.values(messages, misfits) if self._unframer else messages.values()
        if fields.root:
            values = with_plain_values(values, self._time_fields)
        parsed = self._reader.read(values, misfits)
        cells = parsed.values
        skipped = parsed.empty
        if fields.root or self._nested or self._outside:
            cells = self._follow_paths(cells, messages, skipped, misfits)
        unchanged = self._take_out_placeholders(values, cells)

        found: Misfits = {}
        count = len(values)
        arrived = arrival_times(messages, now) if self._needs_timestamps else filled(count, now)
        read = self._read
        tenants = read(cells, fields.tenant, read_tenants, found) if fields.tenant else Coded.all(SOLE_TENANT, count)
        ids = read(cells, fields.id, read_ids, found)
        events = Events(
            rows=counting(count),
            ids=objects(ids if all(ids) else self._with_missing_ids(ids, messages)),
            tenants=tenants,
            labels=read(cells, fields.label, read_labels, found),
            weights=read(cells, fields.weight, read_weights, found) if fields.weight else ones(count),
            times=arrived,
            arrived=arrived,
            features=self._features.read(cells, found, parsed.has_plain_numbers and self._types_numbers),
            unchanged=unchanged,
        )
        for path in self._included:
            events.included[path] = cells[:, self._columns[path]].copy()
        if count and None in cells[0].take(self._expected_columns).tolist():
            events.absent = self._absent_paths(cells)
        if fields.time:
            events.times = self._believable(read(cells, fields.time, self._read_times, found), messages, now)
        if self._from_kafka and not all(events.labels.distinct):
            self._require_training_labels(events, messages, found)
        if not skipped and not misfits and not found:
            return Decoded(events, [], 0)

        for row in found.keys() - skipped:
            misfits.setdefault(row, found[row])
        is_valid = np.ones(count, bool)
        is_valid[[*skipped, *misfits]] = False
        return Decoded(events.take(is_valid.nonzero()[0]), rejects(messages, misfits), len(skipped - misfits.keys()))

    def _read(self, cells: Objects, path: str, read: Callable[[list[Any], Misfits], Column], found: Misfits) -> Column:
        own: Misfits = {}
        column = read(cells[:, self._columns[path]].tolist(), own)
        for row, misfit in own.items():
            found.setdefault(row, Misfit(f"{path}: {misfit}", misfit.reason))
        return column

    def _follow_paths(self, by_key: Objects, messages: Messages, skipped: set[int], misfits: Misfits) -> Objects:
        """From a column for each top-level key to one for each path."""
        if root := self._fields.root:
            cells = np.empty((len(by_key), len(self._columns)), object)
            bodies = list(map(opened, self._follow(by_key, root, msgspec.UNSET)))
            for row, body in enumerate(bodies):
                if body is None:  # a change event for a deleted row
                    skipped.add(row)
                elif not isinstance(body, dict) and row not in skipped:
                    misfits[row] = Misfit(f"{root}: expected an object at fields.root", "missing_field")
            for path, column in self._columns.items():
                cells[:, column] = objects([dig(body, path) for body in bodies])
        else:
            cells = by_key[:, : len(self._columns)].copy()
            for path in self._nested:
                cells[:, self._columns[path]] = objects(self._follow(by_key, path, None))

        for path in self._outside:
            sent = outside_values(messages, path, self._unframer)
            if not self._from_kafka:
                sent = [each or own for each, own in zip(sent, cells[:, self._columns[path]].tolist())]
            if path == self._fields.id:
                sent = _own_ids(sent, messages)
            cells[:, self._columns[path]] = objects(sent)
        return cells

    def _follow(self, by_key: Objects, path: str, absent: object) -> list[Any]:
        head, dot, rest = path.partition(".")
        whole: list[Any] = by_key[:, self._keys.index(path)].tolist()
        if not dot:
            return whole
        parents = by_key[:, self._keys.index(head)].tolist()
        return [dig(parent, rest, absent) if own is absent else own for own, parent in zip(whole, parents)]

    def _take_out_placeholders(self, values: list[bytes | None], cells: Objects) -> dict[int, list[str]]:
        """They are read as missing. Returns the features that had one, by row."""
        if b"".join(filter(None, values)).find(UNAVAILABLE_BYTES) < 0:
            return {}
        unchanged: dict[int, list[str]] = {}
        for name, column in self._feature_columns.items():
            for row, value in enumerate(cells[:, column].tolist()):
                if value in (UNAVAILABLE, [UNAVAILABLE]):
                    unchanged.setdefault(row, []).append(name)
        for row, names in unchanged.items():
            cells[row, [self._feature_columns[name] for name in names]] = None
        return unchanged

    def _with_missing_ids(self, ids: list[str], messages: Messages) -> list[str]:
        """A change event is known by its row's key, and any other by its place in Kafka."""
        if self._fields.are_changes:
            keys = _own_ids(list(map(primary_key, keys_of(messages, self._unframer))), messages)
            ids = [given or key or "" for given, key in zip(ids, keys)]
        return [given or messages[row].origin for row, given in enumerate(ids)]

    def _require_training_labels(self, events: Events, messages: Messages, found: Misfits) -> None:
        topics = messages.topics()
        if not self._training.isdisjoint(topics):
            for row in (~events.labeled).nonzero()[0].tolist():
                if topics[row] in self._training:
                    found.setdefault(row, Misfit(f"{self._fields.label}: a training event needs one", "missing_field"))

    def _absent_paths(self, cells: Objects) -> set[str]:
        first = cells[0].tolist()
        lacking = [(path, column) for path, column in self._expected if first[column] is None]
        return {path for path, column in lacking if cells[:, column].tolist().count(None) == len(cells)}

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


def _own_ids(ids: list[str | None], messages: Messages) -> list[str | None]:
    """The events of one message share its key and headers, so an id from those gets each one's position too."""
    if not isinstance(messages, Unbundled):
        return ids
    return [f"{each}:{at}" if each and at is not None else each for each, at in zip(ids, messages.positions)]
