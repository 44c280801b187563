"""librdkafka's in-memory broker, for the demo and quick tests. All that is particular to it is here.

It has no admin API, keeps 5 MiB a partition, delivers aborted records, discards transactional offsets
and writes markers with no checksum, so it shows the daemon at work and proves nothing about
exactly-once.
"""

from collections.abc import Iterator
from contextlib import contextmanager

API_VERSION = (2, 3)  # kafka-python can't negotiate with it
PARTITIONS = 4  # every topic appears with these on first use


@contextmanager
def embedded_broker() -> Iterator[str]:
    """Gives its address. It lives inside a client."""
    from confluent_kafka import Producer

    host = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    (broker,) = host.list_topics(timeout=10).brokers.values()
    try:
        yield f"{broker.host}:{broker.port}"
    finally:
        host.close()
