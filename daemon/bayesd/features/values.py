"""How JSON values are read as names and numbers, one at a time and by the column."""

import base64
import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from bayesd.errors import Misfit
from bayesd.numeric.arrays import Floats, Objects, objects
from bayesd.numeric.coded import Coded

LARGEST_NUMBER = 1e30
LONGEST_DECIMAL = 200
JSON_TYPES = {dict: "an object", list: "a list", str: "a string", bool: "a boolean", int: "a number", float: "a number"}
MISSING_WORDS = frozenset(["", "nan", "na", "n/a", "null", "none", "\\n", "?"])  # as R, SQL and others write it
NAME_TYPES = {str, type(None)}
NUMBER_TYPES = {float, int, type(None)}

Misfits = dict[int, Misfit]


def wrong_type(expected: str, value: object) -> Misfit:
    return Misfit(f"expected {expected}, got {JSON_TYPES.get(type(value), 'null')}")


def read_name(value: object) -> str | None:
    """1, 1.0 and "1" are one name."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int):
        return str(value)
    if isinstance(value, float):
        return None if math.isnan(value) else str(int(value)) if value.is_integer() else repr(value)
    raise wrong_type("a string, number or boolean", value)


def scaled(unscaled: bytes, scale: int) -> int | float:
    """A decimal, as Java and Avro write it: a big-endian whole number, with `scale` digits after the point."""
    if len(unscaled) > LONGEST_DECIMAL or abs(scale) > LONGEST_DECIMAL:
        raise Misfit("a decimal has too many digits", "out_of_range")
    number = int.from_bytes(unscaled, signed=True)
    exact = number / Fraction(10) ** scale
    return int(exact) if exact.denominator == 1 else float(f"{number}e{-scale}")  # a whole one may be a long id


def read_decimal(text: str, scale: int) -> int | float:
    try:
        return scaled(base64.b64decode(text, validate=True), scale)
    except ValueError:
        raise Misfit("expected a decimal in base64") from None


def read_number(value: object) -> float:
    """NaN stands for missing."""
    if value is None:
        return math.nan
    if isinstance(value, dict) and isinstance(value.get("value"), str) and type(value.get("scale")) is int:
        value = read_decimal(value["value"], value["scale"])  # as Debezium and Confluent's Protobuf write some
    if isinstance(value, str):
        text = value
        try:
            value = float(text)
        except ValueError:
            if text.strip().lower() in MISSING_WORDS:
                return math.nan
            hint = ". If it is a decimal in base64, set the feature's `scale`" * text.endswith("=")
            raise Misfit(f"expected a number such as 1234.5, got a string that isn't one{hint}") from None
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise wrong_type("a number", value)
    if abs(value) > LARGEST_NUMBER:
        raise Misfit(f"expected a finite number no larger than {LARGEST_NUMBER:g}", "out_of_range")
    return float(value)


def read_each(values: Sequence[Any], read: Callable[[Any], object], misfits: Misfits) -> Objects:
    """Reads a column value by value. Misfits are noted by row and read as missing."""
    column = np.empty(len(values), object)
    for row, value in enumerate(values):
        try:
            column[row] = read(value)
        except Misfit as misfit:
            misfits[row] = misfit
    return column


def read_names(values: Sequence[Any], misfits: Misfits) -> Objects:
    types = set(map(type, values))
    if types <= NAME_TYPES:
        return objects(values)
    return objects(list(map(str, values))) if types == {int} else read_each(values, read_name, misfits)


def read_text(value: object) -> str | None:
    """A list's strings are its lines."""
    if isinstance(value, list):
        return "\n".join(filter(None, map(read_name, value))) if value else None
    return read_name(value)


def read_texts(values: Sequence[Any], misfits: Misfits) -> Objects:
    return objects(values) if set(map(type, values)) <= NAME_TYPES else read_each(values, read_text, misfits)


def read_coded(
    values: Sequence[Any] | Coded, read: Callable[[Sequence[Any], Misfits], Objects], misfits: Misfits
) -> Coded:
    """Of a column that is coded already, each distinct value is read once."""
    if not isinstance(values, Coded):
        return Coded.of(read(values, misfits).tolist())
    by_code: Misfits = {}
    column = values.renamed(read(values.distinct, by_code).tolist())
    if by_code:
        misfits.update({row: by_code[code] for row, code in enumerate(values.codes.tolist()) if code in by_code})
    return column


def read_numbers(values: Sequence[Any], misfits: Misfits) -> Floats:
    if isinstance(values, np.ndarray) or set(map(type, values)) <= NUMBER_TYPES:
        try:
            numbers = np.asarray(values, np.float64)
            if not (np.abs(numbers) > LARGEST_NUMBER).any():
                return numbers
        except OverflowError:
            pass
    return read_each(values, read_number, misfits).astype(np.float64)
