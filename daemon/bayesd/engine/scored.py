"""Gathers the scores of a part's blocks, which may be of many tenants, so that they can be handled at once."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np
from msgspec import Struct

from bayesd.engine.splitter import Part
from bayesd.events.events import Events
from bayesd.model.layout import Layout
from bayesd.model.scoring import Scores
from bayesd.model.tenant import TenantView
from bayesd.numeric.arrays import Flags, Floats, Floats2, Ints, Ints2, counting
from bayesd.numeric.coded import Coded
from bayesd.statistics.protocol import NO_CLASS

Explanations = list[dict[str, Any] | None]


class Scored(Struct):
    """Events with their probabilities. Each event's classes are its own tenant's, and are padded to the widest."""

    events: Events
    classes: list[str]  # of all the tenants
    codes: Ints2  # [event, or just one for all, class]: places in `classes`, or NO_CLASS
    probabilities: Floats2  # [event, class]
    is_known: Flags  # whether the model knew anything of the event
    model_events: Ints | int  # how many its tenant had learned
    unknown_shares: Floats2  # [event, feature], with the features in the order of `features`
    features: Iterable[str]
    stands_for: Floats  # how many events each does, where only a sample was scored
    explanations: Explanations | None = None


class ScoredBlocks:
    """It keeps none of the evidence's sums, which can be large."""

    def __init__(self, part: Part, layout: Layout) -> None:
        self.part = part
        self.explanations: Explanations = []
        self._features = layout.features
        self._places: list[Ints] = []
        self._blocks: list[Scored] = []  # each still has all of the part's events

    def add(self, tenant: TenantView, scores: Scores, stands_for: Floats) -> None:
        """Blocks come in the order of their events."""
        block = Scored(
            self.part.events,
            tenant.classes,
            _all_codes(len(tenant.classes)),
            scores.probabilities,
            scores.evidence.is_known,
            tenant.events,
            scores.evidence.unknown_shares,
            self._features,
            stands_for,
        )
        self._blocks.append(block)
        self._places.append(scores.events)

    def gathered(self) -> Scored | None:
        if not self._blocks:
            return None
        if len(self._blocks) == 1 and self._blocks[0].classes:
            whole = self._blocks[0]
            whole.events = whole.events.take(self._places[0])
        else:
            whole = self._concatenated()
        whole.explanations = self.explanations or None
        return whole

    def _concatenated(self) -> Scored:
        blocks = self._blocks
        sizes = list(map(len, self._places))
        class_lists = [block.classes for block in blocks]
        probabilities = [block.probabilities for block in blocks]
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
            self.part.events.take(np.concatenate(self._places)),
            classes,
            codes,
            padded,
            np.concatenate([block.is_known for block in blocks]),
            np.repeat(np.array([block.model_events for block in blocks]), sizes),
            np.concatenate([block.unknown_shares for block in blocks]),
            self._features,
            np.concatenate([block.stands_for for block in blocks]),
        )


@lru_cache
def _all_codes(class_count: int) -> Ints2:
    return counting(class_count)[None]


def _coded(class_lists: list[list[str]]) -> tuple[list[str], Ints2]:
    """The distinct classes, and each list as places among them."""
    labels = Coded.of(list(chain.from_iterable(class_lists)))
    widths = np.array(list(map(len, class_lists)))
    has_class = np.arange(max(widths.max(), 1)) < widths[:, None]
    codes = np.full(has_class.shape, NO_CLASS)
    codes[has_class] = labels.codes
    return labels.distinct, codes
