from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

from bayesd.kernels import likelihoods
from bayesd.model.arrays import Flags, Floats, Ids, Ints
from bayesd.model.bags import Bag, Labeled
from bayesd.model.cohort import Cohort, Members
from bayesd.model.delta import Delta
from bayesd.model.features.base import Values
from bayesd.model.layout import Rule
from bayesd.model.rows import Keys

MOST_COUNTS = 1 << 23  # keys times classes, that are looked up at once
NO_PARENTS = np.zeros((0, 2), np.int32)
RULES: dict[Rule, int] = {
    "lift": likelihoods.LIFT,
    "multinomial": likelihoods.LAPLACE,
    "complement": likelihoods.COMPLEMENT,
    "bernoulli": likelihoods.BERNOULLI,
}

Speller = Callable[[Ints], list[str]]


class Credits(NamedTuple):
    """A feature's log odds by term. Event i's are from `starts[i]` on, and `spell` gives the terms at some places."""

    feature: str
    starts: Ints
    values: Floats
    spell: Speller


class Evidence:
    """Log-likelihoods by class, up to a constant for each event. Coefficients are [member, column]."""

    known: Flags | bool = False  # by event, whether the model knows anything of its values

    def add_to(self, out: Floats, events: Ints, coefficients: Floats, targets: Ints) -> None:
        """Adds each of its columns, times its coefficient, to `out[event, the column's target, class]`."""
        raise NotImplementedError

    def unknown_shares(self, events: Ints) -> dict[str, Floats]:
        """By feature; NaN where it is missing. Only this may be called once the model has changed."""
        return {}

    def credits(self, coefficients: Floats, winners: Ints, rivals: Ints) -> Credits | None:
        return None


class FeatureScorer(Protocol):
    def observe(self, cohort: Cohort, members: Members, columns: Mapping[str, Values], numbers: Floats) -> Any:
        """`numbers` is [event, number]."""

    def score(self, cohort: Cohort, members: Members, observed: Any) -> Evidence: ...

    def summarise(self, cohort: Cohort, observed: Any, events: Labeled, delta: Delta) -> None:
        """Adds its statistics to the delta."""


class Tables(NamedTuple):
    """What the ratios of some tables' keys are worked out from. All but the rules are [member, table]."""

    rules: Ints
    pseudo_counts: Floats
    totals: Floats  # by class too
    overalls: Floats
    vocabularies: Floats


class KeyLogs:
    """Works out each distinct key's logs once, unless they are too many to hold. `places` has each key's table."""

    def __init__(self, cohort: Cohort, bag: Bag, places: Ints, tables: Tables, parents: Ids = NO_PARENTS) -> None:
        self._cohort, self._places, self._tables, self._parents = cohort, places, tables, parents
        self._keys, self._logs = Keys(cohort.numbers, bag.key_ends, bag.keys), None
        self._at_once = max(len(parents), MOST_COUNTS // cohort.width)
        self.seen = self._worked_out = np.empty(len(places), bool)  # by key
        self.rows = bag.ids  # each entry's in the logs, or -1
        if len(places) > self._at_once:  # so those that the model lacks are left out
            self.seen = cohort.model.counts.holds(self._keys)
            self._keys, self._places = self._keys.chosen(self.seen.nonzero()[0]), places[self.seen]
            self.rows = (self.seen.cumsum(dtype=np.int32) * self.seen - 1).take(bag.ids)
        if len(self._places) <= self._at_once:
            self._logs = self._work_out(self._keys, slice(None))

    def by_target(
        self, columns: Ints, has_decisive: bool, coefficients: Floats, targets: Ints
    ) -> Iterator[tuple[tuple[int, Floats], Ints]]:
        """Weighed runs of rows, each with its tables' targets.

        A table's column may be followed by a decisive one, which lets the model count on a few strong keys more, or
        less, than on many weak ones.
        """
        plain = coefficients.take(columns, axis=1)
        decisive = coefficients.take(columns + has_decisive, axis=1) * has_decisive
        own, of_decisive = targets.take(columns), targets.take(columns + has_decisive)
        parts = [(plain, decisive, own)]
        if (own != of_decisive).any():
            parts = [(plain, 0 * decisive, own), (0 * plain, decisive, of_decisive)]
        return ((run, own) for plain, decisive, own in parts for run in self._weighed(plain, decisive))

    def _weighed(self, plain: Floats, decisive: Floats) -> Iterator[tuple[int, Floats]]:
        """Each run is its first row, and [row, class]. The factors are [member, table]."""
        for first in range(0, len(self._places), self._at_once):
            run, keys, logs = slice(first, first + self._at_once), self._keys, self._logs
            if logs is None:
                logs = self._work_out(keys := keys.between(run.start, run.stop), run)
            weighed = np.empty(logs.shape)
            likelihoods.weigh(keys.ends, self._places[run], logs, self._cohort.widths, plain, decisive, weighed)
            yield first, weighed

    def _work_out(self, keys: Keys, run: slice) -> Floats:
        counts, places = np.zeros((len(keys.values), self._cohort.width)), self._places[run]
        self._cohort.model.counts.add_counts(keys, counts)
        usual = np.empty(self._cohort.width)
        likelihoods.to_ratios(keys.ends, places, self._parents, *self._tables, counts, self._worked_out[run], usual)
        return np.log(counts, out=counts)
