from collections import defaultdict

import numpy as np

from bayesd.config.schema import Config
from bayesd.events.events import Events
from bayesd.events.messages import Message, Messages, Reject
from bayesd.model.bags import Bag
from bayesd.model.model import TENANT_BYTES, Model
from bayesd.model.scorer import Scorer

FIXED_SHARE = 0.5  # of model.max_memory, for what no eviction can free


class Admission:
    """Holds one batch, its late labels included, to the caps on classes and tenants."""

    def __init__(self, config: Config, scorer: Scorer, model: Model) -> None:
        self.new_classes: defaultdict[str, dict[str, None]] = defaultdict(dict)  # by tenant, in order
        self._model, self._scorer, self._settings = model, scorer, config.model
        self._default = config.labels.default if config.labels else None
        self._has_tenants = bool(config.fields.tenant)
        self._tenants_left: int | None = None

    def has_room(self, tenant: str, label: str) -> bool:
        """Keeps the label's place if so."""
        held = self._model.tenant(tenant).positions
        if label in held or label in self.new_classes.get(tenant, ()):
            return True
        # An event may have waited for its label since before fields.tenant was turned on or off.
        if self._is_new(tenant) and (bool(tenant) != self._has_tenants or not self._take_a_place()):
            return False
        new = self.new_classes[tenant]
        kept_free = self._default not in (None, label) and self._default not in held and self._default not in new
        if label != self._default and len(held) + len(new) + kept_free >= self._settings.max_classes:
            return False
        new[label] = None
        return True

    def admit(self, events: Events, messages: Messages) -> tuple[Events, list[Reject]]:
        if not events.labeled.any():
            return events, []
        tenants, labels = events.tenants.distinct, events.labels.distinct
        pairs = events.tenants.codes * len(labels) + events.labels.codes
        distinct = Bag.of(pairs, np.array([len(pairs)])).keys.tolist()
        named = ((pair, tenants[pair // len(labels)], labels[pair % len(labels)]) for pair in distinct)
        if not (refused := [pair for pair, tenant, label in named if label and not self.has_room(tenant, label)]):
            return events, []
        is_refused = np.isin(pairs, refused)
        rows = zip(events.rows[is_refused].tolist(), events.tenants.codes[is_refused].tolist())
        return events.take((~is_refused).nonzero()[0]), [self.refusal(messages[row], tenants[at]) for row, at in rows]

    def refusal(self, message: Message, tenant: str) -> Reject:
        most_classes, most_tenants = self._settings.max_classes, self._settings.max_tenants
        if not self._is_new(tenant):
            return Reject(message, "too_many_classes", f"a new label, past the {most_classes} of model.max_classes")
        cause = (
            f"a new tenant, past the {most_tenants} of model.max_tenants or those that model.max_memory has room for"
        )
        return Reject(message, "too_many_tenants", cause)

    def room_for_counts(self) -> int:
        return int(max(self._settings.max_memory - self._model.bytes_beside_counts(), self._settings.max_memory / 4))

    def _is_new(self, tenant: str) -> bool:
        return tenant not in self._model.tenants and tenant not in self.new_classes

    def _take_a_place(self) -> bool:
        if self._tenants_left is None:
            held, least = len(self._model.tenants), TENANT_BYTES + 8 * self._scorer.state_size(width=2)
            each = max(self._model.bytes_beside_counts() / max(held, 1), least)  # young ones will grow to that
            fitting = max(int(FIXED_SHARE * self._settings.max_memory / each), 1)
            self._tenants_left = min(self._settings.max_tenants, fitting) - held
        self._tenants_left -= 1
        return self._tenants_left >= 0
