"""What the service needs of a Kafka client. Failures are Unavailable, or UserError where waiting won't help."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple, Protocol, TypeVar

from bayesd.config.schema import Position
from bayesd.errors import Unavailable, UserError
from bayesd.events.messages import Headers, Messages

T = TypeVar("T")

REQUEST_SECONDS = 10
PARTITION_FETCH_BYTES = 2 << 20
FETCH_BYTES = 50 << 20  # room for many partitions: librdkafka starves those that a full fetch leaves out
QUEUED_BYTES = 16 << 20
FETCH_WAIT_MS = 500
RETRY_BACKOFF_MS = 5  # each transaction's first request is retried while the last one's markers are written
SESSION_HINT = (
    "the broker refuses this kafka.session_timeout. It must be within the broker's group.min.session.timeout.ms (6s by "
    "default) and group.max.session.timeout.ms, and at most its transaction.max.timeout.ms"
)
ACL_HINT = "docs/clusters.md lists the ACLs that bayesd needs"


class Refused(UserError):
    """The cluster's policy doesn't allow a topic of this shape."""


class Partition(NamedTuple):
    topic: str
    partition: int

    def __str__(self) -> str:
        return f"{self.topic}[{self.partition}]"


Offsets = Mapping[Partition, int]
Meanwhile = Callable[[], object] | None  # work for the calling thread to do while the broker answers


class Reader(Protocol):
    """Reads committed records, and never moves to another offset by itself."""

    def read(self, offsets: Offsets) -> None:
        """From now on reads just these partitions, from these offsets."""

    def poll(self, seconds: float, limit: int) -> Messages:
        """Returns as soon as there is anything."""

    def positions(self) -> Offsets:
        """Where reading goes on, for partitions that moved. It passes transaction markers too."""

    def close(self) -> None: ...


class Assignment(NamedTuple):
    partitions: list[Partition]
    fence: Any  # the group generation, by which the broker refuses a former owner's transaction


class Member(Reader, Protocol):
    """A reader in the consumer group. A new assignment is read only once `read` says where from."""

    @property
    def assignment(self) -> Assignment | None:
        """A new object after every rebalance, and None during one."""

    def note_offsets(self, offsets: Offsets) -> None:
        """Commits outside a transaction, for lag tools, without waiting."""


class Writer(Protocol):
    """Never used again after an error."""

    def begin(self) -> None: ...

    def send(
        self,
        topic: str,
        values: Sequence[bytes | None],
        keys: Sequence[bytes | None],
        headers: Sequence[Headers | None] | None = None,
        partition: int | None = None,
        timestamp: int | None = None,
    ) -> None: ...

    def flush(self) -> None:
        """Returns only if everything sent has been acknowledged."""

    def commit(self, offsets: Offsets, fence: Any, meanwhile: Meanwhile = None) -> None: ...

    def close(self) -> None:
        """Aborts an open transaction, if it can."""


class WriterLimits(NamedTuple):
    batch_bytes: int  # fits every topic that is written
    message_bytes: int  # the largest that any of them takes


class Client(Protocol):
    def reader(self) -> Reader: ...
    def member(self, topics: list[str]) -> Member: ...
    def writer(self, limits: WriterLimits, transactional_id: str | None = None) -> Writer: ...


class Topic(NamedTuple):
    name: str
    id: str  # changes when the topic is recreated; empty before Kafka 2.8
    size: int
    replicas: int
    allowed: frozenset[str] | None  # operations, where the broker says

    @property
    def partitions(self) -> list[Partition]:
        return [Partition(self.name, number) for number in range(self.size)]


class Cluster(Protocol):
    """Topics, their settings and their offsets."""

    def client(self, group: str) -> Client: ...

    def brokers(self) -> list[str]:
        """The advertised addresses of those that are up."""

    def usual_replicas(self) -> int:
        """How many brokers the cluster is sure to have, up or down."""

    def topics(self, names: list[str]) -> dict[str, Topic]:
        """Those that exist."""

    def settings(self, name: str) -> dict[str, str]: ...

    def broker_settings(self) -> dict[str, str]:
        """Empty where they may not be read."""

    def create(
        self, name: str, partitions: int, replicas: int, settings: dict[str, str], dry_run: bool = False
    ) -> bool:
        """False if the cluster has too few brokers."""

    def stable_offsets(self, partitions: Iterable[Partition]) -> dict[Partition, int]:
        """Where the oldest open transaction begins, or else the end."""

    def move_group(self, group: str, offsets: Offsets) -> None:
        """For lag tools. It does nothing while the group has members."""

    def alter(self, name: str, settings: dict[str, str]) -> None: ...
    def check_may_join(self, group: str) -> None: ...
    def offsets(self, partitions: Iterable[Partition], position: Position) -> dict[Partition, int]: ...
    def group_offsets(self, group: str) -> dict[Partition, int]: ...
    def delete_before(self, offsets: Offsets) -> None: ...
    def close(self) -> None: ...


def within(seconds: float, doing: str, call: Callable[[], T], meanwhile: Meanwhile = None) -> T:
    """Bounds a call that has no timeout of its own. If it is abandoned, its client must be too."""
    result: Future[T] = Future()

    def attempt() -> None:
        try:
            result.set_result(call())
        except BaseException as error:
            result.set_exception(error)

    threading.Thread(target=attempt, daemon=True).start()
    if meanwhile:
        meanwhile()
    try:
        return result.result(seconds)
    except TimeoutError:
        raise Unavailable(f"no answer from Kafka within {seconds:g} s while {doing}") from None
