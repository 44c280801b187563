"""Values as producers write them. One with a single meaning is read, and a doubtful one names its setting."""

import base64
from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from bayesd import Classifier, UserError
from bayesd.errors import Misfit
from bayesd.features.times import read_local_time, read_time
from bayesd.features.values import read_number
from bayesd.text.cleaning import clean
from tests.support.generated import statistics
from tests.support.offline import Learner

AMOUNTS = {
    "$1,250.00": 1250,
    "$1,250": 1250,
    "(30.00)": -30,
    "($1,076.70)": -1076.7,
    "-$5": -5,
    "$-5": -5,
    "−12.5": -12.5,
    "30.00-": -30,
    "2.629,70 €": 2629.7,
    "€ 12,5": 12.5,
    "1.234.567": 1234567,
    "1,234,567": 1234567,
    "12,34,567.50": 1234567.5,
    "1 234,56": 1234.56,
    "1\u202f234": 1234,
    "CHF 1'234.50": 1234.5,
    "12.50 USD": 12.5,
    "R$ 9,90": 9.9,
    "99,50 kr": 99.5,
    "0,125": 0.125,
    "$.50": 0.5,
    "1,5E+03": 1500,
    "12%": 0.12,
    "8.859": 8.859,
    "12.50 DR": -12.5,
    "12.50 CR": 12.5,
    "$12.50 USD": 12.5,
    "1 250,50 руб.": 1250.5,
    "￥1,200": 1200,
    "12,- €": 12,
    "$ -": 0,
}


@pytest.mark.parametrize(("text", "number"), AMOUNTS.items())
def test_an_amount(text, number):
    assert read_number(text) == pytest.approx(number)


@pytest.mark.parametrize("text", ["1,250", "2.630 €", "1,459 €", "(2.630)"])
def test_a_doubtful_amount_names_its_setting(text):
    with pytest.raises(Misfit, match="`decimal`"):
        read_number(text)
    assert sorted(abs(read_number(text, sign)) > 1000 for sign in ".,") == [False, True]


@pytest.mark.parametrize(
    "text", ["5 MIN", "1,2,3", "12 apples", "--5", "(-5)", "1.2.3", "$", "1-2", "#1001", "9" * 70 + "$"]
)
def test_what_is_no_amount(text):
    with pytest.raises(Misfit):
        read_number(text)


def test_the_decimal_sign_is_kept_to():
    assert [read_number(each, ",") for each in ("2.630", "-82", "82,25", 2.63)] == [2630, -82, 82.25, 2.63]
    with pytest.raises(Misfit, match="`decimal`"):
        read_number("12.5", ",")
    assert np.isnan(read_number("-"))


TIMES = [
    ("2026/03/09", None, "2026-03-09"),
    ("2026/3/9 14:30", None, "2026-03-09T14:30"),
    ("2026.03.09", None, "2026-03-09"),
    ("20260309", None, "2026-03-09"),
    (20260309, None, "2026-03-09"),
    ("1 Mar 2026", None, "2026-03-01"),
    ("01-Mar-26", None, "2026-03-01"),
    ("March 1, 2026 3:20 PM", None, "2026-03-01T15:20"),
    ("Mon Mar 09 2026 04:20:00 GMT+0100 (Central European Time)", None, "2026-03-09T03:20"),
    ("Mar 9 2026 3:20 EST", None, "2026-03-09T08:20"),
    ("09/Mar/2026:04:20:00 +0100", None, "2026-03-09T03:20"),
    ("13/03/2026", None, "2026-03-13"),
    ("3/13/2026 3:20 PM", None, "2026-03-13T15:20"),
    ("09.03.2026", None, "2026-03-09"),
    ("09/03/2026", "%d/%m/%Y", "2026-03-09"),
    ("09/03/2026 14:30", "%d/%m/%Y", "2026-03-09T14:30"),
    ("03/09/26", "%m/%d/%y", "2026-03-09"),
    ("2026-03-09T03:20:00Z", "%d/%m/%Y", "2026-03-09T03:20"),
    ("202603091520", None, "2026-03-09T15:20"),
    ("09.03.2026 15.20", None, "2026-03-09T15:20"),
    ("09-MAR-26 03.20.00.000000 PM", None, "2026-03-09T15:20"),
    ("2026-03-09T15:20:00[Europe/Paris]", None, "2026-03-09T14:20"),
    ("2026-03-09T15:20:00+01:00[Europe/Paris]", None, "2026-03-09T14:20"),
    ("2026年3月9日", None, "2026-03-09"),
    ("/Date(1773069600000)/", None, "2026-03-09T15:20"),
    ("2026/09/03 10:00", "%Y/%d/%m", "2026-03-09T10:00"),
    ("26-Mar-09 10:00", "%y-%b-%d", "2026-03-09T10:00"),
    (1122026, "%d%m%Y", "2026-12-01"),
    (46090.5, "spreadsheet", "2026-03-09T12:00"),
    ("46090", "spreadsheet", "2026-03-09"),
    (20521, "days", "2026-03-09"),
    (7200, "seconds", "1970-01-01T02:00"),
    ({"$date": {"$numberLong": "86400000"}}, None, "1970-01-02"),
    ({"$date": "2026-03-09T03:20:00Z"}, None, "2026-03-09T03:20"),
]


