"""What a model holds, as plain data for the terminal, JSON and HTML views."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from bayesd.features.examples import SOLE_TENANT
from bayesd.model.layout import Layout
from bayesd.model.model import Model
from bayesd.model.scoring import column_weights
from bayesd.model.tenant import Tenant
from bayesd.numeric.arrays import TINY, Floats, Floats2
from bayesd.statistics.counts.store import CountRecord
from bayesd.statistics.protocol import Classes
from bayesd.text.twins import twins

ADDS_NOTHING = 0.002  # of the variance of all features' weighted evidence
MOST_WARNINGS = 10
REPEATS = 0.9  # correlation between two features' evidence
NO_INFLUENCE = {"influence": None, "adds_nothing": False, "repeats": None}


def inspect_model(model: Model, layout: Layout, name: str | None = None) -> dict[str, Any]:
    """Of a model with tenants, the named tenant's or else the list of them."""
    tenant = model.tenant(name or SOLE_TENANT)
    shown = tenant if name else model
    report = {
        "method": layout.settings.method,
        "events": shown.events,
        "memory_bytes": shown.size.total,
        "tenant": name,
        "warnings": twin_warnings(model, name),
    }
    if model.has_tenants and not name:
        return report | {"tenants": _tenants(model)}
    return report | _contents(model, tenant, layout)


def twin_warnings(model: Model, name: str | None = None) -> list[str]:
    """Of labels, and of a single tenant's categories, that may be one value typed two ways."""
    tenants = [model.tenant(name)] if name else list(model.tenants.values())
    found = ((pair, where) for where, names in _spellings(model, tenants) for pair in twins(names))
    return [f"{a!r} and {b!r} are learned as two values of {where}" for (a, b), where in islice(found, MOST_WARNINGS)]


def _spellings(model: Model, tenants: list[Tenant]) -> Iterator[tuple[str, list[str]]]:
    for tenant in tenants:
        yield f"the label of the tenant {tenant.name!r}" if tenant.name else "the label", tenant.classes
    if len(tenants) == 1:
        counts = tenants[0].store(CountRecord)
        for table in model.catalog.tables:
            if table.name.basis == "category":
                yield repr(table.name.feature), list(counts.names(table.name.id).values())


def _tenants(model: Model) -> dict[str, dict[str, int]]:
    """The largest first."""
    return {
        tenant.name: {"events": tenant.events, "classes": len(tenant.classes), "count_bytes": tenant.size.evictable}
        for tenant in sorted(model.tenants.values(), key=lambda tenant: -tenant.size.evictable)
    }


def _contents(model: Model, tenant: Tenant, layout: Layout) -> dict[str, Any]:
    classes = dict(sorted(tenant.weights_by_class().items(), key=lambda entry: -entry[1]))
    weights = column_weights(layout, tenant)
    influence = _influence(tenant, layout, weights)
    descriptions = _descriptions(tenant, layout)
    sizes = tenant.table_sizes()

    def weights_of(title: str) -> dict[str, float]:
        return {layout.columns[index].source: float(weights[index]) for index in layout.columns_by_title[title]}

    features = {}
    for name in layout.shown_order:
        described = dict(zip(tenant.classes, descriptions[name]))
        features[name] = {
            "kind": layout.features[name].basis,
            "terms": sum(sizes[table.name.id] for table in model.catalog.tables if table.name.feature == name),
            "weights": weights_of(name),
            **influence.get(name, NO_INFLUENCE),
            "by_class": {label: described[label] for label in classes},
        }
    together = {
        title: {"influence": figures["influence"], "weights": weights_of(title)}
        for title, figures in sorted(influence.items(), key=lambda entry: -entry[1]["influence"])
        if title not in features and not figures["adds_nothing"]
    }
    return {"classes": classes, "prior_weight": float(weights[0]), "features": features, "together": together}


def _descriptions(tenant: Tenant, layout: Layout) -> dict[str, list[dict[str, float]]]:
    classes = Classes(tenant.class_weights, tenant.mean_event_weight)
    descriptions: dict[str, list[dict[str, float]]] = {}
    for scorer in layout.scorers:
        descriptions |= scorer.describe(tenant.store(scorer.record_type), classes)
    return descriptions


def _influence(tenant: Tenant, layout: Layout, weights: Floats) -> dict[str, dict[str, Any]]:
    """Read off the calibration's Hessian, which is the covariance of the columns over recent events.

    Columns that share a weight can't be told apart in it, so they share its influence equally.
    """
    if not layout.settings.weighted or not tenant.calibration.loss:
        return {}
    weighting = layout.weightings.for_size(tenant.events)
    hessian, _ = weighting.restated(tenant.calibration.loss)
    family_sizes = np.bincount(weighting.of_columns)[weighting.of_columns]
    covariance = hessian[np.ix_(weighting.of_columns, weighting.of_columns)] / np.outer(family_sizes, family_sizes)

    titles = list(dict.fromkeys([*layout.shown_order, *layout.columns_by_title]))
    is_owned = np.array([column.title for column in layout.columns])[:, None] == np.array(titles)
    learned = is_owned * weights[:, None]
    variances = np.maximum(np.einsum("ct,ct->t", learned, covariance @ learned), 0)
    shares = variances / (variances.sum() + TINY)
    initial = is_owned * (weighting.initial[weighting.of_columns] * (family_sizes == 1))[:, None]
    likeness = _correlations(initial.T @ covariance @ initial)

    # Of two alike, the one that counts for less is the repeat.
    ranks = (-shares.round(9)).argsort(kind="stable").argsort()
    found = {}
    for place, title in enumerate(titles):
        to_stronger = likeness[place] * (ranks < ranks[place])
        is_in_no_family = family_sizes[is_owned[:, place]].max().item() == 1
        found[title] = {
            "influence": float(shares[place]),
            "adds_nothing": bool(shares[place] < ADDS_NOTHING) and is_in_no_family,
            "repeats": titles[int(to_stronger.argmax())] if to_stronger.max() > REPEATS else None,
        }
    return found


def _correlations(covariances: Floats2) -> Floats2:
    deviations = np.sqrt(np.maximum(covariances.diagonal(), 0)) + 1e-9
    return covariances / np.outer(deviations, deviations)
