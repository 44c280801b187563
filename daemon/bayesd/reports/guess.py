"""What is concluded about one column of a file, and how much evidence that takes."""

from collections.abc import Callable
from typing import Any, NamedTuple

from bayesd.errors import Misfit

ENOUGH_TO_JUDGE = 20  # values, before "every one is different" means anything
MOST = 0.95


class Guess(NamedTuple):
    kind: str  # a feature's kind, or: id, time (for fields.time), clock, skip, or unread (for the user to settle)
    why: str
    settings: dict[str, str] = {}


def share(values: list[Any], read: Callable[[Any], object]) -> float:
    """Of the values, those that can be read so."""
    fitting = 0
    for value in values:
        try:
            read(value)
        except Misfit:
            continue
        fitting += 1
    return fitting / len(values)
