"""Creates the topics that are bayesd's to create, and checks that all of them are fit to use."""

import logging
import math
from dataclasses import dataclass

from bayesd.config.schema import Config
from bayesd.errors import Unavailable, UserError
from bayesd.events.documents import MAX_EVENT_BYTES
from bayesd.transport.base import ACL_HINT, Cluster, Partition, Topic, WriterLimits

log = logging.getLogger(__name__)

DEFAULT_PARTITIONS = 6
MOST_REPLICAS = 3
# Trimming frees whole segments only. Kafka's own are 1 GiB or a week long.
SEGMENTS = {"segment.bytes": str(64 << 20), "segment.ms": str(4 * 3600 * 1000)}
KAFKA_MESSAGE_BYTES = 1_048_588
SENDING_MS = 60_000
BATCH_OVERHEAD = 512
LARGEST_BATCH = 500_000
JOIN_MESSAGE_BYTES = 4 * MAX_EVENT_BYTES
# Kafka must never drop any of the model log or the join topic. bayesd trims them itself.
KEEP_EVERYTHING = {
    "cleanup.policy": "delete",
    "retention.ms": "-1",
    "retention.bytes": "-1",
    "unclean.leader.election.enable": "false",
}


@dataclass
class Topics:
    found: dict[str, Topic]
    settings: dict[str, dict[str, str]]  # of those that are written

    def partitions(self, names: list[str]) -> list[Partition]:
        return [partition for name in names for partition in self.found[name].partitions]

    def room(self, name: str) -> int:
        """For one message's key, value and headers."""
        return _message_bytes(self.settings[name]) - BATCH_OVERHEAD

    def is_compacted(self, name: str) -> bool:
        return "compact" in self.settings[name].get("cleanup.policy", "")

    def oldest_ms(self, name: str) -> float:
        """How old a timestamp the topic is sure to take."""
        limits = (self.settings[name].get(f"message.timestamp.{side}.max.ms") for side in ("before", "difference"))
        return min(map(float, filter(None, limits)), default=math.inf) - SENDING_MS

    def writer_limits(self) -> WriterLimits:
        rooms = list(map(self.room, self.settings))
        return WriterLimits(min(*rooms, LARGEST_BATCH), max(rooms) + BATCH_OVERHEAD)


def needed_operations(config: Config) -> dict[str, set[str]]:
    plan = config.plan()
    written = {"WRITE", "DESCRIBE_CONFIGS"}
    needed = {name: {"READ"} for name in plan.inputs} | {plan.predictions: written, plan.dead_letters: written}
    return needed | {name: {"READ", *written} for name in [plan.model_log] + [plan.join] * len(plan.labels)}


def check_existing(cluster: Cluster, config: Config, needed: dict[str, set[str]]) -> Topics:
    plan, found = config.plan(), cluster.topics(list(needed))
    for name in config.named_inputs():
        if name in needed and name not in found:
            raise UserError(f"the input topic {name} doesn't exist. Create it, or correct its name under `topics`.")
    for name, topic in found.items():
        if topic.allowed is not None and (denied := needed[name] - topic.allowed):
            raise UserError(f"permission denied: {', '.join(sorted(denied))} on the topic {name}. {ACL_HINT}.")
    topics = Topics(found, {name: cluster.settings(name) for name in found if "WRITE" in needed[name]})
    for name in topics.settings.keys() & {plan.model_log, plan.join}:
        safe = dict(KEEP_EVERYTHING)
        if name == plan.join and topics.settings[name] and _message_bytes(topics.settings[name]) < JOIN_MESSAGE_BYTES:
            safe["max.message.bytes"] = str(JOIN_MESSAGE_BYTES)
        if unsafe := [
            f"{key}={value}" for key, value in safe.items() if topics.settings[name].get(key, value) != value
        ]:
            raise UserError(
                f"{name} has settings under which Kafka could lose what was learned. Run: kafka-configs.sh "
                f"--alter --topic {name} --add-config {','.join(unsafe)} --bootstrap-server ..."
            )
    return topics


def provision(cluster: Cluster, config: Config, needed: dict[str, set[str]]) -> Topics:
    plan, topics = config.plan(), check_existing(cluster, config, needed)
    if not (missing := [name for name in needed if name not in topics.found]):
        return topics
    partitions = max(
        (topics.found[name].size for name in plan.events if name in topics.found), default=DEFAULT_PARTITIONS
    )
    durable = KEEP_EVERYTHING | SEGMENTS
    shapes = {
        plan.model_log: (1, durable),
        plan.join: (partitions, durable | {"max.message.bytes": str(JOIN_MESSAGE_BYTES)}),
        # Dead letters keep their timestamps, so retention by time would delete an old event's at once.
        plan.dead_letters: (1, {"retention.ms": "-1", "max.message.bytes": str(2 * KAFKA_MESSAGE_BYTES)}),
    }
    for name in missing:
        create_topic(cluster, name, *shapes.get(name, (partitions, {})), in_sync=name in (plan.model_log, plan.join))
    topics = check_existing(cluster, config, needed)
    if len(topics.found) < len(needed):
        raise Unavailable("the new topics haven't reached every broker yet")
    return topics


def create_topic(cluster: Cluster, name: str, partitions: int, settings: dict[str, str], in_sync: bool = False) -> None:
    """With as many replicas as the cluster has brokers, up to three, those that are down included."""
    for replicas in range(MOST_REPLICAS, min(cluster.usual_replicas(), MOST_REPLICAS) - 1, -1):
        if cluster.create(name, partitions, replicas, settings | (_in_sync(replicas) if in_sync else {})):
            log.info("created the topic %s: %d partitions, replication factor %d", name, partitions, replicas)
            return
    raise Unavailable(f"too few brokers are up to create {name} with {replicas} replicas")


def strengthen(cluster: Cluster, config: Config, topics: Topics) -> None:
    """Brings internal topics that were made beforehand up to what bayesd would make, or else says how to."""
    plan = config.plan()
    for name in sorted(topics.settings.keys() & {plan.model_log, plan.join}):
        held, replicas = topics.settings[name], topics.found[name].replicas
        wanted = {key: value for key, value in SEGMENTS.items() if int(held.get(key, value)) > int(value)}
        wanted |= {key: value for key, value in _in_sync(replicas).items() if int(held.get(key, value)) < int(value)}
        try:
            if wanted:
                cluster.alter(name, wanted)
                log.info("set %s on %s", _listed(wanted), name)
        except (UserError, Unavailable) as error:
            log.warning("%s. Run: kafka-configs.sh --alter --topic %s --add-config %s", error, name, _listed(wanted))
        if replicas < min(len(cluster.brokers()), MOST_REPLICAS):
            log.warning("%s has only %d replicas. Add more with kafka-reassign-partitions.sh", name, replicas)


def _in_sync(replicas: int) -> dict[str, str]:
    return {"min.insync.replicas": str(max(min(replicas - 1, 2), 1))}


def _listed(settings: dict[str, str]) -> str:
    return ",".join(f"{key}={value}" for key, value in settings.items())


def _message_bytes(settings: dict[str, str]) -> int:
    return min(int(settings.get("max.message.bytes", KAFKA_MESSAGE_BYTES)), 100_000_000)
