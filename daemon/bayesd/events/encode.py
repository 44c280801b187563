"""Predictions as JSON. msgspec encodes each value; a class's name is encoded once, not once for each event."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import msgspec
import numpy as np

from bayesd.events.events import Events
from bayesd.model.arrays import Floats, Ints, Objects, objects
from bayesd.model.coded import Coded

CHANCES_AT_ONCE = 4000  # so that the pieces stay in the CPU's cache


@dataclass
class Predictions:
    events: Events
    labels: Coded  # None for an abstention
    reasons: Coded  # for an abstention
    classes: list[str]
    ranking: Ints  # [event, rank], the most probable class first
    chances: Floats  # [event, rank]
    explanations: list[dict[str, Any] | None] | None
    version: int  # of the model

    def listed(self) -> Iterable[dict[str, float]]:
        return map(dict, map(zip, objects(self.classes).take(self.ranking).tolist(), self.chances.tolist()))


class Ending(msgspec.Struct, omit_defaults=True, gc=False):
    """What follows `id`, `label` and `probabilities`."""

    model_version: int
    reason: str | None = None
    explanation: dict[str, Any] | None = None
    event: dict[str, Any] | None = None


def encode_predictions(predictions: Predictions) -> list[bytes]:
    ids, listed = predictions.events.ids, predictions.ranking.shape[1]
    labels = _pieces(b',"label":%b,"probabilities":{', predictions.labels.distinct).take(predictions.labels.codes)
    first_name, later_name = _pieces(b"%b:", predictions.classes), _pieces(b",%b:", predictions.classes)
    endings = _endings(predictions)
    encoded: list[bytes] = []
    size = CHANCES_AT_ONCE // (listed + 1) + 1
    for start in range(0, len(ids), size):
        rows = slice(start, start + size)
        chances = _encode(predictions.chances[rows].ravel().tolist())[1:-1].split(b",")
        columns = [repeat(b'{"id":'), map(_encode, ids[rows].tolist()), labels[rows].tolist()]
        for rank, classes in enumerate(predictions.ranking[rows].T):
            columns += (later_name if rank else first_name).take(classes).tolist(), chances[rank::listed]
        encoded += map(b"".join, zip(*columns, endings[rows].tolist()))
    return encoded


def _endings(predictions: Predictions) -> Objects:
    def ending(*fields: Any) -> bytes:
        return b"}," + _encode(Ending(predictions.version, *fields))[1:]

    reasons, included = predictions.reasons, predictions.events.included
    if not included and not predictions.explanations:
        return objects(list(map(ending, reasons.distinct))).take(reasons.codes)
    events = [dict(zip(included, values)) for values in zip(*included.values())] or repeat(None)
    return np.fromiter(map(ending, reasons.tolist(), predictions.explanations or repeat(None), events), object)


def _pieces(template: bytes, values: list[Any]) -> Objects:
    return objects([template % _encode(value) for value in values])


_encode = msgspec.json.Encoder().encode
