import gc
import math
import random
import tracemalloc

import numpy as np
import pytest
from sklearn import datasets

from bayesd.engine import splitter
from bayesd.statistics.counts import store, term_evidence
from tests.support.generated import FEATURES, distinct, events, names_in, statistics
from tests.support.offline import Learner

TEXT = {"text": {"kind": "text"}}


def numbers(draws, count, seed=0):
    draw = random.Random(seed)
    return [{"x": draws[label](draw), "label": label} for label in draw.choices(list(draws), k=count)]


def test_copies_of_a_feature_are_not_counted_again(folder):
    sent = numbers({"a": lambda d: d.gauss(0, 1), "b": lambda d: d.gauss(1, 1)}, 6000)
    copies = {f"copy{i}": {"kind": "number", "path": "x"} for i in range(6)}
    weighted, textbook = (folder.evaluate(sent, features=copies, model={"method": m}) for m in ("weighted", "textbook"))
    assert weighted["calibration_error_second_half"] < 0.03 < 0.15 < textbook["calibration_error_second_half"]
    assert weighted["log_loss"] < 0.61  # the best possible is 0.58


SHAPES = {
    "narrow, far from zero": ("auto", lambda d, up: d.gauss(1e9 + 3 * up, 1)),
    "tiny and negative": ("auto", lambda d, up: -1e-12 * d.lognormvariate(3 * up, 1)),
    "mostly zero": ("auto", lambda d, up: d.expovariate(1e-4) * (d.random() < 0.07 + 0.86 * up)),
    "two humps": ("auto", lambda d, up: d.gauss(d.choice([10, 30]) if up else 20, 2)),
    "lognormal": ("lognormal", lambda d, up: d.lognormvariate(3 * up, 1)),
    "poisson": ("poisson", lambda d, up: sum(d.random() < 0.02 + 0.07 * up for _ in range(100))),
    "histogram": ("histogram", lambda d, up: d.choice([1, 100]) * d.uniform(1, 2) * (1 + 3 * up)),
}


@pytest.mark.parametrize(
    ("shape", "method"),
    [(s, m) for s in SHAPES for m in ("weighted", "textbook") if m == "weighted" or SHAPES[s][0] != "auto"],
)
def test_numbers_of_any_shape(shape, method):
    distribution, value = SHAPES[shape]
    draws = {"low": lambda d: value(d, 0), "high": lambda d: value(d, 1)}
    learner = Learner(features={"x": {"kind": "number", "distribution": distribution}}, model={"method": method})
    learner.feed(numbers(draws, 1500))
    assert learner.accuracy(numbers(draws, 1000, seed=1)) > 0.9


@pytest.mark.parametrize("outlier", [1e29, -1e6, 0, 5000])
@pytest.mark.parametrize("place", [0, 20, 500])
def test_one_outlier_never_ruins_a_class(outlier, place):
    draws = {"a": lambda d: d.gauss(1000, 0.1), "b": lambda d: d.gauss(1000.5, 0.1)}
    sent, learner = numbers(draws, 500), Learner(features={"x": {"kind": "number"}})
    sent.insert(place, {"x": outlier, "label": "a"})
    learner.feed(sent)
    assert learner.accuracy(numbers(draws, 500, seed=1)) > 0.97


@pytest.mark.parametrize(
    ("good", "bad", "asked"),
    [
        ("영화가 재미있다", "시간이 아깝다", "영화는 재미있었어요"),
        ("这部电影很好看", "浪费时间和金钱", "电影真好看啊"),
        ("とても面白い映画です", "退屈で眠くなった", "面白かった映画"),
        ("फ़िल्म शानदार है", "समय की बर्बादी", "शानदार फ़िल्में"),
        ("หนังสนุกมาก", "เสียเวลาจริง", "สนุกที่สุด"),
        ("straße ｆｉｎｅ", "awful", "STRASSE"),
    ],
)
def test_text_in_any_script(folder, good, bad, asked):
    sent = [{"text": good, "label": "good"}, {"text": bad, "label": "bad"}] * 3
    assert folder.replay([*sent, {"text": asked}], features=TEXT)[0]["label"] == "good"


def test_words_keep_their_combining_marks():
    learner = Learner(features=TEXT)
    learner.feed([{"text": "किताब, café_2 ❤️ 中文ok\0x", "label": "a"}])
    assert names_in(learner.model, "text", "words") == {"किताब", "café_2", "❤", "中", "文", "ok", "x"}


