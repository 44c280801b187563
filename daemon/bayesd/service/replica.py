"""The main loop. `step` takes one batch from its poll to its commit."""

import logging
import time
from operator import itemgetter

from bayesd.calibration import Calibrator
from bayesd.clock import Clock, Every
from bayesd.engine.decoders import TopicDecoder
from bayesd.engine.engine import Engine
from bayesd.errors import Unavailable
from bayesd.events.messages import Messages
from bayesd.join.store import Progress
from bayesd.modellog.log import ModelLog
from bayesd.modellog.records import Commit, Range
from bayesd.service.intake import Intake, Polled
from bayesd.service.joining import Joining
from bayesd.service.monitoring.monitors import Monitors
from bayesd.service.monitoring.status import Status
from bayesd.service.outbox import Outbox, Send
from bayesd.service.pacing import Pacer
from bayesd.service.session.cursors import TrainingBacklog
from bayesd.service.session.housekeeping import Housekeeping
from bayesd.service.session.session import Session
from bayesd.transport.base import Assignment, Offsets, Partition

log = logging.getLogger(__name__)

IDLE_POLL_SECONDS = 0.2
FOLLOW_SECONDS = 0.05  # how stale the other replicas' deltas may be; a poll of the log costs as much as a small batch
REBALANCE_MARGIN_SECONDS = 10


