"""One batch of the join: events meet their late labels, and then those that still wait grow older."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec import structs

from bayesd.events.events import Events
from bayesd.events.labels import LateLabel
from bayesd.join.ageing import Ageing
from bayesd.join.join import Join
from bayesd.join.lessons import Limits, followed_by, own_state
from bayesd.join.recent import RecentEvents
from bayesd.join.records import (
    NEVER_LEARNED,
    PLACES,
    EventBundle,
    JoinEntry,
    KeptEvent,
    LabelBundle,
    LabelState,
    Lesson,
    pack,
    unpack_label,
    unpack_pending,
)
from bayesd.join.store import IDS_AT_ONCE, JoinStore, StoredEvent
from bayesd.join.work import Work
from bayesd.model.label_delays import Arrivals, Delays
from bayesd.model.model import Model

LABEL_OUTCOMES = ("matched", "repeated", "corrected", "withdrawn", "unmatched")
EVENT_OUTCOMES = ("reused_id", "expired", "defaulted", "evicted")


class Matcher:
    def __init__(self, join: Join, model: Model, events: Events, limits: Limits, budget: float) -> None:
        self._work = Work(join, model, events, limits, budget)
        self.matches = self._work.matches
        self.recent = RecentEvents(self._work)
        self._arrivals: defaultdict[str, Arrivals] = defaultdict(lambda: Arrivals([], []))  # by tenant

    def run(self, entries: Sequence[JoinEntry]) -> None:
        join = self._work.join
        by_partition: dict[int, list[JoinEntry]] = {partition: [] for partition in join.stores}
        for entry in entries:
            by_partition[entry.partition].append(entry)
        for partition, store in join.stores.items():
            self._read(store, by_partition[partition])
            if not store.progress.deferred:  # a label that is only unread is never late
                Ageing(self._work).run(store)
            self._work.finish_partition(partition)
        join.has_more = self._work.budget <= 0

    def delays(self) -> dict[str, Delays]:
        """By tenant, how long this batch's labels took, if a default label needs to know."""
        if not self._work.default:
            return {}
        return {tenant: Delays.of(own, self._work.join.settings.window) for tenant, own in self._arrivals.items()}

    def _read(self, store: JoinStore, entries: list[JoinEntry]) -> None:
        while store.progress.deferred and self._work.budget > 0 and (first := store.first_deferred()):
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
                late = structs.replace(late, generation=early.lesson.generation)
            states[event.id] = self._match(event, own_state(event), late)
        for start in range(0, len(reused), IDS_AT_ONCE):
            self._read_reused(store, reused[start : start + IDS_AT_ONCE], states)
        self._work.note(store, list(states.values()))
        if self._work.default:
            copies = {event.id for event in reused}
            for event_id, label, pending in zip(bundle.ids, bundle.labels, bundle.pending):
                if label and event_id not in copies:
                    arrivals = self._arrivals[unpack_pending(pending).tenant]
                    arrivals.attached.append((bundle.arrived, label != self._work.default))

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
        while labels and (self._work.budget > 0 or not place):  # place 0 stands for nothing deferred
            count = self._work.affordable(store)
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
            self._work.budget -= len(packed)
            lesson = Lesson(late.label, self._work.model.generation, 0)
            states[late.id] = LabelState(late.id, place, lesson, is_late=True, waiting=packed)
        self._work.note(store, list(states.values()))

    def _match(self, event: StoredEvent, state: LabelState, late: LateLabel) -> LabelState:
        """The row's new state, now that this label has come for its event.

        A first label is learned. A correction takes back what the model holds, and is learned. A withdrawal does the
        same with the default, if there is one. A repeat changes nothing, unless a rollback has undone the first.
        """
        erasures = self._work.model.erasures
        if late.generation is not None and erasures.of_class(late.tenant, late.label or "", late.generation):
            return state  # its class or its tenant was forgotten while it waited
        limits = self._work.limits
        would_teach = late.weight != 0 and not self._work.lessons.is_erased(event, late.tenant)
        if late.label and would_teach and not limits.has_room(late.tenant, late.label):
            self.matches.rejects.append(limits.refusal(late.message, late.tenant))
            return state

        pending = self._work.open(event)
        held = self._work.lessons.held(state, late.tenant)
        given = None if state.is_assumed else state.lesson.label
        is_first = not state.is_late and not given
        if is_first and late.label and late.weight != 0:
            self._note_first_label(event, pending, late)

        label = late.label or self._work.default_for(late.tenant)
        # After a rollback, the model may hold an earlier lesson than the row's latest, or none.
        is_unchanged = held is state.lesson and (label, late.weight) == (held.label, held.weight)
        if not is_unchanged:
            was_wrong = held is not None and held.label != label and not state.is_assumed
            self._work.lessons.queue_undo(event, pending, held, was_wrong)
            into = self.matches.revisable if held else self._work.first_label_queue(late.tenant)
            state = followed_by(state, self._work.lessons.queue_lesson(into, event, pending, label, late.weight))

        is_learned_anew = not held and state.lesson.generation != NEVER_LEARNED
        is_match = late.label and (is_first or (given == late.label and is_learned_anew))
        self.matches.outcomes["matched" if is_match else _change(given, late.label)] += 1
        return structs.replace(state, is_late=True, is_assumed=bool(label) and not late.label)

    def _replace(self, old: StoredEvent, state: LabelState, new: StoredEvent) -> LabelState:
        """The newer event's features stand. The label stays, unless the event brings one that may replace it."""
        self.matches.outcomes["reused_id"] += 1
        before = self._work.open(old)
        sent = self._work.open(new)
        held = self._work.lessons.held(state, before.tenant)
        brings_label = bool(new.label) and not state.is_late
        had_label = bool(state.lesson.label) and not state.is_assumed
        self._work.lessons.queue_undo(
            old, before, held, was_wrong=brings_label and had_label and new.label != state.lesson.label
        )
        if self._work.lessons.is_erased(old, before.tenant):
            return own_state(new)

        if brings_label and not had_label and new.label != self._work.default and not self._work.is_flagged(before):
            self._arrivals[sent.tenant].late.append((before.arrived, sent.arrived))
        pending = _combined(before, sent)
        if brings_label and not sent.unchanged:
            replaced = own_state(new)  # which the batch that read it has learned
        else:
            self._work.lessons.queue_undo(
                new, sent, self._work.lessons.held(own_state(new), sent.tenant), was_wrong=False
            )
            lesson = own_state(new).lesson if brings_label else state.lesson
            if brings_label or not self._work.model.erasures.of_class(
                sent.tenant, lesson.label or "", lesson.generation
            ):
                lesson = self._work.lessons.queue_lesson(
                    self.matches.revisable, new, pending, lesson.label, lesson.weight
                )
            replaced = LabelState(new.id, new.place, lesson, state.is_late, state.is_assumed and not brings_label)
        return replaced if pending is sent else structs.replace(replaced, pending=pack(pending))

    def _note_first_label(self, event: StoredEvent, pending: KeptEvent, late: LateLabel) -> None:
        self.matches.label_delays.append(max(late.arrived - pending.arrived, 0))
        if not self._work.default:
            self._work.measure(event, pending, late.label or "")
        # A flagged event may be reviewed at once. That says nothing of how long the others wait.
        elif late.label != self._work.default and not self._work.is_flagged(pending):
            self._arrivals[pending.tenant].late.append((pending.arrived, late.arrived))


def _combined(before: KeptEvent, sent: KeptEvent) -> KeptEvent:
    """An event that was sent again keeps the features that it left out, and the prediction that it didn't get."""
    if not sent.unchanged and (sent.published is not None or before.published is None):
        return sent
    features = sent.features | {name: before.features.get(name) for name in sent.unchanged}
    predicted = before if sent.published is None else sent
    return structs.replace(sent, features=features, published=predicted.published, decided=predicted.decided)


def _change(old: str | None, new: str | None) -> str:
    if old == new:
        return "repeated"
    return "corrected" if new else "withdrawn"
