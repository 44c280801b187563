from dataclasses import dataclass
from itertools import repeat
from typing import Any

import msgspec
import numpy as np

from bayesd.events.events import Events
from bayesd.model.arrays import Floats, Objects, objects


class Prediction(msgspec.Struct, omit_defaults=True, gc=False):
    id: str
    label: str | None
    probabilities: dict[str, float]
    model_version: int
    reason: str | None = None
    explanation: dict[str, Any] | None = None
    event: dict[str, Any] | None = None


@dataclass
class Predictions:
    events: Events
    labels: Objects  # None for an abstention
    reasons: Objects  # for an abstention
    probabilities: list[dict[str, float]]
    explanations: list[dict[str, Any] | None] | None


def most_probable(classes: list[str], probabilities: Floats, top: int) -> list[dict[str, float]]:
    """For each event, its `top` classes, the most probable first."""
    if len(classes) == 2 and top > 1:
        a, b = classes
        return [{a: p, b: q} if p >= q else {b: q, a: p} for p, q in zip(*probabilities.tolist())]
    by_event = np.ascontiguousarray(probabilities.T)
    order = (-by_event).argsort(axis=1)[:, :top]
    names, chances = objects(classes).take(order), np.take_along_axis(by_event, order, axis=1)
    return list(map(dict, map(zip, names.tolist(), chances.tolist())))


def encode_predictions(predictions: Predictions, version: int) -> list[bytes]:
    included = predictions.events.included
    records = map(
        Prediction,
        predictions.events.ids.tolist(),
        predictions.labels.tolist(),
        predictions.probabilities,
        repeat(version),
        predictions.reasons.tolist(),
        predictions.explanations or repeat(None),
        [dict(zip(included, values)) for values in zip(*included.values())] or repeat(None),
    )
    return list(map(_encoder.encode, records))


_encoder = msgspec.json.Encoder()
