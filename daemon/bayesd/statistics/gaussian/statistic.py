"""Puts this statistic's parts together."""

from collections.abc import Sequence
from typing import Any

from bayesd.statistics.catalog import Spec
from bayesd.statistics.columns import LayoutBuilder
from bayesd.statistics.gaussian.scorer import CurveScorer
from bayesd.statistics.gaussian.specs import CurveSpec
from bayesd.statistics.gaussian.store import MomentRecord, MomentStore
from bayesd.statistics.protocol import Scorer, Statistic


def scorers(specs: Sequence[Spec], builder: LayoutBuilder) -> list[Scorer[Any, Any]]:
    own = [spec for spec in specs if isinstance(spec, CurveSpec)]
    return [CurveScorer(own, builder)] if own else []


GAUSSIAN = Statistic(MomentRecord, MomentStore, scorers)
