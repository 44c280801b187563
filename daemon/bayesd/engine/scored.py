"""Gathers the scores of a part's blocks, which may be of many tenants, so that they can be handled at once."""

from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from bayesd.engine.splitter import Part
from bayesd.events.events import Events
from bayesd.model.scoring import Scores
from bayesd.model.tenant import TenantView
from bayesd.numeric.arrays import Flags, Floats2, Ints, Ints2
from bayesd.numeric.coded import Coded
from bayesd.statistics.protocol import NO_CLASS

Explanations = list[dict[str, Any] | None]


@dataclass
class Scored:
    """Events with their probabilities. Each event's classes are its own tenant's, and are padded to the widest."""

    events: Events
    classes: list[str]  # of all the tenants
    codes: Ints2  # [event, or just one for all, class]: places in `classes`, or NO_CLASS
    probabilities: Floats2  # [event, class]
    is_known: Flags  # whether the model knew anything of the event
    model_events: Ints  # how many its tenant had learned
    unknown_shares: Floats2  # [event, feature], with the features in the order of `features`
    features: list[str]
    explanations: Explanations | None

    def codes_of(self, indexes: Ints2) -> Ints2:
        """From some of each event's classes to their places in `classes`."""
        if len(self.codes) == 1:
            return self.codes.take(indexes)
        return np.take_along_axis(self.codes, indexes, axis=1)


class Block(NamedTuple):
    events: Ints
    classes: list[str]
    probabilities: Floats2
    is_known: Flags
    model_events: int
    unknown_shares: Floats2


class ScoredBlocks:
    """It keeps none of the evidence, which is large."""

    def __init__(self, part: Part) -> None:
        self.part = part
        self.explanations: Explanations = []
        self._blocks: list[Block] = []

    def add(self, tenant: TenantView, scores: Scores) -> None:
        """Blocks come in the order of their events."""
        _, is_known, unknown_shares = scores.evidence
        block = Block(scores.events, tenant.classes, scores.probabilities, is_known, tenant.events, unknown_shares)
        self._blocks.append(block)

    def gathered(self) -> Scored | None:
        if not self._blocks:
            return None
        events, class_lists, probabilities, is_known, model_events, unknown_shares = zip(*self._blocks)
        sizes = list(map(len, events))
        if all(classes == class_lists[0] for classes in class_lists) and class_lists[0]:
            classes = class_lists[0]
            codes = np.arange(len(classes))[None]
            padded = np.concatenate(probabilities)
        else:
            classes, codes_by_block = _coded(class_lists)
            codes = codes_by_block.repeat(sizes, axis=0)
            padded = np.zeros(codes.shape)
            padded[codes != NO_CLASS] = np.concatenate([each.ravel() for each in probabilities])
        return Scored(
            self.part.events.take(np.concatenate(events)),
            classes,
            codes,
            padded,
            np.concatenate(is_known),
            np.repeat(model_events, sizes),
            np.concatenate(unknown_shares),
            self.part.features,
            self.explanations or None,
        )


def _coded(class_lists: tuple[list[str], ...]) -> tuple[list[str], Ints2]:
    """The distinct classes, and each list as places among them."""
    labels = Coded.of(list(chain.from_iterable(class_lists)))
    widths = np.array(list(map(len, class_lists)))
    has_class = np.arange(max(widths.max(), 1)) < widths[:, None]
    codes = np.full(has_class.shape, NO_CLASS, np.int32)
    codes[has_class] = labels.codes
    return labels.distinct, codes  # type: ignore[return-value]
