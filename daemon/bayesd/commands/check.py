"""`bayesd check --connect`: tries what the daemon will need, in order, and changes nothing."""

import time
import uuid
from collections import Counter
from contextlib import closing

import click

from bayesd.commands.live import read_log
from bayesd.config.schema import Config
from bayesd.engine.decision import unknown_classes
from bayesd.engine.engine import Engine
from bayesd.errors import UserError, printable
from bayesd.events.bundled import unbundled
from bayesd.events.decode import EventDecoder
from bayesd.events.documents import parse_objects
from bayesd.events.messages import Message, MessageList
from bayesd.service.monitoring.notices import held_back_at
from bayesd.service.service import registry_for
from bayesd.service.session.creation import choose, listed, shape_of
from bayesd.service.session.identity import check_log_not_lost, check_same_service
from bayesd.service.session.topics import (
    FEW_REPLICAS,
    Topics,
    check_existing,
    check_session_timeout,
    needed_operations,
    weaknesses,
)
from bayesd.transport.base import Cluster, WriterLimits
from bayesd.transport.cluster import LISTENER_HINT
from bayesd.transport.connect import connect
from bayesd.transport.connection import obstacle
from bayesd.transport.scan import scan

RECENT_EVENTS = 100  # of each partition
PARTITIONS_SAMPLED = 6
BUSY_PRODUCER_SECONDS = 2  # in which a transaction that is only under way ends
UNUSED_LIMITS = WriterLimits(1000, 1000)


def check_cluster(config: Config) -> None:
    plan = config.plan()
    with closing(connect(config.kafka)) as cluster:
        client = cluster.client(config.name)
        brokers = cluster.brokers()
        for problem in filter(None, (obstacle(address, config.kafka) for address in brokers)):
            raise UserError(f"one of the brokers can't be used from here: {problem}. {LISTENER_HINT}.")
        _say(f"reached {len(brokers)} of {len(brokers)} brokers")
        check_session_timeout(cluster, config)
        topics = _check_topics(cluster, config)
        cluster.check_may_join(config.name)
        _say(f"may use the group {config.name}")
        if config.transactional:
            client.writer(UNUSED_LIMITS, f"{config.name}.{uuid.uuid4()}").close()
            _say("may use transactions")
        if config.schema_registry:
            from bayesd.events.registry.registry import Registry

            Registry(config.schema_registry, {}, frozenset()).check_reachable()
            _say("reached the schema registry")
        check_log_not_lost(cluster, config)
        if plan.model_log in topics.found:
            ledger = read_log(config).ledger
            check_same_service(ledger, config)
            model = ledger.model
            Engine(config).check_compatible(model)
            _say(f"the model has learned {model.events} events, and fits the config")
            if warning := unknown_classes(config.decision, model):
                _warn(warning)
        for name in plan.events + plan.training:
            if name in topics.found and (recent := _recent(cluster, config, topics, name)):
                _check_events(config, name, recent)


def _check_topics(cluster: Cluster, config: Config) -> Topics:
    needed = needed_operations(config)
    topics = check_existing(cluster, config, needed)
    for name in needed:
        shape = shape_of(name, config, topics.found)
        if topic := topics.found.get(name):
            held = topics.settings.get(name, {})
            shown = listed({key: held[key] for key in [*shape.needed, *shape.wanted] if key in held})
            _say(f"{name} has {topic.size} partitions and {topic.replicas} replicas" + f", with {shown}" * bool(shown))
        elif refused := choose(cluster, name, shape).refused:
            _warn(f"{name} will be created without {listed(refused)}, which the cluster's policy refuses")
        else:
            _say(f"{name} will be created")
    for name, wanted, lacks_replicas in weaknesses(cluster, config, topics):
        if wanted:
            _warn(f"{name} should have {listed(wanted)}. The daemon will try to set that")
        if lacks_replicas:
            _warn(FEW_REPLICAS % (name, topics.found[name].replicas))
    inputs = topics.partitions([name for name in config.plan().inputs if name in topics.found])
    ends = cluster.offsets(inputs, "latest")
    time.sleep(BUSY_PRODUCER_SECONDS if cluster.stable_offsets(inputs) != ends else 0)
    for partition, offset in cluster.stable_offsets(inputs).items():
        if offset < ends[partition]:
            _warn(f"{partition.topic} has an open transaction, {held_back_at(partition, offset)}")
    return topics


def _recent(cluster: Cluster, config: Config, topics: Topics, name: str) -> list[Message]:
    partitions = topics.found[name].partitions
    starts = cluster.offsets(partitions, "earliest")
    ends = cluster.stable_offsets(partitions)
    filled = [partition for partition in partitions if ends[partition] > starts[partition]][:PARTITIONS_SAMPLED]
    with closing(cluster.client(config.name).reader()) as reader:
        return [
            message
            for each in filled
            for message in scan(reader, each, max(starts[each], ends[each] - RECENT_EVENTS), ends[each])
            if message.value is not None
        ]


def _check_events(config: Config, topic: str, recent: list[Message]) -> None:
    messages = unbundled(MessageList(recent))
    events, rejects, _ = EventDecoder(config, registry_for(config), from_kafka=True).decode(messages, time.time())
    cause = Counter(reject.cause for reject in rejects).most_common(1)
    if not len(events) and rejects:
        raise UserError(printable(f"every recent event in {topic} would be a dead letter: {cause[0][0]}"))
    absent = [path for path in config.feature_paths().values() if path in events.absent]
    if len(events) and len(absent) == len(config.features):
        keys = {key for each in parse_objects(messages.values(), {}) for key in each or ()}
        found = f" They have: {', '.join(sorted(keys)[:20])}." if keys else ""
        raise UserError(
            printable(f"no recent event in {topic} has any of the features ({', '.join(absent)}).{found}")
            + " Set each feature's `path`, or fields.root if they are in an envelope."
        )
    _say(
        f"{len(events)} of {len(messages)} recent events in {topic} are valid, and {events.labeled.sum()} have a label"
    )
    for text, count in cause:
        _warn(f"{count} would be dead letters: {text}")
    for path in sorted(events.absent):
        _warn(f"none has {path}")


def _warn(text: str) -> None:
    click.echo(printable(f"warning: {text}"))


def _say(text: str) -> None:
    click.echo(f"ok: {text}")
