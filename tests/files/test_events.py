import base64
import json

import pytest

from bayesd import storage
from bayesd.config.load import load_config
from tests.support import ROOT
from tests.support.generated import FEATURES, events, expected_statistics, names_in, statistics
from tests.support.offline import Learner, bayesd


def learned(*sent, **sections):
    learner = Learner(**{"features": FEATURES} | sections)
    learner.feed(list(sent))
    return statistics(learner.model), [(each.reason, each.cause) for each in learner.rejects]


@pytest.mark.parametrize(
    ("event", "same_as"),
    [
        (b'{"amount": NaN, "country": NaN, "text": null, "label": "a"}', {"label": "a"}),
        ({"amount": " 1e2 ", "verified": "TRUE", "label": True}, {"amount": 100, "verified": True, "label": "true"}),
        ({"country": 1.0, "verified": 0, "label": 1.0}, {"country": "1", "verified": False, "label": "1"}),
        ({"amount": "", "country": "", "verified": "", "label": "a"}, {"label": "a"}),
        ({"amount": "NA", "verified": "n/a", "label": "a"}, {"label": "a"}),
        ({"amount": " NULL", "verified": "\\N", "label": "a"}, {"label": "a"}),
        ({"tags": ["x", "x", 7], "label": "a"}, {"tags": {"x": 2, "7": "1", "y": 0}, "label": "a"}),
        ({"text": "x", "label": ""}, {}),
        ({"text": "x", "label": "nan"}, {}),
        (
            b'{"text": "cut \\ud83d", "country": "\\ude00", "label": "a"}',
            {"text": "cut", "country": "\ufffd", "label": "a"},
        ),
        ({"text": ["one line", None, 2], "label": "a"}, {"text": "one line 2", "label": "a"}),
        (b'\xef\xbb\xbf{"label": "a", "ignored": Infinity}', {"label": "a"}),
        ({"label": "a", "ignored": ["[" * 500, [{}] * 500]}, {"label": "a"}),
    ],
)
def test_spellings_of_one_event(event, same_as):
    assert learned(event) == learned(same_as)


@pytest.mark.parametrize(
    ("event", "reason", "cause"),
    [
        ({"amount": True}, "wrong_type", "amount: expected a number, got a boolean"),
        ({"amount": [1, 2]}, "wrong_type", "amount: expected a number, got a list"),
        ({"amount": "1,5,2"}, "wrong_type", "amount: expected a number such as"),
        ({"amount": "1,500"}, "wrong_type", "amount: a point or comma before three digits"),
        ({"amount": "inf"}, "out_of_range", "amount"),
        ({"amount": 10**400}, "out_of_range", "amount"),
        (b'{"amount": 1e999}', "out_of_range", "amount"),
        (b'{"amount": -Infinity}', "out_of_range", "amount"),
        (b'{"amount": ' + b"9" * 5000 + b"}", "out_of_range", "digits"),
        ({"verified": 2}, "wrong_type", "verified"),
        ({"text": {}}, "wrong_type", "text"),
        ({"tags": "a"}, "wrong_type", "tags"),
        ({"tags": {"a": -1}}, "out_of_range", "tags"),
        ({"label": ["a", "b"]}, "wrong_type", "label"),
        ({"label": "a" * 201}, "too_large", "label"),
        ({"weight": -1}, "out_of_range", "weight"),
        ({"time": "noon"}, "wrong_type", "time"),
        (b'{"text": "\xff"}', "not_json", "UTF-8"),
        (b"null", "not_object", "null"),
    ],
    ids=lambda value: str(value)[:25],
)
def test_a_misfit_rejects_the_whole_event_and_only_it(event, reason, cause):
    good = events(3)
    bad = good[0] | event if isinstance(event, dict) else event
    model, ((given, text),) = learned(good[0], bad, *good[1:], fields={"weight": "weight", "time": "time"})
    assert (given, model) == (reason, learned(*good)[0]) and cause in text


@pytest.mark.parametrize(
    "time",
    [
        *["2024-01-01T01:00:00+01:00", "2024-01-01 00:00", 1704067200, "1704067200000", 1704067200e9],
        *["2024-01-01 00:00:00 UTC", "2024-01-01 00:00:00.000000 UTC", "2024-01-01 09:00:00+09"],
        *["2024-01-01 05:30:00.000 +0530", "2024-01-01 01:00:00 +0100 CET", "2024-01-01T01:00+01:00[Europe/Paris]"],
        *["Sun, 31 Dec 2023 19:00:00 -0500 (EST)", "1 Jan 2024 00:00:00 GMT", "Mon, 01 Jan 2024 00:00:00 -0000"],
    ],
)
def test_times(time):
    learner = Learner(features=FEATURES, fields={"time": "time"})
    learner.feed([{"time": time, "label": "a"}])
    assert learner.model.tenant().time == 1704067200


