"""Scoring for features that hold many terms in each event."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from pydantic import Field

from bayesd.model.arrays import TINY, Flags, Floats, Ints, sum_by
from bayesd.model.counts import Counting
from bayesd.model.features.base import Credits, Evidence, Feature, Learned, Observed
from bayesd.model.observations import Bag, capped
from bayesd.model.settings import ModelSettings

PSEUDO_COUNT = 1.5  # over the square root of the number of classes
LARGE_LOOKUP = 1 << 22
TERMS_DESCRIBED = 10


@dataclass
class TableScore:
    """One table's part in some of a feature's columns, kept by key so that it can be explained."""

    bag: Bag
    matrix: Any  # sparse [event, key]
    by_key: dict[int, Floats]  # for each column that it adds to, [class, key]
    seen: Flags
    damping: Floats | float = 1.0

    def column(self, index: int) -> Floats:
        column: Floats = np.multiply((self.matrix @ self.by_key[index].T).T, self.damping, order="C")
        return column

    def by_occurrence(self, weights: Floats, winner: Ints, runner_up: Ints) -> Floats:
        """Each occurrence's share of its event's margin."""
        bag = self.bag
        logs = sum(weights[index] * by_key for index, by_key in self.by_key.items())
        assert isinstance(logs, np.ndarray)
        margins: Floats = logs[winner.take(bag.rows), bag.ids] - logs[runner_up.take(bag.rows), bag.ids]
        if self.matrix is not bag.matrix:  # counted once, however often it occurs
            _, pair, repeats = np.unique(bag.rows * len(bag.keys) + bag.ids, return_inverse=True, return_counts=True)
            margins /= repeats.take(pair)
        elif bag.amounts is not None:
            margins *= bag.amounts
        margins *= np.broadcast_to(self.damping, len(bag.present)).take(bag.rows)
        return margins


class Terms(Feature):
    distribution: Literal["multinomial", "bernoulli", "complement"] = "multinomial"
    max_terms: int = Field(default=2_000_000, ge=10)

    def tables(self, settings: ModelSettings) -> list[str]:
        """The first holds the terms that people read."""
        return ["terms"]

    def is_plain(self, settings: ModelSettings) -> bool:
        return not settings.weighted or self.distribution != "multinomial"

    def counting(self, settings: ModelSettings, table: str) -> Counting:
        if self.is_plain(settings):
            return "presence" if self.distribution == "bernoulli" else "occurrences"
        return "capped" if table == self.tables(settings)[0] else "presence"

    def sources(self, settings: ModelSettings) -> dict[str, float]:
        if self.is_plain(settings):
            return {self.distribution: 1.0}
        tables = self.tables(settings)
        trust = {"": 1.5 / len(tables), ", decisive": 0.0}
        return {table + variant: weight for table in tables for variant, weight in trust.items()}

    def score(self, observed: Observed, learned: Learned) -> Evidence:
        tables = self.tables(learned.settings)
        if self.is_plain(learned.settings):
            parts, absent = self._score_plainly(observed, learned, tables)
            column = sum((part.column(0) for part in parts[1:]), parts[0].column(0))
            columns = [column if absent is None else column + absent[:, None] * parts[0].bag.present]
        else:
            parts = [self._score_by_lift(observed, learned, table, 2 * i) for i, table in enumerate(tables)]
            columns = [part.column(index) for part in parts for index in part.by_key]
        first = parts[0].bag
        size = len(first.present)
        familiar = sum_by(first.rows, parts[0].seen.take(first.ids).astype(np.float64), size)
        with np.errstate(invalid="ignore"):
            unknown_share = 1 - familiar / np.bincount(first.rows, minlength=size)

        def by_term(weights: Floats, winner: Ints, runner_up: Ints) -> list[Credits]:
            shares = {table: part.by_occurrence(weights, winner, runner_up) for table, part in zip(tables, parts)}
            return self.credit(observed, shares)

        known = self.recognise(familiar > 0, dict(zip(tables, parts)))
        return Evidence(columns, known, unknown_share, by_term)

    def recognise(self, has_known_term: Flags, parts: dict[str, TableScore]) -> Flags:
        return has_known_term

    def credit(self, observed: Observed, shares: dict[str, Floats]) -> list[Credits]:
        return [_by_event_and_term(observed.bag(table), values) for table, values in shares.items()]

    def _score_by_lift(self, observed: Observed, learned: Learned, table: str, first_column: int) -> TableScore:
        bag, counts, seen = _look_up(observed, learned, table)
        if bag.amounts is not None:
            bag = replace(bag, amounts=capped(bag.rows, bag.amounts))
        logs = np.log(learned.lift(table, counts, PSEUDO_COUNT / np.sqrt(learned.width)))
        # The second column lets the model count on a few strong terms more, or less, than on many weak ones.
        by_key = {first_column: logs, first_column + 1: logs * logs.std(axis=0)}
        matrix = bag.presence if bag.amounts is None else bag.matrix
        # Terms repeat each other, so their evidence grows like the root of their number.
        return TableScore(bag, matrix, by_key, seen, np.maximum(matrix @ seen.astype(np.float64), 1) ** -0.5)

    def _score_plainly(
        self, observed: Observed, learned: Learned, tables: list[str]
    ) -> tuple[list[TableScore], Floats | None]:
        """All the tables make one vocabulary. Also gives Bernoulli's score for an event with no term."""
        totals = np.sum([learned.counts(table).totals(learned.width) for table in tables], axis=0)
        distinct = sum(learned.counts(table).distinct for table in tables)
        parts = []
        for table in tables:
            bag, counts, seen = _look_up(observed, learned, table)
            if self.distribution == "multinomial":
                logs = learned.laplace(counts, totals, distinct)
            elif self.distribution == "complement":
                logs = -learned.laplace(counts.sum(axis=0) - counts, totals.sum() - totals, distinct)
            else:
                logs = learned.laplace(counts, learned.counts(table).events(learned.width), 2)
                logs -= _log_absent(learned, table, counts)
            logs *= seen
            parts.append(
                TableScore(bag, bag.presence if self.distribution == "bernoulli" else bag.matrix, {0: logs}, seen)
            )
        if self.distribution != "bernoulli":
            return parts, None
        return parts, np.sum([_log_all_absent(learned, table) for table in tables], axis=0)

    def describe(self, learned: Learned) -> list[dict[str, float]]:
        """Each class's most telling terms, with their log lift."""
        name = self.tables(learned.settings)[0]
        table = learned.counts(name)
        keys = table.vocabulary()
        counts, names = table.lookup(keys, learned.width), table.names(keys)
        totals = table.totals(learned.width)
        shares = (totals / (totals.sum() + TINY))[:, None]
        overall = counts.sum(axis=0)
        odds = np.log((counts + 1) / (overall * shares + 1) * (overall * (1 - shares) + 1) / (overall - counts + 1))
        telling = odds * np.log1p(counts)  # strong and common
        return [
            {names[at] or "?": float(row[at]) for at in (-rank).argsort()[:TERMS_DESCRIBED] if rank[at] > 0}
            for row, rank in zip(odds, telling)
        ]


