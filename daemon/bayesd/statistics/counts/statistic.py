"""Puts this statistic's parts together."""

from collections.abc import Sequence
from typing import Any

from bayesd.statistics.catalog import Spec
from bayesd.statistics.columns import LayoutBuilder
from bayesd.statistics.counts.choices import ChoiceScorer
from bayesd.statistics.counts.specs import ChoiceSpec, TermSpec
from bayesd.statistics.counts.store import CountRecord, CountStore
from bayesd.statistics.counts.terms import TermScorer
from bayesd.statistics.protocol import Scorer, Statistic


def scorers(specs: Sequence[Spec], builder: LayoutBuilder) -> list[Scorer[Any, Any]]:
    found: list[Scorer[Any, Any]] = [TermScorer(spec, builder) for spec in specs if isinstance(spec, TermSpec)]
    if choices := [spec for spec in specs if isinstance(spec, ChoiceSpec)]:
        found.append(ChoiceScorer(choices, builder))
    return found


COUNTS = Statistic(CountRecord, CountStore, scorers)
