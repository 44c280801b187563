"""Seeded events of every kind, and their statistics worked out without any of bayesd's code."""

import math
import random
from collections import Counter, defaultdict

import numpy as np
import pytest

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


def names_in(model, feature, table, tenant=""):
    """The terms or categories that a model holds as text."""
    (slot,) = [slot for slot in model.counts.places if (slot[0], slot[2]) == (feature, table)]
    return set(model.counts.names(model.counts.vocabulary(model.cohort([tenant]).numbers, slot)))


def distinct(model, tenant=""):
    slots = list(model.counts.places)
    return dict(zip(slots, model.counts.distinct(model.cohort([tenant]).numbers, slots)[0].tolist()))


def statistics(model, named_only=True, tenant=""):
    """A tenant's counts and moments. Tables whose keys have no names are listed by key, if at all."""
    cohort, classes = model.cohort([tenant]), model.tenant(tenant).classes
    found = {("class", label): weight for label, weight in model.class_weights(tenant).items()}
    for slot in model.counts.places:
        keys = model.counts.vocabulary(cohort.numbers, slot)
        names, counts = model.counts.names(keys), np.zeros((len(keys.values), cohort.width))
        model.counts.add_counts(keys, counts)
        for row, place in zip(*counts.nonzero()):
            if names[row] or not named_only:
                found[slot[0], names[row] or (slot[2], int(keys.values[row])), classes[place]] = counts[row, place]
    for slot in model.moments.places:
        for label, moments in zip(classes, model.moments.pooled(cohort.rows, [slot], trimmed=False)[0, 0]):
            found |= {(slot[0], name, label): value for name, value in zip(["weight", "mean", "squares"], moments)}
    for group in () if named_only else model.export([tenant]).comoments:
        for place, sums in zip(group.classes, group.sums):
            found |= {("", (group.scale, at), classes[place]): value for at, value in np.ndenumerate(sums)}
    return {key: float(value) for key, value in found.items() if abs(value) > 1e-20}
