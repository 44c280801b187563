"""What the probes say, and the flag that stops the service."""

from bayesd.clock import Clock, Every
from bayesd.service.monitoring import systemd

STUCK_SECONDS = 120
FAILURES_TOLERATED = 3  # in a row; a rebalance fails one commit


class Stopping(Exception):
    """Ends a wait when the service has been told to stop."""


class Status:
    def __init__(self, clock: Clock) -> None:
        self.stop_requested = False
        self.failed_commits = 0  # since the last one that succeeded
        self._clock = clock
        self._obstacle: str | None = "starting"
        self._failure = ""
        self._last_call = self._first_failure = self._last_failure = clock.monotonic()
        self._watchdog = Every(1, clock)

    def keep_going(self) -> None:
        """Called in every loop and wait."""
        self._last_call = self._clock.monotonic()
        if self._watchdog.is_due():
            systemd.notify("WATCHDOG=1")
        if self.stop_requested:
            raise Stopping

    def set_obstacle(self, obstacle: str | None) -> None:
        self._obstacle = obstacle
        systemd.notify(f"STATUS={self.not_ready() or 'ready'}".replace("\n", " "))

    def note_failed_commit(self, cause: str) -> None:
        self._last_failure = self._clock.monotonic()
        self._failure = cause
        if not self.failed_commits:
            self._first_failure = self._last_failure
        self.failed_commits += 1

    def note_progress(self) -> None:
        self.failed_commits = 0

    def not_ready(self) -> str | None:
        return self._no_progress() or self._obstacle

    def unhealthy(self) -> str | None:
        if self._clock.monotonic() - self._last_call > STUCK_SECONDS:
            return "the main loop is stuck"
        return self._no_progress() if self._last_failure - self._first_failure > STUCK_SECONDS else None

    def _no_progress(self) -> str | None:
        if self.failed_commits < FAILURES_TOLERATED:
            return None
        return f"the last {self.failed_commits} commits failed: {self._failure}"
