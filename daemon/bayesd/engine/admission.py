"""Holds one batch, its late labels included, to the limits on classes, tenants and memory."""

from collections import defaultdict

import numpy as np

from bayesd.config.schema import Config
from bayesd.events.events import Events
from bayesd.events.messages import Message, Messages, Reject
from bayesd.model.layout import Layout
from bayesd.model.model import Model
from bayesd.numeric.numbering import number_keys

# Of model.max_memory, what no eviction can free may take this much before tenants are refused, and then classes.
SHARE_FOR_TENANTS, SHARE_FOR_CLASSES = 0.5, 0.75
FEWEST_CLASSES = 2  # a tenant may always have these, and room is kept for them


class Admission:
    def __init__(self, config: Config, layout: Layout, model: Model) -> None:
        self.new_classes: defaultdict[str, dict[str, None]] = defaultdict(dict)  # by tenant, in order
        self._model = model
        self._layout = layout
        self._settings = config.model
        self._default = config.labels.default if config.labels else None
        self._has_tenants = bool(config.fields.tenant)
        self._tenant_count = len(model.tenants)
        self._fixed_bytes = model.size.fixed

    def admit(self, events: Events, messages: Messages) -> tuple[Events, list[Reject]]:
        """The events that are within the limits, and the others' dead letters."""
        if not any(events.labels.distinct):
            return events, []
        if len(events.tenants.distinct) == 1:  # as a rule, its classes are all known
            known = self._model.tenant(events.tenants.distinct[0]).class_indexes
            if all(label in known for label in events.labels.distinct if label):
                return events, []
        pairs, firsts = number_keys(events.tenants.codes * len(events.labels.distinct) + events.labels.codes)
        is_admitted = np.ones(len(firsts), bool)
        for pair, event in enumerate(firsts.tolist()):
            if label := events.labels.value(event):
                is_admitted[pair] = self.has_room(events.tenants.value(event), label)
        if is_admitted.all():
            return events, []
        refused = (~is_admitted[pairs]).nonzero()[0].tolist()
        rejects = [self.refusal(messages[int(events.rows[event])], events.tenants.value(event)) for event in refused]
        return events.take(is_admitted[pairs].nonzero()[0]), rejects

    def has_room(self, tenant: str, label: str) -> bool:
        """Whether the tenant has this class or may add it. If it may, the class's place is kept."""
        held = self._model.tenants[tenant].class_indexes if tenant in self._model.tenants else {}
        if label in held or label in self.new_classes.get(tenant, ()):
            return True
        if self.is_new(tenant) and not self._admit_tenant(tenant):
            return False
        new = self.new_classes[tenant]
        class_count = len(held) + len(new)
        if label != self._default and class_count >= FEWEST_CLASSES and not self._has_memory_for_class():
            return False
        keeps_default_free = self._default not in (None, label, *held, *new)
        if label != self._default and class_count + keeps_default_free >= self._settings.max_classes:
            return False
        if class_count >= FEWEST_CLASSES:
            self._fixed_bytes += self._layout.class_bytes
        new[label] = None
        return True

    def is_new(self, tenant: str) -> bool:
        return tenant not in self._model.tenants and tenant not in self.new_classes

    def refusal(self, message: Message, tenant: str) -> Reject:
        beyond_memory = "or those that model.max_memory has room for"
        if self.is_new(tenant):
            cause = f"a new tenant, past the {self._settings.max_tenants} of model.max_tenants {beyond_memory}"
            return Reject(message, "too_many_tenants", cause)
        cause = f"a new label, past the {self._settings.max_classes} of model.max_classes {beyond_memory}"
        return Reject(message, "too_many_classes", cause)

    def room_for_evictable(self) -> int:
        """In bytes."""
        least = (1 - SHARE_FOR_CLASSES) * self._settings.max_memory
        return int(max(self._settings.max_memory - self._fixed_bytes, least))

    def _admit_tenant(self, tenant: str) -> bool:
        if bool(tenant) != self._has_tenants:  # its event has waited since before fields.tenant was turned on or off
            return False
        needed = self._layout.tenant_bytes + FEWEST_CLASSES * self._layout.class_bytes
        has_memory = self._fixed_bytes + needed <= SHARE_FOR_TENANTS * self._settings.max_memory
        if self._tenant_count and (self._tenant_count >= self._settings.max_tenants or not has_memory):
            return False
        self._tenant_count += 1
        self._fixed_bytes += needed
        return True

    def _has_memory_for_class(self) -> bool:
        return self._fixed_bytes + self._layout.class_bytes <= SHARE_FOR_CLASSES * self._settings.max_memory
