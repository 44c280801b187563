"""Polling and decoding. Under a backlog, the next batch is decoded while this one waits for the broker."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from bayesd.clock import Clock
from bayesd.config.schema import Config
from bayesd.engine.batch import Batch
from bayesd.engine.decoders import TopicDecoder
from bayesd.errors import Unavailable
from bayesd.events.messages import Messages
from bayesd.join.records import decoded_size
from bayesd.numeric.arrays import Ints
from bayesd.transport.base import Member, Offsets, Partition

LEAST_WORTH_OVERLAPPING = 1000
BACKLOG_MESSAGES, BACKLOG_BYTES = 1000, 500_000  # one fetch of a backlog brings more than either
MESSAGE_BYTES = 100  # what a message costs beside its value


@dataclass
class Polled:
    messages: Messages
    sizes: Ints
    positions: Offsets  # where reading goes on after these
    polled_at: float
    batch: Batch | None = None

    @property
    def size(self) -> int:
        return int(self.sizes.sum())


class Intake:
    def __init__(self, config: Config, member: Member, decoder: TopicDecoder, clock: Clock) -> None:
        self.has_backlog = False  # whether the last batch shows that more is waiting
        self._member = member
        self._decoder = decoder
        self._clock = clock
        self._overlaps = config.transactional
        self._join_topic = config.plan().join if config.labels else None
        self._ahead: Polled | None = None
        self._rest: Polled | None = None  # of a poll that was over its budget

    def next(self, seconds: float, limit: int, budget: float) -> Polled:
        """Takes the batch after it too: a poll during its commit could give its partitions away."""
        polled = self._ahead or self._take(seconds, limit, budget)
        in_backlog = len(polled.messages) >= max(limit // 2, LEAST_WORTH_OVERLAPPING)
        self._ahead = self._take(0, limit, budget) if in_backlog and self._overlaps else None
        is_large = len(polled.messages) >= min(limit, BACKLOG_MESSAGES) or polled.size >= BACKLOG_BYTES
        self.has_backlog = is_large or bool(self._rest)
        return polled

    def decoded(self, polled: Polled) -> Batch:
        polled.batch = polled.batch or self._decoder.decode(polled.messages, self._clock.now())
        return polled.batch

    def decode_ahead(self) -> None:
        if self._ahead:
            with suppress(Unavailable):  # it will fail again in its turn, with no commit under way
                self.decoded(self._ahead)

    def drop(self) -> None:
        self._ahead = self._rest = None

    def _take(self, seconds: float, limit: int, budget: float) -> Polled:
        polled = self._rest or self._poll(seconds, limit)
        self._rest = None
        messages = polled.messages
        count = max(int(polled.sizes.cumsum().searchsorted(budget * 1.5)), 1)
        if count >= len(messages):
            return polled
        rest = messages.part(count, len(messages))
        self._rest = Polled(rest, polled.sizes[count:], polled.positions, polled.polled_at)
        firsts = {place: row for row, place in reversed(list(enumerate(zip(rest.topics(), rest.partitions()))))}
        positions = {**polled.positions, **{Partition(*place): rest[row].offset for place, row in firsts.items()}}
        return Polled(messages.part(0, count), polled.sizes[:count], positions, polled.polled_at)

    def _poll(self, seconds: float, limit: int) -> Polled:
        messages = self._member.poll(seconds, limit)
        positions = self._member.positions() if self._member.assignment else {}
        values = messages.values()
        sizes = np.fromiter(map(len, [value or b"" for value in values] if None in values else values), np.int64)  # type: ignore[arg-type]
        if self._join_topic:
            for row, topic in enumerate(messages.topics()):
                if topic == self._join_topic:
                    sizes[row] = decoded_size(values[row] or b"")
        return Polled(messages, sizes + MESSAGE_BYTES, positions, self._clock.monotonic())
