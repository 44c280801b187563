"""A labeled event that is kept after it was learned."""

from typing import Any

from msgspec import Struct

SOLE_TENANT = ""  # the name of the one tenant of a service that has no `fields.tenant`


class Example(Struct, array_like=True, gc=False):
    """All that is needed to take an event back, or to score it again."""

    label: str
    features: dict[str, Any]
    weight: float
    time: float
    learned_at: int  # its tenant's number of events, this one included
    tenant: str = SOLE_TENANT
    generation: int = 0  # of the model when the event came
