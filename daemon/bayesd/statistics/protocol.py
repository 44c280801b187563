"""What a kind of statistic must provide. The model loops over them, and knows nothing else about any.

- A *record* holds the sums of some events, in the form that is logged and exported.
- A *store* holds one tenant's sums in memory. It changes only by merging records, fading and dropping.
- A *scorer* reads some features of events. It turns them into evidence for each class, or into a record.

A class is known by its index: among the delta's classes in a record, and among the tenant's in a store.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import copy
from functools import lru_cache
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np
from msgspec import Struct

from bayesd.numeric.arrays import Array, Flags, Floats, Floats2, Floats3, Ints, counting
from bayesd.numeric.compiled import helper
from bayesd.statistics.catalog import Catalog, Spec
from bayesd.statistics.columns import LayoutBuilder
from bayesd.statistics.feature_values import FeatureValues
from bayesd.text.terms import Term

NO_CLASS = -1  # in a map from one list of classes to another: its sums are left out
LARGEST_SUM = 1e150


class Addend(NamedTuple):
    """A record in a sum: its classes' indexes in the sum, and what it is multiplied by."""

    record: Any
    classes: Ints
    factor: float


class Record(Struct, array_like=True):
    @classmethod
    def sum(cls, addends: list[Addend]) -> Self:
        """One record with the effect of them all."""
        raise NotImplementedError

    def packed(self) -> Self:
        """The same in fewer bytes, where that is worth some time. Such a record can be merged, but not exported."""
        return self

    def is_sound(self, class_count: int) -> bool:
        """Whether an exported record can be merged safely. The kernels trust what they are given."""
        raise NotImplementedError


class Found(NamedTuple):
    """What forgetting a term takes from a store."""

    feature: str
    name: str
    weight: float
    goes_whole: bool = True  # otherwise only this much of it is taken back


class Store(ABC):
    """The methods that have a body are those that a store of plain numbers has no need of."""

    @abstractmethod
    def merge(self, record: Any, classes: Ints, factor: float) -> None:
        """Adds the record times `factor`, with its class c as `classes[c]`. A negative factor takes it back."""

    @abstractmethod
    def fade(self, factor: float) -> None:
        """Multiplies the weight of every event."""

    @abstractmethod
    def renumber(self, classes: Ints) -> None:
        """Class c becomes `classes[c]`, or is dropped. Those that stay keep their order."""

    @abstractmethod
    def export(self) -> Record:
        """All that it holds, in a record that later changes don't touch."""

    @abstractmethod
    def table_sizes(self) -> dict[int, int]:
        """How many keys it has, for the id of each table that holds anything."""

    @property
    @abstractmethod
    def nbytes(self) -> int: ...

    def overlay(self) -> "Store":
        """A store that reads as this one, and can be changed without changing it.

        A shallow copy will do for a store that replaces its arrays and never writes into them.
        """
        return copy(self)

    @property
    def fixed_bytes(self) -> int:
        """What no eviction can free."""
        return self.nbytes

    @property
    def evictable_bytes(self) -> int:
        """An estimate that is the same on every replica, so that all of them evict the same keys."""
        return 0

    def keep_to_limits(self, catalog: Catalog) -> dict[int, int]:
        """Evicts from the tables that are over their limit. Returns how many keys went, by the table's id."""
        return {}

    def shrink(self) -> dict[int, int]:
        """Evicts some of all its keys, and returns the same."""
        return {}

    def find(self, term: Term, catalog: Catalog) -> list[Found]:
        return []

    def erase(self, term: Term, catalog: Catalog) -> None:
        return None


class Classes(NamedTuple):
    """What a scorer may need to know of a tenant's classes."""

    weights: Floats
    mean_event_weight: float


class Labeled(NamedTuple):
    """Events to learn: their places in the batch, their classes and their weights."""

    events: Ints
    classes: Ints
    weights: Floats
    class_count: int


class Evidence(NamedTuple):
    """What the scorers fill in for some events of one tenant. Each column goes to its group's sum, times its factor."""

    sums: Floats3  # [event, group, class], in nats. Only the differences between classes matter.
    groups: Ints  # by column
    factors: Floats
    is_known: Flags  # by event, whether the model has seen any of its values
    unknown_shares: Floats2  # [event, feature]: of its terms, those that the model hasn't seen. NaN if it has none.


