"""A float's bits, and the logarithms of many floats at once."""

import math

import numpy as np

from bayesd.numeric.arrays import Floats
from bayesd.numeric.compiled import helper, kernel

MANTISSA_BITS = 52
BITS_OF_ROOT_HALF = 0x3FE6A09E667F3BCD  # √½
LOG_OF_TWO = math.log(2)
SERIES = tuple(2 / odd for odd in range(21, 0, -2))  # enough terms for a float's last bit


@helper
def bits_of(value: float) -> int:
    return np.float64(value).view(np.int64)  # type: ignore[return-value]


@kernel
def take_logarithms(values: Floats) -> None:
    """In place, of positive and finite values. Unlike a call to `math.log`, this runs on the CPU's vector units.

    With value = m × 2ᵉ, where m is between √½ and √2, and with s = (m − 1) / (m + 1):

        log(value) = e log 2 + 2 (s + s³/3 + s⁵/5 + …)
    """
    for at in range(len(values)):
        bits = bits_of(values[at])
        exponent = (bits - BITS_OF_ROOT_HALF) >> MANTISSA_BITS
        mantissa = np.int64(bits - (exponent << MANTISSA_BITS)).view(np.float64)
        s = (mantissa - 1) / (mantissa + 1)
        series = 0.0
        for coefficient in SERIES:
            series = series * (s * s) + coefficient
        values[at] = exponent * LOG_OF_TWO + s * series
