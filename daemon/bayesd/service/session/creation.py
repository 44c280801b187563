"""The topics that are bayesd's to create: their shapes, and the nearest that a cluster's policy allows."""

import logging
from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

from bayesd.config.schema import Config
from bayesd.errors import Unavailable, UserError
from bayesd.events.documents import MAX_EVENT_BYTES
from bayesd.transport.base import Cluster, Refused, Topic

log = logging.getLogger(__name__)

DEFAULT_PARTITIONS = 6
MOST_REPLICAS = 3
REPLICAS_TRIED = (3, 2, 1, 4)
KAFKA_MESSAGE_BYTES = 1_048_588
JOIN_MESSAGE_BYTES = 4 * MAX_EVENT_BYTES
# Trimming frees whole segments only. Kafka's own are 1 GiB or a week long.
SEGMENTS = {"segment.bytes": str(64 << 20), "segment.ms": str(4 * 3600 * 1000)}
# Kafka must never drop any of the model log or the join topic. bayesd trims them itself.
KEEP_EVERYTHING = {"retention.ms": "-1", "retention.bytes": "-1"}
USUAL_DEFAULTS = {"cleanup.policy": "delete", "unclean.leader.election.enable": "false"}


class Shape(NamedTuple):
    partitions: int
    needed: dict[str, str] = {}
    wanted: dict[str, str] = {}
    in_sync: bool = False


class Choice(NamedTuple):
    replicas: int
    settings: dict[str, str]
    refused: dict[str, str]


def shape_of(name: str, config: Config, found: dict[str, Topic]) -> Shape:
    plan = config.plan()
    partitions = max((found[each].size for each in plan.events if each in found), default=DEFAULT_PARTITIONS)
    internal = Shape(1, KEEP_EVERYTHING, USUAL_DEFAULTS | SEGMENTS, in_sync=True)
    shapes = {
        plan.model_log: internal,
        plan.join: internal._replace(
            partitions=partitions, needed=KEEP_EVERYTHING | {"max.message.bytes": str(JOIN_MESSAGE_BYTES)}
        ),
        # Dead letters keep their timestamps, so retention by time would delete an old event's at once.
        plan.dead_letters: Shape(1, wanted={"retention.ms": "-1", "max.message.bytes": str(2 * KAFKA_MESSAGE_BYTES)}),
        plan.marker: Shape(1),
    }
    return shapes.get(name, Shape(partitions))


def create_topic(cluster: Cluster, name: str, shape: Shape) -> None:
    replicas, settings, refused = choose(cluster, name, shape)
    if not cluster.create(name, shape.partitions, replicas, settings):
        raise Unavailable(f"too few brokers are up to create {name} with {replicas} replicas")
    log.info("created the topic %s: %d partitions, replication factor %d", name, shape.partitions, replicas)
    if refused:
        log.warning("the cluster's policy refuses %s, so %s has the cluster's own", listed(refused), name)


def choose(cluster: Cluster, name: str, shape: Shape) -> Choice:
    """With as many replicas as the cluster has brokers, up to three, counting those that are down."""
    usual = min(cluster.usual_replicas(), MOST_REPLICAS)
    refusals = dict[int, str]()

    def is_allowed(replicas: int, settings: dict[str, str]) -> bool | None:
        """None if there are too few brokers."""
        try:
            return cluster.create(name, shape.partitions, replicas, settings, dry_run=True) or None
        except Refused as refusal:
            refusals.setdefault(replicas, str(refusal))
            return False

    for replicas in REPLICAS_TRIED:
        wanted = shape.wanted | (in_sync(replicas) if shape.in_sync else {})
        for kept, refused in _fewer_and_fewer(wanted):
            if (allowed := is_allowed(replicas, shape.needed | kept)) is None:
                break
            if allowed:
                return Choice(replicas, shape.needed | kept, refused)
        if allowed is None and replicas <= usual:
            raise Unavailable(f"too few brokers are up to create {name} with {replicas} replicas")
    options = ((replicas, *each) for each in _fewer_and_fewer(shape.needed) for replicas in list(refusals))
    culprits = next((refused for replicas, kept, refused in options if refused and is_allowed(replicas, kept)), None)
    raise UserError(
        f"the cluster's policy refuses {listed(culprits) + ' for ' if culprits else ''}the topic {name} "
        f"({next(iter(refusals.values()))}). Have it made beforehand"
        + f", with {listed(shape.needed)}" * bool(shape.needed)
        + "."
    )


def in_sync(replicas: int) -> dict[str, str]:
    return {"min.insync.replicas": str(max(min(replicas - 1, 2), 1))}


def listed(settings: dict[str, str]) -> str:
    return ",".join(f"{key}={value}" for key, value in settings.items())


def _fewer_and_fewer(settings: dict[str, str]) -> Iterator[tuple[dict[str, str], dict[str, str]]]:
    """Each way to split them into those that are kept and those that are left out."""
    for count in range(len(settings) + 1):
        for left_out in combinations(settings, count):
            yield (
                {key: settings[key] for key in settings if key not in left_out},
                {key: settings[key] for key in left_out},
            )
