"""`bayesd model forget`."""

import time
from difflib import get_close_matches

import click

from bayesd.commands.live import NO_TENANTS, confirm, open_log
from bayesd.config.schema import Config
from bayesd.errors import UserError, printable
from bayesd.model.erasure import Erasure
from bayesd.model.layout import digest
from bayesd.model.model import Model
from bayesd.model.tenants import Tenant
from bayesd.model.terms_to_forget import find_term, hash_term, related_keys, values_containing
from bayesd.modellog.records import Forget
from bayesd.service.session.identity import check_same_service

LINES_SHOWN = 20
IN_FLIGHT_SECONDS = 600  # twice the longest transaction


def forget(config: Config, tenant: str | None, label: str | None, term: str | None, yes: bool) -> None:
    if "" in (tenant, label, term) or not (tenant or label or term) or (label and term):
        raise UserError(
            "name what to forget: --tenant, --class or --term. You may add --tenant to either of the others."
        )
    if tenant and not config.fields.tenant:
        raise UserError(NO_TENANTS)
    whole, words = hash_term(term) if term else (None, [])
    until = time.time() + IN_FLIGHT_SECONDS + (2 * config.labels.window if config.labels else 0)
    erasure = Erasure(digest(tenant) if tenant else None, digest(label) if label else None, whole, words, until)
    with open_log(config, create=False) as (cluster, model_log):
        check_same_service(model_log.ledger, config)
        model = model_log.ledger.model
        erasure.containing = values_containing(model, model.tenants_of(erasure), term) if term else []
        lines, reaches_the_join = _describe(model, erasure, label), bool(config.labels and not label)
        absence = printable(_absence(model, tenant, label, term))
        if not lines and not reaches_the_join:
            raise UserError(absence)
        more = [f"and {len(lines) - LINES_SHOWN} more"] * (len(lines) > LINES_SHOWN)
        listing = "\n  ".join([f"This removes from {config.name}:", *map(printable, lines[:LINES_SHOWN]), *more])
        click.echo(listing if lines else absence, err=True)
        if reaches_the_join:
            click.echo("It won't be learned from the events that are now waiting for a label.", err=True)
        confirm(yes)
        model_log.sync(to_end=True)  # more may have been learned while the question stood
        model, join = model_log.ledger.model, cluster.topics([config.plan().join] * bool(config.labels)).values()
        ends = cluster.offsets([partition for topic in join for partition in topic.partitions], "latest")
        erasure.join_ends = [(*partition, end) for partition, end in ends.items()]
        model_log.publish(Forget(erasure, related_keys(model, model.tenants_of(erasure), erasure)))
        if not lines:  # so that a script doesn't take a misspelt name for a success
            raise UserError(f"nothing was removed from the model. {absence}")
        click.echo(f"Forgotten as of version {model_log.ledger.model.version}.", err=True)


def _describe(model: Model, erasure: Erasure, label: str | None) -> list[str]:
    tenants = model.tenants_of(erasure)
    if erasure.term is not None:
        found = find_term(model, tenants, erasure)
        return [
            f"{each.name!r} in {each.slot[0]}{_whose(each.tenant.name)}, seen {each.weight:g} times" for each in found
        ]
    if label:
        having = (each.name for each in tenants if label in each.positions)
        return [
            f"the class {label!r}{_whose(name)}, with a weight of {model.class_weights(name)[label]:g}"
            for name in having
        ]
    return list(map(_summary, tenants))


def _absence(model: Model, tenant: str | None, label: str | None, term: str | None) -> str:
    if tenant and tenant not in model.tenants:
        close = get_close_matches(tenant, model.tenants, 1)
        return f"The model has no tenant {tenant!r}" + (f". Did you mean {close[0]!r}?" if close else "")
    return f"The model{_whose(tenant)} has no " + (f"class {label!r}" if label else f"term {term!r}")


def _summary(tenant: Tenant) -> str:
    return f"the tenant {tenant.name!r}: {tenant.events} events in {len(tenant.positions)} classes"


def _whose(tenant: str | None) -> str:
    return f" of the tenant {tenant!r}" if tenant else ""
