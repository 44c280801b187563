"""Reads all of a config's features from a matrix of decoded JSON values. Those with like settings are read at once."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from bayesd.errors import Misfit
from bayesd.features.base import Feature, Form
from bayesd.features.values import Misfits, read_floats
from bayesd.numeric.arrays import Array, Ints, Objects, no_columns, objects
from bayesd.numeric.coded import Coded
from bayesd.statistics.feature_values import FeatureValues, Places, Spellings
from bayesd.text.keys import Names, joined_names

FEW_EVENTS = 20


class Alike(NamedTuple):
    """Features that differ only in their paths."""

    feature: Feature
    names: list[str]
    paths: list[str]
    columns: Ints  # among the cells
    is_plain: bool


class FeatureReader:
    def __init__(self, features: Mapping[str, Feature], columns: Mapping[str, int]) -> None:
        """`columns` says where in an event's cells each feature is."""
        self.features = features
        self._numbers, self._names, self._others = (_alike(features, columns, form) for form in Form)
        self.places = Places(*map(_places, (self._numbers, self._names, self._others)))

    def read(
        self, cells: Objects, misfits: Misfits, has_plain_numbers: bool = False, are_kept: bool = False
    ) -> FeatureValues:
        """`has_plain_numbers` says that each feature of the kind number holds only values of the type PlainNumber.

        `are_kept` says that these were read before, so that a time is in seconds whatever its format.
        """
        count = len(cells)
        numbers = []
        for group in self._numbers:
            if has_plain_numbers and group.is_plain:
                numbers.append(cells.take(group.columns, 1).astype(np.float64))
            elif are_kept:
                numbers.append(read_floats(cells.take(group.columns, 1).ravel().tolist(), {}))
            else:
                numbers.append(np.array(_read(group, cells, misfits), np.float64))
        names = []
        keys = []
        for group in self._names:
            distinct, own_keys = _read_names(group, cells, misfits)
            names.append(distinct)
            keys.append(own_keys)
        others = []
        for group in self._others:
            others.append(objects(_read(group, cells, misfits)))
        return FeatureValues(
            self.places,
            _side_by_side(numbers, count, np.float64),
            _side_by_side(keys, count, np.int64),
            _side_by_side(others, count, np.object_),
            Spellings(names),
        )


def _read(group: Alike, cells: Objects, misfits: Misfits) -> list[Any]:
    """Its values, event by event."""
    found: Misfits = {}
    values = group.feature.read(cells.take(group.columns, 1).ravel().tolist(), found)
    for cell, misfit in found.items():
        row, place = divmod(cell, len(group.paths))
        misfits.setdefault(row, Misfit(f"{group.paths[place]}: {misfit}", misfit.reason))
    return values


def _read_names(group: Alike, cells: Objects, misfits: Misfits) -> tuple[Names, Ints]:
    """Its names, and their keys event by event. Among many values most are repeats, and each is read only once."""
    if len(cells) > FEW_EVENTS and (coded := _coded(cells.take(group.columns, 1).ravel().tolist())):
        found: Misfits = {}
        distinct = joined_names(group.feature.read(coded.distinct, found))
        if not found:
            return distinct, distinct.keys.take(coded.codes)
    names = joined_names(_read(group, cells, misfits))
    return names, names.keys


def _coded(values: list[Any]) -> Coded | None:
    try:
        coded = Coded.of(values)
    except TypeError:  # a list or an object
        return None
    may_mix = 0 in coded.distinct or 1 in coded.distinct  # Python takes True for 1, but they are two names
    return None if may_mix and {bool} < set(map(type, values)) & {bool, int, float} else coded


def _side_by_side(groups: list[Array], count: int, dtype: type) -> Array:
    """One matrix, from each group's values for `count` events."""
    if not groups or not count:
        return no_columns(count, dtype)
    if len(groups) == 1:
        return groups[0].reshape(count, -1)
    return np.ascontiguousarray(np.hstack([values.reshape(count, -1) for values in groups]))


def _alike(features: Mapping[str, Feature], columns: Mapping[str, int], form: Form) -> list[Alike]:
    by_settings: dict[str, list[str]] = {}
    for name, feature in features.items():
        if feature.form is form:
            by_settings.setdefault(feature.model_dump_json(exclude={"path"}), []).append(name)
    groups = []
    for names in by_settings.values():
        paths = [features[name].path or name for name in names]
        feature = features[names[0]]
        groups.append(Alike(feature, names, paths, np.array([columns[name] for name in names]), feature.has_plain_type))
    return groups


def _places(groups: list[Alike]) -> dict[str, int]:
    names = [name for group in groups for name in group.names]
    return {name: place for place, name in enumerate(names)}
