"""What a feature can ask of this statistic."""

from typing import Literal, NamedTuple

from bayesd.settings import ModelSettings
from bayesd.statistics.catalog import Table, TableName

# How counts become evidence. `ratios.py` has the formulas.
Rule = Literal["lift", "multinomial", "complement", "bernoulli"]
# What a key that comes several times in an event adds to its count. `bags.py` has the rules.
Counting = Literal["occurrences", "capped", "presence", "scaled"]

# The parts of a feature that have a table.
WORDS, WORD_PAIRS, WORD_TRIPLES = PHRASES = ("words", "word pairs", "word triples")
FRAGMENTS, TERMS, VALUES = "characters", "terms", "values"
COARSE, FINE, HOUR, WEEKDAY = "coarse", "fine", "hour", "weekday"
PAIRED_PARTS = (VALUES, COARSE, HOUR, WEEKDAY)

COMBINATIONS = Table(TableName("", "combinations", VALUES), limit=2_000_000)  # all pairs and cells share it

LEAST_SMOOTHING = 1e-3


class TermSpec(NamedTuple):
    """A feature with many terms in each event: a text, or counts. People can read the keys of its first table."""

    tables: list[Table]
    rule: Rule

    @property
    def is_combined(self) -> bool:
        return False


class ChoiceSpec(NamedTuple):
    """A table with at most one key in each event: a category, a bucket, an hour or a weekday."""

    table: Table
    pseudo_count: float  # under the weighted method, at a smoothing of 1
    initial_weight: float
    is_combined: bool
    family: str = ""

    @property
    def tables(self) -> list[Table]:
        return [self.table, COMBINATIONS] if self.is_combined else [self.table]


def smoothed(pseudo_count: float, rule: Rule, settings: ModelSettings) -> float:
    """What is added to each count. Only lifts have a pseudo-count of their own, which the smoothing scales."""
    if rule == "lift":
        return pseudo_count * max(settings.smoothing, LEAST_SMOOTHING)
    return max(settings.smoothing, 1e-300)
