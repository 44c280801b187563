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
from bayesd.model.rows import Keys
from bayesd.model.tenants import Placement, Tenant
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
    return learner.model.export()


def everything(model):
    return statistics(model, named_only=False)


@given(seeds, st.integers(1, 80), st.sampled_from(["textbook", "weighted"]))
def test_any_batching(seed, batch, method):
    sent, learners = (
        events(60, seed, labeled=0.8),
        [Learner(features=FEATURES, model={"method": method}) for _ in "ab"],
    )
    learners[0].feed(sent, batch), learners[1].feed(sent)
    assert statistics(learners[0].model) == expected_statistics(sent)
    assert everything(learners[0].model) == pytest.approx(everything(learners[1].model), rel=1e-9)


@given(seeds, st.permutations(range(6)), st.integers(0, 6))
def test_any_merge_order_and_grouping_under_a_half_life(seed, order, split):
    sent = timed_events(60, seed)
    parts = [learned_alone(sent[i::6]) for i in order]
    merged = Model([Model(parts[:split]).export(), Model(parts[split:]).export()])
    newest = max(each["time"] for each in sent)
    assert statistics(merged) == expected_statistics(sent, lambda e: 0.5 ** ((newest - e["time"]) / 3600))


@given(seeds, st.integers(1, 50))
def test_a_half_life_in_events_is_the_same_in_any_batching(seed, batch):
    sent, learner = events(60, seed), Learner(features=FEATURES, model={"half_life": 20})
    learner.feed(sent, batch)
    ages = {each["id"]: age for age, each in enumerate(reversed(sent))}
    assert statistics(learner.model) == expected_statistics(sent, lambda e: 0.5 ** (ages[e["id"]] / 20))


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
    before = codec.encode(learner.model.export())
    for early, late in zip(within, learner.feed(asked), strict=True):
        assert early["probabilities"] == pytest.approx(late["probabilities"], rel=1e-6)
    assert codec.encode(learner.model.export()) == before


@given(seeds, st.sampled_from([None, 3]))
def test_a_frozen_model_is_untouched_by_what_comes_after(seed, half_life):
    learner, sent = Learner(features=FEATURES, model={"half_life": half_life}), events(40, seed)
    learner.feed(sent, 10)
    expected, frozen = codec.encode(learner.model.export()), learner.model.freeze()
    learner.feed(sent * 4, 20)
    learner.undo(sent[:9])
    learner.feed([*events(5, seed + 1), {"text": "new", "label": "new"}], 5)
    assert codec.encode(*frozen()) == expected


def test_a_restored_model_evicts_and_fades_as_its_original_does():
    sections = {"features": {"text": {"kind": "text", "max_terms": 100}}, "model": {"half_life": 30}}
    draw = random.Random(0)
    sent = [{"text": f"w{draw.randrange(400)} w{draw.randrange(9)}", "label": draw.choice("ab")} for _ in range(3000)]
    original = Learner(**sections)
    original.feed(sent[:700], 20)
    restored = Learner(original.exported(), **sections)
    original.feed(sent[700:], 20), restored.feed(sent[700:], 20)
    assert original.model.counts.evictions[0] > 0
    ours, theirs = (
        {k: v for k, v in everything(each.model).items() if k[0] != "class"} for each in (original, restored)
    )
    assert ours == theirs


@pytest.mark.parametrize(("size", "count", "spread"), [(50, 9, 1), (50, 9, 2**50), (90_000, 80_000, 2**40)])
def test_numbering_keys_agrees_with_numpy(size, count, spread):
    keys = np.random.default_rng(0).integers(-count, count, size) * spread
    bag = Bag.of(keys, np.array([size]))
    np.testing.assert_equal((np.sort(bag.keys), bag.keys[bag.ids]), (np.unique(keys), keys))


@given(seeds)
def test_the_count_store_agrees_with_a_dict(seed):
    draw, store, expected = np.random.default_rng(seed), CountStore(), Counter()
    every, slot = draw.integers(-(2**63), 2**63, 300), ("a", "b", "c")
    tenants = [Tenant(str(number), number, rows=list(range(9 * number, 9 * number + 9))) for number in (1, 2, 3)]
    store.grow(4, 36)
    for turn in range(60):
        tenant, keys, sign = tenants[draw.integers(3)], draw.choice(every, 100, replace=False), draw.choice([1, 1, -1])
        values = draw.integers(1, 3, (100, 9)) * (draw.random((100, 9)) < draw.choice([0.1, 0.3]))
        rows, classes = values.nonzero()
        cells = np.count_nonzero(values, axis=1), classes.copy(), values[rows, classes] * 1.0
        counts = Counts([Table(slot, 999)], np.zeros((1, 9)), np.array([100]), keys, 0 * keys, *cells, keys[:0], b"")
        store.merge(counts, Placement.of([tenant]), np.array([sign * 1.0]), np.ones(1))
        change = Counter({(tenant.number, keys[row], label): values[row, label] for row, label in zip(rows, classes)})
        expected = expected + change if sign > 0 else expected - change
        if turn % 20 == 10:
            store._rows.compact(store.distinct(np.arange(4), [slot])[:, 0])
    numbers, found = np.array([1, 2, 3]), np.zeros((900, 9))
    store.add_counts(Keys(numbers, numbers * 300, np.tile(every, 3)), found)
    assert {
        (1 + at // 300, every[at % 300], label): found[at, label] for at, label in zip(*found.nonzero())
    } == expected
    assert store.totals(numbers, np.array([each.rows for each in tenants]), [slot]).sum() == expected.total()
