"""Predictions: by column as the engine gives them, and one by one as they are published."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice, repeat
from typing import Any

import msgspec
import numpy as np

from bayesd.events.events import Events
from bayesd.numeric.arrays import Floats2, Ints, Ints2, objects
from bayesd.numeric.coded import Coded

ABSTENTIONS = ("too_few_classes", "no_known_feature", "below_min_probability")  # the first that applies is given
OUTCOMES = [None, *ABSTENTIONS]
ANSWERED, TOO_FEW_CLASSES, NO_KNOWN_FEATURE, BELOW_MIN_PROBABILITY = range(4)


class Prediction(msgspec.Struct, omit_defaults=True, gc=False):
    id: str
    label: str | None
    probabilities: dict[str, float]
    model_version: int
    tenant: str = ""
    reason: str | None = None
    explanation: dict[str, Any] | None = None
    event: dict[str, Any] | None = None


class Predictions(msgspec.Struct):
    events: Events
    names: list[str | None]  # the classes, and then None
    chosen: Ints  # each event's label, as a place in `names`
    outcomes: Ints  # places in OUTCOMES
    ranking: Ints2  # [event, rank], the most probable class first; None's place where its tenant has no more
    chances: Floats2  # [event, rank]
    explanations: list[dict[str, Any] | None] | None
    version: int  # of the model
    is_padded: bool  # whether any ranking may have None in it

    @property
    def labels(self) -> Coded:
        """None for an abstention."""
        return Coded.picked(self.names, self.chosen)

    @property
    def reasons(self) -> Coded:
        return Coded.picked(OUTCOMES, self.outcomes)

    def listed(self) -> Iterator[dict[Any, float]]:
        """Each event's most probable classes, with their probabilities."""
        width = self.ranking.shape[1]
        names = map(self.names.__getitem__, self.ranking.ravel().tolist())
        chances = iter(self.chances.ravel().tolist())
        if width == 2:  # the usual case, written out, takes half the time
            listed = ({first: most, second: less} for first, second, most, less in zip(names, names, chances, chances))
        else:
            pairs = zip(names, chances)
            listed = (dict(islice(pairs, width)) for _ in range(len(self.ranking)))
        return map(_without_padding, listed) if self.is_padded else listed

    def each(self) -> Iterator[Prediction]:
        events = self.events
        included: Iterable[Any] = repeat(None)
        if events.included:
            included = [dict(zip(events.included, values)) for values in zip(*events.included.values())]
        return map(
            Prediction,
            events.ids.tolist(),
            map(self.names.__getitem__, self.chosen.tolist()),
            self.listed(),
            repeat(self.version),
            events.tenants.tolist(),
            map(OUTCOMES.__getitem__, self.outcomes.tolist()),
            self.explanations or repeat(None),
            included,
        )


def encode_predictions(predictions: Predictions) -> list[bytes]:
    return list(map(encode_json, predictions.each()))


def in_order(parts: list[Predictions], values: Iterable[Iterable[Any]]) -> tuple[Ints, list[Any]]:
    """The rows of all their events, and what `values` has for each part's events, in the order of those rows."""
    flat = list(chain.from_iterable(values))
    rows = np.concatenate([np.zeros(0, np.int64), *(part.events.rows for part in parts)])
    if (rows[1:] > rows[:-1]).all():
        return rows, flat
    order = rows.argsort()
    return rows[order], objects(flat).take(order).tolist()


def _without_padding(listed: dict[Any, float]) -> dict[Any, float]:
    listed.pop(None, None)
    return listed


encode_json = msgspec.json.Encoder().encode
