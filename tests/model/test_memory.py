"""What a batch takes while it is worked on, and what a model may hold."""

import gc
import tracemalloc

import numpy as np
import pytest

from bayesd import Classifier
from bayesd.commands.forget import Subject
from bayesd.modellog.ledger import Ledger
from bayesd.modellog.records import Forget
from tests.support.generated import FEATURES, events
from tests.support.offline import Learner
from tests.support.tenants import mixed

MIB = 2**20
NUMBERS = {f"x{i}": {"kind": "number"} for i in range(20)}
BY_TENANT = {"fields": {"tenant": "account"}}


@pytest.fixture
def traced():
    tracemalloc.start()
    yield
    tracemalloc.stop()


def in_use():
    gc.collect()
    return tracemalloc.get_traced_memory()[0]


def peak():
    return tracemalloc.get_traced_memory()[1]


def numbers(count, classes, seed=0):
    rows = np.random.default_rng(seed).normal(size=(count, len(NUMBERS))).tolist()
    return [dict(zip(NUMBERS, row)) | {"label": f"c{i % classes}"} for i, row in enumerate(rows)]


def test_a_batch_in_a_thousand_classes(traced):
    classifier = Classifier({"name": "test", "features": NUMBERS})
    classifier.learn(some := numbers(3000, 1000))
    assert len(classifier.predict(some)) == 3000
    assert peak() < 400 * MIB


@pytest.mark.slow
def test_a_sorted_batch_in_a_thousand_classes(traced):
    classifier = Classifier({"name": "test", "features": NUMBERS})
    classifier.learn(sorted(numbers(10_000, 1000), key=lambda each: each["label"]))
    assert peak() < 400 * MIB


def test_one_tenant_of_many_classes_among_small_ones(traced):
    learner = Learner(features=NUMBERS, **BY_TENANT)
    by_tenant = {f"t{i}": numbers(40, 2, i) for i in range(200)} | {"large": numbers(1500, 500)}
    for _ in range(2):
        learner.feed(mixed(by_tenant))
    assert learner.model.events == 2 * 9500
    assert peak() < 400 * MIB


def test_a_forgotten_tenant_gives_back_its_memory(traced):
    learner = Learner(features={"text": {"kind": "text"}} | NUMBERS, **BY_TENANT)
    learner.feed(mixed({"kept": numbers(50, 2)}))
    before = in_use()
    texts = [each | {"text": f"a{i} b{i} c{i}"} for i, each in enumerate(numbers(10_000, 200))]
    learner.feed(mixed({"gone": texts}), 2000)
    del texts
    learner.tested.clear()
    taken = in_use() - before
    ledger = Ledger()
    ledger.model = learner.model
    ledger.apply(1, Forget(Subject("gone", None, None).erasure()))
    assert taken > 2 * MIB
    assert in_use() - before < 0.2 * taken


def test_small_tenants_are_let_in_beside_a_large_one():
    learner = Learner(features=NUMBERS, model={"max_memory": "50MB"}, **BY_TENANT)
    learner.feed(mixed({"large": numbers(1000, 250)}))
    learner.feed(mixed({f"t{i}": numbers(4, 2, i) for i in range(100)}))
    assert not learner.rejects
    assert len(learner.model.tenants) == 101


def test_new_classes_stop_at_the_limit():
    learner = Learner(features=NUMBERS, model={"max_memory": "10MB"}, **BY_TENANT)
    for name in "abcdef":
        learner.feed(mixed({name: numbers(2000, 1000)}), 500)
    assert learner.rejects
    assert learner.model.size.fixed <= 10 * MIB


def test_only_what_was_labeled_keeps_a_tenants_place():
    learner = Learner(features=FEATURES, labels={"window": "1h", "default": "ok"}, **BY_TENANT)
    learner.feed(mixed({"real": events(20), "junk": events(20, labeled=0), "emptied": events(3)}))
    learner.finish()
    assert "junk" not in learner.model.tenants

    learner = Learner(features=FEATURES, labels={"window": "1h"}, **BY_TENANT)
    learner.feed(mixed({"real": events(20), "emptied": events(3)}))
    learner.feed(mixed({"emptied": [{"id": each["id"], "label": None} for each in events(3)]}))
    assert list(learner.model.tenants) == ["real"]
