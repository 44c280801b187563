"""What a model holds, as plain data for the terminal, JSON and HTML views."""

import unicodedata
from collections.abc import Iterator
from typing import Any

import numpy as np

from bayesd.model.arrays import TINY, Floats
from bayesd.model.descriptions import describe
from bayesd.model.layout import PRIOR
from bayesd.model.model import Model
from bayesd.model.scorer import Scorer

ADDS_NOTHING = 0.002  # of the variance of all features' weighted evidence
REPEATS = 0.9  # correlation between two features' evidence


def inspect_model(model: Model, scorer: Scorer) -> dict[str, Any]:
    classes = dict(sorted(model.class_weights().items(), key=lambda entry: -entry[1]))
    coefficients = dict(zip(scorer.prior.columns, scorer.weighing(model).coefficients.tolist()))
    influence = _influence(model, scorer)
    features = {}
    for name, feature in scorer.features.items():
        described = dict(zip(model.classes, describe(model, scorer.layout, name)))
        features[name] = {
            "kind": feature.basis,
            "terms": int(model.counts.distinct([slot for slot in model.counts.places if slot[0] == name]).sum()),
            "weights": {source: weight for (owner, source), weight in coefficients.items() if owner == name},
            **influence.get(name, {"influence": None, "adds_nothing": False, "repeats": None}),
            "by_class": {label: described[label] for label in classes},
        }
    return {
        "method": scorer.settings.method,
        "events": model.events,
        "memory_bytes": model.nbytes,
        "classes": classes,
        "prior_weight": coefficients[PRIOR],
        "features": features,
        "together": {
            name: {"influence": each["influence"], "weights": {s: w for (o, s), w in coefficients.items() if o == name}}
            for name, each in sorted(influence.items(), key=lambda entry: -entry[1]["influence"])
            if name not in features and not each["adds_nothing"]
        },
    }


def near_twins(model: Model) -> Iterator[tuple[str, str, str]]:
    """Labels or categories that may be one value typed two ways: where, and the two spellings."""
    names = {"the label": list(model.classes)}
    for slot in (slot for slot in model.counts.places if slot[1] == "category"):
        names[repr(slot[0])] = list(filter(None, model.counts.names(model.counts.vocabulary(slot))))
    for where, spellings in names.items():
        first: dict[str, str] = {}
        for name in spellings:
            if (twin := first.setdefault(unicodedata.normalize("NFKC", name).casefold().strip(" ."), name)) != name:
                yield where, twin, name


def _influence(model: Model, scorer: Scorer) -> dict[str, dict[str, Any]]:
    """Read off the calibration's Hessian, which is the covariance of the columns over recent events."""
    if not scorer.settings.weighted or not model.calibration.columns:
        return {}
    columns = scorer.prior.columns
    names, factor = list(dict.fromkeys(owner for owner, _ in columns[1:])), model.calibration.over(columns)[0]
    owned = np.array([owner for owner, _ in columns])[:, None] == np.array(names)
    learned, plain = (
        factor @ (owned * each[:, None]) for each in (scorer.weighing(model).coefficients, scorer.prior.mean)
    )
    variances = (learned**2).sum(axis=0)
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


def _correlations(columns: Floats) -> Floats:
    unit = columns / (np.linalg.norm(columns, axis=0) + 1e-9)
    correlations: Floats = unit.T @ unit
    return correlations