@pytest.mark.parametrize("odd", [None, "7", [], 1e31, 2**70])
@pytest.mark.parametrize(("count", "width"), [(2, 4), (3000, 20)])
def test_a_batch_is_read_as_its_events_are_one_by_one(odd, count, width):
    features = {f"x{i}": {"kind": "number"} for i in range(width)}
    sent = [{name: row % 9 - i / 4 for i, name in enumerate(features)} | {"label": row % 2} for row in range(count)]
    sent[-2]["x3"] = odd
    whole, spelled = Learner(features=features), Learner(features=features)
    whole.feed(sent)
    spelled.feed([{key: value if value is odd else str(value) for key, value in each.items()} for each in sent])
    assert statistics(whole.model) == statistics(spelled.model)


@pytest.mark.parametrize(
    ("odd", "same_as"),
    [
        ({"country": True}, {"country": "true"}),
        ({"country": 7, "label": 7}, {"country": "7", "label": "7"}),
        ({"verified": 1}, {"verified": True}),
        ({"verified": "maybe"}, None),
        ({"label": "a" * 201}, None),
    ],
)
def test_an_odd_name_deep_in_a_batch_changes_no_other(odd, same_as):
    sent = events(2000)
    model, rejects = learned(*sent[:1500], sent[0] | odd, *sent[1500:])
    assert model == expected_statistics([*sent, sent[0] | same_as] if same_as else sent)
    assert len(rejects) == (same_as is None)


def test_an_unlabeled_events_category_is_not_stored():
    learner = Learner(features=FEATURES)
    learner.feed([*events(20), {"country": "private"}])
    assert "private" not in names_in(learner.model, "country", "values")


@pytest.mark.parametrize("top", [1, 3, 50])
def test_any_text_survives_in_a_prediction(top):
    names = ['a"b', "%b", "],[", "x,y", "\n", "\\", "한", "null"]
    learner = Learner(features={"word": {"kind": "category"}}, output={"top": top})
    learner.feed([{"word": name, "label": name} for count, name in enumerate(names, 20) for _ in range(count)])
    asked = [*names, "unknown"] * 500
    for name, said in zip(asked, learner.feed([{"id": name, "word": name} for name in asked]), strict=True):
        listed = said["probabilities"]
        assert said["id"] == name and len(listed) == min(top, len(names))
        assert list(listed.values()) == sorted(listed.values(), reverse=True)
        if name == "unknown":
            assert (said["label"], said["reason"], list(listed)) == (None, "no_known_feature", names[::-1][:top])
        else:
            assert said["label"] == next(iter(listed)) == name and "reason" not in said


def test_words_are_found_alike_in_a_long_batch_and_one_by_one():
    sent = [
        {"text": " ".join(f"é{i % 97}" for i in range(size)), "label": "a"} for size in (0, 9, 40_000, 0, 1, 12_500)
    ]
    whole, single = Learner(features=FEATURES), Learner(features=FEATURES)
    whole.feed(sent)
    single.feed(sent, 1)
    assert statistics(whole.model, False) == statistics(single.model, False)


def test_one_and_true_are_different_categories():
    model, _ = learned(*({"country": value, "label": "a"} for value in (1, True, "1", 1.0)))
    assert (model["country", "1", "a"], model["country", "true", "a"]) == (3, 1)


@pytest.mark.parametrize(("first", "later"), [(1, True), (True, 1), (False, 0)])
def test_a_number_and_a_boolean_stay_apart_however_far_apart_they_come(first, later):
    values = [first] * 2000 + [later] * 1000 + [first] * 2000
    model, _ = learned(*({"country": value, "label": value} for value in values))
    for value, count in ((json.dumps(first), 4000), (json.dumps(later), 1000)):
        assert model["country", value, value] == model["class", value] == count


