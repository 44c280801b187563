"""The same event and the same labels give the same answer, whatever else differs."""

import random

import numpy as np
import pytest

from tests.support import fraud
from tests.support.generated import FEATURES, events
from tests.support.offline import Learner

NUMBERS = {f"x{i}": {"kind": "number"} for i in range(16)}


def shapes(count, seed, classes=26):
    """Sixteen small integers that depend on each other and on the class, as measurements of letters do."""
    centres = np.random.default_rng(0).normal(size=(classes, 4))
    mixing = np.random.default_rng(1).normal(size=(4, 16))
    draw = np.random.default_rng(seed)
    labels = draw.integers(classes, size=count)
    hidden = centres[labels] + draw.normal(0, 0.5, (count, 4))
    values = np.round(hidden @ mixing + draw.normal(0, 0.5, (count, 16)) + 8)
    return [dict(zip(NUMBERS, row)) | {"label": f"c{label}"} for row, label in zip(values.tolist(), labels)]


def unlabeled(some):
    return [{key: value for key, value in each.items() if key != "label"} for each in some]


def chances(learner, asked, batch=None):
    return [each["probabilities"] for each in learner.feed(unlabeled(asked), batch)]


@pytest.mark.parametrize("classes", [2, 26])
def test_an_event_gets_the_same_answer_alone_and_among_9000(classes):
    learner = Learner(features=NUMBERS)
    learner.feed(shapes(6000, 1, classes), 500)
    asked = shapes(9000, 2, classes)
    assert chances(learner, asked)[::30] == [pytest.approx(each, abs=1e-9) for each in chances(learner, asked[::30], 1)]


@pytest.mark.parametrize(("features", "draw"), [(NUMBERS, shapes), (FEATURES, events)], ids=["numbers", "mixed"])
def test_the_order_of_the_configs_keys_changes_nothing(features, draw):
    reordered = dict(reversed(features.items()))
    learner = Learner(features=features)
    learner.feed(draw(3000, 1), 500)
    taught_reordered = Learner(features=reordered)
    taught_reordered.feed(draw(3000, 1), 500)
    asked = draw(500, 2)
    expected = chances(learner, asked)
    assert chances(Learner(learner.exported(), features=reordered), asked) == expected
    assert chances(taught_reordered, asked) == expected


@pytest.mark.parametrize("kind", ["number", "category", "text"])
@pytest.mark.parametrize(("features", "draw"), [(NUMBERS, shapes), (FEATURES, events)], ids=["numbers", "mixed"])
def test_a_feature_that_has_learned_nothing_changes_nothing(features, draw, kind):
    learner = Learner(features=features)
    learner.feed(draw(3000, 1), 500)
    wider = Learner(learner.exported(), features={"added": {"kind": kind}} | features)
    asked = [each | {"added": "3"} for each in draw(500, 2)]
    assert chances(wider, asked) == [pytest.approx(each, abs=0.01) for each in chances(learner, asked)]


@pytest.mark.parametrize("share", [0.05, 0.25])
@pytest.mark.parametrize("seed", [1, 2])
def test_corrected_labels_leave_no_damage(share, seed):
    draw = random.Random(seed)
    labeled = fraud.payments(3, 1000, share, seed)
    held_out = fraud.payments(3, 4000, share, seed + 10)
    wrong = {each["id"] for each in labeled if draw.random() < 1 / 3}
    other = {"ok": "fraud", "fraud": "ok"}
    never_misled = Learner(features=fraud.FEATURES, labels={"window": "1d"})
    never_misled.feed(labeled, 100)
    misled = Learner(features=fraud.FEATURES, labels={"window": "1d"})
    misled.feed([each | {"label": other[each["label"]]} if each["id"] in wrong else each for each in labeled], 100)
    misled.feed([{"id": each["id"], "label": each["label"]} for each in labeled if each["id"] in wrong], 100)
    assert misled.log_loss(held_out) < 1.03 * never_misled.log_loss(held_out)


def test_a_correction_is_exact_under_a_half_life_in_events_whatever_shares_its_batch():
    learner = Learner(features=FEATURES, model={"half_life": 100}, labels={"window": "1d"})
    waiting = events(101, labeled=0)
    first, *others = ({"id": each["id"], "label": "a"} for each in waiting)
    for batch in (waiting, [first], [first | {"label": "typo"}, *others], [first]):
        learner.feed(batch)
    assert list(learner.model.class_weights()) == ["a"]


def test_a_label_that_is_sent_again_with_a_weight_is_no_mistake():
    learner = Learner(features=FEATURES, fields={"weight": "weight"}, labels={"window": "1d"})
    learner.feed(sent := events(300), 50)
    learner.feed([{"id": sent[0]["id"], "label": sent[0]["label"], "weight": 1}])
    assert learner.model.tenant("").calibration.corrected_share == 0


@pytest.mark.parametrize("ending", ["withdrawn", "faded"])
def test_an_event_of_enormous_weight_does_no_lasting_harm(ending):
    sections = {
        "features": FEATURES,
        "fields": {"weight": "weight", "time": "time", "time_format": "seconds"},
        "labels": {"window": "1d"},
    }
    sections["model"] = {"half_life": "1d"}
    later = fraud.START + (45 * fraud.DAY if ending == "faded" else 60)
    heavy = events(1, seed=5)[0] | {"id": "heavy", "weight": 1e9, "time": fraud.START}
    losses = []
    for extra in ([], [heavy]):
        learner = Learner(**sections)
        learner.feed([each | {"time": fraud.START} for each in events(1000)], 100)
        learner.feed([*extra, *(each | {"time": fraud.START} for each in events(200, seed=3))], 100)
        if ending == "withdrawn":
            learner.feed([{"id": "heavy", "label": None}])
        learner.feed([each | {"time": later} for each in events(1000, seed=1)], 100)
        losses.append(learner.log_loss([each | {"time": later} for each in events(3000, seed=2)]))
    assert losses[1] < 1.03 * losses[0]
