"""The time, behind an interface, so that tests can move it."""

import time


class Clock:
    """The service reads the time only here, so that a test can move it."""

    def now(self) -> float:
        return time.time()

    def monotonic(self) -> float:
        return time.monotonic()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)


class Every:
    """True at most once in each interval."""

    def __init__(self, seconds: float, clock: Clock) -> None:
        self._seconds = seconds
        self._clock = clock
        self._next = 0.0

    def is_due(self) -> bool:
        now = self._clock.monotonic()
        if due := now >= self._next:
            self._next = now + self._seconds
        return due
