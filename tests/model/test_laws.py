"""Statistics don't depend on how events are batched, in what order deltas merge, or how they are stored."""

import doctest
import random
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayesd.formats import codec
from bayesd.model import naive_bayes
from bayesd.model.delta import Update
from bayesd.model.model import Model
from bayesd.modellog.ledger import Ledger
from bayesd.numeric.numbering import number_keys
from bayesd.statistics import welford
from bayesd.statistics.counts.bags import NO_NAMES
from bayesd.statistics.counts.hash_table import SparseCounts
from bayesd.statistics.counts.store import CountRecord, CountStore
from bayesd.statistics.counts.view import dense_counts
from tests.support.generated import FEATURES, distinct, events, expected_statistics, statistics
from tests.support.offline import Learner

TIMED = {"features": FEATURES, "fields": {"time": "time", "time_format": "seconds"}, "model": {"half_life": "1h"}}
seeds = st.integers(0, 10_000)


def timed_events(count, seed):
    draw = random.Random(seed)
    return [each | {"time": 1.7e9 + draw.uniform(0, 20_000)} for each in events(count, seed)]


def learned_alone(some):
    learner = Learner(**TIMED)
    learner.feed(some)
    (update,) = learner.model.export()
    return update


def stored(model):
    return codec.encode(list(model.export()))


@pytest.mark.parametrize("module", [naive_bayes, welford])
def test_the_formulas_examples(module):
    failed, tried = doctest.testmod(module)
    assert tried and not failed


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
    merged = Model([*Model(parts[:split]).export(), *Model(parts[split:]).export()])
    newest = max(each["time"] for each in sent)
    assert statistics(merged) == expected_statistics(sent, lambda e: 0.5 ** ((newest - e["time"]) / 3600))


@given(seeds, st.sampled_from([None, "1h", 25]))
def test_deltas_add_in_any_grouping_as_they_merge(seed, half_life):
    sections = TIMED | {"features": FEATURES | {"again": {"kind": "number", "path": "amount"}}}
    updates = []
    for start in range(3):
        learner = Learner(**sections | {"model": {"half_life": half_life}})
        learner.feed(timed_events(45, seed)[start::3])
        updates += learner.model.export()
    a, b, c = (update.deltas[0] for update in updates)
    expected = Model(updates)
    for total in ((a + b) + c, a + (b + c)):
        summed = Model([Update([total], catalog=updates[0].catalog)])
        assert everything(summed) == pytest.approx(everything(expected), rel=1e-8, abs=1e-9)
        assert summed.tenant().held_events == pytest.approx(expected.tenant().held_events)
        assert summed.events == expected.events


def test_with_over_100_classes_a_batch_keeps_the_co_moments_that_single_events_do():
    draw = random.Random(0)
    rows = [{"x": draw.random(), "y": draw.random(), "label": label} for label in range(100)]
    rows += [{"x": draw.random(), "y": draw.random(), "label": label} for label in [*range(150)][::-1] * 3]
    singly, batched = (Learner(features={name: {"kind": "number"} for name in "xy"}) for _ in "ab")
    singly.feed(rows, 1), batched.feed(rows[:100]), batched.feed(rows[100:])
    assert ("", ("values", (0, 0, 0)), "0") in everything(singly.model)
    assert everything(batched.exported()) == pytest.approx(everything(singly.model), rel=1e-9, abs=1e-12)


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
    before = stored(learner.model)
    for early, late in zip(within, learner.feed(asked), strict=True):
        assert early["probabilities"] == pytest.approx(late["probabilities"], rel=1e-6)
    assert stored(learner.model) == before


@given(seeds, st.sampled_from([None, 3]))
def test_a_frozen_model_is_untouched_by_what_comes_after(seed, half_life):
    learner, sent = Learner(features=FEATURES, model={"half_life": half_life}), events(40, seed)
    learner.feed(sent, 10)
    ledger = Ledger()
    ledger.model = learner.model
    expected, frozen = ledger.freeze()(), ledger.freeze()
    learner.feed(sent * 4, 20)
    learner.undo(sent[:9])
    learner.feed([*events(5, seed + 1), {"text": "new", "label": "new"}], 5)
    assert frozen().model == expected.model


def test_a_restored_model_evicts_and_fades_as_its_original_does():
    sections = {"features": {"text": {"kind": "text", "max_terms": 100}}, "model": {"half_life": 30}}
    draw = random.Random(0)
    sent = [{"text": f"w{draw.randrange(400)} w{draw.randrange(9)}", "label": draw.choice("ab")} for _ in range(3000)]
    original = Learner(**sections)
    original.feed(sent[:700], 20)
    restored = Learner(original.exported(), **sections)
    original.feed(sent[700:], 20), restored.feed(sent[700:], 20)
    assert original.model.evictions.total() > 0
    ours, theirs = (
        {k: v for k, v in everything(each.model).items() if k[0] != "class"} for each in (original, restored)
    )
    assert ours == theirs


@pytest.mark.parametrize(("size", "count", "spread"), [(50, 9, 1), (50, 9, 2**50), (90_000, 80_000, 2**40)])
def test_numbering_keys_agrees_with_numpy(size, count, spread):
    keys = np.random.default_rng(0).integers(-count, count, size) * spread
    numbers, firsts = number_keys(keys)
    np.testing.assert_equal((np.sort(keys[firsts]), keys[firsts][numbers]), (np.unique(keys), keys))


@given(seeds)
def test_the_count_store_agrees_with_a_dict(seed):
    draw, store, expected = np.random.default_rng(seed), CountStore(), Counter()
    every, table, classes = draw.integers(-(2**63), 2**63, 300), np.array([7]), np.arange(9)
    for turn in range(60):
        keys, sign = draw.choice(every, 100, replace=False), draw.choice([1, 1, -1])
        values = draw.integers(1, 3, (100, 9)) * (draw.random((100, 9)) < draw.choice([0.1, 0.3]))
        rows, labels = values.nonzero()
        narrow = (each.astype(np.int16) for each in (0 * keys, np.count_nonzero(values, axis=1), labels))
        store.merge(
            CountRecord(table, SparseCounts(keys, *narrow, values[rows, labels] * 1.0, *NO_NAMES)), classes, sign * 1.0
        )
        change = Counter({(keys[row], label): values[row, label] for row, label in zip(rows, labels)})
        expected = expected + change if sign > 0 else expected - change
        if turn % 20 == 10:
            store.renumber(classes)  # which builds it afresh
    found = dense_counts(store.view(), every, 9)
    assert {(every[at], label): found[at, label] for at, label in zip(*found.nonzero())} == expected
    assert store.totals(table, 9).sum() == expected.total()
    assert store.key_counts(table) == len({key for key, _ in expected})
