"""The commands that read or write the model log, with or without replicas running."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import click
from rich.console import Console

from bayesd.commands.io import print_json, read_model, write_file
from bayesd.config.schema import Config, Position
from bayesd.errors import UserError
from bayesd.model import codec
from bayesd.model.classifier import Classifier
from bayesd.model.model import Model
from bayesd.modellog.append import Appender
from bayesd.modellog.ledger import Ledger
from bayesd.modellog.records import Import, Record, Seek
from bayesd.modellog.tail import Tail
from bayesd.reports.inspection import inspect_model
from bayesd.reports.terminal import show_model
from bayesd.service.cursors import check_log_not_lost, oldest_needed
from bayesd.service.topics import needed_operations, provision
from bayesd.transport.cluster import Cluster


def read_ledger(config: Config, version: int | None = None) -> Ledger:
    name = config.plan().model_log
    with closing(Cluster(config.kafka)) as cluster, closing(cluster.client(config.name).reader()) as reader:
        if not (topic := cluster.topics([name]).get(name)):
            raise UserError(f"there is no model yet: {name} doesn't exist. `bayesd run` creates it.")
        tail = Tail(name)
        tail.attach(cluster, reader, topic, version)
        return tail.ledger


def print_inspection(config: Config, as_json: bool, html: Path | None, version: int | None, file: Path | None) -> None:
    if file:
        model, version = Model([read_model(file)]), None
    else:
        ledger = read_ledger(config, version)
        model, version = ledger.model, ledger.version
    classifier = Classifier(config.features, config.model)
    classifier.check(model)
    report = {"version": version} | inspect_model(model, classifier)
    if as_json:
        print_json(report)
    else:
        show_model(Console(), report)
    if html:
        from bayesd.reports.html import render_report

        write_file(html, render_report(config.name, report).encode())


def export_model(config: Config, file: Path, version: int | None) -> None:
    if str(file) == "-" and sys.stdout.isatty():
        raise UserError("a model is binary: name a file, or redirect the output")
    ledger = read_ledger(config, version)
    write_file(file, codec.encode_file(ledger.model.to_delta()))
    click.echo(f"Exported version {ledger.version}: {_summary(ledger.model)}", err=True)


def import_model(config: Config, file: Path, yes: bool) -> None:
    delta = read_model(file)
    model = Model([delta])
    Classifier(config.features, config.model).check(model)
    if model.tables() and config.features.keys().isdisjoint(slot[0] for slot in model.tables()):
        raise UserError(f"{file} has none of this config's features; it is another service's model")
    with _open_log(config) as (_, tail, append):
        held = tail.ledger
        click.echo(f"This replaces version {held.version} of {config.name} ({_summary(held.model)})", err=True)
        click.echo(f"with {file} ({_summary(model)}).", err=True)
        _confirm(yes)
        append(Import(delta))
        click.echo(f"Imported as version {tail.ledger.version}.", err=True)


def seek_topic(config: Config, name: str, position: Position, yes: bool) -> None:
    plan = config.plan()
    if name not in plan.consumed:
        raise UserError(f"{name} isn't an input of {config.name}. Those are: {', '.join(plan.inputs)}")
    with closing(Cluster(config.kafka)) as cluster:
        check_log_not_lost(cluster, config)  # writing to a new log would hide the loss
    with _open_log(config) as (cluster, tail, append):
        if not (topic := cluster.topics([name]).get(name)):
            raise UserError(f"the topic {name} doesn't exist")
        known, repeated = tail.ledger.inputs.get(name), 0
        offsets = cluster.offsets(topic.partitions, position)
        if known and known.topic_id == topic.id:
            # Where some partitions can't be read from their cursors, only those are mended.
            needed = oldest_needed(tail.ledger, topic.partitions, plan.join)
            if position == "earliest":
                offsets = {each: to for each, to in offsets.items() if needed[each] < to} or offsets
            elif position == "latest":
                offsets = {each: to for each, to in offsets.items() if needed[each] > to} or offsets
            moves = [offset - needed[partition] for partition, offset in offsets.items()]
            skipped, repeated = sum(max(move, 0) for move in moves), sum(max(-move, 0) for move in moves)
            if repeated and name == plan.join:
                raise UserError(f"{name} can only be moved forward")
            click.echo(f"This skips {skipped} offsets of {name}, and reads {repeated} again.", err=True)
            if repeated:
                click.echo("What is read again is learned and predicted again.", err=True)
                _confirm(yes)
        append(Seek(name, topic.id, list(map(offsets.get, topic.partitions)), first=False, rewind=repeated > 0))
        click.echo(f"Moved {', '.join(f'{each} to {offset}' for each, offset in offsets.items())}.", err=True)


@contextmanager
def _open_log(config: Config) -> Iterator[tuple[Cluster, Tail, Callable[[Record], None]]]:
    name = config.plan().model_log
    with ExitStack() as clients:
        cluster = clients.enter_context(closing(Cluster(config.kafka)))
        topics = provision(cluster, config, {name: needed_operations(config)[name]})
        client = cluster.client(config.name)
        tail = Tail(name)
        tail.attach(cluster, clients.enter_context(closing(client.reader())), topics.found[name])

        def append(record: Record) -> None:
            with closing(client.writer(topics.writer_limits())) as writer:
                tail.awaited.add(Appender(writer, name, topics.room(name)).append(record))
                writer.flush()
            tail.await_own()

        yield cluster, tail, append


def _confirm(yes: bool) -> None:
    if not yes and not click.confirm("Go on? (--yes skips this question)", err=True):
        raise UserError("nothing was changed")


def _summary(model: Model) -> str:
    return f"{model.events} events in {len(model.live_classes())} classes"
