"""The main loop: one poll, one commit."""

import logging
import time
from operator import itemgetter

from bayesd.errors import Unavailable
from bayesd.events.messages import Messages
from bayesd.modellog.records import Commit, Range
from bayesd.service.housekeeping import Housekeeping
from bayesd.service.intake import Batch, Intake
from bayesd.service.outbox import Outbox
from bayesd.service.pacing import BatchLimit
from bayesd.service.pipeline import Inputs, Work
from bayesd.service.session import Session
from bayesd.service.state import State
from bayesd.transport.base import MAX_POLL_INTERVAL_MS, Assignment, Offsets, Partition

log = logging.getLogger(__name__)

IDLE_POLL_SECONDS = 0.2
FOLLOW_SECONDS = 0.05  # how stale the other replicas' lessons may be; a poll of the log costs as much as a small batch
LONGEST_REBALANCE_SECONDS = MAX_POLL_INTERVAL_MS / 1000 + 10


class Replica:
    def __init__(self, state: State, session: Session) -> None:
        self._state, self._session = state, session
        self._housekeeping = Housekeeping(state, session)
        self._outbox = Outbox(state.config, session.topics)
        self._intake = Intake(session.member, state.pipeline)
        self._limit = BatchLimit()
        self._assignment: Assignment | None = None
        self._reached: dict[Partition, int] = {}
        self._last_assigned = time.monotonic()
        self._seeks = 0
        self._next_follow = 0.0
        self._learning = False  # the last commit taught something, and hasn't been read back

    def step(self) -> None:
        state, member, tail = self._state, self._session.member, self._state.tail
        model = tail.ledger.model
        limit = self._limit.while_learning(model.events) if self._learning else self._limit.events
        limit = min(limit, state.pipeline.engine.largest_step(model))
        batch = self._intake.next(0 if self._learning else IDLE_POLL_SECONDS, limit)
        self._follow_log()
        if assignment := member.assignment:
            if assignment is not self._assignment or self._seeks != tail.ledger.seeks or state.finish_training():
                self._take_over(assignment)  # what was polled is dropped, and read again from the cursors
            else:
                self._handle(batch, assignment)
            self._last_assigned = time.monotonic()
        elif time.monotonic() - self._last_assigned > LONGEST_REBALANCE_SECONDS:
            raise Unavailable("the consumer group's rebalance hasn't ended")
        self._housekeeping.run_if_due(assignment.partitions if assignment else [])

    def _follow_log(self) -> None:
        if self._learning:
            self._state.tail.await_own()
        elif time.monotonic() >= self._next_follow:
            self._state.tail.follow()
            self._next_follow = time.monotonic() + FOLLOW_SECONDS
        self._learning = False

    def _handle(self, batch: Batch, assignment: Assignment) -> None:
        cpu_before, messages = time.thread_time(), batch.messages
        reached = {each: max(offset, batch.positions.get(each, 0)) for each, offset in self._reached.items()}
        if len(messages):
            self._session.refresh_topics_if_stale()  # or these could be a recreated topic's, from the old cursor
        work = self._process(self._intake.decoded(batch), reached)
        if ranges := self._ranges(messages, reached):
            self._commit(work, ranges, assignment)
            self._reached, self._learning = reached, bool(work.deltas)
            self._limit.observe(messages, time.thread_time() - cpu_before)
            self._state.metrics.count(work, time.monotonic() - batch.polled_at)
            self._state.notices.see_rejects(work.rejects)

    def _commit(self, work: Work, ranges: list[Range], assignment: Assignment) -> None:
        """The commit order. After a crash at any line, the batch is either wholly learned or not at all."""
        session, writer, transactional = self._session, self._session.writer, self._state.config.transactional
        offsets = {Partition(read.topic, read.partition): read.end for read in ranges}
        if transactional:
            writer.begin()
        # 1. Predictions, dead letters and join records.
        for send in work.sends:
            writer.send(*send)
        if not transactional:
            writer.flush()  # nothing could take the record back if they failed
        # 2. The record that moves the cursors and teaches the model.
        self._state.tail.awaited.add(session.log.append(Commit(ranges, work.deltas)))
        writer.flush()
        # 3. The group's offsets, which the broker refuses from a former owner. They follow the record, so a
        #    new owner finds every transaction that can still commit below the log's high watermark.
        if transactional:
            writer.commit(offsets, assignment.fence, meanwhile=self._intake.decode_ahead)
        else:
            session.member.note_offsets(offsets)
        # 4. The join's cache. The model itself changes only when the record is read back.
        self._state.joining.commit(self._reached | offsets)

    def _process(self, inputs: Inputs, reached: Offsets) -> Work:
        state, ledger, now, work = self._state, self._state.tail.ledger, time.time(), Work()
        if inputs.events:
            state.pipeline.read_events(work, inputs.event_messages, inputs.events, ledger, self._outbox, now)
        if inputs.labels:
            state.pipeline.read_labels(work, inputs.labels, ledger)
        if state.config.labels:
            state.joining.read(work, inputs.join_records, reached, state.pipeline.engine, ledger)
        work.sends += (self._outbox.dead_letter(reject, now) for reject in work.rejects)
        return work

    def _ranges(self, messages: Messages, reached: Offsets) -> list[Range]:
        closed, times = self._state.joining.newly_closed(), {}
        if self._state.config.labels:
            # Each partition's oldest, so that one stray timestamp can't close a window.
            stamped = zip(zip(messages.topics(), messages.partitions()), messages.timestamps())
            times = dict(sorted(stamped, key=itemgetter(1), reverse=True))
        return [
            Range(*partition, start, reached[partition], times.get(partition, 0) / 1000, closed.get(partition, 0))
            for partition, start in self._reached.items()
            if reached[partition] > start or partition in closed
        ]

    def _take_over(self, assignment: Assignment) -> None:
        state, session, tail = self._state, self._session, self._state.tail
        self._intake.drop_ahead()
        session.member.read({})
        state.while_waiting = lambda: session.member.poll(0, 1)  # a long rebuild must not hold up the group
        try:
            tail.catch_up()
            state.finish_training()
            self._seeks = tail.ledger.seeks
            training = session.plan.training
            readable = [each for each in assignment.partitions if each.topic in training or not state.training_ends]
            session.check_cursors(readable)
            state.joining.take_over(readable, tail.ledger, session.cluster, session.client)
        finally:
            state.while_waiting = None
        if session.member.assignment is not assignment:
            return
        self._reached = {partition: tail.ledger.cursor(partition).offset for partition in readable}
        session.member.read(self._reached)
        self._assignment = assignment
        state.set_readiness("learning the training backlog" if state.training_ends else None)
        state.metrics.partitions.set(len(assignment.partitions))
        log.info(
            "%s: %d partitions, model version %d, %d events learned",
            state.not_ready or "ready",
            len(assignment.partitions),
            tail.ledger.version,
            tail.ledger.model.events,
        )
