"""The commands that read or replace the live model, with or without replicas running."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import click
from rich.console import Console

from bayesd import storage
from bayesd.clock import Clock
from bayesd.commands.io import print_json, read_model, write_output
from bayesd.config.schema import Config, Position
from bayesd.engine.engine import Engine
from bayesd.errors import UserError, printable
from bayesd.model.model import Model
from bayesd.modellog.ledger import Ledger
from bayesd.modellog.log import LARGEST_CHUNK, ModelLog
from bayesd.modellog.records import Import, Seek
from bayesd.reports.inspection import inspect_model
from bayesd.reports.terminal import show_model
from bayesd.service.session.identity import claim_of, trace_of_earlier_run
from bayesd.service.session.topics import needed_operations, provision
from bayesd.transport.base import Cluster, Topic
from bayesd.transport.connect import connect

NO_TENANTS = "--tenant needs a config with fields.tenant"


def read_ledger(config: Config, version: int | None = None) -> Ledger:
    name = config.plan().model_log
    with closing(connect(config.kafka)) as cluster:
        topic = _existing_log(cluster, name)
        client, model_log = cluster.client(config.name), ModelLog(name, Clock())
        with closing(client.reader()) as reader:
            model_log.attach(cluster, client, reader, topic, LARGEST_CHUNK, version)
        return model_log.ledger


@contextmanager
def open_log(config: Config, create: bool = True) -> Iterator[tuple[Cluster, ModelLog]]:
    name = config.plan().model_log
    with ExitStack() as clients:
        cluster = clients.enter_context(closing(connect(config.kafka)))
        if not create:
            _existing_log(cluster, name)
        topics = provision(cluster, config, {name: needed_operations(config)[name]})
        client, model_log = cluster.client(config.name), ModelLog(name, Clock())
        reader = clients.enter_context(closing(client.reader()))
        model_log.attach(cluster, client, reader, topics.found[name], topics.room(name))
        yield cluster, model_log


def print_inspection(
    config: Config, saved: Model | None, as_json: bool, html: Path | None, version: int | None, tenant: str | None
) -> None:
    model, engine = saved or read_ledger(config, version).model, Engine(config)
    engine.check(model)
    if tenant is not None and not (tenant and tenant in model.tenants):
        raise UserError(printable(f"the model has no tenant {tenant!r}") if config.fields.tenant else NO_TENANTS)
    report = {"version": None if saved else model.version} | inspect_model(model, engine.scorer, tenant)
    if as_json:
        print_json(report)
    else:
        show_model(Console(), report)
    if html:
        from bayesd.reports.html import render_report

        write_output(html, render_report(config.name, report).encode())


def export_model(config: Config, file: Path, version: int | None) -> None:
    if str(file) == "-" and sys.stdout.isatty():
        raise UserError("a model is binary: name a file, or redirect the output")
    ledger = read_ledger(config, version)
    positions = {
        name: storage.Position(known.topic_id, {number: cursor.offset for number, cursor in known.cursors.items()})
        for name, known in ledger.inputs.items()
    }
    write_output(file, storage.encode_model(ledger.model, config, positions))
    click.echo(f"Exported version {ledger.model.version}: {_summary(ledger.model)}", err=True)


def import_model(config: Config, file: Path, yes: bool, resume: Position | None) -> None:
    stored = read_model(file)
    model = stored.open(str(file))
    Engine(config).check(model)
    if model.slots() and config.features.keys().isdisjoint(slot[0] for slot in model.slots()):
        raise UserError(f"{file} has none of this config's features; it is another service's model")
    with open_log(config) as (cluster, model_log):
        held = model_log.ledger
        seeks = list(_resumptions(cluster, config, stored, resume)) if trace_of_earlier_run(cluster, config) else []
        version = f"version {held.model.version}" if held.model.tenants else "the empty model"
        click.echo(f"This replaces {version} of {config.name} ({_summary(held.model)})", err=True)
        click.echo(f"with {file} ({_summary(model)}).", err=True)
        if difference := held.conflict(claim_of(config)):
            raise UserError(f"that service {difference}. If it is this one, first run: bayesd model adopt -c CONFIG")
        confirm(yes)
        model_log.publish(Import(stored.model, seeks))
        click.echo(f"Imported as version {model_log.ledger.model.version}.", err=True)


def adopt_log(config: Config, yes: bool) -> None:
    with open_log(config, create=False) as (_, model_log):
        if difference := model_log.ledger.conflict(claim_of(config)):
            click.echo(f"The service that has the name {config.name} {difference}.", err=True)
            click.echo(f"This config will go on with its model ({_summary(model_log.ledger.model)}).", err=True)
            confirm(yes)
            model_log.publish(claim_of(config, forced=True))
        click.echo(f"The model of {config.name} is this config's.", err=True)


def confirm(yes: bool) -> None:
    if not yes and not click.confirm("Go on? (--yes skips this question)", err=True):
        raise UserError("nothing was changed")


def _existing_log(cluster: Cluster, name: str) -> Topic:
    if not (topic := cluster.topics([name]).get(name)):
        raise UserError(f"there is no model yet: {name} doesn't exist. `bayesd run` creates it.")
    return topic


def _resumptions(
    cluster: Cluster, config: Config, stored: storage.ModelFile, resume: Position | None
) -> Iterator[Seek]:
    """Where each input goes on after a lost log: at the later of the group's offsets and the export's."""
    committed = cluster.group_offsets(config.name)
    for name, topic in cluster.topics(config.plan().inputs).items():
        saved = stored.positions.get(name)
        exported = saved.offsets if saved and saved.topic_id == topic.id else {}
        offsets = [max(committed.get(each, 0), exported.get(each.partition, 0)) for each in topic.partitions]
        if not exported and committed.keys().isdisjoint(topic.partitions):
            if resume is None and any(cluster.offsets(topic.partitions, "latest").values()):
                raise UserError(
                    f"{config.name} has run before, and neither its group nor this file says how much of {name} is "
                    "learned. Say where to go on with --resume: the time of the export, latest or earliest."
                )
            offsets = list(cluster.offsets(topic.partitions, "earliest" if resume is None else resume).values())
        yield Seek(name, topic.id, list(offsets), first=True)


def _summary(model: Model) -> str:
    return f"{model.events} events in {model.classes} classes" + f" of {len(model.tenants)} tenants" * model.has_tenants
