"""What the engine is given, and what it gives back. Drivers only fetch the one and deliver the other."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from bayesd.engine.quality import Tested
from bayesd.engine.scored import Scored
from bayesd.events.encode import Predictions
from bayesd.events.events import NO_EVENTS, Events
from bayesd.events.labels import LateLabel
from bayesd.events.messages import MessageList, Messages, Reject
from bayesd.join.records import JoinEntry, JoinRecord
from bayesd.model.delta import Update


@dataclass
class Batch:
    messages: Messages = field(default_factory=lambda: MessageList([]))  # those that `events` came from
    events: Events = field(default_factory=lambda: NO_EVENTS)
    labels: list[LateLabel] = field(default_factory=list)
    join_entries: list[JoinEntry] = field(default_factory=list)
    rejects: list[Reject] = field(default_factory=list)
    tombstones: int = 0


@dataclass
class Result:
    # To be committed together.
    predictions: list[Predictions] = field(default_factory=list)
    rejects: list[Reject] = field(default_factory=list)
    join_records: list[tuple[int, JoinRecord]] = field(default_factory=list)  # with their partitions
    update: Update = field(default_factory=Update)
    # For the monitors.
    scored: list[Scored] = field(default_factory=list)
    tested: list[Tested] = field(default_factory=list)
    learned: Counter[str] = field(default_factory=Counter)
    new_classes: Mapping[str, Collection[str]] = field(default_factory=dict)  # by tenant
    join_outcomes: Counter[str] = field(default_factory=Counter)
    label_delays: list[float] = field(default_factory=list)
