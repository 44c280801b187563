"""A whole model as it is stored. Its deltas are encoded one by one, so that only one at a time takes up memory."""

from collections.abc import Iterable, Iterator

from bayesd.model import codec
from bayesd.model.delta import Delta
from bayesd.model.earlier_formats import EarlierDelta

StoredModel = list[bytes] | EarlierDelta


def pack(deltas: Iterable[Delta]) -> list[bytes]:
    return list(map(codec.encode, deltas))


def unpack(stored: StoredModel) -> Iterator[Delta]:
    if isinstance(stored, EarlierDelta):
        yield stored.upgraded()
    else:
        yield from (codec.decode(part, Delta) for part in stored)
