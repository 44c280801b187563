import doctest
import subprocess
import sys
import threading
from datetime import UTC, datetime
from decimal import Decimal
from unittest import mock

import numpy as np
import pandas as pd
import polars as pl
import pytest

from bayesd import Classifier, UserError, classifier
from tests.support import ROOT
from tests.support.generated import FEATURES, events
from tests.support.offline import Learner, bayesd

CONFIG = {"features": FEATURES}
COUNTRY = {"features": {"country": {"kind": "category"}}}


def trained(source=list, **sections):
    made = Classifier(CONFIG | sections)
    made.learn(source(events(300)))
    return made


def test_the_docstrings_example():
    assert doctest.testmod(classifier) == (0, 3)


def test_importing_the_package_loads_no_heavy_library():
    check = "import sys, bayesd; print({'numpy', 'numba', 'kafka', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "set()\n"


@pytest.mark.parametrize("source", [iter, pd.DataFrame, lambda rows: pd.DataFrame(rows).convert_dtypes(), pl.DataFrame])
def test_frames_and_dicts_are_one(source):
    asked = events(20, seed=1, labeled=0)
    assert trained(source).predict(source(asked)) == trained().predict(asked)


def test_numpys_and_pandas_values():
    made, time = trained(fields={"time": "at"}), datetime(2026, 1, 1, tzinfo=UTC)
    odd = {"id": np.int64(1), "amount": np.float32(2.5), "tags": np.array(["a"]), "country": pd.NA}
    plain = made.predict([{"id": 1, "amount": 2.5, "tags": ["a"]}])
    for at in (time, pd.Timestamp(time), pd.NaT, np.datetime64("2026-01-01")):
        assert made.predict([odd | {"at": at}]) == plain


def test_a_saved_model_needs_nothing_else_and_holds_no_secret(tmp_path):
    login = {"sasl": {"mechanism": "PLAIN", "username": "me", "password": "s3cret"}}
    made = trained(kafka=login, model={"half_life": 500}, labels={"window": "1.5h"}, decision={"min_probability": 0.8})
    made.save(tmp_path / "model")
    for loaded, own in zip(*(each.predict(events(20, seed=1)) for each in (Classifier.load(tmp_path / "model"), made))):
        assert loaded == own | {"probabilities": pytest.approx(own["probabilities"], rel=1e-9)}
    assert "300 events learned" in bayesd("model", "inspect", "--file", tmp_path / "model").stdout
    assert "kafka" not in classifier.storage.read_model(tmp_path / "model").sections


def test_an_older_file_opens_with_a_config():
    stored = ROOT / "tests" / "formats" / "format-1.model"
    with pytest.raises(UserError, match="saved without its config"):
        Classifier.load(stored)
    assert Classifier.load(stored, CONFIG).predict([{"text": "w1"}])[0]["model_version"] == 80


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"text": "a", "label": "a"}, "Put a single event in a list"),
        ([*events(5000), {"amount": "x", "label": "a"}], "event 5000: wrong_type: amount"),
        ([*events(2), {"text": "a"}], "event 2: missing_field: it has no 'label'"),
        ([{"text": object()}], "event 0 can't be written as JSON"),
        ([7], "event 0: not_object"),
        ([{"label": i} for i in range(1000)], "model.max_classes"),
    ],
    ids=range(6),
)
def test_a_bad_event_is_named_and_nothing_is_learned(given, message):
    made = trained()
    with pytest.raises(UserError, match=message):
        made.learn(given)
    assert made.predict([{}])[0]["model_version"] == 300


def test_a_bad_config_gets_the_key():
    with pytest.raises(UserError, match="Did you mean text"):
        Classifier({"features": {"x": {"kind": "txt"}}})


def test_threads_predict_from_whole_versions_while_one_learns():
    asked = [events(7, seed, labeled=0) for seed in (1, 2, 3)]
    steps, reference, shared, seen = [events(20, seed) for seed in range(10, 90)], trained(), trained(), []

    def ask(some):
        while learner.is_alive():
            seen.append((some, shared.predict(asked[some])))

    learner = threading.Thread(target=lambda: list(map(shared.learn, steps)))
    threads = [learner, *(threading.Thread(target=ask, args=(some,)) for some in range(3))]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    [each.start() for each in threads], [each.join() for each in threads]
    sys.setswitchinterval(interval)
    expected = {}
    for step in [[], *steps]:
        reference.learn(step)
        expected |= {(i, (said := reference.predict(some))[0]["model_version"]): said for i, some in enumerate(asked)}
    assert len({said[0]["model_version"] for _, said in seen}) > 10
    assert all(said == expected[some, said[0]["model_version"]] for some, said in seen)


