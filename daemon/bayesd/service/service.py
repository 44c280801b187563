"""What a replica keeps from one connection to the next, and the one way to recover from a failure."""

import gc
import logging
import uuid
from collections.abc import Callable
from contextlib import ExitStack, closing

from bayesd.clock import Clock
from bayesd.config.schema import Config, Kafka
from bayesd.engine.decoders import TopicDecoder
from bayesd.engine.engine import Engine
from bayesd.engine.quality import RECENT
from bayesd.engine.requests import Answerer
from bayesd.errors import LoginRefused, Unavailable
from bayesd.events.documents import Unframer
from bayesd.model.model import Model
from bayesd.modellog.log import ModelLog
from bayesd.service.joining import Joining
from bayesd.service.monitoring.monitors import Monitors
from bayesd.service.monitoring.status import Status
from bayesd.service.pacing import Pacer
from bayesd.service.replica import Replica
from bayesd.service.session.cursors import TrainingBacklog
from bayesd.service.session.session import Session
from bayesd.transport.base import Cluster

log = logging.getLogger(__name__)

FIRST_PAUSE, LONGEST_PAUSE = 0.1, 5.0
REPEAT_WARNING_SECONDS = 30


def registry_for(config: Config) -> Unframer | None:
    if not config.schema_registry:
        return None
    from bayesd.events.registry.registry import Registry

    optional_labels = dict.fromkeys(config.plan().events, config.fields.label)
    return Registry(config.schema_registry, optional_labels, config.time_fields())


class Service:
    def __init__(self, config: Config, connect: Callable[[Kafka], Cluster], status: Status, clock: Clock) -> None:
        self._connect = connect
        self._status = status
        self._clock = clock
        self._has_logged_in = False
        self._warning = ""
        self._warned_at = 0.0
        self._transactional_id = f"{config.name}.{uuid.uuid4()}"
        self._unframer = registry_for(config)
        self._log = ModelLog(config.plan().model_log, clock, status.keep_going)
        self._joining = Joining(config, clock)
        self._training = TrainingBacklog(config.plan().training)
        self._pacer = Pacer(config.kafka.session_timeout)
        self._monitors = Monitors(config, status, clock, lambda: self._log.ledger, self._joining.pending)
        self.metrics = self._monitors.metrics
        self.reconfigure(config)

    def reconfigure(self, config: Config) -> None:
        self._engine = Engine(config, always_tested=RECENT)
        self._answerer = Answerer(config, self._engine.predictor)

    def serving(self) -> tuple[Answerer, Model] | None:
        """For any thread. None until the model is loaded and the training backlog is learned."""
        return (self._answerer, self._log.ledger.model) if self._training.is_learned else None

    def run(self, between_steps: Callable[[], None] = lambda: None) -> None:
        """Until `Stopping` or a `UserError`. After any other failure it resumes from the model log with new clients."""
        pause = FIRST_PAUSE
        while True:
            began = self._clock.monotonic()
            try:
                with ExitStack() as clients:
                    self._run_session(clients, between_steps)
            except (Unavailable, LoginRefused) as error:
                if isinstance(error, LoginRefused) and not self._has_logged_in:
                    raise
                self.metrics.recoveries.inc()
                self._warn(str(error))
            gc.collect()  # closed clients hold buffers in cycles
            has_lasted = self._clock.monotonic() - began > LONGEST_PAUSE
            pause = FIRST_PAUSE if has_lasted else min(pause * 2, LONGEST_PAUSE)
            for _ in range(round(pause / FIRST_PAUSE)):
                self._status.keep_going()
                between_steps()
                self._clock.sleep(FIRST_PAUSE)

    def _warn(self, cause: str) -> None:
        now = self._clock.monotonic()
        if cause != self._warning or now - self._warned_at > REPEAT_WARNING_SECONDS:
            log.warning("not ready, will retry: %s", cause)
            self._warning = cause
            self._warned_at = now

    def _run_session(self, clients: ExitStack, between_steps: Callable[[], None]) -> None:
        try:
            engine = self._engine
            cluster = clients.enter_context(closing(self._connect(engine.config.kafka)))
            self._has_logged_in = True
            session = Session(engine, cluster, self._log, self._transactional_id, self._clock, clients)
            clients.callback(self._joining.release)
            self._training.measure(cluster, session.topics, self._log.ledger)
            while True:
                engine = self._engine
                replica = self._replica(session)
                while engine is self._engine:
                    self._status.keep_going()
                    replica.step()
                    between_steps()
        except Exception as error:  # said at once, since closing the clients may take a while
            self._status.set_obstacle(str(error) or "stopping")
            raise

    def _replica(self, session: Session) -> Replica:
        decoder = TopicDecoder(self._engine.config, self._unframer)
        parts = self._log, self._joining, self._training, self._pacer, self._monitors, self._status, self._clock
        return Replica(self._engine, decoder, session, *parts)
