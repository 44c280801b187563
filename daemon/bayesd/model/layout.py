"""A config's features, resolved into the tables that are kept and the columns of evidence that they give."""

from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Literal, NamedTuple

# A feature's name, what is counted of it (its basis), and one of its tables. Unlike statistics never share one.
Slot = tuple[str, str, str]
ColumnName = tuple[str, str]  # its owner, which is a feature or a group of them, and its source of evidence
# What a key that occurs several times in an event adds: all of that, no more than a cap, 1, or its share of a cap.
Counting = Literal["occurrences", "capped", "presence", "scaled"]
Rule = Literal["lift", "multinomial", "complement", "bernoulli"]

PRIOR: ColumnName = ("", "prior")


def digest(name: str) -> int:
    return int.from_bytes(blake2b(name.encode(), digest_size=8).digest(), "little", signed=True)


def salt(slot: Slot) -> int:
    """What a table adds to its keys."""
    return digest("\0".join(slot))


class TermSpec(NamedTuple):
    """A feature with many terms in each event. The first table holds those that people read."""

    feature: str
    slots: list[Slot]
    countings: list[Counting]
    limit: int
    rule: Rule
    columns: list[int]  # by table; under `lift`, each is followed by its decisive column
    longest_phrase: int  # 0 for terms that come counted


class ChoiceSpec(NamedTuple):
    """A table with at most one key in each event."""

    slot: Slot
    limit: int
    rule: Rule
    pseudo_count: float
    column: int
    source: Literal["name", "bucket", "hour", "weekday"]
    precision: int = 0  # a number has 2**precision buckets to each doubling
    refines: int = -1  # the place of a coarser table
    paired: bool = False


class NumberSpec(NamedTuple):
    slot: Slot
    curve: Literal["student", "gaussian", "poisson"] | None
    column: int
    logarithm: bool
    joint: bool


@dataclass
class Layout:
    discount: float  # features repeat each other, so the more there are, the less each counts at first
    columns: dict[ColumnName, float] = field(default_factory=lambda: {PRIOR: 1.0})  # with their first coefficients
    terms: list[TermSpec] = field(default_factory=list)
    choices: list[ChoiceSpec] = field(default_factory=list)
    numbers: list[NumberSpec] = field(default_factory=list)

    def column(self, owner: str, source: str, coefficient: float) -> int:
        """Adds one, and gives its place."""
        self.columns[owner, source] = coefficient * self.discount
        return len(self.columns) - 1
