"""Reads a range of a topic to its end."""

import time
from collections.abc import Callable, Iterator

from bayesd.errors import Unavailable
from bayesd.events.messages import Message
from bayesd.transport.base import Partition, Reader

POLL_SECONDS = 0.05
POLL_LIMIT = 500
PATIENCE_SECONDS = 30  # a dead writer's transaction holds readers up until the broker aborts it


def scan(
    reader: Reader, partition: Partition, start: int, end: int, keep_going: Callable[[], None] = lambda: None
) -> Iterator[Message]:
    """The committed messages from `start` up to `end`."""
    if start < end:
        reader.read({partition: start})
    since = time.monotonic()
    while start < end:
        keep_going()
        messages = reader.poll(POLL_SECONDS, POLL_LIMIT)
        reached = reader.positions().get(partition, start)
        yield from (message for row in range(len(messages)) if (message := messages[row]).offset < end)
        if reached > start:
            start = reached
            since = time.monotonic()
        elif time.monotonic() - since > PATIENCE_SECONDS:
            raise Unavailable(f"{partition} is stuck at offset {start}")
