"""What the steps of one batch of the join share: a budget of bytes, and what they have found so far."""

import math

import numpy as np

from bayesd.events.events import Events
from bayesd.features.examples import Example
from bayesd.join import defaults
from bayesd.join.join import Join
from bayesd.join.lessons import Lessons, Limits, Matches, Published
from bayesd.join.records import KeptEvent, LabelState, bundle_notes, own_id, unpack_pending
from bayesd.join.store import IDS_AT_ONCE, JoinStore, StoredEvent
from bayesd.model.model import Model

ENTRY_BYTES = 400  # what handling an entry costs beside its own size, such as a dead letter's headers


class Work:
    def __init__(self, join: Join, model: Model, events: Events, limits: Limits, budget: float) -> None:
        """The batch's own `events` are learned before what is matched here."""
        self.matches = Matches()
        self.join = join
        self.default = join.settings.default
        self.model = model
        self.limits = limits
        self.budget = budget
        self.lessons = Lessons(model, events, limits, self.matches)
        self._ages: dict[str, defaults.Ages] = {}
        self._first_label_queues: dict[str, list[Example]] = {}
        self._notes: list[LabelState] = []
        self._settled: dict[str, int] = {}

    def ages(self, tenant: str) -> defaults.Ages:
        if tenant not in self._ages:
            self._ages[tenant] = defaults.ages(self.model, tenant, self.default or "")
        return self._ages[tenant]

    def first_label_queue(self, tenant: str) -> list[Example]:
        """Where an event goes when it is learned for the first time."""
        if tenant not in self._first_label_queues:
            is_final = self._calibrates_at_once(tenant)
            self._first_label_queues[tenant] = self.matches.first_labels if is_final else self.matches.revisable
        return self._first_label_queues[tenant]

    def measure(self, event: StoredEvent, pending: KeptEvent, label: str) -> None:
        if pending.published is not None and not self.lessons.is_erased(event, pending.tenant):
            event_id = own_id(pending.tenant, event.id)
            self.matches.published.append(
                Published(pending.tenant, event_id, label, pending.decided, pending.published)
            )

    def default_for(self, tenant: str) -> str | None:
        """Only a real label creates a tenant, or else any stray event would."""
        return None if tenant and self.limits.is_new(tenant) else self.default

    def is_flagged(self, pending: KeptEvent) -> bool:
        """Whether it was published as another class than the default."""
        return pending.decided not in (None, self.default)

    def affordable(self, store: JoinStore) -> int:
        """How many events may be fetched at once."""
        return int(np.clip(self.budget / (store.extent.largest + ENTRY_BYTES), 1, IDS_AT_ONCE))

    def open(self, event: StoredEvent) -> KeptEvent:
        self.budget -= len(event.pending) + ENTRY_BYTES
        return unpack_pending(event.pending)

    def note(self, store: JoinStore, states: list[LabelState]) -> None:
        store.put_labels(states)
        self._notes += states

    def note_settled(self, store: JoinStore, tenant: str, end: int) -> None:
        store.unsettled.settle(tenant, end)
        self._settled[tenant] = end

    def finish_partition(self, partition: int) -> None:
        self.matches.notes += ((partition, notes) for notes in bundle_notes(self._notes, self._settled))
        self._notes = []
        self._settled = {}

    def _calibrates_at_once(self, tenant: str) -> bool:
        """With a default label it waits for events to settle, unless the tenant rests on unsettled ones alone."""
        if not self.default:
            return True
        if self.ages(tenant).settled < math.inf:
            return False
        by_partition = (store.unsettled.progress(tenant) for store in self.join.stores.values())
        unsettled = max((own.events for own in by_partition if not own.has_settled), default=0)
        return self.model.tenant(tenant).events < unsettled * self.join.partitions
