"""What a model records about its tables: what each is called, how it counts, and which are looked at together.

A config can change, and the order of its keys means nothing. So whatever must stay the same for the stored sums to
keep their meaning is recorded in the model, and a new feature only adds to the record.
"""

import re
from collections.abc import Sequence
from functools import cached_property
from hashlib import blake2b
from typing import NamedTuple, Protocol

from msgspec import Struct, structs


def digest(name: str) -> int:
    """A 64-bit hash that is the same in every process and release."""
    return int.from_bytes(blake2b(name.encode(), digest_size=8).digest(), "little", signed=True)


class TableName(NamedTuple):
    feature: str
    basis: str  # what is counted of the feature. Sums of one basis can't go on under another.
    part: str  # such as its words, its coarse buckets or its moments

    @property
    def id(self) -> int:
        """Records name a table by this. It is also added to the table's keys, so that tables can share a store."""
        return digest("\0".join(self))


class Table(Struct, array_like=True, omit_defaults=True):
    """One part of what is kept of a feature."""

    name: TableName
    limit: int | None = None  # of its keys
    began_with: dict[str, str | int] = {}  # settings that it keeps, whatever the config or the release is now


class Spec(Protocol):
    """What a feature asks of a statistic. Each statistic has its own kinds, in its `specs.py`."""

    @property
    def tables(self) -> list[Table]: ...

    @property
    def is_combined(self) -> bool:
        """Whether its first table is also looked at together with those of other features."""


class Addition(Struct, array_like=True):
    """The features that one config brought to the model, and the tables that it began to combine, in order."""

    features: list[str]
    combined: list[TableName]


class Catalog(Struct, array_like=True, omit_defaults=True, dict=True):
    """It never changes. Adding to it gives another."""

    tables: list[Table] = []
    additions: list[Addition] = []
    feature_order: list[str] = []  # that of the config, in a model from when features were combined by it

    @cached_property
    def by_id(self) -> dict[int, Table]:
        return {table.name.id: table for table in self.tables}

    def limits(self, table_ids: bytes, default: int) -> list[int]:
        """Of the tables with these 64-bit ids. Every merge asks, and tenants mostly hold the same tables."""
        if table_ids not in self._limits:
            tables = map(self.by_id.get, memoryview(table_ids).cast("q"))
            self._limits[table_ids] = [(table and table.limit) or default for table in tables]
        return self._limits[table_ids]

    @cached_property
    def _limits(self) -> dict[bytes, list[int]]:
        return {}

    def __add__(self, later: "Catalog") -> "Catalog":
        """What this has stays, but for the tables' limits. It is this same catalog if `later` has nothing new."""
        tables = {table.name: table for table in self.tables}
        for table in later.tables:
            held = tables.get(table.name, table)
            tables[table.name] = structs.replace(table, began_with=table.began_with | held.began_with)

        additions = list(self.additions)
        for addition in later.additions:
            features = {name for each in additions for name in each.features}
            combined = {name for each in additions for name in each.combined}
            new_features = [name for name in addition.features if name not in features]
            new_combined = [name for name in addition.combined if name not in combined]
            if new_features or new_combined:
                additions.append(Addition(new_features, new_combined))

        total = Catalog(list(tables.values()), additions, later.feature_order or self.feature_order)
        return self if total == self else total

    def with_features(self, specs: dict[str, Sequence[Spec]]) -> "Catalog":
        """With all that these features ask for."""
        features = self.in_order(list(specs))
        tables = []
        combined = []
        for feature in features:
            for spec in specs[feature]:
                tables += spec.tables
                if spec.is_combined:
                    combined.append(spec.tables[0].name)
        return self + Catalog(tables, [Addition(features, combined)])

    def in_order(self, features: list[str]) -> list[str]:
        """By name, with x2 before x10, unless the model was learned in another order."""
        places = {name: place for place, name in enumerate(self.feature_order)}
        return sorted(features, key=lambda name: (places.get(name, len(places)), _natural_key(name), name))

    def is_sound(self) -> bool:
        """Whether one from a file can be laid out safely."""
        features = {name for addition in self.additions for name in addition.features}
        combined = {name.feature for addition in self.additions for name in addition.combined}
        return combined <= features and all(table.limit is None or table.limit > 0 for table in self.tables)

    def feature_counts(self) -> dict[str, int]:
        """For each feature, how many the model had once it was added."""
        counts: dict[str, int] = {}
        for addition in self.additions:
            counts |= dict.fromkeys(addition.features, len(counts) + len(addition.features))
        return counts


def _natural_key(name: str) -> str:
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), name)
