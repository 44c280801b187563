"""Seeded events of every kind, and their statistics worked out without any of bayesd's code."""

import math
import random
from collections import Counter, defaultdict

import numpy as np
import pytest

from bayesd.statistics.counts.store import CountRecord
from bayesd.statistics.counts.view import dense_counts
from bayesd.statistics.covariance.record import CovarianceRecord
from bayesd.statistics.gaussian.store import MomentRecord

FEATURES = {
    "text": {"kind": "text"},
    "amount": {"kind": "number"},
    "country": {"kind": "category"},
    "verified": {"kind": "boolean"},
    "tags": {"kind": "counts"},
}
CLASSES = ["ok", "fraud", "review"]


def event(draw, event_id, labeled=True):
    place = draw.choices(range(3), [5, 3, 2])[0]
    made = {
        "id": event_id,
        "text": " ".join(f"w{int(draw.expovariate(0.1)) + 4 * place}" for _ in range(draw.randint(1, 6))),
        "amount": round(draw.lognormvariate(3 + 0.7 * place, 0.6), 2) if draw.random() < 0.9 else None,
        "country": draw.choices(["KR", "BR", "DE", "US"], [1 + 3 * place, 2, 2, 4 - place])[0],
        "verified": draw.random() < 0.8 - 0.25 * place,
        "tags": draw.sample(["a", "b", "c", "d", "e"][place:], 2),
    }
    return made | {"label": CLASSES[place]} if labeled else made


def events(count, seed=0, labeled=1.0, prefix="e"):
    draw = random.Random(seed)
    return [event(draw, f"{prefix}{seed}-{i}", draw.random() < labeled) for i in range(count)]


def expected_statistics(learned, weight=lambda event: 1.0):
    found, amounts = Counter(), defaultdict(list)
    for each in learned:
        if not (label := each.get("label")):
            continue
        found["class", label] += weight(each)
        terms = {"text": each["text"].split(), "tags": each["tags"], "country": [each["country"]]}
        for feature, names in (terms | {"verified": [str(each["verified"]).lower()]}).items():
            for name in names:
                found[feature, name, label] += weight(each)
        if each["amount"] is not None:
            amounts[label].append((weight(each), each["amount"]))
    for label, pairs in amounts.items():
        total = found["amount", "weight", label] = math.fsum(w for w, _ in pairs)
        mean = found["amount", "mean", label] = math.fsum(w * x for w, x in pairs) / total
        found["amount", "squares", label] = math.fsum(w * (x - mean) ** 2 for w, x in pairs)
    return pytest.approx({key: value for key, value in found.items() if value > 1e-20}, rel=1e-9)


def names_in(model, feature, part, tenant=""):
    """The terms or categories that a model holds as text."""
    (name,) = [each.name for each in model.catalog.tables if (each.name.feature, each.name.part) == (feature, part)]
    return set(model.tenant(tenant).store(CountRecord).names(name.id).values())


def distinct(model, tenant=""):
    """The number of keys in each table that has any."""
    sizes = model.tenant(tenant).table_sizes()
    return {model.catalog.by_id[table_id].name: size for table_id, size in sizes.items() if size}


def statistics(model, named_only=True, tenant=""):
    """A tenant's counts and moments. Tables whose keys have no names are listed by key, if at all."""
    held = model.tenant(tenant)
    classes, store = held.classes, held.store(CountRecord)
    found = {("class", label): weight for label, weight in model.class_weights(tenant).items()}
    for table in (each.name for each in model.catalog.tables):
        keys, names = store.keys(table.id), store.names(table.id)
        counts = dense_counts(store.view(), keys, len(classes))
        for row, place in zip(*counts.nonzero()):
            if (name := names.get(keys[row])) or not named_only:
                found[table.feature, name or (table.part, int(keys[row])), classes[place]] = counts[row, place]
        (pooled,) = held.store(MomentRecord).pooled(np.array([table.id]), len(classes), drops_outliers=False)
        for label, moments in zip(classes, pooled.tolist()):
            named = zip(["weight", "mean", "squares"], moments)
            found |= {(table.feature, name, label): value for name, value in named if value}
    for group in () if named_only else held.store(CovarianceRecord).export().parts:
        order = group.table_ids.argsort()
        for place, sums in zip(group.classes, group.sums[:, :, order][..., order]):
            found |= {("", (group.scale, at), classes[place]): value for at, value in np.ndenumerate(sums)}
    return {key: float(value) for key, value in found.items() if abs(value) > 1e-20}