def _look_up(observed: Observed, learned: Learned, name: str) -> tuple[Bag, Floats, Flags]:
    """A bag, its keys' counts, and which of them the model has seen."""
    bag, table = observed.bag(name), learned.counts(name)
    if len(bag.keys) * learned.width > LARGE_LOOKUP:  # the table's cap bounds the keys that it holds
        bag = bag.with_only(table.holds(bag.keys))
    counts = table.lookup(bag.keys, learned.width)
    return bag, counts, np.asarray(counts.any(axis=0))


def _log_absent(learned: Learned, table: str, counts: Floats) -> Floats:
    events = learned.counts(table).events(learned.width)
    return learned.laplace(np.maximum(events[:, None] - counts, 0), events, 2)


def _log_all_absent(learned: Learned, name: str) -> Floats:
    table = learned.counts(name)
    return table.derived(
        (learned.width, learned.settings.smoothing),
        lambda: _log_absent(learned, name, table.lookup(table.vocabulary(), learned.width)).sum(axis=1),
    )


def _by_event_and_term(bag: Bag, values: Floats) -> Credits:
    pairs, position = np.unique(bag.rows * len(bag.keys) + bag.ids, return_inverse=True)
    rows, ids = np.divmod(pairs, max(len(bag.keys), 1))
    spell = bag.spell
    assert spell
    return Credits(rows, sum_by(position, values, len(pairs)), lambda which: spell(ids.take(which)))
