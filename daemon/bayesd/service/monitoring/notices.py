"""Warnings for an operator who has only the log. The metrics have the counts."""

import logging
import math

from bayesd.clock import Clock
from bayesd.config.schema import Config
from bayesd.engine.decision import unknown_classes
from bayesd.engine.drift import DriftMonitor
from bayesd.events.events import Events
from bayesd.events.messages import Reject
from bayesd.model.model import Model

log = logging.getLogger(__name__)

REPEAT_SECONDS = 600
ENOUGH_EVENTS = 100  # to say that a field never comes


class Notices:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._said_at: dict[str, float] = {}
        self._events = 0
        self._absent: set[str] | None = None

    def see_fields(self, events: Events) -> None:
        if len(events):
            self._events += len(events)
            self._absent = events.absent if self._absent is None else self._absent & events.absent

    def see_rejects(self, rejects: list[Reject]) -> None:
        for reason, (message, _, cause) in {reject.reason: reject for reject in rejects}.items():
            self._warn(f"making dead letters of the kind {reason}", f", such as {message.origin}: {cause}")

    def review(self, config: Config, drift: DriftMonitor, model: Model) -> None:
        for (watched, feature), signal in drift.signals.items():
            if signal.drifting:
                self._warn(f"drift in {watched} of {feature}" if feature else f"drift in {watched}")
        if len(model.classes) > 1 and (warning := unknown_classes(config.decision, model.classes)):
            self._warn(warning)
        if self._events >= ENOUGH_EVENTS and self._absent:
            self._warn(f"no event has had {', '.join(map(repr, sorted(self._absent)))}. Check the config's paths")

    def _warn(self, subject: str, detail: str = "") -> None:
        if self._clock.monotonic() - self._said_at.get(subject, -math.inf) > REPEAT_SECONDS:
            self._said_at[subject] = self._clock.monotonic()
            log.warning("%s%s", subject, detail)
