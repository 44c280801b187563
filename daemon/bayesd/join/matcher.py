"""One batch of the join, within a budget of bytes: events meet their labels, defaults fall due, and windows close."""

import math
from collections.abc import Container, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import structs

from bayesd.events.events import Events
from bayesd.events.labels import LateLabel
from bayesd.events.messages import Reject
from bayesd.features.examples import Example
from bayesd.join import defaults
from bayesd.join.join import Join
from bayesd.join.lessons import Lessons, Limits, Matches, Published, example_of, followed_by, own_state
from bayesd.join.records import (
    NEVER_LEARNED,
    EventBundle,
    JoinEntry,
    LabelBundle,
    LabelState,
    Lesson,
    Pending,
    bundle_notes,
    join_id,
    own_id,
    pack,
    unpack_label,
    unpack_pending,
)
from bayesd.join.store import IDS_AT_ONCE, PLACES, Bundle, JoinStore, StoredEvent
from bayesd.model.label_delays import Delays
from bayesd.model.model import Model
from bayesd.numeric.arrays import Ints

LABEL_OUTCOMES = ("matched", "repeated", "corrected", "withdrawn", "unmatched")
EVENT_OUTCOMES = ("reused_id", "expired", "defaulted", "evicted")
ENTRY_BYTES = 400  # what handling an entry costs beside its own size, such as a dead letter's headers
RECENT_EVENTS = 40_000  # that a repair of the calibration chooses from
REPAIR_BYTES = 8 << 20


class RecentLabels(NamedTuple):
    """A tenant's newest events whose labels are final, in the partitions that this driver owns."""

    stores: list[JoinStore]
    ids: list[str]
    labels: list[str]
    stands_for: float  # events, over all partitions


