"""How much goes into one commit. A trickle never reaches these limits; a backlog finds its level."""

FEWEST_EVENTS, FIRST_EVENTS, MOST_EVENTS = 10, 100, 20_000
FEWEST_BYTES = 32 << 10
FIRST_BYTES = 1 << 20
MOST_BYTES = 8 << 20
CPU_SECONDS = 0.4
TIMEOUT_SHARE = 1 / 3  # of the transaction timeout, that a commit may take
EVENT_GROWTH, BYTE_GROWTH, CAUTIOUS_GROWTH = 4, 2, 1.05
YOUNG_SHARE = 4


class Pacer:
    def __init__(self, transaction_timeout: float) -> None:
        self.bytes: float = FIRST_BYTES  # of input, and again of the join's own work
        self._events = FIRST_EVENTS
        self._event_bytes = 1.0
        self._longest = transaction_timeout * TIMEOUT_SHARE
        self._growth: float = BYTE_GROWTH

    def events(self, learned: int | None) -> int:
        """Replicas see each other's deltas only between batches, so a young model's batches are small."""
        limit = min(self._events, max(int(self.bytes / self._event_bytes), 1))
        return limit if learned is None else min(limit, max(learned // YOUNG_SHARE, FIRST_EVENTS))

    def note_commit(self, events: int, size: float, join_has_more: bool, cpu_seconds: float, seconds: float) -> None:
        if events:
            self._event_bytes = size / events
        # By CPU time: smaller batches would only make the waits for a distant broker cost more.
        if events and (events * 2 >= self._events or cpu_seconds > CPU_SECONDS):
            # One odd batch says little, so the limit falls by half at most.
            fitting = max(events * CPU_SECONDS / max(cpu_seconds, 1e-6), self._events / 2, FEWEST_EVENTS)
            self._events = int(min(fitting, self._events * EVENT_GROWTH, MOST_EVENTS))
        if join_has_more or size * 2 >= self.bytes:
            if seconds > self._longest:
                self._shrink(2)
            elif seconds * self._growth < self._longest:
                self.bytes = min(self.bytes * self._growth, MOST_BYTES)

    def note_abort(self) -> None:
        self._shrink(4)

    def _shrink(self, times: int) -> None:
        """A quota lets a burst through before it holds back, so from now on a quick commit proves little."""
        self.bytes = max(self.bytes / times, FEWEST_BYTES)
        self._growth = CAUTIOUS_GROWTH
