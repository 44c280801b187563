"""What is done for speed gives the plain way's result."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayesd import Classifier
from bayesd.engine.local import LocalRun
from bayesd.engine.quality import RECENT
from bayesd.features.values import read_floats, read_number
from bayesd.formats import codec
from bayesd.model.delta import Update
from bayesd.model.model import Model
from bayesd.numeric.floats import take_logarithms
from tests.support.generated import FEATURES, events, statistics
from tests.support.offline import Learner


def test_logarithms_agree_with_numpy():
    values = np.append(10 ** np.random.default_rng(0).uniform(-300, 300, 5000), np.linspace(0.5, 2, 5001))
    logs = values.copy()
    take_logarithms(logs)
    np.testing.assert_allclose(logs, np.log(values), rtol=1e-15, atol=0)


@given(st.floats(-1e30, 1e30) | st.integers(-(10**29), 10**29))
def test_a_plain_number_is_what_the_rule_makes_of_it(number):
    assert read_floats([number], {}).tolist() == [read_number(number)]


def test_well_formed_events_are_read_as_they_are_beside_a_bad_one():
    features = FEATURES | {"at": {"kind": "time"}}
    some = [each | {"at": 1.7e9 + 5000 * place} for place, each in enumerate(events(2000))]
    well_formed, beside_bad = Learner(features=features), Learner(features=features)
    well_formed.feed(some, 1000)
    beside_bad.feed([b"{", *some[:1000]])
    beside_bad.feed([*some[1000:], b"{"])
    assert len(beside_bad.rejects) == 2
    assert statistics(beside_bad.model, False) == statistics(well_formed.model, False)


@pytest.mark.parametrize("repeats", [1, 500])
def test_true_and_one_are_two_names_in_any_batch(repeats):
    classifier = Classifier({"features": {"x": {"kind": "category"}}})
    classifier.learn([{"x": True, "label": "yes"}, {"x": 1, "label": "one"}] * repeats)
    said = classifier.predict([{"x": 1.0}, {"x": True}, {"x": "true"}, {"x": "1"}] * repeats)
    assert [each["label"] for each in said] == ["one", "yes", "yes", "one"] * repeats


def recorded_updates(some, batch):
    learner, updates = Learner(features=FEATURES), []
    apply = learner.model.apply
    learner.model.apply = lambda update, version: (updates.append(update), apply(update, version))
    learner.feed(some, batch)
    return learner, updates


@pytest.mark.parametrize("batch", [1, 10, 150])
def test_packed_updates_make_the_same_model(batch):
    learner, updates = recorded_updates(events(300), batch)
    unpacked = Model(codec.decode(codec.encode(update.packed()), Update) for update in updates)
    assert statistics(unpacked, False) == pytest.approx(statistics(learner.model, False))
    assert statistics(unpacked) == pytest.approx(statistics(learner.model))


def test_a_trickle_of_a_table_logs_less_than_twice_its_events():
    draw = np.random.default_rng(0)
    features = {f"some_category_{i}": {"kind": "category"} for i in range(14)}
    rows = [{name: f"value {draw.integers(6)}" for name in features} | {"label": i % 2} for i in range(2000)]
    learner, sizes = Learner(features=features), []
    learner.feed(rows[:1500])
    apply = learner.model.apply
    learner.model.apply = lambda update, at: (sizes.append(len(codec.encode(update.packed()))), apply(update, at))
    learner.feed(rows[1500:], 10)
    assert sum(sizes) < 2 * len(json.dumps(rows[1500:]))


def test_a_sample_of_a_backlog_stands_for_all_of_it():
    history, backlog = events(80_000), events(20_000, seed=1)
    every, sampling = Learner(features=FEATURES), Learner(features=FEATURES)
    every.run = LocalRun(every.config, every.model, always_tested=0)
    every.feed(history, 20_000)
    sampling.run = LocalRun(sampling.config, every.exported(), always_tested=RECENT)
    every.run = LocalRun(every.config, every.model)
    every.feed(backlog)
    sampling.feed(backlog)

    (whole,), (sample,) = every.tested, sampling.tested
    assert len(sample.rows) < 0.2 * len(whole.rows)
    assert sample.rows[-RECENT:].tolist() == whole.rows[-RECENT:].tolist()
    assert sample.labels.counts(sample.stands_for) == whole.labels.counts()
    assert np.average(sample.correct, weights=sample.stands_for) == pytest.approx(whole.correct.mean(), abs=0.015)
