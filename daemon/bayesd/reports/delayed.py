"""History replayed with labels that come late."""

from collections import deque
from dataclasses import replace

import numpy as np
from msgspec import structs

from bayesd.config.schema import Config
from bayesd.engine.batch import Batch
from bayesd.engine.decoders import LINE_SECONDS
from bayesd.engine.local import LocalRun
from bayesd.engine.quality import Tested
from bayesd.errors import UserError
from bayesd.events.events import Events
from bayesd.events.labels import LateLabel
from bayesd.numeric.arrays import objects
from bayesd.numeric.coded import Coded
from bayesd.settings import Span


class Delayed:
    """A second model, scored once its first label has come. As in a live service, it is never sent a default label."""

    def __init__(self, config: Config, delay: Span) -> None:
        if delay.unit == "seconds" and not config.fields.time:
            raise UserError("--delay as a duration needs fields.time; or give a number of events")
        self._is_scored = False
        self._default = config.labels.default if config.labels else None
        self._run = LocalRun(config if self._default else config.model_copy(update={"labels": None}))
        self._timed = delay.unit == "seconds"
        self._delay = delay.length if self._timed else delay.length * LINE_SECONDS
        self._waiting: deque[tuple[float, Batch]] = deque()
        self._clock = 0.0
        self._count = 0

    def feed(self, batch: Batch) -> list[Tested]:
        if batch.labels:
            raise UserError("this file has late labels already, so leave out --delay")
        events = batch.events.take(batch.events.labeled.nonzero()[0])
        if not len(events):
            return []
        numbers = np.arange(self._count, self._count + len(events))
        arrived = np.maximum(events.times, self._clock) if self._timed else (numbers + 0.5) * LINE_SECONDS
        while self._waiting and self._waiting[0][0] <= arrived[0]:
            due = self._waiting.popleft()[1]
            self._run.feed(
                replace(due, labels=[structs.replace(each, arrived=float(arrived[0])) for each in due.labels])
            )
        model = self._run.model
        default_classes = len(model.tenants) if self._default else 0
        self._is_scored |= model.classes > default_classes
        tested = list(self._run.engine.predictor.check(model, events)) if self._is_scored else []
        self._clock = float(arrived.max())
        self._count += len(events)
        events = structs.replace(events, ids=objects(list(map(str, numbers.tolist()))), arrived=arrived)
        later = self._send_unlabeled(batch, events) if self._default else Batch(batch.messages, events)
        self._waiting.append((self._clock + self._delay, later))
        return tested

    def _send_unlabeled(self, batch: Batch, events: Events) -> Batch:
        """Returns their labels."""
        self._run.feed(Batch(batch.messages, structs.replace(events, labels=Coded.of([None] * len(events)))))
        rows = zip(events.ids, events.labels.tolist(), events.rows.tolist(), events.tenants.tolist())
        labels = [LateLabel(name, label, 0.0, batch.messages[row], tenant) for name, label, row, tenant in rows]
        return Batch(labels=[each for each in labels if each.label != self._default])
