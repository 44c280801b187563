"""Reads late labels: messages that give the label of an earlier event, by its id."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from msgspec import UNSET, Struct

from bayesd.config.schema import Fields
from bayesd.errors import Misfit
from bayesd.events.connect import with_plain_values
from bayesd.events.documents import Unframer, dig, opened, parse_objects
from bayesd.events.fields import (
    arrival_times,
    is_outside_value,
    outside_values,
    read_ids,
    read_labels,
    read_tenants,
    read_weights,
)
from bayesd.events.messages import Message, Messages, Reject, rejects
from bayesd.features.examples import SOLE_TENANT
from bayesd.features.values import Misfits
from bayesd.numeric.arrays import Objects, objects


class LateLabel(Struct, array_like=True, gc=False):
    id: str
    label: str | None  # None withdraws the label
    arrived: float
    message: Message
    tenant: str = SOLE_TENANT
    weight: float | None = None  # in place of the event's own. 0 says that the outcome is unknown.
    generation: int | None = None  # of the model when it was sent on to the join


class DecodedLabels(NamedTuple):
    labels: list[LateLabel]
    rejects: list[Reject]
    tombstones: int


def label_bodies(values: list[bytes | None], fields: Fields, misfits: Misfits) -> list[Any]:
    """A label may come in the events' envelope, or bare."""
    documents = parse_objects(with_plain_values(values, frozenset()) if fields.root else values, misfits)
    return [opened(dig(document, fields.root, document)) for document in documents] if fields.root else documents


def is_label(body: Any, fields: Fields) -> bool:
    """Whether it has a label, or withdraws one, or says that the outcome is unknown."""
    return _given_label(body, fields) is not UNSET or bool(fields.weight and dig(body, fields.weight) in (0, "0"))


def _given_label(body: Any, fields: Fields) -> Any:
    """UNSET if there is none. A null is a withdrawal."""
    return _either(body, fields.label, "label", UNSET)


def _either(body: Any, where: str, usual: str, absent: object = None) -> Any:
    """The value at one path, or else at the other."""
    if type(body) is dict and where in body:
        return body[where]
    return dig(body, where, dig(body, usual, absent))


def decode_labels(messages: Messages, fields: Fields, now: float, unframer: Unframer | None = None) -> DecodedLabels:
    """Reads `id`, `label`, `tenant` and `weight`, or else the fields that events keep them in."""
    misfits: Misfits = {}
    bodies = label_bodies(unframer.values(messages, misfits) if unframer else messages.values(), fields, misfits)
    given = [_given_label(body, fields) for body in bodies]
    labels = read_labels([None if label is UNSET else label for label in given], misfits).tolist()
    ids = read_ids(_field(messages, bodies, fields.label_id or fields.id, "id", unframer), misfits)

    def read_optional(where: str, usual: str, read: Callable[[list[Any], Misfits], Any]) -> list[Any]:
        found: Misfits = {}
        values: list[Any] = read(_field(messages, bodies, where, usual, unframer), found).tolist()
        for row, misfit in found.items():
            if bodies[row] is not None:
                misfits[row] = Misfit(f"{where}: {misfit}", misfit.reason)
        return values

    tenants = read_optional(fields.tenant, "tenant", read_tenants) if fields.tenant else [SOLE_TENANT] * len(bodies)
    weights = read_optional(fields.weight, "weight", _read_weights) if fields.weight else [None] * len(bodies)

    found = []
    tombstones = 0
    for row, arrived in enumerate(arrival_times(messages, now).tolist()):
        if row in misfits:
            continue
        if bodies[row] is None:
            tombstones += 1
        elif not ids[row] or not (labels[row] or given[row] in (None, []) or weights[row] == 0):
            misfits[row] = Misfit('expected {"id": ..., "label": ...}; a null label withdraws one', "missing_field")
        else:
            found.append(LateLabel(ids[row], labels[row], arrived, messages[row], tenants[row], weights[row]))
    return DecodedLabels(found, rejects(messages, misfits), tombstones)


def _read_weights(values: list[Any], misfits: Misfits) -> Objects:
    """None where the event's own weight stands."""
    weights = read_weights(values, misfits, missing=math.nan).tolist()
    return objects([None if math.isnan(weight) else weight for weight in weights])


def _field(messages: Messages, bodies: list[Any], where: str, usual: str, unframer: Unframer | None) -> list[Any]:
    found = [_either(body, where, usual) for body in bodies]
    if not is_outside_value(where):
        return found
    pairs = zip(found, outside_values(messages, where, unframer))
    if usual == "tenant":  # a gateway may have set it, so the value can't overrule it
        return [sent or own for own, sent in pairs]
    return [sent if own in (None, "") else own for own, sent in pairs]
