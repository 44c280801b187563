"""`kind: boolean`."""

from collections.abc import Sequence
from typing import Any, Literal

from bayesd.errors import Misfit
from bayesd.features.category import Choice
from bayesd.features.values import MISSING_WORDS, Misfits, read_coded, read_each, read_name
from bayesd.numeric.arrays import Objects, objects
from bayesd.numeric.coded import Coded

SPELLINGS: dict[object, str | None] = {
    **dict.fromkeys([True, "true", "t", "yes", "y", "1", "1.0"], "true"),
    **dict.fromkeys([False, "false", "f", "no", "n", "0", "0.0"], "false"),
    **dict.fromkeys([None, *MISSING_WORDS]),
}


def read_boolean(value: object) -> str | None:
    spelling = (read_name(value) or "").strip().lower()
    if spelling not in SPELLINGS:
        raise Misfit("expected true or false")
    return SPELLINGS[spelling]


def _read_booleans(values: Sequence[Any], misfits: Misfits) -> Objects:
    try:
        return objects(list(map(SPELLINGS.__getitem__, values)))
    except (KeyError, TypeError):
        return read_each(values, read_boolean, misfits)


class Boolean(Choice):
    kind: Literal["boolean"]

    @property
    def basis(self) -> str:
        return "boolean"

    def read(self, values: Sequence[Any], misfits: Misfits) -> Coded:
        return read_coded(values, _read_booleans, misfits)
