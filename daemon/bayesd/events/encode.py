"""Predictions as JSON. msgspec encodes each value; a class's name is encoded once, not once for each event."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, repeat
from typing import Any

import msgspec
import numpy as np

from bayesd.events.events import Events
from bayesd.numeric.arrays import Floats, Ints, Objects, objects
from bayesd.numeric.coded import Coded

CHANCES_AT_ONCE = 4000  # so that the pieces stay in the CPU's cache


@dataclass
class Predictions:
    events: Events
    labels: Coded  # None for an abstention
    reasons: Coded  # for an abstention
    classes: list[str]
    ranking: Ints  # [event, rank], the most probable class first; -1 where its tenant has no more
    chances: Floats  # [event, rank]
    explanations: list[dict[str, Any] | None] | None
    version: int  # of the model

    def listed(self) -> Iterable[dict[str, float]]:
        names = objects([*self.classes, None]).take(self.ranking).tolist()
        if self.ranking.min(initial=0) < 0:
            names = [list(filter(None, each)) for each in names]
        return map(dict, map(zip, names, self.chances.tolist()))


class Ending(msgspec.Struct, omit_defaults=True, gc=False):
    """What follows `id`, `label` and `probabilities`."""

    model_version: int
    tenant: str = ""
    reason: str | None = None
    explanation: dict[str, Any] | None = None
    event: dict[str, Any] | None = None


def encode_predictions(predictions: Predictions) -> list[bytes]:
    ids = predictions.events.ids
    listed = predictions.ranking.shape[1]
    labels = _pieces(b',"label":%b,"probabilities":{', predictions.labels.distinct).take(predictions.labels.codes)
    first_name, later_name = (_pieces(each, predictions.classes, b"") for each in (b"%b:", b",%b:"))
    endings = _endings(predictions)
    encoded: list[bytes] = []
    size = CHANCES_AT_ONCE // (listed + 1) + 1
    for start in range(0, len(ids), size):
        rows = slice(start, start + size)
        chances = _encode(predictions.chances[rows].ravel().tolist())[1:-1].split(b",")
        for unlisted in (predictions.ranking[rows].ravel() < 0).nonzero()[0].tolist():
            chances[unlisted] = b""
        columns = [repeat(b'{"id":'), map(_encode, ids[rows].tolist()), labels[rows].tolist()]
        for rank, classes in enumerate(predictions.ranking[rows].T):
            columns += (later_name if rank else first_name).take(classes).tolist(), chances[rank::listed]
        encoded += map(b"".join, zip(*columns, endings[rows].tolist()))
    return encoded


def in_order(parts: list[Predictions], values: Iterable[Iterable[Any]]) -> tuple[Ints, list[Any]]:
    """The rows of all their events, and what `values` has for each part's events, in the order of those rows."""
    flat = list(chain.from_iterable(values))
    rows = np.concatenate([np.zeros(0, np.int64), *(part.events.rows for part in parts)])
    if (rows[1:] > rows[:-1]).all():
        return rows, flat
    order = rows.argsort()
    return rows[order], objects(flat).take(order).tolist()


def _endings(predictions: Predictions) -> Objects:
    def ending(*fields: Any) -> bytes:
        return b"}," + _encode(Ending(predictions.version, *fields))[1:]

    tenants = predictions.events.tenants
    reasons = predictions.reasons
    included = predictions.events.included
    if not included and not predictions.explanations and len(tenants.distinct) == 1:
        return objects([ending(*tenants.distinct, reason) for reason in reasons.distinct]).take(reasons.codes)
    events = [dict(zip(included, values)) for values in zip(*included.values())] or repeat(None)
    fields = tenants.tolist(), reasons.tolist(), predictions.explanations or repeat(None), events
    return np.fromiter(map(ending, *fields), object)


def _pieces(template: bytes, values: list[Any], *more: bytes) -> Objects:
    return objects([*(template % _encode(value) for value in values), *more])


_encode = msgspec.json.Encoder().encode
