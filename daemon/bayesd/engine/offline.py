"""The daemon's work on a file: one model in memory, with the join's two stages back to back."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from msgspec import UNSET

from bayesd.config.schema import Config
from bayesd.engine.engine import Engine
from bayesd.engine.join.matcher import Matcher
from bayesd.engine.join.records import JoinRecord, Stamp, bundle_events, bundle_labels
from bayesd.engine.join.store import JoinStore
from bayesd.engine.quality import Tested
from bayesd.errors import UserError
from bayesd.events.decode import EventDecoder
from bayesd.events.documents import dig
from bayesd.events.encode import Predictions
from bayesd.events.events import Events
from bayesd.events.labels import LateLabel, decode_labels, given_label, label_bodies
from bayesd.events.messages import Message, MessageList, Reject
from bayesd.model.model import Model

JOIN_CACHE_BYTES = 256 << 20


@dataclass
class Stretch:
    """Consecutive lines of a file, decoded."""

    messages: MessageList
    events: Events
    labels: list[LateLabel]
    rejects: list[Reject]


@dataclass
class Result:
    predictions: list[Predictions] = field(default_factory=list)
    tested: list[Tested] = field(default_factory=list)
    rejects: list[Reject] = field(default_factory=list)


class FileDecoder:
    def __init__(self, config: Config, now: float) -> None:
        half_life = config.model.half_life
        if half_life and half_life.unit == "seconds" and not config.fields.time:
            raise UserError("model.half_life is a duration, and a file has no Kafka timestamps: set fields.time")
        self._config = config
        self._decoder = EventDecoder(config)
        self._now = now

    def decode(self, lines: Sequence[Message]) -> Stretch:
        """With late labels on, a line that has a label and none of the features is one."""
        late = self._late(lines) if self._config.labels else [False] * len(lines)
        messages = MessageList([line for line, is_late in zip(lines, late) if not is_late])
        events, rejects, _ = self._decoder.decode(messages, self._now)
        label_lines = MessageList([line for line, is_late in zip(lines, late) if is_late])
        labels, bad_labels, _ = decode_labels(label_lines, self._config.fields, self._now)
        return Stretch(messages, events, labels, rejects + bad_labels)

    def _late(self, lines: Sequence[Message]) -> list[bool]:
        fields, paths = self._config.fields, self._config.feature_paths().values()
        return [
            all(dig(body, path) is None for path in paths) and given_label(body, fields) is not UNSET
            for body in label_bodies([line.value for line in lines], fields, {})
        ]


class OfflineRun:
    def __init__(self, config: Config, model: Model | None = None) -> None:
        self.engine = Engine(config)
        self.model = model or Model()
        self.engine.classifier.check(self.model)
        self._store = JoinStore(JOIN_CACHE_BYTES) if config.labels else None
        self._offset = 0
        self._clock = -math.inf
        self._unsent: list[LateLabel] = []

    def feed(self, events: Events, messages: MessageList, labels: Sequence[LateLabel] = ()) -> Result:
        events, rejects = self.engine.admit(self.model, events, messages)
        stamp = Stamp(0, self.model.events)
        outcome = self.engine.process(self.model, events)
        if outcome.delta:
            self.model.merge(outcome.delta)
        result = Result(outcome.predictions, outcome.tested, rejects)
        if self._store:
            # A file's clock is its newest event. A label arrives when it is read, or with the first event.
            self._clock = float(np.max(events.times, initial=self._clock))
            self._unsent += labels
            if self._clock > -math.inf:
                bundles = bundle_events(events, outcome.predictions, events.times, stamp, 1)
                self._join(self._store, [bundle for _, bundle in bundles], self._clock, result)
        return result

    def finish(self) -> Result:
        """The end of the file closes every window."""
        result = Result()
        while self._store and (self._unsent or self._store.extent.entries):
            self._join(self._store, [], math.inf, result)
        return result

    def _join(self, store: JoinStore, events: list[JoinRecord], watermark: float, result: Result) -> None:
        assert self.engine.config.labels
        matcher = Matcher(self.engine, self.model, 0)
        labels, self._unsent = [late._replace(arrived=self._clock) for late in self._unsent], []
        for record in [*events, *(bundle for _, bundle in bundle_labels(labels, 1))]:
            matcher.read(store, self._offset, record)
            self._offset += 1
        matcher.expire(store, watermark, self.engine.config.labels.max_pending)
        joined = matcher.finish()
        store.commit(self._offset)
        for delta in joined.deltas:
            self.model.merge(delta)
        result.tested += joined.tested
        result.rejects += joined.rejects
