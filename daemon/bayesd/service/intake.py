"""Polling and decoding. Under a backlog, the next batch is decoded while this one waits for the broker."""

import time
from contextlib import suppress
from dataclasses import dataclass

from bayesd.errors import Unavailable
from bayesd.events.messages import Messages
from bayesd.service.pipeline import Inputs, Pipeline
from bayesd.transport.base import Member, Offsets

LEAST_WORTH_OVERLAPPING = 1000


@dataclass
class Batch:
    messages: Messages
    positions: Offsets
    polled_at: float
    inputs: Inputs | None = None


class Intake:
    def __init__(self, member: Member, pipeline: Pipeline) -> None:
        self._member, self._pipeline = member, pipeline
        self._ahead: Batch | None = None

    def next(self, seconds: float, limit: int) -> Batch:
        """Polls for the batch after it too: a poll during its commit could give its partitions away."""
        batch = self._ahead or self._poll(seconds, limit)
        in_backlog = len(batch.messages) >= max(limit // 2, LEAST_WORTH_OVERLAPPING)
        self._ahead = self._poll(0, limit) if in_backlog and self._pipeline.config.transactional else None
        return batch

    def decoded(self, batch: Batch) -> Inputs:
        batch.inputs = batch.inputs or self._pipeline.decode(batch.messages, time.time())
        return batch.inputs

    def decode_ahead(self) -> None:
        if self._ahead:
            with suppress(Unavailable):  # it will fail again in its turn, with no commit under way
                self.decoded(self._ahead)

    def drop_ahead(self) -> None:
        self._ahead = None

    def _poll(self, seconds: float, limit: int) -> Batch:
        messages = self._member.poll(seconds, limit)
        positions = self._member.positions() if self._member.assignment else {}
        return Batch(messages, positions, time.monotonic())
