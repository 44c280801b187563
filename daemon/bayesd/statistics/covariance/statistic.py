"""Puts this statistic's parts together, and divides the numbers into groups."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from bayesd.statistics.catalog import Catalog, Spec, TableName
from bayesd.statistics.columns import LayoutBuilder
from bayesd.statistics.covariance.record import CovarianceRecord
from bayesd.statistics.covariance.scorer import SCALES, Group, GroupScorer
from bayesd.statistics.covariance.specs import GroupSpec
from bayesd.statistics.covariance.store import CovarianceStore
from bayesd.statistics.protocol import Scorer, Statistic

LARGEST_GROUP = 60


def scorers(specs: Sequence[Spec], builder: LayoutBuilder) -> list[Scorer[Any, Any]]:
    configured = {spec.table.name for spec in specs if isinstance(spec, GroupSpec)}
    found: list[Scorer[Any, Any]] = []
    for group in _groups(builder.catalog):
        group = group._replace(numbers=[name for name in group.numbers if name in configured])
        if len(group.numbers) > 1:
            found += [GroupScorer(group, scale, builder) for scale in SCALES]
    return found


def _groups(catalog: Catalog) -> list[Group]:
    """All the numbers, or in a wide table runs of them. Those that are added later join the last group, if they fit."""
    groups: list[Group] = []
    for addition in catalog.additions:
        numbers: list[TableName] = [name for name in addition.combined if name.part == "moments"]
        if groups and len(groups[-1].numbers) + len(numbers) <= LARGEST_GROUP:
            groups[-1].numbers.extend(numbers)
        elif numbers:
            runs = np.array_split(np.arange(len(numbers)), math.ceil(len(numbers) / LARGEST_GROUP))
            has_all_numbers = not groups and len(runs) == 1
            for run in runs:
                members = [numbers[place] for place in run]
                groups.append(Group(members, [name.feature for name in members], votes=has_all_numbers))
    return groups


COVARIANCE = Statistic(CovarianceRecord, CovarianceStore, scorers)
