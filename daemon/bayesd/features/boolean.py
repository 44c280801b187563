"""`kind: boolean`."""

from collections.abc import Sequence
from typing import Any, Literal

from bayesd.errors import Misfit
from bayesd.features.category import Choice
from bayesd.features.values import MISSING_WORDS, Misfits, read_each, read_name

SPELLINGS: dict[object, str] = {
    **dict.fromkeys([True, "true", "t", "yes", "y", "1", "1.0"], "true"),
    **dict.fromkeys([False, "false", "f", "no", "n", "0", "0.0"], "false"),
    **dict.fromkeys([None, *MISSING_WORDS], ""),
}


def read_boolean(value: object) -> str:
    spelling = (read_name(value) or "").strip().lower()
    if spelling not in SPELLINGS:
        raise Misfit("expected true or false")
    return SPELLINGS[spelling]


class Boolean(Choice):
    kind: Literal["boolean"]

    @property
    def basis(self) -> str:
        return "boolean"

    def read(self, values: Sequence[Any], misfits: Misfits) -> list[str]:
        try:
            return list(map(SPELLINGS.__getitem__, values))
        except (KeyError, TypeError):
            return read_each(values, read_boolean, misfits, missing="")