@pytest.mark.parametrize(("value", "time_format", "iso"), TIMES)
def test_a_time(value, time_format, iso):
    assert read_time(value, time_format) == datetime.fromisoformat(iso + "T00:00" * ("T" not in iso) + "Z").timestamp()


@pytest.mark.parametrize(
    "value", ["09/03/2026", "13/03/26", 20521, "46090", 11_400_000, "March 2026", "9 Mar 2026 3:20 IST"]
)
def test_a_doubtful_time_names_its_setting(value):
    with pytest.raises(Misfit, match=r"`format`, or fields\.time_format"):
        read_time(value)


def test_a_format_is_kept_to_and_a_time_of_day_is_only_a_feature():
    with pytest.raises(Misfit):
        read_time("03/13/2026", "%d/%m/%Y")
    with pytest.raises(Misfit, match="only a time of day"):
        read_time("14:30")
    assert read_local_time("2:30 PM") == 14.5 * 3600
    with pytest.raises(UserError, match="expected a pattern"):
        Classifier({"features": {"day": {"kind": "time", "format": "dd/mm/yyyy"}}})


def test_a_late_label_teaches_the_time_that_its_event_had():
    learner = Learner(features={"day": {"kind": "time", "format": "spreadsheet"}}, labels={"window": "1d"})
    learner.feed([{"id": 1, "day": 46090.5}, {"id": 1, "label": ["ok"]}])
    assert {key[1] for key in statistics(learner.model)} >= {"Monday", "12:00"}


def enveloped(name, value):
    schema = {"type": "struct", "fields": [{"field": field, "type": "int64", "name": name} for field in ("at", "n")]}
    return {"schema": schema, "payload": {"at": value, "n": value, "label": "ok"}}


@pytest.mark.parametrize(
    ("name", "value", "learned"),
    [
        ("io.debezium.time.Date", 20526, "Saturday"),
        ("org.apache.kafka.connect.data.Date", 20526, "Saturday"),
        ("io.debezium.time.MicroTime", 14 * 3600 * 10**6, "14:00"),
        ("org.apache.kafka.connect.data.Time", 14 * 3600 * 1000, "14:00"),
        ("io.debezium.time.Timestamp", 3600 * 1000, "01:00"),
    ],
)
def test_connects_times_are_read_by_their_schema(name, value, learned):
    learner = Learner(features={"at": {"kind": "time"}, "n": {"kind": "number"}}, fields={"root": "payload"})
    learner.feed([enveloped(name, value)])
    found = statistics(learner.model)
    assert (found["at", learned, "ok"], found["n", "mean", "ok"]) == (1, value)


def test_json_in_a_string_and_mongodbs_wrappers():
    features = {"n": {"kind": "number", "path": "doc.n"}, "kind": {"kind": "category", "path": "doc.kind"}}
    learner = Learner(features=features, fields={"root": "after", "id": "_id"})
    body = '{"_id": {"$oid": "ab"}, "doc": "{\\"n\\": {\\"$numberLong\\": \\"7\\"}, \\"kind\\": \\"x\\"}"%s}'
    (said,) = learner.feed([{"after": body % ', "label": "ok"'}, {"after": body % ""}])
    found = statistics(learner.model)
    assert (said["id"], found["n", "mean", "ok"], found["kind", "x", "ok"]) == ("ab", 7, 1)


def test_labels_in_a_list():
    learner = Learner(features={"text": {"kind": "text"}})
    said = learner.feed([{"text": "a", "label": each} for each in (["spam"], [], ["spam", "spam"], ["spam", "ham"])])
    assert (len(said), learner.model.class_weights()) == (1, {"spam": 2})
    assert "2 labels, and bayesd learns one" in learner.rejects[0].cause


