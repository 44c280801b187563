"""What `bayesd model forget` removes. Names are held as hashes, so that the record of an erasure doesn't spell them."""

from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property

from msgspec import Struct

from bayesd.statistics.catalog import digest
from bayesd.text.terms import Term


class Erasure(Struct, array_like=True):
    """A term, or else a class, or else a whole tenant."""

    tenant: int | None  # None stands for all
    label: int | None
    term: Term | None
    time: float  # when it was ordered. This also tells it from any other.
    generation: int = 0  # the model's first that lacks it

    def reaches(self, tenant: str) -> bool:
        return self.tenant is None or self.tenant == digest(tenant)


class Erasures:
    """All of a model's, in order. They are kept for good, so that no import or waiting event brings anything back."""

    def __init__(self, erasures: Sequence[Erasure] = ()) -> None:
        self.all = list(erasures)

    def since(self, generation: int) -> list[Erasure]:
        return self.all[bisect_right(self.all, generation, key=lambda erasure: erasure.generation) :]

    def missing_from(self, others: "Erasures") -> list[Erasure]:
        times = {erasure.time for erasure in others.all}
        return [erasure for erasure in self.all if erasure.time not in times]

    def of_tenant(self, tenant: str, since: int) -> bool:
        """Whether the tenant has been forgotten after this generation."""
        return bool(self._generations) and self._generations.get((digest(tenant), None), since) > since

    def of_class(self, tenant: str, label: str, since: int) -> bool:
        """The same for a class, by itself or with its tenant."""
        if not self._generations:
            return False
        scopes = (digest(tenant), None), (digest(tenant), digest(label)), (None, digest(label))
        return any(self._generations.get(scope, since) > since for scope in scopes)

    @cached_property
    def _generations(self) -> dict[tuple[int | None, int | None], int]:
        return {(erasure.tenant, erasure.label): erasure.generation for erasure in self.all if not erasure.term}
