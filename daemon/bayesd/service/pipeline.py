"""One poll's messages to all that must be committed for them. Nothing here talks to Kafka."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from bayesd.config.schema import Config
from bayesd.engine.engine import Engine
from bayesd.engine.join.matcher import Joined
from bayesd.engine.join.records import JoinRecord, Stamp, bundle_events, bundle_labels, encode_record
from bayesd.engine.quality import Tested
from bayesd.events.decode import Decoded, EventDecoder
from bayesd.events.documents import Unframe
from bayesd.events.encode import Predictions, encode_predictions
from bayesd.events.fields import arrival_times
from bayesd.events.labels import DecodedLabels, decode_labels
from bayesd.events.messages import MessageList, Messages, Reject
from bayesd.model.coded import Coded
from bayesd.model.delta import Delta
from bayesd.modellog.ledger import Ledger
from bayesd.service.outbox import Outbox, Send
from bayesd.service.pacing import sample


class Inputs(NamedTuple):
    event_messages: Messages
    events: Decoded | None
    labels: DecodedLabels | None
    join_records: Messages


@dataclass
class Work:
    sends: list[Send] = field(default_factory=list)
    deltas: list[Delta] = field(default_factory=list)
    rejects: list[Reject] = field(default_factory=list)
    # The rest is for the metrics, once the work is committed.
    tombstones: int = 0
    learned: Counter[str] = field(default_factory=Counter)
    predicted: Counter[str] = field(default_factory=Counter)
    abstained: Counter[str] = field(default_factory=Counter)
    tested: list[Tested] = field(default_factory=list)
    joined: Joined | None = None
    events: int = 0
    sampled_timestamps: list[int] = field(default_factory=list)

    def forward(self, topic: str, partition: int, record: JoinRecord) -> None:
        self.sends.append(Send(topic, [encode_record(record)], [None], partition=partition))


def registry_for(config: Config) -> Unframe | None:
    if not config.schema_registry:
        return None
    from bayesd.events.registry import Registry

    return Registry(config.schema_registry).unframe


class Pipeline:
    def __init__(self, config: Config) -> None:
        self._unframe = registry_for(config)
        self.engine = Engine(config)
        self.reconfigure(config)

    def reconfigure(self, config: Config) -> None:
        self.config = self.engine.config = config
        self._plan = config.plan()
        self._decoder = EventDecoder(config, self._unframe)

    def decode(self, messages: Messages, now: float) -> Inputs:
        """Reads no model, so it may run ahead of its turn."""
        events, labels, joined = self._split(messages)
        return Inputs(
            events,
            self._decoder.decode(events, now) if len(events) else None,
            decode_labels(labels, self.config.fields, now, self._unframe) if len(labels) else None,
            joined,
        )

    def _split(self, messages: Messages) -> tuple[Messages, Messages, Messages]:
        if not self._plan.labels:
            return messages, MessageList([]), MessageList([])
        topics = Coded.of(messages.topics())

        def of(*names: str) -> Messages:
            return messages.take(topics.among(names).nonzero()[0].tolist())

        return of(*self._plan.events, *self._plan.training), of(*self._plan.labels), of(self._plan.join)

    def read_events(
        self, work: Work, messages: Messages, decoded: Decoded, ledger: Ledger, outbox: Outbox, now: float
    ) -> None:
        events, rejects, tombstones = decoded
        events, refused = self.engine.admit(ledger.model, events, messages)
        outcome = self.engine.process(ledger.model, events)
        work.rejects += rejects + refused
        work.tombstones += tombstones
        work.events, work.sampled_timestamps = len(messages), sample(messages).timestamps()
        work.deltas += filter(None, [outcome.delta])
        work.tested += outcome.tested
        work.learned.update(events.labels.counts())
        for predictions in outcome.predictions:
            self._publish(work, predictions, messages, ledger.version, outbox)
        if self._plan.labels and len(events):
            arrived = arrival_times(messages, now)[events.rows]
            stamp = Stamp(ledger.generation, ledger.model.events + int(events.labeled.sum()))
            for partition, bundle in bundle_events(events, outcome.predictions, arrived, stamp, self._spread(ledger)):
                work.forward(self._plan.join, partition, bundle)

    def read_labels(self, work: Work, decoded: DecodedLabels, ledger: Ledger) -> None:
        labels, rejects, tombstones = decoded
        work.rejects += rejects
        work.tombstones += tombstones
        for partition, bundle in bundle_labels(labels, self._spread(ledger)):
            work.forward(self._plan.join, partition, bundle)

    def _spread(self, ledger: Ledger) -> int:
        return ledger.inputs[self._plan.join].first_size

    def _publish(self, work: Work, predictions: Predictions, messages: Messages, version: int, outbox: Outbox) -> None:
        rows, ids = predictions.events.rows, predictions.events.ids
        sources = messages if len(rows) == len(messages) else messages.take(rows.tolist())
        send, refused = outbox.predictions(encode_predictions(predictions, version), sources, ids)
        work.sends.append(send)
        work.rejects += refused.values()
        labels, reasons = predictions.labels, predictions.reasons
        if refused:
            sent = np.delete(np.arange(len(rows)), list(refused))
            labels, reasons = labels[sent], reasons[sent]
        work.predicted.update(labels.counts())
        work.abstained.update(reasons.counts())
