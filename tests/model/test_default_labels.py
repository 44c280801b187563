"""`labels.default` against a control: the same stream, with every label sent after the same delay."""

import random
from itertools import chain
from operator import itemgetter

import numpy as np
import pytest

from bayesd.model.model import Model
from tests.support.fraud import DAY, DELAYS, FEATURES, START, mean_by_ten_days, payments, with_late_labels
from tests.support.offline import Learner

TIMED = {"features": FEATURES, "fields": {"time": "time"}}
DEFAULTED = {"window": "30d", "default": "ok"}


def imported(share, per_day, **sections):
    history = Learner(**TIMED, **sections)
    history.feed(payments(30, per_day, share, seed=9, first_day=-30), 2000)
    return history.exported()


def live(labeled, delay, start, labels, sent=("fraud",), batch=100, **sections):
    learner = Learner(start and Model(start.export()), labels=labels, **TIMED, **sections)
    return learner, learner.feed([line for _, line in with_late_labels(labeled, DELAYS[delay], sent)], batch)


def scenario(share, delay, variant):
    quick = share > 0.1 and (delay, variant) in (("fixed", "no import"), ("spread", "cap"))
    return pytest.param(share, delay, variant, marks=[] if quick else pytest.mark.slow)


@pytest.mark.parametrize(
    ("share", "delay", "variant"),
    [
        *(scenario(s, d, v) for s in (0.005, 0.25) for d in ("fixed", "spread") for v in ("plain", "half-life", "cap")),
        scenario(0.25, "uniform", "half-life"),
        scenario(0.25, "fixed", "no import"),
    ],
)
def test_probabilities_and_accuracy_are_the_controls(share, delay, variant):
    per_day, model = 1200 if share < 0.1 else 300, {"half_life": "10d"} if variant == "half-life" else {}
    start = None if variant == "no import" else imported(share, per_day, model=model)
    labeled, cap = payments(50, per_day, share, seed=1), {"max_pending": 15 * per_day} if variant == "cap" else {}
    learner, ours = live(labeled, delay, start, DEFAULTED | cap, batch=per_day // 4, model=model)
    _, control = live(labeled, delay, start, {"window": "30d"}, ("fraud", "ok"), per_day // 2, model=model)
    assert mean_by_ten_days(ours, labeled) == pytest.approx(mean_by_ten_days(control, labeled), rel=0.2)

    right = {said["id"]: said["label"] == each["label"] for said, each in zip(ours, labeled, strict=True)}
    measured = [name for tested in learner.tested for name in tested.ids]
    reported = np.concatenate([tested.decided_correctly for tested in learner.tested])
    assert len(set(measured)) == len(measured) > 19 * per_day
    assert reported.mean() == pytest.approx(np.mean([right[name] for name in measured]), abs=0.02)
    # The campaigns do change.
    assert not [name for name, signal in learner.drift.signals.items() if signal.alarms and name[1] != "campaign"]


def test_each_tenants_default_keeps_pace_with_its_own_labels():
    def stream(tenant, per_day, delay):
        lines = with_late_labels(payments(30, per_day, 0.25, seed=per_day), lambda draw: delay)
        return [(at, line | {"shop": tenant}) for at, line in lines]

    def run(*streams):
        learner = Learner(features=FEATURES, fields={"time": "time", "tenant": "shop"}, labels=DEFAULTED)
        lines = sorted(chain(*streams), key=itemgetter(0))
        predictions = learner.feed([line for _, line in lines], len(lines) // 200)
        return learner, predictions

    streams = {"quick": stream("quick", 200, DAY / 24), "slow": stream("slow", 100, 8 * DAY)}
    together, predictions = run(*streams.values())
    for tenant, own in streams.items():
        alone, control = run(own)
        chances = [each["probabilities"]["fraud"] for each in predictions if each["tenant"] == tenant and each["label"]]
        expected = [each["probabilities"]["fraud"] for each in control if each["label"]]
        assert np.mean(chances) == pytest.approx(np.mean(expected), rel=0.1)
        assert together.model.class_weights(tenant) == pytest.approx(alone.model.class_weights(tenant), rel=0.03)
        settled = [sum(tested.tenants.counts().get(tenant, 0) for tested in each.tested) for each in (together, alone)]
        assert settled[0] == pytest.approx(settled[1], rel=0.03)


def test_a_tenant_that_has_gone_quiet_still_gets_its_defaults():
    learner = Learner(features=FEATURES, fields={"time": "time", "tenant": "shop"}, labels=DEFAULTED)
    shops = [f"shop{number}" for number in range(40)]
    labeled = payments(2, 20, 0.25, seed=1)
    lines = [line | {"shop": shop} for _, line in with_late_labels(labeled, lambda draw: 3600) for shop in shops]
    learner.feed(lines, len(shops))
    learner.feed([{"id": number, "shop": "busy", "time": START + 5 * DAY, "amount": 1} for number in range(4)], 1)
    assert {sum(learner.model.class_weights(shop).values()) for shop in shops} == {len(labeled)}


def test_with_no_import_it_answers_soon_after_the_first_labels():
    labeled = payments(6, 300, 0.25, seed=1)
    _, predictions = live(labeled, "fixed", None, DEFAULTED, batch=20)
    assert all(each["label"] for each in predictions[int(3.5 * 300) :])


@pytest.mark.parametrize("delay", ["fixed", "spread"])
def test_a_new_merchant_that_is_all_fraud_is_flagged_within_twice_the_delay(delay):
    draw, features = random.Random(0), FEATURES | {"merchant": {"kind": "category"}}

    def merchant(label):
        """Where labels settle slowly, the model must have seen already that merchants matter."""
        return draw.randrange(4 if delay == "spread" and label == "fraud" and draw.random() < 0.6 else 20)

    labeled = payments(45, 300, 0.02, seed=1)
    for number, (each, fraud) in enumerate(zip(labeled, payments(45, 300, 1, seed=1))):
        crooked = each["time"] > START + 35 * DAY and number % 10 == 0
        each |= fraud | {"merchant": "new"} if crooked else {"merchant": merchant(each["label"])}
    learner = Learner(features=features, fields={"time": "time"}, labels=DEFAULTED)
    predictions = learner.feed([line for _, line in with_late_labels(labeled, DELAYS[delay])], 50)
    late = START + (35 + 2 * (3 if delay == "fixed" else 4)) * DAY
    said = [p["label"] for p, each in zip(predictions, labeled) if each["merchant"] == "new" and each["time"] > late]
    # With spread delays, a fraud that is reported later than its lane waits counts as the default until then. A
    # merchant this new has many of those, and no model can tell them from good payments before their reports come.
    assert said.count("fraud") > (0.9 if delay == "fixed" else 0.8) * len(said) > 0


def test_where_only_the_frauds_come_labeled_the_default_keeps_pace():
    labeled = payments(10, 300, 0.25, seed=1)
    learner = Learner(labels=DEFAULTED, **TIMED)
    predictions = learner.feed([each if each["label"] == "fraud" else each | {"label": None} for each in labeled], 20)
    assert 0.1 < np.mean([each["probabilities"]["fraud"] for each in predictions[500:]]) < 0.25  # these are all ok
    assert learner.model.class_weights()["ok"] > 0.95 * len(predictions)


def test_a_late_labels_weight_counts_and_zero_says_that_the_outcome_is_unknown():
    learner = Learner(features=FEATURES, fields={"weight": "weight"}, labels=DEFAULTED)
    learner.feed([{"id": name, "amount": 5} for name in ("heavy", "unknown", "usual")])
    learner.feed([{"id": "heavy", "label": "fraud", "weight": 3}, {"id": "unknown", "label": "ok", "weight": 0}])
    learner.finish()
    assert learner.model.class_weights() == {"fraud": 3, "ok": 1}


def test_the_counts_are_exact_in_the_end():
    labeled = payments(40, 50, 0.25, seed=1)
    learner, _ = live(labeled, "spread", None, DEFAULTED, batch=13)
    learner.finish()
    frauds = sum("amount" not in line for _, line in with_late_labels(labeled, DELAYS["spread"]))
    assert learner.model.class_weights() == {"fraud": frauds, "ok": len(labeled) - frauds}
