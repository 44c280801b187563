"""Messages to batches. These read no model, so they may run ahead of their turn."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from itertools import compress

import numpy as np
from msgspec import structs

from bayesd.config.schema import Config
from bayesd.engine.batch import Batch
from bayesd.errors import UserError
from bayesd.events.bundled import unbundled
from bayesd.events.decode import EventDecoder
from bayesd.events.documents import Unframer, dig
from bayesd.events.files import take_lines
from bayesd.events.labels import LateLabel, decode_labels, is_label, label_bodies
from bayesd.events.messages import Message, MessageList, Messages
from bayesd.join.reading import read_entry
from bayesd.numeric.coded import Coded

LINES_AT_ONCE = 4096
LINES_AT_ONCE_WITH_LATE_LABELS = 256  # a batch's late labels are learned only after its predictions
LINE_SECONDS = 1e-6  # between the lines of a file with no times, which are then in order but all in one window


class TopicDecoder:
    """A message's topic says whether it is an event, a late label or a record of the join."""

    def __init__(self, config: Config, unframer: Unframer | None) -> None:
        self._fields = config.fields
        self._plan = config.plan()
        self._unframer = unframer
        self._events = EventDecoder(config, unframer, from_kafka=True)

    def decode(self, messages: Messages, now: float) -> Batch:
        batch = Batch(messages if self._plan.labels else unbundled(messages))
        if self._plan.labels and len(messages):
            topics = Coded.of(messages.topics())

            def among(names: list[str]) -> Messages:
                return messages.take(topics.among(names).nonzero()[0].tolist())

            batch.messages = unbundled(among(self._plan.events + self._plan.training))
            joined = among([self._plan.join])
            batch.join_entries = [read_entry(joined[row]) for row in range(len(joined))]
            if len(labels := unbundled(among(self._plan.labels))):
                batch.labels, batch.rejects, batch.tombstones = decode_labels(labels, self._fields, now, self._unframer)
        if len(batch.messages):
            batch.events, rejects, tombstones = self._events.decode(batch.messages, now)
            batch.rejects = rejects + batch.rejects
            batch.tombstones += tombstones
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
        self._early: list[LateLabel] = []  # labels that came before any event

    def decode(self, lines: Sequence[Message], now: float) -> Batch:
        if not self._config.labels:
            messages = MessageList(lines)
            events, rejects, tombstones = self._events.decode(messages, now)
            return Batch(messages, events, rejects=rejects, tombstones=tombstones)

        are_labels = self._are_labels(lines)
        messages = MessageList([line for line, is_late in zip(lines, are_labels) if not is_late])
        events, rejects, tombstones = self._events.decode(messages, now)
        labels, bad_labels, _ = decode_labels(MessageList(list(compress(lines, are_labels))), self._config.fields, now)
        batch = Batch(messages, events, rejects=rejects + bad_labels, tombstones=tombstones)
        if self._clock is None and not len(events):
            self._early = self._early + labels
            return batch

        if self._config.fields.time:
            events.arrived = events.times
        else:
            events.arrived = (self._clock or 0.0) + np.cumsum([LINE_SECONDS] * len(events))
        labels = self._early + labels
        self._early = []
        batch.labels = self._with_arrivals(labels, batch)
        return batch

    def batches(self, lines: Iterator[Message], now: Callable[[], float]) -> Iterator[Batch]:
        while some := take_lines(lines, LINES_AT_ONCE_WITH_LATE_LABELS if self._config.labels else LINES_AT_ONCE):
            yield self.decode(some, now())

    def finish(self) -> Batch:
        """The labels of a file that had no event."""
        labels = self._early
        self._early = []
        return Batch(labels=labels)

    def copy(self) -> "LineDecoder":
        """One that goes on from here, and can be thrown away if its lines are refused."""
        if not self._config.labels and not self._config.fields.time:  # it has nothing to remember
            return self
        other = copy(self)
        other._events = copy(self._events)
        return other

    def _with_arrivals(self, labels: list[LateLabel], batch: Batch) -> list[LateLabel]:
        """Also moves the clock on to the batch's newest event."""
        arrived = batch.events.arrived
        clocks = np.maximum.accumulate(np.append(arrived[0] if self._clock is None else self._clock, arrived))
        self._clock = float(clocks[-1])
        event_lines = np.array([batch.messages[row].offset for row in batch.events.rows.tolist()], np.int64)
        events_before = event_lines.searchsorted([label.message.offset for label in labels])
        return [structs.replace(label, arrived=clock) for label, clock in zip(labels, clocks[events_before].tolist())]

    def _are_labels(self, lines: Sequence[Message]) -> list[bool]:
        fields = self._config.fields
        paths = set(self._config.feature_paths().values()) - {fields.tenant}
        bodies = label_bodies([line.value for line in lines], fields, {})
        return [all(dig(body, path) is None for path in paths) and is_label(body, fields) for body in bodies]