@helper
def add_evidence(evidence: Evidence, event: int, column: int, by_class: Floats, scale: float) -> None:
    factor = evidence.factors[column] * scale
    sums = evidence.sums[event, evidence.groups[column]]
    for label in range(len(sums)):
        sums[label] += factor * by_class[label]


class Contest(NamedTuple):
    """For explanations: each event's chosen class and its rival, and the weight of each column."""

    events: Ints
    winners: Ints
    rivals: Ints
    weights: Floats


class Credits(NamedTuple):
    """What each term adds to the winner's log odds. Event i has those from `starts[i]` up to `starts[i + 1]`."""

    feature: str
    starts: Ints
    log_odds: Floats
    spell: Callable[[Ints], list[str]]  # the terms at some places in `log_odds`


Observed = TypeVar("Observed")
Prepared = TypeVar("Prepared")


class Scorer(ABC, Generic[Observed, Prepared]):
    """It holds no state, so any thread may use it. What it makes of an event never depends on the other events."""

    record_type: ClassVar[type[Record]]  # which says what store it reads
    bytes_per_class = 0  # that its store needs, and that no eviction can free

    @abstractmethod
    def observe(self, features: FeatureValues) -> Observed:
        """Reads a batch's features into the form that `score` and `summarise` take. It needs no model."""

    @abstractmethod
    def working_bytes(self, features: FeatureValues) -> Ints | int:
        """About how much memory each event takes while it is observed and summarised."""

    @abstractmethod
    def prepare(self, store: Any, classes: Classes) -> Prepared:
        """Works out what `score` needs of a store. The tenant keeps the result until the store changes."""

    @abstractmethod
    def score(self, prepared: Prepared, observed: Observed, events: Ints, evidence: Evidence) -> None:
        """Adds its columns to the evidence for these events, in one compiled call."""

    @abstractmethod
    def summarise(self, observed: Observed, labeled: Labeled, store: Any) -> Record | None:
        """The record that teaches these events. It leaves out the spellings that the store has already."""

    def describe(self, store: Any, classes: Classes) -> dict[str, list[dict[str, float]]]:
        """For `model inspect`: by feature and then by class, the figures that show a distribution."""
        return {}

    def credit_terms(self, prepared: Prepared, observed: Observed, contest: Contest) -> Credits | None:
        """Only a scorer whose evidence is a sum over terms has these."""
        return None

    def scrub(self, events: list[dict[str, Any]], term: Term) -> None:
        """Takes a forgotten term out of the features of events that were kept from before."""
        return


class Statistic(NamedTuple):
    record_type: type[Record]
    new_store: Callable[[], Store]
    scorers: Callable[[Sequence[Spec], LayoutBuilder], list[Scorer[Any, Any]]]  # for the specs that are its own


def are_amounts(array: Array, shape: tuple[int, ...], largest: float = LARGEST_SUM) -> bool:
    """For `is_sound`: whether these are floats of this shape, from zero up to `largest`."""
    return array.dtype == np.float64 and array.shape == shape and bool(((array >= 0) & (array < largest)).all())


def are_indexes(array: Array, size: int, end: int, dtype: type = np.int64) -> bool:
    """For `is_sound`: whether these are `size` whole numbers, from zero up to `end`."""
    return array.dtype == dtype and array.shape == (size,) and bool(((array >= 0) & (array < end)).all())


def are_ids(array: Array) -> bool:
    """For `is_sound`: whether these are distinct 64-bit ids."""
    return array.dtype == np.int64 and array.ndim == 1 and len(set(array.tolist())) == len(array)


def enter_ids(held: Ints, ids: Ints) -> tuple[Ints, Ints]:
    """The held ids followed by those of `ids` that are new, and where in that list each of `ids` is."""
    if held.tobytes() == ids.tobytes():
        return held, counting(len(held))
    places = {each: place for place, each in enumerate(held.tolist())}
    found = [places.setdefault(each, len(places)) for each in ids.tolist()]
    return np.array(list(places), np.int64), np.array(found, np.int64)


def places_of(ids: Ints, held: Ints) -> Ints:
    """Where each of `ids` is among the held ids. One that isn't held gets the place after the last."""
    return _places_of(ids.tobytes(), held.tobytes())


@lru_cache(1024)
def _places_of(ids: bytes, held: bytes) -> Ints:
    """Tenants mostly hold the same tables, and ask after every change."""
    held_ids = np.frombuffer(held, np.int64)
    return np.minimum(enter_ids(held_ids, np.frombuffer(ids, np.int64))[1], len(held_ids))