class Replica:
    def __init__(
        self,
        engine: Engine,
        decoder: TopicDecoder,
        session: Session,
        model_log: ModelLog,
        joining: Joining,
        training: TrainingBacklog,
        pacer: Pacer,
        monitors: Monitors,
        status: Status,
        clock: Clock,
    ) -> None:
        self._engine = engine
        self._session = session
        self._log = model_log
        self._joining = joining
        self._training = training
        self._pacer = pacer
        self._monitors = monitors
        self._status = status
        self._config = engine.config
        self._member = session.member
        self._writer = session.writer
        self._clock = clock
        self._intake = Intake(self._config, self._member, decoder, clock)
        self._outbox = Outbox(self._config, session.topics)
        self._housekeeping = Housekeeping(self._config, session, model_log, joining, monitors, clock)
        self._follow = Every(FOLLOW_SECONDS, clock)
        self._assignment: Assignment | None = None
        self._readable: list[Partition] = []
        self._reached: dict[Partition, int] = {}
        self._last_assigned = clock.monotonic()
        self._longest_rebalance = self._config.kafka.poll_interval + REBALANCE_MARGIN_SECONDS
        self._seeks = 0
        self._next_batch_at = 0.0
        self._calibrator = Calibrator()
        self._learning = False  # the last commit taught something, and hasn't been read back

    def step(self) -> None:
        if not self._wait_for_interval():
            self._follow_log()
            return
        polled = self._poll()
        self._follow_log()
        ledger = self._log.ledger
        if assignment := self._member.assignment:
            if assignment is not self._assignment or self._seeks != ledger.seeks or self._training.finish(ledger):
                self._take_over(assignment)  # what was polled is dropped, and read again from the cursors
            else:
                self._handle(polled, assignment)
                if self._joining.rebuild():
                    self._read_from(self._reached)
            self._last_assigned = self._clock.monotonic()
        elif self._clock.monotonic() - self._last_assigned > self._longest_rebalance:
            raise Unavailable("the consumer group's rebalance hasn't ended")
        self._housekeeping.run_if_due(assignment.partitions if assignment else [])

    def _wait_for_interval(self) -> bool:
        """A trickle's events gather in the client meanwhile. False if a long interval has more to run."""
        left = self._next_batch_at - self._clock.monotonic()
        if left > 0:
            self._clock.sleep(min(left, IDLE_POLL_SECONDS))
        return left <= IDLE_POLL_SECONDS

    def _follow_log(self) -> None:
        if self._learning or self._follow.is_due():
            self._log.sync()
        self._learning = False

    def _poll(self) -> Polled:
        model = self._log.ledger.model
        limit = self._pacer.events(model.events if self._learning else None)
        seconds = 0 if self._learning or self._joining.is_busy else IDLE_POLL_SECONDS
        return self._intake.next(seconds, limit, self._pacer.bytes)

    def _handle(self, polled: Polled, assignment: Assignment) -> None:
        cpu_before = time.thread_time()
        began = self._clock.monotonic()
        model = self._log.ledger.model
        reached = {each: max(offset, polled.positions.get(each, 0)) for each, offset in self._reached.items()}
        if len(polled.messages):
            self._session.refresh_topics_if_stale()  # or these could be a recreated topic's, from the old cursor
        self._joining.advance(reached)
        batch = self._intake.decoded(polled)
        result = self._engine.process(model, batch, self._calibrator, self._joining.join, self._pacer.bytes)
        if not (ranges := self._ranges(polled.messages, reached)):
            if self._housekeeping.caught_up and self._joining.knows_the_time:
                self._status.note_progress()
            return
        sends = self._outbox.sends(batch, result, self._clock.now())
        try:
            self._commit(sends, Commit(ranges, result.update, model.generation), assignment)
        except Unavailable as error:
            self._pacer.note_abort()
            self._status.note_failed_commit(str(error))
            raise
        self._reached = reached
        self._learning = bool(result.update)
        if not self._intake.has_backlog and not self._joining.is_busy:
            self._next_batch_at = polled.polled_at + self._config.kafka.commit_interval
        now = self._clock.monotonic()
        cpu_seconds = time.thread_time() - cpu_before
        self._pacer.note_commit(len(polled.messages), polled.size, self._joining.is_busy, cpu_seconds, now - began)
        self._status.note_progress()
        self._monitors.see_commit(batch, result, now - polled.polled_at)

    def _commit(self, sends: list[Send], commit: Commit, assignment: Assignment) -> None:
        """The commit order. After a crash at any line, the batch is either wholly learned or not at all."""
        writer = self._writer
        transactional = self._config.transactional
        offsets = {Partition(read.topic, read.partition): read.end for read in commit.ranges}
        if transactional:
            writer.begin()
        # 1. Predictions, dead letters and join records.
        for send in sends:
            writer.send(*send)
        if not transactional:
            writer.flush()  # nothing could take the record back if they failed
        # 2. The record that moves the cursors and teaches the model.
        self._log.append(writer, commit)
        writer.flush()
        # 3. The group's offsets, which the broker refuses from a former owner. They follow the record, so a
        #    new owner finds every transaction that can still commit below the log's high watermark.
        if transactional:
            writer.commit(offsets, assignment.fence, meanwhile=self._intake.decode_ahead)
        else:
            self._member.note_offsets(offsets)
        # 4. The join's cache. The model itself changes only when the record is read back.
        self._joining.commit(self._reached | offsets)

    def _ranges(self, messages: Messages, reached: Offsets) -> list[Range]:
        progress = self._joining.progress()
        times = {}
        ranges = []
        if self._config.labels:
            # Each partition's oldest, so that one stray timestamp can't close a window.
            stamped = zip(zip(messages.topics(), messages.partitions()), messages.timestamps())
            times = dict(sorted(stamped, key=itemgetter(1), reverse=True))
        for partition, start in self._reached.items():
            of_join, changed = progress.get(partition, (Progress(), False))
            if reached[partition] > start or changed:
                ranges.append(Range(*partition, start, reached[partition], times.get(partition, 0) / 1000, *of_join))
        return ranges

    def _take_over(self, assignment: Assignment) -> None:
        self._member.read({})
        self._log.sync(to_end=True)
        ledger = self._log.ledger
        self._training.finish(ledger)
        self._seeks = ledger.seeks
        self._readable = self._training.readable(assignment.partitions)
        self._session.check_cursors(self._readable)
        self._joining.take_over(self._readable, ledger, self._session.cluster, self._session.client)
        self._read_from({})
        self._assignment = assignment
        self._show_cursors(assignment)
        self._status.set_obstacle(None if self._training.is_learned else "learning the training backlog")
        self._housekeeping.run(assignment.partitions)
        log.info(
            "%s: %d partitions, model version %d, %d events learned",
            self._status.not_ready() or "ready",
            len(assignment.partitions),
            ledger.model.version,
            ledger.model.events,
        )

    def _show_cursors(self, assignment: Assignment) -> None:
        """After a seek, or from `kafka.start`, lag tools would show a false lag until a partition's next event."""
        committed = self._session.cluster.group_offsets(self._config.name)
        moved = {each: offset for each, offset in self._reached.items() if offset != committed.get(each, 0)}
        if moved and self._config.transactional:
            self._writer.begin()
            self._writer.commit(moved, assignment.fence)
        elif moved:
            self._member.note_offsets(moved)

    def _read_from(self, reached: Offsets) -> None:
        """From the ledger's cursors where `reached` doesn't say. The join is read only once it is rebuilt."""
        ledger = self._log.ledger
        waiting = self._config.plan().join if self._joining.is_rebuilding else None
        partitions = [each for each in self._readable if each.topic != waiting]
        self._reached = {each: reached.get(each, ledger.cursor(each).offset) for each in partitions}
        self._intake.drop()
        self._member.read(self._reached)
