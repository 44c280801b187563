"""`bayesd seek`."""

from contextlib import closing, suppress

import click

from bayesd.commands.live import confirm, open_log
from bayesd.config.schema import Config, Position
from bayesd.errors import Unavailable, UserError
from bayesd.modellog.ledger import Ledger
from bayesd.modellog.records import Seek
from bayesd.service.session.cursors import oldest_needed
from bayesd.service.session.identity import check_log_not_lost, claim
from bayesd.transport.base import Cluster, Offsets, Partition, Topic
from bayesd.transport.connect import connect
from bayesd.transport.scan import scan


def seek_topic(config: Config, name: str, position: Position, yes: bool) -> None:
    plan = config.plan()
    if name not in plan.consumed:
        raise UserError(f"{name} isn't an input of {config.name}. Those are: {', '.join(plan.inputs)}")
    with closing(connect(config.kafka)) as cluster:
        check_log_not_lost(cluster, config)  # writing to a new log would hide the loss
    with open_log(config) as (cluster, model_log):
        if not (topic := cluster.topics([name]).get(name)):
            raise UserError(f"the topic {name} doesn't exist")
        claim(model_log, config)
        ledger = model_log.ledger
        known = ledger.inputs.get(name)
        offsets = cluster.offsets(topic.partitions, position)
        again = {}
        if known and known.topic_id == topic.id:
            # Where some partitions can't be read from their cursors, only those are mended.
            needed = oldest_needed(ledger, topic.partitions, plan.join)
            if position == "earliest":
                offsets = {each: to for each, to in offsets.items() if needed[each] < to} or offsets
            elif position == "latest":
                offsets = {each: to for each, to in offsets.items() if needed[each] > to} or offsets
            again = {each: to for each, to in offsets.items() if to < needed[each]}
            if again and name == plan.join:
                raise UserError(f"{name} can only be moved forward")
            skipped = sum(max(to - needed[each], 0) for each, to in offsets.items())
            repeated = sum(needed[each] - to for each, to in again.items())
            click.echo(f"This skips {skipped} offsets of {name}, and reads {repeated} again.", err=True)
        seeks = [_seek(topic, offsets, rewind=bool(again))]
        if again:
            if name in plan.events and config.labels and config.labels.default:
                seeks.insert(0, _labels_too(cluster, config, ledger, again))
                click.echo(f"Their labels in {plan.labels[0]} are read again too.", err=True)
            click.echo("What is read again is learned and predicted again.", err=True)
            confirm(yes)
        model_log.publish(*seeks)
        with suppress(UserError, Unavailable):  # only for lag tools, and replicas do it too
            moved = topic.partitions + cluster.topics([seeks[0].topic])[seeks[0].topic].partitions
            cluster.move_group(config.name, {each: model_log.ledger.cursor(each).offset for each in moved})
        click.echo(f"Moved {', '.join(f'{each} to {offset}' for each, offset in offsets.items())}.", err=True)


def _labels_too(cluster: Cluster, config: Config, ledger: Ledger, events: Offsets) -> Seek:
    """Or else the events that had a label would be learned again as the default."""
    (topic,) = cluster.topics(config.plan().labels).values()
    since = min(_first_times(cluster, config, events).values())
    starts = cluster.offsets(topic.partitions, "earliest")
    trimmed = {each: start for each, start in starts.items() if start}
    kept = _first_times(cluster, config, trimmed)
    if any(kept.get(each, since) >= since for each in trimmed):
        raise UserError(
            f"{topic.name} has dropped labels that may be of these events, which would then be learned as the default. "
            "Seek to a time after its oldest label."
        )
    offsets = cluster.offsets(topic.partitions, since)
    return _seek(topic, {each: to for each, to in offsets.items() if to < ledger.cursor(each).offset}, rewind=True)


def _first_times(cluster: Cluster, config: Config, offsets: Offsets) -> dict[Partition, float]:
    """When the first message from each offset on arrived, where there is one."""
    times = {}
    with closing(cluster.client(config.name).reader()) as reader:
        for partition, end in cluster.stable_offsets(offsets).items():
            if first := next(scan(reader, partition, offsets[partition], end), None):
                times[partition] = max(first.timestamp, 0) / 1000
    return times


def _seek(topic: Topic, offsets: Offsets, rewind: bool) -> Seek:
    return Seek(topic.name, topic.id, list(map(offsets.get, topic.partitions)), first=False, rewind=rewind)
