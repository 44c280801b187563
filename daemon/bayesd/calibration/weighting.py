"""Which weights are learned, what they are taken to be before any event, and which are best given a loss.

A table has many like columns, such as a pair for each two features. With few events, or very many columns, one weight
for the whole family is more accurate than one for each, and far cheaper. So only a tenant that has learned enough, on
a table that is narrow enough, gives each column its own.
"""

from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesd.calibration.loss import Loss, solve
from bayesd.numeric.arrays import Floats, Floats2, Ints
from bayesd.statistics.columns import Column, column_id

NARROW_FEATURES = 60
ENOUGH_FOR_OWN_WEIGHTS = 1000  # events
SMALL_FAMILY = 15  # columns. In a larger one, each weight is expected to stay closer to the others.


class Weights(NamedTuple):
    by_weight: Floats
    by_column: Floats


class Weighting:
    """One way to give weights to the columns."""

    def __init__(self, columns: list[Column], frees_narrow_families: bool, is_learned: bool) -> None:
        self._is_learned = is_learned
        self._columns = columns
        self._families = _families(columns)
        members: dict[int, list[int]] = defaultdict(list)  # by the weight's id, the columns that have it
        for index, column in enumerate(columns):
            is_freed = frees_narrow_families and column.feature_count <= NARROW_FEATURES
            members[column.id if is_freed else self._families[index]].append(index)
        self._members = list(members.values())
        self.ids = np.array(list(members))
        self.of_columns = np.empty(len(columns), np.int64)  # each column's weight
        for weight, own in enumerate(self._members):
            self.of_columns[own] = weight
        self.initial: Floats = np.array([columns[own[0]].initial_weight for own in self._members])
        self._last_substitution: tuple[bytes, Floats2] = b"", np.zeros((0, len(self.ids)))

    @cached_property
    def precision(self) -> Floats2:
        """The inverse of the weights' covariance before any event."""
        firsts = [own[0] for own in self._members]
        are_related = self._families[firsts, None] == self._families[firsts]
        covariance = np.zeros(are_related.shape)
        for weight, own in enumerate(self._members):
            column = self._columns[own[0]]
            family_size = np.count_nonzero(self._families == self._families[own[0]])
            # The family's mean is as uncertain however its variance is divided, and whether or not it is shared.
            own_variance = column.variance * (1 if column.family_variance else min(SMALL_FAMILY / family_size, 1))
            common_variance = column.family_variance + (column.variance - own_variance) / family_size
            covariance[weight, are_related[weight]] = common_variance
            covariance[weight, weight] += own_variance / len(own)
        return np.linalg.inv(covariance).astype(np.float64)

    def best(self, loss: Loss | None) -> Weights:
        """The weights that are most probable, given the prior and the loss."""
        best = self.initial
        if loss and self._is_learned:
            hessian, information = self.restated(loss)
            best = solve(hessian + self.precision, information + self.precision @ self.initial)
        return Weights(best, best[self.of_columns])

    def restated(self, loss: Loss | None) -> tuple[Floats2, Floats]:
        """The loss's Hessian and information for these weights, whichever it was learned for."""
        if not loss:
            return np.zeros((len(self.ids), len(self.ids))), np.zeros(len(self.ids))
        if loss.weight_ids.tobytes() == self.ids.tobytes():
            return loss.hessian(), loss.information
        substitution = self._substitution(loss.weight_ids)
        return substitution.T @ loss.hessian() @ substitution, substitution.T @ loss.information

    def _substitution(self, weight_ids: Ints) -> Floats2:
        """S, such that those weights are S times these. A family's is its members' mean, and a lost column's is 0."""
        last_ids, substitution = self._last_substitution
        if last_ids == weight_ids.tobytes():
            return substitution
        rows = {weight_id: row for row, weight_id in enumerate(weight_ids.tolist())}
        substitution = np.zeros((len(rows), len(self.ids)))
        for column, family, weight in zip(self._columns, self._families.tolist(), self.of_columns):
            for weight_id in {column.id, family} & rows.keys():
                substitution[rows[weight_id], weight] += 1
        substitution /= np.maximum(substitution.sum(axis=1, keepdims=True), 1)
        self._last_substitution = weight_ids.tobytes(), substitution
        return substitution


class Weightings:
    """The weighting for a tenant of each size."""

    def __init__(self, columns: list[Column], are_learned: bool) -> None:
        self.are_learned = are_learned
        self.shared = Weighting(columns, frees_narrow_families=False, is_learned=are_learned)
        self._freed = Weighting(columns, frees_narrow_families=True, is_learned=are_learned)

    def for_size(self, events: int) -> Weighting:
        return self._freed if events >= ENOUGH_FOR_OWN_WEIGHTS else self.shared


def _families(columns: list[Column]) -> Ints:
    """The id of each column's family. A column that is alone in its family has its own id."""
    members = defaultdict(list)
    for index, column in enumerate(columns):
        if column.family:
            members[f"{column.family}, among {column.feature_count} features"].append(index)
    ids = np.array([column.id for column in columns])
    for family, own in members.items():
        if len(own) > 1:
            ids[own] = column_id("", family)
    return ids