def test_a_half_life_follows_a_change():
    before = numbers({"a": lambda d: d.gauss(0, 1), "b": lambda d: d.gauss(4, 1)}, 6000)
    after = [each | {"label": "ab"[each["label"] == "a"]} for each in before]
    learner = Learner(features={"x": {"kind": "number"}}, model={"half_life": 200})
    learner.feed(before + after[:2000], 50)
    assert learner.accuracy(after[3000:]) > 0.95


def test_a_timestamp_from_the_future_cannot_age_the_model():
    learner = Learner(features=TEXT, fields={"time": "time", "time_format": "seconds"}, model={"half_life": "1h"})
    learner.feed([{"text": "a", "label": "a"}, {"text": "b", "label": "b", "time": "2999-01-01"}], 1)
    assert learner.model.class_weights() == {"a": 1, "b": 1}


@pytest.mark.parametrize("odd", [None, "2999-01-01", "0001-01-01T00:00:00Z"])
@pytest.mark.parametrize("place", [0, 50])
def test_one_odd_time_in_an_old_backlog_costs_at_most_its_own_event(odd, place):
    sent = [each | {"time": "2020-01-01"} for each in events(100)]
    sent[place]["time"] = odd
    learner = Learner(features=FEATURES, fields={"time": "time", "time_format": "seconds"}, model={"half_life": "1h"})
    learner.feed(sent, 1)
    assert sum(learner.model.class_weights().values()) >= 99


def test_a_burst_of_one_label_keeps_the_calibration():
    learner = Learner(features=FEATURES)
    learner.feed(events(30_000), 2000)
    curvature = lambda: np.trace(learner.model.tenant().calibration.loss.hessian()) ** 0.5  # noqa: E731
    before = curvature()
    learner.feed(sorted(events(2000, seed=1), key=lambda each: each["label"]), 50)
    assert curvature() > 0.9 * before


def test_a_huge_text_among_many_classes_takes_bounded_memory(monkeypatch):
    monkeypatch.setattr(store, "MOST_ENTRIES", 1 << 20)
    learner = Learner(features=TEXT, output={"explain": 1})
    learner.feed([{"text": f"only{i}", "label": i} for i in range(500)])
    huge = {"text": "only7 " + " ".join(f"x{i}" for i in range(100_000))}
    tracemalloc.start()
    (prediction,) = learner.feed([huge])
    learner.feed([huge | {"label": 1}])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200e6 and prediction["label"] == "7"


def test_known_terms_that_are_too_many_to_hold_at_once_all_count(monkeypatch):
    learner, asked = Learner(features=FEATURES, output={"explain": 3}), events(50, seed=1, labeled=0)
    learner.feed(events(300))
    expected = learner.feed(asked)
    monkeypatch.setattr(term_evidence, "LOGS_AT_ONCE", 60)
    monkeypatch.setattr(splitter, "PART_BYTES", 20_000)
    monkeypatch.setattr(splitter, "BLOCK_BYTES", 1)
    for ours, theirs in zip(learner.feed(asked), expected, strict=True):
        assert ours["probabilities"] == pytest.approx(theirs["probabilities"])
        assert ours["explanation"]["remainder"] == pytest.approx(theirs["explanation"]["remainder"])


def test_unique_terms_and_classes_cannot_exhaust_memory(monkeypatch):
    monkeypatch.setattr(store, "MOST_ENTRIES", 2000)
    learner = Learner(features=TEXT | {"user": {"kind": "category", "max_terms": 500}}, model={"max_classes": 10})
    learner.feed([{"text": f"common u{i}", "user": i, "label": i % 2 if i < 9000 else i} for i in range(10_000)], 500)
    held = {slot[0] + slot[2]: size for slot, size in distinct(learner.model).items()}
    assert learner.model.classes == 10 and len(learner.rejects) == 992
    assert held["uservalues"] <= 500 and max(held.values()) <= 2000
    assert "common" in names_in(learner.model, "text", "words")


def sorted_against_textbook(features, sent, held_out, batch):
    weighted, textbook = (Learner(features=features, model={"method": m}) for m in ("weighted", "textbook"))
    weighted.feed(sorted(sent, key=lambda each: each["label"]), batch), textbook.feed(sent)
    return weighted.accuracy(held_out) - textbook.accuracy(held_out)


@pytest.mark.parametrize("batch", [50, 5000])
@pytest.mark.parametrize("load", [datasets.load_digits, datasets.load_wine])
def test_a_backlog_sorted_by_label_is_no_worse_than_textbook(load, batch):
    x, y = load(return_X_y=True)
    rows = [{f"f{i}": value for i, value in enumerate(row)} | {"label": str(label)} for row, label in zip(x, y)]
    features = {f"f{i}": {"kind": "number"} for i in range(x.shape[1])}
    taught = [row for i, row in enumerate(rows) if i % 3]
    assert sorted_against_textbook(features, taught, rows[::3], batch) >= 0


