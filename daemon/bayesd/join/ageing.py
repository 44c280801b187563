"""What happens to an event as it waits: it is learned as the default, it settles, and its window closes."""

import math

from msgspec import structs

from bayesd.events.messages import Reject
from bayesd.join.lessons import example_of, followed_by, own_state
from bayesd.join.records import PLACES, KeptEvent, LabelState, unpack_label
from bayesd.join.store import IDS_AT_ONCE, Bundle, JoinStore, StoredEvent
from bayesd.join.work import ENTRY_BYTES, Work

QUIET_TENANTS = 16  # that are looked at in one batch, beside those that have events in it


class Ageing:
    def __init__(self, work: Work) -> None:
        self._work = work

    def run(self, store: JoinStore) -> None:
        if self._work.default:
            self._age_tenants(store)
        self._expire(store)

    def _age_tenants(self, store: JoinStore) -> None:
        tenants = store.unsettled.take_turns(math.ceil(QUIET_TENANTS / len(self._work.join.stores)))
        for turn, tenant in enumerate(tenants):
            self._assume_defaults(store, tenant)
            self._settle_due(store, tenant)
            if self._work.budget <= 0:
                store.unsettled.put_off(tenants[turn:])
                return

    def _assume_defaults(self, store: JoinStore, tenant: str) -> None:
        work = self._work
        ages = work.ages(tenant).by_lane
        if ages[0] == math.inf:
            return
        # The watermark can lag a backlog by seconds, in which days of labels are learned.
        now = max(work.join.watermarks.labels, store.extent.newest_label)
        cutoffs = [now - age if age < math.inf else -math.inf for age in ages]
        while work.budget > 0 and (places := store.unsettled.due_for_default(tenant, cutoffs, work.affordable(store))):
            store.unsettled.leave_lanes(places)
            states = []
            for event, _ in store.events_at(places):
                pending = work.open(event)
                # The model's own suspicion is no ground to learn the default. Such an event waits until it settles.
                if not work.is_flagged(pending) and work.default_for(tenant):
                    states.append(self._assume(event, own_state(event), pending))
            work.note(store, states)

    def _settle_due(self, store: JoinStore, tenant: str) -> None:
        work = self._work
        age = work.ages(tenant).settled
        if age == math.inf:
            return
        cutoff = work.join.watermarks.labels - age
        while work.budget > 0 and (places := store.unsettled.due_to_settle(tenant, cutoff, work.affordable(store))):
            self._settle(store, places, assumes_default=True)
            work.note_settled(store, tenant, places[-1] + 1)

    def _expire(self, store: JoinStore) -> None:
        """Closes the bundles whose window has ended, and then any that are over the size cap."""
        cutoff = self._work.join.watermarks.inputs - self._work.join.settings.window
        while self._work.budget > 0 and (due := self._oldest(store, cutoff, excess=0)):
            self._close(store, due, is_on_time=True)
        most_entries = math.ceil(self._work.join.settings.max_pending / self._work.join.partitions)
        while self._work.budget > 0 and (excess := store.extent.entries - most_entries) > 0:
            if not (due := self._oldest(store, -math.inf, excess)):
                break
            self._close(store, due, is_on_time=False)
        if not store.extent.entries and store.progress.closed < store.extent.cursor:  # only notes are left
            store.close_before(store.extent.cursor)

    def _oldest(self, store: JoinStore, cutoff: float, excess: int) -> list[Bundle]:
        """Those that arrived before `cutoff` or hold `excess` entries: as many as the budget allows, or else one."""
        due: list[Bundle] = []
        cost = 0
        for limit in (1, IDS_AT_ONCE):  # as a rule none is due, so one is fetched first
            for bundle in store.bundles_from(due[-1].offset + 1 if due else store.progress.closed, limit):
                cost += bundle.bytes + ENTRY_BYTES * bundle.size
                if (bundle.arrived >= cutoff and excess <= 0) or (due and cost > self._work.budget):
                    return due
                due.append(bundle)
                excess -= bundle.size
        return due

    def _settle(self, store: JoinStore, places: list[int], assumes_default: bool) -> None:
        states = []
        for event, stored_state in store.events_at(places):
            state = stored_state or own_state(event)
            pending = self._work.open(event)
            if state.lesson.weight == 0:  # its outcome is unknown
                continue
            if assumes_default and not state.lesson.label and self._work.default_for(pending.tenant):
                state = self._assume(event, state, pending)
                states.append(state)
            if state.lesson.label:
                self._work.measure(event, pending, state.lesson.label)
            if held := self._work.lessons.held(state, pending.tenant):
                self._work.matches.settled.append(example_of(event, pending, held))
        self._work.note(store, states)

    def _close(self, store: JoinStore, bundles: list[Bundle], is_on_time: bool) -> None:
        self._work.budget -= sum(bundle.bytes for bundle in bundles)
        end = bundles[-1].offset + 1
        outcome = "evicted" if not is_on_time else "defaulted" if self._work.default else "expired"
        self._work.matches.outcomes[outcome] += store.count_unlabeled_before(end)
        # An evicted event is cut off as young as its label would be, so it gets no default that isn't due.
        self._settle(store, store.unsettled.places_before(end * PLACES), assumes_default=is_on_time)
        when = "within labels.window" if is_on_time else "before labels.max_pending was reached"
        for late in map(unpack_label, store.waiting_before(end)):
            self._work.budget -= ENTRY_BYTES
            self._work.matches.outcomes["unmatched"] += 1
            self._work.matches.rejects.append(
                Reject(late.message, "unmatched_label", f"no event with this id came {when}")
            )
        store.close_before(end)

    def _assume(self, event: StoredEvent, state: LabelState, pending: KeptEvent) -> LabelState:
        self._work.lessons.queue_undo(event, pending, self._work.lessons.held(state, pending.tenant), was_wrong=False)
        queue = self._work.first_label_queue(pending.tenant)
        lesson = self._work.lessons.queue_lesson(queue, event, pending, self._work.default)
        return structs.replace(followed_by(state, lesson), is_assumed=True)
