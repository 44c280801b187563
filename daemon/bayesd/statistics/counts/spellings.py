"""Names as one array of bytes, so that compiled code can hold them: each in UTF-8, with a byte that ends it."""

import numpy as np

from bayesd.numeric.arrays import Bytes
from bayesd.numeric.compiled import helper

END_OF_NAME = 0xFF  # UTF-8 never has this byte


def to_spellings(names: list[str]) -> Bytes:
    ended = bytearray([END_OF_NAME]).join([*map(str.encode, names), b""])
    return np.frombuffer(ended, np.uint8)


@helper
def copy_name(source: Bytes, start: int, target: Bytes, at: int) -> int:
    """Returns its length, with its end."""
    length = name_length(source, start)
    for offset in range(length):
        target[at + offset] = source[start + offset]
    return length


@helper
def name_length(names: Bytes, start: int) -> int:
    length = 1
    while names[start + length - 1] != END_OF_NAME:
        length += 1
    return length
