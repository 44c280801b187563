"""What a model holds, as plain data for the terminal, JSON and HTML views."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from bayesd.model.arrays import TINY, Floats
from bayesd.model.cohort import Cohort
from bayesd.model.descriptions import describe
from bayesd.model.layout import PRIOR
from bayesd.model.model import Model
from bayesd.model.scorer import Scorer
from bayesd.model.tenants import SOLE_TENANT, Placement
from bayesd.model.twins import twins

ADDS_NOTHING = 0.002  # of the variance of all features' weighted evidence
MOST_WARNINGS = 10
REPEATS = 0.9  # correlation between two features' evidence


def inspect_model(model: Model, scorer: Scorer, tenant: str | None = None) -> dict[str, Any]:
    """Of a model with tenants, one tenant's or else the list of them."""
    if tenant:
        model = Model([model.export([tenant])])
    report: dict[str, Any] = {"method": scorer.settings.method, "events": model.events, "memory_bytes": model.nbytes}
    report |= {"tenant": tenant, "warnings": twin_warnings(model)}
    if model.has_tenants and not tenant:
        return report | {"tenants": _tenants(model)}
    return report | _contents(model.cohort([tenant or SOLE_TENANT]), scorer)


def twin_warnings(model: Model) -> list[str]:
    """Of labels, and of a lone tenant's categories, that may be one value typed two ways."""
    found = ((pair, where) for where, names in _spellings(model) for pair in twins(names))
    return [f"{a!r} and {b!r} are learned as two values of {where}" for (a, b), where in islice(found, MOST_WARNINGS)]


def _spellings(model: Model) -> Iterator[tuple[str, list[str]]]:
    for name, tenant in model.tenants.items():
        yield "the label" + f" of the tenant {name!r}" * bool(name), list(tenant.positions)
        for slot in (slot for slot in model.counts.places if slot[1] == "category" and len(model.tenants) == 1):
            keys = model.counts.vocabulary(np.array([tenant.number]), slot)
            yield repr(slot[0]), list(filter(None, model.counts.names(keys)))


def _tenants(model: Model) -> dict[str, dict[str, int]]:
    """The largest first."""
    tenants = list(model.tenants.values())
    sizes = model.counts.estimated_bytes(Placement.of(tenants).tenants).tolist()
    return {
        tenant.name: {"events": tenant.events, "classes": len(tenant.positions), "count_bytes": size}
        for size, tenant in sorted(zip(sizes, tenants), key=lambda each: -each[0])
    }


def _contents(cohort: Cohort, scorer: Scorer) -> dict[str, Any]:
    model, (tenant,) = cohort.model, cohort.tenants
    classes = dict(sorted(model.class_weights(tenant.name).items(), key=lambda entry: -entry[1]))
    coefficients = dict(zip(scorer.prior.columns, scorer.weighing(cohort).coefficients[0].tolist()))
    influence = _influence(cohort, scorer)
    features = {}
    for name, feature in scorer.features.items():
        described = dict(zip(tenant.classes, describe(cohort, scorer.layout, name)))
        features[name] = {
            "kind": feature.basis,
            "terms": int(
                model.counts.distinct(cohort.numbers, [slot for slot in model.counts.places if slot[0] == name]).sum()
            ),
            "weights": {source: weight for (owner, source), weight in coefficients.items() if owner == name},
            **influence.get(name, {"influence": None, "adds_nothing": False, "repeats": None}),
            "by_class": {label: described[label] for label in classes},
        }
    return {
        "classes": classes,
        "prior_weight": coefficients[PRIOR],
        "features": features,
        "together": {
            name: {"influence": each["influence"], "weights": {s: w for (o, s), w in coefficients.items() if o == name}}
            for name, each in sorted(influence.items(), key=lambda entry: -entry[1]["influence"])
            if name not in features and not each["adds_nothing"]
        },
    }


def _influence(cohort: Cohort, scorer: Scorer) -> dict[str, dict[str, Any]]:
    """Read off the calibration's Hessian, which is the covariance of the columns over recent events."""
    columns = scorer.prior.columns
    names = list(dict.fromkeys(owner for owner, _ in columns[1:]))
    (hessian,) = cohort.model.calibration.held(cohort.numbers, columns)[0]
    if not scorer.settings.weighted or not hessian.any():
        return {}
    owned = np.array([owner for owner, _ in columns])[:, None] == np.array(names)
    by_owner = (owned * each[:, None] for each in (scorer.weighing(cohort).coefficients[0], scorer.prior.mean))
    learned, plain = (each.T @ hessian @ each for each in by_owner)
    variances = np.maximum(learned.diagonal(), 0)
    shares = variances / (variances.sum() + TINY)
    likeness = _correlations(plain)
    found = {}
    for i, name in enumerate(names):
        # Of two alike, the one that counts for less is the repeat.
        stronger = likeness[i] * (
            (shares > shares[i] + 1e-9) | ((shares > shares[i] - 1e-9) & (np.arange(len(names)) < i))
        )
        repeats = names[int(stronger.argmax())] if stronger.max() > REPEATS else None
        found[name] = {
            "influence": float(shares[i]),
            "adds_nothing": bool(shares[i] < ADDS_NOTHING),
            "repeats": repeats,
        }
    return found


def _correlations(covariances: Floats) -> Floats:
    deviations = np.sqrt(np.maximum(covariances.diagonal(), 0)) + 1e-9
    return covariances / np.outer(deviations, deviations)
