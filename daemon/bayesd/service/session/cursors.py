"""Where each input begins, and whether it can still be read from where the model has reached."""

from bayesd.config.schema import Config
from bayesd.errors import Unavailable
from bayesd.modellog.ledger import Ledger
from bayesd.modellog.records import Seek
from bayesd.service.session.topics import Topics
from bayesd.transport.base import Cluster, Offsets, Partition, Topic


class TrainingBacklog:
    """What the training topics held when the process started. It is learned before anything is predicted."""

    def __init__(self, topics: list[str]) -> None:
        self.is_learned = False
        self._topics = topics
        self._ends: Offsets | None = None

    def measure(self, cluster: Cluster, topics: Topics, ledger: Ledger) -> None:
        if self._ends is None:
            self._ends = cluster.offsets(topics.partitions(self._topics), "latest")
        self.finish(ledger)

    def finish(self, ledger: Ledger) -> bool:
        """True just once: when the replicas together have learned it."""
        if self.is_learned or self._ends is None:
            return False
        self.is_learned = all(ledger.cursor(partition).offset >= end for partition, end in self._ends.items())
        return self.is_learned

    def readable(self, assigned: list[Partition]) -> list[Partition]:
        return [each for each in assigned if self.is_learned or each.topic in self._topics]


def first_seeks(cluster: Cluster, config: Config, ledger: Ledger, topics: dict[str, Topic]) -> list[Seek]:
    """Recorded before any reading, so that `kafka.start: latest` means the first run's latest."""
    plan = config.plan()
    seeks = []
    for topic in (topics[name] for name in plan.consumed if name not in ledger.inputs):
        if topic.name == plan.join:  # whatever it holds was another log's
            offsets = cluster.offsets(topic.partitions, "latest")
        else:
            offsets = cluster.offsets(topic.partitions, config.kafka.start if topic.name in plan.events else "earliest")
        seeks.append(Seek(topic.name, topic.id, list(offsets.values()), first=True))
    return seeks


def check_inputs_exist(names: list[str], ledger: Ledger, topics: dict[str, Topic]) -> None:
    for name in filter(ledger.inputs.__contains__, names):
        if name not in topics:
            raise Unavailable(f"the input topic {name} is gone. Create it again, or take it out of the config")


def check_same_topics(names: list[str], ledger: Ledger, topics: dict[str, Topic]) -> None:
    for name in names:
        known = ledger.inputs[name].topic_id
        if known and known != topics[name].id:
            raise Unavailable(
                f"{name} was deleted and created again, so the model's place in it means nothing. "
                f"To go on, run: bayesd seek -c CONFIG {name} earliest"
            )


def oldest_needed(ledger: Ledger, partitions: list[Partition], join_topic: str) -> dict[Partition, int]:
    """An input is needed from its cursor on, and the join topic from the start of its open window."""
    held = {partition: ledger.cursor(partition) for partition in partitions}
    return {each: cursor.closed if each.topic == join_topic else cursor.offset for each, cursor in held.items()}


def check_readable(cluster: Cluster, offsets: dict[Partition, int]) -> None:
    starts = cluster.offsets(offsets, "earliest")
    ends = cluster.offsets(offsets, "latest")
    for partition, offset in offsets.items():
        if offset < starts[partition]:
            raise Unavailable(
                f"offsets {offset} to {starts[partition] - 1} of {partition} were deleted before they were read. "
                f"To go on without them, run: bayesd seek -c CONFIG {partition.topic} earliest"
            )
        if offset > ends[partition]:
            raise Unavailable(
                f"{partition} ends at offset {ends[partition]}, before the {offset} that the model has reached. "
                f"To go on, run: bayesd seek -c CONFIG {partition.topic} latest"
            )
