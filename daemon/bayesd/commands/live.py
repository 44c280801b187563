"""How commands reach the live model, with or without replicas running. Also `model inspect` and `model adopt`."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import click
from rich.console import Console

from bayesd.clock import Clock
from bayesd.commands.io import print_json, write_output
from bayesd.config.schema import Config
from bayesd.engine.engine import Engine
from bayesd.errors import UserError, printable
from bayesd.model.model import Model
from bayesd.modellog.log import LARGEST_CHUNK, ModelLog
from bayesd.reports.inspection import inspect_model
from bayesd.reports.terminal import show_model
from bayesd.service.session.identity import claim_of
from bayesd.service.session.topics import needed_operations, provision
from bayesd.transport.base import Cluster, Topic
from bayesd.transport.connect import connect

NO_TENANTS = "--tenant needs a config with fields.tenant"


def read_log(config: Config, version: int | None = None) -> ModelLog:
    """Read to its end, or to this version, and then closed."""
    name = config.plan().model_log
    with closing(connect(config.kafka)) as cluster:
        topic = _existing_log(cluster, name)
        client = cluster.client(config.name)
        model_log = ModelLog(name, Clock())
        with closing(client.reader()) as reader:
            model_log.attach(cluster, client, reader, topic, LARGEST_CHUNK, version)
        return model_log


@contextmanager
def open_log(config: Config, create: bool = True) -> Iterator[tuple[Cluster, ModelLog]]:
    name = config.plan().model_log
    with ExitStack() as clients:
        cluster = clients.enter_context(closing(connect(config.kafka)))
        if not create:
            _existing_log(cluster, name)
        topics = provision(cluster, config, {name: needed_operations(config)[name]})
        client = cluster.client(config.name)
        model_log = ModelLog(name, Clock())
        reader = clients.enter_context(closing(client.reader()))
        model_log.attach(cluster, client, reader, topics.found[name], topics.room(name))
        yield cluster, model_log


def print_inspection(
    config: Config, saved: Model | None, as_json: bool, html: Path | None, version: int | None, tenant: str | None
) -> None:
    model = saved or read_log(config, version).ledger.model
    engine = Engine(config)
    engine.check_compatible(model)
    if tenant is not None and not (tenant and tenant in model.tenants):
        raise UserError(printable(f"the model has no tenant {tenant!r}") if config.fields.tenant else NO_TENANTS)
    report = {"version": None if saved else model.version} | inspect_model(
        model, engine.predictor.layout(model), tenant
    )
    if as_json:
        print_json(report)
    else:
        show_model(Console(), report)
    if html:
        from bayesd.reports.html import render_report

        write_output(html, render_report(config.name, report).encode())


def adopt_log(config: Config, yes: bool) -> None:
    with open_log(config, create=False) as (_, model_log):
        if difference := model_log.ledger.conflict(claim_of(config)):
            click.echo(f"The service that has the name {config.name} {difference}.", err=True)
            click.echo(f"This config will go on with its model ({summary(model_log.ledger.model)}).", err=True)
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


def summary(model: Model) -> str:
    tenants = f" of {len(model.tenants)} tenants" if model.has_tenants else ""
    return f"{model.events} events in {model.classes} classes{tenants}"
