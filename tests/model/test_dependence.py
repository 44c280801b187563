"""Pairs, cells and co-moments."""

import json
import random

import numpy as np
import pytest

from bayesd.model.model import Model
from bayesd.model.scoring import column_weights
from bayesd.statistics.catalog import TableName
from bayesd.statistics.covariance.record import CovarianceRecord
from tests.support import ROOT
from tests.support.generated import FEATURES, events, statistics
from tests.support.offline import NOW, Learner, bayesd, read_model
from tests.support.orders import orders

ORDERS = {"amount": {"kind": "number"}, "quantity": {"kind": "number"}}
WIDER = FEATURES | {"size": {"kind": "number"}, "age": {"kind": "number"}}


def wider(count, seed):
    draw = random.Random(seed)
    extra = lambda: {name: draw.gauss(0, 50) for name in ("size", "age") if draw.random() < 0.8}  # noqa: E731
    return [each | extra() | {"time": 1.7e9 + draw.uniform(0, 9000)} for each in events(count, seed)]


def test_an_odd_unit_price_is_caught_and_named(folder):
    sent, saved = orders(10_000, 0.02), folder.path / "model"
    assert (
        folder.evaluate(sent, "--holdout", 0.3, features=ORDERS, model={"method": "textbook"})["average_precision"]
        < 0.06
    )
    figures = folder.evaluate(sent, "--holdout", 0.3, "--save", saved, features=ORDERS, output={"explain": 9})
    assert figures["average_precision"] > 0.7
    said = json.loads(bayesd("replay", "--model", saved, folder.events([{"amount": 900, "quantity": 3}])).stdout)
    why = said["explanation"]
    assert (said["label"], why["reasons"][0]["feature"]) == ("fraud", "amount with quantity")
    assert why["prior"] + sum(each["log_odds"] for each in why["reasons"]) == pytest.approx(why["margin"])
    assert "amount with quantity" in bayesd("model", "inspect", "--file", saved).stdout


def test_two_categories_that_tell_only_together():
    def stream(count, seed):
        pairs = np.random.default_rng(seed).integers(0, 4, (count, 2)).tolist()
        return [{"a": a, "b": b, "label": str((a + b) % 2)} for a, b in pairs]

    learner = Learner(features={"a": {"kind": "category"}, "b": {"kind": "category"}})
    learner.feed(stream(500, 0))
    assert learner.accuracy(stream(200, 1)) == 1


@pytest.mark.parametrize("batch", [1, 7, 200])
def test_co_moments_are_numpys_over_the_events_that_have_both(batch):
    sent, learner = wider(200, 0), Learner(features=WIDER)
    learner.feed(sent, batch)
    tenant, numbers = (
        learner.model.tenant(),
        [TableName(name, "number", "moments").id for name in ("amount", "size", "age")],
    )
    store = tenant.store(CovarianceRecord)
    sums = store.sums("values", np.array(numbers))[store.slots(3)[tenant.class_indexes["ok"]]]
    both = np.array([[e["amount"], e["age"]] for e in sent if e["label"] == "ok" and e["amount"] and "age" in e])
    both = np.sign(both) * np.log1p(np.abs(both) / 30)
    expected = [len(both), both[:, 0].mean(), np.cov(both.T)[0, 1] * (len(both) - 1)]
    assert sums[:, 0, 2] == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("half_life", [None, "1h"])
def test_corrections_and_merging_give_what_the_final_labels_would(half_life):
    sections = {
        "features": WIDER,
        "fields": {"time": "time", "time_format": "seconds"},
        "model": {"half_life": half_life},
    }
    sent, corrected, parts = wider(90, 0), Learner(**sections, labels={"window": "30d"}), []
    wrong = [each | {"label": "review", "age": 1e25, "id": f"x{i}"} for i, each in enumerate(sent[:5])]
    corrected.feed([*(each | {"label": "ok"} for each in sent), *wrong], 11)
    corrected.feed(
        [
            *({"id": each["id"], "label": each["label"]} for each in sent),
            *({"id": each["id"], "label": None} for each in wrong),
        ],
        13,
    )
    for start in range(3):
        parts.append(Learner(**sections))
        parts[-1].feed(sent[start::3])
    merged = Model(update for each in parts for update in each.exported().export())
    assert statistics(corrected.exported(), False) == pytest.approx(statistics(merged, False), rel=1e-7, abs=1e-7)


def test_a_missing_number_costs_only_its_own_evidence():
    def stream(count, seed):
        draw = random.Random(seed)
        return [
            each | {"noise": draw.gauss(0, 1) if draw.random() < 0.5 else None} for each in orders(count, 0.3, seed)
        ]

    learner = Learner(features=ORDERS | {"noise": {"kind": "number"}})
    learner.feed(stream(3000, 0), 100)
    assert learner.accuracy([each for each in stream(2000, 1) if each["noise"] is None]) > 0.9


def test_a_wide_table_has_a_bounded_number_of_columns():
    layout = Learner(features={f"x{i}": {"kind": "number"} for i in range(500)}).layout
    assert len(layout.columns) < 3 * 500 + 150
    assert len(layout.weightings.for_size(10**9).ids) < 20


def test_a_model_of_format_1_gains_them_and_takes_back_only_what_it_had():
    taught = [json.loads(line) for line in (ROOT / "tests/formats/format-1.jsonl").read_text().splitlines()]
    learner = Learner(read_model(ROOT / "tests/formats/format-1.model"), features=FEATURES)
    tenant = learner.model.tenant()
    is_new = ~np.isin([column.id for column in learner.layout.columns], tenant.calibration.loss.weight_ids)
    assert is_new.any() and not column_weights(learner.layout, tenant)[is_new].round(9).any()
    learner.feed(events(80, seed=5))
    combinations = lambda: {key: value for key, value in statistics(learner.exported(), False).items() if not key[0]}  # noqa: E731
    before = combinations()
    learner.undo(taught[:40], learned_at=40)
    assert before and combinations() == before and sum(learner.model.class_weights().values()) == 120


def test_junk_labels_cost_their_own_counts():
    draw, learner = random.Random(0), Learner(features={"text": {"kind": "text"}}, model={"max_classes": 2000})
    words = lambda: " ".join(f"w{draw.randrange(10**6)}" for _ in range(20))  # noqa: E731
    learner.feed([{"text": words(), "label": i % 2} for i in range(5000)])
    before = learner.model.size.total
    learner.feed([{"text": "w1 junk", "label": f"junk{i}", "time": NOW} for i in range(1200)])
    # A label's own 22 counts and their room to grow take some 600 bytes, so 2% of this model (127 a label) can't be
    # met. The index grows by a step too. A count for each of the 200,000 keys would be 2 MB a label.
    assert not learner.model.evictions.total() and learner.model.size.total - before < 1200 * 1500


def test_a_restored_model_is_the_live_one_after_its_groups_have_come_to_overlap():
    draw, model = random.Random(0), None
    rows = [{name: draw.gauss(i % 2, 1) for name in "abc"} | {"label": "pq"[i % 2]} for i in range(200)]
    for names in ("ab", "ac", "abc"):
        features = {name: {"kind": "number"} for name in names}
        (learner := Learner(model, features=features)).feed(rows, 50)
        model = learner.model
    restored = Learner(learner.exported(), features=features)
    assert restored.log_loss(rows) == pytest.approx(learner.log_loss(rows), rel=1e-9)
