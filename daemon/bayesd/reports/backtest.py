"""Test-then-train over a file, in steps that depend on the data alone."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec import structs

from bayesd.config.schema import Config
from bayesd.engine.batch import Batch, Result
from bayesd.engine.decoders import LINES_AT_ONCE, LineDecoder
from bayesd.engine.local import LocalRun
from bayesd.engine.quality import Tested
from bayesd.errors import UserError
from bayesd.events.events import Absences, Events
from bayesd.events.files import take_lines
from bayesd.events.messages import Message, Reject
from bayesd.features.examples import SOLE_TENANT
from bayesd.features.values import read_names
from bayesd.join.lessons import Published
from bayesd.reports.delayed import Delayed
from bayesd.reports.scorecard import Scorecard
from bayesd.settings import Span

LAG_SHARE = 0.01  # of the events that the model holds
SHORT_LAG, LONGEST_LAG = 8, 512

OnStep = Callable[[int, list[Reject]], None]  # how many lines were read, and which were rejected


@dataclass
class Options:
    delay: Span | None = None
    holdout: float | None = None
    by: str | None = None


class Backtest:
    def __init__(self, config: Config, now: float, options: Options, on_step: OnStep) -> None:
        if options.delay and options.holdout:
            raise UserError("--holdout learns nothing while it scores, so --delay can't be used with it")
        output = config.output.model_copy(update={"include": [options.by] if options.by else [], "explain": 0})
        config = config.model_copy(update={"output": output})
        self.run = LocalRun(config)
        self.scorecard = Scorecard()
        self.delayed_scorecard = Scorecard()
        self._delayed = Delayed(config, options.delay) if options.delay else None
        self.rejected = self.longest_lag = 0
        self.absences = Absences()
        self._config = config
        self._now = now
        self._options = options
        self._on_step = on_step
        self._decoder = LineDecoder(config)
        self._groups: dict[tuple[str, str], str | None] = {}  # by tenant and id

    def read(self, lines: Iterator[Message], scored: bool = True) -> None:
        count = 1
        while some := take_lines(lines, count):
            batch = self._decode(some)
            labels = int(batch.events.labeled.sum()) + len(batch.labels)
            if scored:
                self.longest_lag = max(self.longest_lag, labels - 1)
            self._feed_delayed(batch)
            self._record(len(some), self.run.feed(batch), scored)
            count = self._step() if labels else min(2 * count, LONGEST_LAG)

    def finish(self) -> None:
        batch = self._decoder.finish()
        self._feed_delayed(batch)
        self._record(0, self.run.finish(batch), scored=True)

    def score_frozen(self, lines: Iterator[Message]) -> None:
        """Learns nothing more. An event with no label of its own is scored by the last late one, or the default."""
        model = self.run.model
        predictor = self.run.engine.predictor
        settings = self._config.labels
        waiting: dict[tuple[str, str], Published] = {}
        late: dict[tuple[str, str], str | None] = {}
        while some := take_lines(lines, LINES_AT_ONCE):
            batch = self._decode(some)
            late |= {(each.tenant, each.id): each.label for each in batch.labels}
            for tested in predictor.check(model, batch.events.take(batch.events.labeled.nonzero()[0])):
                self._add(tested)
            for each in predictor.predict(model, batch.events.take((~batch.events.labeled).nonzero()[0])):
                rows = zip(_identities(each.events), each.labels.tolist(), each.listed())
                waiting |= {event: Published(*event, "", label, listed) for event, label, listed in rows if settings}
            self.rejected += len(batch.rejects)
            self._on_step(len(some), batch.rejects)
        default = settings.default if settings else None
        final = [
            structs.replace(each, label=label)
            for event, each in waiting.items()
            if (label := late.get(event) or default)
        ]
        if final:
            self._add(Tested.from_published(final, model))

    def figures(self) -> dict[str, Any]:
        """With a delay, all are the delayed ones. `delayed` sets them beside the same events' with no delay."""
        scorecard = self.delayed_scorecard if self._delayed else self.scorecard
        figures: dict[str, Any] = {"rejected": self.rejected, "lag": self.longest_lag, "holdout": self._options.holdout}
        figures |= scorecard.figures(self._config.decision)
        positive = figures["positive_class"]
        if self._options.by:
            figures["by"] = {"field": self._options.by, "groups": scorecard.by_group(positive)}
        if self._delayed:
            undelayed = self.scorecard.latest(len(scorecard), positive)
            figures["delayed"] = scorecard.latest(len(scorecard), positive) | {"undelayed": undelayed}
        return figures

    def _feed_delayed(self, batch: Batch) -> None:
        if self._delayed:
            for tested in self._delayed.feed(batch):
                self.delayed_scorecard.add(tested, self._groups_of(tested))

    def _decode(self, lines: list[Message]) -> Batch:
        batch = self._decoder.decode(lines, self._now)
        if len(events := batch.events):
            self.absences.see(events)
            if by := self._options.by:
                if not self._config.labels:  # no label will come later
                    self._groups.clear()
                groups = [name or None for name in read_names(events.included[by].tolist(), {})]
                self._groups.update(zip(_identities(events), groups))
        return batch

    def _record(self, lines: int, results: list[Result], scored: bool) -> None:
        for tested in (tested for result in results if scored for tested in result.tested):
            self._add(tested)
        rejects = [reject for result in results for reject in result.rejects]
        self.rejected += len(rejects)
        self._on_step(lines, rejects)

    def _add(self, tested: Tested) -> None:
        self.scorecard.add(tested, self._groups_of(tested))

    def _groups_of(self, tested: Tested) -> list[str | None] | None:
        return list(map(self._groups.get, _identities(tested))) if self._options.by else None

    def _step(self) -> int:
        model = self.run.model
        held = model.events if model.has_tenants else model.tenant(SOLE_TENANT).held_events
        return int(np.clip(max(held * LAG_SHARE, min(model.events / 50, SHORT_LAG)), 1, LONGEST_LAG))


def _identities(events: Events | Tested) -> Iterator[tuple[str, str]]:
    return zip(events.tenants.tolist(), events.ids.tolist())
