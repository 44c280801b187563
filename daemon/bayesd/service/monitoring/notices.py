"""Warnings for an operator who has only the log. The metrics have the counts."""

import logging
import math
from collections import deque
from collections.abc import Collection, Mapping
from itertools import islice

from bayesd.clock import Clock
from bayesd.config.schema import Config
from bayesd.engine.decision import unknown_classes
from bayesd.engine.drift import DriftMonitor
from bayesd.events.events import Absences
from bayesd.events.messages import Reject
from bayesd.model.model import Model
from bayesd.text.twins import twins
from bayesd.transport.base import Offsets, Partition

log = logging.getLogger(__name__)

REPEAT_SECONDS = 600
MOST_TWINS = 10  # for one batch
TYPO_HINT = "If it is a typo, remove it with `bayesd model forget --class CLASS%s`"
ENOUGH_EVENTS = 100  # to say that a field never comes
WAITING_SECONDS, MANY_WAITING = 120, 10  # of labels that have no event


def held_back_at(partition: Partition, offset: int) -> str:
    return f"from offset {offset} of {partition}. Nothing after it is read until its producer commits or aborts"


class Notices:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._said_at: dict[str, float] = {}
        self._waiting_labels: deque[tuple[float, int]] = deque()  # how many there were at each recent moment
        self._fewest_waiting = 0
        self.absences = Absences()

    def see_classes(self, new: Mapping[str, Collection[str]], model: Model) -> None:
        """The model doesn't have the new ones yet."""
        found = (
            (tenant, *pair)
            for tenant, labels in new.items()
            for pair in twins([*model.tenant(tenant).classes, *labels])
            if pair[1] in labels
        )
        for tenant, known, label in islice(found, MOST_TWINS):
            whose = f" of the tenant {tenant!r}" if tenant else ""
            hint = TYPO_HINT % (" --tenant TENANT" if tenant else "")
            log.warning("the new class %r%s differs from %r only in case or spacing. %s", label, whose, known, hint)

    def see_rejects(self, rejects: list[Reject]) -> None:
        for reason, (message, _, cause) in {reject.reason: reject for reject in rejects}.items():
            self._warn(f"making dead letters of the kind {reason}", f", such as {message.origin}: {cause}")

    def see_waiting_labels(self, count: int) -> None:
        """Warns when more labels than before have gone on waiting for their events."""
        now = self._clock.monotonic()
        self._waiting_labels.append((now, count))
        if now - self._waiting_labels[0][0] < WAITING_SECONDS:
            return
        fewest = min(each for _, each in self._waiting_labels)
        self._waiting_labels.clear()
        if fewest >= self._fewest_waiting + MANY_WAITING:
            self._warn("late labels are waiting for events that haven't come", f": {fewest}. Compare their ids")
            self._fewest_waiting = fewest
        self._fewest_waiting = min(self._fewest_waiting, fewest)

    def see_held_back(self, offsets: Offsets) -> None:
        for partition, offset in offsets.items():
            self._warn(f"{partition.topic} is held back by an open transaction", f", {held_back_at(partition, offset)}")

    def review(self, config: Config, drift: DriftMonitor, model: Model) -> None:
        for (watched, feature), signal in drift.signals.items():
            if signal.drifting:
                self._warn(f"drift in {watched} of {feature}" if feature else f"drift in {watched}")
        if warning := unknown_classes(config.decision, model):
            self._warn(warning)
        if self.absences.events >= ENOUGH_EVENTS and (absent := self.absences.paths):
            self._warn(f"no event has had {', '.join(map(repr, sorted(absent)))}. Check the config's paths")

    def _warn(self, subject: str, detail: str = "") -> None:
        if self._clock.monotonic() - self._said_at.get(subject, -math.inf) > REPEAT_SECONDS:
            self._said_at[subject] = self._clock.monotonic()
            log.warning("%s%s", subject, detail)