def test_kafka_connects_decimals_are_numbers(folder):
    decimal = {"type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}}
    schema = {"fields": [{"field": "after", "fields": [decimal | {"field": "amount"}]}]}
    amounts = {"BNI=": 12.34, "1234": -26588.24, None: None}  # the second is base64 too
    rows = [{"amount": text, "label": text or "none"} for text in amounts]
    enveloped = [{"schema": schema, "payload": {"after": row}} for row in rows]
    variable = [row | {"amount": row["amount"] and {"scale": 2, "value": row["amount"]}} for row in rows]
    number = {"kind": "number"}
    for sent, sections in (
        (enveloped, {"features": {"amount": number}, "fields": {"root": "payload.after"}}),
        (rows, {"features": {"amount": number | {"scale": 2}}}),
        (variable, {"features": {"amount": number}}),
    ):
        learner = Learner(**sections)
        learner.feed(sent)
        assert {text: statistics(learner.model).get(("amount", "mean", text)) for text in amounts} == amounts
    assert "amount: {kind: number}" in bayesd("init", folder.events(enveloped)).stdout
    assert "set the feature's `scale`" in learned(rows[0])[1][0][1]


def test_a_decimal_id_keeps_its_digits_and_meets_its_label():
    decimal = {"field": "id", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "0"}}

    def sent(number, **more):
        payload = {"id": base64.b64encode(number.to_bytes(9)).decode()} | more
        return {"schema": {"fields": [decimal]}, "payload": payload}

    ids = 1234567890123456789, 1234567890123456790
    learner = Learner(features={"text": {"kind": "text"}}, fields={"root": "payload"}, labels={"window": "1h"})
    assert [each["id"] for each in learner.feed([sent(n, text="hi") for n in ids])] == list(map(str, ids))
    learner.feed([sent(number, label=label) for number, label in zip(ids, "ab")])
    assert learner.model.class_weights() == {"a": 1, "b": 1}


def test_a_scale_leaves_a_tables_numbers_and_missing_words_alone(folder):
    (table := folder.path / "amounts.csv").write_text("amount,label\n1234,a\n12.5,b\nnull,c\nBNI=,d\n")
    config, saved = folder.config(features={"amount": {"kind": "number", "scale": 2}}), folder.path / "saved"
    bayesd("evaluate", "-c", config, table, "--save", saved)
    found = statistics(storage.decode_model(saved.read_bytes(), "saved").open("saved"))
    assert [found.get(("amount", "mean", label)) for label in "abcd"] == [1234, 12.5, None, 12.34]


def test_a_rejected_event_takes_no_place_among_the_classes():
    sent = [{"amount": [1, 2], "label": "c"}, {"label": "a"}, {"label": "b"}, {"label": "c"}]
    model, rejects = learned(*sent, model={"max_classes": 2})
    assert model == {("class", "a"): 1, ("class", "b"): 1}
    assert [reason for reason, _ in rejects] == ["wrong_type", "too_many_classes"]


def test_ids_are_text_and_default_to_where_the_event_was(folder):
    predictions = folder.replay([{"id": 7.0}, {"id": "007"}, {}], features=FEATURES)
    assert [each["id"] for each in predictions] == ["7", "007", "events.jsonl:0:3"]


def test_nested_paths_and_included_fields(folder):
    features, output = ({"country": {"kind": "category", "path": "user.country"}}, {"include": ["user", "absent"]})
    taught = [
        {"user": {"country": "KR"}, "label": "a"},
        {"user.country": "BR", "label": "b"},
        {"user": 3, "label": "a"},
    ]
    (prediction,) = folder.replay(
        [*taught, *taught[1:2], {"user": {"country": "BR"}}], features=features, output=output
    )
    assert (prediction["label"], prediction["event"]) == ("b", {"user": {"country": "BR"}, "absent": None})


ENVELOPES = {
    "connect": lambda row: {"schema": {"type": "struct", "fields": []}, "payload": row},
    "debezium": lambda row: {"schema": {}, "payload": {"before": None, "after": row, "op": "c", "ts_ms": 1}},
    "cloudevents": lambda row: {"specversion": "1.0", "id": row["id"], "source": "/shop", "type": "order", "data": row},
}


@pytest.mark.parametrize("name", ENVELOPES)
def test_the_envelope_examples(folder, name):
    wrap, config = ENVELOPES[name], ROOT / "config" / "envelopes" / f"{name}.yaml"
    rows = [{"id": i, "amount": 10**i, "country": "KR", "label": ["ok", "fraud"][i > 1]} for i in range(4)]
    file = folder.events([*map(wrap, rows), wrap({"id": 9, "amount": 900})])
    prediction = json.loads(bayesd("replay", "-c", config, file).stdout)
    assert (prediction["id"], prediction["label"]) == ("9", "fraud")


def test_a_debezium_delete_is_skipped_and_a_missing_envelope_is_rejected():
    root = load_config(ROOT / "config" / "envelopes" / "debezium.yaml").fields.root
    model, rejects = learned(ENVELOPES["debezium"](None), {"label": "a"}, fields={"root": root})
    assert (model, [reason for reason, _ in rejects]) == ({}, ["missing_field"])
