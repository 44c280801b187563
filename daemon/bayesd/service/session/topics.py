"""Checks that the topics, and the broker's limits, are fit to use."""

import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass

from bayesd.config.schema import Config
from bayesd.errors import Unavailable, UserError
from bayesd.service.session import creation
from bayesd.service.session.creation import create_topic, listed, shape_of
from bayesd.transport.base import ACL_HINT, SESSION_HINT, Cluster, Partition, Topic, WriterLimits

log = logging.getLogger(__name__)

SENDING_MS = 60_000
BATCH_OVERHEAD = 512
LARGEST_BATCH = 500_000
FEW_REPLICAS = "%s has only %d replicas. Add more with kafka-reassign-partitions.sh"
FOR_EVER = 10**15  # in ms or bytes, for a cluster that allows no -1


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
    plan = config.plan()
    found = cluster.topics(list(needed))
    for name in config.named_inputs():
        if name in needed and name not in found:
            raise UserError(f"the input topic {name} doesn't exist. Create it, or correct its name under `topics`.")
    for name, topic in found.items():
        if topic.allowed is not None and (denied := needed[name] - topic.allowed):
            raise UserError(f"permission denied: {', '.join(sorted(denied))} on the topic {name}. {ACL_HINT}.")
    topics = Topics(found, {name: cluster.settings(name) for name in found if "WRITE" in needed[name]})
    for name in topics.settings.keys() & {plan.model_log, plan.join}:
        needed_here = creation.USUAL_DEFAULTS | shape_of(name, config, found).needed
        if unsafe := {
            key: value
            for key, value in needed_here.items()
            if not _is_as_safe(topics.settings[name].get(key, value), value)
        }:
            raise UserError(
                f"{name} has settings under which Kafka could lose what was learned. Run: kafka-configs.sh "
                f"--alter --topic {name} --add-config {listed(unsafe)} --bootstrap-server ..."
            )
    return topics


def provision(cluster: Cluster, config: Config, needed: dict[str, set[str]]) -> Topics:
    topics = check_existing(cluster, config, needed)
    if not (missing := [name for name in needed if name not in topics.found]):
        return topics
    for name in missing:
        create_topic(cluster, name, shape_of(name, config, topics.found))
    topics = check_existing(cluster, config, needed)
    if len(topics.found) < len(needed):
        raise Unavailable("the new topics haven't reached every broker yet")
    return topics


def check_session_timeout(cluster: Cluster, config: Config) -> None:
    """Where the broker's limits may be read. Elsewhere the broker says so, once the replica joins."""
    limits = cluster.broker_settings()
    timeout = config.kafka.session_timeout * 1000
    least, most = (float(limits.get(f"group.{end}.session.timeout.ms", timeout)) for end in ("min", "max"))
    most = min(most, float(limits.get("transaction.max.timeout.ms", most)) if config.transactional else most)
    if not least <= timeout <= most:
        raise UserError(f"{SESSION_HINT}. This one takes {least / 1000:g}s to {most / 1000:g}s.")


def weaknesses(cluster: Cluster, config: Config, topics: Topics) -> Iterator[tuple[str, dict[str, str], bool]]:
    """Each internal topic, the settings that bayesd would have given it and it lacks, and whether it lacks replicas."""
    for name in sorted(topics.settings.keys() & {config.plan().model_log, config.plan().join}):
        held = topics.settings[name]
        replicas = topics.found[name].replicas
        wanted = {key: value for key, value in creation.SEGMENTS.items() if int(held.get(key, value)) > int(value)}
        wanted |= {
            key: value for key, value in creation.in_sync(replicas).items() if int(held.get(key, value)) < int(value)
        }
        yield name, wanted, replicas < min(len(cluster.brokers()), creation.MOST_REPLICAS)


def strengthen(cluster: Cluster, config: Config, topics: Topics) -> None:
    """Brings internal topics that were made beforehand up to what bayesd would make, or else says how to."""
    for name, wanted, lacks_replicas in weaknesses(cluster, config, topics):
        for key, value in wanted.items():  # one by one, since a policy may allow only some
            try:
                cluster.alter(name, {key: value})
                log.info("set %s=%s on %s", key, value, name)
            except (UserError, Unavailable) as error:
                log.warning("%s. Run: kafka-configs.sh --alter --topic %s --add-config %s=%s", error, name, key, value)
        if lacks_replicas:
            log.warning(FEW_REPLICAS, name, topics.found[name].replicas)


def _is_as_safe(held: str, needed: str) -> bool:
    if needed == "-1":
        return not 0 <= int(held) < FOR_EVER
    return int(held) >= int(needed) if needed.isdecimal() else held.lower() in (needed, "")


def _message_bytes(settings: dict[str, str]) -> int:
    return min(int(settings.get("max.message.bytes", creation.KAFKA_MESSAGE_BYTES)), 100_000_000)
