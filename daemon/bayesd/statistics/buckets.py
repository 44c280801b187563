"""Buckets of numbers that need no range: each octave, from one power of two to the next, is cut into equal parts."""

from bayesd.numeric.compiled import helper
from bayesd.numeric.floats import MANTISSA_BITS

MAGNITUDE = (1 << 63) - 1  # all of a float's bits but its sign
SMALLEST_EXPONENT = 1023 - 100  # magnitudes under 2**-100 share zero's bucket


@helper
def bucket_of(bits: int, precision: int) -> int:
    """A number's bucket, read off its own bits. `precision` is log2 of the buckets in an octave."""
    magnitude = (bits & MAGNITUDE) >> (MANTISSA_BITS - precision)
    bucket = max(magnitude - (SMALLEST_EXPONENT << precision), 0)
    return -bucket if bits < 0 else bucket
