"""A column is one source of evidence, such as a text's words or a number's curve. It scores every class."""

from typing import NamedTuple

from bayesd.settings import ModelSettings
from bayesd.statistics.catalog import Catalog, digest
from bayesd.statistics.feature_values import Places

USUAL_VARIANCE = 1 / 3
PAIRS = "pairs"  # as a family. A model that has any other combination of features has pairs too.


class Column(NamedTuple):
    """A column, and what its weight is taken to be before the calibration has seen any event."""

    owner: str  # a feature, or several, as in "amount with quantity"
    source: str
    initial_weight: float = 0.0
    variance: float = USUAL_VARIANCE  # of its weight
    family: str = ""  # of like columns, such as all the pairs, which may share one weight
    family_variance: float = 0.0  # of what the family's weights have in common
    shown_as: str = ""  # in place of the owner, if that has changed since the column was named
    feature_count: int = 0  # that the model had when the column was added. Later columns form families of their own.

    @property
    def id(self) -> int:
        return column_id(self.owner, self.source)

    @property
    def title(self) -> str:
        return self.shown_as or self.owner


PRIOR = Column("", "prior", 1.0)  # how common each class is. It is column 0.


def column_id(owner: str, source: str) -> int:
    return digest(f"{owner}\0{source}")


def joint_name(features: list[str], kind: str = "features") -> str:
    """How explanations name several features that count together."""
    first, *others = dict.fromkeys(features)
    if not others:
        return first
    if len(others) <= 2:
        return f"{first} with {' and '.join(others)}"
    return f"{first} with {len(others)} other {kind}"


class LayoutBuilder:
    """What the statistics are given to build their scorers. It gathers the columns that they add."""

    def __init__(self, features: list[str], places: Places, settings: ModelSettings, catalog: Catalog) -> None:
        self.places = places
        self.settings = settings
        self.catalog = catalog
        self.feature_indexes = {name: index for index, name in enumerate(features)}
        self.columns = [PRIOR]
        self._feature_counts = catalog.feature_counts()

    def add(self, column: Column, features: list[str]) -> int:
        """Adds a column that reads these features, and returns its index."""
        feature_count = max(self._feature_counts[name] for name in features)
        self.columns.append(column._replace(feature_count=feature_count))
        return len(self.columns) - 1

    def add_for_feature(self, feature: str, source: str, weight: float, family: str = "") -> int:
        """Features repeat each other, so among n of them a column begins with its weight divided by √n."""
        if self.settings.weighted:
            weight *= self._feature_counts[feature] ** -0.5
        return self.add(Column(feature, source, weight, family=family), [feature])
