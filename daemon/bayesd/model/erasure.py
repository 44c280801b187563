"""What `bayesd model forget` removes. Names are held as hashes, so that the record of an erasure doesn't spell them."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from bayesd.model.arrays import Ints
from bayesd.model.layout import Slot, digest, salt


class Erasure(Struct, array_like=True):
    """A term, or else a class, or else a whole tenant."""

    tenant: int | None  # None stands for all
    label: int | None
    term: int | None  # its key as a category or a counted term, with no salt
    words: list[int]  # the same for each of its words, in a text
    until: float  # by when the windows of the events that came before it have ended
    generation: int = 0  # the model's first that lacks it
    # Topic, partition and offset, since a backlog keeps windows open past `until`.
    join_ends: list[tuple[str, int, int]] = []
    containing: list[int] = []  # as `term`, for the categories and counted terms that it is a part of

    @property
    def values(self) -> list[int]:
        return [] if self.term is None else [self.term, *self.containing]

    def keys_in(self, slot: Slot) -> Ints:
        keys = self.values if has_whole_values(slot) else self.words if slot[2] == "words" else []
        return np.array(keys, np.int64) + salt(slot)


def has_whole_values(slot: Slot) -> bool:
    return slot[1] == "category" or slot[2] == "terms"


class Erasures:
    """Tells the join which of the events that it holds have been forgotten since."""

    def __init__(self, erasures: Sequence[Erasure]) -> None:
        self.of_terms = [each for each in erasures if each.term is not None]
        self._generations = {(each.tenant, each.label): each.generation for each in erasures if each.term is None}

    def of_tenant(self, tenant: str, since: int) -> bool:
        return bool(self._generations) and self._generations.get((digest(tenant), None), -np.inf) > since

    def of_class(self, tenant: str, label: str, since: int) -> bool:
        """By itself, or with its tenant."""
        if not self._generations:
            return False
        scopes = (digest(tenant), None), (digest(tenant), digest(label)), (None, digest(label))
        return any(self._generations.get(scope, -np.inf) > since for scope in scopes)
