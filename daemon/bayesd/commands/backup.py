"""`bayesd model export` and `bayesd model import`."""

import sys
from collections.abc import Iterator
from pathlib import Path

import click

from bayesd import storage
from bayesd.commands.forget import describe_erasures
from bayesd.commands.io import read_model, write_output
from bayesd.commands.live import confirm, open_log, read_log, summary
from bayesd.config.schema import Config, Position
from bayesd.engine.engine import Engine
from bayesd.errors import UserError
from bayesd.formats import codec, models
from bayesd.model.model import Model
from bayesd.modellog.ledger import Ledger
from bayesd.modellog.records import Import, Seek
from bayesd.service.session.identity import claim_of, trace_of_earlier_run
from bayesd.transport.base import Cluster, Topic


def export_model(config: Config, file: Path, version: int | None) -> None:
    if str(file) == "-" and sys.stdout.isatty():
        raise UserError("a model is binary: name a file, or redirect the output")
    model_log = read_log(config, version)
    model = model_log.ledger.model
    positions = {
        name: storage.Position(known.topic_id, {number: cursor.offset for number, cursor in known.cursors.items()})
        for name, known in model_log.ledger.inputs.items()
    }
    origin = None
    if model_log.topic_id and model.catalog.additions:  # labels from before format 4 have no version to go by
        origin = storage.Origin(model_log.topic_id, model.version, model.lineage)
    write_output(file, storage.encode_model(model, config, positions, origin))
    click.echo(f"Exported version {model.version}: {summary(model)}", err=True)


def import_model(config: Config, file: Path, yes: bool, resume: Position | None, restore_forgotten: bool) -> None:
    stored = read_model(file)
    model = stored.open(str(file))
    Engine(config).check_compatible(model)
    learned = model.learned_features()
    if learned and learned.isdisjoint(config.features):
        raise UserError(f"{file} has none of this config's features; it is another service's model")

    with open_log(config) as (cluster, model_log):
        ledger = model_log.ledger
        version = f"version {ledger.model.version}" if ledger.model.tenants else "the empty model"
        click.echo(f"This replaces {version} of {config.name} ({summary(ledger.model)})", err=True)
        click.echo(f"with {file} ({summary(model)}).", err=True)
        if difference := ledger.conflict(claim_of(config)):
            raise UserError(f"that service {difference}. If it is this one, first run: bayesd model adopt -c CONFIG")

        if trace_of_earlier_run(cluster, config):
            seeks = list(_after_lost_log(cluster, config, stored, resume))
        else:
            seeks = list(_past_learned_events(cluster, config, stored, ledger))
        _forget_again(model, ledger.model, restore_forgotten)
        record = Import(models.pack(model.export()), codec.FORMAT, seeks, stored.erasures, ledger.model.generation)
        if stored.origin and stored.origin.topic_id == model_log.topic_id:
            record.rolled_back_to = stored.origin.version
            record.lineage = stored.origin.lineage
        confirm(yes)
        model_log.publish(record)
        click.echo(f"Imported as version {model_log.ledger.model.version}.", err=True)


def _forget_again(imported: Model, live: Model, restore_forgotten: bool) -> None:
    """Applies the erasures that the file hasn't been through, before any of it reaches the model log."""
    missed = live.erasures.missing_from(imported.erasures)
    if not (reached := describe_erasures(imported, missed)):
        return
    if restore_forgotten:
        click.echo(f"It brings back what has been forgotten ({reached}).", err=True)
        return
    click.echo(f"What has been forgotten is left out of it ({reached}). --restore-forgotten keeps that.", err=True)
    for erasure in missed:
        imported.erase(erasure, imported.tenants.values(), imported.version)


def _past_learned_events(cluster: Cluster, config: Config, stored: storage.ModelFile, ledger: Ledger) -> Iterator[Seek]:
    """Moves each input on to where the file's service had read it, or those events would be learned twice."""
    for name, topic in cluster.topics(config.plan().inputs).items():
        learned = _exported_offsets(stored, topic)
        if name in ledger.inputs:
            starts = {partition: ledger.cursor(partition).offset for partition in topic.partitions}
        else:
            starts = cluster.offsets(
                topic.partitions, config.kafka.start if name in config.plan().events else "earliest"
            )
        offsets = [max(starts[each], learned.get(each.partition, 0)) for each in topic.partitions]
        if skipped := sum(offsets) - sum(starts.values()):
            click.echo(f"It has learned {name} already, so {skipped} offsets of that are skipped.", err=True)
            yield Seek(name, topic.id, list(offsets), first=False)


def _after_lost_log(
    cluster: Cluster, config: Config, stored: storage.ModelFile, resume: Position | None
) -> Iterator[Seek]:
    """Each input goes on at the later of the group's offsets and the export's."""
    committed = cluster.group_offsets(config.name)
    for name, topic in cluster.topics(config.plan().inputs).items():
        exported = _exported_offsets(stored, topic)
        offsets = [max(committed.get(each, 0), exported.get(each.partition, 0)) for each in topic.partitions]
        if not exported and committed.keys().isdisjoint(topic.partitions):
            if resume is None and any(cluster.offsets(topic.partitions, "latest").values()):
                raise UserError(
                    f"{config.name} has run before, and neither its group nor this file says how much of {name} is "
                    "learned. Say where to go on with --resume: the time of the export, latest or earliest."
                )
            offsets = list(cluster.offsets(topic.partitions, "earliest" if resume is None else resume).values())
        yield Seek(name, topic.id, list(offsets), first=True)


def _exported_offsets(stored: storage.ModelFile, topic: Topic) -> dict[int, int]:
    """By partition, if the file was learned from this very topic."""
    position = stored.positions.get(topic.name)
    return position.offsets if position and position.topic_id == topic.id else {}
