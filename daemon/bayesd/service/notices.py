"""Warnings for an operator who has only the log. The metrics have the counts."""

import logging
import math
import time

from bayesd.engine.decision import unknown_classes
from bayesd.engine.engine import Engine
from bayesd.events.messages import Reject
from bayesd.model.model import Model

log = logging.getLogger(__name__)

REPEAT_SECONDS = 600


class Notices:
    def __init__(self) -> None:
        self._said_at: dict[str, float] = {}

    def see_rejects(self, rejects: list[Reject]) -> None:
        for reason, (message, _, cause) in {reject.reason: reject for reject in rejects}.items():
            self._warn(f"making dead letters of the kind {reason}", f", such as {message.origin}: {cause}")

    def review(self, engine: Engine, model: Model) -> None:
        for (watched, feature), signal in engine.drift.signals.items():
            if signal.drifting:
                self._warn(f"drift in {watched} of {feature}" if feature else f"drift in {watched}")
        if len(model.classes) > 1 and (warning := unknown_classes(engine.config.decision, model.classes)):
            self._warn(warning)

    def _warn(self, subject: str, detail: str = "") -> None:
        if time.monotonic() - self._said_at.get(subject, -math.inf) > REPEAT_SECONDS:
            self._said_at[subject] = time.monotonic()
            log.warning("%s%s", subject, detail)
