"""One batch of the join. A change to an id's row teaches the new row and takes back the old one.

With a default label, an event that has none is counted as the default once it is as old as a label would be, and
corrected if one still comes. So all classes are learned at the same pace. Quality and calibration wait until the
event has settled: until nearly all labels of its age have come.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import islice

import numpy as np
from msgspec import structs

from bayesd.config.schema import Labels
from bayesd.engine.admission import Admission
from bayesd.engine.batch import Result
from bayesd.engine.join.join import Join, Watermarks
from bayesd.engine.join.records import (
    LANES,
    EventBundle,
    JoinEntry,
    LabelBundle,
    LabelState,
    Pending,
    bundle_notes,
    own_id,
    pack,
    unpack_label,
    unpack_pending,
)
from bayesd.engine.join.store import IDS_AT_ONCE, PLACES, Bundle, JoinStore, StoredEvent
from bayesd.engine.quality import Published, Tested
from bayesd.events.events import Events
from bayesd.events.labels import LateLabel
from bayesd.events.messages import Reject
from bayesd.model.arrays import Floats
from bayesd.model.delays import Delays
from bayesd.model.erasure import Erasures
from bayesd.model.model import Model
from bayesd.model.tenants import Example

LABEL_OUTCOMES = ("matched", "repeated", "corrected", "withdrawn", "unmatched")
EVENT_OUTCOMES = ("reused_id", "expired", "defaulted", "evicted")
ENTRY_BYTES = 400  # what handling an entry costs beside its own size, such as a dead letter's headers
SETTLED_SHARE = 0.98  # of labels
SETTLING_MARGIN = 1.25  # in case they come a little later than they did
TENANTS_SAMPLED = 200
NEVER_LEARNED = -1  # as a generation
LANE_LEVELS = (np.arange(LANES) + 0.5) / LANES


class Matcher:
    def __init__(
        self, settings: Labels, model: Model, events: Events, admission: Admission, budget: float, result: Result
    ) -> None:
        """The batch's own `events` are learned before what is matched here."""
        self.erasures = Erasures(model.erasures)
        self.to_learn: list[Example] = []
        self.to_undo: list[Example] = []
        self.settled: list[Example] = []
        self.calibrates_at_once = not settings.default
        self._settings, self._model, self._admission, self._result = settings, model, admission, result
        self._learned = Counter(events.tenants[events.labeled.nonzero()[0]].tolist())  # in this batch, by tenant
        self._budget = budget
        self._notes: list[LabelState] = []
        self._to_measure: list[Published] = []
        self._delays: list[tuple[float, float]] = []
        self._attached: list[tuple[float, bool]] = []

    def run(self, join: Join, entries: Sequence[JoinEntry]) -> None:
        by_partition: dict[int, list[JoinEntry]] = {partition: [] for partition in join.stores}
        for entry in entries:
            by_partition[entry.partition].append(entry)
        lane_delays, settling_age = self._ages()
        # A model that rests on unsettled events alone is better calibrated on those than not at all.
        held = [store.extent.events * join.partitions for store in join.stores.values() if not store.progress.settled]
        self.calibrates_at_once |= bool(settling_age == np.inf and self._model.events < max(held, default=0))
        for partition, store in join.stores.items():
            self._read(store, by_partition[partition])
            if not store.progress.deferred:  # a label that is only unread is never late
                # The watermark can lag a backlog by seconds, in which days of labels are learned.
                self._assume_defaults(store, max(join.watermarks.labels, store.extent.newest_label), lane_delays)
                self._settle(store, join.watermarks.labels - settling_age if settling_age < np.inf else -np.inf)
                self._expire(store, join.watermarks, -(-self._settings.max_pending // join.partitions))
            self._result.join_records += ((partition, notes) for notes in bundle_notes(self._notes))
            self._notes = []
        join.has_more = self._budget <= 0
        if self._to_measure:
            self._result.tested.append(Tested.from_published(self._to_measure, self._model))

    def delays(self) -> Delays | None:
        if not self._settings.default or not (self._delays or self._attached):
            return None
        events, labels = np.array(self._delays).reshape(-1, 2).T
        return Delays.of(events, labels, self._settings.window, np.array(self._attached, float).reshape(-1, 2))

    def _ages(self) -> tuple[Floats, float]:
        """At what age each lane's events are counted as the default, and at what age events settle."""
        delays, default = self._model.delays, self._settings.default
        if not default or not delays:
            return np.full(LANES, np.inf), np.inf
        # Some of those counted will turn out not to be the default, so each lane waits that much longer.
        weights = list(map(self._model.class_weights, islice(self._model.tenants, TENANTS_SAMPLED)))
        defaults = sum(each.get(default, 0) for each in weights)
        others = 1 - defaults / sum(sum(each.values()) for each in weights) if defaults else 0.0
        levels = LANE_LEVELS / (1 - min(others, 0.5) * (1 - LANE_LEVELS))
        ages = delays.quantiles(np.append(np.minimum(levels, SETTLED_SHARE), SETTLED_SHARE))
        return ages[:-1], ages[-1] * SETTLING_MARGIN

    def _read(self, store: JoinStore, entries: list[JoinEntry]) -> None:
        while store.progress.deferred and self._budget > 0 and (first := store.first_deferred()):
            store.undefer(first[0])
            self._read_labels(store, *first)
        for _, offset, record in entries:
            if isinstance(record, EventBundle):
                store.add_bundles([(offset, record)])
                self._read_events(store, offset, record)
            elif isinstance(record, LabelBundle):
                store.add_bundles([(offset, record)])
                if store.progress.deferred:
                    store.defer(offset * PLACES, record.labels)
                else:
                    self._read_labels(store, offset * PLACES, record.labels)

    def _read_events(self, store: JoinStore, offset: int, bundle: EventBundle) -> None:
        reused = store.add_events([(offset, bundle)])
        states = {}
        for event, early in store.awaited(offset):
            assert early.waiting
            states[event.id] = self._match(event, _own_state(event), unpack_label(early.waiting))
        for start in range(0, len(reused), IDS_AT_ONCE):
            some = reused[start : start + IDS_AT_ONCE]
            ids = [event.id for event in some]
            events, earlier = store.events(ids), store.labels(ids) | states
            for event in some:
                old = events[event.id]
                state = states[event.id] = earlier[event.id] = self._replace(old, earlier.get(old.id), event)
                events[event.id] = event._replace(pending=state.pending or event.pending)
            store.replace_events(list(events.values()))
        self._note(store, list(states.values()))
        if default := self._settings.default:
            copies = {event.id for event in reused}
            labeled = (label for name, label in zip(bundle.ids, bundle.labels) if label and name not in copies)
            self._attached += ((bundle.arrived, label != default) for label in labeled)

    def _read_labels(self, store: JoinStore, place: int, labels: list[bytes]) -> None:
        """A small label can call up a large event, so what the budget leaves is put off to the next batch."""
        while labels and (self._budget > 0 or not place):  # place 0 stands for nothing deferred
            count = self._affordable(store)
            self._match_labels(store, place, labels[:count])
            place, labels = place + count, labels[count:]
        if labels:
            store.defer(place, labels)

    def _match_labels(self, store: JoinStore, first_place: int, packed_labels: list[bytes]) -> None:
        labels = list(map(unpack_label, packed_labels))
        ids = [late.id for late in labels]
        events, earlier, states = store.events(ids), store.labels(ids), {}
        for place, (late, packed) in enumerate(zip(labels, packed_labels), first_place):
            state = earlier.get(late.id)
            if event := events.get(late.id):
                state = self._match(event, state or _own_state(event), late)
            else:
                if state:
                    self._result.join_outcomes[_change(state.label, late.label)] += 1
                self._budget -= len(packed)
                state = LabelState(late.id, place, late.label, True, self._model.generation, 0, packed)
            states[late.id] = earlier[late.id] = state
        self._note(store, list(states.values()))

    def _match(self, event: StoredEvent, state: LabelState, late: LateLabel) -> LabelState:
        is_erased = self._is_erased(event, late.tenant)
        if late.label and not is_erased and not self._admission.has_room(late.tenant, late.label):
            self._result.rejects.append(self._admission.refusal(late.message, late.tenant))
            return state
        given = None if state.assumed else state.label
        first = not state.late and not given
        self._result.join_outcomes["matched" if first and late.label else _change(given, late.label)] += 1
        label, pending = late.label or self._settings.default, self._open(event)
        if first and late.label:
            self._first_label(event, late.label, pending, late.arrived)
        if label != state.label:
            self._undo(event, state, pending)
            state = self._learn(event, label, pending)
        return state._replace(late=True, assumed=bool(label) and not late.label)

    def _replace(self, old: StoredEvent, state: LabelState | None, new: StoredEvent) -> LabelState:
        """The newer event's features stand. The label stays, unless the event brings one that may replace it."""
        self._result.join_outcomes["reused_id"] += 1
        state, before, sent = state or _own_state(old), self._open(old), self._open(new)
        self._undo(old, state, before)
        if self._is_erased(old, before.tenant):
            return _own_state(new)
        pending = sent
        if sent.unchanged or (sent.published is None and before.published is not None):
            features = sent.features | {name: before.features.get(name) for name in sent.unchanged}
            prediction = before if sent.published is None else sent
            pending = structs.replace(sent, features=features, published=prediction.published, label=prediction.label)
        own = bool(new.label) and not state.late
        if new.label and own and (state.assumed or not state.label) and new.label != self._settings.default:
            self._delays.append((before.arrived, sent.arrived))
        if own and not sent.unchanged:
            state = _own_state(new)
        else:
            self._undo(new, _own_state(new), sent)
            if own or not self.erasures.of_class(sent.tenant, state.label or "", state.generation):
                learned = self._learn(new, new.label if own else state.label, pending)
            else:
                learned = state._replace(place=new.place, pending=None)
            state = learned._replace(late=state.late, assumed=state.assumed and not own)
        return state if pending is sent else state._replace(pending=pack(pending))

    def _assume_defaults(self, store: JoinStore, now: float, delays: Floats) -> None:
        cutoffs = [now - delay if delay < np.inf else -np.inf for delay in delays.tolist()]
        while self._budget > 0 and delays[0] < np.inf:
            if not (found := store.unlabeled(cutoffs, self._affordable(store))):
                return
            store.dequeue([place for place, event in found if not event])
            self._note(store, [self._assume(event, self._open(event)) for _, event in found if event])

    def _settle(self, store: JoinStore, cutoff: float) -> None:
        while self._budget > 0 and cutoff > -np.inf:
            due = self._oldest(store, store.progress.settled, cutoff, excess=0)
            if not due:
                return
            self._settle_before(store, due[-1].offset + 1, assume=True)

    def _expire(self, store: JoinStore, watermarks: Watermarks, max_entries: int) -> None:
        """Closes the bundles whose window has ended, then any over the size cap."""
        for on_time, cutoff in ((True, watermarks.inputs - self._settings.window), (False, -np.inf)):
            while self._budget > 0 and (on_time or store.extent.entries > max_entries):
                excess = 0 if on_time else store.extent.entries - max_entries
                if not (due := self._oldest(store, store.progress.closed, cutoff, excess)):
                    break
                self._budget -= sum(bundle.bytes for bundle in due)
                self._close(store, due[-1].offset + 1, on_time)
        if not store.extent.entries and store.progress.closed < store.extent.cursor:  # only notes are left
            store.close_before(store.extent.cursor)

    def _oldest(self, store: JoinStore, start: int, cutoff: float, excess: int) -> list[Bundle]:
        """Those that arrived before `cutoff` or hold `excess` entries: as many as the budget allows, or else one."""
        due: list[Bundle] = []
        cost = 0
        for limit in (1, IDS_AT_ONCE):
            for bundle in store.bundles_from(due[-1].offset + 1 if due else start, limit):
                cost += bundle.bytes + ENTRY_BYTES * bundle.size
                if (bundle.arrived >= cutoff and excess <= 0) or (due and cost > self._budget):
                    return due
                due.append(bundle)
                excess -= bundle.size
        return due

    def _settle_before(self, store: JoinStore, end: int, assume: bool) -> None:
        states = []
        for event, known in store.events_between(store.progress.settled, end):
            state, pending = known or _own_state(event), self._open(event)
            if assume and not state.label:
                states.append(state := self._assume(event, pending)._replace(late=state.late))
            if state.label:
                self._measure(event, state.label, pending)
                if self._is_held(state, pending.tenant):
                    self.settled.append(_example(event, state.label, pending, state.events))
        self._note(store, states)
        store.settle_before(end)

    def _close(self, store: JoinStore, end: int, on_time: bool) -> None:
        default = self._settings.default
        outcome = "evicted" if not on_time else "defaulted" if default else "expired"
        self._result.join_outcomes[outcome] += store.count_before(end, never_late=bool(default))
        if default and end > store.progress.settled:
            # An evicted event is cut off as young as its label would be, so it gets no default that isn't due.
            self._settle_before(store, end, assume=on_time)
        cause = "within labels.window" if on_time else "before labels.max_pending was reached"
        for late in map(unpack_label, store.waiting_before(end)):
            self._budget -= ENTRY_BYTES
            self._result.join_outcomes["unmatched"] += 1
            self._result.rejects.append(Reject(late.message, "unmatched_label", f"no event with this id came {cause}"))
        store.close_before(end)

    def _affordable(self, store: JoinStore) -> int:
        """How many events may be fetched at once."""
        return int(np.clip(self._budget / (store.extent.largest + ENTRY_BYTES), 1, IDS_AT_ONCE))

    def _open(self, event: StoredEvent) -> Pending:
        self._budget -= len(event.pending) + ENTRY_BYTES
        return unpack_pending(event.pending)

    def _first_label(self, event: StoredEvent, label: str, pending: Pending, arrived: float) -> None:
        self._result.label_delays.append(max(arrived - pending.arrived, 0))
        if not self._settings.default:
            self._measure(event, label, pending)
        elif label != self._settings.default:
            self._delays.append((pending.arrived, arrived))

    def _measure(self, event: StoredEvent, label: str, pending: Pending) -> None:
        if pending.published is not None and not self._is_erased(event, pending.tenant):
            event_id = own_id(pending.tenant, event.id)
            self._to_measure.append(Published(pending.tenant, event_id, label, pending.decided(), pending.published))

    def _assume(self, event: StoredEvent, pending: Pending) -> LabelState:
        return self._learn(event, self._settings.default, pending)._replace(assumed=True)

    def _learn(self, event: StoredEvent, label: str | None, pending: Pending) -> LabelState:
        tenant, generation, number = pending.tenant, NEVER_LEARNED, 0
        if label and not self._is_erased(event, tenant) and self._admission.has_room(tenant, label):
            self._learned[tenant] += 1
            generation, number = self._model.generation, self._model.tenant(tenant).events + self._learned[tenant]
            self.to_learn.append(_example(event, label, pending, number))
        return LabelState(event.id, event.place, label, False, generation, number, None)

    def _undo(self, event: StoredEvent, state: LabelState, pending: Pending) -> None:
        if state.label and self._is_held(state, pending.tenant):
            self.to_undo.append(_example(event, state.label, pending, state.events))

    def _is_held(self, state: LabelState, tenant: str) -> bool:
        """Whether what a label taught is still in the model, and neither replaced by an import nor forgotten."""
        is_replaced = state.generation < self._model.imported_at
        return not is_replaced and not self.erasures.of_class(tenant, state.label or "", state.generation)

    def _is_erased(self, event: StoredEvent, tenant: str) -> bool:
        return self.erasures.of_tenant(tenant, event.generation)

    def _note(self, store: JoinStore, states: list[LabelState]) -> None:
        store.put_labels(states)
        self._notes += states


def _example(event: StoredEvent, label: str, pending: Pending, learned_at: int) -> Example:
    return Example(label, pending.features, pending.weight, pending.time, learned_at, pending.tenant, event.generation)


def _own_state(event: StoredEvent) -> LabelState:
    return LabelState(event.id, event.place, event.label, False, event.generation, event.events, None)


def _change(old: str | None, new: str | None) -> str:
    return "repeated" if old == new else "corrected" if new else "withdrawn"
