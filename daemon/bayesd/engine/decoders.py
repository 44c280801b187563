"""Messages to batches. These read no model, so they may run ahead of their turn."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from msgspec import UNSET

from bayesd.config.schema import Config
from bayesd.engine.batch import Batch
from bayesd.engine.join.records import read_entry
from bayesd.errors import UserError
from bayesd.events.decode import EventDecoder
from bayesd.events.documents import Unframer, dig
from bayesd.events.files import take_lines
from bayesd.events.labels import LateLabel, decode_labels, given_label, label_bodies
from bayesd.events.messages import Message, MessageList, Messages
from bayesd.model.coded import Coded

LINES_AT_ONCE = 4096
LINES_AT_ONCE_WITH_LATE_LABELS = 256  # a batch's late labels are learned only after its predictions
LINE_SECONDS = 1e-6  # between the lines of a file with no times, which are then in order but all in one window


class TopicDecoder:
    """A message's topic says whether it is an event, a late label or a record of the join."""

    def __init__(self, config: Config, unframer: Unframer | None) -> None:
        self._fields, self._plan, self._unframer = config.fields, config.plan(), unframer
        self._events = EventDecoder(config, unframer, from_kafka=True)

    def decode(self, messages: Messages, now: float) -> Batch:
        batch, plan = Batch(messages), self._plan
        if plan.labels and len(messages):
            topics = Coded.of(messages.topics())
            batch.messages, labels, joined = (
                messages.take(topics.among(names).nonzero()[0].tolist())
                for names in (plan.events + plan.training, plan.labels, [plan.join])
            )
            batch.join_entries = [read_entry(joined[row]) for row in range(len(joined))]
            if len(labels):
                batch.labels, batch.rejects, batch.tombstones = decode_labels(labels, self._fields, now, self._unframer)
        if len(batch.messages):
            batch.events, rejects, tombstones = self._events.decode(batch.messages, now)
            batch.rejects, batch.tombstones = rejects + batch.rejects, tombstones + batch.tombstones
        return batch


class LineDecoder:
    """With late labels on, a line that has a label and none of the features is one.

    An event arrives at its own time, and a label at that of the newest event before it, or else with the first.
    """

    def __init__(self, config: Config) -> None:
        half_life = config.model.half_life
        if half_life and half_life.unit == "seconds" and not config.fields.time:
            raise UserError("model.half_life is a duration, and there are no Kafka timestamps here: set fields.time")
        self._config = config
        self._events = EventDecoder(config)
        self._clock: float | None = None
        self._early: list[LateLabel] = []

    def decode(self, lines: Sequence[Message], now: float) -> Batch:
        if not self._config.labels:
            events, rejects, tombstones = self._events.decode(messages := MessageList(lines), now)
            return Batch(messages, events, rejects=rejects, tombstones=tombstones)
        late = self._late(lines)
        messages = MessageList([line for line, is_late in zip(lines, late) if not is_late])
        events, rejects, tombstones = self._events.decode(messages, now)
        label_lines = MessageList([line for line, is_late in zip(lines, late) if is_late])
        labels, bad_labels, _ = decode_labels(label_lines, self._config.fields, now)
        places = np.array([messages[row].offset for row in events.rows.tolist()], np.int64)
        start = self._clock or 0.0
        events.arrived = events.times if self._config.fields.time else start + np.cumsum([LINE_SECONDS] * len(events))
        if self._clock is None:
            self._early += labels
            if not len(events):
                return Batch(rejects=rejects + bad_labels, tombstones=tombstones)
            labels, self._early, start = self._early, [], float(events.arrived[0])
        clocks = np.maximum.accumulate(np.append(start, events.arrived))
        self._clock = float(clocks[-1])
        arrivals = clocks[places.searchsorted([label.message.offset for label in labels])].tolist()
        labels = [label._replace(arrived=arrived) for label, arrived in zip(labels, arrivals)]
        return Batch(messages, events, labels, rejects=rejects + bad_labels, tombstones=tombstones)

    def batches(self, lines: Iterator[Message], now: Callable[[], float]) -> Iterator[Batch]:
        while some := take_lines(lines, LINES_AT_ONCE_WITH_LATE_LABELS if self._config.labels else LINES_AT_ONCE):
            yield self.decode(some, now())

    def finish(self) -> Batch:
        """The labels of a file that had no event."""
        labels, self._early = self._early, []
        return Batch(labels=labels)

    def _late(self, lines: Sequence[Message]) -> list[bool]:
        fields, paths = self._config.fields, set(self._config.feature_paths().values()) - {self._config.fields.tenant}
        return [
            all(dig(body, path) is None for path in paths) and given_label(body, fields) is not UNSET
            for body in label_bodies([line.value for line in lines], fields, {})
        ]
