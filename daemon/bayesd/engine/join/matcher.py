"""One batch of the join. A change to an id's row teaches the new row and takes back the old one."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from bayesd.engine.engine import Engine
from bayesd.engine.join.records import (
    EventBundle,
    JoinRecord,
    LabelBundle,
    LabelState,
    Pending,
    Stamp,
    unpack_label,
    unpack_pending,
)
from bayesd.engine.join.store import PLACES, JoinStore, StoredEvent
from bayesd.engine.quality import Tested
from bayesd.events.events import Events
from bayesd.events.labels import LateLabel
from bayesd.events.messages import Reject
from bayesd.model.coded import Coded
from bayesd.model.delta import Delta
from bayesd.model.model import Model

CLOSED_AT_ONCE = 20_000
LABEL_RESULTS = ("matched", "repeated", "corrected", "withdrawn", "unmatched")
EVENT_RESULTS = ("reused_id", "expired", "defaulted", "evicted")


@dataclass
class Joined:
    deltas: list[Delta] = field(default_factory=list)
    notes: dict[JoinStore, list[LabelState]] = field(default_factory=dict)
    rejects: list[Reject] = field(default_factory=list)
    tested: list[Tested] = field(default_factory=list)
    delays: list[float] = field(default_factory=list)
    results: Counter[str] = field(default_factory=Counter)
    learned: Counter[str] = field(default_factory=Counter)


class Matcher:
    def __init__(self, engine: Engine, model: Model, generation: int) -> None:
        assert engine.config.labels
        self._settings = engine.config.labels
        self._engine = engine
        self._model = model
        self._stamp = Stamp(generation, model.events)
        self._has_room = engine.class_guard(model)
        self._joined = Joined()
        self._to_learn: list[tuple[str, Pending]] = []
        self._to_undo: list[tuple[str, Pending]] = []
        self._to_measure: list[tuple[str, dict[str, float]]] = []

    def read(self, store: JoinStore, offset: int, record: JoinRecord) -> None:
        if isinstance(record, EventBundle):
            store.add_bundle(offset, record)
            self._read_events(store, offset, record)
        elif isinstance(record, LabelBundle):
            store.add_bundle(offset, record)
            self._read_labels(store, offset, record)

    def expire(self, store: JoinStore, watermark: float, max_entries: int) -> None:
        """Closes the bundles whose window ended before `watermark`, then any over the size cap."""
        due = closed = store.extent.closed
        entries = store.extent.entries
        for offset, arrived, size in store.oldest_bundles():
            on_time = closed == due and arrived + self._settings.window < watermark
            if entries <= max_entries and (not on_time or store.extent.entries - entries >= CLOSED_AT_ONCE):
                break
            closed, entries = offset + 1, entries - size
            due = closed if on_time else due
        for end in sorted({due, closed} - {store.extent.closed}):
            self._close(store, end, on_time=end == due)

    def finish(self) -> Joined:
        joined, engine, model = self._joined, self._engine, self._model
        if self._to_measure:
            labels, published = map(list, zip(*self._to_measure))
            joined.tested.append(Tested.from_published(published, labels, list(model.classes)))
            engine.drift.see_outcomes(joined.tested[0])
        if self._to_learn:
            joined.learned.update(label for label, _ in self._to_learn)
            joined.deltas += filter(None, [engine.process(model, self._events(self._to_learn), joined=True).delta])
        if self._to_undo:
            joined.deltas.append(engine.trainer.undo(model, self._events(self._to_undo)))
        return joined

    def _read_events(self, store: JoinStore, offset: int, bundle: EventBundle) -> None:
        reused = store.add_events(offset, bundle)
        states = {}
        for event, early in store.awaited(offset):
            assert early.waiting
            states[event.id] = self._match(event, _own_state(event), unpack_label(early.waiting))
        if reused:
            ids = [event.id for event in reused]
            events, earlier = store.events(ids), store.labels(ids) | states
            for event in reused:
                old = events[event.id]
                states[event.id] = earlier[event.id] = self._replace(old, earlier.get(old.id) or _own_state(old), event)
                events[event.id] = event
            store.replace_events(reused)
        self._note(store, states)

    def _read_labels(self, store: JoinStore, offset: int, bundle: LabelBundle) -> None:
        labels = list(map(unpack_label, bundle.labels))
        ids = [late.id for late in labels]
        events, earlier, states = store.events(ids), store.labels(ids), {}
        for position, (late, packed) in enumerate(zip(labels, bundle.labels)):
            state = earlier.get(late.id)
            if event := events.get(late.id):
                state = self._match(event, state or _own_state(event), late)
            else:
                if state:
                    self._joined.results[_change(state.label, late.label)] += 1
                state = LabelState(late.id, offset * PLACES + position, late.label, True, *self._stamp, packed)
            states[late.id] = earlier[late.id] = state
        self._note(store, states)

    def _match(self, event: StoredEvent, state: LabelState, late: LateLabel) -> LabelState:
        if late.label and not self._has_room(late.label):
            self._joined.rejects.append(self._engine.refusal(late.message))
            return state
        first = not state.late and not state.label
        self._joined.results["matched" if first and late.label else _change(state.label, late.label)] += 1
        if late.label == state.label:
            return state._replace(late=True)
        self._undo(state, event)
        if late.label:
            pending = unpack_pending(event.pending)
            self._to_learn.append((late.label, pending))
            if first:
                self._measure(late.label, pending)
                self._joined.delays.append(max(late.arrived - pending.arrived, 0))
        return LabelState(event.id, event.place, late.label, True, *self._stamp, None)

    def _replace(self, old: StoredEvent, state: LabelState, new: StoredEvent) -> LabelState:
        """The newer event's features stand. The label stays, unless the event brings one that may replace it."""
        self._joined.results["reused_id"] += 1
        self._undo(state, old)
        if new.label and not state.late:
            return _own_state(new)
        self._undo(_own_state(new), new)
        if state.label:
            self._to_learn.append((state.label, unpack_pending(new.pending)))
        return LabelState(new.id, new.place, state.label, state.late, *self._stamp, None)

    def _close(self, store: JoinStore, end: int, on_time: bool) -> None:
        # An evicted event's window is still open, so nothing says that the default is its label.
        default = self._settings.default if on_time else None
        unlabeled = store.unlabeled_before(end)
        self._joined.results["defaulted" if default else "expired" if on_time else "evicted"] += len(unlabeled)
        if default:
            for packed, unmeasured in unlabeled:
                pending = unpack_pending(packed)
                self._to_learn.append((default, pending))
                if unmeasured:
                    self._measure(default, pending)
        cause = "within labels.window" if on_time else "before labels.max_pending was reached"
        for late in map(unpack_label, store.waiting_before(end)):
            self._joined.results["unmatched"] += 1
            self._joined.rejects.append(Reject(late.message, "unmatched_label", f"no event with this id came {cause}"))
        store.close_before(end)

    def _measure(self, label: str, pending: Pending) -> None:
        if pending.published is not None:
            self._to_measure.append((label, pending.published))

    def _undo(self, state: LabelState, event: StoredEvent) -> None:
        if state.label and state.generation == self._stamp.generation:  # else an import has replaced it
            pending = unpack_pending(event.pending)
            half_life = self._engine.config.model.half_life
            if half_life and half_life.unit == "events":
                pending.weight *= 0.5 ** (max(self._stamp.events - state.events, 0) / half_life.length)
            self._to_undo.append((state.label, pending))

    def _note(self, store: JoinStore, states: dict[str, LabelState]) -> None:
        if states:
            store.put_labels(states.values())
            self._joined.notes.setdefault(store, []).extend(states.values())

    def _events(self, rows: list[tuple[str, Pending]]) -> Events:
        labels = Coded.of([label for label, _ in rows])
        features = {
            name: feature.read([pending.features.get(name) for _, pending in rows], {})
            for name, feature in self._engine.config.features.items()
        }
        weights, times = np.array([(pending.weight, pending.time) for _, pending in rows]).T
        return Events(np.arange(len(rows)), np.empty(len(rows), object), labels, weights, times, features, {})


def _own_state(event: StoredEvent) -> LabelState:
    return LabelState(event.id, event.place, event.label, False, event.generation, event.events, None)


def _change(old: str | None, new: str | None) -> str:
    return "repeated" if old == new else "corrected" if new else "withdrawn"