@pytest.mark.parametrize("batch", [7, 5000])
def test_a_sorted_backlog_ties_with_textbook_where_features_really_are_independent(batch):
    assert sorted_against_textbook(FEATURES, events(5000), events(20_000, seed=1), batch) > -0.005


@pytest.mark.parametrize("method", ["weighted", "textbook"])
@pytest.mark.parametrize("distribution", ["multinomial", "bernoulli", "complement"])
def test_explanations_add_up(method, distribution):
    features = FEATURES | {"text": {"kind": "text", "distribution": distribution}}
    learner = Learner(features=features, model={"method": method}, output={"explain": 100})
    learner.feed(events(500))
    for prediction in learner.feed(events(40, seed=1, labeled=0)):
        why, chances = prediction["explanation"], prediction["probabilities"]
        strengths = [reason["log_odds"] for reason in why["reasons"]]
        assert why["margin"] == pytest.approx(math.log(chances[prediction["label"]] / chances[why["against"]]))
        assert why["prior"] + sum(strengths) + why["remainder"] == pytest.approx(why["margin"])
        assert (np.diff(np.abs(strengths)) <= 0).all()
        # Every reason is listed, so only Bernoulli's absent words are left over.
        assert abs(why["remainder"]) < 1e-9 or distribution == "bernoulli"


def test_the_strongest_reason_is_the_telling_word(folder):
    sent = [{"text": "hello lottery", "label": "spam"}, {"text": "hello mum", "label": "ham"}] * 5
    (prediction,) = folder.replay([*sent, {"text": "Lottery? Hello"}], features=TEXT, output={"explain": 1})
    assert [(each["feature"], each["term"]) for each in prediction["explanation"]["reasons"]] == [("text", "lottery")]


@pytest.mark.parametrize(
    ("decision", "label"),
    [
        ({}, "ok"),
        ({"threshold": {"fraud": 0.19}}, "fraud"),
        ({"threshold": {"ok": 0.9}}, "fraud"),
        ({"costs": {"fraud": {"ok": 5}}}, "fraud"),
        ({"costs": {"fraud": {"ok": 3}}}, "ok"),
        ({"min_probability": 0.9}, None),
    ],
)
def test_decisions(folder, decision, label):
    sent = [{"text": "a", "label": "ok"}] * 8 + [{"text": "a", "label": "fraud"}] * 2
    (prediction,) = folder.replay(
        [*sent, {"text": "a"}], features=TEXT, model={"method": "textbook"}, decision=decision
    )
    assert (prediction["label"], prediction.get("reason")) == (label, None if label else "below_min_probability")


@pytest.mark.parametrize(
    "odd",
    [{"tags": {"a": 1e6}}, {"tags": {"a": 1e9, "e": 1e9}}, {"text": "w1 " * 200_000}, {"tags": list(range(100_000))}],
    ids=range(4),
)
def test_no_single_event_moves_the_model_far(odd):
    sent, accuracies = events(1000), []
    for extra in ([], [sent[0] | odd | {"label": "review"}]):
        learner = Learner(features=FEATURES)
        learner.feed([*sent[:900], *extra, *sent[900:]], 50)
        accuracies.append(learner.accuracy(events(3000, seed=1)))
    # An event may count for 300 terms, and for 10 of one, since real documents are that long. This class has only
    # about 360 tags in all, and never had "a", so an event at those caps does cost it up to 0.016.
    assert accuracies[1] > accuracies[0] - 0.02


@pytest.mark.parametrize("methods", [("weighted", "textbook"), ("textbook", "weighted")])
def test_a_table_counts_one_way_through_a_change_of_method(methods):
    features, sent = {"text": {"kind": "text", "ngrams": 2, "characters": True}}, [{"text": "a b " * 30, "label": "x"}]
    first = Learner(features=features, model={"method": methods[0]})
    first.feed(sent)
    once, second = (
        statistics(first.exported(), False),
        Learner(first.model, features=features, model={"method": methods[1]}),
    )
    second.feed(sent)
    assert statistics(second.exported(), False) == pytest.approx({key: 2 * value for key, value in once.items()})


def test_a_batch_leaves_no_overlay_for_the_garbage_collector():
    """An overlay of a large batch holds a hundred megabytes, and the daemon collects rarely."""
    learner = Learner(features=FEATURES)
    gc.collect(), gc.disable()
    try:
        learner.feed(events(2000))
        assert not [each for each in gc.get_objects() if type(each) in (store.CountOverlay, splitter.Part)]
    finally:
        gc.enable()
