"""Test-then-train over a file, in steps that depend on the data alone."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from bayesd.config.schema import Config
from bayesd.engine.offline import FileDecoder, OfflineRun, Stretch
from bayesd.engine.quality import Tested
from bayesd.errors import UserError
from bayesd.events.files import take_lines
from bayesd.events.messages import Message, Reject
from bayesd.model.settings import Span
from bayesd.reports.scorecard import Scorecard

LAG_SHARE = 0.01  # of the events that the model holds
SHORT_LAG, LONGEST_LAG = 8, 512


class Backtest:
    def __init__(self, config: Config, now: float, delay: Span | None = None) -> None:
        if delay and delay.unit == "seconds" and not config.fields.time:
            raise UserError("--delay as a duration needs fields.time; or give a number of events")
        self.run = OfflineRun(config)
        self.scorecard = Scorecard()
        self.delayed = Delayed(config, delay) if delay else None
        self.rejected = self.longest_lag = 0
        self._decoder = FileDecoder(config, now)

    def read(self, lines: Iterator[Message], on_step: Callable[[list[Reject]], None]) -> None:
        count = 1
        while some := take_lines(lines, count):
            stretch = self._decoder.decode(some)
            labels = int(stretch.events.labeled.sum()) + len(stretch.labels)
            self.longest_lag = max(self.longest_lag, labels - 1)
            if self.delayed:
                self.delayed.feed(stretch)
            result = self.run.feed(stretch.events, stretch.messages, stretch.labels)
            self._record(result.tested, stretch.rejects + result.rejects, on_step)
            count = self._step() if labels else min(2 * count, LONGEST_LAG)
        result = self.run.finish()
        self._record(result.tested, result.rejects, on_step)

    def figures(self) -> dict[str, Any]:
        figures = {"rejected": self.rejected, "lag": self.longest_lag}
        figures |= self.scorecard.figures(self.run.engine.config.decision)
        if self.delayed and (events := len(self.delayed.scorecard)):
            undelayed = {"undelayed": self.scorecard.latest(events)}
            return figures | {"delayed": {"events": events} | self.delayed.scorecard.latest(events) | undelayed}
        return figures

    def _record(self, tested: list[Tested], rejects: list[Reject], on_step: Callable[[list[Reject]], None]) -> None:
        for part in tested:
            self.scorecard.add(part)
        self.rejected += len(rejects)
        on_step(rejects)

    def _step(self) -> int:
        model = self.run.model
        share = self.run.engine.trainer.events_held(model) * LAG_SHARE
        return int(np.clip(max(share, min(model.events / 50, SHORT_LAG)), 1, LONGEST_LAG))


class Delayed:
    """A second model, which gets each label only after a delay. It is scored once the first has come."""

    def __init__(self, config: Config, delay: Span) -> None:
        self.delay = delay
        self.scorecard = Scorecard()
        self._run = OfflineRun(config.model_copy(update={"labels": None}))
        self._waiting: deque[tuple[float, Stretch]] = deque()
        self._clock = 0.0

    def feed(self, stretch: Stretch) -> None:
        if stretch.labels:
            raise UserError("this file has late labels already, so leave out --delay")
        events = stretch.events.take(stretch.events.labeled.nonzero()[0])
        if not len(events):
            return
        timed = self.delay.unit == "seconds"
        start = max(self._clock, float(events.times[0])) if timed else self._clock
        while self._waiting and self._waiting[0][0] <= start:
            due = self._waiting.popleft()[1]
            self._run.feed(due.events, due.messages)
        if self._run.model.events:
            classifier = self._run.engine.classifier
            scores = classifier.score(self._run.model, classifier.observe(events.features), len(events))
            self.scorecard.add(Tested(scores.classes, scores.probabilities, events.labels))
        self._clock = max(start, float(events.times.max())) if timed else start + len(events)
        self._waiting.append((self._clock + self.delay.length, Stretch(stretch.messages, events, [], [])))
