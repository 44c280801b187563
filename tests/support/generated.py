"""Seeded events of every kind, and their statistics worked out without any of bayesd's code."""

import math
import random
from collections import Counter, defaultdict

import pytest

from bayesd.model.counts import Counts
from bayesd.model.moments import Spread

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


def statistics(delta, named_only=True):
    """A model's counts and moments. Tables whose keys have no names are listed by key, if at all."""
    found = {("class", label): weight for label, weight in zip(delta.classes, delta.class_totals)}
    for (feature, _, part), table in delta.tables.items():
        if isinstance(table, Counts):
            names = dict(zip(table.named.tolist(), table.names))
            for row, place, value in zip(table.rows.tolist(), table.classes, table.values):
                if row in names or not named_only:
                    name = names.get(row, (part, int(table.keys[row])))
                    found[feature, name, delta.classes[place]] = value * table.scale
        else:
            for name, values in Spread(*table.values).pooled()._asdict().items():
                found |= {(feature, name, label): value for label, value in zip(delta.classes, values)}
    return {key: float(value) for key, value in found.items() if abs(value) > 1e-20}
