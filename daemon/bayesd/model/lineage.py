"""Which of the labels that a service has learned are still in its model, after imports and rollbacks."""

from msgspec import Struct

UNKNOWN_VERSION = -1  # of a label from before format 4


class Lineage(Struct, array_like=True):
    """A label is stamped with the generation and the version of the model that its batch was worked out on."""

    first_generation: int = 0  # earlier labels went with the model that an import from elsewhere replaced
    abandoned: list[tuple[int, int]] = []  # for each rollback, the version that it went back to, and its own

    def rolled_back(self, to_version: int, at_version: int) -> "Lineage":
        """This is the lineage that the model had at `to_version`."""
        return Lineage(self.first_generation, [*self.abandoned, (to_version, at_version)])

    def has_abandoned(self, version: int) -> bool:
        return any(start <= version < end for start, end in self.abandoned)