class Matcher:
    def __init__(self, join: Join, model: Model, events: Events, limits: Limits, budget: float) -> None:
        """The batch's own `events` are learned before what is matched here."""
        self.matches = Matches()
        self._join = join
        self._default = join.settings.default
        self._model = model
        self._limits = limits
        self._budget = budget
        self._lessons = Lessons(model, events, limits, self.matches)
        self._ages = defaults.ages(model, self._default)
        self._first_labels = self.matches.first_labels if self._calibrates_at_once() else self.matches.revisable
        self._notes: list[LabelState] = []
        self._delays: list[tuple[float, float]] = []  # when an event arrived, and when its label did
        self._attached: list[
            tuple[float, bool]
        ] = []  # when one came with its label, and whether that isn't the default

    def run(self, entries: Sequence[JoinEntry]) -> None:
        by_partition: dict[int, list[JoinEntry]] = {partition: [] for partition in self._join.stores}
        for entry in entries:
            by_partition[entry.partition].append(entry)
        for partition, store in self._join.stores.items():
            self._read(store, by_partition[partition])
            if not store.progress.deferred:  # a label that is only unread is never late
                self._assume_defaults(store)
                self._settle(store)
                self._expire(store)
            self.matches.notes += ((partition, notes) for notes in bundle_notes(self._notes))
            self._notes = []
        self._join.has_more = self._budget <= 0

    def delays(self) -> Delays | None:
        """How long this batch's labels took, if a default label needs to know."""
        if not self._default or not (self._delays or self._attached):
            return None
        return Delays.of(self._delays, self._attached, self._join.settings.window)

    def recent_labels(self, tenant: str, classes: Container[str]) -> RecentLabels:
        found = RecentLabels([], [], [], 0.0)
        stores = self._join.stores.values()
        for store in stores:
            before = store.progress.settled if self._default else math.inf
            for event_id, label in store.recent_labels(join_id(tenant, ""), before, RECENT_EVENTS // len(stores)):
                if label and label in classes:
                    found.stores.append(store)
                    found.ids.append(event_id)
                    found.labels.append(label)
        return found._replace(stands_for=len(found.ids) * self._join.partitions / len(stores))

    def examples_of(self, recent: RecentLabels, chosen: Ints) -> list[Example]:
        """Those of the chosen that the model holds. Fewer are taken if they are large."""
        examples = []
        largest = max((store.extent.largest for store in set(recent.stores)), default=1)
        chosen = chosen[:: math.ceil(len(chosen) * min(largest, REPAIR_BYTES // 200) / REPAIR_BYTES) or 1]
        for store in self._join.stores.values():
            ids = [recent.ids[place] for place in chosen.tolist() if recent.stores[place] is store]
            states = store.labels(ids)
            for event in store.events(ids).values():
                pending = unpack_pending(event.pending)
                if held := self._lessons.held(states.get(event.id) or own_state(event), pending.tenant):
                    examples.append(example_of(event, pending, held))
        return examples

    def _calibrates_at_once(self) -> bool:
        """With a default label it waits for events to settle, unless the model rests on unsettled ones alone."""
        if not self._default:
            return True
        unsettled = [store.extent.events for store in self._join.stores.values() if not store.progress.settled]
        return self._ages.settled == math.inf and self._model.events < max(unsettled, default=0) * self._join.partitions

    def _read(self, store: JoinStore, entries: list[JoinEntry]) -> None:
        while store.progress.deferred and self._budget > 0 and (first := store.first_deferred()):
            place, labels = first
            store.undefer(place)
            self._read_labels(store, place, labels)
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
            late = unpack_label(early.waiting or b"")
            if late.generation is None:  # formats 1 to 3 didn't stamp labels
                late = late._replace(generation=early.lesson.generation)
            states[event.id] = self._match(event, own_state(event), late)
        for start in range(0, len(reused), IDS_AT_ONCE):
            self._read_reused(store, reused[start : start + IDS_AT_ONCE], states)
        self._note(store, list(states.values()))
        if self._default:
            copies = {event.id for event in reused}
            for event_id, label in zip(bundle.ids, bundle.labels):
                if label and event_id not in copies:
                    self._attached.append((bundle.arrived, label != self._default))

    def _read_reused(self, store: JoinStore, reused: list[StoredEvent], states: dict[str, LabelState]) -> None:
        """For events whose id is taken. Their rows' new states go into `states`."""
        ids = [event.id for event in reused]
        events = store.events(ids)
        stored_states = store.labels(ids)
        for event in reused:
            old = events[event.id]
            state = self._replace(old, states.get(old.id) or stored_states.get(old.id) or own_state(old), event)
            states[event.id] = state
            events[event.id] = event._replace(pending=state.pending or event.pending)
        store.replace_events(list(events.values()))

    def _read_labels(self, store: JoinStore, place: int, labels: list[bytes]) -> None:
        """A small label can call up a large event, so what the budget leaves is put off to the next batch."""
        while labels and (self._budget > 0 or not place):  # place 0 stands for nothing deferred
            count = self._affordable(store)
            self._match_labels(store, place, labels[:count])
            place += count
            labels = labels[count:]
        if labels:
            store.defer(place, labels)

    def _match_labels(self, store: JoinStore, first_place: int, packed_labels: list[bytes]) -> None:
        labels = list(map(unpack_label, packed_labels))
        ids = [late.id for late in labels]
        events = store.events(ids)
        states = store.labels(ids)
        for place, (late, packed) in enumerate(zip(labels, packed_labels), first_place):
            state = states.get(late.id)
            if event := events.get(late.id):
                states[late.id] = self._match(event, state or own_state(event), late)
                continue
            if state:
                self.matches.outcomes[_change(state.lesson.label, late.label)] += 1
            self._budget -= len(packed)
            lesson = Lesson(late.label, self._model.generation, 0)
            states[late.id] = LabelState(late.id, place, lesson, is_late=True, waiting=packed)
        self._note(store, list(states.values()))

    def _match(self, event: StoredEvent, state: LabelState, late: LateLabel) -> LabelState:
        """The row's new state, now that this label has come for its event."""
        if late.generation is not None and self._model.erasures.of_class(
            late.tenant, late.label or "", late.generation
        ):
            return state  # its class or its tenant was forgotten while it waited
        is_erased = self._lessons.is_erased(event, late.tenant)
        if late.label and late.weight != 0 and not is_erased and not self._limits.has_room(late.tenant, late.label):
            self.matches.rejects.append(self._limits.refusal(late.message, late.tenant))
            return state

        pending = self._open(event)
        held = self._lessons.held(state, late.tenant)
        given = None if state.is_assumed else state.lesson.label
        is_first = not state.is_late and not given
        if is_first and late.label and late.weight != 0:
            self._note_first_label(event, pending, late)

        label = late.label or self._default_for(late.tenant)
        is_unchanged = held is state.lesson and (label, late.weight) == (held.label, held.weight)
        if not is_unchanged:
            self._lessons.take_back(event, pending, held, was_wrong=not state.is_assumed)
            into = self.matches.revisable if held else self._first_labels
            state = followed_by(state, self._lessons.teach(into, event, pending, label, late.weight))

        is_learned_anew = not held and state.lesson.generation != NEVER_LEARNED
        is_match = late.label and (is_first or (given == late.label and is_learned_anew))
        self.matches.outcomes["matched" if is_match else _change(given, late.label)] += 1
        return state._replace(is_late=True, is_assumed=bool(label) and not late.label)

    def _replace(self, old: StoredEvent, state: LabelState, new: StoredEvent) -> LabelState:
        """The newer event's features stand. The label stays, unless the event brings one that may replace it."""
        self.matches.outcomes["reused_id"] += 1
        before = self._open(old)
        sent = self._open(new)
        held = self._lessons.held(state, before.tenant)
        brings_label = bool(new.label) and not state.is_late
        had_label = bool(state.lesson.label) and not state.is_assumed
        self._lessons.take_back(
            old, before, held, was_wrong=brings_label and had_label and new.label != state.lesson.label
        )
        if self._lessons.is_erased(old, before.tenant):
            return own_state(new)

        if brings_label and not had_label and new.label != self._default and not self._is_flagged(before):
            self._delays.append((before.arrived, sent.arrived))
        pending = _combined(before, sent)
        if brings_label and not sent.unchanged:
            replaced = own_state(new)  # which the batch that read it has learned
        else:
            self._lessons.take_back(new, sent, self._lessons.held(own_state(new), sent.tenant), was_wrong=False)
            lesson = own_state(new).lesson if brings_label else state.lesson
            if brings_label or not self._model.erasures.of_class(sent.tenant, lesson.label or "", lesson.generation):
                lesson = self._lessons.teach(self.matches.revisable, new, pending, lesson.label, lesson.weight)
            replaced = LabelState(new.id, new.place, lesson, state.is_late, state.is_assumed and not brings_label)
        return replaced if pending is sent else replaced._replace(pending=pack(pending))

    def _assume_defaults(self, store: JoinStore) -> None:
        if self._ages.by_lane[0] == math.inf:
            return
        # The watermark can lag a backlog by seconds, in which days of labels are learned.
        now = max(self._join.watermarks.labels, store.extent.newest_label)
        cutoffs = [now - age if age < math.inf else -math.inf for age in self._ages.by_lane]
        while self._budget > 0 and (due := store.unlabeled(cutoffs, self._affordable(store))):
            store.dequeue([place for place, _ in due])
            states = []
            for event in filter(None, (event for _, event in due)):
                pending = self._open(event)
                # The model's own suspicion is no ground to learn the default. Such an event waits until it settles.
                if not self._is_flagged(pending) and self._default_for(pending.tenant):
                    states.append(self._assume(event, own_state(event), pending))
            self._note(store, states)

    def _settle(self, store: JoinStore) -> None:
        if self._ages.settled == math.inf:
            return
        cutoff = self._join.watermarks.labels - self._ages.settled
        while self._budget > 0 and (due := self._oldest(store, store.progress.settled, cutoff, excess=0)):
            self._settle_before(store, due[-1].offset + 1, assumes_default=True)

    def _expire(self, store: JoinStore) -> None:
        """Closes the bundles whose window has ended, and then any that are over the size cap."""
        cutoff = self._join.watermarks.inputs - self._join.settings.window
        while self._budget > 0 and (due := self._oldest(store, store.progress.closed, cutoff, excess=0)):
            self._close(store, due, is_on_time=True)
        most_entries = math.ceil(self._join.settings.max_pending / self._join.partitions)
        while self._budget > 0 and (excess := store.extent.entries - most_entries) > 0:
            if not (due := self._oldest(store, store.progress.closed, -math.inf, excess)):
                break
            self._close(store, due, is_on_time=False)
        if not store.extent.entries and store.progress.closed < store.extent.cursor:  # only notes are left
            store.close_before(store.extent.cursor)

    def _oldest(self, store: JoinStore, start: int, cutoff: float, excess: int) -> list[Bundle]:
        """Those that arrived before `cutoff` or hold `excess` entries: as many as the budget allows, or else one."""
        due: list[Bundle] = []
        cost = 0
        for limit in (1, IDS_AT_ONCE):  # as a rule none is due, so one is fetched first
            for bundle in store.bundles_from(due[-1].offset + 1 if due else start, limit):
                cost += bundle.bytes + ENTRY_BYTES * bundle.size
                if (bundle.arrived >= cutoff and excess <= 0) or (due and cost > self._budget):
                    return due
                due.append(bundle)
                excess -= bundle.size
        return due

    def _settle_before(self, store: JoinStore, end: int, assumes_default: bool) -> None:
        states = []
        for event, stored_state in store.events_between(store.progress.settled, end):
            state = stored_state or own_state(event)
            pending = self._open(event)
            if state.lesson.weight == 0:  # its outcome is unknown
                continue
            if assumes_default and not state.lesson.label and self._default_for(pending.tenant):
                state = self._assume(event, state, pending)
                states.append(state)
            if state.lesson.label:
                self._measure(event, pending, state.lesson.label)
            if held := self._lessons.held(state, pending.tenant):
                self.matches.settled.append(example_of(event, pending, held))
        self._note(store, states)
        store.settle_before(end)

    def _close(self, store: JoinStore, bundles: list[Bundle], is_on_time: bool) -> None:
        self._budget -= sum(bundle.bytes for bundle in bundles)
        end = bundles[-1].offset + 1
        outcome = "evicted" if not is_on_time else "defaulted" if self._default else "expired"
        self.matches.outcomes[outcome] += store.count_unlabeled_before(end)
        if self._default and end > store.progress.settled:
            # An evicted event is cut off as young as its label would be, so it gets no default that isn't due.
            self._settle_before(store, end, assumes_default=is_on_time)
        when = "within labels.window" if is_on_time else "before labels.max_pending was reached"
        for late in map(unpack_label, store.waiting_before(end)):
            self._budget -= ENTRY_BYTES
            self.matches.outcomes["unmatched"] += 1
            self.matches.rejects.append(Reject(late.message, "unmatched_label", f"no event with this id came {when}"))
        store.close_before(end)

    def _note_first_label(self, event: StoredEvent, pending: Pending, late: LateLabel) -> None:
        self.matches.label_delays.append(max(late.arrived - pending.arrived, 0))
        if not self._default:
            self._measure(event, pending, late.label or "")
        # A flagged event may be reviewed at once. That says nothing of how long the others wait.
        elif late.label != self._default and not self._is_flagged(pending):
            self._delays.append((pending.arrived, late.arrived))

    def _measure(self, event: StoredEvent, pending: Pending, label: str) -> None:
        if pending.published is not None and not self._lessons.is_erased(event, pending.tenant):
            event_id = own_id(pending.tenant, event.id)
            self.matches.published.append(Published(pending.tenant, event_id, label, pending.label, pending.published))

    def _assume(self, event: StoredEvent, state: LabelState, pending: Pending) -> LabelState:
        self._lessons.take_back(event, pending, self._lessons.held(state, pending.tenant), was_wrong=False)
        lesson = self._lessons.teach(self._first_labels, event, pending, self._default)
        return followed_by(state, lesson)._replace(is_assumed=True)

    def _default_for(self, tenant: str) -> str | None:
        """Only a real label creates a tenant, or else any stray event would."""
        return None if tenant and self._limits.is_new(tenant) else self._default

    def _is_flagged(self, pending: Pending) -> bool:
        """Whether it was published as another class than the default."""
        return pending.label not in (None, self._default)

    def _affordable(self, store: JoinStore) -> int:
        """How many events may be fetched at once."""
        return int(np.clip(self._budget / (store.extent.largest + ENTRY_BYTES), 1, IDS_AT_ONCE))

    def _open(self, event: StoredEvent) -> Pending:
        self._budget -= len(event.pending) + ENTRY_BYTES
        return unpack_pending(event.pending)

    def _note(self, store: JoinStore, states: list[LabelState]) -> None:
        store.put_labels(states)
        self._notes += states


def _combined(before: Pending, sent: Pending) -> Pending:
    """An event that was sent again keeps the features that it left out, and the prediction that it didn't get."""
    if not sent.unchanged and (sent.published is not None or before.published is None):
        return sent
    features = sent.features | {name: before.features.get(name) for name in sent.unchanged}
    predicted = before if sent.published is None else sent
    return structs.replace(sent, features=features, published=predicted.published, label=predicted.label)


def _change(old: str | None, new: str | None) -> str:
    if old == new:
        return "repeated"
    return "corrected" if new else "withdrawn"
