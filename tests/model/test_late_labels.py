import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.generated import FEATURES, events, expected_statistics, statistics
from tests.support.late import shuffled_story
from tests.support.offline import Learner

LATE = {"features": FEATURES, "labels": {"window": "1h"}}


@given(st.integers(0, 10_000), st.integers(1, 60), st.booleans())
def test_the_statistics_are_those_of_each_final_label(seed, batch, forgetting):
    lines, final = shuffled_story(40, seed)
    learner = Learner(
        features=FEATURES,
        labels={"window": "30d"},
        fields={"time": "time", "time_format": "seconds"},
        model={"half_life": "1h"} if forgetting else {},
    )
    learner.feed(lines, batch)
    weight = lambda each: 0.5 ** ((learner.model.tenant().time - each["time"]) / 3600 * forgetting)  # noqa: E731
    assert statistics(learner.model) == expected_statistics(final, weight)
    assert not learner.rejects


def test_a_feature_may_have_any_name():
    learner = Learner(features={'a "b"': {"kind": "category", "path": "country"}}, labels={"window": "1h"})
    learner.feed([{"id": 1, "country": "KR"}, {"id": 1, "label": "ok"}], 1)
    assert statistics(learner.model) == {("class", "ok"): 1, ('a "b"', "KR", "ok"): 1}


def test_a_reused_id_keeps_one_row():
    first, second, third = (each | {"id": "same"} for each in events(3, labeled=0))
    learner = Learner(**LATE)
    learner.feed([first, second | {"label": "ok"}, third], 1)
    assert statistics(learner.model) == expected_statistics([third | {"label": "ok"}])
    learner.feed([{"id": "same", "label": "fraud"}, first | {"label": "ok"}], 1)
    assert statistics(learner.model) == expected_statistics([first | {"label": "fraud"}])


def test_the_default_is_learned_when_the_window_closes_if_no_label_has_shown_a_delay():
    sent = [each | {"time": 1000 * i} for i, each in enumerate(events(10, labeled=0))]
    learner = Learner(
        features=FEATURES, labels={"window": "1h", "default": "ok"}, fields={"time": "time", "time_format": "seconds"}
    )
    learner.feed([*sent, {"id": sent[1]["id"], "label": "fraud"}], 1)
    assert statistics(learner.model) == expected_statistics([each | {"label": "ok"} for each in sent[:6]])
    assert [reject.reason for reject in learner.finish()] == ["unmatched_label"]


def test_the_size_cap_drops_the_oldest_and_assumes_no_label():
    sent = events(30, labeled=0)
    learner = Learner(features=FEATURES, labels={"window": "1h", "default": "ok", "max_pending": 10})
    learner.feed([*sent, *({"id": each["id"], "label": "fraud"} for each in (sent[0], sent[-1]))], 1)
    assert statistics(learner.model) == expected_statistics([sent[-1] | {"label": "fraud"}])


def test_quality_is_of_the_prediction_as_published(folder):
    taught = [{"id": i, "text": word, "label": word} for i, word in enumerate(["a", "b"] * 10)]
    lines = [*taught, {"id": "x", "text": "a"}, *({"id": i + 99, "text": "a", "label": "b"} for i in range(200))]
    alone, with_label = (
        folder.evaluate(each, **LATE)["confusion"]["b"] for each in (lines, [*lines, {"id": "x", "label": "b"}])
    )
    assert with_label["a"] == alone["a"] + 1


@pytest.mark.parametrize("line", [{"label": "ok"}, {"id": "x", "label": ""}, {"id": "x", "label": ["ok", "no"]}])
def test_a_bad_label_is_rejected(line):
    learner = Learner(**LATE)
    learner.feed([{"id": "x", "text": "a"}, line], 1)
    assert len(learner.rejects) == 1 and not learner.model.classes


def test_no_prediction_sees_a_later_label_for_its_own_id():
    draw = random.Random(0)
    twins = [{"id": i, "user": f"u{i}", "label": draw.choice("ab")} for i in range(100)]
    lines = [line for each in twins for line in ({"id": each["id"], "user": each["user"]}, each)]
    predictions = Learner(features={"user": {"kind": "category"}}).feed(lines)
    assert [each["label"] for each in predictions] == [None] * 100


@pytest.mark.parametrize("batch", [1, 2, 3])
@pytest.mark.parametrize("before", [None, "1h", "9h", 2])
@pytest.mark.parametrize("after", [None, "1h", 3])
def test_a_correction_takes_back_what_is_left_whatever_the_half_life_was(before, after, batch):
    def event(number, hour, label):
        return {"id": number, "country": f"c{number}", "label": label, "time": 1.7e9 + 3600 * hour}

    sections = {"features": FEATURES, "fields": {"time": "time", "time_format": "seconds"}, "labels": {"window": "30d"}}
    learner = Learner(**sections, model={"half_life": before})
    learner.feed([event(1, 0, "a"), event(2, 3.9, "a"), event(3, 4, "b")], batch)
    learner.run.engine = Learner(**sections, model={"half_life": after}).run.engine  # a restart with a new config
    learner.feed([event(4, 5, "b"), {"id": 1, "label": "b"}], 1)
    found = statistics(learner.model)
    assert ("country", "c1", "a") not in found and found["class", "a"] == pytest.approx(found["country", "c2", "a"])


def test_a_class_that_was_withdrawn_gives_up_its_place():
    learner = Learner(**LATE, model={"max_classes": 2})
    first, typo, third = (each | {"label": label} for each, label in zip(events(3), ["ok", "frad", "fraud"]))
    learner.feed([first, typo, {"id": typo["id"], "label": None}, third], 1)
    assert list(learner.model.class_weights()) == ["ok", "fraud"]
    assert statistics(learner.model) == expected_statistics([first, third])


@pytest.mark.parametrize("time", ["2026-12-31T23:59:59Z", "9999-12-31T23:59:59Z", "0001-01-01T00:00:00Z"])
def test_a_time_is_taken_back_whatever_its_year(time):
    learner = Learner(features={"until": {"kind": "time"}}, labels={"window": "1h"})
    learner.feed([{"id": 1, "until": time, "label": "a"}, {"id": 1, "label": "b"}, {"id": 1, "label": None}], 1)
    assert learner.model.events == 2 and not statistics(learner.exported(), named_only=False)


def test_a_placeholder_beside_a_feature_from_a_header():
    learner = Learner(features={"text": {"kind": "text"}, "source": {"kind": "category", "path": "$header.source"}})
    assert learner.feed([{"text": "__debezium_unavailable_value"}])[0]["label"] is None
