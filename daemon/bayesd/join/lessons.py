"""Keeps the model in step with the join's rows: a change to an id's label teaches the new and takes back the old."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Protocol

from msgspec import Struct

from bayesd.events.events import Events
from bayesd.events.messages import Message, Reject
from bayesd.features.examples import Example
from bayesd.join.records import NEVER_LEARNED, JoinRecord, KeptEvent, LabelState, Lesson
from bayesd.join.store import StoredEvent
from bayesd.model.model import Model

EARLIER_LESSONS = 4  # that a row remembers


class Published(Struct, array_like=True, gc=False):
    """A prediction as it was published, beside the label that came later."""

    tenant: str
    id: str
    label: str
    decided: str | None
    probabilities: dict[str, float]


@dataclass
class Matches:
    """What one batch of the join comes to."""

    first_labels: list[Example] = field(default_factory=list)  # to be scored, and then learned
    revisable: list[Example] = field(default_factory=list)  # to be learned only: corrections, and what hasn't settled
    taken_back: list[Example] = field(default_factory=list)
    settled: list[Example] = field(default_factory=list)  # learned already, with labels that now count as final
    corrected_weights: dict[str, float] = field(default_factory=dict)  # by tenant, of the labels that proved wrong
    published: list[Published] = field(default_factory=list)
    rejects: list[Reject] = field(default_factory=list)
    notes: list[tuple[int, JoinRecord]] = field(default_factory=list)  # with their partitions
    outcomes: Counter[str] = field(default_factory=Counter)
    label_delays: list[float] = field(default_factory=list)


class Limits(Protocol):
    """On classes and tenants."""

    def has_room(self, tenant: str, label: str) -> bool: ...
    def is_new(self, tenant: str) -> bool: ...
    def refusal(self, message: Message, tenant: str) -> Reject: ...


class Lessons:
    def __init__(self, model: Model, events: Events, limits: Limits, matches: Matches) -> None:
        """The batch's own `events` are learned before what the join matches."""
        self._model = model
        self._limits = limits
        self._matches = matches
        self._learned = Counter(events.tenants[events.labeled.nonzero()[0]].tolist())  # in this batch, by tenant

    def held(self, state: LabelState, tenant: str) -> Lesson | None:
        """What the model holds of a row. An import, a rollback or an erasure may have changed that."""
        lineage = self._model.lineage
        for lesson in (state.lesson, *state.earlier):
            if not lineage.has_abandoned(lesson.version):
                if not lesson.label or lesson.generation < lineage.first_generation:
                    return None
                return None if self._model.erasures.of_class(tenant, lesson.label, lesson.generation) else lesson
        return None

    def is_erased(self, event: StoredEvent, tenant: str) -> bool:
        return self._model.erasures.of_tenant(tenant, event.generation)

    def queue_lesson(
        self,
        into: list[Example],
        event: StoredEvent,
        pending: KeptEvent,
        label: str | None,
        weight: float | None = None,
    ) -> Lesson:
        """Adds the event to those that are to be learned, if it can be."""
        tenant = pending.tenant
        if not label or weight == 0 or self.is_erased(event, tenant) or not self._limits.has_room(tenant, label):
            return Lesson(label, NEVER_LEARNED, 0, self._model.version, weight)
        self._learned[tenant] += 1
        before = self._model.tenants[tenant].events if tenant in self._model.tenants else 0
        lesson = Lesson(label, self._model.generation, before + self._learned[tenant], self._model.version, weight)
        into.append(example_of(event, pending, lesson))
        return lesson

    def queue_undo(self, event: StoredEvent, pending: KeptEvent, held: Lesson | None, was_wrong: bool) -> None:
        if not held:
            return
        example = example_of(event, pending, held)
        self._matches.taken_back.append(example)
        if was_wrong:
            corrected = self._matches.corrected_weights
            corrected[example.tenant] = corrected.get(example.tenant, 0.0) + example.weight


def followed_by(state: LabelState, lesson: Lesson) -> LabelState:
    """The row with a new lesson. It remembers the old, unless nothing has ever been learned of it."""
    earlier = (state.lesson, *state.earlier) if state.lesson.label or state.earlier else ()
    return LabelState(state.id, state.place, lesson, state.is_late, earlier=earlier[:EARLIER_LESSONS])


def own_state(event: StoredEvent) -> LabelState:
    """That of an event that no late label has touched."""
    return LabelState(event.id, event.place, Lesson(event.label, event.generation, event.learned_at, event.version))


def example_of(event: StoredEvent, pending: KeptEvent, lesson: Lesson) -> Example:
    weight = pending.weight if lesson.weight is None else lesson.weight
    label = lesson.label or ""
    return Example(label, pending.features, weight, pending.time, lesson.learned_at, pending.tenant, event.generation)
