from typing import Any, NamedTuple

from msgspec import UNSET

from bayesd.config.schema import Fields
from bayesd.errors import Misfit
from bayesd.events.decimals import with_plain_decimals
from bayesd.events.documents import Unframer, dig, parse_objects
from bayesd.events.fields import arrival_times, is_outside_value, outside_values, read_ids, read_labels, read_tenants
from bayesd.events.messages import Message, Messages, Reject, rejects
from bayesd.model.tenants import SOLE_TENANT
from bayesd.model.values import Misfits


class LateLabel(NamedTuple):
    id: str
    label: str | None  # None withdraws the label
    arrived: float
    message: Message
    tenant: str = SOLE_TENANT


class DecodedLabels(NamedTuple):
    labels: list[LateLabel]
    rejects: list[Reject]
    tombstones: int


def label_bodies(values: list[bytes | None], fields: Fields, misfits: Misfits) -> list[Any]:
    """A label may come in the events' envelope, or bare."""
    documents = parse_objects(with_plain_decimals(values) if fields.root else values, misfits)
    return [dig(document, fields.root, document) for document in documents] if fields.root else documents


def given_label(body: Any, fields: Fields) -> Any:
    """UNSET if there is none. A null is a withdrawal."""
    return dig(body, fields.label, dig(body, "label", UNSET))


def decode_labels(messages: Messages, fields: Fields, now: float, unframer: Unframer | None = None) -> DecodedLabels:
    """Reads `id`, `label` and `tenant`, or else the fields that events keep them in."""
    misfits: Misfits = {}
    bodies = label_bodies(unframer.values(messages, misfits) if unframer else messages.values(), fields, misfits)
    whole = [messages[row] for row in range(len(messages))]
    given = [given_label(body, fields) for body in bodies]
    labels = read_labels([None if label is UNSET else label for label in given], misfits).tolist()
    ids = read_ids(_field(messages, bodies, fields.label_id or fields.id, "id", unframer), misfits)
    tenants = [SOLE_TENANT] * len(bodies)
    if where := fields.tenant:
        of_tenants: Misfits = {}
        tenants = read_tenants(_field(messages, bodies, where, "tenant", unframer), of_tenants).tolist()
        misfits |= {
            row: Misfit(f"{where}: {each}", each.reason) for row, each in of_tenants.items() if bodies[row] is not None
        }
    found, tombstones = [], 0
    for row, arrived in enumerate(arrival_times(messages, now).tolist()):
        if row in misfits:
            continue
        if bodies[row] is None:
            tombstones += 1
        elif not ids[row] or (not labels[row] and given[row] is not None):
            misfits[row] = Misfit('expected {"id": ..., "label": ...}; a null label withdraws one', "missing_field")
        else:
            found.append(LateLabel(ids[row], labels[row], arrived, whole[row], tenants[row]))
    return DecodedLabels(found, rejects(messages, misfits), tombstones)


def _field(messages: Messages, bodies: list[Any], where: str, usual: str, unframer: Unframer | None) -> list[Any]:
    found = [dig(body, where, dig(body, usual)) for body in bodies]
    if not is_outside_value(where):
        return found
    pairs = zip(found, outside_values(messages, where, unframer))
    if usual == "tenant":  # a gateway may have set it, so the value can't overrule it
        return [sent or own for own, sent in pairs]
    return [sent if own in (None, "") else own for own, sent in pairs]