def test_an_overlay_cannot_be_exported():
    """It holds only its changes."""
    assert not hasattr(Learner(features=FEATURES).model.tenant().overlay(), "export")


@pytest.mark.parametrize("bad", [{"id": "b", "country": {}}, {"id": "b", "label": "x" * 300}])
def test_a_refused_call_leaves_no_early_label_behind(bad):
    made = Classifier(COUNTRY | {"labels": {"window": "7d"}})
    with pytest.raises(UserError):
        made.learn([*({"id": i, "label": "refused"} for i in range(300)), bad])
    made.learn([{"id": i, "country": "KR"} for i in range(300)])
    assert made.predict([{"country": "KR"}])[0]["probabilities"] == {}


def test_events_with_no_id_are_never_taken_for_those_of_an_earlier_call():
    made = Classifier(COUNTRY | {"labels": {"window": "7d"}})
    for label in "abab":
        made.learn([{"country": label, "label": label}] * 5)
    assert [each["label"] for each in made.predict([{"country": "a"}, {"country": "b"}])] == ["a", "b"]


@pytest.mark.parametrize("step", [1, -1])
def test_the_default_label_is_learned_whatever_the_order(step):
    made = Classifier(COUNTRY | {"labels": {"window": "7d", "default": "ok"}})
    made.learn(([{"country": "KR"}] * 950 + [{"country": "BR", "label": "fraud"}] * 50)[::step])
    assert made.predict([{"country": "KR"}])[0]["label"] == "ok"
    made.learn([{"id": "stray", "label": "fraud"}])
    with pytest.warns(UserWarning, match="1 late labels found no event"):
        made.close_windows()
    made.learn([{"id": "next", "country": "BR"}, {"id": "next", "label": "fraud"}])
    assert made.predict([{}])[0]["probabilities"]["fraud"] == pytest.approx(51 / 1001, rel=0.01)


def test_values_that_json_lacks():
    made = Classifier(CONFIG | {"output": {"include": ["x"]}, "decision": {"threshold": {1: 0.2}}})
    given = [b"caf\xc3\xa9", np.float32(0.1), pd.Interval(0, 1), pd.Period("2026-05"), pd.Timedelta(0)]
    said = made.predict([{"x": each, "amount": Decimal("NaN")} for each in given] + [{"x": given[0]}])
    assert [each["event"]["x"] for each in said] == ["café", 0.1, "(0, 1]", "2026-05", mock.ANY, "café"]
    assert len(made.predict(pl.LazyFrame({"x": [1, 2]}))) == 2
    with pytest.raises(UserError, match="frame can't be read"):
        made.predict(pd.DataFrame([[1, 2]], columns=["x", "x"]))


def test_a_feature_that_no_event_has_gets_a_warning():
    with pytest.warns(UserWarning, match="no event has the feature 'text'"):
        Classifier({"features": {"text": {"kind": "text"}}}).learn([{"Text": "a", "label": "a"}])


def test_a_history_with_no_label_gets_a_warning():
    made = Classifier(COUNTRY | {"labels": {"window": "7d"}})
    made.learn([{"country": "KR", "verdict": "ok"}])
    with pytest.warns(UserWarning, match="Is the label 'label'"):
        made.close_windows()


@pytest.mark.parametrize("infinity", [float("inf"), -np.inf, np.float32("inf"), Decimal("Infinity")])
def test_an_infinite_number_is_refused_as_it_is_on_kafka(infinity):
    classifier = Classifier({"features": {"amount": {"kind": "number"}, "fee": {"kind": "number", "path": "fees.0"}}})
    for given in (
        [{"amount": infinity, "label": "a"}],
        [{"amount": None, "fees": [infinity], "label": "a"}],
        pd.DataFrame({"amount": [1.0, float(infinity)], "label": "a"}),
    ):
        for call in (classifier.learn, classifier.predict):
            with pytest.raises(UserError, match="out_of_range"):
                call(given)
    classifier.learn([{"amount": 1, "fees": [1], "label": "a"}, {"amount": np.nan, "unread": infinity, "label": "b"}])
