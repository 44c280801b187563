"""Statistics don't depend on how events are batched, in what order deltas merge, or how they are stored."""

import random
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayesd.model import codec
from bayesd.model.bags import Bag
from bayesd.model.counts import Counts, CountStore, Table
from bayesd.model.model import Model
from tests.support.generated import FEATURES, distinct, events, expected_statistics, statistics
from tests.support.offline import Learner

TIMED = {"features": FEATURES, "fields": {"time": "time"}, "model": {"half_life": "1h"}}
seeds = st.integers(0, 10_000)


def timed_events(count, seed):
    draw = random.Random(seed)
    return [each | {"time": 1.7e9 + draw.uniform(0, 20_000)} for each in events(count, seed)]


def learned_alone(some):
    learner = Learner(**TIMED)
    learner.feed(some)
    return learner.model.to_delta()


def everything(model):
    return statistics(model.to_delta(), named_only=False)


@given(seeds, st.integers(1, 80), st.sampled_from(["textbook", "weighted"]))
def test_any_batching(seed, batch, method):
    sent, learners = (
        events(60, seed, labeled=0.8),
        [Learner(features=FEATURES, model={"method": method}) for _ in "ab"],
    )
    learners[0].feed(sent, batch), learners[1].feed(sent)
    assert statistics(learners[0].model.to_delta()) == expected_statistics(sent)
    assert everything(learners[0].model) == pytest.approx(everything(learners[1].model), rel=1e-9)


@given(seeds, st.permutations(range(6)), st.integers(0, 6))
def test_any_merge_order_and_grouping_under_a_half_life(seed, order, split):
    sent = timed_events(60, seed)
    parts = [learned_alone(sent[i::6]) for i in order]
    merged = Model([Model(parts[:split]).to_delta(), Model(parts[split:]).to_delta()])
    newest = max(each["time"] for each in sent)
    assert statistics(merged.to_delta()) == expected_statistics(sent, lambda e: 0.5 ** ((newest - e["time"]) / 3600))


@given(seeds, st.integers(1, 50))
def test_a_half_life_in_events_is_the_same_in_any_batching(seed, batch):
    sent, learner = events(60, seed), Learner(features=FEATURES, model={"half_life": 20})
    learner.feed(sent, batch)
    ages = {each["id"]: age for age, each in enumerate(reversed(sent))}
    assert statistics(learner.model.to_delta()) == expected_statistics(sent, lambda e: 0.5 ** (ages[e["id"]] / 20))


@given(seeds)
def test_undoing_leaves_what_the_rest_would_have_taught(seed):
    kept, undone = events(30, seed), events(30, seed + 1)
    undone[0]["amount"] = 1e25
    learner, reference = Learner(features=FEATURES), Learner(features=FEATURES)
    learner.feed(undone + kept), reference.feed(kept)
    learner.undo(undone)
    assert everything(learner.model) == pytest.approx(everything(reference.model), rel=1e-9, abs=1e-9)
    assert distinct(learner.model) == distinct(reference.model)


@pytest.mark.parametrize("method", ["textbook", "weighted"])
@pytest.mark.parametrize("distribution", ["multinomial", "bernoulli"])
def test_predictions_in_a_batch_equal_those_after_it_and_change_nothing(method, distribution):
    features = FEATURES | {"text": {"kind": "text", "distribution": distribution}}
    learner = Learner(features=features, model={"method": method, "half_life": 100})
    learner.feed(events(50))
    asked = events(20, seed=2, labeled=0)
    within = learner.feed([*events(30, seed=1), {"text": "new", "label": "new"}, *asked])
    before = codec.encode(learner.model.to_delta())
    for early, late in zip(within, learner.feed(asked), strict=True):
        assert early["probabilities"] == pytest.approx(late["probabilities"], rel=1e-6)
    assert codec.encode(learner.model.to_delta()) == before


@given(seeds, st.sampled_from([None, 3]))
def test_a_frozen_model_is_untouched_by_what_comes_after(seed, half_life):
    learner, sent = Learner(features=FEATURES, model={"half_life": half_life}), events(40, seed)
    learner.feed(sent, 10)
    expected, frozen = codec.encode(learner.model.to_delta()), learner.model.freeze()
    learner.feed(sent * 4, 20)
    learner.undo(sent[:9])
    learner.feed([*events(5, seed + 1), {"text": "new", "label": "new"}], 5)
    assert codec.encode(frozen()) == expected


def test_a_restored_model_evicts_and_fades_as_its_original_does():
    sections = {"features": {"text": {"kind": "text", "max_terms": 100}}, "model": {"half_life": 30}}
    draw = random.Random(0)
    sent = [{"text": f"w{draw.randrange(400)} w{draw.randrange(9)}", "label": draw.choice("ab")} for _ in range(3000)]
    original = Learner(**sections)
    original.feed(sent[:700], 20)
    restored = Learner(Model([original.exported()]), **sections)
    original.feed(sent[700:], 20), restored.feed(sent[700:], 20)
    assert original.model.counts.evictions[0] > 0
    ours, theirs = (
        {k: v for k, v in everything(each.model).items() if k[0] != "class"} for each in (original, restored)
    )
    assert ours == theirs


@pytest.mark.parametrize(("size", "count", "spread"), [(50, 9, 1), (50, 9, 2**50), (90_000, 80_000, 2**40)])
def test_numbering_keys_agrees_with_numpy(size, count, spread):
    keys = np.random.default_rng(0).integers(-count, count, size) * spread
    bag = Bag.of(keys, np.array([0, size]))
    np.testing.assert_equal((np.sort(bag.keys), bag.keys[bag.ids]), (np.unique(keys), keys))


@given(seeds)
def test_the_count_store_agrees_with_a_dict(seed):
    draw, store, expected = np.random.default_rng(seed), CountStore(), Counter()
    every = draw.integers(-(2**63), 2**63, 300)
    store.widen(9)
    for _ in range(30):
        keys, sign = draw.choice(every, 100, replace=False), draw.choice([1, 1, -1])
        values = draw.integers(1, 3, (100, 9)) * (draw.random((100, 9)) < 0.3)
        rows, classes = values.nonzero()
        cells = np.count_nonzero(values, axis=1), classes.copy(), values[rows, classes] * 1.0
        counts = Counts([Table(("a", "b", "c"), 999)], np.zeros((1, 9)), keys, 0 * keys, *cells, keys[:0], [])
        store.merge(counts, np.arange(9), sign)
        change = Counter({(keys[row], label): values[row, label] for row, label in zip(rows, classes)})
        expected = expected + change if sign > 0 else expected - change
    held, counts_of = store.look_up(every)
    assert {
        (every[at], label): n for at, row in zip(held, counts_of(held)) for label, n in enumerate(row) if n
    } == expected
    assert store.totals([("a", "b", "c")]).sum() == expected.total()
