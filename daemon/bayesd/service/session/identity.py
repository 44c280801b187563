"""Whether the model log is this service's, and whether an empty one is new or lost."""

import logging
from contextlib import closing, suppress

from msgspec import structs

from bayesd.config.schema import Config
from bayesd.errors import UserError
from bayesd.modellog.ledger import Ledger
from bayesd.modellog.log import RECOVERY, ModelLog
from bayesd.modellog.records import Claim
from bayesd.service.session.creation import create_topic, shape_of
from bayesd.transport.base import Cluster, WriterLimits

log = logging.getLogger(__name__)

MARKER = b"This topic shows that the service has run, so that bayesd can tell a lost model log from a new one."


def claim_of(config: Config, forced: bool = False) -> Claim:
    features = sorted({*config.features, *config.feature_paths().values()})
    return Claim(config.plan().events, features, config.fields.label, config.plan().predictions, forced)


def check_same_service(ledger: Ledger, config: Config) -> None:
    if difference := ledger.conflict(claim_of(config)):
        raise UserError(
            f"the name {config.name} belongs to another service, which {difference}. Give this one its own `name`. "
            "If it is the same service with a new config, run: bayesd model adopt -c CONFIG"
        )


def claim(model_log: ModelLog, config: Config) -> None:
    """Of two services that start at once, the log takes the first."""
    check_same_service(model_log.ledger, config)
    held = model_log.ledger.claim
    if not held or structs.replace(held, forced=False) != claim_of(config):
        model_log.publish(claim_of(config))
        check_same_service(model_log.ledger, config)


def trace_of_earlier_run(cluster: Cluster, config: Config) -> str | None:
    """Only where the model log is missing or empty."""
    plan = config.plan()
    marked = False
    with suppress(UserError):  # the marker is read first, since it is written after the log
        marked = _has_records(cluster, plan.marker)
    if _has_records(cluster, plan.model_log):
        return None
    if any(partition.topic in plan.consumed for partition in cluster.group_offsets(config.name)):
        return f"the consumer group {config.name} has read these topics before"
    return f"{plan.marker} shows that this service has run before" if marked else None


def check_log_not_lost(cluster: Cluster, config: Config) -> None:
    if trace := trace_of_earlier_run(cluster, config):
        raise UserError(
            f"{trace}, but {config.plan().model_log} is gone or empty. If that was another program, change `name`. "
            f"Otherwise: {RECOVERY}"
        )


def leave_marker(cluster: Cluster, config: Config) -> None:
    """Group offsets expire after a week of rest. A topic's end offset stays, even once its records are deleted."""
    name = config.plan().marker
    try:
        if not cluster.topics([name]):
            create_topic(cluster, name, shape_of(name, config, {}))
        if not _has_records(cluster, name):
            with closing(cluster.client(config.name).writer(WriterLimits(1000, 1000))) as writer:
                writer.send(name, [MARKER], [b"marker"], partition=0)
                writer.flush()
    except UserError as error:
        log.warning("without %s, a lost model log is noticed only while the group has offsets: %s", name, error)


def _has_records(cluster: Cluster, name: str) -> bool:
    topic = cluster.topics([name]).get(name)
    return bool(topic and any(cluster.offsets(topic.partitions, "latest").values()))
