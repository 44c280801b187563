"""How JSON values are read as names and numbers, one at a time and by the column."""

import base64
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from fractions import Fraction
from typing import Annotated, Any, TypeGuard

import msgspec
import numpy as np

from bayesd.errors import Misfit
from bayesd.features.amounts import NOT_A_NUMBER, DecimalSign, read_amount
from bayesd.numeric.arrays import Floats

LARGEST_NUMBER = 1e30
LONGEST_DECIMAL = 200
JSON_TYPES = {dict: "an object", list: "a list", str: "a string", bool: "a boolean", int: "a number", float: "a number"}
MISSING_WORDS = frozenset(["", "nan", "na", "n/a", "null", "none", "\\n", "?", "-", "--", "–", "—"])
MONGO_KEYS = {"$oid", "$uuid", "$date", "$numberInt", "$numberLong", "$numberDouble", "$numberDecimal"}
TEXT_TYPES = {str, type(None)}

# What `read_number` would leave as it is, so that msgspec can check it instead.
PlainNumber = Annotated[float, msgspec.Meta(ge=-LARGEST_NUMBER, le=LARGEST_NUMBER)] | None
PLAIN_NUMBERS = list[PlainNumber]
Misfits = dict[int, Misfit]


def wrong_type(expected: str, value: object) -> Misfit:
    return Misfit(f"expected {expected}, got {JSON_TYPES.get(type(value), 'null')}")


def is_wrapped(value: object) -> bool:
    """Whether it is a single value in MongoDB's Extended JSON, such as {"$numberLong": "7"}."""
    return isinstance(value, dict) and len(value) == 1 and not MONGO_KEYS.isdisjoint(value)


def is_decimal(value: object) -> TypeGuard[dict[str, Any]]:
    """Whether it is one with its scale, as Debezium and Confluent's Protobuf write some."""
    return isinstance(value, dict) and isinstance(value.get("value"), str) and type(value.get("scale")) is int


def unwrapped(value: Any) -> Any:
    """The single value that such a wrapper or a list of one stands for. An empty list is missing."""
    if isinstance(value, list) and len(value) < 2:
        value = value[0] if value else None
    while is_wrapped(value):
        ((key, value),) = value.items()
        if key.startswith("$number") and isinstance(value, str):
            with suppress(ValueError):
                value = int(value) if key in ("$numberInt", "$numberLong") else float(value)
    return value


def read_name(value: object) -> str | None:
    """1, 1.0 and "1" are one name."""
    if isinstance(value, list | dict):
        value = unwrapped(value)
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


def read_number(value: object, decimal: DecimalSign | None = None) -> float:
    """NaN stands for missing. `decimal` is the sign that marks the decimals in a string."""
    if isinstance(value, list | dict):
        value = unwrapped(value)
    if value is None:
        return math.nan
    if is_decimal(value):
        value = read_decimal(value["value"], value["scale"])
    if isinstance(value, str):
        value = _number_in(value, decimal)
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise wrong_type("a number", value)
    if abs(value) > LARGEST_NUMBER:
        raise Misfit(f"expected a finite number no larger than {LARGEST_NUMBER:g}", "out_of_range")
    return float(value)


def _number_in(text: str, decimal: DecimalSign | None) -> float:
    """What a program would write is read as a program would read it, unless a point is said to group digits."""
    if decimal != "," or "." not in text:
        try:
            return float(text)
        except ValueError:
            pass
    if text.strip().lower() in MISSING_WORDS:
        return math.nan
    if text.endswith("="):
        raise Misfit(f"{NOT_A_NUMBER}. If it is a decimal in base64, set the feature's `scale`")
    return read_amount(text, decimal)


def read_each(values: Sequence[Any], read: Callable[[Any], Any], misfits: Misfits, missing: object = None) -> list[Any]:
    """Reads a column value by value. Misfits are noted by row and read as missing."""
    column = []
    for row, value in enumerate(values):
        try:
            column.append(read(value))
        except Misfit as misfit:
            misfits[row] = misfit
            column.append(missing)
    return column


def read_names(values: Sequence[Any], misfits: Misfits) -> list[str]:
    """A missing one is empty."""
    try:
        return [value if type(value) is str else "" if value is None else read_name(value) or "" for value in values]
    except Misfit:
        return [name or "" for name in read_each(values, read_name, misfits)]


def read_text(value: object) -> str | None:
    """A list's strings are its lines."""
    if isinstance(value, list):
        return "\n".join(filter(None, map(read_name, value))) if value else None
    return read_name(value)


def read_texts(values: Sequence[Any], misfits: Misfits) -> list[str | None]:
    return list(values) if TEXT_TYPES.issuperset(map(type, values)) else read_each(values, read_text, misfits)


def read_numbers(values: Sequence[Any], misfits: Misfits, decimal: DecimalSign | None = None) -> list[float | None]:
    try:
        return msgspec.convert(values, PLAIN_NUMBERS)
    except (msgspec.ValidationError, SystemError):  # the last is an older msgspec's, for a huge integer
        return read_each(values, lambda value: read_number(value, decimal), misfits)


def read_floats(values: Sequence[Any], misfits: Misfits, decimal: DecimalSign | None = None) -> Floats:
    """The same as an array, with NaN for a missing one."""
    return np.array(read_numbers(values, misfits, decimal), np.float64)
