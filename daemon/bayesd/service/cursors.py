"""Where each input begins, and whether it can still be read from where the model has reached."""

from bayesd.config.schema import Config
from bayesd.errors import Unavailable, UserError
from bayesd.modellog.ledger import Ledger
from bayesd.modellog.records import Seek
from bayesd.modellog.tail import RECOVERY
from bayesd.transport.base import Partition
from bayesd.transport.cluster import Cluster, Topic


def check_log_not_lost(cluster: Cluster, config: Config) -> None:
    """A missing or empty model log is a lost one if the group has offsets."""
    plan = config.plan()
    log = cluster.topics([plan.model_log]).get(plan.model_log)
    if log and any(cluster.offsets(log.partitions, "latest").values()):
        return
    if any(partition.topic in plan.consumed for partition in cluster.group_offsets(config.name)):
        raise UserError(
            f"the consumer group {config.name} has read these topics before, but {plan.model_log} is gone or "
            f"empty. If the group is another program's, change `name`. Otherwise: {RECOVERY}"
        )


def first_seeks(cluster: Cluster, config: Config, ledger: Ledger, topics: dict[str, Topic]) -> list[Seek]:
    """Recorded before any reading, so that `kafka.start: latest` means the first run's latest."""
    plan, seeks = config.plan(), []
    new = [topics[name] for name in plan.consumed if name not in ledger.inputs]
    # After an import into a new log, the group's offsets are the only trace of how far the old one got.
    committed = cluster.group_offsets(config.name) if new and ledger.generation else {}
    for topic in new:
        if topic.name == plan.join:  # whatever it holds was another log's
            offsets = cluster.offsets(topic.partitions, "latest")
        else:
            offsets = cluster.offsets(topic.partitions, config.kafka.start if topic.name in plan.events else "earliest")
            offsets |= {partition: offset for partition, offset in committed.items() if partition in offsets}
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
    starts, ends = cluster.offsets(offsets, "earliest"), cluster.offsets(offsets, "latest")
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
