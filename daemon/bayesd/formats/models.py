"""A whole model as it is stored. Its updates are encoded one by one, so that only one at a time takes up memory."""

from collections.abc import Iterable, Iterator

from bayesd.formats import codec, format_3
from bayesd.formats.formats_1_and_2 import EarlyDelta
from bayesd.model.delta import Update

StoredModel = list[bytes] | EarlyDelta


def pack(updates: Iterable[Update]) -> list[bytes]:
    return list(map(codec.encode, updates))


def unpack(stored: StoredModel, stored_format: int) -> Iterator[Update]:
    if isinstance(stored, EarlyDelta):
        yield format_3.upgraded([stored.upgraded()])
    elif stored_format < codec.FORMAT:
        for part in stored:
            yield format_3.upgraded([codec.decode(part, format_3.Delta)])
    else:
        for part in stored:
            yield codec.decode(part, Update)


def checked(updates: Iterable[Update]) -> Iterator[Update]:
    """For a model that comes from a file, before any replica merges it."""
    tenants: set[str] = set()
    for update in updates:
        if update.delays or update.room is not None:
            raise codec.Damaged("it holds a change, and not a model")
        if update.catalog and not update.catalog.is_sound():
            raise codec.Damaged("impossible tables")
        for delta in update.deltas:
            if delta.tenant in tenants or not delta.is_sound():
                raise codec.Damaged("impossible sums")
            tenants.add(delta.tenant)
        yield update
