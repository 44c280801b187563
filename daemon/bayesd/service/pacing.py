from bayesd.events.messages import Messages

FEWEST, FIRST, MOST = 10, 100, 20_000
TARGET_SECONDS = 0.4
TARGET_BYTES = 8 << 20
GROWTH = 4
YOUNG_SHARE = 4
SAMPLED = 32


def sample(messages: Messages) -> Messages:
    """A few messages, evenly spread."""
    return messages.take(range(0, len(messages), len(messages) // SAMPLED + 1))


class BatchLimit:
    """A poll takes what has arrived, up to this. A trickle never reaches it; a backlog finds its level."""

    def __init__(self) -> None:
        self.events = FIRST

    def while_learning(self, events_learned: int) -> int:
        """Replicas see each other's lessons only between batches, so a young model's batches are small."""
        return min(self.events, max(events_learned // YOUNG_SHARE, FIRST))

    def observe(self, messages: Messages, seconds: float) -> None:
        """`seconds` is CPU time. Smaller batches would only make the waits for a slow broker cost more."""
        if len(messages) * 2 >= self.events or seconds > TARGET_SECONDS:
            values = sample(messages).values()
            by_size = TARGET_BYTES * len(values) / max(sum(map(len, filter(None, values))), 1)
            # One odd batch says little, so the limit falls by half at most.
            fitting = max(min(len(messages) * TARGET_SECONDS / max(seconds, 1e-6), by_size), self.events / 2, FEWEST)
            self.events = int(min(fitting, self.events * GROWTH, MOST))