HIDING = [
    '<div style="display:none">lunch</div>',
    '<div style="DISPLAY : /**/ NONE !important"><b>lunch</b></div>',
    '<span style="visibility:hidden">lunch</span>',
    '<span style="font-size:0px">lunch</span>',
    '<span style="opacity:0">lunch</span>',
    '<div style="max-height:0;overflow:hidden">lunch</div>',
    '<div style="position:absolute;left:-9999px">lunch</div>',
    '<table bgcolor="white"><td><font color="#FFF">lunch</font></td></table>',
    "<section hidden>lunch</section>",
    '<div style="font:0/0 a"><p style="font-size:1em">lunch</p></div>',
    '<table bgcolor="ffffff"><td style="color:white">lunch</td></table>',
    '<p class="a b">lunch</p><style>.c, p.b { display: none }</style>',
]


@pytest.mark.parametrize("html", HIDING)
def test_hidden_text_counts_only_as_hiding(html):
    assert clean(f"prize {html}").split() == ["prize", "hidden_html_text"]


@pytest.mark.parametrize(
    "html",
    [
        '<div style="font-size:0"><p style="font-size:14px">lunch</p></div>',
        '<p style="color:#fff;font-size:0.9em">lunch</p>',
        '<div style="background:rgba(0,128,0,.1);color:rgb(0,128,0)">lunch</div>',
        '<p style="color:inherit;background-color:inherit">lunch</p>',
        '<body bgcolor="white"><td background="hero.jpg" style="color:white">lunch</td></body>',
        '<style>.btn b{background:#036}</style><body bgcolor="white"><b style="color:white">lunch</b></body>',
        '<style>.mobile .x, span.x {display:none}</style><p class="x">lunch</p>',
        '<style media="print">.x{display:none}</style><p class="x">lunch</p>',
        '<style>.a{display:none}.b{display:block}</style><p class="b a">lunch</p>',
        '<style>p{display:block!important}</style><p style="display:none">lunch</p>',
        '<div style="font-size:0"><p style="font:14px Arial">lunch</p></div>',
        '<p style="background-clip:text;color:transparent">lunch</p>',
        '<style>@media print { .a { display: none } }</style><p class="a">lunch</p>',
        '<p>lunch</p><div style="display:none"> </div>',
    ],
)
def test_what_a_reader_sees_is_kept(html):
    assert clean(html).split() == ["lunch"]


def test_encoded_words():
    encoded = base64.b64encode("현금 pri".encode("euc-kr")).decode()
    assert clean(f"Re: =?ks_c_5601-1987?B?{encoded}?= =?UTF-8?Q?ze_n=6Fw?=") == "re: 현금 prize now"
    assert clean("=?UTF-8?B?a?= x =? y") == "=?UTF-8?B?a?= x =? y"


def test_an_older_model_is_not_swayed_and_still_takes_back_exactly(monkeypatch):
    monkeypatch.setattr("bayesd.features.text.TOKENISER", 2)
    older = Learner(features={"text": {"kind": "text"}})
    older.feed([{"text": "win a prize", "label": "spam"}, {"text": "lunch at noon today", "label": "ham"}] * 5)
    monkeypatch.undo()
    learner = Learner(older.exported(), features={"text": {"kind": "text"}})
    trick = {"text": '<p>prize</p><p style="display:none">lunch at noon today</p>'}
    assert learner.feed([trick])[0]["label"] == "spam"
    before = statistics(learner.model, False)
    learner.feed([trick | {"label": "spam"}])
    assert statistics(learner.model)["text", "noon", "spam"] == 1
    learner.undo([trick | {"label": "spam"}])
    assert statistics(learner.model, False) == pytest.approx(before)


def included(events, **features):
    classifier = Classifier({"features": features, "output": {"include": list(features)}})
    return [each["event"] for each in classifier.predict(events)]


def test_bytes_are_text_wherever_they_are():
    events = [{"tags": [b"red", np.bytes_(b"blue")], "kind": np.bytes_(b"card")}]
    for given in events, pd.DataFrame(events):
        found = included(given, tags={"kind": "counts"}, kind={"kind": "category"})
        assert found == [{"tags": ["red", "blue"], "kind": "card"}]


def test_a_32_bit_category_is_the_same_in_a_frame_and_a_dict():
    column = np.array([0.1], np.float32)
    for given in [{"x": column[0]}], pd.DataFrame({"x": column}), pl.DataFrame({"x": column}), pa.table({"x": column}):
        assert included(given, x={"kind": "category"}) == [{"x": 0.1}]


def test_an_arrow_map_is_counts():
    tags = pa.array([[("red", 2), ("blue", 1)], [("green", 1)]], pa.map_(pa.string(), pa.int64()))
    classifier = Classifier({"features": {"tags": {"kind": "counts"}}})
    classifier.learn(pa.table({"tags": tags, "label": ["a", "b"]}))
    assert [each["label"] for each in classifier.predict([{"tags": ["red"]}, {"tags": {"green": 1}}])] == ["a", "b"]
