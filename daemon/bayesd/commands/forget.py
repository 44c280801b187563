"""`bayesd model forget`."""

import time
from collections.abc import Iterator
from contextlib import closing
from difflib import get_close_matches
from typing import Any, NamedTuple

import click

from bayesd.commands.live import NO_TENANTS, confirm, open_log
from bayesd.config.schema import Config
from bayesd.engine.predictor import Predictor
from bayesd.errors import UserError, printable
from bayesd.join.reading import read_entry
from bayesd.join.records import EventBundle, JoinRecord, LabelBundle, unpack_label, unpack_pending
from bayesd.model.erasure import Erasure
from bayesd.model.model import Model
from bayesd.model.tenant import Tenant
from bayesd.modellog.ledger import Ledger
from bayesd.modellog.records import Forget
from bayesd.service.session.identity import check_same_service
from bayesd.statistics.catalog import digest
from bayesd.statistics.protocol import Scorer
from bayesd.text.terms import Term
from bayesd.transport.base import Cluster
from bayesd.transport.scan import scan

LINES_SHOWN = 20


class Subject(NamedTuple):
    """What is to be forgotten, as the user named it."""

    tenant: str | None
    label: str | None
    term: str | None

    def erasure(self) -> Erasure:
        tenant = digest(self.tenant) if self.tenant else None
        label = digest(self.label) if self.label else None
        return Erasure(tenant, label, Term.of(self.term) if self.term else None, time.time())


def forget(config: Config, tenant: str | None, label: str | None, term: str | None, yes: bool) -> None:
    subject = Subject(tenant, label, term)
    if "" in subject or not any(subject) or (label and term):
        raise UserError(
            "name what to forget: --tenant, --class or --term. You may add --tenant to either of the others."
        )
    if tenant and not config.fields.tenant:
        raise UserError(NO_TENANTS)
    erasure = subject.erasure()
    with open_log(config, create=False) as (cluster, model_log):
        ledger = model_log.ledger
        check_same_service(ledger, config)
        found = _find(ledger.model, erasure, label)
        lines = [line for own in found.values() for line in own]
        if not lines and config.labels and _is_waiting(cluster, config, ledger, subject):
            lines = ["nothing that has been learned, but events or labels that are waiting to be matched"]
        absence = printable(_absence(ledger.model, subject))
        if not lines and not config.labels:
            raise UserError(absence)
        click.echo(_listing(config.name, lines) if lines else absence, err=True)
        if config.labels:
            click.echo("It won't be learned from the events and labels that are now waiting.", err=True)
        record = Forget(erasure, list(map(digest, found)), ledger.model.version)
        confirm(yes)
        model_log.publish(record)
        if not lines:  # so that a script doesn't take a misspelt name for a success
            raise UserError(f"nothing was removed from the model. {absence}")
        click.echo(f"Forgotten as of version {model_log.ledger.model.version}.", err=True)


def describe_erasures(model: Model, erasures: list[Erasure]) -> str | None:
    """What these would remove from the model, if anything, without naming it again."""
    tenants = classes = terms = 0
    for erasure in erasures:
        reached = [tenant for tenant in model.tenants.values() if erasure.reaches(tenant.name)]
        if erasure.term:
            terms += any(tenant.find_term(erasure.term, model.catalog) for tenant in reached)
        elif erasure.label is not None:
            classes += any(erasure.label in map(digest, tenant.classes) for tenant in reached)
        else:
            tenants += len(reached)
    counts = {"tenants": tenants, "classes": classes, "terms": terms}
    return ", ".join(f"{kind}: {count}" for kind, count in counts.items() if count) or None


def _find(model: Model, erasure: Erasure, label: str | None) -> dict[str, list[str]]:
    """By tenant, a line for each thing that would go."""
    reached = (tenant for tenant in model.tenants.values() if erasure.reaches(tenant.name))
    found = {tenant.name: _lines(model, tenant, erasure, label) for tenant in reached}
    return {name: lines for name, lines in found.items() if lines}


def _lines(model: Model, tenant: Tenant, erasure: Erasure, label: str | None) -> list[str]:
    whose = _whose(tenant.name)
    if erasure.term:
        found = tenant.find_term(erasure.term, model.catalog)
        return [
            f"{each.name!r} in {each.feature}{whose}, seen {each.weight:g} times"
            + ("" if each.goes_whole else " as part of it. The word stays, since other events taught it too")
            for each in found
        ]
    if not label:
        return [f"the tenant {tenant.name!r}: {tenant.events} events in {len(tenant.classes)} classes"]
    if label not in tenant.class_indexes:
        return []
    return [f"the class {label!r}{whose}, with a weight of {tenant.weights_by_class()[label]:g}"]


def _listing(service: str, lines: list[str]) -> str:
    shown = list(map(printable, lines[:LINES_SHOWN]))
    if len(lines) > LINES_SHOWN:
        shown.append(f"and {len(lines) - LINES_SHOWN} more")
    return "\n  ".join([f"This removes from {service}:", *shown])


def _is_waiting(cluster: Cluster, config: Config, ledger: Ledger, subject: Subject) -> bool:
    """Whether the join holds an event or a label that has it."""
    model = ledger.model
    scorers = Predictor(config).layout(model).scorers
    term = subject.erasure().term
    for record in _join_records(cluster, config, ledger):
        if isinstance(record, LabelBundle) and not term:
            for late in map(unpack_label, record.labels):
                if subject.tenant in (None, late.tenant) and subject.label in (None, late.label):
                    return True
        if isinstance(record, EventBundle) and not subject.label:
            own = [each for each in map(unpack_pending, record.pending) if subject.tenant in (None, each.tenant)]
            if own and (not term or _have_term([each.features for each in own], term, scorers)):
                return True
    return False


def _have_term(events: list[dict[str, Any]], term: Term, scorers: list[Scorer[Any, Any]]) -> bool:
    scrubbed = [dict(features) for features in events]
    for scorer in scorers:
        scorer.scrub(scrubbed, term)
    return scrubbed != events


def _join_records(cluster: Cluster, config: Config, ledger: Ledger) -> Iterator[JoinRecord]:
    """Those whose windows are open."""
    topics = cluster.topics([config.plan().join])
    ends = cluster.stable_offsets([partition for topic in topics.values() for partition in topic.partitions])
    starts = cluster.offsets(ends, "earliest")
    with closing(cluster.client(config.name).reader()) as reader:
        for partition, end in ends.items():
            for message in scan(reader, partition, max(starts[partition], ledger.cursor(partition).closed), end):
                yield read_entry(message).record


def _absence(model: Model, subject: Subject) -> str:
    if subject.tenant and subject.tenant not in model.tenants:
        close = get_close_matches(subject.tenant, model.tenants, 1)
        return f"The model has no tenant {subject.tenant!r}" + (f". Did you mean {close[0]!r}?" if close else "")
    lacking = f"class {subject.label!r}" if subject.label else f"term {subject.term!r}"
    return f"The model{_whose(subject.tenant)} has no {lacking}"


def _whose(tenant: str | None) -> str:
    return f" of the tenant {tenant!r}" if tenant else ""
