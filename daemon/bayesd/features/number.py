"""`kind: number`."""

import re
from collections.abc import Sequence
from typing import Any, Literal

from pydantic import Field

from bayesd.features.amounts import DecimalSign
from bayesd.features.base import Feature, Form
from bayesd.features.values import MISSING_WORDS, Misfits, read_numbers
from bayesd.numeric.arrays import Array, Floats
from bayesd.settings import ModelSettings
from bayesd.statistics.catalog import Spec, Table, TableName
from bayesd.statistics.counts.specs import COARSE, FINE, ChoiceSpec
from bayesd.statistics.covariance.specs import GroupSpec
from bayesd.statistics.gaussian.specs import Curve, CurveSpec

ALL_BUCKETS = 1 << 15
PSEUDO_COUNT = 2.0
BASE64 = re.compile("[A-Za-z0-9+/]+=*")


def _is_base64(value: object) -> bool:
    return isinstance(value, str) and bool(BASE64.fullmatch(value)) and value.lower() not in MISSING_WORDS


class Number(Feature):
    form = Form.NUMBER
    has_plain_type = True

    kind: Literal["number"]
    distribution: Literal["auto", "gaussian", "lognormal", "poisson", "histogram"] = "auto"
    scale: int | None = Field(default=None, ge=-100, le=100)
    decimal: DecimalSign | None = None

    @property
    def basis(self) -> str:
        return {"lognormal": "number (logarithm)", "poisson": "number (count)"}.get(self.distribution, "number")

    def read(self, values: Sequence[Any], misfits: Misfits) -> list[float | None]:
        if self.scale is not None:
            values = [{"value": each, "scale": self.scale} if _is_base64(each) else each for each in values]
        return read_numbers(values, misfits, self.decimal)

    def specs(self, name: str, settings: ModelSettings) -> Sequence[Spec]:
        moments = Table(TableName(name, self.basis, "moments"))
        coarse = Table(TableName(name, self.basis, COARSE), ALL_BUCKETS)
        fine = Table(TableName(name, self.basis, FINE), ALL_BUCKETS)
        if self.distribution == "auto" and settings.weighted:
            return [
                CurveSpec(moments, "student", of_logarithm=False, initial_weight=0.5, family="curves"),
                ChoiceSpec(coarse, PSEUDO_COUNT, initial_weight=0.5, is_combined=True, family="coarse buckets"),
                ChoiceSpec(fine, PSEUDO_COUNT, initial_weight=0.5, is_combined=False, family="fine buckets"),
                GroupSpec(moments),
            ]
        if self.distribution == "histogram":
            specs: list[Spec] = [
                CurveSpec(moments, None, of_logarithm=False, initial_weight=0.0),
                ChoiceSpec(coarse, PSEUDO_COUNT, initial_weight=1.0, is_combined=False),
            ]
            if settings.weighted:
                specs.append(ChoiceSpec(fine, PSEUDO_COUNT, initial_weight=0.5, is_combined=False))
            return specs
        return [CurveSpec(moments, self._curve(settings), self.distribution == "lognormal", initial_weight=1.0)]

    def gauge(self, column: Array) -> Floats:
        return column

    def _curve(self, settings: ModelSettings) -> Curve:
        if self.distribution == "poisson":
            return "poisson"
        return "student" if settings.weighted else "gaussian"
