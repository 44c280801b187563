import logging
import time
import uuid
from collections.abc import Callable
from pathlib import Path

from bayesd.config.load import load_config
from bayesd.config.schema import Config
from bayesd.errors import UserError
from bayesd.modellog.snapshots import Snapshotter
from bayesd.modellog.tail import Tail
from bayesd.service import systemd
from bayesd.service.joining import Joining
from bayesd.service.metrics import Metrics
from bayesd.service.notices import Notices
from bayesd.service.pipeline import Pipeline
from bayesd.transport.base import Offsets

log = logging.getLogger(__name__)

RELOADED = ("decision", "output")
STUCK_SECONDS = 120
WAITING_CALL_SECONDS = 1


class Stopping(Exception):
    """Ends a wait when the daemon has been told to stop."""


class State:
    """What the daemon keeps from one connection to the next."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.transactional_id = f"{config.name}.{uuid.uuid4()}"
        self.pipeline = Pipeline(config)
        self.tail = Tail(config.plan().model_log, self.keep_going)
        self.snapshotter = Snapshotter(self.tail, config.model.history)
        self.joining = Joining(config, self.keep_going)
        self.metrics = Metrics(config, self.tail, self.pipeline.engine, self.joining)
        self.notices = Notices()
        self.training_ends: Offsets | None = None  # emptied once the backlog that was there at start-up is learned
        self.not_ready: str | None = "starting"
        self.stop_requested = self.reload_requested = False
        self.while_waiting: Callable[[], object] | None = None
        self._last_progress = self._next_call = time.monotonic()

    def keep_going(self) -> None:
        """Called in every loop and wait."""
        self._last_progress = time.monotonic()
        systemd.keep_alive()
        if self.while_waiting and self._last_progress >= self._next_call:
            self.while_waiting()
            self._next_call = time.monotonic() + WAITING_CALL_SECONDS
        if self.stop_requested:
            raise Stopping

    def unhealthy(self) -> str | None:
        return "the main loop is stuck" if time.monotonic() - self._last_progress > STUCK_SECONDS else None

    def set_readiness(self, obstacle: str | None) -> None:
        self.not_ready = obstacle
        self.metrics.ready.set(obstacle is None)
        systemd.notify(f"STATUS={obstacle or 'ready'}".replace("\n", " "))

    def finish_training(self) -> bool:
        """True just once: when the replicas together have learned the training backlog."""
        ends = self.training_ends
        if not ends or any(self.tail.ledger.cursor(partition).offset < end for partition, end in ends.items()):
            return False
        self.training_ends = {}
        return True

    def reload(self, path: Path) -> None:
        self.reload_requested = False
        try:
            fresh = load_config(path)
        except UserError as error:
            log.error("the reload changed nothing: %s", error)
            self.metrics.reloaded.set(0)
            return
        self.config = self.config.model_copy(update={section: getattr(fresh, section) for section in RELOADED})
        self.pipeline.reconfigure(self.config)
        self.metrics.reloaded.set(1)
        log.info("reloaded %s", " and ".join(RELOADED))
        if ignored := [name for name in Config.model_fields if getattr(fresh, name) != getattr(self.config, name)]:
            log.warning("changes to %s take effect at the next restart", ", ".join(ignored))
