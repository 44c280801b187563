"""The `model` section of the config, and the base of every section."""

import re
from typing import Annotated, Literal, NamedTuple

from pydantic import AfterValidator, BaseModel, BeforeValidator, ByteSize, ConfigDict, Field, PlainSerializer

LEAST_MEMORY = 10**6
MOST_MEMORY = 4 << 30
SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


class Span(NamedTuple):
    """A stretch of the stream."""

    length: float
    unit: Literal["seconds", "events"]


def read_duration(value: object) -> float:
    match = re.fullmatch(r"(\d+\.?\d*) *(ms|[smhdw])", str(value).strip())
    if not match or not float(match[1]):
        raise ValueError("expected a duration above zero, such as 90s, 15m, 12h or 7d")
    return float(match[1]) * SECONDS[match[2]]


def read_span(value: object) -> Span:
    if re.fullmatch(r"[1-9]\d*", str(value)):
        return Span(float(str(value)), "events")
    try:
        return Span(read_duration(value), "seconds")
    except ValueError as error:
        raise ValueError(f"{error}, or a number of labeled events") from None


def read_interval(value: object) -> float:
    """A duration that may be zero, which needs no unit."""
    return 0.0 if re.fullmatch(r"0+\.?0* *(ms|s)?", str(value).strip()) else read_duration(value)


def write_duration(seconds: float) -> str:
    return f"{seconds:.6f}s"


def write_span(span: Span) -> str:
    return write_duration(span.length) if span.unit == "seconds" else f"{span.length:.0f}"


def _addressable(size: ByteSize) -> ByteSize:
    if not LEAST_MEMORY <= size <= MOST_MEMORY:
        raise ValueError("expected a size from 1MB to 4GiB")
    return size


Duration = Annotated[float, BeforeValidator(read_duration), PlainSerializer(write_duration)]
Interval = Annotated[float, BeforeValidator(read_interval), PlainSerializer(write_duration)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)


class ModelSettings(Section):
    method: Literal["weighted", "textbook"] = "weighted"
    smoothing: float = Field(default=1.0, ge=0, le=1e6)
    half_life: Annotated[Span, BeforeValidator(read_span), PlainSerializer(write_span)] | None = None
    history: Duration = 7 * 86400.0
    max_classes: int = Field(default=1000, ge=2, le=10_000)
    max_tenants: int = Field(default=100_000, ge=1, le=1_000_000)
    max_memory: Annotated[ByteSize, AfterValidator(_addressable)] = ByteSize(MOST_MEMORY)

    @property
    def weighted(self) -> bool:
        return self.method == "weighted"
