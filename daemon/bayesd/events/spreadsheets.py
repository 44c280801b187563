"""Undoes a spreadsheet's spelling, so that a cell's value is the one that the live event will have."""

import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from bayesd.errors import Misfit
from bayesd.features.amounts import AMBIGUOUS, decimal_signs
from bayesd.features.number import Number

WHOLE_NUMBER = re.compile(r"(-?(?:0|[1-9]\d*))\.0+")
DECIMAL_COMMA = re.compile(r"-?\d+,\d+(?:[eE][-+]?\d+)?")
MAYBE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
WORDS = {"TRUE": "true", "True": "true", "FALSE": "false", "False": "false", "NaN": "", "#N/A": ""}


class Cells:
    def __init__(self, numbers: Mapping[str, Number] | None) -> None:
        """`numbers` has the config's, by path. With None, any column may turn out to be one."""
        self._numbers = numbers
        self._names: list[str] = []
        self._repeated: set[str] = set()
        self._has_semicolons = False
        self._in_doubt: set[str] = set()

    def begin(self, names: list[str], sample: list[list[str]], separator: str) -> None:
        """Where semicolons part the cells, a point often groups thousands, unless the first rows show otherwise."""
        self._names = names
        self._repeated = {name for name, count in Counter(names).items() if count > 1}
        self._has_semicolons = separator == ";"
        if self._has_semicolons and self._numbers:
            unset = [at for at, name in enumerate(names) if name in self._numbers and not self._numbers[name].decimal]
            if decimal_signs(row[at].strip() for row in sample for at in unset) != ["."]:
                own = {at: decimal_signs(row[at].strip() for row in sample) for at in unset}
                self._in_doubt = {names[at] for at in unset if own[at] != ["."]}

    def event(self, row: list[str]) -> dict[str, Any]:
        """Columns with the same name make one list."""
        event: dict[str, Any] = {}
        for name, cell in zip(self._names, row):
            value = self._value(name, WORDS.get(cell, cell)) if name else None
            if name in self._repeated:
                listed = event.setdefault(name, [])
                listed += [] if value is None or value in listed else [value]
            else:
                event[name] = value
        event.pop("", None)
        return event

    def _value(self, name: str, cell: str) -> str | float | None:
        number = self._numbers.get(name) if self._numbers else None
        if not cell or self._numbers is None or (number and number.decimal):
            return cell or None
        if name in self._in_doubt and MAYBE_THOUSANDS.fullmatch(cell):
            raise Misfit(f"{name}: {AMBIGUOUS}")
        if self._has_semicolons and DECIMAL_COMMA.fullmatch(cell):
            cell = cell.replace(",", ".")
        if number and number.scale is not None:  # in JSON its strings are base64, but here 1234 is that number
            with suppress(ValueError):
                return float(cell)
        whole = cell.endswith("0") and WHOLE_NUMBER.fullmatch(cell)
        return whole[1] if whole else cell
