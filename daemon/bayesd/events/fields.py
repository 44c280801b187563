"""Reads the fields that aren't features: ids, tenants, labels, weights and times."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from bayesd.errors import Misfit
from bayesd.events.documents import Unframer
from bayesd.events.messages import Messages
from bayesd.features.times import read_time
from bayesd.features.values import Misfits, read_each, read_floats, read_name, read_names
from bayesd.numeric.arrays import Floats
from bayesd.numeric.coded import Coded

LONGEST_LABEL = LONGEST_TENANT = 200
LONGEST_ID = 1000
LARGEST_WEIGHT = 1e9
MISSING_LABELS = {"", "nan", "NaN"}  # the last two as pandas writes them
KEY, HEADER = "$key", "$header."


def arrival_times(messages: Messages, now: float) -> Floats:
    seconds = np.array(messages.timestamps(), np.float64) / 1000
    return np.where(seconds < 0, now, np.minimum(seconds, now))


def is_outside_value(path: str) -> bool:
    return path == KEY or path.startswith(HEADER)


def keys_of(messages: Messages, unframer: Unframer | None) -> list[bytes | None]:
    return unframer.keys(messages) if unframer else messages.keys()


def outside_values(messages: Messages, where: str, unframer: Unframer | None) -> list[str | None]:
    name = where.removeprefix(HEADER)
    found = (
        keys_of(messages, unframer) if where == KEY else [each and dict(each).get(name) for each in messages.headers()]
    )
    return list(map(as_text, found))  # type: ignore[arg-type]


def as_text(value: bytes | None) -> str | None:
    return value.decode("utf-8", "backslashreplace") if value else None


def primary_key(key: bytes | None) -> str | None:
    """A change event's Kafka key holds its row's key columns: one gives its value, and several a list."""
    try:
        columns = msgspec.json.decode(key or b"", type=dict[str, Any])
        values = list((columns["payload"] if columns.keys() == {"schema", "payload"} else columns).values())
        if len(values) == 1 and str(values[0]).startswith('{"$'):  # MongoDB's id, as JSON in a string
            values = [msgspec.json.decode(values[0])]
        return read_name(values[0]) if len(values) == 1 else msgspec.json.encode(values).decode()
    except (ValueError, AttributeError, RecursionError, Misfit):
        return as_text(key)


def read_ids(values: Sequence[Any], misfits: Misfits) -> list[str]:
    """A missing one is empty."""
    ids = read_names(values, misfits)
    _check_lengths(ids, ids, LONGEST_ID, misfits)
    return ids


def read_labels(values: Sequence[Any], misfits: Misfits) -> Coded:
    if values.count(None) == len(values):
        return Coded.all(None, len(values))
    refused: Misfits = {}
    names = read_names(values, refused)
    for row, misfit in refused.items():
        if isinstance(values[row], list) and len(values[row]) > 1:
            names[row] = _sole_label(values[row], row, misfits)
        else:
            misfits[row] = misfit
    labels = Coded.of(names)
    _check_lengths(names, labels.distinct, LONGEST_LABEL, misfits)
    if MISSING_LABELS.isdisjoint(labels.distinct):
        return labels
    return labels.renamed([None if label in MISSING_LABELS else label for label in labels.distinct])


def _sole_label(items: list[Any], row: int, misfits: Misfits) -> str:
    refused: Misfits = {}
    distinct = set(read_names(items, refused)) - {""}
    if refused or len(distinct) > 1:
        misfits[row] = Misfit(f"it has {len(items)} labels, and bayesd learns one class for each event")
        return ""
    return "".join(distinct)


def read_tenants(values: Sequence[Any], misfits: Misfits) -> Coded:
    names = read_names(values, misfits)
    tenants = Coded.of(names)
    _check_lengths(names, tenants.distinct, LONGEST_TENANT, misfits)
    if not all(tenants.distinct):
        for row in (~tenants.present()).nonzero()[0].tolist():
            misfits.setdefault(row, Misfit("expected the tenant, which fields.tenant says is here", "missing_field"))
    return tenants


def _check_lengths(names: list[str], distinct: list[str], longest: int, misfits: Misfits) -> None:
    if names and max(map(len, distinct)) > longest:
        too_long = Misfit(f"longer than {longest} characters", "too_large")
        misfits.update({row: too_long for row, name in enumerate(names) if len(name) > longest})


def read_weights(values: Sequence[Any], misfits: Misfits, missing: float = 1.0) -> Floats:
    weights = read_floats(values, misfits)
    weights[np.isnan(weights)] = missing
    for row in ((weights < 0) | (weights > LARGEST_WEIGHT)).nonzero()[0].tolist():
        misfits[row] = Misfit(f"expected a weight from 0 to {LARGEST_WEIGHT:g}", "out_of_range")
    return weights


def read_times(values: Sequence[Any], misfits: Misfits, time_format: str | None) -> Floats:
    return np.array(read_each(values, lambda value: read_time(value, time_format), misfits), np.float64)
