"""The join partitions that one driver owns, and how far their time has come."""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from bayesd.config.schema import Labels
from bayesd.join.store import JoinStore

CACHE_BYTES = 256 << 20


class Watermarks(NamedTuple):
    """All that arrived before these times has reached the join."""

    labels: float = -math.inf
    inputs: float = -math.inf  # events too


class Join:
    """The join partitions that one driver owns. Changes to their stores are tentative until `commit`."""

    def __init__(self, settings: Labels, partitions: int, owned: Iterable[int] = ()) -> None:
        self.settings = settings
        self.partitions = partitions  # that ids are spread over, in all
        self.stores = {partition: self.new_store() for partition in owned}
        self.watermarks = Watermarks()
        self.has_more = False  # the last batch's budget ran out

    def new_store(self) -> JoinStore:
        return JoinStore(CACHE_BYTES // self.partitions, bool(self.settings.default))

    def commit(self, cursors: Mapping[int, int]) -> None:
        for partition, store in self.stores.items():
            store.commit(cursors[partition])
